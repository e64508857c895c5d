"""Compressed files, folders of texts, nested fields, and what other programs write."""

import bz2
import gzip
import json
import lzma

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alloop import AlloopError
from alloop.readers import decoding, load


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load.read(folder / name, **options)


def lines_of(records):
    return "\n".join(map(json.dumps, records))


def said(reading):
    return " ".join(reading.notes)


@pytest.mark.parametrize(("packing", "pack"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", "text,label\ncafé,a\n"),
        ("tsv", "text\tlabel\ncafé\ta\n"),
        ("json", '{"data": [{"text": "café", "label": "a"}]}'),
        ("txt", "__label__a café"),
    ],
)
def test_a_compressed_table_reads_as_it_would_unpacked(packing, pack, suffix, content, tmp_path):
    packed = pack.compress(content.encode())
    reading = read(tmp_path, f"t.{suffix}.{packing}", packed)
    assert (reading.inputs.texts, reading.labels) == (["café"], ["a"])
    with pytest.raises(AlloopError, match="Cannot unpack"):
        read(tmp_path, f"t.{suffix}.{packing}", packed[:-9])


def test_the_size_limit_holds_for_what_comes_out_and_archives_get_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 2**21)
    with pytest.raises(AlloopError, match="unpacks to over"):
        read(tmp_path, "t.csv.gz", gzip.compress(b"a\n" * 2**21))
    for name in ("t.zip", "t.tar.gz", "t.xlsx.gz"):
        with pytest.raises(AlloopError, match="Unpack it"):
            read(tmp_path, name, b"x")


def fill(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def test_a_folder_of_texts_with_class_subfolders(tmp_path):
    contents = {
        "card/1.txt": "Dear bank,\r\nit broke.\r\n",
        "fee/2.MD": "café".encode("utf-16"),
        "3.txt": "new",
    }
    others = {"README.txt": "about", "fee/blank.txt": " \n", "fee/scan.pdf": "%PDF"}
    reading = load.read(fill(tmp_path, contents | others))
    assert reading.inputs.texts == ["new", "Dear bank,\nit broke.", "café"]
    assert (reading.ids, reading.labels) == (["3.txt", "card/1.txt", "fee/2.MD"], [None, "card", "fee"])
    assert all(name in said(reading) for name in ("README.txt", "blank.txt", "scan.pdf"))


def test_a_folder_of_texts_has_splits_and_takes_an_encoding(tmp_path):
    names = [f"{split}/{kind}/1.txt" for split in ("train", "test") for kind in "ab"]
    reading = load.read(fill(tmp_path, dict.fromkeys(names, "Proszę".encode("cp1250"))), encoding="cp1250")
    assert reading.inputs.texts == reading.test.inputs.texts == ["Proszę"] * 2
    assert load.read(tmp_path, **reading.options).inputs.texts == ["Proszę"] * 2


def test_texts_beside_pictures_or_tables_are_no_pool(tmp_path):
    fill(tmp_path, {"a.txt": "0 0.5 0.5", "b.txt": "1 0.2 0.2", "a.csv": "text", "b.csv": "text"})
    with pytest.raises(AlloopError, match=r"'\.csv', '\.txt' files. For a table"):
        load.read(tmp_path)
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    assert load.read(tmp_path).ids == ["a.png"]


TICKETS = [
    {
        "id": n,
        "message": {"text": f"parcel {n}", "by": {"age": 20.5 + n, "lang": "en"}},
        "meta": {"label": "ab"[n % 2]},
    }
    for n in range(4)
]


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
def test_nested_fields_are_columns(name, tmp_path):
    content = lines_of(TICKETS) if name == "t.jsonl" else pd.DataFrame(TICKETS).to_parquet()
    reading = read(tmp_path, name, content, label="meta.label")
    assert reading.inputs.texts == [f"parcel {n}" for n in range(4)] and reading.labels == list("abab")
    assert "'message.by.age'" in said(reading)
    assert read(tmp_path, name, content, inputs="Message.By.Age").inputs.array[:, 0].tolist() == [
        20.5,
        21.5,
        22.5,
        23.5,
    ]
    whole = read(tmp_path, name, content, inputs={"message": "text"})
    assert json.loads(whole.inputs.texts[0]) == TICKETS[0]["message"]
    whole.table.write_completed(tmp_path / "out.json", pd.DataFrame())
    assert json.loads((tmp_path / "out.json").read_text()) == TICKETS


def test_nested_numbers_are_inputs_but_not_those_that_give_the_label_away(tmp_path):
    records = [{"size": {"x": n, "label_code": n % 2}, "label": "ab"[n % 2]} for n in range(4)]
    reading = read(tmp_path, "t.jsonl", lines_of([*records, {"size": None, "label": "a"}]))
    assert reading.options["inputs"] == {"size.x": "number"}
    assert np.array_equal(reading.inputs.array[:, 0], [0, 1, 2, 3, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    "error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#¡DIV/0!", "#ЗНАЧ!", "Err:502"]
)
def test_a_spreadsheets_errors_are_missing_numbers(error, tmp_path):
    reading = read(tmp_path, "t.csv", f"ratio,label\n{error},a\n0.5,b\n{error},a\n")
    assert np.array_equal(reading.inputs.array[:, 0], [np.nan, 0.5, np.nan], equal_nan=True)
    assert "lacks 2" in said(reading) and error in said(reading)


def test_an_error_in_place_of_a_text_is_named_and_a_hashtag_is_none(tmp_path):
    reading = read(tmp_path, "t.csv", "text\n#winning!\n#NAME?\nfine\n")
    assert "1 cell of 'text'" in said(reading) and "rows 3." in said(reading)


def test_guessed_inputs_and_rows_that_lack_them_are_said(tmp_path):
    notes = said(read(tmp_path, "t.csv", "text,size,label\nlate,1,a\n,2,b\nlost,3,a\n"))
    assert "'text:text', 'size:number' for the inputs" in notes and "nothing in 'text': rows 3." in notes
    assert "nothing in any input: rows 2." in said(read(tmp_path, "t.csv", "x,y,label\n-,-,\n1,,a\n2,3,b\n"))


def prodigy(answers, **fields):
    return lines_of(
        {
            "text": f"parcel {n}",
            "_input_hash": n,
            "_task_hash": -n,
            "score": n / 9,
            "meta": {"page": n},
            "answer": answer,
        }
        | {name: values[n] for name, values in fields.items()}
        for n, answer in enumerate(answers)
    )


def test_only_what_prodigy_accepted_is_a_label(tmp_path):
    answers = ["accept", "reject", "ignore", "accept"]
    reading = read(tmp_path, "t.jsonl", prodigy(answers, label="aabb"))
    assert reading.labels == ["a", None, None, "b"] and reading.options["inputs"] == {"text": "text"}
    assert "2 labels were rejected" in said(reading) and reading.table.columns["label"] == list("aabb")
    assert "label='answer'" in said(read(tmp_path, "t.jsonl", prodigy(answers, label="aaaa")))
    chosen = prodigy(answers, accept=[["a"], ["a"], [], ["b"]])
    assert read(tmp_path, "t.jsonl", chosen).labels == ["a", None, None, "b"]
    several = prodigy(answers, accept=[["a", "b"], ["a"], [], []])
    assert read(tmp_path, "t.jsonl", several).labels == [["a", "b"], None, None, []]


def test_a_column_called_answer_is_not_enough_for_prodigy(tmp_path):
    assert read(tmp_path, "t.csv", "text,answer,label\nx,reject,a\ny,accept,b\n").labels == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("__label__a late, again\n\n__label__b\tbroken\nnew\n", ["a", "b", None]),
        ("late, again __label__a\nbroken __label__b\nnew\n", ["a", "b", None]),
        ("__label__a __label__b late, again\n__label__b broken\nnew\n", [["a", "b"], ["b"], None]),
    ],
)
@pytest.mark.parametrize("name", ["t.txt", "cooking.train"])
def test_fasttext_marks_are_labels_and_leave_the_text(name, content, labels, tmp_path):
    reading = read(tmp_path, name, content)
    assert (reading.inputs.texts, reading.labels) == (["late, again", "broken", "new"], labels)
    assert "fastText" in said(reading)
    assert "__label__" in read(tmp_path, name, content, separator="").inputs.texts[0]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%A, %d %B %Y",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+01:00",
        "%m/%d/%Y %I:%M %p",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
@pytest.mark.parametrize("repeats", [1, 5])
def test_dates_are_left_out_and_named(form, repeats, tmp_path):
    days = pd.date_range("2024-02-20", periods=20).repeat(repeats).strftime(form)
    content = pd.DataFrame({"sent": days, "size": 2, "label": "a"}).to_csv(index=False)
    reading = read(tmp_path, "t.csv", content)
    assert reading.options["inputs"] == {"size": "number"} and "Dates are left out" in said(reading)
    assert "holds dates" in said(read(tmp_path, "t.csv", content, inputs=["sent"]))
    assert "holds dates" not in said(read(tmp_path, "t.csv", content, inputs=["sent:category"]))


@pytest.mark.parametrize("value", ["1.2.10", "18-24", "May", "10.0.0.1", "market 12", "2024"])
def test_what_only_resembles_a_date_is_kept(value, tmp_path):
    assert "code" in read(tmp_path, "t.csv", f"code,size\n{value},1\n{value},2\n").options["inputs"]
