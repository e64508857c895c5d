"""Scores from one prediction.

The functions take log-probabilities (..., options), so that very confident inputs keep their order
instead of rounding to zero. A task offers one choice among its classes, or a yes or no for each;
every choice is scored, and the task pools the scores.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from alloop.signals.batch import Needs, Signals, class_task
from alloop.strategies.base import ANY_TASK, Strategy
from alloop.strategies.context import Context
from alloop.strategies.ranking import Selection
from alloop.tasks.base import Task, Trait


def gini(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs.expm1()).sum(-1)


def entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(-1)


def least_confidence(log_probs: Tensor) -> Tensor:
    return -log_probs.amax(-1).expm1()


def margin(log_probs: Tensor) -> Tensor:
    first, second = log_probs.topk(2).values.unbind(-1)
    return second.exp() - first.expm1()


def margin_scores(task: Task, outputs: Tensor) -> Tensor:
    """The `margin` strategy's scores (n,) for outputs (n, width)."""
    with_classes = class_task(task)
    return with_classes.pool_choices(margin(with_classes.choices(outputs)), outputs)


class Random(Strategy):
    """Uniform noise: the baseline."""

    name = "random"
    requires = ANY_TASK

    def needs(self) -> Needs:
        return Needs(outputs=False)

    def reduce(self, signals: Signals) -> Tensor:
        return torch.zeros(len(signals))

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        noise = torch.from_numpy(context.rng.random(len(values)))
        return super().select(noise, count, context)


class Confidence(Strategy):
    requires = (Trait.CLASSES, Trait.DENSE)
    needs_probabilities = True

    @abstractmethod
    def score(self, log_probs: Tensor) -> Tensor:
        """Log-probabilities (n, choices, options) to scores (n, choices)."""

    def reduce(self, signals: Signals) -> Tensor:
        return class_task(signals.task).pool_choices(self.score(signals.choices), signals.outputs)


class DeepGini(Confidence):
    """1 - the sum of squared probabilities.

    Feng et al. 2020, "DeepGini: Prioritizing Massive Tests to Enhance the Robustness of Deep Neural
    Networks".
    """

    name = "deepgini"

    def score(self, log_probs: Tensor) -> Tensor:
        return gini(log_probs)


class Entropy(Confidence):
    """The entropy of the softmax.

    Settles 2009, "Active Learning Literature Survey".
    """

    name = "entropy"

    def score(self, log_probs: Tensor) -> Tensor:
        return entropy(log_probs)


class LeastConfidence(Confidence):
    """1 - the largest probability.

    Lewis and Gale 1994, "A Sequential Algorithm for Training Text Classifiers".
    """

    name = "least-confidence"

    def score(self, log_probs: Tensor) -> Tensor:
        return least_confidence(log_probs)


class Margin(Confidence):
    """1 - the gap between the two largest probabilities.

    Scheffer, Decomain and Wrobel 2001, "Active Hidden Markov Models for Information Extraction".
    """

    name = "margin"

    def score(self, log_probs: Tensor) -> Tensor:
        return margin(log_probs)
