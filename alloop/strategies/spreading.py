"""Any ranking, combined with diversity or class balance."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from alloop.strategies.base import Strategy
from alloop.strategies.context import Context
from alloop.strategies.diversity import KERNEL, herd_sample
from alloop.strategies.ranking import Selection, picks_first
from alloop.tasks.base import Task, Trait

_QUERIES = 5  # how many queries' worth of the best candidates the spreading draws on


def spread(strategy: Strategy, ranking: Selection, count: int, context: Context) -> Selection:
    """Apply a strategy's `diverse` and `balanced` to its ranking of all candidates. Scores become ranks."""
    order = ranking.order
    if strategy.diverse:
        order = _diversified(strategy, order, count, context)
    if strategy.balanced:
        order = _balanced(order, context)
    scores = np.empty(len(order))
    scores[order] = 1 - np.arange(len(order)) / len(order)
    return Selection(order[:count], scores)


def _diversified(strategy: Strategy, order: np.ndarray, count: int, context: Context) -> np.ndarray:
    """Herding's picks first. Points are weighted by rank, since scores have no common scale."""
    best = order[: max(KERNEL, min(count, 4 * KERNEL))]
    weights = torch.exp(-torch.arange(len(best)) / (_QUERIES * count))
    points, labelled = context.points(strategy.kept() or (), best)
    wanted = count
    if strategy.balanced:  # which then chooses among the picks
        wanted = _QUERIES * count
    picks, _ = herd_sample(points, labelled, weights, None, wanted, context.rng)
    return picks_first(best[picks], order)


def _balanced(order: np.ndarray, context: Context) -> np.ndarray:
    """Each next pick is the best of the predicted class that has the fewest labels so far."""
    labels_by_class = np.zeros(context.task.width, int)
    if len(context.reference.targets):
        labels_by_class += context.task.counts(context.reference.targets.cpu())
    count_towards = partial(_counted_classes, context.task, labels_by_class)
    classes = context.map_outputs(count_towards, np.arange(len(order))).numpy()[order]
    turns = np.empty(len(order))
    for position in np.unique(classes):
        members = classes == position
        turns[members] = labels_by_class[position] + np.arange(members.sum())
    return order[np.argsort(turns, kind="stable")]


def _counted_classes(task: Task, labels_by_class: np.ndarray, outputs: Tensor) -> Tensor:
    """The class that each candidate counts towards: of several predicted ones, that with the fewest labels."""
    likeliest = outputs.argmax(1)
    if Trait.CLASS_SET not in task.traits:
        return likeliest
    predicted = task.predict(outputs).bool()
    rarest = torch.from_numpy(np.where(predicted.numpy(), labels_by_class, np.inf).argmin(1))
    return torch.where(predicted.any(1), rarest, likeliest)
