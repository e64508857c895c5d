"""What is put anywhere in a workbook is found there again."""

import struct
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

from alloop.readers import excel, load
from alloop.readers.layout import Layout

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)
TEXTS = st.sampled_from(["a", '<mergeCell ref="A1:A9"', '<c r="A1"><f>1</f></c>', ":formula="])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workbooks")


def write_xlsx(path, row, column, height, text):
    book = openpyxl.Workbook()
    book.active.cell(row, column, text)
    book.active.merge_cells(None, row, column, row + height - 1, column)
    book.active.cell(row, column + 1, "=1+1")
    book.save(path)


def write_ods(path, row, column, height, text):
    rows = [TableRow(numberrowsrepeated=row - 1), TableRow(), TableRow(numberrowsrepeated=height - 1)]
    merged = TableCell(valuetype="string", numberrowsspanned=height)
    merged.addElement(P(text=text))
    sheet = Table(name="One")
    for element in rows:
        element.addElement(TableCell(numbercolumnsrepeated=column - 1))
        sheet.addElement(element)
    rows[1].addElement(merged)
    rows[1].addElement(TableCell(formula="of:=1+1"))
    rows[1].addElement(TableCell(formula="of:=1+1", valuetype="float", value=2))
    rows[2].addElement(CoveredTableCell())
    book = OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


@pytest.mark.parametrize(("name", "write"), [("t.xlsx", write_xlsx), ("t.ods", write_ods)])
@seeded
@given(row=st.integers(2, 120), column=st.integers(2, 30), height=st.integers(2, 12), text=TEXTS)
def test_merged_cells_and_formulas_are_found_in_their_places(folder, name, write, row, column, height, text):
    write(folder / name, row, column, height, text)
    sheet = excel.read_sheet(folder / name, Layout(), [])
    assert sheet.rows[0][0] == row and sheet.rows[0][1][column - 1] == text
    assert sheet.merged == [(row, row + height - 1)]
    assert sheet.uncomputed == [f"{openpyxl.utils.get_column_letter(column + 1)}{row}"]


def record(kind, content=b""):
    """As the binary format has it: the kind and the size in groups of seven bits, then the content."""
    head = b""
    for number in (kind, len(content)):
        head += bytes([number] if number < 128 else [number % 128 + 128, number // 128])
    return head + content


def wide(text):
    content = text.encode("utf-16-le")
    return struct.pack("<I", len(content) // 2) + content


def write_xlsb(path, rows):
    """No library writes the format, so this gives it the fewest records that make a workbook."""
    cells = b""
    for number, row in enumerate(rows):
        cells += record(0, struct.pack("<I", number) + bytes(13))
        for column, value in enumerate(row):
            place = struct.pack("<II", column, 0)
            if isinstance(value, str):
                cells += record(6, place + wide(value))
            else:
                cells += record(5, place + struct.pack("<d", value))
    extent = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1))
    sheet = record(129) + extent + record(145) + cells + record(146) + record(130)
    entry = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("Tickets"))
    book = record(131) + record(143) + entry + record(144) + record(157, bytes(26)) + record(132)
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relation = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relation.format(schema, "officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/workbook.bin", book)
        archive.writestr(
            "xl/_rels/workbook.bin.rels", relation.format(schema, "worksheet", "worksheets/a.bin")
        )
        archive.writestr("xl/worksheets/a.bin", sheet)


@seeded
@given(st.lists(st.tuples(st.text("aé語😀", min_size=1, max_size=80), st.integers(0, 9)), min_size=1))
def test_a_binary_workbook_is_read_back(folder, rows):
    write_xlsb(folder / "t.xlsb", [("text", "label"), *rows])
    reading = load.read(folder / "t.xlsb")
    assert reading.inputs.texts == [text for text, _ in rows]
    assert reading.labels == [str(label) for _, label in rows]
