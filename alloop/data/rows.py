"""Finds the label in the rows of a torch dataset, and notices containers whose rows are not inputs."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from alloop.data.notes import Aside
from alloop.errors import DataError, SettingsError, cause, counted, listing, unknown
from alloop.numerics import spaced_rows
from alloop.validation import is_indexable, plain

_LABEL_KEYS = ("label", "labels")
_LABEL_LIKE_KEYS = (*_LABEL_KEYS, "y", "target", "targets", "class", "category")
_PROBED_ROWS = 40
_MOST_PARTS = 8  # of a tuple that may hold several inputs, rather than so many rows
_SEVERAL_INPUTS = "For a model with several inputs, pass Data((A, B), y), or rows that end in their label."


def check_has_rows(values: Any, what: str) -> None:
    if isinstance(values, str | bytes | os.PathLike):
        raise DataError(f"Expected data for {what}, not {values!r}. Read files with alloop.load_data.")
    if isinstance(values, torch.utils.data.DataLoader):
        raise DataError(
            f"Cannot use a DataLoader as {what}. Pass its .dataset; Data takes its collate_fn as collate=."
        )
    if isinstance(values, Image.Image):
        raise DataError(f"Expected several rows for {what}. Put a single picture in a list.")
    if hasattr(values, "train_dataloader"):
        raise DataError(f"Cannot use a DataModule as {what}. Pass alloop.Data.from_datamodule(datamodule).")
    if isinstance(values, Mapping) or not is_indexable(values):
        raise DataError(
            f"Cannot use a {type(values).__name__} as {what}. Pass an array, a tensor, a DataFrame, "
            "a list of strings, or one split of a dataset that has a length. Several inputs go in a tuple or "
            "a dict of arrays."
        )
    if len(values) == 0 or 0 in getattr(values, "shape", ()):
        raise DataError(f"There is nothing in {what}.")


def read_row(source: Any, row: int) -> Any:
    try:
        return source[int(row)]
    except Exception as error:
        raise DataError(f"The dataset failed to give row {row} ({cause(error)}).") from error


def spaced_and_first_rows(total: int, count: int) -> list[int]:
    """So many rows from all over, and as many neighbours: far apart, sorted classes look like row numbers."""
    return np.union1d(spaced_rows(total, count), np.arange(min(total, count))).tolist()


def label_place(dataset: Any, named: int | str | None, notes: list[str]) -> int | str | None:
    """The position or the key of the label in each row; None if the rows have none."""
    first = dataset[0]
    if isinstance(first, Mapping):
        return _label_key(first, named, notes)
    size = len(first) if isinstance(first, tuple | list) else 1
    if named is not None:
        return _checked_position(named, size, notes)
    if size == 1:
        return None
    if size == 2:
        return 1
    return _guess_position(dataset, size, notes)


def _label_key(row: Mapping[Any, Any], named: int | str | None, notes: list[str]) -> int | str | None:
    if named is not None:
        if named not in row:
            raise unknown("label key", named, row, DataError)
        return named
    key = next((key for key in _LABEL_KEYS if key in row), None)
    if key is not None:
        notes.append(Aside(f"Took {key!r} for the label of each row. Name another key with label=."))
    alike = [other for other in _LABEL_LIKE_KEYS if other in row and other != key]
    if alike:
        notes.append(
            f"The model gets {listing(alike)} of each row as input. If that is the label, set label=."
        )
    return key


def _checked_position(named: int | str, size: int, notes: list[str]) -> int:
    if type(named) is not int or not 0 < abs(named) < size:
        raise SettingsError(
            f"Each row of the dataset has {counted(size, 'element')}, counted from 0, and the first is the input. "
            f"So label cannot be {named!r}."
        )
    if size > 2 and named % size != size - 1:
        notes.append(Aside(f"Of each row's {size} elements, only the first is an input. {_SEVERAL_INPUTS}"))
    return named


def _guess_position(dataset: Any, size: int, notes: list[str]) -> int:
    """The second, as in (x, y, weight), unless it cannot be a label and the last can."""
    sample = [dataset[row] for row in spaced_and_first_rows(len(dataset), _PROBED_ROWS)]
    seconds = [plain(row[1]) for row in sample]
    lasts = [plain(row[-1]) for row in sample]
    position = 1
    if _may_be_labels(lasts) and (_are_row_numbers(seconds) or _is_measured_array(seconds[0])):
        position = -1
    found = f"Each row of the dataset has {size} elements."
    if position == 1:
        notes.append(
            f"{found} Took element 0 for the input and element 1 for the label, and left the rest out. "
            f"Name the label's position with label=. {_SEVERAL_INPUTS}"
        )
    else:
        notes.append(f"{found} Took element {size - 1} for the label. Name the label's position with label=.")
    return position


def has_several_inputs(dataset: Any, place: int | str | None) -> bool:
    """Whether rows are (a, b, ..., label), and b is not just the row's number."""
    first = dataset[0]
    if not isinstance(first, tuple | list) or len(first) < 3 or place not in (-1, len(first) - 1):
        return False
    return not _are_row_numbers([plain(dataset[row][1]) for row in range(min(len(dataset), _PROBED_ROWS))])


def _may_be_labels(values: list[Any]) -> bool:
    return all(isinstance(value, int | float | str) for value in values) and not _are_row_numbers(values)


def _are_row_numbers(values: list[Any]) -> bool:
    if len(values) < 10 or any(type(value) is not int for value in values):
        return False
    return values == sorted(set(values))


def _is_measured_array(value: Any) -> bool:
    """Several numbers that are not the 0 and 1 of a set of classes."""
    if not hasattr(value, "shape") or np.prod(value.shape) < 2:
        return False
    return not bool(((value == 0) | (value == 1)).all())


def note_second_input(row: Any, notes: list[str]) -> None:
    """For a dataset whose labels are given apart, so that nothing reads its own."""
    if isinstance(row, tuple | list) and len(row) == 2 and _is_measured_array(row[1]):
        notes.append(f"Only the first of each row's two elements is an input. {_SEVERAL_INPUTS}")


def check_not_parts(X: Any, y: Any, notes: list[str]) -> None:
    """(A, B) has the form of two inputs, but more likely holds two parts of each input."""
    if not isinstance(X, tuple | list) or not 2 <= len(X) <= _MOST_PARTS:
        return
    shapes = [tuple(getattr(part, "shape", ())) for part in X]
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1 or shapes[0][0] == len(X):
        return
    count = shapes[0][0]
    found = f"X is a {type(X).__name__} of {len(X)} arrays with {count:,} rows each."
    if len(set(shapes)) > 1 or (hasattr(y, "__len__") and len(y) == count):
        raise DataError(f"{found} Pass inputs and labels apart, as Data(X, y). {_SEVERAL_INPUTS}")
    if y is None:
        notes.append(f"{found} Took it for {len(X)} inputs; stack them to confirm that. {_SEVERAL_INPUTS}")
