"""Numbers in cells, with a decimal point or a decimal comma."""

import math
from collections.abc import Iterable

import numpy as np

from alloop.errors import DataError
from alloop.readers.cells import Table
from alloop.tasks.placeholders import is_error_cell
from alloop.text import parse_number


def decimal_mark(table: Table, names: Iterable[str], fallback: str | None = None) -> str:
    """What the numbers in these columns show. If they leave it open, it is `fallback` or an error."""
    doubts: list[str] = []
    for name in names:
        if table.stored_kind(name) or _is_whole(table, name):
            continue
        for row, cell in enumerate(table.cells(name)):
            if "." not in cell and "," not in cell:
                continue
            with_point = parse_number(cell, ".")
            with_comma = parse_number(cell, ",")
            if with_point is not None and with_comma is None:
                return "."
            if with_comma is not None and with_point is None:
                return ","
            # 1.234 has a decimal point, except where semicolons hint at a decimal comma.
            if with_point != with_comma and ("," in cell or table.separator == ";") and not doubts:
                doubts.append(f"{table.where(row)} holds {cell!r}")
    if doubts and not fallback:
        raise DataError(
            f"{doubts[0]}, which could have decimals or thousands. "
            "Name the decimal mark: decimal='.' or decimal=',' (--decimal)."
        )
    return fallback or "."


def _is_whole(table: Table, name: str) -> bool:
    plain = table.plain.get(table.column(name))
    return plain is not None and not plain.has_point and not plain.has_comma


def read_numbers(table: Table, name: str, mark: str) -> np.ndarray:
    """A column as floats (rows,), NaN where missing or a spreadsheet's error. Do not change the array."""
    plain = table.plain.get(table.column(name))
    if plain is not None and plain.suits(mark):
        return plain.values
    cells = table.cells(name)
    values = list(map(parse_number, cells, table.decimal_marks(name, mark)))
    for row, value in enumerate(values):
        if value is None and is_error_cell(cells[row]):
            values[row] = math.nan
        elif value is None or math.isinf(value):
            raise DataError(
                f"{table.where(row)} has {cells[row]!r} in {name!r}, a column of numbers with {mark!r} as their "
                f"decimal mark. Correct the cell, or name the inputs and read this one as '{name}:category'."
            )
    return np.array(values, dtype=float)
