"""A strategy that says where faults are likely, in place of the model's own confidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from alloop.errors import warn
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import SignalSource
from alloop.strategies import prioritize
from alloop.strategies.base import Strategy
from alloop.strategies.registry import StrategyLike, resolve
from alloop.strategies.requirements import reference_needs
from alloop.tasks.base import Task


@dataclass(frozen=True)
class Guide:
    strategy: Strategy
    reference: ReferenceSet | None

    @classmethod
    def choose(cls, task: Task, named: StrategyLike | None, reference: ReferenceSet | None) -> Self | None:
        """None where the model's confidence is to serve."""
        if named is not None:
            strategy = resolve(named)
            if reference is not None and not reference_needs(strategy):
                warn(f"reference has no effect on {strategy.label!r}. Leave it out.")
            return cls(strategy, reference)
        if reference is None:
            return None
        strategy = resolve("cross-check")
        if not strategy.applies_to(task):
            warn(f"reference has no effect for {task.name}, unless you name a strategy that reads it.")
            return None
        return cls(strategy, reference)

    def doubts(self, source: SignalSource, count: int, seed: int) -> np.ndarray:
        """(count,) from 0 to 1. Of scores that cannot be probabilities, only the order counts."""
        scores = prioritize.rank(self.strategy, source, count, self.reference, seed).scores.astype(float)
        if ((scores >= 0) & (scores <= 1)).all():
            return scores
        return rankdata(np.nan_to_num(scores)) / count
