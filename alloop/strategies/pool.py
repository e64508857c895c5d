"""A user's own function that chooses a whole query, as a strategy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from alloop.errors import StrategyError
from alloop.signals.batch import EMBEDDING, Needs, Signals, class_task
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies.base import MOST_CANDIDATES
from alloop.strategies.context import Context
from alloop.strategies.custom import FunctionStrategy
from alloop.strategies.geometry import narrowed
from alloop.strategies.guards import blaming, checked_picks
from alloop.strategies.ranking import Selection


class Pool:
    """The n candidates of a query, and the m labelled inputs.

    Each tensor is computed when it is first read. It is on the CPU, and is the reader's to change.

    Attributes:
        rng: A NumPy Generator, seeded for this round.
    """

    def __init__(self, context: Context, positions: np.ndarray) -> None:
        self.rng = context.rng
        self._context = context
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    @cached_property
    def outputs(self) -> Tensor:
        """(n, classes) logits; for regression (n, outputs) values."""
        return self._context.outputs[self._positions]

    @cached_property
    def probs(self) -> Tensor:
        """(n, classes), in double precision: the softmax, or for multi-label each class's sigmoid."""
        task = class_task(self._context.task)
        return task.log_probs(self._context.outputs[self._positions]).exp_()

    @cached_property
    def features(self) -> Tensor:
        """(n, units): the model's features, or the pool's embedding where the model learns none."""
        return self._context.features((EMBEDDING,), self._positions).cpu()

    @cached_property
    def labelled_features(self) -> Tensor:
        """(m, units): the same for the labelled inputs."""
        reference = self._context.reference
        if not len(reference):
            return self.features[:0]
        return narrowed(reference.activations((EMBEDDING,))).to("cpu", copy=True)

    @cached_property
    def labels(self) -> Tensor:
        """(m,) positions in the class list, or values; (m, width) for multi-label data and for several numbers."""
        reference = self._context.reference
        if not len(reference):
            return reference.task.encode([])
        if not len(reference.targets):
            raise StrategyError("pool.labels needs the reference's labels. Pass reference=(inputs, labels).")
        return reference.targets.to("cpu", copy=True)


class PoolFunction(FunctionStrategy):
    """What `selection` makes. It asks for nothing beforehand, since the pool computes what is read."""

    name = "selection"
    candidates: PositiveInt = MOST_CANDIDATES

    def needs(self) -> Needs:
        return Needs(outputs=False)

    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(labels=True, optional=True)

    def most_candidates(self) -> int:
        return self.candidates

    def reduce(self, signals: Signals) -> Tensor:
        return torch.zeros(len(signals))

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        positions = np.sort(context.sample(self.candidates))
        wanted = min(count, len(positions))
        returned = self._call(Pool(context, positions), wanted, context)
        picks = checked_picks(self, returned, wanted, len(positions))
        ranks = 1 - np.arange(wanted) / wanted
        return Selection.from_picks(positions[picks], ranks, values, count, context.tiebreak)

    def _call(self, pool: Pool, count: int, context: Context) -> Any:
        try:
            with blaming(self):
                return self.function(pool, count)
        except StrategyError as error:
            was_read = vars(pool).keys() & {"labelled_features", "labels"}
            if len(context.reference) or not was_read:
                raise
            raise StrategyError(
                f"{error} It reads labelled inputs, and there are none. Pass them as reference=."
            ) from error


def selection(
    function: Callable[[Pool, int], Any] | None = None, *, candidates: int = MOST_CANDIDATES
) -> Any:
    """Make a strategy of a function that chooses a whole query.

    Args:
        function: Takes (pool, count), and returns `count` distinct positions in the pool, most urgent
            first, as a tensor, an array or a list. The pool has a length, the tensors `outputs`, `probs`,
            `features`, `labelled_features` and `labels`, and `rng`. Only what is read is computed.
        candidates: A larger pool is sampled by the seed.

    Example:
        >>> @selection
        ... def farthest(pool, count):
        ...     distances = torch.cdist(pool.features, pool.labelled_features)
        ...     return distances.amin(dim=1).topk(count).indices
        >>> farthest
        farthest
    """

    def decorate(function: Callable[[Pool, int], Any]) -> PoolFunction:
        return PoolFunction.of({"function": function, "candidates": candidates})

    if function is None:
        return decorate
    return decorate(function)
