"""Scores from many samples of a model: dropout passes, or the members of a committee.

Log-probabilities are (n, passes, options), or (n, passes, choices, options).
"""

import functools
from collections.abc import Iterable, Iterator
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from alloop.errors import warn
from alloop.numerics import log_softmax, safe_log
from alloop.signals.batch import Needs, Signals, class_task
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies import batches
from alloop.strategies.base import MOST_CANDIDATES, Reduce, Strategy
from alloop.strategies.confidence import entropy
from alloop.strategies.context import Context
from alloop.strategies.idle import warn_if_set
from alloop.strategies.ranking import Selection, by_score
from alloop.tasks.base import Trait

_UNEQUAL = 20  # times the variance of all other outputs


def mean_entropy(log_probs: Tensor) -> Tensor:
    """The entropy of the mean prediction."""
    return entropy(log_softmax(log_probs.logsumexp(1)))


def mutual_information(groups: Iterable[Tensor]) -> Tensor:
    """The entropy of the mean prediction, less the mean entropy. Each group of passes is dropped once it is added."""
    total: Tensor | float = 0.0
    of_each: Tensor | float = 0.0
    passes = 0
    for log_probs in groups:
        probs = log_probs.exp()  # once for both terms, since it takes most of the time
        total = _over_passes(probs).add_(total)
        of_each = _over_passes(-(probs * log_probs).sum(-1)).add_(of_each)
        passes += log_probs.shape[1]
    assert isinstance(total, Tensor)
    of_mean = entropy(log_softmax(safe_log(total)))
    return (of_mean - of_each / passes).clamp_min(0)


def _over_passes(values: Tensor) -> Tensor:
    if values.shape[1] == 1:  # a sum would copy it slowly, into another layout
        return values[:, 0].clone()
    return values.sum(1)


def variation_ratio(votes: Tensor) -> Tensor:
    """The share of votes against the majority. `votes` (..., passes) are the options' numbers."""
    tally = votes.new_zeros(*votes.shape[:-1], int(votes.max()) + 1)
    tally.scatter_add_(-1, votes, torch.ones_like(votes))
    return 1 - tally.amax(-1) / votes.shape[-1]


def variance(samples: Tensor, scales: Tensor | None = None) -> Tensor:
    """The variance over passes, summed over the outputs, of values (n, passes, width) in units of `scales`."""
    if scales is not None:
        samples = samples / scales.to(samples.device)
    return samples.var(1, correction=0).sum(1)


class Sampled(Strategy):
    revision = 2
    requires: ClassVar[tuple[str, ...]] = (Trait.CLASSES, Trait.DENSE)
    passes: int = Field(20, ge=2)

    def needs(self) -> Needs:
        return Needs(passes=self.passes)

    def prepare(self, context: Context) -> Reduce:
        return self._checked(self.reduce)

    def _checked(self, score: Reduce) -> Reduce:
        """It also says if `passes` has no effect."""
        is_first_batch = True

        def reduce(signals: Signals) -> Tensor:
            nonlocal is_first_batch
            if is_first_batch and Trait.DENSE not in signals.task.traits:  # those have no committees
                self._warn_of_committee(self.samples(signals).shape[1])
            is_first_batch = False
            return score(signals)

        return reduce

    def _warn_of_committee(self, members: int) -> None:
        if members != self.passes:
            warn_if_set(self, "passes", f"the samples are a committee's {members} members. Leave it out.")

    def samples(self, signals: Signals) -> Tensor:
        return signals.first_samples(self.passes)

    def choices(self, signals: Signals) -> Iterator[Tensor]:
        """Log-probabilities (n, some passes, choices, options), a group of passes at a time."""
        return map(class_task(signals.task).choices, signals.sample_groups(self.passes))


class Bald(Sampled):
    """How much the dropout passes disagree: the mutual information of label and weights.

    Houlsby et al. 2011, "Bayesian Active Learning for Classification and Preference Learning". With
    dropout: Gal, Islam and Ghahramani 2017, "Deep Bayesian Active Learning with Image Data".
    """

    name = "bald"

    def reduce(self, signals: Signals) -> Tensor:
        return class_task(signals.task).pool_choices(
            mutual_information(self.choices(signals)), signals.outputs
        )


class McEntropy(Sampled):
    """The entropy of the mean over dropout passes.

    Gal, Islam and Ghahramani 2017, "Deep Bayesian Active Learning with Image Data".
    """

    name = "mc-entropy"

    def reduce(self, signals: Signals) -> Tensor:
        sums = (log_probs.logsumexp(1, keepdim=True) for log_probs in self.choices(signals))
        return class_task(signals.task).pool_choices(
            mean_entropy(functools.reduce(torch.logaddexp, sums)), signals.outputs
        )


class VariationRatio(Sampled):
    """The share of dropout passes that vote against the majority.

    Weiss and Tonella 2022, "Simple Techniques Work Surprisingly Well for Neural Network Test
    Prioritization and Active Learning".
    """

    name = "variation-ratio"
    requires = (Trait.ONE_CLASS, Trait.CLASS_SET)

    def reduce(self, signals: Signals) -> Tensor:
        task = class_task(signals.task)
        samples = self.samples(signals)
        predictions = task.predict(samples.flatten(0, 1)).long()
        votes = predictions.view(*samples.shape[:2], -1).transpose(1, 2)  # (n, choices, passes)
        return task.pool_choices(variation_ratio(votes), signals.outputs)


class McVariance(Sampled):
    """Regression: the variance over dropout passes.

    Several outputs are added up, each in units of its standard deviation in the reference.

    Gal and Ghahramani 2016, "Dropout as a Bayesian Approximation: Representing Model Uncertainty in
    Deep Learning".
    """

    name = "mc-variance"
    requires = (Trait.NUMBERS,)

    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(labels=True, optional=True)

    def prepare(self, context: Context) -> Reduce:
        reference = context.reference
        if context.task.width == 1:
            return super().prepare(context)
        if len(reference) < 2:
            return self._checked(self._in_own_units)
        values = reference.targets
        if not len(values):
            values = reference.outputs
        scales = context.task.scales(values)
        return self._checked(lambda signals: variance(self.samples(signals), scales))

    def _in_own_units(self, signals: Signals) -> Tensor:
        by_output = self.samples(signals).var(1, correction=0).mean(0)
        if by_output.max() > _UNEQUAL * (by_output.sum() - by_output.max()):
            name = signals.task.output_names[int(by_output.argmax())]
            warn(
                f"The output {name!r} makes nearly all of the variance, perhaps only by its units. Give the "
                "training set as reference (--reference), and each output counts relative to its spread."
            )
        return self.reduce(signals)

    def reduce(self, signals: Signals) -> Tensor:
        return variance(self.samples(signals))


class PowerBald(Bald):
    """log BALD plus Gumbel noise: a batch drawn in proportion to BALD.

    Kirsch et al. 2023, "Stochastic Batch Acquisition: A Simple Baseline for Deep Active Learning".
    """

    name = "power-bald"

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        noise = torch.from_numpy(context.rng.gumbel(size=len(values)))
        log_scores = values.cpu().double().clamp_min(1e-300).log()
        return super().select(log_scores + noise, count, context)


class BatchBald(Bald):
    """The batch with the most joint information, among the candidates with the highest BALD.

    Kirsch, van Amersfoort and Gal 2019, "BatchBALD: Efficient and Diverse Batch Acquisition for Deep
    Bayesian Active Learning".
    """

    name = "batchbald"
    requires = (Trait.ONE_CLASS,)
    candidates: int = Field(500, ge=1)

    def most_candidates(self) -> int:
        return max(MOST_CANDIDATES, self.candidates)

    def needs(self) -> Needs:
        return Needs(passes=self.passes, shared_masks=True)  # a joint distribution needs one model a pass

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        best = by_score(values.cpu().numpy(), context.tiebreak)[: self.candidates]
        # Computed again, since the samples of the whole pool would be too many to keep.
        log_probs = context.rescan(
            self.needs(), lambda signals: log_softmax(self.samples(signals)).float(), best
        )
        picks, gains = batches.batchbald(log_probs, min(count, len(best)), context.rng)
        return Selection.from_picks(best[picks], gains, values, count, context.tiebreak)
