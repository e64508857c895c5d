"""One class for each input."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.errors import ModelError, counted
from alloop.numerics import log_softmax, safe_log
from alloop.tasks.base import ClassTask, Confusion, Label, Tolerance, Trait
from alloop.tasks.classes import ClassName, most_common_spellings
from alloop.tasks.intervals import wilson
from alloop.tasks.scalars import as_scalars


@dataclass(frozen=True)
class Classification(ClassTask):
    """A label is a class. A model returns a logit for each class, or one logit for two classes."""

    name = "classification"
    traits = frozenset({Trait.CLASSES, Trait.ONE_CLASS})
    metric = "accuracy"
    metric_title = "accuracy"
    metric_names = ("accuracy", "balanced_accuracy", "macro_f1", "loss")
    confusion_help = "Grouped by true class → predicted class."
    doubt_help = "Grouped by the predicted class, and then the runner-up."

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        return as_scalars(values, what)

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Self:
        distinct = set(labels)
        task = cls._with_classes(distinct, classes)
        for label in distinct:
            task.check(label)
        return task

    def check(self, label: Any) -> Label:
        return self.classes[self.position(label)]

    def classes_in(self, label: Label) -> list[ClassName]:
        return [label]

    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any:
        return replace(label)

    def mistake(self, label: Label, rng: np.random.Generator) -> Label:
        others = [other for other in self.classes if other != label]
        return others[rng.integers(len(others))]

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Self:
        if classes is None:
            return cls(tuple(most_common_spellings(cells)))
        return cls(tuple(classes))

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label:
        return self.parse_class(cell)

    def format_cell(self, label: Label) -> str:
        return str(label)

    def encode(self, labels: Iterable[Label]) -> Tensor:
        return torch.tensor([self.position(label) for label in labels], dtype=torch.long)

    def decode(self, predictions: Tensor) -> list[Label]:
        return [self.classes[position] for position in predictions.tolist()]

    def read(self, outputs: Tensor) -> Tensor:
        returned = outputs.shape[1]
        if self.classes and max(2, returned) != self.width:
            raise ModelError(
                f"The model gives {counted(returned, 'output')} for each input, but there are {self.width} classes. "
                "Give it one output for each class: a model function that takes an argument named outputs "
                "is told the number."
            )
        if self.probabilities:
            if returned == 1:
                outputs = torch.cat([1 - outputs, outputs], 1)
            return safe_log(outputs)
        if returned == 1:
            return torch.cat([torch.zeros_like(outputs), outputs], 1)
        return outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, reduction="none")

    def step_targets(self, targets: Tensor, returned_width: int) -> Tensor:
        if returned_width == 1:  # torch's binary losses take floats
            return targets.float()
        return targets

    def average(self, returned: Tensor) -> Tensor:
        if self.probabilities:
            return returned.mean(1)
        logits = self.read(returned.flatten(0, 1)).unflatten(0, returned.shape[:2])
        return logits.log_softmax(2).logsumexp(1) - math.log(returned.shape[1])

    def confidences(self, outputs: Tensor) -> list[float | None]:
        return outputs.softmax(1).amax(1).tolist()

    def groups(self, predictions: Tensor) -> Tensor:
        return predictions

    def log_probs(self, outputs: Tensor) -> Tensor:
        return log_softmax(outputs)

    def choices(self, outputs: Tensor) -> Tensor:
        return log_softmax(outputs).unsqueeze(-2)

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        return predictions != targets

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None
    ) -> list[list[Confusion]]:
        found: list[list[Confusion]] = [[] for _ in targets]
        for row, (true, predicted) in enumerate(
            zip(self.decode(targets), self.decode(predictions), strict=True)
        ):
            if true != predicted:
                found[row].append((str(true), "→", str(predicted)))
        return found

    def doubts(self, predictions: Tensor, outputs: Tensor) -> list[Confusion]:
        best_two = outputs.topk(2).indices
        runners_up = torch.where(best_two[:, 0] == predictions, best_two[:, 1], best_two[:, 0])
        pairs = zip(self.decode(predictions), self.decode(runners_up), strict=True)
        return [(str(predicted), "or else", str(runner_up)) for predicted, runner_up in pairs]

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return self.metrics_of_parts([(outputs, targets)])

    def metrics_of_parts(self, parts: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        from sklearn.metrics import precision_recall_fscore_support

        positions: list[int] = []
        predictions: list[int] = []
        losses: list[float] = []
        for outputs, targets in parts:
            positions += targets.tolist()
            predictions += self.predict(outputs).tolist()
            losses += self.losses(outputs, targets).tolist()
        truth = np.array(positions)
        predicted = np.array(predictions)
        _, recall, f1, support = precision_recall_fscore_support(truth, predicted, zero_division=0)
        return {
            "accuracy": float((truth == predicted).mean()),
            "balanced_accuracy": float(recall[support > 0].mean()),
            "macro_f1": float(f1.mean()),
            "loss": float(np.mean(losses)),
        }

    def estimate(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        right = int((self.predict(outputs) == targets).sum())
        low, high = wilson(right, len(targets))
        # A few items miss most classes, so the measures by class are left out.
        return {
            "accuracy": right / len(targets),
            "loss": float(self.losses(outputs, targets).mean()),
            "accuracy_low": low,
            "accuracy_high": high,
        }

    def counts(self, targets: Tensor) -> list[int]:
        return torch.bincount(targets, minlength=self.width).tolist()
