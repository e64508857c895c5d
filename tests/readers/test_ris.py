"""RIS files, and files that list the classes."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
import rispy

import alloop
from alloop.data.core import dataset_of
from alloop.readers import sheets
from alloop.readers.class_file import read_classes
from alloop.readers.tables import read_table

RECORDS = """Provider: A database
Content: text/plain

TY  - JOUR
TI  - Sleep and mémory
AU  - First, A.
AU  - Second, B.
AB  - Two lines
of an abstract.
KW  - sleep
memory
ZZ  - a field of its own
N1  - ASReview_relevant
ER  - 

2.
TY  - CONF
T1  - Only a title
N1  - ASReview_irrelevant
ER  -
TY  - JOUR
N2  - Only an abstract
N1  - ASReview_not_seen
ER  - 
"""  # noqa: W291
CELLS = {
    "title": ["Sleep and mémory", "Only a title", ""],
    "abstract": ["Two lines of an abstract.", "", "Only an abstract"],
    "authors": ["First, A.; Second, B.", "", ""],
    "keywords": ["sleep; memory", "", ""],
    "label": ["relevant", "irrelevant", ""],
}


def written(tmp_path, content, name="papers.ris"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        RECORDS,
        RECORDS.replace("\n", "\r\n").encode("utf-8-sig"),
        RECORDS.encode("utf-16"),
        RECORDS.encode("cp1252"),
        RECORDS.replace("TY  - CONF", "\ufeffTY  - CONF"),
        RECORDS.replace("AB  - ", "AB\xa0\xa0–\xa0"),
        RECORDS.replace("ER  -\n", "").removesuffix("ER  - \n"),
    ],
    ids=["plain", "windows", "utf-16", "cp1252", "joined", "word processor", "unclosed"],
)
def test_records_as_databases_export_them(tmp_path, content):
    assert read_table(written(tmp_path, content)).columns == CELLS


def test_title_and_abstract_are_the_inputs_and_asreviews_decisions_the_labels(tmp_path):
    with pytest.warns(alloop.AlloopWarning, match="nothing in"):
        dataset = dataset_of(alloop.load_data(written(tmp_path, RECORDS)))
    assert dataset.inputs.item(0) == {"title": "Sleep and mémory", "abstract": "Two lines of an abstract."}
    assert dataset.known == {0: "relevant", 1: "irrelevant"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title,abstract\na,b\n", "holds no RIS record"),
        ("TI  - A title\nER  - \n", "Line 1 .* outside a record"),
        ("TY  - JOUR\nAU  - Someone\nER  - \n", "No record .* has a title"),
    ],
)
def test_what_is_no_usable_ris_is_refused(tmp_path, content, message):
    with pytest.raises(alloop.DataError, match=message):
        read_table(written(tmp_path, content))


def test_a_completed_file_keeps_every_field_and_no_earlier_result(tmp_path):
    path = written(tmp_path, RECORDS)
    for label in ("old", "new\nER  - \nTY  - JOUR"):
        read_table(path).write_completed(path, pd.DataFrame({"alloop_label": [label]}, index=[1]))
    before, after = (rispy.load(io.StringIO(text)) for text in (RECORDS, path.read_text("utf-8")))
    before[1]["notes"].append("alloop_label: new ER - TY - JOUR")
    assert after == before
    assert read_table(path).cells("alloop_label") == ["", "new ER - TY - JOUR", ""]


def test_any_table_of_papers_can_be_written_as_ris(tmp_path):
    frame = pd.DataFrame(
        {"Title": ["A", "B"], "abstract": ["x\ny", None], "authors": ["P; Q", ""], "label": [1, 0]}
    )
    sheets.write_table(tmp_path / "out.ris", frame)
    assert rispy.load(tmp_path / "out.ris", encoding="utf-8") == [
        {
            "type_of_reference": "JOUR",
            "title": "A",
            "abstract": "x y",
            "authors": ["P", "Q"],
            "notes": ["label: 1"],
        },
        {"type_of_reference": "JOUR", "title": "B", "notes": ["label: 0"]},
    ]
    with pytest.raises(alloop.SettingsError, match="title or abstract"):
        sheets.write_table(tmp_path / "other.ris", frame[["label"]])


def test_a_published_file_reads_as_rispy_reads_it(local_set):
    path = min(Path(local_set("ALLOOP_SCREENING")).glob("*.ris"))
    expected = rispy.load(path, encoding="utf-8")
    table = read_table(path)
    for name in ("title", "abstract"):
        assert table.columns[name] == [record.get(name, "") for record in expected]


DESCRIBED = {"card": "a lost card, or a new one", "fee": ""}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "card: a lost card, or a new one\r\n\r\nfee\r\n"),
        ("c.txt", "card\ta lost card, or a new one\nfee"),
        ("c.txt", "card:\xa0a lost card, or a new one\nfee"),
        ("c.csv", 'label,meaning\ncard,"a lost card, or a new one"\nfee,\n'),
        ("c.json", json.dumps(DESCRIBED | {"fee": None})),
        ("c.csv", 'card,"a lost card, or a new one"\nfee,\n'),
        ("c.csv", "Our classes;;\nno;Description;Class\n1;a lost card, or a new one;card\n2;;fee\n"),
    ],
)
def test_a_file_of_classes(tmp_path, name, content):
    assert read_classes(written(tmp_path, content, name)) == DESCRIBED


@pytest.mark.parametrize(
    ("name", "content"),
    [("c.csv", "class\ncard\nfee\n"), ("c.csv", "card\nfee"), ("c.json", '["card", "fee"]')],
)
def test_a_file_of_names_alone(tmp_path, name, content):
    assert read_classes(written(tmp_path, content, name)) == {"card": "", "fee": ""}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", "card, fee, other", "two or more classes, one to a line"),
        ("c.txt", "card\nCard", "appears 2 times"),
        ("c.json", '{"card": 0, "fee": 1}', "list of names"),
        ("c.csv", "1,card,x\n2,fee,y", "'class' and 'description'"),
    ],
)
def test_a_doubtful_file_of_classes_is_refused(tmp_path, name, content, message):
    with pytest.raises(alloop.DataError, match=message):
        read_classes(written(tmp_path, content, name))


def test_a_class_may_be_called_as_a_header_is(tmp_path):
    assert list(read_classes(written(tmp_path, "date\nname\nplace\n", "c.csv"))) == ["date", "name", "place"]
