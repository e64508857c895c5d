"""Whatever users hold their inputs in, as something that gives one row at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from alloop.data.frames import NumberTable, from_frame
from alloop.data.inputs import Inputs
from alloop.data.rows import check_has_rows
from alloop.data.sparse import from_sparse, is_sparse
from alloop.errors import DataError

_MOST_COLUMNS = 8  # of a tuple that may hold several inputs, rather than so many rows


class Columns:
    """Several arrays with a row for each input, as a dataset of tuples or dicts."""

    def __init__(self, columns: Any, what: str) -> None:
        self._is_named = isinstance(columns, Mapping)
        named = columns.items() if self._is_named else enumerate(columns)
        self._columns = {name: source_of(column, what) for name, column in named}
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) != 1:
            raise DataError(
                f"Each array in {what} needs a row for each input, but their lengths are {lengths}."
            )

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, row: int) -> Any:
        if self._is_named:
            return {name: column[row] for name, column in self._columns.items()}
        return tuple(column[row] for column in self._columns.values())


def are_columns(values: Any, count: int | None = None, parts: int = 0) -> bool:
    """Whether (A, B) or {"a": A, "b": B} holds parts of each input.

    Args:
        count: The number of inputs, if labels tell it.
        parts: The number of parts that an input is known to have.
    """
    if isinstance(values, Mapping):
        return bool(values) and all(_length(column) is not None for column in values.values())
    if type(values) not in (tuple, list) or not 2 <= len(values) <= _MOST_COLUMNS:
        return False
    lengths = {_length(column) for column in values}
    if None in lengths:
        return False
    shapes = {tuple(getattr(column, "shape", ())) for column in values}
    if len(values) == parts and (type(values) is tuple or all(shapes)):
        return True
    if count is not None:
        return count != len(values) and count in lengths
    are_arrays = all(len(shape) > 1 for shape in shapes)
    return type(values) is tuple and are_arrays and len(shapes) > 1 and len(lengths) == 1


def _length(column: Any) -> int | None:
    if isinstance(column, list):
        return len(column)
    is_array = isinstance(column, np.ndarray | torch.Tensor | pd.DataFrame | pd.Series) or is_sparse(column)
    return column.shape[0] if is_array and column.ndim else None


def with_columns(values: Any, labels: Any, what: str) -> Any:
    """The values, as Columns if they are several arrays."""
    count = _length(labels) if not isinstance(labels, tuple) else len(labels)
    if are_columns(values, count):
        return Columns(values, what)
    return values


class _Items:
    def __init__(self, inputs: Inputs, as_sparse_tensors: bool = False) -> None:
        self._inputs = inputs
        self._as_sparse_tensors = as_sparse_tensors

    def __len__(self) -> int:
        return len(self._inputs)

    def __getitem__(self, row: int) -> Any:
        if self._as_sparse_tensors:
            return self._inputs.take(np.array([row]))[0].to_sparse()
        if isinstance(self._inputs, NumberTable):
            return self._inputs.take(np.array([row]))[0].float()
        return self._inputs.item(row)


def source_of(values: Any, what: str, parts: int = 0) -> Any:
    """Something with a length, whose element at each position is a row in the user's own form."""
    if isinstance(values, Inputs):
        return _Items(values)
    if is_sparse(values):
        return _Items(from_sparse(values, what), as_sparse_tensors=isinstance(values, torch.Tensor))
    if are_columns(values, parts=parts):
        return Columns(values, what)
    check_has_rows(values, what)
    if isinstance(values, pd.DataFrame):
        return _Items(from_frame(values))
    if isinstance(values, pd.Series):
        return values.tolist()
    return values
