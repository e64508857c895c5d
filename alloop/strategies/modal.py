"""A query function of modAL as a strategy. Nothing here imports modAL."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import PositiveInt
from torch import Tensor

from alloop.errors import AlloopError, StrategyError, cause
from alloop.numerics import log_softmax, to_numpy
from alloop.signals.batch import FEATURES, Layers, Needs, Signals
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies.base import MOST_CANDIDATES, Reduce
from alloop.strategies.confidence import margin
from alloop.strategies.context import Context
from alloop.strategies.custom import Custom
from alloop.strategies.ranking import Selection
from alloop.tasks.base import Trait

_MEMBERS = 20  # dropout passes that stand in for a committee
_LEADERS = 8  # picks that are asked for again, to learn in which order a function gives them
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def is_query_function(function: Callable[..., Any]) -> bool:
    """modAL's take (classifier, X, ...), where ours take the signals alone."""
    return len(required_arguments(function)) > 1


def required_arguments(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty and parameter.kind in _POSITIONAL
    ]


def _takes_count(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters
    return "n_instances" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


class _Learner:
    """What modAL's query functions ask of a learner or a committee, answered from the model's signals."""

    on_transformed = False

    def __init__(self, context: Context, positions: np.ndarray) -> None:
        self._context = context
        self._positions = positions
        features, labelled = context.points((FEATURES,), positions)
        self.X_pool = to_numpy(features)
        self.X_training = to_numpy(labelled) if len(labelled) else None
        targets = context.reference.targets
        self.y_training = to_numpy(targets) if len(targets) else None
        self._probs = to_numpy(context.map_outputs(lambda outputs: log_softmax(outputs).exp(), positions))
        self.classes_ = np.arange(self._probs.shape[1])

    def predict_proba(self, X: np.ndarray, n_instances: int = 1) -> np.ndarray:
        """`n_instances` comes from a function that passes on all its keywords."""
        return self._probs[self._rows(X)]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(1)

    def vote_proba(self, X: np.ndarray) -> np.ndarray:
        """(n, members, classes)"""
        return self._member_probs[self._rows(X)]

    def vote(self, X: np.ndarray) -> np.ndarray:
        """(n, members)"""
        return self.vote_proba(X).argmax(2)

    def __len__(self) -> int:
        return self._member_probs.shape[1]

    def __iter__(self) -> Iterator[int]:
        """modAL goes through a committee only to number its members."""
        return iter(range(len(self)))

    def __bool__(self) -> bool:
        return True

    @cached_property
    def _member_probs(self) -> np.ndarray:
        def probs(signals: Signals) -> Tensor:
            return log_softmax(signals.samples).exp()

        return to_numpy(self._context.rescan(Needs(passes=_MEMBERS), probs, self._positions))

    @cached_property
    def _row_of_point(self) -> dict[bytes, int]:
        return {point.tobytes(): row for row, point in enumerate(self.X_pool)}

    def _rows(self, X: np.ndarray) -> list[int] | slice:
        if X is self.X_pool:
            return slice(None)
        try:
            return [self._row_of_point[point.tobytes()] for point in np.asarray(X, self.X_pool.dtype)]
        except KeyError:
            raise StrategyError("A modAL function can have predictions only for rows of its X.") from None


@dataclass
class _Answer:
    """What a query function gave: k rows of the pool, and perhaps the metric (k,) of each."""

    picks: np.ndarray
    metrics: np.ndarray | None


class ModalQuery(Custom):
    """Its X is the model's features of the candidates."""

    requires = (Trait.ONE_CLASS,)
    needs_probabilities = True
    candidates: PositiveInt = MOST_CANDIDATES

    @property
    def revision(self) -> int:  # type: ignore[override]
        return 2

    def kept(self) -> Layers:
        return (FEATURES,)

    def optional_layers(self) -> Layers:
        return ()

    def most_candidates(self) -> int:
        return self.candidates

    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(kept=(FEATURES,), optional=True)

    def prepare(self, context: Context) -> Reduce:
        return self.reduce

    def reduce(self, signals: Signals) -> Tensor:
        return margin(signals.log_probs)

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        sample = np.sort(context.sample(self.candidates))
        learner = _Learner(context, sample)
        wanted = min(count, len(sample))
        picks: list[int] = []
        while len(picks) < wanted:  # a function without n_instances gives one pick a call
            remaining = np.setdiff1d(np.arange(len(sample)), picks)
            picks += self._best_first(learner, remaining, wanted - len(picks)).tolist()
        ranks = 1 - np.arange(len(picks)) / len(picks)
        return Selection.from_picks(sample[picks], ranks, values, count, context.tiebreak)

    def _best_first(self, learner: _Learner, rows: np.ndarray, count: int) -> np.ndarray:
        """Picks may come in any order, and metrics may rise or fall with urgency. Asking for fewer shows which."""
        answer = self._query(learner, rows, count)
        picks = answer.picks
        if len(picks) == 1 or count == 1 or not _takes_count(self.function):
            return picks
        leaders = self._query(learner, rows, min(_LEADERS, len(picks) // 2)).picks
        if np.array_equal(leaders, picks[: len(leaders)]):
            return picks
        leading = np.isin(picks, leaders)
        if answer.metrics is not None and leading.any():
            if answer.metrics[leading].mean() < answer.metrics.mean():
                return picks[np.argsort(answer.metrics, kind="stable")]
            return picks[np.argsort(-answer.metrics, kind="stable")]
        # Nothing tells their order but how soon each is picked, as the count is halved.
        times_picked = np.zeros(len(picks))
        while count := count // 2:
            times_picked += np.isin(picks, self._query(learner, rows, count).picks)
        return picks[np.argsort(-times_picked, kind="stable")]

    def _query(self, learner: _Learner, rows: np.ndarray, count: int) -> _Answer:
        points = learner.X_pool
        if len(rows) < len(points):
            points = points[rows]
        keywords = {}
        if _takes_count(self.function):
            keywords["n_instances"] = count
        try:
            answer = _read_answer(self.function(learner, points, **keywords), rows)
        except AlloopError:
            raise
        except Exception as error:
            raise StrategyError(
                f"The modAL function {self.label!r} failed ({cause(error)}). Its learner has predict_proba, "
                "predict, vote, vote_proba, classes_, X_training and y_training, but no estimator to refit."
            ) from error
        if not len(answer.picks):
            raise StrategyError(f"The modAL function {self.label!r} picked nothing.")
        return answer


def _read_answer(returned: Any, rows: np.ndarray) -> _Answer:
    """A function gives positions, alone or followed by their metrics or by the picked inputs."""
    if not isinstance(returned, tuple):
        returned = (returned,)
    picks = rows[np.atleast_1d(returned[0])]
    if len(returned) > 1 and np.shape(returned[-1]) == picks.shape:
        return _Answer(picks, np.asarray(returned[-1]))
    return _Answer(picks, None)
