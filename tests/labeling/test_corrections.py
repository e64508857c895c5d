"""Corrections come back from the completed table and from the file of labels. Predictions never do."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.loop import answers
from alloop.store import flags
from alloop.store.records import Source
from alloop.store.run import Store
from tests.labeling.messages import frame, stored

pytestmark = pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")

CLASSES = ["007", "=fee", "pin"]
TRUTH = [CLASSES[row % 3] for row in range(90)]
TEXTS = [f"-{('bond', 'charge', 'code')[row % 3]} {'ab' * (row % 7)} no {row}" for row in range(90)]
KNOWN = {row: TRUTH[row] for row in range(9)}
WRONG = KNOWN | {row: TRUTH[row + 2] for row in range(8)}
START = ["--out", "run", "--files", "--model", "own_bayes:model", "--strategy", "random", "--holdout", 0]
BAYES = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
model = make_pipeline(CountVectorizer(analyzer="char"), MultinomialNB(alpha=5))
"""


def start(cli, table, *more):
    Path("own_bayes.py").write_text(BAYES)
    table.to_csv("data.csv", index=False)
    for command in (["label", "data.csv", *START, *more], ["predict", "run"]):
        status, output = cli(*command)
        assert status == 0, output
    return frame("run/labelled.csv")


@pytest.fixture
def table(cli):
    data = pd.DataFrame({"text": TEXTS, "label": [KNOWN.get(row) for row in range(90)]})
    return start(cli, data, "--initial", 9, "--query-size", 3)


def other(cell):
    return CLASSES[CLASSES.index(cell.lstrip("'")) - 1]


def correct(table, *rows):
    """Returns the labels that the run is then to have."""
    changes = {row: other(table.alloop_label[row]) for row in rows}
    table.loc[list(changes), "alloop_label"] = list(changes.values())
    return KNOWN | changes


def bring_back(cli, table, *more, name="mine.csv"):
    table.to_csv(name, index=False)
    status, output = cli("import", "run", name, *more)
    return status, " ".join(output.split())


def tell(labels):
    answers.tell(Store.existing(Path("run")), labels, Source.PERSON)


def log_length():
    return Store.existing(Path("run")).last_annotation()


def saved_by_a_spreadsheet(table):
    """It makes 7 of 007, shows no apostrophe, and has its own separator and encoding."""
    retyped = table.replace("^'", "", regex=True).replace("007", "7")
    retyped["alloop_confidence"] = table.alloop_confidence.str.replace(".", ",")
    return retyped


@pytest.mark.parametrize("keys", [[], ["alloop_key"]], ids=["with keys", "without"])
@pytest.mark.parametrize("name", ["mine.csv", "mine.xlsx", "mine.jsonl", "mine.parquet"])
def test_only_changed_cells_are_answers_whatever_else_was_done_to_the_file(name, keys, table, cli):
    table = saved_by_a_spreadsheet(table)
    table.loc[[1, 40], "alloop_label"] = "PIN "
    table.loc[41, "alloop_label"] = "(skip)"
    table = table.drop(index=range(50, 70), columns=keys).sample(frac=1, random_state=0)
    table = table[table.columns[::-1]].assign(remark="looked at")
    table.loc[1000] = table.loc[30].to_dict() | {"text": "a row of my own", "alloop_label": "pin"}
    writers = {
        "mine.csv": lambda: table.to_csv(name, index=False, sep=";", encoding="utf-16"),
        "mine.xlsx": lambda: table.replace("=fee", "'=fee").to_excel(name, index=False),
        "mine.jsonl": lambda: table.to_json(name, orient="records", lines=True),
        "mine.parquet": lambda: table.to_parquet(name, index=False),
    }
    writers[name]()
    status, output = cli("import", "run", name)
    assert status == 0 and "Stored 2 labels and 1 skip;" in output, output
    assert "Left out 1 row that the run does not know" in output
    assert stored("run") == KNOWN | {1: "pin", 40: "pin"}
    length = log_length()
    assert "3 stored already" in cli("import", "run", name)[1] and log_length() == length


@pytest.mark.parametrize("keys", [[], ["alloop_key"]], ids=["with keys", "without"])
def test_an_old_table_neither_brings_its_predictions_nor_reverts_newer_labels(keys, table, cli):
    tell(WRONG)
    cli("predict", "run")
    assert (frame("run/labelled.csv").alloop_label != table.alloop_label).mean() > 0.5
    correct(table, 50)
    for more in ([], ["--overwrite"]):
        status, output = bring_back(cli, table.drop(columns=keys), *more)
        assert status == 0 and "Conflict" not in output
        assert stored("run") == WRONG | {50: table.alloop_label[50]}


def test_rows_pasted_from_two_versions_are_each_judged_by_their_own(table, cli):
    tell(WRONG)
    cli("predict", "run")
    mixed = pd.concat([table[:20], frame("run/labelled.csv")[20:]])
    for dropped in ([], ["alloop_key"]):
        assert bring_back(cli, mixed.drop(columns=dropped))[0] == 0 and stored("run") == WRONG


def test_a_correction_does_not_silently_replace_a_label_given_since(table, cli):
    correct(table, 0, 1)
    newer = other(table.alloop_label[0])
    tell({0: newer})
    status, output = bring_back(cli, table)
    assert status == 1 and "Row 2: Conflict: 0 is stored as" in output
    assert stored("run") == KNOWN | {0: newer, 1: table.alloop_label[1]}
    tell({1: TRUTH[1]})  # which the same file again must leave alone
    assert bring_back(cli, table, "--overwrite")[0] == 0
    assert stored("run") == KNOWN | {0: table.alloop_label[0]}


def test_the_warning_about_a_kept_copy_gives_the_command_that_imports_it(table, cli):
    expected = correct(table, 2, 33)
    table.to_csv("run/labelled.csv", index=False)
    with pytest.warns(alloop.AlloopWarning, match="alloop import") as caught:
        cli("predict", "run")
    command = re.search("alloop (import .*)", str(caught[-1].message))[1]
    assert cli(*shlex.split(command))[0] == 0 and stored("run") == expected


def test_the_users_own_column_and_the_source_give_answers(table, cli):
    table.loc[20, "label"] = "pin"
    table.loc[21, "alloop_source"] = "Label"
    table.loc[22, ["label", "alloop_label"]] = ["007", "pin"]
    table.loc[23, "alloop_source"] = "checked"
    table.loc[3, "alloop_label"] = ""
    assert table.alloop_label[22] != frame("run/labelled.csv").alloop_label[22]
    status, output = bring_back(cli, table)
    assert status == 1 and "Row 24: Conflict: its columns give" in output
    assert "confirms nothing: rows 25" in output and "it stays in 1 row: rows 5" in output
    assert stored("run") == KNOWN | {20: "pin", 21: table.alloop_label[21].lstrip("'")}


@pytest.mark.parametrize("accident", ["source", "own column", "sorted", "shifted", "keys sorted"])
def test_one_paste_or_sort_makes_no_labels(accident, table, cli):
    spoilt = {
        "source": table.assign(alloop_source="label"),
        "own column": table.assign(label=table.alloop_label),
        "sorted": table.assign(alloop_label=sorted(table.alloop_label)),
        "shifted": table.assign(alloop_label=[*table.alloop_label[:10], *table.alloop_label[11:], ""]),
        "keys sorted": table.assign(alloop_key=table.alloop_key.to_numpy()[::-1]),
    }[accident]
    assert bring_back(cli, spoilt, "--overwrite")[0] == 1 and stored("run") == KNOWN
    bring_back(cli, spoilt, "--reviewed")
    assert (len(stored("run")) > 20) == (accident != "keys sorted")


def test_of_a_table_without_a_record_only_what_it_calls_labels_is_taken(table, cli):
    shutil.rmtree("run/.alloop/tables")
    tell({0: "pin"})
    correct(table, 1, 40, 41)
    table.loc[41, "alloop_source"] = "label"
    table = table.drop(columns="alloop_key")
    status, output = bring_back(cli, table)
    assert status == 1 and "no record of what this table predicted for 80 rows" in output
    assert "Conflict: 1 is" in output and "Conflict: 0" not in output
    bring_back(cli, table, "--overwrite")
    assert stored("run") == KNOWN | {0: "pin", 1: table.alloop_label[1], 41: table.alloop_label[41]}


def test_predictions_beside_old_keys_are_no_corrections(table, cli):
    table.to_csv("old.csv", index=False)
    tell(WRONG)
    assert cli("predict", "run", "old.csv", "--out", "again.csv")[0] == 0
    assert set(frame("again.csv").alloop_key) == {""}
    assert cli("import", "run", "again.csv", "--overwrite")[0] == 0 and stored("run") == WRONG


@pytest.mark.parametrize("dropped", [[], ["alloop_key", "alloop_confidence"]], ids=len)
def test_predictions_under_another_heading_are_no_labels(dropped, table, cli):
    few = table[5:15].drop(columns=["label", *dropped])
    assert bring_back(cli, few.rename(columns={"alloop_label": "label"}))[0] == 0 and stored("run") == KNOWN
    assert "Call it alloop_label" in bring_back(cli, few.rename(columns={"alloop_label": "Alloop Label"}))[1]


def test_a_completed_table_is_never_replaced_by_an_export(table, cli):
    for more in ([], ["--labels"]):
        assert "other data" in cli("export", "run", "run/labelled.csv", *more)[1]


def test_corrections_find_their_rows_after_the_data_has_changed(cli):
    texts = [*TEXTS[:30], TEXTS[20], TEXTS[20]]
    data = pd.DataFrame({"text": texts, "label": [KNOWN.get(row) for row in range(32)]})
    table = start(cli, data, "--initial", 9, "--query-size", 1)
    correct(table, 4, 20, 25, 26, 31)
    data.drop(index=26)[::-1].to_csv("data.csv", index=False)
    cli("predict", "run", "--out", "new.csv")
    status, output = bring_back(cli, table)
    assert status == 1 and "Row 28: That row has been removed or edited" in output
    now = frame("data.csv").text
    labelled = sorted((now[id], label) for id, label in stored("run").items())
    rows = [*range(9), 20, 25, 31]
    assert labelled == sorted((texts[row], table.alloop_label[row].lstrip("'")) for row in rows)
    length = log_length()
    bring_back(cli, table)
    assert log_length() == length


def test_a_label_for_a_row_that_was_edited_meanwhile_is_stored_and_flagged(cli):
    data = pd.DataFrame({"id": [f"m{row}" for row in range(30)], "text": TEXTS[:30]})
    data["label"] = [KNOWN.get(row) for row in range(30)]
    table = start(cli, data, "--initial", 9, "--query-size", 1)
    cli("export", "run", "query.csv")
    query = frame("query.csv").assign(label="pin")
    data.loc[data.id.isin(["m0", *query.sample_id]), "text"] += " mended"
    data.to_csv("data.csv", index=False)
    cli("predict", "run", "--out", "new.csv")
    correct(table, 0)
    for file in (table, query):
        assert "flagged for review" in bring_back(cli, file)[1]
    assert set(flags.standing(Store.existing(Path("run")))) == {"m0", query.sample_id[0]}
    assert stored("run")["m0"] == stored("run")[query.sample_id[0]] == "pin"


def test_sets_of_classes_are_compared_as_sets(cli):
    labels = [["a|b", "a", "(none)", "b"][row % 4] for row in range(12)] + [None] * 18
    data = pd.DataFrame({"text": TEXTS[:30], "label": labels})
    table = start(cli, data, "--task", "multilabel", "--model", "linear", "--initial", 12)
    before = stored("run")
    table["alloop_label"] = table.alloop_label.replace("a|b", "B; a")
    table.loc[1, "alloop_label"] = "(none)"
    table.loc[20, "alloop_label"] = "b" if table.alloop_label[20] != "b" else "a"
    assert bring_back(cli, table)[0] == 0
    assert stored("run") == before | {1: [], 20: [table.alloop_label[20]]}


@pytest.mark.parametrize("outputs", [["y"], ["y", "z"]], ids=len)
def test_rounded_predictions_are_no_answers(outputs, cli):
    Path("own_line.py").write_text("from sklearn.linear_model import Ridge\nmodel = Ridge()")
    data = pd.DataFrame({"x": np.arange(30) / 7})
    for name in outputs:
        data[name] = (data.x * 1000).round(1).where(data.index < 9)
    options = ["--label", ",".join(outputs), "--task", "regression", "--model", "own_line:model"]
    table = start(cli, data, *options, "--initial", 9)
    before = stored("run")
    columns = [name for name in table if name.startswith("alloop_label")][-len(outputs) :]
    table[columns] = table[columns].astype(float).round(1)
    table.loc[20, columns] = 5.5
    table.loc[21, columns[0]] = 5.5
    table.to_csv("mine.csv", index=False, sep=";", decimal=",")
    output = cli("import", "run", "mine.csv")[1]
    assert "may be a prediction that was only rounded" in output
    if len(outputs) == 1:
        assert stored("run") == before | {20: 5.5, 21: 5.5}
    else:
        assert "Row 23: Some of its numbers are still the model's" in output
        assert stored("run") == before | {20: [5.5, 5.5]}


def test_corrected_predictions_are_still_drawn_for_measuring(cli):
    """They are the model's mistakes, so a sample without them would flatter it."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)).round(3), columns=["u", "v"])
    truth = np.where(data.u + rng.normal(size=200) > 0, "a", "b")
    data.to_csv("data.csv", index=False)

    def opened(directory):
        data = alloop.load_data("data.csv", classes=["a", "b"])
        options = {"initial": 40, "query_size": 40, "holdout": 0.5, "directory": directory}
        return alloop.Loop(data, LogisticRegression(), "random", **options)

    def drawn(directory):
        loop = opened(directory)
        for _ in range(3):
            loop.tell({item.id: truth[item.id] for item in loop.ask() or ()})
        return [id for id, item in Store.existing(Path(directory)).asked().items() if item.holdout]

    loop = opened("run")
    loop.tell({item.id: truth[item.id] for item in loop.ask()})
    assert cli("predict", "run")[0] == 0
    table = frame("run/labelled.csv")
    mistakes = set(table.index[table.alloop_label != truth])
    assert bring_back(cli, table.assign(alloop_label=truth), "--reviewed")[0] == 0
    assert len(stored("run")) == 40 + len(mistakes)
    held_out = drawn("run")[20:]
    share_of_the_rest = len(mistakes) / 160
    assert np.mean([id in mistakes for id in held_out]) == pytest.approx(share_of_the_rest, abs=0.1)


# The file of labels


def test_a_file_of_labels_brings_corrections_and_never_its_stale_cells(table, cli):
    cli("export", "run", "first.csv", "--labels")
    first = frame("first.csv")
    assert list(first) == ["id", "label", "round", "sample_key", "text"]
    tell({0: "pin"})
    first.loc[1, "label"] = "pin"
    for more in ([], ["--overwrite"]):
        assert bring_back(cli, first.replace("007", "7"), *more)[0] == 0
        assert stored("run") == KNOWN | {0: "pin", 1: "pin"}

    cli("export", "run", "second.csv", "--labels")
    second = frame("second.csv").assign(label=[KNOWN[int(id)] for id in frame("second.csv").id])
    assert bring_back(cli, second)[0] == 0 and stored("run") == KNOWN


def test_the_labels_of_another_run_on_the_same_data_conflict(table, cli):
    cli("label", "data.csv", *START, "--out", "twin")
    answers.tell(Store.existing(Path("twin")), {0: "pin"}, Source.PERSON)
    cli("export", "twin", "twin.csv", "--labels")
    cli("predict", "twin")
    for name in ("twin.csv", "twin/labelled.csv"):
        assert "Conflict: 0 is" in cli("import", "run", name)[1] and stored("run") == KNOWN


def test_files_from_before_a_change_of_classes_bring_only_their_corrections(table, cli):
    cli("export", "run", "all.csv", "--labels")
    assert cli("classes", "run", "--rename", "007", "bond")[0] == 0
    assert cli("classes", "run", "--merge", "pin", "=fee")[0] == 0
    cli("export", "run", "merged.csv", "--labels")
    table.loc[1, "alloop_label"] = "007"
    assert bring_back(cli, table)[0] == cli("import", "run", "all.csv")[0] == 0
    assert list(stored("run").values()).count("bond") == 4 and stored("run")[1] == "bond"
    assert cli("classes", "run", "--undo")[0] == cli("import", "run", "merged.csv")[0] == 0
    assert [stored("run")[row] for row in range(9)] == ["bond", "bond", "pin", *["bond", "=fee", "pin"] * 2]


@pytest.mark.parametrize("keys", [[], ["alloop_key"]], ids=["with keys", "without"])
def test_the_table_of_a_folder_of_pictures_is_corrected_by_path(keys, cli):
    for shade, name in enumerate(["dark/a.png", "c.png", "d.png", "light/b.png"]):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 80 * shade).save(Path("photos", name))
    Path("own_nearest.py").write_text("import sklearn.neighbors as n\nmodel = n.KNeighborsClassifier(1)")
    assert cli("label", "photos", *START, "--model", "own_nearest:model", "--initial", 2)[0] == 0
    cli("predict", "run")
    table = frame("run/labelled.csv").drop(columns=keys)
    table.loc[table.id == "c.png", ["alloop_label", "alloop_source"]] = ["light", "label"]
    assert bring_back(cli, table)[0] == 0
    assert stored("run") == {"dark/a.png": "dark", "light/b.png": "light", "c.png": "light"}
