"""Strategies that choose a query as a whole, so that its members differ."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from alloop.signals.batch import Layers, Signals, class_task
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies import batches
from alloop.strategies.base import ANY_TASK, MOST_CANDIDATES, Layered
from alloop.strategies.batches import Picks
from alloop.strategies.confidence import margin_scores
from alloop.strategies.context import Context
from alloop.strategies.geometry import narrowed
from alloop.strategies.ranking import Selection
from alloop.tasks.base import Trait

MOST_PICKS = 2000  # in a longer ranking, the rest follow by their own scores
KERNEL = 5000  # the most points in one herding kernel


def herd_sample(
    points: Tensor,
    labelled: Tensor,
    weights: Tensor,
    width: float | None,
    count: int,
    rng: np.random.Generator,
) -> Picks:
    """Herding over a bounded sample. With no width, the kernel narrows as the labels fill the space."""
    weights = weights.float().to(points.device)
    if not weights.any():  # the model doubts nothing, as when it gives no probabilities
        weights = torch.ones_like(weights)
    sample, weights = batches.weighted_sample(weights, KERNEL, rng)
    points = F.normalize(points[sample])
    distances = batches.nearest_squared(points, F.normalize(labelled))
    if width is None:
        width = _adaptive_width(points, distances, count, rng)
    picks, gains = batches.herd(points, distances, weights, width, min(count, len(points), MOST_PICKS))
    return sample[picks].tolist(), gains


def _adaptive_width(points: Tensor, distances: Tensor, count: int, rng: np.random.Generator) -> float:
    """From the squared distance to a label that is typical once this query is in, were it random."""
    random_query = points[rng.permutation(len(points))[: min(count, len(points) // 2)]]
    afterwards = distances.minimum(batches.nearest_squared(points, random_query))
    typical = float(afterwards.clamp_max(4).median())
    # A narrower kernel spends the labels on dense regions, and passes over rare classes.
    return max(2 * typical, 1e-5)


@dataclass
class Shortlist:
    """The n candidates that a diverse strategy compares."""

    positions: np.ndarray  # (n,) among all candidates
    points: Tensor  # (n, units) their features
    doubt: Tensor  # (n,) their `margin` scores; zeros where the task has no classes
    labelled: Tensor  # (m, units) the features of the labelled inputs


class Diverse(Layered):
    requires: ClassVar[tuple[str, ...]] = ANY_TASK
    candidates: PositiveInt = MOST_CANDIDATES  # a larger pool is sampled by the seed

    def kept(self) -> Layers:
        return self.layers

    def most_candidates(self) -> int:
        return self.candidates

    def reference_needs(self) -> ReferenceNeeds | None:
        return ReferenceNeeds(kept=self.layers, optional=True)

    def reduce(self, signals: Signals) -> Tensor:
        """The order of whatever is ranked beyond the picks."""
        if Trait.CLASSES not in signals.task.traits:
            return torch.zeros(len(signals))
        return margin_scores(signals.task, signals.outputs)

    @abstractmethod
    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        """Pick `count` positions in the shortlist."""

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        sample = context.sample(self.candidates)
        points, labelled = context.points(self.layers, sample)
        shortlist = Shortlist(sample, points, values[sample], labelled)
        picks, gains = self.choose(shortlist, min(count, len(sample), MOST_PICKS), context)
        return Selection.from_picks(sample[picks], gains, values, count, context.tiebreak)


class Coreset(Diverse):
    """The points farthest from all that is labelled or chosen.

    Sener and Savarese 2018, "Active Learning for Convolutional Neural Networks: A Core-Set Approach".
    """

    name = "coreset"
    first_query: bool = False

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        return batches.coreset(shortlist.points, shortlist.labelled, count)


class Badge(Diverse):
    """Points with large and different gradients at the last layer.

    The gradient is that of the loss, were the prediction the label: the cross-entropy, or for a set
    of classes the sum of the binary ones.

    Ash et al. 2020, "Deep Batch Active Learning by Diverse, Uncertain Gradient Lower Bounds".
    """

    name = "badge"
    revision = 2
    requires = (Trait.ONE_CLASS, Trait.CLASS_SET)
    needs_probabilities = True

    def reference_needs(self) -> ReferenceNeeds | None:
        return None

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        task = class_task(context.task)

        def errors_of(outputs: Tensor) -> Tensor:
            predicted = task.predict(outputs)
            if Trait.ONE_CLASS in task.traits:
                predicted = F.one_hot(predicted, outputs.shape[1])
            return narrowed((predicted - task.log_probs(outputs).exp()).float())

        errors = context.map_outputs(errors_of, shortlist.positions).to(shortlist.points.device)
        return batches.badge(shortlist.points, errors, count, context.rng)


class TypiClust(Diverse):
    """The most typical point of each large cluster without a label.

    Hacohen, Dekel and Weinshall 2022, "Active Learning on a Budget: Opposite Strategies Suit High and
    Low Budgets".
    """

    name = "typiclust"
    first_query: bool = True

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        return batches.typiclust(
            F.normalize(shortlist.points), F.normalize(shortlist.labelled), count, context.rng
        )


class MaxHerding(Diverse):
    """The points that cover most of what is not yet covered.

    Bae, Noh and Sutherland 2024, "Generalized Coverage for More Robust Low-Budget Active Learning".
    """

    name = "maxherding"
    first_query: bool = True
    sigma: PositiveFloat = 1.0

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        weights = torch.ones(len(shortlist.points))
        return herd_sample(shortlist.points, shortlist.labelled, weights, self.sigma**2, count, context.rng)


class UHerding(MaxHerding):
    """The points that cover most of what the model doubts.

    Unlike the paper's, the kernel's width is fixed and the probabilities are not calibrated.

    Bae, Oliveira and Sutherland 2025, "Uncertainty Herding: One Active Learning Method for All Label
    Budgets".
    """

    name = "uherding"
    requires = (Trait.CLASSES, Trait.DENSE)
    sigma: PositiveFloat = 0.63

    def choose(self, shortlist: Shortlist, count: int, context: Context) -> Picks:
        return herd_sample(
            shortlist.points, shortlist.labelled, shortlist.doubt, self.sigma**2, count, context.rng
        )
