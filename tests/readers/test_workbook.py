"""Workbooks stay within Excel's specifications, and nothing in them changes unsaid."""

import datetime
import io
import re
import zipfile
from decimal import Decimal
from functools import partial
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

from alloop import AlloopWarning, DataError
from alloop.readers.sheets import write_table
from alloop.readers.workbook import as_workbook


def written(values):
    return as_workbook(pd.DataFrame({"value": pd.Series(values, dtype=object), "last": 0}))


def read_back(content):
    return [row[0].value for row in openpyxl.load_workbook(io.BytesIO(content)).active.iter_rows(min_row=2)]


def sheet_xml(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("character", ["\x00", "\x0b", "\x1f", "\ud83d", "\ufffe", "\uffff"], ids=ascii)
def test_a_character_that_xml_forbids_is_replaced_and_named(character):
    with pytest.warns(AlloopWarning, match="1 cell of 'value', such as that in row 3"):
        content = written(["a\tb\nc 😀", f"x{character}y"])
    ElementTree.fromstring(sheet_xml(content))
    assert read_back(content) == ["a\tb\nc 😀", "x\ufffdy"]


def test_what_excel_would_change_is_written_as_text():
    kept = [999_999_999_999_999, -2.5, True, datetime.datetime(1900, 3, 1), None]
    as_text = {
        1234567890123456789: "1234567890123456789",
        np.int64(-(10**15) - 1): "-1000000000000001",
        Decimal("1234567890.1234567"): "1234567890.1234567",
        float("inf"): "inf",
        datetime.date(1815, 12, 10): "1815-12-10",
        datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC): "2020-01-02 00:00:00+00:00",
        "=1+1": "=1+1",
    }
    assert read_back(written([*kept, *as_text])) == [*kept, *as_text.values()]
    ids = as_workbook(pd.DataFrame({"id": np.array([2**63 + 1], np.uint64), "score": [0.5]}))
    assert read_back(ids) == ["9223372036854775809"]


def test_text_that_looks_like_an_escape_is_not_stored_as_one():
    content = written(["scan_x0041_1.png"])
    assert not re.search(rb"_x[0-9A-F]{4}_", sheet_xml(content))
    assert read_back(content) == ["scan_x0041_1.png"]


def test_excels_limits_are_refused_with_a_remedy():
    assert read_back(written(["a" * 32_767])) == ["a" * 32_767]
    for text in ("a" * 32_768, "😀" * 16_384):
        with pytest.raises(DataError, match=r"Row 2 has a cell in 'value'.*\.csv"):
            written([text])
    with pytest.raises(DataError, match="1,048,575 rows"):
        as_workbook(pd.DataFrame({"x": np.zeros(1_048_576)}))
    with pytest.raises(DataError, match="16,384 columns"):
        as_workbook(pd.DataFrame(np.zeros((1, 16_385))))


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_long_ids_keep_their_digits_beside_blanks_and_lists_become_text(name, tmp_path):
    ids = pd.Series([1234567890123456789, None], dtype=object)
    write_table(tmp_path / name, pd.DataFrame({"id": ids, "tags": [["a"], []], "score": 0.5}))
    read = partial(pd.read_excel, engine="openpyxl") if name == "t.xlsx" else pd.read_csv
    table = read(tmp_path / name, dtype=str, keep_default_na=False)
    assert table.values.tolist() == [["1234567890123456789", '["a"]', "0.5"], ["", "[]", "0.5"]]
