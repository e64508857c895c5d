"""One number for each input."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.errors import DataError, ModelError, SettingsError
from alloop.tasks.base import Confusion, Label, Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.scalars import as_scalars
from alloop.text import looks_numeric, parse_number
from alloop.validation import is_indexable, plain

_MOST_NUMBERED_CLASSES = 20  # a column with so few distinct numbers is read as classes
_FEWEST_MEASUREMENTS = 8  # fewer numbers than this say little, even if none recurs


@dataclass(frozen=True)
class Regression(Task):
    """A label is a finite number, and a model returns that number."""

    name = "regression"
    traits = frozenset({Trait.NUMBERS})
    metric = "rmse"
    metric_title = "RMSE"
    metric_names = ("rmse", "mae", "loss")
    sign = -1
    confusion_help = "Grouped by the side on which the prediction is beyond the tolerance."

    @property
    def width(self) -> int:
        return 1

    @classmethod
    def suits(cls, values: Any, classes: Sequence[ClassName] | None) -> bool:
        if classes is not None:
            return False
        try:
            distinct = set(as_scalars(values, "y"))
        except DataError:
            return False
        return any(isinstance(value, float) and not value.is_integer() for value in distinct)

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        width = _row_width(values)
        if width > 1:
            raise DataError(
                f"Regression takes one number a row, but there are {width} in {what}. "
                "Make one run for each target."
            )
        return as_scalars(values, what)

    def check(self, label: Any) -> Label:
        label = plain(label)
        if not isinstance(label, Real) or not math.isfinite(label):
            raise DataError(f"A regression label must be a finite number, not {label!r}.")
        return float(label)

    @classmethod
    def suits_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> bool:
        if classes is not None or len(set(cells)) <= _MOST_NUMBERED_CLASSES or not looks_numeric(cells):
            return False
        return any(map(_has_fraction, cells))

    @classmethod
    def hint_in_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> str | None:
        tally = Counter(filter(None, cells))
        if classes is not None or not looks_numeric(list(tally)) or not _seem_measured(tally):
            return None
        return f"The {len(tally):,} classes are all numbers, which may be measurements."

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label | None:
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
        return self.check(number)

    def encode(self, labels: Iterable[Label]) -> Tensor:
        values = [self.check(label) for label in labels]
        largest = np.abs(values).max(initial=0)
        if largest > torch.finfo(torch.float32).max:
            raise DataError(
                f"A label of size {largest:g} is too large to train on. Correct it, or use larger units."
            )
        return torch.tensor(values, dtype=torch.float32)

    def decode(self, predictions: Tensor) -> list[Label]:
        return predictions.tolist()

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] != 1:
            raise ModelError(f"A regression model must give one output, not {outputs.shape[1]}.")
        return outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, 0] - targets).square()

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: float | None = None) -> Tensor:
        if tolerance is None:
            raise SettingsError("Regression needs a tolerance: the absolute error above which it is a fault.")
        return (predictions - targets).abs() > tolerance

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Any = None
    ) -> list[list[Confusion]]:
        found: list[list[Confusion]] = [[] for _ in targets]
        for row in self.faults(predictions, targets, tolerance).nonzero()[:, 0].tolist():
            found[row].append(("too high" if predictions[row] > targets[row] else "too low",))
        return found

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        squared_errors = self.losses(outputs, targets).double()
        return {
            "rmse": float(squared_errors.mean().sqrt()),
            "mae": float(squared_errors.sqrt().mean()),
            "loss": float(squared_errors.mean()),
        }


def _row_width(values: Any) -> int:
    """How many values the first row holds."""
    if hasattr(values, "shape") and len(values.shape) > 1:
        return math.prod(values.shape[1:])
    if not isinstance(values, list | tuple) or not values:
        return 1
    if isinstance(values[0], str) or not is_indexable(values[0]):
        return 1
    return len(values[0])


def _has_fraction(cell: str) -> bool:
    return bool(re.search(r"[.,]\d*[1-9]", cell))


def _seem_measured(tally: Counter[str]) -> bool:
    """Numbered classes count up from 0 or 1, and recur. Measurements leave gaps, and many occur once."""
    count = len(tally)
    if count > 2 and any(map(_has_fraction, tally)):
        return True
    numbers = {parse_number(cell, ".") for cell in tally} - {-1}
    are_numbered = numbers in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))
    lone_share = sum(times == 1 for times in tally.values()) / count
    if count > _MOST_NUMBERED_CLASSES:
        return not are_numbered or lone_share > 0.1
    return count >= _FEWEST_MEASUREMENTS and not numbers <= set(range(3 * count)) and lone_share > 0.75
