"""The default strategy."""

import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.signals.batch import EMBEDDING, Layers, class_task
from alloop.strategies.base import Strategy, as_layers
from alloop.strategies.batches import Picks, largest_cluster, nearest_squared, recentred
from alloop.strategies.context import Context
from alloop.strategies.diversity import Diverse, Shortlist, herd_sample
from alloop.strategies.words import WordCoverage
from alloop.tasks.base import Task, Trait

_FEW_UNITS = 33  # the pool's embedding of 32 columns


def rarity(probs: Tensor, shares: Tensor) -> Tensor:
    """(n,) how rare each input's likely classes are, given each class's share (classes,) of the pool."""
    return probs @ (1 / (shares + 0.01 / len(shares)))


def _rarities(shortlist: Shortlist, context: Context) -> Tensor:
    task = class_task(context.task)
    totals = torch.zeros((), dtype=torch.float64)

    def add_up(outputs: Tensor) -> Tensor:
        nonlocal totals
        totals = totals + task.log_probs(outputs).exp().sum(0)
        return outputs[:, :0]

    context.map_outputs(add_up, shortlist.positions)
    shares = totals / len(shortlist.positions)
    return context.map_outputs(
        lambda outputs: rarity(task.log_probs(outputs).exp(), shares), shortlist.positions
    )


def _weights(shortlist: Shortlist, context: Context) -> Tensor:
    """What covering each point is worth: more where the model hesitates, and where it suspects a rare class."""
    task = context.task
    labels = len(shortlist.labelled)
    if not labels or Trait.CLASSES not in task.traits:
        return torch.ones(len(shortlist.points))
    weights = shortlist.doubt.cpu().double()
    if Trait.ONE_CLASS in task.traits:
        # A model of few labels a class knows little of what it lacks, so its view counts only by degrees.
        labels_a_class = labels / task.width
        rarities = _rarities(shortlist, context) ** min(1, labels_a_class / 5)
        weights = rarities * weights ** min(4, labels_a_class / 10)
    if not weights.any():  # the model doubts nothing, as when it gives no probabilities
        return torch.ones(len(weights))
    return weights / weights.max()


def _starts_among_many_units(shortlist: Shortlist) -> bool:
    """There the farthest points are oddities, where among a few columns they mark the ends of each."""
    return not len(shortlist.labelled) and shortlist.points.shape[1] > _FEW_UNITS


class Auto(Diverse):
    """Coverage while labels are few, uncertainty as they grow. The default.

    Herding with weights and a kernel width of our own, after Bae, Oliveira and Sutherland 2025,
    "Uncertainty Herding: One Active Learning Method for All Label Budgets". Herding sees only a sample, so
    with one class a row its picks are then moved to the middle of what they cover among all candidates.

    For regression it is LCMD, from Holzmüller et al. 2023, "A Framework and Benchmark for Deep Batch
    Active Learning for Regression". For spans it is `word-coverage`.
    """

    name = "auto"
    first_query: bool = True

    @property
    def layers(self) -> Layers:
        if not self.layer:
            return (EMBEDDING,)
        return as_layers(self.layer)

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        if Trait.NUMBERS in context.task.traits and not _starts_among_many_units(shortlist):
            return largest_cluster(shortlist.points, shortlist.labelled, count)
        weights = _weights(shortlist, context)
        picks, gains = herd_sample(shortlist.points, shortlist.labelled, weights, None, count, context.rng)
        if Trait.ONE_CLASS in context.task.traits and picks:
            points = F.normalize(shortlist.points)
            distances = nearest_squared(points, F.normalize(shortlist.labelled))
            picks = recentred(points, distances, weights.to(points.dtype), picks)
        return picks, gains


def form_for(strategy: Strategy, task: Task) -> Strategy:
    """What any strategy does with a trained model of this task. For spans, `auto` is another one."""
    if isinstance(strategy, Auto) and WordCoverage.applies_to(task):
        return WordCoverage(candidates=strategy.candidates, diverse=strategy.diverse)
    return strategy


def revision_for(strategy: Strategy, task: Task) -> int:
    """Any strategy's revision for this task. That of `auto` is a later one, except for sets of classes."""
    if isinstance(strategy, Auto) and task.traits & {Trait.NUMBERS, Trait.ONE_CLASS}:
        return strategy.revision + 1
    return strategy.revision
