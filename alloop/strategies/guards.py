"""Holds what a strategy raises and returns to the contract, with messages that name the strategy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.errors import AlloopError, StrategyError, cause, counted
from alloop.numerics import to_numpy
from alloop.strategies.base import Strategy
from alloop.strategies.ranking import Selection


@contextmanager
def blaming(strategy: Strategy) -> Iterator[None]:
    """Around a strategy's own code: what it raises becomes a StrategyError."""
    try:
        yield
    except AlloopError:
        raise
    except Exception as error:
        raise StrategyError(f"The strategy {strategy.label!r} failed ({cause(error)}).") from error


def as_values(strategy: Strategy, returned: Any) -> Tensor:
    """What a strategy returned for a batch, as a tensor."""
    if returned is None:
        raise StrategyError(f"The strategy {strategy.label!r} returned None instead of scores.")
    return torch.as_tensor(returned).detach()


def checked_values(strategy: Strategy, returned: Any, size: int) -> Tensor:
    """The same, with a row for each of the batch's `size` inputs."""
    values = as_values(strategy, returned)
    if values.shape[:1] != (size,):
        raise wrong_shape(strategy, values, size)
    return values


def wrong_shape(strategy: Strategy, values: Tensor | np.ndarray, size: int) -> StrategyError:
    return StrategyError(
        f"The strategy {strategy.label!r} must return one score for each of {counted(size, 'input')}, "
        f"not shape {tuple(values.shape)}."
    )


def refuse_nan(strategy: Strategy, values: Tensor, rows: np.ndarray) -> None:
    if not values.is_floating_point() or not values.sum().isnan():  # the sum is the quicker test
        return
    positions = values.reshape(len(values), -1).isnan().any(1).nonzero()
    if len(positions):
        raise StrategyError(f"The strategy {strategy.label!r} gave NaN for row {rows[int(positions[0])]}.")


def checked_picks(strategy: Strategy, returned: Any, count: int, size: int) -> np.ndarray:
    """What a strategy returned as `count` distinct positions among `size` candidates."""
    picks = _as_array(returned)
    problem = _problem_with_picks(returned, picks, count, size)
    if problem:
        raise StrategyError(
            f"The strategy {strategy.label!r} must pick {counted(count, 'distinct input')}, as whole-number positions "
            f"from 0 to {size - 1}, but it returned {problem}."
        )
    return picks.astype(np.int64, copy=False)


def _as_array(returned: Any) -> np.ndarray:
    if isinstance(returned, list):
        return np.array([to_numpy(pick) for pick in returned])
    return to_numpy(returned)


def _problem_with_picks(returned: Any, picks: np.ndarray, count: int, size: int) -> str | None:
    if returned is None:
        return "None"
    if isinstance(returned, tuple) and picks.ndim == 2:
        return "a pair. Of what topk or sort gives, return .indices"
    if picks.dtype.kind not in "biuf":
        return f"a {type(returned).__name__} that is no sequence of positions"
    if picks.ndim != 1:
        return f"shape {picks.shape}"
    if picks.dtype.kind == "b":
        return "a mask of booleans. np.flatnonzero(mask) gives its positions"
    if picks.dtype.kind == "f" and len(picks):
        return "floats. If they are scores, return scores.topk(count).indices"
    if len(picks) != count:
        return f"{len(picks)} of them"
    outside = picks[(picks < 0) | (picks >= size)]
    if len(outside):
        return f"{outside[0]}, which is out of range"
    distinct, times = np.unique(picks, return_counts=True)
    if len(distinct) < count:
        return f"position {distinct[times.argmax()]} repeatedly"
    return None


def checked_selection(strategy: Strategy, returned: Any, count: int, size: int) -> Selection:
    """What `select` returned, with arrays for its order and scores."""
    if not isinstance(returned, Selection):
        raise StrategyError(
            f"The select of {strategy.label!r} must return self.Selection(order, scores), "
            f"not a {type(returned).__name__}."
        )
    order = checked_picks(strategy, returned.order, count, size)
    scores = to_numpy(returned.scores)
    if scores.shape != (size,):
        raise wrong_shape(strategy, scores, size)
    return Selection(order, scores)
