"""One number for each input."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from alloop.errors import DataError, warn
from alloop.tasks.base import Confusion, Label, SeveralOutputs, Task, Tolerance, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.measurements import as_targets, checked_limit, checked_number, number_in_cell
from alloop.tasks.multi_regression import MultiRegression
from alloop.tasks.number_rows import (
    as_row,
    checked_names,
    names_in_cell,
    names_outputs,
    numbered,
    row_width,
)
from alloop.tasks.scalars import as_scalars
from alloop.text import looks_numeric, parse_number

_MOST_NUMBERED_CLASSES = 20  # a column with so few distinct numbers is read as classes
_FEWEST_MEASUREMENTS = 8  # fewer numbers than this say little, even if none recurs


@dataclass(frozen=True)
class Regression(Task):
    """A label is a finite number, or one for each of several outputs, and a model returns the same."""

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

    def with_outputs(self, names: Sequence[ClassName]) -> Task:
        if len(names) < 2:
            return self
        return MultiRegression(output_names=checked_names(names))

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
        if row_width(values) > 1:
            return MultiRegression.split_labels(values, what, classes)
        return as_scalars(values, what)

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Task:
        """`classes` name the outputs, where there are several."""
        width = row_width(labels)
        task: Task = cls()
        if width > 1:
            task = task.with_outputs(classes or numbered(width))
        elif names_outputs(classes) and labels:
            warn("classes has no effect: it names several outputs, but each label is one number.")
        elif classes and names_outputs(classes):
            task = task.with_outputs(classes)
        for label in labels:
            task.check(label)
        return task

    def check(self, label: Any) -> Label:
        if isinstance(as_row(label), list) and len(label) > 1:
            raise DataError(
                f"This task has one number a row, not {label!r:.80}. For several, give every label that many, "
                "or name the outputs in classes (--classes)."
            )
        return checked_number(label)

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

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Task:
        found = names_in_cell(next(filter(None, cells), ""))
        if classes and len(found) > 1:
            return cls().with_outputs(classes)
        return cls().with_outputs(found)

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label | None:
        return number_in_cell(cell, decimal)

    def encode(self, labels: Iterable[Label]) -> Tensor:
        return as_targets([self.check(label) for label in labels])

    def decode(self, predictions: Tensor) -> list[Label]:
        return predictions.tolist()

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] != 1:
            error = SeveralOutputs(
                f"The model gives {outputs.shape[1]} outputs for each input, but the labels are one number each."
            )
            error.count = outputs.shape[1]
            raise error
        return outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, 0] - targets).square()

    def checked_tolerance(self, tolerance: Any) -> float:
        given = as_row(tolerance)
        if isinstance(given, list) and len(given) == 1:
            given = given[0]
        return checked_limit(given)

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        return (predictions - targets).abs() > self.checked_tolerance(tolerance)

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None
    ) -> list[list[Confusion]]:
        found: list[list[Confusion]] = [[] for _ in targets]
        for row in self.faults(predictions, targets, tolerance).nonzero()[:, 0].tolist():
            found[row].append(("too high" if predictions[row] > targets[row] else "too low",))
        return found

    def caption(self, label: Label, confusion: Confusion) -> str:
        return f"{label:.6g}"

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        squared_errors = self.losses(outputs, targets).double()
        return {
            "rmse": float(squared_errors.mean().sqrt()),
            "mae": float(squared_errors.sqrt().mean()),
            "loss": float(squared_errors.mean()),
        }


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
