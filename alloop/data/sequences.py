"""Tells what an array, a tensor or a list holds: numbers, texts or pictures."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from alloop.data.images import ImageInputs
from alloop.data.inputs import ArrayInputs, Inputs, TextInputs
from alloop.errors import DataError, counted
from alloop.numerics import to_numpy


def from_sequence(values: Any, what: str) -> Inputs:
    """One input for each of the values, of which there is at least one."""
    if isinstance(values[0], Image.Image | os.PathLike):
        return ImageInputs(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = np.argwhere(np.ma.getmaskarray(values))[0, 0]
        raise DataError(f"Row {row} of {what} has masked values. Fill them in, as with .filled().")
    if str(getattr(values, "dtype", "object")) == "object" or isinstance(values[0], str):
        is_text = [isinstance(value, str) for value in values]
        if all(is_text):
            return TextInputs([str(value) for value in values])
        if any(is_text):
            row = is_text.index(False)
            raise DataError(f"Row {row} of {what} is {values[row]!r}, but other rows are text.")
        values = list(values)
    try:
        array = to_numpy(values)
    except ValueError:
        if all(map(_is_photo, values)):
            return ImageInputs([Image.fromarray(value) for value in values])
        _refuse_rows_of_parts(values[0], what)
        raise DataError(
            f"The rows of {what} differ in shape. Resize them to one shape, or pad each batch with "
            "Data(..., collate=). For segmentation, pass PIL images or a torch dataset."
        ) from None
    if array.dtype == object and all(isinstance(value, Real | np.bool_) for value in array.flat):
        array = array.astype(np.float64)  # the values of a DataFrame with booleans beside numbers
    if array.dtype.kind not in "biuf":
        _refuse_rows_of_parts(values[0], what)
        raise DataError(f"Expected numbers or texts in {what}. Pass mixed columns as a DataFrame.")
    inputs = ArrayInputs(array)
    inputs.check(what)
    return inputs


def _is_photo(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)


def _refuse_rows_of_parts(first: Any, what: str) -> None:
    if isinstance(first, Mapping | tuple):
        raise DataError(
            f"Each row of {what} is a {type(first).__name__} of {counted(len(first), 'element')}. Pass inputs "
            "and labels apart, mixed columns as a DataFrame, or several inputs as a tuple of arrays."
        )
