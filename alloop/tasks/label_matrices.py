"""Sets of classes that are given as a matrix, with a column of 0 and 1 for each class."""

from collections.abc import Iterable, Sequence
from typing import Any

from alloop.errors import DataError, counted
from alloop.numerics import to_numpy
from alloop.tasks.base import Label
from alloop.tasks.classes import ClassName, LabelsWithClasses
from alloop.validation import plain

COLLECTIONS = list | tuple | set | frozenset


def unwrapped(row: Any) -> Any:
    """An array or tensor as a list; anything else as it is."""
    if getattr(row, "ndim", 0) > 0 and hasattr(row, "tolist"):
        return row.tolist()
    return row


def all_binary(values: Iterable[Any]) -> bool:
    """Whether each value is the number 0 or 1."""
    return all(isinstance(plain(value), int | float) and value in (0, 1) for value in values)


def is_matrix(rows: list[Any], classes: Sequence[ClassName] | None) -> bool:
    """Whether plain lists are the rows of a 0/1 matrix, rather than lists of the classes 0 and 1."""
    widths = {len(row) for row in rows}
    if len(widths) != 1 or min(widths) < 2 or (classes is not None and widths != {len(classes)}):
        return False
    return all(isinstance(row, list | tuple) and all_binary(row) for row in rows)


def from_matrix(matrix: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
    """Labels from an array, a sparse matrix or a DataFrame with a column of 0 and 1 for each class."""
    from scipy import sparse

    width = matrix.shape[1]
    names = list(getattr(matrix, "columns", range(width)))
    if classes is not None and (names == list(range(width)) or not set(names) <= set(classes)):
        if len(classes) != width:
            raise DataError(
                f"Found {counted(len(classes), 'class', 'classes')}, but {counted(width, 'column')} in {what}."
            )
        names = list(classes)
    if not sparse.issparse(matrix):
        array = to_numpy(matrix)
        if not ((array == 0) | (array == 1)).all():
            raise DataError(f"A matrix for {what} must hold only 0 and 1. Or pass lists of classes.")
        matrix = array.astype(bool)
    present = sparse.lil_array(matrix)
    if any(value not in (0, 1) for row in present.data for value in row):
        raise DataError(f"A matrix for {what} must hold only 0 and 1. Or pass lists of classes.")
    rows = zip(present.rows, present.data, strict=True)
    labels = [[names[column] for column, value in zip(*row, strict=True) if value] for row in rows]
    return LabelsWithClasses(labels, names)
