"""Workbooks as rows of cells: Excel's, old and new, and OpenDocument's."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from alloop.errors import DataError, cause, counted, listing, unknown
from alloop.readers import opendocument
from alloop.readers.cells import MAX_BYTES, as_cell
from alloop.readers.delimited import Row
from alloop.readers.layout import Layout
from alloop.text import fold

_OPENPYXL = (".xlsx", ".xlsm")  # it knows a cell's format, so that 007 keeps its zeros
SUFFIXES = (*_OPENPYXL, ".xls", ".xlsb", ".ods")
_MAX_UNPACKED_BYTES = 2 * MAX_BYTES
_HEADER_WITHIN = 10  # filled rows
_MERGED = re.compile(rb'<mergeCell ref="[A-Z]+(\d+):[A-Z]+(\d+)"')
# A formula whose result is an empty text has the type "str".
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?: s="\d+")?(?: t="n")?><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


class Sheet(NamedTuple):
    """Its rows are those that have anything in them, all equally long.

    `merged` holds the first and last row of each cell that spans rows, and `uncomputed` the addresses of
    formulas whose result the file lacks.
    """

    title: str
    visible: bool
    rows: list[Row]
    merged: list[tuple[int, int]]
    uncomputed: list[str]


def read_sheet(path: Path, layout: Layout, notes: list[str]) -> Sheet:
    """The named sheet, or else the longest visible one of those with most of the wanted columns."""
    sheets = _read_sheets(path)
    if layout.sheet is not None:
        return _named(path, sheets, layout.sheet)
    candidates = _candidates(sheets)
    if not candidates:
        raise DataError(f"{path} is empty, or its sheets are hidden. A hidden one can be named (--sheet).")
    chosen = max(candidates, key=lambda sheet: (_count_wanted(sheet, layout), len(sheet.rows)))
    others = [sheet.title for sheet in candidates if sheet is not chosen]
    if others:
        which = "longest sheet"
        if any(len(sheet.rows) > len(chosen.rows) for sheet in candidates):
            which = "sheet with the named columns"
        notes.append(
            f"Read the {which}, {chosen.title!r}, and left out {listing(others)}. "
            "Name the sheet (--sheet) to confirm or change that."
        )
    return chosen


def note_blank_cells(sheet: Sheet, first_row: int, notes: list[str]) -> None:
    """Name the cells that a spreadsheet shows filled, though the file holds nothing for them."""
    spans = sorted({(first, last) for first, last in sheet.merged if first_row <= first < last})
    if spans:
        rows = ", ".join(f"{first} to {last}" for first, last in spans[:5])
        notes.append(
            f"{sheet.title!r} has merged cells, as in rows {rows}. Only the first row of each has the value, and "
            "the others count as blank. Unmerge them, and fill every row."
        )
    if sheet.uncomputed:
        notes.append(
            f"In {sheet.title!r}, {counted(len(sheet.uncomputed), 'formula has', 'formulas have')} no saved "
            f"result, which counts as blank: {listing(sheet.uncomputed, 5)}. Open the workbook in a "
            "spreadsheet program, and save it."
        )


def titles(path: Path) -> list[str]:
    """Of the sheets that are visible and not empty."""
    return [sheet.title for sheet in _candidates(_read_sheets(path))]


def _candidates(sheets: list[Sheet]) -> list[Sheet]:
    return [sheet for sheet in sheets if sheet.visible and sheet.rows]


def _count_wanted(sheet: Sheet, layout: Layout) -> int:
    return max(layout.count_wanted(cells) for _, cells in sheet.rows[:_HEADER_WITHIN])


def _named(path: Path, sheets: list[Sheet], name: str | int) -> Sheet:
    """A title goes before a number, unless the number is given as one."""
    by_title = {fold(sheet.title): sheet for sheet in sheets}
    by_number = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    choices = by_number | by_title
    if isinstance(name, int):
        choices = by_title | by_number
    sheet = choices.get(fold(str(name)))
    if sheet is None:
        raise unknown(f"sheet in {path.name}", name, [sheet.title for sheet in sheets], DataError)
    if not sheet.rows:
        raise DataError(f"The sheet {sheet.title!r} of {path} is empty.")
    return sheet


def _read_sheets(path: Path) -> list[Sheet]:
    try:
        _check_size(path)
        if path.suffix.lower() in _OPENPYXL:
            return _with_openpyxl(path)
        return _with_calamine(path)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # each parser has its own, and a panic in calamine is no Exception
        raise DataError(
            f"Cannot read {path} as an Excel or OpenDocument workbook ({cause(error)}). If a spreadsheet program "
            "opens it, save it from there as .xlsx or .csv, without a password."
        ) from error


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES >> 30} GiB")


def _with_openpyxl(path: Path) -> list[Sheet]:
    from openpyxl.reader.excel import ExcelReader

    sheets = []
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        for sheet in reader.wb.worksheets:
            # Where it reads row by row, openpyxl tells of neither.
            xml = reader.archive.read(parts[sheet.title])
            merged = [(int(first), int(last)) for first, last in _MERGED.findall(xml)]
            uncomputed = [address.decode() for address in _UNCOMPUTED.findall(xml)]
            del xml
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
            sheets.append(
                Sheet(sheet.title, sheet.sheet_state == "visible", _filled(rows), merged, uncomputed)
            )
    return sheets


def _as_shown(cell: Any) -> str:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):  # 7, shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return as_cell(cell.value)


def _with_calamine(path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = []
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    blanks = opendocument.blank_cells(path)
    for about in book.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=blanks is None)
        rows = [[as_cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        uncomputed: list[str] = []
        if blanks is None:
            merged = [(start[0] + 1, end[0] + 1) for start, end in sheet.merged_cell_ranges or ()]
        else:
            merged, uncomputed = blanks.get(about.name, ([], []))
        visible = about.visible == SheetVisibleEnum.Visible
        sheets.append(Sheet(about.name, visible, _filled(rows), merged, uncomputed))
    return sheets


def _filled(rows: list[list[str]]) -> list[Row]:
    width = max(map(len, rows), default=0)
    return [(number, row + [""] * (width - len(row))) for number, row in enumerate(rows, 1) if any(row)]
