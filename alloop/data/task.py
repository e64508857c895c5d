"""What is being predicted: the loss, the metrics, and what counts as a fault."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.errors import AlloopError, unknown
from alloop.settings import plain

Label = int | str | float
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Classification:
    classes: tuple[Label, ...]
    probabilities: bool = False  # the module returns probabilities, not logits

    name: ClassVar[str] = "classification"
    metric: ClassVar[str] = "accuracy"
    metric_names: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "macro_f1", "loss")
    sign: ClassVar[int] = 1  # of an improvement in the metric

    @property
    def width(self) -> int:
        return len(self.classes)

    @cached_property
    def _columns(self) -> dict[Label, int]:
        return {label: column for column, label in enumerate(self.classes)}

    def check(self, label: Any) -> Label:
        """The class that `label` names, as the class list spells it."""
        label = plain(label)
        if not isinstance(label, Label) or label not in self._columns:
            raise unknown("label", label, self.classes)
        return self.classes[self._columns[label]]

    def encode(self, labels: Iterable[Any]) -> Tensor:
        return torch.tensor([self._columns[self.check(label)] for label in labels], dtype=torch.long)

    def decode(self, predictions: Tensor) -> list[Label]:
        return [self.classes[column] for column in predictions.tolist()]

    def read(self, outputs: Tensor) -> Tensor:
        """A module's outputs (n, width) as logits (n, classes)."""
        one = outputs.shape[1] == 1
        if self.classes and max(2, outputs.shape[1]) != self.width:
            raise AlloopError(
                f"The model gives {outputs.shape[1]} outputs for each input, but there are "
                f"{self.width} classes. Give it one output for each class."
            )
        if self.probabilities:
            outputs = torch.cat([1 - outputs, outputs], 1) if one else outputs
            return outputs.clamp_min(torch.finfo(outputs.dtype).tiny).log()
        return torch.cat([torch.zeros_like(outputs), outputs], 1) if one else outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def confidences(self, outputs: Tensor) -> list[float | None]:
        return outputs.softmax(1).amax(1).tolist()

    def groups(self, predictions: Tensor) -> Tensor:
        """How a reference is split for surprise."""
        return predictions

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, reduction="none")

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: float | None = None) -> Tensor:
        return predictions != targets

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        predictions = self.predict(outputs)
        actual, predicted, right = (
            torch.bincount(part, minlength=self.width).double()
            for part in (targets, predictions, targets[predictions == targets])
        )
        return {
            "accuracy": float(right.sum() / actual.sum()),
            "balanced_accuracy": float((right / actual).nanmean()),
            "macro_f1": float((2 * right / (actual + predicted)).nanmean()),
            "loss": float(self.losses(outputs, targets).mean()),
        }

    def counts(self, targets: Tensor) -> list[int]:
        return torch.bincount(targets, minlength=self.width).tolist()


@dataclass(frozen=True)
class Regression:
    """One number for each input."""

    name: ClassVar[str] = "regression"
    metric: ClassVar[str] = "rmse"
    metric_names: ClassVar[tuple[str, ...]] = ("rmse", "mae", "loss")
    sign: ClassVar[int] = -1
    classes: ClassVar[tuple[Label, ...]] = ()
    width: ClassVar[int] = 1

    def check(self, label: Any) -> Label:
        label = plain(label)
        if not isinstance(label, Real) or not np.isfinite(float(label)):
            raise AlloopError(f"A regression label must be a finite number, not {label!r}.")
        return float(label)

    def encode(self, labels: Iterable[Any]) -> Tensor:
        return torch.tensor([self.check(label) for label in labels], dtype=torch.float32)

    def decode(self, predictions: Tensor) -> list[Label]:
        return predictions.tolist()

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] != 1:
            raise AlloopError(f"A regression model must give one output, not {outputs.shape[1]}.")
        return outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def confidences(self, outputs: Tensor) -> list[float | None]:
        return [None] * len(outputs)

    def groups(self, predictions: Tensor) -> Tensor:
        return torch.zeros_like(predictions, dtype=torch.long)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, 0] - targets).square()

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: float | None = None) -> Tensor:
        if tolerance is None:
            raise AlloopError("Regression needs a tolerance: the absolute error above which it is a fault.")
        return (predictions - targets).abs() > tolerance

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        squares = self.losses(outputs, targets).double()
        return {
            "rmse": float(squares.mean().sqrt()),
            "mae": float(squares.sqrt().mean()),
            "loss": float(squares.mean()),
        }

    def counts(self, targets: Tensor) -> list[int]:
        return []


Task = Classification | Regression


def make_task(name: str, classes: Sequence[Label] = (), outputs: str = "logits") -> Task:
    if outputs not in ("logits", "probabilities"):
        raise unknown("kind of outputs", outputs, ["logits", "probabilities"])
    if name == Regression.name:
        return Regression()
    if name != Classification.name:
        raise unknown("task", name, [Classification.name, Regression.name])
    return Classification(tuple(classes), outputs == "probabilities")
