"""Chooses a query: from rows of the pool to ids, with no label wasted on a copy."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from alloop.data.task import Task
from alloop.loop.bench import Bench
from alloop.loop.store import Asked
from alloop.seeds import derive, stream
from alloop.signals.batch import log_softmax
from alloop.signals.reference import Labelled
from alloop.signals.scorer import Scorer
from alloop.strategies.base import Strategy
from alloop.strategies.engine import Engine


@dataclass
class Chooser:
    bench: Bench
    strategy: Strategy
    task: Task
    seed: int
    number: int  # of the round

    def choose(
        self, used: np.ndarray, count: int, module: nn.Module | None, labelled: Labelled | None
    ) -> list[Asked]:
        """`count` items among the rows that are not `used`."""
        rows, scores = np.arange(0), np.empty(0)
        taken = np.zeros(len(self.bench.data), bool)
        taken[used] = True
        while len(rows) < count:
            candidates = _distinct(self.bench.data._inputs.digests, taken, rows)
            more, their_scores = self._best(
                candidates, min(count - len(rows), len(candidates)), module, labelled
            )
            rows, scores = np.concatenate([rows, more]), np.concatenate([scores, their_scores])
            taken[more] = True
        return self._describe(rows, scores, module)

    def _best(
        self, rows: np.ndarray, count: int, module: nn.Module | None, labelled: Labelled | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if module is None:
            return stream(self.seed, self.number, "first").permutation(rows)[:count], np.full(count, np.nan)
        source = Scorer(module, self.bench.learner.inputs, self.task)
        engine = Engine([self.strategy], source, labelled, derive(self.seed, self.number, "query"))
        selection = engine.select(engine.measure(source, rows), count)[0].selection
        return rows[selection.order], selection.scores[selection.order]

    def _describe(self, rows: np.ndarray, scores: np.ndarray, module: nn.Module | None) -> list[Asked]:
        ids = [self.bench.data._ids[row] for row in rows]
        if module is None or not ids:
            return [Asked(id, self.number) for id in ids]
        outputs = Scorer(module, self.bench.learner.inputs, self.task).outputs(rows)
        predictions = self.task.decode(self.task.predict(outputs))
        confidences = log_softmax(outputs).amax(1).exp().tolist() if self.task.classes else [None] * len(ids)
        return [
            Asked(id, self.number, float(score), prediction, confidence)
            for id, score, prediction, confidence in zip(ids, scores, predictions, confidences, strict=True)
        ]


def _distinct(digests: np.ndarray, taken: np.ndarray, in_query: np.ndarray) -> np.ndarray:
    """One free row for each input: of those never asked, or else of those not in this query."""
    free = np.flatnonzero(~taken)
    firsts = free[np.sort(np.unique(digests[free], return_index=True)[1])]
    for avoided in (digests[taken], digests[in_query]):
        if len(rows := firsts[~np.isin(digests[firsts], avoided)]):
            return rows
    return firsts
