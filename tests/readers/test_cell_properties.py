"""What a standard writer put into a cell or a line is read back, and anything else gives only our own errors."""

import datetime
import json
import math
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from alloop import AlloopError, recipe
from alloop.readers import arrays, dates, hub_copies, load, outputs, sheets, tables
from alloop.tasks.multilabel import MultiLabel
from alloop.text import parse_number

seeded = settings(max_examples=100, deadline=None, derandomize=True, database=None)
WORDS = st.text("abé語", min_size=1, max_size=4)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cells")


@seeded
@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u202f", ",")]),
    st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_a_number_is_read_back_with_any_marks(cents, marks, form):
    thousands, decimal = marks
    written = f"{cents / 100:,.2f}".translate(str.maketrans({",": thousands, ".": decimal}))
    assert parse_number(form.format(written), decimal) == cents / 100


@seeded
@given(made_of(*"019.,-+e ()%$'−٣", "nan"), st.sampled_from(".,"))
def test_a_cell_that_python_reads_as_a_number_is_that_number_or_none(cell, decimal):
    value = parse_number(cell, decimal)
    if value is not None and not math.isnan(value) and decimal == ".":
        with suppress(ValueError):
            assert value == float(cell)


@seeded
@given(
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2099, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %B %Y", "%a, %b %d, %Y", "%Y/%m"]),
    st.sampled_from(["", " %H:%M", "T%H:%M:%S.%fZ", " %I:%M:%S %p", " %H:%M:%S+02:00"]),
)
def test_a_written_date_is_one(moment, day, time):
    assert dates.is_date(moment.strftime(day + time))


@seeded
@given(st.floats().map(repr) | st.integers().map(str) | WORDS)
def test_a_number_or_a_word_is_no_date(cell):
    assert not dates.is_date(cell)


@seeded
@given(
    st.lists(WORDS, min_size=2, max_size=5, unique=True),
    st.sampled_from([json.dumps, repr, lambda names: str(np.array(names)), "|".join, "; ".join, ",".join]),
)
def test_a_list_of_classes_is_read_back_however_it_is_written(classes, write):
    assert MultiLabel(tuple(classes)).parse_cell(write(classes[1:])) == classes[1:]


@seeded
@given(st.lists(made_of(*"a1|,;[]'\" ").map(str.strip).filter(bool), min_size=2, max_size=4, unique=True))
def test_classes_with_any_marks_survive_a_cell(classes):
    task = MultiLabel(tuple(classes))
    for label in (classes, classes[:1], classes[1:], []):
        assert task.parse_cell(task.format_cell(label)) == label


@seeded
@given(st.lists(made_of(*"ab01|,;[]{}()'\"\\ \n.", "['", "']", "(none)"), min_size=1, max_size=3))
def test_any_cells_are_read_as_lists_or_refused_in_our_words(cells):
    MultiLabel.suits_cells(cells, None)
    MultiLabel.hint_in_cells(cells, None)
    with suppress(AlloopError):
        task = MultiLabel.from_cells(cells, None)
        assert all(set(task.parse_cell(cell)) <= set(task.classes) for cell in cells)


@seeded
@given(st.lists(st.tuples(WORDS, made_of(*'a ,;"#é')), min_size=1, max_size=5), st.booleans())
def test_fasttext_lines_are_read_back(folder, pairs, label_first):
    texts = [f"x{text}x" for _, text in pairs]
    labels = [label for label, _ in pairs]
    form = "__label__{0} {1}" if label_first else "{1}\t__label__{0}"
    (folder / "t.txt").write_text("\n".join(map(form.format, labels, texts)), "utf-8")
    reading = load.read(folder / "t.txt")
    assert reading.labels == labels and reading.inputs.texts == texts


@seeded
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["accept", "reject", "ignore"])), min_size=1)
)
def test_only_the_accepted_labels_of_prodigy_count(folder, pairs):
    lines = [json.dumps({"text": "a b", "label": label, "answer": answer}) for label, answer in pairs]
    (folder / "t.jsonl").write_text("\n".join(lines))
    expected = [label if answer == "accept" else None for label, answer in pairs]
    assert load.read(folder / "t.jsonl").labels == expected


@seeded
@given(st.integers(6, 30), st.data())
def test_two_stray_quotes_are_always_named_by_their_lines(folder, count, data):
    first = data.draw(st.integers(0, count - 4))
    last = data.draw(st.integers(first + 1, count - 3))
    texts = [f"message {row}" for row in range(count)]
    texts[first] = '"' + texts[first]
    texts[last] += '"'
    lines = [f"{text},{'ab'[row % 2]}\n" for row, text in enumerate(texts)]
    (folder / "t.csv").write_text("text,label\n" + "".join(lines))
    assert f"Lines {first + 2} to {last + 2} " in " ".join(tables.read_table(folder / "t.csv").notes)


@settings(seeded, max_examples=50)
@given(
    st.lists(made_of(*'a1=+-@,;"\n é').map(str.strip), min_size=1, max_size=4),
    st.sampled_from([suffix for suffix in sheets.SUFFIXES if suffix not in (".ris", ".conll")]),
)
def test_what_alloop_writes_it_reads_back(folder, texts, suffix):
    ids = [f"r{row}" for row in range(len(texts))]
    sheets.write_table(folder / f"w{suffix}", pd.DataFrame({"id": ids, "text": texts}))
    table = tables.read_table(folder / f"w{suffix}")
    assert table.cells("id") == ids and list(map(sheets.unguarded, table.cells("text"))) == texts


@pytest.mark.filterwarnings("ignore::alloop.errors.AlloopWarning")
@seeded
@given(made_of(*'\n\n,,;01.-e"', "id", "0.5,0.5\n", "nan"))
def test_any_saved_outputs_are_finite_or_refused_in_our_words(folder, text):
    (folder / "o.csv").write_text(text)
    with suppress(AlloopError):
        assert np.isfinite(outputs.read_matrix(folder / "o.csv").values).all()


@seeded
@given(st.sampled_from([b"", b"\0\0\x08\x01\0\0\0", b"\0\0\x0d\x02", b"\x1f\x8b"]), st.binary(max_size=12))
def test_any_bytes_are_an_idx_array_or_refused_in_our_words(folder, start, rest):
    (folder / "idx").write_bytes(start + rest)
    with suppress(AlloopError):
        array = arrays.read_idx(folder / "idx")
        assert 4 + 4 * array.ndim + array.nbytes == len(start + rest)


@seeded
@given(st.lists(made_of(*"ab1 :#,=.", "yes"), min_size=2, max_size=3))
def test_an_override_gives_the_value_that_yaml_wrote(classes):
    written = yaml.safe_dump(classes, default_flow_style=True)
    assert recipe.load("quickstart", [f"data.classes={written}"])["data"]["classes"] == classes


@seeded
@given(made_of(*"\n\n [{]},:.=&*!?1", "data: iris\n", "data", "seeds", "kind", "strategies", ": ", "<<"))
def test_any_recipe_or_override_is_read_or_refused_in_our_words(folder, text):
    (folder / "r.yaml").write_text(text)
    with suppress(AlloopError):
        assert recipe.load(str(folder / "r.yaml"))["data"]["source"] is not None
    with suppress(AlloopError):
        assert recipe.load("quickstart", [text])["data"]["source"] is not None


CARD_VALUES = st.recursive(
    st.sampled_from([None, 1, "", "train", "test", "*", "a**", "/a", "data/train-*"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["split", "path", "train"]), inner)
    ),
    max_leaves=4,
)


@seeded
@given(st.dictionaries(st.sampled_from(["data_files", "data_dir", "default"]), CARD_VALUES))
def test_any_data_set_card_gives_its_files_or_is_refused_in_our_words(folder, entry):
    shard = folder / "copy" / "data" / "train-00000-of-00001.parquet"
    shard.parent.mkdir(parents=True, exist_ok=True)
    shard.touch()
    card = yaml.safe_dump({"configs": [{"config_name": "default", **entry}]})
    (folder / "copy" / "README.md").write_text(f"---\n{card}---\n")
    with suppress(AlloopError):
        assert hub_copies.split_files(folder / "copy", None, []) == {"train": [shard]}
