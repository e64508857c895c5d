"""What is kept of a file though it may mean something else is said, and an ordinary file gets no warning."""

import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from PIL import Image

from alloop import Data, load_data, recipe
from alloop.data.notes import Aside
from alloop.errors import AlloopWarning, DataError
from alloop.readers import load, outputs
from alloop.tasks.registry import make_task

TEXTS = [f"message number {row}" for row in range(30)]
LABELS = ["card", "fee", "other"] * 10


def said(source, **options):
    return " ".join(note for note in load.read(source, **options).notes if not isinstance(note, Aside))


def table(folder, name="t.csv", **columns):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS} | columns)
    if name.endswith(".parquet"):
        frame.to_parquet(folder / name)
    else:
        frame.to_csv(folder / name, index=False)
    return folder / name


def test_an_ordinary_table_gets_no_warning(tmp_path):
    columns = {
        "share": ["0", *["5%"] * 29],
        "price": ["$5", "7"] * 15,
        "balance": [-999, -3, *range(28)],
        "no": [1, 2] * 15,
        "channel": ["test", "web"] * 15,
        "label": ["A", "A-", "A+", "-1", "-2", "1"] * 5,
    }
    assert said(table(tmp_path, **columns)) == ""


@pytest.mark.parametrize(
    "pair",
    [
        ("1", "1.0"),
        ("1", "TRUE"),
        ("lost card", "lost_card"),
        ("\x1b[32mfee\x1b[0m", "fee"),
        ("'fee'", "fee"),
    ],
)
def test_two_spellings_of_one_class_are_named(pair, tmp_path):
    path = table(tmp_path, label=[*pair, "other"] * 10)
    assert f"{pair[0]!r} and {pair[1]!r} count as two classes" in said(path)
    assert said(path, classes=[*pair, "other"]) == ""


@pytest.mark.parametrize(("row", "stray"), [(0, "Which topic?"), (29, "ot")])
def test_a_class_of_one_row_is_named_with_that_row(row, stray, tmp_path):
    labels = list(LABELS)
    labels[row] = stray
    assert f"{stray!r} (row {row + 2})" in said(table(tmp_path, label=labels))


@pytest.mark.parametrize("label", [{"name": "card"}, [["card", "fee"]]])
def test_labels_that_are_records_are_said(label, tmp_path):
    (tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"text": text, "label": label}) for text in TEXTS))
    assert "records or nested lists" in said(tmp_path / "t.jsonl")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"index": range(30)}, "'index' for an input, though it seems to number"),
        ({"split": ["train"] * 20 + ["test"] * 10}, "its test rows are in the pool"),
        ({"code": [7, 3, 5] * 10}, "'code' for an input, though each label"),
        ({"team": ["x", "y", "z"] * 10}, "'team' for an input, though each label"),
    ],
)
def test_a_doubtful_input_is_said_unless_it_is_named(columns, words, name, tmp_path):
    path = table(tmp_path, name, **columns)
    assert words in said(path)
    assert said(path, inputs=["text", *columns]) == ""


@pytest.mark.parametrize(
    ("cells", "words"),
    [(["5%", "0.07"], "percent sign"), (["$5", "¥700"], "mixes '$', '¥'"), (["-999", "3.5"], "Kept -999")],
)
def test_numbers_that_mean_different_things_are_said(cells, words, tmp_path):
    path = table(tmp_path, size=cells * 15)
    assert words in said(path) and words in said(path, inputs="size")


def test_a_last_row_of_averages_is_said(tmp_path):
    path = table(tmp_path, text=[*TEXTS[:29], "Average"], label=[*LABELS[:29], ""], size=range(30))
    assert "Kept the last row, 31" in said(path)


def test_a_fasttext_label_is_read_through_colour_codes_or_else_said(tmp_path):
    lines = ["\x1b[32m__label__card\x1b[0m lost it", "__label__fee too high", "**__label__fee why**"]
    (tmp_path / "t.txt").write_text("\n".join(lines))
    reading = load.read(tmp_path / "t.txt")
    assert reading.labels == ["card", "fee", None] and reading.inputs.texts[0] == "lost it"
    assert "stays part of the text: rows 3." in said(tmp_path / "t.txt")


def test_pandas_split_layout_is_read(tmp_path):
    pd.DataFrame({"text": TEXTS[:2], "label": LABELS[:2]}).to_json(tmp_path / "t.json", orient="split")
    reading = load.read(tmp_path / "t.json")
    assert reading.labels == LABELS[:2] and reading.inputs.texts == TEXTS[:2]


def test_merged_cells_and_formulas_without_results_are_said(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["text", "label"], *zip(TEXTS, LABELS, strict=True)]:
        book.active.append(row)
    book.active.merge_cells("A1:B2")
    book.save(tmp_path / "t.xlsx")
    assert said(tmp_path / "t.xlsx", header=3) == ""
    book.active.merge_cells("B4:B6")
    book.active["B9"] = "=B8"
    book.save(tmp_path / "t.xlsx")
    notes = said(tmp_path / "t.xlsx")
    assert "rows 4 to 6." in notes and "1 formula has no saved result, which counts as blank: 'B9'" in notes


def test_merged_cells_of_an_old_workbook_are_said(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("One")
    for row, text in enumerate(["text", *TEXTS[:3]]):
        sheet.write(row, 0, text)
    sheet.write(0, 1, "label")
    sheet.write_merge(1, 3, 1, 1, "card")
    book.save(tmp_path / "t.xls")
    assert "rows 2 to 4." in said(tmp_path / "t.xls")


def test_arrays_that_are_left_out_are_named(tmp_path):
    np.savez(tmp_path / "t.npz", x_train=np.eye(2), y_train=[0, 1], x_val=np.eye(2), y_val=[0, 1])
    assert "Left out 'x_val', 'y_val'" in said(tmp_path / "t.npz")


@pytest.mark.parametrize(
    ("tops", "words"),
    [(["train", "val"], "If they are splits"), (["may", "june"], "within them, 'cat', 'dog'")],
)
def test_subfolders_that_may_be_no_classes_are_said(tops, words, tmp_path):
    for top in tops:
        for name in ("cat", "dog"):
            (tmp_path / top / name).mkdir(parents=True)
            (tmp_path / top / name / "a.txt").write_text(f"a {name}")
    assert words in said(tmp_path)
    assert said(tmp_path / tops[0]) == ""


def test_what_is_guessed_of_saved_outputs_is_said(tmp_path):
    (tmp_path / "o.csv").write_text("id,a,b\nx,1,0\ny,0,1\nTotal,1,1\n")
    with pytest.warns(AlloopWarning, match="o.csv: Left out the last row"):
        assert outputs.read_matrix(tmp_path / "o.csv").ids == ["x", "y"]


def test_two_labels_for_one_saved_output_are_refused(tmp_path):
    (tmp_path / "l.csv").write_text("id,label\nx,card\ny,fee\nx,fee\n")
    with pytest.raises(DataError, match=r"Row 4 .* 'x' a second label"):
        outputs.read_labels(tmp_path / "l.csv", ["x", "y"], make_task("classification"))


def test_a_recipes_classes_stay_as_typed(tmp_path):
    path = table(tmp_path, label=["yes", "no", "010"] * 10)
    (tmp_path / "r.yaml").write_text(f"data: {{source: '{path}', classes: [yes, no, 010]}}")
    assert load_data(**recipe.load(str(tmp_path / "r.yaml"))["data"]).classes == ["yes", "no", "010"]


@pytest.mark.parametrize(("answer", "label"), [("ACCEPT", "card"), ("Reject", None), ("maybe", None)])
def test_one_edited_answer_does_not_make_labels_of_prodigys_rejects(answer, label, tmp_path):
    records = [{"text": "a b", "label": "card", "answer": one} for one in ("accept", "reject", answer)]
    (tmp_path / "t.json").write_text(json.dumps(records))
    assert load.read(tmp_path / "t.json").labels == ["card", None, label]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"text": [text.encode() for text in TEXTS]}, "The bytes in 'text'"),
        ({"label": [label.encode() for label in LABELS]}, "such as b'card'"),
        ({"text": [{"bytes": bytes([row]), "path": "a"} for row in range(30)]}, "pictures as files"),
        ({"text": [-999.0, *range(29)]}, "Kept -999 as a measurement in 'text'"),
    ],
)
def test_what_is_doubtful_in_parquet_is_said(columns, words, tmp_path):
    assert words in said(table(tmp_path, "t.parquet", **columns))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": {"text": "one"}, "a": {"text": "two"}}', "gives 'a' twice"),
        ('[{"text": "one", "label": "a", "label": "b"}]', "gives 'label' twice"),
        ('{"data": [{"text": "one"}], "labels": ["a"], "count": 1}', "Left out 'labels' beside"),
        ('{"columns": ["text"], "index": ["t1"], "data": [["one"]]}', "Left out 'index' beside"),
        ('{"data": [{"text": "one"}]} {"data": [{"text": "two"}]}', "'data' holds records"),
    ],
)
def test_json_that_is_not_read_as_rows_is_said(content, words, tmp_path):
    (tmp_path / "t.json").write_text(content)
    assert words in said(tmp_path / "t.json")


def test_what_is_doubtful_in_arrays_is_said(tmp_path):
    y = np.arange(30) % 3
    x = np.column_stack([np.arange(30.0), y])
    np.savez(tmp_path / "t.npz", x=x, X=x, y=y)
    assert "also column 1" in said(tmp_path / "t.npz") and "Left out 'x'" in said(tmp_path / "t.npz")
    with pytest.warns(AlloopWarning, match="also column 1"):
        Data(x, y)
    np.save(tmp_path / "t.npy", np.zeros((2, 3, 3), np.uint8))
    notes = " ".join(load.read(tmp_path / "t.npy").notes)
    assert "for pictures, scaled" in notes and "Found no labels" in notes


def pictures(folder, *classes):
    for name in classes:
        (folder / name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(folder / name / "a.tif")
    return folder


def test_what_is_doubtful_in_folders_is_said(tmp_path):
    folder = pictures(tmp_path / "data", "cat", "dog")
    (folder / "cat" / "up").symlink_to(folder)
    (folder / ".net").mkdir()
    assert said(folder) == "" and "hidden folders '.net'" in " ".join(load.read(folder).notes)
    assert "name it as the source" in said(tmp_path)
    assert "subfolder 'cat' for the class 'Cat'" in said(folder, classes=["Cat", "dog"])
    (folder / "all").symlink_to(folder / "dog")
    assert "dog is the same folder as" in said(folder)
    page = Image.new("L", (2, 2))
    page.save(folder / "cat" / "b.tif", save_all=True, append_images=[page])
    assert "only the first is read: 'b.tif'" in said(folder)


def test_a_subfolder_that_cannot_be_opened_is_named(tmp_path, monkeypatch):
    pictures(tmp_path, "cat", "dog", "fox")
    scandir = os.scandir

    def refusing(path):
        if str(path) == str(tmp_path / "fox"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert "fox: Permission denied" in said(tmp_path)


@pytest.mark.parametrize(("taken", "other"), [("category", "sentiment"), ("label", "target")])
def test_a_second_column_that_could_hold_the_labels_is_named(taken, other, tmp_path):
    pd.DataFrame({"text": TEXTS, taken: LABELS, other: ["a", "b"] * 15}).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert f"as well be in {other!r}" in said(tmp_path / "t.csv")
    assert said(tmp_path / "t.csv", label=taken) == ""


def test_a_test_set_that_is_in_the_pool_is_said(tmp_path):
    test = table(tmp_path, "test.csv", text=[*TEXTS[:10], *(f"new {text}" for text in TEXTS[10:])])
    with pytest.warns(AlloopWarning, match="10 of the 30 test inputs are in the pool"):
        load_data(table(tmp_path), test=test)


@pytest.mark.filterwarnings("error::alloop.AlloopWarning")
def test_a_test_set_in_memory_is_checked_too_and_inputs_that_repeat_are_no_leak():
    labels = ["a", "b"] * 15
    with pytest.warns(AlloopWarning, match="20 of the 20 test inputs are in the pool"):
        Data(TEXTS, labels, test=(TEXTS[:20], labels[:20]))
    Data(TEXTS, labels, test=(TEXTS, labels))
    repeating = TEXTS[:6] * 5
    Data(repeating, labels, test=(repeating[:20], labels[:20]))


def test_prodigys_hashes_mark_an_export_whose_answers_were_renamed(tmp_path):
    records = [
        {"text": "a b", "label": "card", "answer": one, "_task_hash": 1} for one in ("ok", "ok", "reject")
    ]
    (tmp_path / "t.json").write_text(json.dumps(records))
    assert load.read(tmp_path / "t.json").labels == [None] * 3 and "Prodigy" in said(tmp_path / "t.json")
