"""A table as an Excel workbook, within what Excel's specifications and XML allow."""

import datetime
import io
import math
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pandas as pd

from alloop.errors import DataError, counted, warn

MOST_ROWS = 1_048_576  # with the header
MOST_COLUMNS = 16_384
_MOST_IN_A_CELL = 32_767  # UTF-16 units
_MOST_DIGITS = 15  # Excel turns any further ones into zeros
_FIRST_YEAR = 1900
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WITHIN_AN_ESCAPE = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{4}_)")  # Excel reads _x0041_ as "A"
_REMEDY = "Write a .csv or .parquet file instead."


def check_size(row_count: int, column_count: int) -> None:
    """Refuse a table that does not fit on a sheet below its header."""
    if row_count >= MOST_ROWS:
        raise DataError(f"Excel holds {MOST_ROWS - 1:,} rows below a header, not {row_count:,}. {_REMEDY}")
    if column_count > MOST_COLUMNS:
        raise DataError(f"Excel holds {MOST_COLUMNS:,} columns, not {column_count:,}. {_REMEDY}")


def as_workbook(frame: pd.DataFrame, choices: Sequence[str] = ()) -> bytes:
    """Text stays text, and so does a value that Excel would change.

    Args:
        frame: Single values only. Its index is not written.
        choices: What the last column offers in a list.
    """
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    check_size(*frame.shape)
    columns = [_storable_column(name, values) for name, values in frame.items()]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet")
    for number, column in enumerate(columns, 1):
        longest = max(len(str(value)) for value in column[:100])
        sheet.column_dimensions[get_column_letter(number)].width = min(80, max(12, longest + 2))
    sheet.freeze_panes = "A2"
    _fill(sheet, columns)
    if choices:
        choices_sheet = book.create_sheet("classes")
        choices_sheet.sheet_state = "hidden"
        _fill(choices_sheet, [[_NOT_IN_XML.sub("\ufffd", choice) for choice in choices]])
        last_column = get_column_letter(len(columns))
        validation = DataValidation("list", f"classes!$A$1:$A${len(choices)}")
        validation.add(f"{last_column}2:{last_column}{len(frame) + 1}")
        sheet.data_validations.append(validation)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def _storable_column(name: Any, values: pd.Series) -> list[Any]:
    """The header and then the values."""
    column = [_storable(value) for value in [name, *values.tolist()]]
    changed_rows = []
    for position, value in enumerate(column):
        if not isinstance(value, str):
            continue
        column[position], count = _NOT_IN_XML.subn("\ufffd", value)
        if count:
            changed_rows.append(position + 1)
        if len(column[position].encode("utf-16-le")) > 2 * _MOST_IN_A_CELL:
            raise DataError(
                f"Row {position + 1} has a cell in {name!r:.60} that is too long for Excel, "
                f"which holds {_MOST_IN_A_CELL:,} characters. {_REMEDY}"
            )
    if changed_rows:
        warn(
            f"In {counted(len(changed_rows), 'cell')} of {name!r:.60}, such as that in row {changed_rows[0]}, "
            "are characters that a workbook cannot hold. Each became \ufffd. A .csv file keeps them."
        )
    return column


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return None
    if _is_kept_by_excel(value):
        return value
    return str(value)


def _is_kept_by_excel(value: Any) -> bool:
    if isinstance(value, numbers.Integral):
        return abs(int(value)) < 10**_MOST_DIGITS
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= _MOST_DIGITS
    if isinstance(value, numbers.Real):
        return math.isfinite(value)
    if getattr(value, "tzinfo", None):
        return False
    if isinstance(value, datetime.date):
        return value.year >= _FIRST_YEAR
    return pd.api.types.is_bool(value) or isinstance(value, datetime.time | datetime.timedelta)


def _fill(sheet: Any, columns: list[list[Any]]) -> None:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.rich_text import CellRichText

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        runs = _WITHIN_AN_ESCAPE.split(value)
        if len(runs) > 1:  # in two runs it is no escape, and every reader joins them again
            value = CellRichText(runs)
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"
        cell.number_format = "@"
        return cell

    for row in zip(*columns, strict=True):
        sheet.append([as_cell(value) for value in row])
