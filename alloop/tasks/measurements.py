"""Single numbers as labels, cells and tolerances: what regression needs for one output or for several."""

import math
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.errors import DataError, SettingsError
from alloop.text import parse_number
from alloop.validation import plain


def checked_number(value: Any) -> float:
    value = plain(value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise DataError(f"A regression label must be a finite number, not {value!r}.")
    return float(value)


def number_in_cell(cell: str, decimal: str | None) -> float | None:
    """None if the cell marks a missing one. Raises DataError."""
    if decimal is None and "," not in cell:
        decimal = "."
    readings = {parse_number(cell, mark) for mark in decimal or ".,"} - {None}
    if len(readings) > 1:
        raise DataError(f"{cell!r} could have decimals or thousands. Write it with a decimal point only.")
    if not readings:
        raise DataError(f"A regression label must be a finite number, not {cell!r}.")
    number = readings.pop()
    if number != number:
        return None
    return checked_number(number)


def as_targets(values: list[Any]) -> Tensor:
    """Checked numbers, or rows of them, in single precision."""
    largest = np.abs(values).max(initial=0)
    if largest > torch.finfo(torch.float32).max:
        raise DataError(
            f"A label of size {largest:g} is too large to train on. Correct it, or use larger units."
        )
    return torch.tensor(values, dtype=torch.float32)


def checked_limit(value: Any, what: str = "tolerance") -> float:
    """One output's tolerance."""
    if value is None:
        raise SettingsError("Regression needs a tolerance: the absolute error above which it is a fault.")
    value = plain(value)
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise SettingsError(f"{what} must be a number, 0 or more, not {value!r}.")
    return value
