"""A file as people really save it gives the same result as a clean one."""

import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alloop import AlloopError, load_data
from alloop.readers import load, tables
from tests.support import damaged

ROWS = [
    ["id", "text", "price", "label"],
    ["007", "Where is my card, café?", "1.5", "NA"],
    ["008", 'Two\nlines; with "quotes"', "", "None"],
    ["009", "=1+1 is the sum", "1200.25", ""],
    ["010", "The last one", "-3", "1"],
]


def written(rows=ROWS, separator=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().replace("\n", ending)


def commas():
    return [[*row[:2], row[2].replace(".", ",").replace("1200", "1.200"), row[3]] for row in ROWS]


def workbook():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Support messages"])
    book.active.append(ROWS[0])
    for id, text, price, label in ROWS[1:]:
        book.active.append([int(id), text, float(price) if price else None, 1 if label == "1" else label])
        book.active.cell(book.active.max_row, 1).number_format = "000"
        book.active.cell(book.active.max_row, 2).data_type = "s"
    book.save(buffer)
    return buffer.getvalue()


RECORDS = [
    {"id": i, "text": t, "price": float(p) if p else None, "label": label or None}
    for i, t, p, label in ROWS[1:]
]
FORMS = {
    "clean.csv": written().encode(),
    "bom.csv": written(ending="\r\n").encode("utf-8-sig"),
    "old-mac.csv": written(ending="\r").encode(),
    "unicode.txt": written(separator="\t", ending="\r\n").encode("utf-16"),
    "no-bom.tsv": written(separator="\t").encode("utf-16-le"),
    "windows.csv": written().encode("cp1252"),
    "german.csv": written(commas(), ";").encode(),
    "hint.csv": ("sep=|\n" + written(separator="|")).encode(),
    "title.csv": written([["Support messages"], [], *ROWS]).encode(),
    "padded-title.csv": written([["Exported", "today", "", ""], ["", "", "", ""], *ROWS]).encode(),
    "gaps.csv": written([ROWS[0], [], ROWS[1], ["", "", "", ""], *ROWS[2:], []]).encode(),
    "spaces.csv": written(
        [[f" {cell.upper()} " for cell in ROWS[0]], *([f" {c} " for c in r] for r in ROWS[1:])]
    ).encode(),
    "trailing.csv": written([[*row, ""] for row in ROWS]).encode(),
    "joined.csv": written([*ROWS[:3], ROWS[0], *ROWS[3:]]).encode(),
    "two-cell-title.csv": written([["Export", "May 2024", "by us"], [], *ROWS]).encode(),
    "by-id.json": json.dumps({r["id"]: {k: v for k, v in r.items() if k != "id"} for r in RECORDS}).encode(),
    "total.csv": written([*ROWS, ["Total", "", "1198.75", ""]]).encode(),
    "fenced.csv": f"```csv\n{written()}```\n".encode(),
    "book.xlsx": workbook(),
    "records.json": json.dumps(RECORDS).encode(),
    "wrapped.json": json.dumps({"data": RECORDS}).encode(),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)).encode(),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
}


def read(folder, content, name="table.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load.read(folder / name, **options)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_values_as_typed(name, tmp_path):
    source = read(tmp_path, FORMS[name], name)
    text, price = (column for _, column in source.inputs.frame.items())
    assert source.ids == ["007", "008", "009", "010"]
    assert source.labels == ["NA", "None", None, "1"]
    assert text.tolist() == [row[1] for row in ROWS[1:]]
    assert np.array_equal(price, [1.5, np.nan, 1200.25, -3], equal_nan=True)
    assert any("lacks 1 of its numbers" in note for note in source.notes)


def test_labels_in_another_case_are_one_class_and_that_is_said(tmp_path):
    content = "text,label\na,spam\nb,Spam \nc,spam\nd,HAM\ne,\n"
    source = read(tmp_path, content)
    assert source.labels == ["spam", "spam", "spam", "HAM", None] and "Respelt 1" in source.notes[0]
    assert read(tmp_path, content, classes=["spam", "ham"]).labels[3] == "ham"


def test_classes_that_differ_only_in_a_full_stop_are_pointed_out(tmp_path):
    source = read(tmp_path, "text,label\na,spam\nb,Spam.\nc,ham\n")
    assert source.labels == ["spam", "Spam.", "ham"]
    assert "'Spam.' and 'spam' count as two classes" in " ".join(source.notes)
    assert not any("two classes" in note for note in read(tmp_path, "text,label\na,C\nb,C++\nc,C#\n").notes)


def test_a_single_column_stays_whole_whatever_marks_it_holds(tmp_path):
    texts = ["my card; it broke", "'quoted'", "this|that", "hello"]
    assert read(tmp_path, "\n".join(["text", *texts])).inputs.texts == texts


def test_columns_are_guessed_and_those_left_out_are_named(tmp_path):
    rows = [
        f"{row},T{row},2024-01-{row + 1:02} 10:00,0{row % 2}1,{row % 3}.5,my card {row} broke,{['a', 'b', ''][row % 3]}"
        for row in range(20)
    ]
    content = "\n".join([",ticket_id,created,zip,size,complaint,verdict", *rows])
    source = read(tmp_path, content, classes=["a", "b"])
    assert source.options["inputs"] == {"zip": "category", "size": "number", "complaint": "text"}
    assert (source.options["id"], source.options["label"]) == ("ticket_id", "verdict")
    assert "'created'" in source.notes[0]
    assert read(tmp_path, content, inputs=["size:category"]).options["inputs"] == {"size": "category"}


def test_filled_labels_are_known_and_rows_without_text_are_named(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nfirst,a\n,b\nthird,\nfourth,b\n")
    with pytest.warns(UserWarning, match="nothing in 'text': rows 3"):
        data = load_data(tmp_path / "t.csv")
    assert (list(data._dataset.ids), data._dataset.known, data._dataset.hidden) == (
        [0, 2, 3],
        {0: "a", 3: "b"},
        None,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,a\none, two,b\nmore,a\n", "Row 3 .* has 3 cells"),
        ("text\none, two\nthree, four\n", "Row 2 .* has 2 cells"),
        ('text,label\nfine,a\n"open,b\nmore,a\n', "Row 3 .* never closed"),
        ("id,text\n1,a\n2,b\n1,c\n", "Row 4 .* repeats the id '1' of row 2"),
        ("x;y;label\n1,234;2;a\n5;6;b\n", "Row 2 .* decimals or thousands"),
        ("x,y\n1,2\n3,4\n5,6\nseven,8\n", "Row 5 .* 'seven'"),
        ("complaint\nmy card has not come, why\nwell, no\nso, yes\n", "Row 2 .* in quotes"),
        ("text,Text\na,b\n", "2 columns named"),
        ("text,class,category\na,b,c\n", "could hold the labels"),
        ("1,2\n3,4\n", "Add a header"),
        ("text,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_names_the_row_and_the_cause(content, message, tmp_path):
    with pytest.raises(AlloopError, match=message):
        read(tmp_path, content)


def test_a_misspelt_label_names_its_row(tmp_path):
    with pytest.raises(AlloopError, match=r"Row 3 .* Did you mean 'spam'"):
        read(tmp_path, "text,label\na,ham\nb,spamm\n", classes=["spam", "ham"])


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(AlloopError, match=r"Row 2 .* over 1,000,000 characters"):
        read(tmp_path, "text\n" + "x" * 1_000_001)
    monkeypatch.setattr(tables, "MAX_BYTES", 5)
    with pytest.raises(AlloopError, match="over the limit"):
        read(tmp_path, "text\nabc\n")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from([*FORMS, "x-idx3-ubyte"]), st.data())
def test_damaged_files_give_only_our_errors(tmp_path_factory, name, draw):
    content = draw.draw(damaged(FORMS.get(name, b"\0\0\x08\x02\0\0\0\x02\0\0\0\x02abcd")))
    try:
        source = read(tmp_path_factory.getbasetemp(), content, name)
    except AlloopError:
        return
    assert len(source.inputs.digests) == len(source.inputs) > 0


def test_banking77(local_set):
    folder = local_set("ALLOOP_BANKING77")
    data = load_data(f"{folder}/train.csv", test=f"{folder}/test.csv")
    assert (len(data), len(data._dataset.test.labels), len(data.classes)) == (10_003, 3_080, 77)


def test_a_text_file_is_one_text_a_line(tmp_path):
    assert read(tmp_path, "Well, my card broke\n\nRefund me\n", "notes.txt").inputs.texts == [
        "Well, my card broke",
        "Refund me",
    ]


def test_answers_and_remarks_are_no_inputs(tmp_path):
    source = read(
        tmp_path, "text,label,label_text,comment\na b,0,neg,\nc d,1,pos,odd one\ne f,10,pos,\ng h,2,neg,\n"
    )
    assert source.options["inputs"] == {"text": "text"}
    assert load.to_data(source, None).classes == ["0", "1", "2", "10"]


def test_a_full_column_of_classes_is_not_taken_for_labels_unasked(tmp_path):
    with pytest.raises(AlloopError, match="Every row of 'subscribed'"):
        read(tmp_path, "text,subscribed\na,no\nb,no\n", classes=["yes", "no"])
