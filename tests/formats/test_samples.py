"""What each released format stored still opens, whole, and carries on. The samples are never rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from lightning.pytorch.callbacks import EarlyStopping
from safetensors.torch import save_file

import alloop
from alloop.errors import FORMAT
from alloop.labeling.project import Project
from alloop.models import checkpoint
from alloop.models.neural.learner import LightningLearner
from alloop.store.tables import history
from tests.labeling.messages import stored
from tests.support import net

RELEASED_FORMATS = [1, 2]
RUNS = ["run-texts", "run-numbers", "run-mixed", "run-pictures"]


@pytest.fixture(params=RELEASED_FORMATS, ids="format {}".format)
def expected(request, cli, tmp_path):
    shutil.copytree(Path(__file__).with_name(str(request.param)), tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("run", RUNS)
def test_a_half_answered_run_carries_on(run, expected, cli, tmp_path):
    sample = expected[run]
    labels = dict(map(tuple, sample["labels"]))
    assert len(labels) == 7 and stored(tmp_path / run) == labels
    assert [item.id for item in Project.read(tmp_path / run, None).open_run().ask()] == sample["open"]
    assert cli("import", run, f"{run}.csv")[0] == 0
    labels[sample["in the file"]] = "même"
    resumed = Project.read(tmp_path / run, None).open_run(budget=14)
    resumed.consult(lambda item: "other")
    assert history(resumed.store).labels.tolist() == [6, 11, 14]
    assert labels.items() <= stored(tmp_path / run).items()
    assert cli("predict", run)[0] == cli("report", run)[0] == 0


@pytest.mark.parametrize("run", RUNS)
def test_a_saved_model_predicts_as_it_did(run, expected):
    found = alloop.load_model(run).predict(expected[run]["source"])
    assert found.confidence.tolist() == pytest.approx(expected[run]["confidences"], abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "more", "fits"),
    [
        ("comparison", "budget=15", 2),
        ("prioritization", "strategies=[random, bald(passes=3), dsa]", 0),
        ("retraining", "sizes=[4, 5]", 2),
    ],
)
def test_a_study_is_extended_by_its_recipe_and_redoes_nothing(kind, more, fits, expected, cli, monkeypatch):
    calls, fit = [], LightningLearner.fit
    monkeypatch.setattr(LightningLearner, "fit", lambda *args: calls.append(args) or fit(*args))
    before = pd.read_csv(f"{kind}/results.csv").drop(columns="stopped", errors="ignore")
    status, output = cli("run", f"{kind}/recipe.yaml", more, "--out", kind)
    assert status == 0, output
    after = pd.read_csv(f"{kind}/results.csv")
    assert len(after) > len(before) == len(before.merge(after)) and len(calls) == fits


def newer(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    elif path.suffix == ".yaml":
        path.write_text(f"format: {FORMAT + 1}\nunheard_of: 1\n")
    else:
        state = checkpoint.parse(path)
        save_file(
            dict(state.tensors),
            path,
            {"alloop": json.dumps({"format": FORMAT + 1, "of": state.about["model"]})},
        )


@pytest.mark.parametrize(
    ("file", "commands"),
    [
        ("run-texts/run.sqlite", ["status {}", "report {}", "export {}", "import {} {}.csv", "predict {}"]),
        ("run-texts/run.sqlite", ["label texts.csv --out {} --files"]),
        ("run-texts/checkpoints/*", ["predict FILE texts.csv", "prioritize texts.csv --run FILE"]),
        ("comparison/study.sqlite", ["status {}", "report {}", "run {}/recipe.yaml --out {}"]),
        ("comparison/recipe.yaml", ["run {}/recipe.yaml --out {}"]),
    ],
)
def test_a_newer_format_is_refused_and_left_untouched(file, commands, expected, cli, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}

    newer(path := next(tmp_path.glob(file)))
    before = contents()
    for command in commands:
        status, output = cli(
            *command.replace("{}", file.partition("/")[0]).replace("FILE", str(path)).split()
        )
        assert status == 1 and "newer alloop" in output, command
    assert contents() == before


def test_what_identifies_a_runs_data_and_model_has_not_drifted():
    """These rest on NumPy, scikit-learn and torch. If an upgrade moves one, stored runs would be refused."""
    data = alloop.load_data("digits", limit=40, test_limit=5)
    stopping = {"callbacks": [EarlyStopping("train_loss", patience=2)]}
    recorded = alloop.Loop(data, lambda: net(64, 10), trainer=stopping).settings()
    found = [data._dataset.ids[:4], recorded["test set"], recorded["model"], recorded["trainer"]]
    assert found == [
        [72, 84, 118, 154],
        "5 rows #916637d54448f4b9",
        "Sequential #9ba9e384867419fa",
        {"callbacks": [{"class": "EarlyStopping", "monitor": "train_loss", "patience": 2}]},
    ]
