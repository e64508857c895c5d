"""Chooses a query: from rows of the pool to ids, with no label wasted on a copy."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from alloop.data.inputs import Subset
from alloop.data.task import Task
from alloop.loop import holdout
from alloop.loop.bench import Bench
from alloop.loop.plan import Plan
from alloop.loop.store import Asked
from alloop.models.saved import predicted
from alloop.seeds import derive, stream
from alloop.signals.reference import Labelled
from alloop.signals.scorer import Scorer
from alloop.strategies.base import Strategy
from alloop.strategies.engine import Engine


@dataclass
class Chooser:
    bench: Bench
    strategy: Strategy
    task: Task
    plan: Plan
    number: int  # of the round
    module: nn.Module | None
    labelled: Labelled | None

    def choose(self, used: np.ndarray, count: int, held_out: int) -> list[Asked]:
        """`count` items among the rows not `used`, of which `held_out` are random ones for measuring."""
        digests, ids = self.bench.data._inputs.digests, self.bench.data._ids
        free = np.ones(len(digests), bool)
        free[used] = False
        reserve = holdout.reserved(digests, self.plan.holdout, self.plan.seed)
        rng = stream(self.plan.seed, self.number, "holdout")
        random = _copies_last(rng.permutation(np.flatnonzero(free & reserve)), digests)
        random = random[: max(held_out, count - int((free & ~reserve).sum()))]
        items = self._chosen(free & ~reserve, ~free, count - len(random))
        for row in random:  # mixed in, and with no suggestion that could sway the answer
            items.insert(rng.integers(len(items) + 1), Asked(ids[row], self.number, holdout=True))
        return items

    def _chosen(self, free: np.ndarray, used: np.ndarray, count: int) -> list[Asked]:
        rows, scores = np.arange(0), np.empty(0)
        while len(rows) < count:
            candidates = _distinct(self.bench.data._inputs.digests, free, used, rows)
            more, their_scores = self._best(candidates, min(count - len(rows), len(candidates)))
            rows, scores = np.concatenate([rows, more]), np.concatenate([scores, their_scores])
            free[more], used[more] = False, True
        ids = [self.bench.data._ids[row] for row in rows]
        if self.module is None or not ids:
            return [Asked(id, self.number) for id in ids]
        suggestions = predicted(self.module, Subset(self.bench.learner.inputs, rows), self.task)
        return [
            Asked(id, self.number, *rest)
            for id, *rest in zip(ids, scores.tolist(), *suggestions, strict=True)
        ]

    def _best(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.module is None:
            return stream(self.plan.seed, self.number, "first").permutation(rows)[:count], np.full(
                count, np.nan
            )
        source = Scorer(self.module, self.bench.learner.inputs, self.task)
        engine = Engine([self.strategy], source, self.labelled, derive(self.plan.seed, self.number, "query"))
        selection = engine.select(engine.measure(source, rows), count)[0].selection
        return rows[selection.order], selection.scores[selection.order]


def _firsts(rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    return rows[np.sort(np.unique(digests[rows], return_index=True)[1])]


def _copies_last(rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    firsts = _firsts(rows, digests)
    return np.concatenate([firsts, rows[~np.isin(rows, firsts)]])


def _distinct(digests: np.ndarray, free: np.ndarray, used: np.ndarray, in_query: np.ndarray) -> np.ndarray:
    """One free row for each input: of those never asked, or else of those not in this query."""
    firsts = _firsts(np.flatnonzero(free), digests)
    for avoided in (digests[used], digests[in_query]):
        if len(rows := firsts[~np.isin(digests[firsts], avoided)]):
            return rows
    return firsts
