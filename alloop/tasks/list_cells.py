"""Several class names in one cell: joined by a separator, or as JSON, Python or NumPy writes a list."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from alloop.tasks.classes import ClassName
from alloop.tasks.label_matrices import COLLECTIONS
from alloop.text import as_text, clean, fold

NO_CLASS = "(none)"  # a cell for the empty set, since a blank one is unanswered
_SEPARATORS = ("|", ";", "\n", ",")
_LIST_START = re.compile(r"""\[|[({]['"]""")  # a tuple or a set must hold names, since (1, 2) may be one
_UNQUOTED_LIST = re.compile(r"""\[([^\[\]'"]*)\]""")  # [card, fee]
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1}


def separator_in(text: str) -> str:
    """The first of bar, semicolon, line break and comma that the text holds."""
    return next((separator for separator in _SEPARATORS if separator in text), _SEPARATORS[0])


def parse_literal(cell: str) -> Any:
    """The value in a cell as JSON, Python or NumPy writes it; None if there is none."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return _python_literal(cell)


def parse_list(cell: str) -> list[str] | None:
    """The names in a list as JSON, Python or NumPy writes it; None for any other cell."""
    if not _LIST_START.match(cell):
        return None
    values = parse_literal(cell)
    if not isinstance(values, COLLECTIONS) or not all(map(_may_name_a_class, values)):
        return None
    return [clean(as_text(value)) for value in values]


def lists_names(cell: str, others: set[str]) -> bool:
    """Whether a list holds words, or what other cells hold alone. [0, 10] may be the name of a range."""
    return any(name in others or name[:1].isalpha() for name in parse_list(cell) or ())


def _python_literal(cell: str) -> Any:
    # NumPy writes no commas, and Python would join the names.
    if re.fullmatch(r"\[[\d.\s]+\]", cell):
        cell = "[" + ", ".join(cell[1:-1].split()) + "]"
    try:
        return ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _may_name_a_class(value: Any) -> bool:
    if isinstance(value, float):
        return value.is_integer()
    return isinstance(value, ClassName)


def parse_flags(cell: str) -> list[int] | None:
    """A list of nothing but 0 and 1."""
    names = parse_list(cell)
    if not names or not all(name in _FLAGS for name in names):
        return None
    return [_FLAGS[name] for name in names]


def indicator_width(cells: Sequence[str]) -> int | None:
    """The number of classes, if the cells are the rows of a 0/1 matrix."""
    widths = set()
    for cell in set(cells) - {""}:
        flags = parse_flags(cell)
        if flags is None or len(flags) < 2:
            return None
        widths.add(len(flags))
    if len(widths) != 1:
        return None
    return widths.pop()


def split_cell(cell: str, separator: str) -> list[str]:
    """The names in a cell. `separator` counts only where the cell is no list."""
    if fold(cell) == NO_CLASS:
        return []
    names = parse_list(cell)
    if names is None:
        unquoted_list = _UNQUOTED_LIST.fullmatch(cell)
        if unquoted_list:
            cell = unquoted_list[1]
        names = [clean(name) for name in cell.split(separator)]
    return [name for name in names if name]
