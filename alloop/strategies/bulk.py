"""Reductions that are far cheaper on many rows at once than on each batch of a model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from alloop.signals.batch import Layers, RowBuffer, Signals, distinct_layers
from alloop.strategies.base import Reduce
from alloop.tasks.base import Task

_MOST_WAITING = 2**21  # values


@dataclass
class InBulk:
    """A reduction that reads only the outputs and these layers. The engine saves up batches for it.

    A surprise reads all that it has fitted for each call, however few the rows.
    """

    reduce: Reduce
    layers: Layers

    def __call__(self, signals: Signals) -> Tensor:
        return self.reduce(signals)


class Backlog:
    """Joins the batches of a pass over `rows` into larger ones, with only what these reductions read."""

    def __init__(self, reductions: Iterable[InBulk], rows: np.ndarray) -> None:
        self._layers = distinct_layers(reduction.layers for reduction in reductions)
        self._rows = rows  # those not yet handed on
        self._size = 0  # of the batch that is being filled
        self._room = 0
        self._buffers: list[RowBuffer] = []

    def add(self, signals: Signals) -> Iterator[Signals]:
        """The large batches that this one completes."""
        parts = [signals.outputs, *(signals.activations((layer,)) for layer in self._layers)]
        while len(parts[0]):
            if not self._room:
                self._begin(sum(part.shape[1] for part in parts))
            taken = min(self._room, len(parts[0]))
            for buffer, part in zip(self._buffers, parts, strict=True):
                buffer.extend(part[:taken])
            parts = [part[taken:] for part in parts]
            self._room -= taken
            if not self._room:
                yield self._finish(signals.task)

    def _begin(self, width: int) -> None:
        self._size = min(len(self._rows), max(1, _MOST_WAITING // width))
        self._room = self._size
        self._buffers = [RowBuffer(self._size) for _ in range(1 + len(self._layers))]

    def _finish(self, task: Task) -> Signals:
        outputs, *activations = (buffer.values for buffer in self._buffers)
        rows, self._rows = np.split(self._rows, [self._size])
        self._buffers = []
        return Signals(task, rows, outputs, layers=dict(zip(self._layers, activations, strict=True)))
