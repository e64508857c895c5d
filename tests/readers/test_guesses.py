"""What is guessed about a file's labels is right, or said with the argument that overrules it."""

import numpy as np
import pandas as pd
import pytest

from alloop import load_data
from alloop.data.core import dataset_of
from alloop.errors import AlloopWarning, DataError
from alloop.readers import load

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")


def table(folder, name="t.csv", **columns):
    count = len(next(iter(columns.values())))
    frame = pd.DataFrame({"text": [f"message number {row}" for row in range(count)], **columns})
    frame.to_csv(folder / name, index=False)
    return folder / name


def test_commands_show_each_guess_and_none_that_was_named(cli, tmp_path):
    path = table(tmp_path, ticket_id=range(40), category=["a", "b"] * 20)
    (tmp_path / "r.yaml").write_text(
        "data: {source: t.csv, test: 0.25}\nmodel: linear\nstrategies: [random]\nseeds: 1\nbudget: 20\n"
    )
    guesses = ["'category' for the labels", "'ticket_id' for the ids", "task to be classification"]
    for command in (["inspect", path], ["run", "r.yaml"]):
        status, output = cli(*command)
        assert status == 0
        assert all(said in output for said in [*guesses, "--label", "--id", "--task"])
    _, output = cli("inspect", path, "--label", "category", "--id", "ticket_id", "--task", "classification")
    assert not any(said in output for said in guesses)


@pytest.mark.parametrize("mark", ["-1", "?", "TBD", "n/a", "#REF!", "(skip)"])
def test_placeholders(mark, tmp_path):
    path = table(tmp_path, label=["card", mark, "fee", mark])
    with pytest.warns(AlloopWarning, match="may mark 2 unlabelled rows") as caught:
        assert set(load_data(path).classes) == {"card", "fee", mark}
    assert len(caught) == 1
    assert dataset_of(load_data(path, classes=["card", "fee", mark])).hidden == ["card", mark, "fee", mark]
    with pytest.warns(AlloopWarning, match="2 rows are unlabelled"):
        assert dataset_of(load_data(path, classes=["card", "fee"])).known == {0: "card", 2: "fee"}


def test_placeholders_in_other_tasks_and_sources(tmp_path):
    prices = [row + 0.5 for row in range(25)]
    reading = load.read(table(tmp_path, label=prices + ["TBD"] * 40))
    assert (reading.options["task"], reading.labels) == ("regression", prices + [None] * 40)
    path = table(tmp_path, label=["a|b", "?", "(none)"])
    assert load.read(path, classes=["a", "b"], task="multilabel").labels == [["a", "b"], None, []]
    np.savez(tmp_path / "set.npz", x=np.eye(4), y=[0, 1, 2, -1])
    assert load.read(tmp_path / "set.npz", classes=["0", "1", "2"]).labels == [0, 1, 2, None]
    with pytest.warns(AlloopWarning, match="Kept -1"):
        load_data(tmp_path / "set.npz")


def test_a_run_that_has_a_placeholder_as_a_class_keeps_it(cli, tmp_path):
    path = table(tmp_path, label=["a", "b", "N/A", ""] * 10)
    assert cli("label", path, "--out", "run", "--files", "--model", "linear")[0] == 0
    assert cli("predict", "run", "--out", "done.csv")[0] == 0
    done = pd.read_csv(tmp_path / "done.csv", keep_default_na=False)
    assert done.loc[2, ["alloop_label", "alloop_source"]].tolist() == ["N/A", "label"]


def test_a_column_of_classes_and_placeholders_is_pointed_out(tmp_path):
    path = table(tmp_path, verdict=["yes", "no", "?", "?"])
    assert any(
        "'verdict' holds classes beside '?'" in n for n in load.read(path, classes=["yes", "no"]).notes
    )


@pytest.mark.parametrize("labels", [list(range(100, 400, 7)), [1, 1.5, 2, 2.5] * 5])
def test_numbers_taken_for_classes_point_to_the_task(labels, tmp_path):
    path = table(tmp_path, label=labels)
    with pytest.warns(AlloopWarning, match="--task regression"):
        load_data(path)
    assert dataset_of(load_data(path, task="regression")).hidden == labels


RESULTS = {
    "alloop_label": ["a", "b", "a", "b", "a"],
    "alloop_source": ["label", "prediction", "prediction", "label", "prediction"],
    "alloop_confidence": [None, 0.9, 1.0, None, 0.6],
    "alloop_note": [None, "skipped", "copy", None, "skipped"],
}


@pytest.mark.parametrize("label", [None, "alloop_label"])
def test_a_completed_table_gives_its_answers_and_no_predictions(label, tmp_path):
    reading = load.read(table(tmp_path, **RESULTS), label=label)
    assert reading.labels == ["a", None, None, "b", None]
    assert any("2 earlier answers" in note for note in reading.notes)
    path = table(tmp_path, category=["b", "", "", "", "b"], **RESULTS)
    reading = load.read(path, label=label)
    assert (reading.labels, reading.options["inputs"]) == (["a", None, None, "b", "b"], {"text": "text"})
    assert load.read(path, **reading.options).labels == reading.labels
    assert load.read(path, label="category").labels == ["b", None, None, None, "b"]


def test_results_in_other_files_are_no_inputs(tmp_path):
    path = table(tmp_path, sample_id=[4, 9], sample_key=["k1", "k2"], suggestion=["a", "b"], label=["a", "a"])
    assert load.read(path).options["inputs"] == {"text": "text"}
    (tmp_path / "ranking.csv").write_text("rank,id,prediction,score\n1,7,a,0.9\n2,3,b,0.1\n")
    with pytest.raises(DataError, match="alloop's results"):
        load.read(tmp_path / "ranking.csv")


def test_sheet_header_and_separator_reach_the_reader(tmp_path):
    (tmp_path / "bare.csv").write_text("my card^a\nthe fee^b\n")
    options = {"header": False, "separator": "^", "label": "column2"}
    dataset = dataset_of(load_data(tmp_path / "bare.csv", test=tmp_path / "bare.csv", **options))
    assert dataset.hidden == dataset.test.labels == ["a", "b"]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"text": list("xyz"), "label": list("aab")}).to_excel(book, sheet_name="A", index=False)
        pd.DataFrame({"text": list("xy"), "label": list("cd")}).to_excel(book, sheet_name="B", index=False)
    test = table(tmp_path, label=["c", "d"])
    assert load_data(tmp_path / "book.xlsx", sheet="B", test=test).classes == ["c", "d"]
