"""What calamine does not tell of an OpenDocument workbook: which cells only seem filled."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

Blanks = tuple[list[tuple[int, int]], list[str]]
_CONTENT = "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_WORTH_PARSING = re.compile(rb":number-rows-spanned=|:formula=")


def blank_cells(path: Path) -> dict[str, Blanks] | None:
    """By sheet, `merged` and `uncomputed` as `excel.Sheet` has them. None for any other format."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if _CONTENT not in archive.namelist():
            return None
        content = archive.read(_CONTENT)
    if not _WORTH_PARSING.search(content):
        return {}
    sheets = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    return {sheet.get(f"{_TABLE}name", ""): _in_sheet(sheet) for sheet in sheets}


def _in_sheet(sheet: ElementTree.Element) -> Blanks:
    from openpyxl.utils import get_column_letter

    merged = []
    uncomputed = []
    row_number = 1
    for row in sheet.iter(f"{_TABLE}table-row"):
        column_number = 1
        for cell in row:
            height = _count(cell, "rows-spanned")
            if height > 1:
                merged.append((row_number, row_number + height - 1))
            # A formula whose result is an empty text has an empty paragraph.
            if cell.get(f"{_TABLE}formula") and cell.get(_VALUE_TYPE) is None and len(cell) == 0:
                uncomputed.append(f"{get_column_letter(column_number)}{row_number}")
            column_number += _count(cell, "columns-repeated")
        row_number += _count(row, "rows-repeated")
    return merged, uncomputed


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
