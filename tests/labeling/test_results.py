"""What a person leaves with is true, and costs them nothing that they had."""

import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from label_studio_sdk.label_interface import LabelInterface

from alloop import AlloopWarning
from alloop.loop.run import Run
from alloop.reports import run_report
from alloop.store.run import Store
from tests.labeling.messages import frame, stored

TEXTS = [f"{('late parcel', 'wrong invoice')[row % 2]} number {row}" for row in range(40)]
NEAREST = """
from sklearn.neighbors import KNeighborsClassifier
model = KNeighborsClassifier(1)
"""


def start(cli, *more, texts=TEXTS, classes="parcel,invoice"):
    pd.DataFrame({"text": texts}).to_csv("notes.csv", index=False)
    options = ["--classes", classes, "--model", "linear", "--strategy", "random", "--initial", 10]
    status, output = cli("label", "notes.csv", "--out", "run", "--files", *options, *more)
    assert status == 0, output
    return output


def answer(cli, label=lambda row: row.text.split()[1]):
    assert cli("export", "run", "query.csv")[0] == 0
    query = frame("query.csv")
    query["label"] = [label(row) for row in query.itertuples()]
    query.to_csv("query.csv", index=False)
    assert cli("import", "run", "query.csv")[0] == 0
    return query


# Results


@pytest.mark.parametrize("out", [(), ("--out", "mine.csv")], ids=["default", "named"])
def test_an_edited_result_is_kept_and_an_unedited_one_is_replaced(out, cli):
    start(cli)
    answer(cli)
    cli("predict", "run", *out)
    answer(cli)
    cli("predict", "run", *out)
    path = Path(out[1] if out else "run/labelled.csv")
    assert not list(path.parent.glob("*.kept-*"))
    edited = path.read_bytes().replace(b"prediction", b"checked", 1)
    path.write_bytes(edited)
    with pytest.warns(AlloopWarning, match="kept-"):
        assert cli("predict", "run", *out)[0] == 0
    (kept,) = path.parent.glob("*.kept-*")
    assert kept.read_bytes() == edited and b"checked" not in path.read_bytes()


def test_corrections_in_labels_csv_outlive_a_report(cli):
    start(cli)
    answer(cli)
    cli("report", "run")
    Path("run/labels.csv").write_text("id,label\n0,my correction\n")
    with pytest.warns(AlloopWarning, match="kept-"):
        cli("report", "run")
    assert "my correction" in next(Path("run").glob("labels.kept-*")).read_text()


def test_an_interrupted_predict_leaves_the_last_predictions(cli, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    start(cli)
    answer(cli)
    cli("predict", "run")
    before = Path("run/labelled.csv").read_bytes()
    answer(cli)
    monkeypatch.setattr(Run, "train_if_due", interrupt)
    assert cli("predict", "run")[0] != 0
    assert b"prediction" in before and Path("run/labelled.csv").read_bytes() == before


def test_copies_get_the_label_and_copies_and_skips_are_marked(cli):
    texts = [*TEXTS[:12], TEXTS[0], TEXTS[1], TEXTS[1], "a late parcel", "a wrong invoice"]
    known = [text.split()[1] for text in TEXTS[:12]] + [None, "parcel", None, None, None]
    known[0] = "invoice"  # against all that the model learns
    pd.DataFrame({"text": texts, "label": known}).to_csv("t.csv", index=False)
    cli("label", "t.csv", "--out", "run", "--files", "--model", "linear", "--holdout", 0, "--query-size", 4)
    answer(cli, lambda row: "(skip)" if row.text == "a late parcel" else "")
    output = cli("predict", "run")[1]
    assert "1 row repeats a labelled row" in output and "labelled differently" in output
    table = frame("run/labelled.csv")
    assert table.alloop_source[12:].tolist() == ["prediction", "label"] + ["prediction"] * 3
    assert table.alloop_note[12:].tolist() == ["copy", "", "", "skipped", ""]
    assert table.alloop_label[[12, 15]].tolist() == ["invoice", "parcel"]
    assert float(table.alloop_confidence[12]) == 1 and 12 not in stored("run")

    pd.DataFrame({"text": ["one more late parcel", TEXTS[0]]}).to_csv("new.csv", index=False)
    assert cli("predict", "run", "new.csv")[0] == 0
    predicted = frame("predictions.csv")[["alloop_label", "alloop_source", "alloop_note"]]
    assert predicted.values.tolist() == [["parcel", "prediction", ""], ["invoice", "prediction", "copy"]]


@pytest.mark.parametrize("first", [(), ("near.csv",)], ids=["results first", "new data first"])
def test_the_final_model_knows_the_held_out_labels(first, cli):
    """A nearest neighbour recalls exactly the labels that it was given."""
    Path("nearest.py").write_text(NEAREST)
    pd.DataFrame({"x": range(30)}).to_csv("t.csv", index=False)
    pd.DataFrame({"x": [x + 0.1 for x in range(30)]}).to_csv("near.csv", index=False)
    options = ["--classes", "a,b", "--model", "nearest:model", "--initial", 30, "--holdout", 0.4]
    cli("label", "t.csv", "--out", "run", "--files", "--strategy", "random", *options)
    answer(cli, lambda row: "ab"[int(row.x) % 2])
    assert any(item.holdout for item in Store.existing(Path("run")).asked().values())
    assert cli("predict", "run", *first)[0] == 0
    if not first:
        assert cli("predict", "run/model.safetensors", "near.csv")[0] == 0
    assert frame("predictions.csv").alloop_label.tolist() == ["a", "b"] * 15


def test_no_output_replaces_the_store_or_the_model(cli):
    start(cli)
    answer(cli)
    cli("predict", "run")
    os.link("run/run.sqlite", "store.csv")
    assert "being read" in cli("predict", "run", "--out", "store.csv")[1]
    assert "table format" in cli("predict", "run", "--out", "out.doc")[1]


# Reading a run


def test_a_run_that_really_cannot_be_written_is_read(cli, monkeypatch):
    commands = [["status"], ["inspect"], ["export"], ["export", "--labels"], ["predict"], ["report"]]
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        monkeypatch.chdir(folder)
        start(cli, "--holdout", 0.5)
        answer(cli)
        for command in commands:  # whatever they import lazily is then loaded
            cli(*command, "run")
        labels = stored("run")
        Path("elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        Path().chmod(0o777)
        run = Path(folder, "run")
        for path in [Path(folder), run, *run.rglob("*")]:
            path.chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # permissions do not bind root
        try:
            outcomes = [cli(*command, run) for command in commands]
        finally:
            os.seteuid(user)
            for path in [Path(folder), run, *run.rglob("*")]:
                path.chmod(0o755)
        assert [status for status, _ in outcomes] == [0] * len(commands), outcomes
        assert len(frame("labels.csv")) == len(frame("run-report/labels.csv")) == len(labels)
        assert len(frame("query.csv")) == 20 and len(frame("labelled.csv")) == 40


@pytest.mark.parametrize("command", [["export"], ["export", "--labels"], ["report"]], ids=" ".join)
def test_a_damaged_store_yields_its_other_labels_and_spares_an_earlier_export(command, cli):
    start(cli)
    query = answer(cli)
    cli("export", "run", "--labels")
    earlier = Path("run/labels.csv").read_bytes()
    with closing(sqlite3.connect("run/run.sqlite")) as connection, connection:
        for (trigger,) in connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            connection.execute(f"DROP TRIGGER {trigger}")
        connection.execute("UPDATE annotations SET value = '{' WHERE seq = 1")
    status, output = cli(*command, "run")
    assert status == (command == ["report"]) and "damaged" in output and "Rescued 9 labels" in output
    rescued = frame("run/labels-rescued.csv")
    assert rescued[["id", "label"]].values.tolist() == query[["sample_id", "label"]].values.tolist()[1:]
    assert Path("run/labels.csv").read_bytes() == earlier


def test_the_report_draws_only_known_figures_and_names_its_data(cli):
    def drawn():
        (axes,) = run_report.report(Path("run"), Path("run")).plots()["curves"].axes or [None]
        return axes and (axes.lines[0].get_xdata().tolist(), axes.get_ylim()[1])

    texts = [f"{text} {'x' * size}" for size in range(3) for text in TEXTS]
    start(cli, "--holdout", 0.3, "--query-size", 10, texts=texts)
    answer(cli)
    answer(cli)
    assert drawn() is None
    cli("predict", "run")
    assert drawn() == ([20], 1)
    assert "notes.csv, 120 items" in Path("run/report.html").read_text()

    with Path("notes.csv").open("a") as file:
        file.writelines(f"something else {row}\n" for row in range(300))
    cli("export", "run", "--labels")
    assert drawn() is None
    for command in ("status", "report"):
        assert "not known yet. Rows were added" in " ".join(cli(command, "run")[1].split())


# Answers in files


def filled_workbook(cli):
    cli("export", "run", "query.xlsx")
    book = openpyxl.load_workbook("query.xlsx")
    blank = book.active
    filled = book.copy_worksheet(blank)
    filled.title = "Mine"
    filled.delete_rows(4, 99)
    filled["D2"] = filled["D3"] = "parcel"
    notes = book.create_sheet("Notes", 0)
    for row in range(50):
        notes.append([f"remark {row}"])
    return book, blank, [int(filled[cell].value) for cell in ("A2", "A3")]


def test_import_reads_the_sheet_that_has_answers_and_export_keeps_the_others(cli):
    start(cli)
    book, _, ids = filled_workbook(cli)
    book.save("query.xlsx")
    assert "not imported" in cli("export", "run", "query.xlsx")[1]
    assert "Read the sheet 'Mine'" in cli("import", "run", "query.xlsx")[1]
    assert stored("run") == dict.fromkeys(ids, "parcel")
    with pytest.warns(AlloopWarning, match="kept-"):
        cli("export", "run", "query.xlsx")
    assert "Notes" in openpyxl.load_workbook(next(Path().glob("query.kept-*"))).sheetnames


def test_of_two_sheets_with_answers_one_must_be_named(cli):
    start(cli)
    book, other, ids = filled_workbook(cli)
    other["D2"] = "invoice"
    book.save("query.xlsx")
    status, output = cli("import", "run", "query.xlsx")
    assert status == 1 and "--sheet" in output and not stored("run")
    assert cli("import", "run", "query.xlsx", "--sheet", other.title)[0] == 0
    assert stored("run") == {ids[0]: "invoice"}


def test_label_studio_gets_no_variable_and_its_skips_are_read(cli):
    start(cli, classes="$refund,over $50,other")
    Path("tasks.xml").write_text("mine")
    with pytest.warns(AlloopWarning, match="kept-"):
        cli("export", "run", "tasks.json")
    control = LabelInterface(Path("tasks.xml").read_text()).get_control("label")
    assert control.labels == ["$refund", "over $50", "other"]
    assert not any("$" in choice.attr["value"] for choice in control.labels_attrs.values())

    result = [{"from_name": "label", "type": "choices", "value": {"choices": ["over $50"]}}]
    forms = [
        {"annotations": [{"result": result}], "cancelled_annotations": 1},
        {"annotations": [{"result": result, "was_cancelled": True}]},
        {"annotations": [], "cancelled_annotations": 1},
        {"completions": [{"result": [], "skipped": True}]},
        {"annotations": [], "cancelled_annotations": 0},
    ]
    tasks = json.loads(Path("tasks.json").read_text())
    Path("done.json").write_text(json.dumps([task | form for task, form in zip(tasks, forms, strict=False)]))
    assert "1 label and 3 skips" in cli("import", "run", "done.json")[1]
    assert list(stored("run").values()) == ["over $50"]

    pd.DataFrame([tasks[5]["data"] | {"annotation_id": 1, "label": "other"}]).to_csv("flat.csv", index=False)
    assert "5 items are still unanswered. Label Studio leaves skipped" in cli("import", "run", "flat.csv")[1]


# What is said


def test_a_class_that_was_mended_in_the_command_is_said_to_stay(cli):
    start(cli, classes="parcel,invioce")
    with pytest.warns(AlloopWarning) as caught:
        start(cli)
    assert any("stay on offer: 'invioce' (0 labels)" in str(warning.message) for warning in caught)
    answer(cli)


def test_a_class_that_was_mended_in_the_table_is_said_to_stay(cli):
    def label(spelling):
        labels = ["parcel", "invoice", "parcel", spelling] + [None] * 36
        pd.DataFrame({"text": TEXTS, "label": labels}).to_csv("t.csv", index=False)
        assert cli("label", "t.csv", "--out", "run", "--files", "--model", "linear")[0] == 0

    label("invioce")
    with pytest.warns(AlloopWarning, match="stay on offer: 'invioce'"):
        label("invoice")


@pytest.mark.parametrize("flag", [["--port", 1234], ["--host", "localhost"], ["--suggest"]], ids=str)
def test_a_flag_without_effect_is_named(flag, cli):
    with pytest.warns(AlloopWarning, match=f"{flag[0]} .*no effect"):
        start(cli, *flag)


def test_every_command_that_reads_the_data_says_its_notes_and_remembers_its_flags(cli):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"text": TEXTS * 2}).to_excel(book, sheet_name="Old", index=False)
        pd.DataFrame({"text": TEXTS}).to_excel(book, sheet_name="New", index=False)
    options = ["--sheet", "New", "--classes", "parcel,invoice"]
    outputs = [
        cli("inspect", "book.xlsx", *options)[1],
        cli("label", "book.xlsx", "--out", "run", "--files", "--model", "linear", *options)[1],
    ]
    answer(cli)
    outputs += [cli(command, "run")[1] for command in ("export", "predict", "inspect")]
    assert [output.count("with the sheet 'New'") for output in outputs] == [1] * 5
    assert openpyxl.load_workbook("run/labelled.xlsx").active.max_row == 1 + len(TEXTS)
