"""Several numbers for each input, each in its own units."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from alloop.errors import DataError, SettingsError, listing, unknown
from alloop.tasks.base import Confusion, Label, Task, Tolerance, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.measurements import as_targets, checked_limit, checked_number, number_in_cell
from alloop.tasks.number_rows import as_row, numbered, record_in_cell, split_numbers, split_rows


@dataclass(frozen=True)
class MultiRegression(Task):
    """A label is a list of finite numbers, in the order of `output_names`.

    It is registered through `Regression`, which gives way to it where labels have several columns.
    """

    name = "regression"
    traits = frozenset({Trait.NUMBERS})
    metric = "relative_rmse"
    metric_title = "relative RMSE"
    sign = -1
    confusion_help = "Grouped by each output that is beyond its tolerance, and by the direction of its error."

    @property
    def width(self) -> int:
        return len(self.output_names)

    @property
    def metric_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.metric, "rmse", "mae", "loss", *self.columns("rmse"), *self.columns("mae"))

    @property
    def output_metrics(self) -> dict[str, str]:
        return dict(zip(self.columns("rmse"), self.output_names, strict=True))

    @property
    def answer_help(self) -> str:
        return f"Type {self._expected}, with spaces between them."

    @property
    def _expected(self) -> str:
        return f"{self.width} numbers, for {listing(self.output_names, 10)}"

    # Labels

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        return split_rows(values, what, classes)

    def check(self, label: Any) -> Label:
        """Takes the numbers in order, or by name."""
        row = as_row(label)
        if isinstance(row, dict) and row.keys() == set(self.output_names):
            row = [row[name] for name in self.output_names]
        if isinstance(row, dict) and self.output_names == numbered(self.width):
            raise DataError(
                f"A label names {listing(row, 10)}, but the outputs have no names. Give them, in order, as classes."
            )
        if not isinstance(row, list) or len(row) != self.width:
            raise DataError(f"A label must be {self._expected}, not {row!r:.120}.")
        try:
            return list(map(checked_number, row))
        except DataError:
            raise DataError(
                f"Every output needs a finite number, but a label is {row!r:.120}. Only rows that have all "
                "of them can be labelled; give those as known={id: label}."
            ) from None

    def as_array(self, labels: Sequence[Label]) -> np.ndarray:
        return np.array(labels, float).reshape(-1, self.width)

    # File cells

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label | None:
        record = record_in_cell(cell)
        if record is not None:
            return self.check(record)
        parts = split_numbers(cell)
        if len(parts) != self.width:
            raise DataError(f"A label must be {self._expected}, separated by |, not {cell!r:.120}.")
        if cell.startswith("[") and "|" not in cell and ";" not in cell:  # as JSON has it
            decimal = "."
        numbers = [number_in_cell(part, decimal) for part in parts]
        missing = [name for name, number in zip(self.output_names, numbers, strict=True) if number is None]
        if len(missing) == self.width:
            return None
        if missing:
            raise DataError(f"There is no number for {listing(missing)}. Every output needs one.")
        return numbers

    def format_cell(self, label: Label) -> str:
        return json.dumps(label)

    def columns(self, stem: str) -> list[str]:
        return [f"{stem}_{name}" for name in self.output_names]

    def split_label(self, label: Label | None) -> list[Any]:
        if label is None:
            return [None] * self.width
        return list(label)

    def join_cells(self, cells: Sequence[str]) -> str:
        if not any(cells):
            return ""
        return "|".join(cells)

    # Tensors

    def encode(self, labels: Iterable[Label]) -> Tensor:
        return as_targets([self.check(label) for label in labels]).reshape(-1, self.width)

    def decode(self, predictions: Tensor) -> list[Label]:
        return predictions.tolist()

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square().mean(1)

    def scales(self, targets: Tensor) -> Tensor | None:
        spreads = targets.double().std(0, correction=0).float()
        return torch.where(spreads > 0, spreads, 1)

    # Measures

    def checked_tolerance(self, tolerance: Any) -> Tolerance:
        """A list, from one number for all outputs, a number for each, or {name: number}."""
        given = as_row(tolerance)
        if isinstance(given, dict):
            given = self._in_order(given)
        if not isinstance(given, list):
            return [checked_limit(given)] * self.width
        if len(given) != self.width:
            raise SettingsError(f"tolerance must be one number or {self._expected}, not {given!r:.120}.")
        pairs = zip(self.output_names, given, strict=True)
        return [checked_limit(limit, f"The tolerance of {name!r}") for name, limit in pairs]

    def _in_order(self, limits: dict[str, Any]) -> list[Any]:
        for name in limits:
            if name not in self.output_names:
                raise unknown("output in tolerance", name, self.output_names)
        missing = [name for name in self.output_names if name not in limits]
        if missing:
            raise SettingsError(f"tolerance lacks the outputs {listing(missing)}. Give one for each.")
        return [limits[name] for name in self.output_names]

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        return self._beyond(predictions, targets, tolerance).any(1)

    def faults_by_output(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None
    ) -> dict[str, int]:
        counts = self._beyond(predictions, targets, tolerance).sum(0).tolist()
        return dict(zip(self.output_names, counts, strict=True))

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Any = None
    ) -> list[list[Confusion]]:
        found: list[list[Confusion]] = [[] for _ in targets]
        for row, column in self._beyond(predictions, targets, tolerance).nonzero().tolist():
            direction = "too high" if predictions[row, column] > targets[row, column] else "too low"
            found[row].append((self.output_names[column], direction))
        return found

    def caption(self, label: Label, confusion: Confusion) -> str:
        values = dict(zip(self.output_names, label, strict=True))
        if confusion:
            return f"{values[confusion[0]]:.6g}"
        return ", ".join(f"{name} {value:.6g}" for name, value in values.items())

    def _beyond(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None) -> Tensor:
        errors = (predictions - targets).abs()
        return errors > errors.new_tensor(self.checked_tolerance(tolerance))

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        errors = outputs.double() - targets.double()
        rmse = errors.square().mean(0).sqrt()
        mae = errors.abs().mean(0)
        totals: list[SupportsFloat] = [
            _relative_rmse(rmse, targets),
            rmse.mean(),
            mae.mean(),
            rmse.square().mean(),
        ]
        return dict(zip(self.metric_names, map(float, [*totals, *rmse, *mae]), strict=True))


def _relative_rmse(rmse: Tensor, targets: Tensor) -> float:
    """The mean over outputs of the RMSE over the standard deviation: 1 for a model that answers the means.

    An output that never varies has none. If that goes for all, any error is as bad as answering the means.
    """
    spreads = targets.double().std(0, correction=0)
    varies = spreads > 0
    if not varies.any():
        return float(rmse.any())
    return float((rmse[varies] / spreads[varies]).mean())
