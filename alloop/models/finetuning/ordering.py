"""Scores texts of like length together, since a batch in the pool's order is mostly padding."""

from dataclasses import dataclass

import numpy as np

from alloop.data.inputs import Inputs, chunks
from alloop.signals.batch import Needs, Signals, joined_signals, rows_at_once
from alloop.signals.scorer import Scorer
from alloop.signals.source import Consumer
from alloop.tasks.base import Task

_WINDOW = 2048  # rows that are sorted together


def shortest_first(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """Positions in `rows`. Pictures keep their order."""
    if inputs.kind != "text":
        return np.arange(len(rows))
    return np.argsort([len(inputs.item(int(row))) for row in rows], kind="stable")


@dataclass
class SortingScorer:
    """A SignalSource that sorts a window of rows at a time, and hands on their signals in the order asked."""

    scorer: Scorer
    batch_size: int

    @property
    def task(self) -> Task:
        return self.scorer.task

    @property
    def originals(self) -> Inputs | None:
        return self.scorer.originals

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        if not len(rows):
            return
        size = min(_WINDOW, max(self.batch_size, rows_at_once(self.task.width * max(1, needs.passes))))
        windows = list(chunks(rows, size))
        orders = [shortest_first(self.scorer.inputs, window) for window in windows]
        sorted_rows = np.concatenate([window[order] for window, order in zip(windows, orders, strict=True)])
        waiting: list[Signals] = []

        def gather(signals: Signals) -> None:
            waiting.append(signals)
            while orders and sum(map(len, waiting)) >= len(orders[0]):
                order = orders.pop(0)
                done = joined_signals(waiting)
                waiting[:] = [done[len(order) :]]
                for positions in chunks(order.argsort(), self.batch_size):
                    consume(done[positions])

        self.scorer.scan(sorted_rows, needs, seed, gather)
