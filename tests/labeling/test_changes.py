"""A run goes on while its settings, or the rows of its file, change."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import alloop
from alloop.locks import DirectoryLock
from alloop.store.run import Store
from tests.labeling.messages import frame, label_arguments, set_arguments, stored, topics_of, truth
from tests.support import points, small_loop

PIPELINE = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def make():
    return make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))

pipeline = make()
"""


def answer_a_query(cli, run):
    assert cli("export", run, "query.csv")[0] == 0
    query = frame("query.csv")
    query.assign(label=query.text.map(truth)).to_csv("query.csv", index=False)
    assert cli("import", run, "query.csv")[0] == 0
    return query


def test_settings_change_midway_and_status_says_from_which_round(sheet, cli):
    run = sheet.parent / "run"
    cli(*label_arguments(sheet, "--files", "--strategy", "margin"))
    answer_a_query(cli, run)
    assert "From round" not in cli("status", run)[1]
    again = ["label", sheet, "--out", run, "--files"]
    assert cli(*again, "--query-size", 6, "--strategy", "random", "--budget", 20)[0] == 0
    assert len(answer_a_query(cli, run)) == 6
    assert cli(*again, "--model", "mlp")[0] == 0
    assert len(answer_a_query(cli, run)) == 6
    assert len(answer_a_query(cli, run)) == 4
    status = " ".join(cli("status", run)[1].split())
    assert status.endswith(
        "From round 1 model was 'linear' and is now 'mlp'; budget was None and is now 20; "
        "query_size was 4 and is now 6; strategy was 'margin' and is now 'random'"
    )
    assert "not the model of" in cli("predict", run, "--model", "linear")[1]


def test_a_new_model_gets_its_own_defaults_and_the_same_one_keeps_what_was_chosen(cli, tmp_path):
    def settings(*more):
        status, output = cli("label", "grey.npy", "--out", "run", "--classes", "a,b", "--files", *more)
        assert status == 0, output
        found = Store.existing(tmp_path / "run").get("settings")
        return found["semi_supervised"], found["training"]["augment"]

    np.save("grey.npy", np.random.default_rng(0).integers(0, 256, (30, 12, 12), np.uint8))
    assert settings("--model", "linear") == (False, False)
    assert settings("--model", "cnn") == (True, True)
    assert settings("--no-semi-supervised") == settings("--model", "cnn") == (False, True)


@pytest.mark.parametrize("name", ["pipeline", "make"])
def test_a_run_can_change_to_a_pipeline_and_remembers_it(name, sheet, cli, tmp_path):
    run = tmp_path / "run"
    (tmp_path / f"own_{name}.py").write_text(PIPELINE)
    cli(*label_arguments(sheet, "--files", "--initial", 10))
    answer_a_query(cli, run)
    status, output = cli("label", sheet, "--out", run, "--files", "--model", f"own_{name}:{name}")
    assert status == 0, output
    answer_a_query(cli, run)
    assert "model was 'linear' and is now 'Pipeline'" in cli("status", run)[1]
    assert cli("predict", run)[0] == 0
    table = frame(run / "labelled.csv")
    assert table.alloop_label.str.lstrip("'").tolist() == table.text.map(truth).tolist()
    assert type(alloop.load_model(run / "model.safetensors").module).__name__ == "Pipeline"


def test_labelling_with_a_pipeline_imports_no_lightning(sets_sheet, tmp_path):
    (tmp_path / "own.py").write_text(PIPELINE)
    arguments = [str(part) for part in set_arguments(sets_sheet, "--model", "own:pipeline", "--initial", 2)]
    program = (
        "import sys; from alloop.cli.main import app; "
        f"app({arguments}, standalone_mode=False); assert 'lightning' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], input=b"1\n23\n-\n", cwd=tmp_path, check=True)
    assert list(stored(tmp_path / "run").values()) == [["card"], ["fee", "pin"], []]
    assert (tmp_path / "run/model.safetensors").exists()


@pytest.mark.filterwarnings("ignore:.*have moved")
@pytest.mark.parametrize("name", ["query.csv", "query.xlsx"])
def test_a_query_imports_to_the_right_items_after_the_rows_have_moved(name, sets_sheet, cli):
    run = sets_sheet.parent / "run"
    table = frame(sets_sheet).iloc[[1, 2, 3, 3, 3, 4, 5, 6]]  # with copies
    table.to_csv(sets_sheet, index=False)
    cli(*set_arguments(sets_sheet, "--files", "--initial", 8))
    cli("export", run, "query.csv")
    query = frame("query.csv")
    query["label"] = ["|".join(topics_of(text)) for text in query.text]
    query.to_csv("query.csv", index=False)
    query.to_excel("query.xlsx", index=False)
    query[["sample_id", "label"]].to_csv("keyless.csv", index=False)

    moved = pd.concat([pd.DataFrame({"text": ["a new row", "and one more"]}), table[::-1]], ignore_index=True)
    moved.to_csv(sets_sheet, index=False)
    assert cli("export", run, "other.csv")[0] == 0
    assert "rows have moved" in cli("import", run, "keyless.csv")[1] and not stored(run)
    assert "Stored 8 labels" in cli("import", run, name)[1]
    assert "8 stored already" in cli("import", run, name)[1]
    assert stored(run) == {row: topics_of(moved.text[row]) for row in range(2, 10)}


def test_an_export_leaves_the_ids_of_a_running_session_alone(sets_sheet, cli):
    run = sets_sheet.parent / "run"
    cli(*set_arguments(sets_sheet, "--files"))
    asked = list(Store.existing(run).asked())
    frame(sets_sheet)[::-1].to_csv(sets_sheet, index=False)
    with DirectoryLock(run).held(), pytest.warns(UserWarning, match="have moved"):
        assert cli("export", run, "query.csv")[0] == 0
    assert list(Store.existing(run).asked()) == asked
    assert frame("query.csv").sample_id.tolist() == [str(63 - id) for id in asked]


def test_rounds_are_told_only_with_verbose(sheet, cli):
    run = sheet.parent / "run"
    cli(*label_arguments(sheet, "--files"))
    answer_a_query(cli, run)
    assert "Round 0" not in cli("export", run)[1]
    answer_a_query(cli, run)
    assert cli("--verbose", "export", run)[1].count("Round 1: 8 labels") == 1


def test_the_report_of_a_run_that_changed_its_strategy_says_so(cli):
    X, y = points()
    data = alloop.Data(X, classes=range(3), test=(X, y))
    for strategy, budget in (("margin", 10), ("random", 14)):
        small_loop(data, strategy, budget=budget, directory="run").run(lambda item: y[item.id])
    assert "From round 2, strategy was 'margin' and is now 'random'" in cli("report", "run")[1]
    assert set(pd.read_csv("run/results.csv").strategy) == {"margin, then random"}
