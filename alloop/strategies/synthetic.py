"""Made-up signals, on which a strategy can be tried without a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import ArrayInputs, Inputs, chunks
from alloop.seeds import derive
from alloop.signals.batch import EMBEDDING, FEATURES, Needs, Signals
from alloop.signals.source import Consumer
from alloop.tasks.base import Task
from alloop.tasks.dense import DenseTask

_UNITS = 12
_ELEMENTS = 4  # words or pixels of an input


def _normal(shape: tuple[int, ...], *purpose: object) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(derive(*purpose)))


@dataclass(frozen=True)
class SyntheticSource:
    """Stands for a network that has dropout, and a layer of any name that is asked for.

    Attributes:
        points: (n, units) the inputs.
        confidence: About the size of the outputs.
    """

    task: Task
    points: Tensor
    confidence: float = 2.0
    batch_size: int = 1024

    @classmethod
    def random(cls, task: Task, count: int, seed: int) -> Self:
        return cls(task, _normal((count, _UNITS), "points", seed))

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.points))

    @property
    def originals(self) -> Inputs:
        return ArrayInputs(self.points.numpy())

    def with_points(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, points=change(self.points))

    def activations(self, layer: str) -> Tensor:
        if layer == EMBEDDING:
            layer = FEATURES
        return (self.points + _normal((_UNITS,), "layer", layer) / 2).relu()

    def outputs(self) -> Tensor:
        return self._head(self.activations(FEATURES))

    def targets(self) -> Tensor:
        """Labels that the model mostly gets right."""
        if isinstance(self.task, DenseTask):
            return self.task.predict(self.outputs())
        noise = _normal((len(self.points), self.task.width), "noise")
        return self.task.predict(self.outputs() + noise)

    def samples(self, passes: int) -> Tensor:
        masks = _normal((passes, _UNITS), "masks") > -0.5
        return self._head(self.activations(FEATURES)[:, None] * masks)

    def _head(self, features: Tensor) -> Tensor:
        is_dense = isinstance(self.task, DenseTask)
        weights = _normal((_UNITS, self.task.width * (_ELEMENTS if is_dense else 1)), "weights")
        logits = self.confidence * (features @ (weights - weights.mean(0))).div(2).tanh()
        if isinstance(self.task, DenseTask):
            return self.task.made_up(logits.unflatten(-1, (_ELEMENTS, -1)))
        return logits

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        outputs = self.outputs()
        layers = {layer: self.activations(layer) for layer in needs.layers}
        samples = self.samples(needs.passes)
        with torch.no_grad():
            for part in chunks(rows, self.batch_size):
                batch_layers = {layer: values[part] for layer, values in layers.items()}
                batch_samples = samples[part] if needs.passes else None
                words = 1 + (4 * self.points[part, :_ELEMENTS]).abs().long()
                consume(Signals(self.task, part, outputs[part], batch_samples, batch_layers, words=words))
