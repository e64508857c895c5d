"""Labels that are several numbers a row: a matrix, a DataFrame, records, or a list in a cell."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from alloop.errors import DataError, listing
from alloop.numerics import to_numpy
from alloop.tasks.classes import ClassName, LabelsWithClasses, refuse_repeats
from alloop.tasks.label_matrices import unwrapped
from alloop.validation import check_sequence, is_indexable

_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)", re.DOTALL)


def numbered(count: int) -> tuple[str, ...]:
    """The names of outputs that have none."""
    return tuple(map(str, range(count)))


def checked_names(given: Iterable[Any]) -> tuple[str, ...]:
    if isinstance(given, str):
        raise DataError(f"Pass the outputs' names as a list, not as the string {given!r}.")
    names = tuple(map(str, given))
    refuse_repeats(names, "output")
    return names


def names_outputs(classes: Sequence[ClassName] | None) -> bool:
    """Whether `classes` name several outputs. Numbers, such as the steps of a rating, do not."""
    if classes is None or len(classes) < 2:
        return False
    has_word = any(isinstance(name, str) and re.search(r"[^\W\d]", name) for name in classes)
    return has_word or tuple(classes) == numbered(len(classes))


def row_width(values: Any) -> int:
    """How many values the first row holds."""
    if hasattr(values, "shape") and len(values.shape) > 1:
        return math.prod(values.shape[1:])
    if isinstance(values, str | Mapping) or not is_indexable(values) or not len(values):
        return 1
    first = next(iter(values))
    if isinstance(first, str) or not is_indexable(first):
        return 1
    return len(first)


def split_rows(values: Any, what: str, names: Sequence[ClassName] | None) -> list[Any]:
    """A list or a record for each row. Where columns or keys name the outputs, the result has `classes`."""
    check_sequence(values, what)
    if hasattr(values, "columns"):
        return _from_frame(values, what, names)
    if getattr(values, "ndim", 1) > 2:
        raise DataError(f"Expected {what} to have the shape (rows, outputs), not {tuple(values.shape)}.")
    if getattr(values, "ndim", 1) == 2:
        return to_numpy(values).tolist()
    rows = list(map(as_row, values))
    for number, row in enumerate(rows):
        if row is None:
            raise DataError(
                f"Row {number} of {what} is None. Give a partial labelling as known={{id: label}}."
            )
    if rows and isinstance(rows[0], dict):
        return LabelsWithClasses(rows, checked_names(rows[0]))
    return rows


def as_row(label: Any) -> Any:
    """A dict if its values have names, as in a Series, and else a list. Anything else stays as it is."""
    if hasattr(label, "keys") and hasattr(label, "items"):
        record = {str(name): value for name, value in label.items()}
        if tuple(record) == numbered(len(record)):
            return list(record.values())
        return record
    if isinstance(label, tuple):
        return list(label)
    return unwrapped(label)


def _from_frame(frame: Any, what: str, names: Sequence[ClassName] | None) -> list[Any]:
    own = checked_names(frame.columns)
    rows = frame.to_numpy()
    if own == numbered(len(own)):
        return rows.tolist()
    wanted = tuple(map(str, names or ()))
    if wanted == numbered(len(wanted)):
        return LabelsWithClasses(rows.tolist(), own)
    if set(own) != set(wanted):
        raise DataError(
            f"The outputs are {listing(wanted)}, but the columns of {what} are {listing(own)}. Name them alike."
        )
    return LabelsWithClasses(rows[:, [own.index(name) for name in wanted]].tolist(), wanted)


def record_in_cell(cell: str) -> dict[str, Any] | None:
    """The JSON object that a cell holds, if it holds one."""
    if cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return None


def split_numbers(cell: str) -> list[str]:
    """The text of each number in a cell. Outside brackets, a comma between two digits is within a number."""
    bracketed = _BRACKETED.fullmatch(cell)
    if bracketed:
        cell = (bracketed[1] or bracketed[2] or "").strip()
    for separator in (r"[|;]", r",\s", "," if bracketed else r"\t", r"\s+"):
        if re.search(separator, cell):
            return [part.strip() for part in re.split(separator, cell)]
    return [cell]


def names_in_cell(cell: str) -> tuple[str, ...]:
    """The outputs of a cell that is plainly a list or a record. "1 000" and "(5)" are single numbers."""
    record = record_in_cell(cell)
    if record is not None:
        return checked_names(record)
    if cell.startswith("[") or re.search("[|;]", cell):
        return numbered(len(split_numbers(cell)))
    return ()
