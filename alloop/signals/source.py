"""The protocol by which any kind of model streams signals."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.signals.batch import Needs, RowBuffer, Signals, require_joinable, rows_at_once
from alloop.tasks.base import Task

Consumer = Callable[[Signals], None]


class SignalSource(Protocol):
    """A model together with its inputs."""

    @property
    def task(self) -> Task: ...

    @property
    def originals(self) -> Inputs | None:
        """The inputs as the user gave them, before any preprocessing. None if only signals are at hand."""

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        """Call `consume` with the signals of these rows, batch by batch and in order.

        FEATURES that the model does not have are left out; reading them then raises.
        """


def scan_in_pieces(
    source: SignalSource, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer
) -> None:
    """Like `source.scan`, but a batch with very many outputs is consumed a piece at a time."""
    size = rows_at_once(source.task.width * max(1, needs.passes))

    def split(signals: Signals) -> None:
        if len(signals) <= size:
            consume(signals)
            return
        for start in range(0, len(signals), size):
            consume(signals[start : start + size])

    source.scan(rows, needs, seed, split)


def collect_outputs(source: SignalSource, rows: np.ndarray) -> Tensor:
    """The outputs (n, width) for these rows, on the CPU."""
    require_joinable(source.task)
    outputs = RowBuffer(len(rows))
    source.scan(rows, Needs(), 0, lambda signals: outputs.extend(signals.outputs.cpu()))
    return outputs.values
