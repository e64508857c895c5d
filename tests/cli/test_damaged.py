"""Damaged recipes and answer files give an AlloopError, and nothing else."""

import json
import shutil
import warnings
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alloop import AlloopError, recipe
from alloop.labeling.exchange import exporting, importing
from alloop.labeling.project import Project
from alloop.readers.sheets import write_table
from alloop.studies.study import Study
from tests.labeling.messages import stored
from tests.support import damaged

WORDS = ["", "a", "random", "mlp", "name", "passes", "class", "epochs", "severity", "kinds", "data", "result"]
values = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 0.5, float("nan"), *WORDS]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([1, *WORDS]), inner, max_size=2)
    ),
    max_leaves=3,
)


def seeded(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True)


@seeded(300)
@given(st.sampled_from(["quickstart", "byun", "retrain-mnist"]), st.data())
def test_damaged_recipe_files(tmp_path_factory, name, draw):
    path = tmp_path_factory.getbasetemp() / "recipe.yaml"
    path.write_bytes(draw.draw(damaged(recipe.bundled()[name].read_bytes())))
    with suppress(AlloopError):
        assert "source" in recipe.load(str(path))["data"]


class Accepted(Exception):
    pass


@seeded(300)
@given(st.sampled_from(["comparison", "prioritization", "retraining"]), st.data(), values)
def test_any_value_for_any_key_of_a_recipe(tmp_path_factory, kind, draw, value):
    def accept(*args):
        raise Accepted

    path = tmp_path_factory.getbasetemp() / "recipe.yaml"
    path.write_text(f"kind: {kind}\ndata: iris\nstrategies: [random]\n" + "sizes: 2" * (kind == "retraining"))
    keys = ["format", "kind", "about", *recipe.keys(kind), *(f"data.{key}" for key in recipe.data_keys())]
    key = draw.draw(st.sampled_from(keys))
    with pytest.MonkeyPatch.context() as patch, pytest.raises((AlloopError, Accepted)):
        patch.setattr(Study, "run", accept)
        text = recipe.yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]
        with warnings.catch_warnings(action="ignore"):
            recipe.run(recipe.load(str(path), [f"{key}={text}"]), path.with_name("out"))


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """A run with an open query, and that query filled in, in each format."""
    folder = tmp_path_factory.mktemp("exchange")
    pd.DataFrame({"text": [f"note {number}" for number in range(9)]}).to_csv(
        folder / "notes.csv", index=False
    )
    project = Project.read(folder / "run", str(folder / "notes.csv"), ["a", "b"])
    project.open_run(model="linear", strategy="random", initial=3).ask()
    for name in ("query.csv", "query.json"):
        exporting.export_query(folder / "run", folder / name, None, False, False)
    for name in ("query.xlsx", "query.csv"):
        write_table(folder / name, pd.read_csv(folder / "query.csv", dtype=str).assign(label="a"))
    choice = {"from_name": "label", "type": "choices", "value": {"choices": ["a"]}}
    tasks = json.loads((folder / "query.json").read_text())
    (folder / "query.json").write_text(
        json.dumps([t | {"annotations": [{"result": [choice]}]} for t in tasks])
    )
    return folder


def imported(folder, name, content):
    shutil.copytree(folder / "run", folder / "copy", dirs_exist_ok=True)
    (folder / f"changed-{name}").write_bytes(content)
    try:
        outcome = importing.import_answers(folder / "copy", folder / f"changed-{name}", False)
    except AlloopError:
        assert stored(folder / "copy") == {}
        return {}
    assert stored(folder / "copy") == {id: label for id, label in outcome.new.items() if label is not None}
    return outcome.new


@pytest.mark.parametrize("name", ["query.csv", "query.xlsx", "query.json"])
def test_the_undamaged_files_import(answered, name):
    assert list(imported(answered, name, (answered / name).read_bytes()).values()) == ["a"] * 3


@seeded(200)
@given(st.sampled_from(["query.csv", "query.xlsx", "query.json"]), st.data())
def test_damaged_answer_files(answered, name, draw):
    imported(answered, name, draw.draw(damaged((answered / name).read_bytes())))


@seeded(200)
@given(st.data(), values)
def test_any_value_anywhere_in_a_label_studio_export(answered, draw, value):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    tasks = json.loads((answered / "query.json").read_text())[:1]
    found = list(places(tasks))
    node, key = found[draw.draw(st.integers(0, len(found) - 1))]
    node[key] = value
    imported(answered, "query.json", json.dumps(tasks).encode())
