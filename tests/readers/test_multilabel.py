"""Sets of classes in every kind of source."""

import json

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alloop import load_data
from alloop.data.core import dataset_of
from alloop.errors import AlloopWarning, DataError
from alloop.readers import load, sheets, tables

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

TEXTS = ["my card", "a fee on my card", "hello there", "a refund of the fee"]
LABELS = [["card"], ["card", "fee"], [], ["fee", "refund"]]
CLASSES = ["card", "fee", "refund"]
MATRIX = [[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]]
NUMBERED = [[0], [0, 1], [], [1, 2]]


def table(folder, labels, name="t.csv", column="label"):
    frame = pd.DataFrame({"text": TEXTS, column: labels})
    path = folder / name
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)  # lists as Python writes them
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    return path


def hidden(source, **options):
    return dataset_of(load_data(source, **options)).hidden


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.jsonl", "t.parquet"])
def test_lists_are_guessed_and_that_is_said(name, tmp_path):
    with pytest.warns(AlloopWarning, match="Took the task to be multilabel"):
        dataset = dataset_of(load_data(table(tmp_path, LABELS, name)))
    assert dataset.hidden == LABELS
    assert list(dataset.task.classes) == CLASSES
    assert dataset.origin["options"]["task"] == "multilabel"


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_lists_of_numbers(name, tmp_path):
    as_text = [["0"], ["0", "1"], [], ["1", "2"]]
    for rows in (NUMBERED, MATRIX):
        path = table(tmp_path, rows, name)
        assert hidden(path, task="multilabel") == as_text
        assert hidden(path, task="multilabel", classes=range(3)) == NUMBERED
    assert hidden(path, task="multilabel", classes=CLASSES) == LABELS


def test_two_columns_of_flags_need_names(tmp_path):
    path = table(tmp_path, [row[:2] for row in MATRIX], "t.jsonl")
    with pytest.raises(DataError, match="two classes other names"):
        load_data(path, task="multilabel")
    assert hidden(path, task="multilabel", classes=["a", "b"]) == [["a"], ["a", "b"], [], ["b"]]


@pytest.mark.parametrize(
    "cells",
    [
        ["card", "fee|card", "(none)", "fee | refund|"],
        ["card", "card; fee", "[]", "fee;refund"],
        ["card", "card, fee", "(None)", "fee,refund"],
        ["card", "card\nfee", "(none)", "fee\nrefund"],
        ["[card]", "[card, fee]", "[]", "[fee, refund]"],
        ["['card']", "['card' 'fee']", "[]", "('fee', 'refund')"],
    ],
)
def test_cells_as_people_and_programs_write_them(cells, tmp_path):
    assert hidden(table(tmp_path, cells), task="multilabel") == LABELS


def test_a_name_may_hold_a_comma_where_bars_are_used(tmp_path):
    path = table(tmp_path, ["a, b", "a, b|c", "c", "c"])
    assert hidden(path, task="multilabel") == [["a, b"], ["a, b", "c"], ["c"], ["c"]]


@pytest.mark.parametrize("joined", ["card|fee", "card, fee"])
def test_several_classes_in_a_cell_point_to_the_task(joined, tmp_path):
    path = table(tmp_path, ["card", joined, "fee", "fee"])
    with pytest.warns(AlloopWarning, match="several classes.*task='multilabel'"):
        assert hidden(path)[1] == joined
    with pytest.raises(DataError, match=r"Row 3 .*task='multilabel'"):
        load_data(path, classes=CLASSES)
    assert hidden(path, task="classification")[1] == joined
    assert hidden(path, classes=["card", "fee", joined])[1] == joined


def test_lists_beside_single_names_are_multilabel_but_ranges_are_classes(tmp_path):
    with pytest.warns(AlloopWarning, match="Took the task to be multilabel"):
        assert hidden(table(tmp_path, ["card", *LABELS[1:]], "t.jsonl")) == LABELS
    ranges = ["[0, 10]", "[10, 20]", "over 20", "[0, 10]"]
    with pytest.warns(AlloopWarning, match="may be a list"):
        assert hidden(table(tmp_path, ranges)) == ranges


def test_a_comma_in_a_class_is_no_hint(tmp_path):
    assert hidden(table(tmp_path, ["yes", "yes, partly", "no", "no"]))[1] == "yes, partly"


def test_a_blank_is_unanswered_and_a_test_set_may_have_none(tmp_path):
    path = table(tmp_path, ["card", "card|fee", "(none)", ""])
    assert dataset_of(load_data(path, task="multilabel")).known == {0: ["card"], 1: ["card", "fee"], 2: []}
    with pytest.raises(DataError, match=r"Row 5 of .*t\.csv is the first.*write \(none\)"):
        load_data(table(tmp_path, LABELS, "pool.json"), test=path, task="multilabel")


def test_a_test_file_is_read_and_spelt_as_the_pool(tmp_path):
    test = table(tmp_path, ["Card", "Card|fee", "(none)", "fee|REFUND"])
    with pytest.warns(AlloopWarning, match="Took the task"):
        dataset = dataset_of(load_data(table(tmp_path, LABELS, "pool.jsonl"), test=test, limit=2))
    assert list(map(set, dataset.test.labels)) == list(map(set, LABELS))
    assert dataset.hidden == [LABELS[id] for id in dataset.ids]
    assert len(dataset) == 2


def test_an_unlabelled_pool_takes_the_task_of_its_test_set(tmp_path):
    pool = table(tmp_path, [None] * 4)
    with pytest.warns(AlloopWarning, match="Took the task"):
        data = load_data(pool, test=table(tmp_path, LABELS, "test.jsonl"))
    assert repr(data) == "Data(4 inputs, multilabel, 3 classes)"


def test_the_column_is_found_by_its_classes(tmp_path):
    path = table(tmp_path, ["card", "Card|fee", "(none)", ""], column="tags")
    reading = load.read(path, classes=CLASSES, task="multilabel")
    assert reading.labels == [*LABELS[:3], None]
    assert "Respelt 1 label, such as 'Card|fee' as ['card', 'fee']." in reading.notes
    with pytest.raises(DataError, match="task='multilabel'"):
        load.read(path, classes=CLASSES)
    path = table(tmp_path, [*NUMBERED[:3], None], "t.parquet", column="tags")
    assert load.read(path, classes=[0, 1, 2]).labels == [*NUMBERED[:3], None]


def test_a_matrix_in_an_npz_file(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, x=np.eye(4), y=MATRIX, x_test=np.eye(4), y_test=MATRIX)
    assert hidden(path, task="multilabel") == NUMBERED
    dataset = dataset_of(load_data(path, task="multilabel", classes=CLASSES))
    assert dataset.hidden == dataset.test.labels == LABELS
    with pytest.raises(DataError, match="task='multilabel'"):
        load_data(path)


def test_hugging_face_lists(tmp_path):
    order = CLASSES[::-1]
    features = datasets.Features(
        {"text": datasets.Value("string"), "labels": datasets.List(datasets.ClassLabel(names=order))}
    )
    rows = {"text": TEXTS, "labels": [[2], [2, 1], [], None]}
    datasets.Dataset.from_dict(rows, features).save_to_disk(tmp_path / "numbered")
    data = load_data(tmp_path / "numbered")
    assert data.classes == order
    assert dataset_of(data).known == {0: ["card"], 1: ["fee", "card"], 2: []}
    datasets.Dataset.from_dict({"text": TEXTS, "labels": LABELS}).save_to_disk(tmp_path / "named")
    assert hidden(tmp_path / "named") == LABELS
    assert load.read(tmp_path / "named").options["task"] == "multilabel"


def test_a_subfolder_is_a_set_of_classes(tmp_path):
    for name in ("cat", "cat, dog"):
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4)).save(tmp_path / name / "a.png")
    assert hidden(tmp_path, task="multilabel") == [["cat"], ["cat", "dog"]]


@pytest.mark.parametrize("suffix", [suffix for suffix in sheets.SUFFIXES if suffix not in (".ris", ".conll")])
def test_written_lists_are_read_back(suffix, tmp_path):
    labels = [["=é"], ["=é", "a|b"], [], None]
    path = tmp_path / f"t{suffix}"
    sheets.write_table(path, pd.DataFrame({"text": TEXTS, "label": labels}))
    assert load.read(path).labels == labels
    if suffix == ".json":
        assert [record["label"] for record in json.loads(path.read_bytes())] == labels
    if suffix == ".parquet":
        assert pd.read_parquet(path).label[1].tolist() == labels[1]


def test_lists_of_mixed_classes_become_json_in_parquet(tmp_path):
    sheets.write_table(tmp_path / "t.parquet", pd.DataFrame({"label": [["a", 1], []]}))
    assert pd.read_parquet(tmp_path / "t.parquet").label.tolist() == ['["a", 1]', "[]"]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_a_completed_table_keeps_its_lists(name, tmp_path):
    source = tables.read_table(table(tmp_path, LABELS, name))
    source.write_completed(tmp_path / f"done-{name}", pd.DataFrame({"more": [["fee"], []]}, [1, 3]))
    assert load.read(tmp_path / f"done-{name}").labels == LABELS
    assert load.read(tmp_path / f"done-{name}", label="more").labels == [None, ["fee"], None, []]
