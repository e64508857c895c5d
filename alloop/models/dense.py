"""The Model of a task whose outputs are for each word or pixel. No two of its batches are ever joined."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.errors import ModelError
from alloop.models.base import Embed, Model
from alloop.signals.batch import EMBEDDING, FEATURES, Draw, Needs, Signals
from alloop.signals.source import Consumer, SignalSource
from alloop.tasks.dense import DenseTask


class DenseBatch(NamedTuple):
    """What a model gives for n inputs. See Signals. Samples are needed only where `needs` asks."""

    outputs: Tensor  # as the task states them
    draw: Draw | None = None
    words: Tensor | None = None


Run = Callable[[np.ndarray], DenseBatch]  # of some rows


class DenseModel(Model):
    task: DenseTask

    @abstractmethod
    def batches(self, inputs: Inputs, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in their order, in batches that can be run together."""

    @abstractmethod
    def runner(self, inputs: Inputs, needs: Needs, seed: int) -> Run:
        """What computes the batches of one pass. It is called without gradients."""

    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> SignalSource:
        return _Source(self, inputs, embedding)

    def metrics(self, inputs: Inputs, targets: Tensor) -> dict[str, float]:
        return self.task.metrics_of_parts(self._with_targets(inputs, inputs.rows, targets))

    def estimate(self, inputs: Inputs, rows: np.ndarray, targets: Tensor) -> dict[str, float]:
        return self.task.estimate_of_parts(self._with_targets(inputs, rows, targets))

    def _with_targets(
        self, inputs: Inputs, rows: np.ndarray, targets: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        done = 0
        for signals in _Source(self, inputs, None).stream(rows, Needs(), 0):
            yield signals.outputs.cpu(), targets[done : done + len(signals)]
            done += len(signals)


@dataclass
class _Source:
    model: DenseModel
    originals: Inputs
    embedding: Embed | None

    @property
    def task(self) -> DenseTask:
        return self.model.task

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        for signals in self.stream(rows, needs, seed):
            consume(signals)

    @torch.no_grad()
    def stream(self, rows: np.ndarray, needs: Needs, seed: int) -> Iterator[Signals]:
        run = self.model.runner(self.originals, needs, seed)
        for part in self.model.batches(self.originals, rows):
            batch = run(part)
            if not batch.outputs.sum().isfinite():
                raise ModelError(
                    f"The model's output near row {part[0]} is NaN or infinite. Has it diverged?"
                )
            layers = self._layers(part, needs)
            yield Signals(self.task, part, batch.outputs, layers=layers, draw=batch.draw, words=batch.words)

    def _layers(self, rows: np.ndarray, needs: Needs) -> dict[str, Tensor]:
        """Such a model has no features of a whole input, so the pool's embedding stands in."""
        names = {FEATURES, EMBEDDING} & set(needs.layers)
        if not names or self.embedding is None:
            return {}
        return dict.fromkeys(names, self.embedding(rows))
