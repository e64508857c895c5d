"""Labels that are one value a row."""

from collections.abc import Mapping
from typing import Any

from alloop.errors import DataError
from alloop.numerics import to_numpy
from alloop.validation import check_sequence, plain

_SEVERAL = "For several classes a row, pass task='multilabel'. For several numbers, pass task='regression'."


def as_scalars(values: Any, what: str) -> list[Any]:
    """One Python number or string for each row. A column of shape (n, 1) will do."""
    check_sequence(values, what)
    if getattr(values, "is_sparse", False) is True:
        values = values.to_dense()
    if hasattr(values, "shape"):
        array = to_numpy(values)
        if array.size != len(array):
            raise DataError(
                f"Expected one label a row in {what}, not shape {array.shape} (one-hot?). {_SEVERAL}"
            )
        values = array.reshape(-1).tolist()
    scalars = list(values)
    if set(map(type, scalars)) <= {int, str}:  # spares a million labels the checks one by one
        return scalars
    return [_as_scalar(value, row, what) for row, value in enumerate(scalars)]


def _as_scalar(value: Any, row: int, what: str) -> Any:
    if getattr(value, "shape", None) == (1,):
        value = value[0]
    value = plain(value)
    if isinstance(value, list | tuple | set) or getattr(value, "ndim", 0) > 0:
        raise DataError(f"Row {row} of {what} is {value!r:.80}, which is several values. {_SEVERAL}")
    if isinstance(value, Mapping):
        raise DataError(
            f"Row {row} of {what} is {value!r:.80}. For labels of this form, name their task with task=."
        )
    if not isinstance(value, int | str | float) or value != value:
        raise DataError(
            f"Row {row} of {what} is {value!r}. Every row needs an integer or a string; "
            "give a partial labelling as known={id: label}."
        )
    return value
