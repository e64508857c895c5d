"""Numbers in cells, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

import numpy as np

from alloop.data.cells import Table, Typed
from alloop.errors import AlloopError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "?"}
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, group in {".": ",", ",": "."}.items()
}


def parse(cell: str, mark: str) -> float | None:
    """NaN for a missing value, None for what is no number."""
    if cell.lower() in MISSING:
        return math.nan
    text = re.sub(r"\s?[$€£¥%]\s?", "", cell).replace("−", "-").replace("\xa0", " ").replace("\u202f", " ")
    text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)  # accountants' negatives
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))


def looks_numeric(cells: list[str]) -> bool:
    """Most filled cells are numbers, and none is a code such as 007."""
    filled = [cell for cell in cells[:5000] if cell.lower() not in MISSING]
    numbers = sum(parse(cell, ".") is not None or parse(cell, ",") is not None for cell in filled)
    return (
        bool(filled)
        and numbers >= 0.7 * len(filled)
        and not any(re.fullmatch(r"0\d+", cell) for cell in filled)
    )


def decimal_mark(table: Table, names: Iterable[str], fallback: str | None = None) -> str:
    """What the file's own numbers show; if they leave it open and there is no fallback, it is refused."""
    doubt = None
    for name in names:
        for row, cell in enumerate(() if table.column(name) in table.typed else table.cells(name)):
            if "." in cell or "," in cell:
                point, comma = parse(cell, "."), parse(cell, ",")
                if (point is None) != (comma is None):
                    return "." if comma is None else ","
                usual = "," not in cell and table.separator != ";"
                doubt = doubt or (None if point == comma or usual else (row, cell))
    if doubt and not fallback:
        raise AlloopError(
            f"{table.where(doubt[0])} holds {doubt[1]!r}, which could have decimals or thousands. "
            "Name the decimal mark: decimal='.' or decimal=',' (--decimal)."
        )
    return fallback or "."


def read_numbers(table: Table, name: str, mark: str) -> np.ndarray:
    cells = table.cells(name)
    if table.column(name) in table.typed:
        values = [parse(cell, ".") for cell in cells]
    else:  # the mark is for what was typed as text, not for what the format stores as a number
        stored = zip(cells, table.columns[table.column(name)], strict=True)
        values = [parse(cell, "." if isinstance(given, Typed) else mark) for cell, given in stored]
    for row, value in enumerate(values):
        if value is None or math.isinf(value):
            raise AlloopError(
                f"{table.where(row)} has {cells[row]!r} in {name!r}, a column of numbers with {mark!r} as their "
                f"decimal mark. Correct the cell, or name the inputs and read this one as '{name}:category'."
            )
    return np.array(values, dtype=float)
