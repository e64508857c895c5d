"""How unlike the reference an input's activations are, within its predicted class."""

import math
from collections.abc import Callable

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from alloop.signals.batch import Signals, precise
from alloop.strategies.base import ANY_TASK, Context, Layered, Reduce, Selection
from alloop.strategies.geometry import BLOCK, Points, fit_gaussian

Measure = Callable[[Tensor], Tensor]
_UNSEEN = 1e30  # marks a class without reference points, until the other scores are known


class Surprising(Layered):
    sample: float = Field(1.0, gt=0, le=1)  # the share of the reference to use

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Callable[[Tensor, Tensor], Tensor]:
        """Return a function of activations and their groups."""
        spread = float(points.var(0, correction=0).mean())
        fitted = {
            group: self.fit_group(points[groups == group], spread, context)
            for group in groups.unique().tolist()
        }
        return lambda values, their_groups: by_group(fitted, values, their_groups)

    def fit_group(self, points: Tensor, spread: float, context: Context) -> Measure:
        raise TypeError(f"{type(self).__name__} must define fit or fit_group")

    def prepare(self, context: Context) -> Reduce:
        points, groups = context.reference.activations(self.layers), context.reference.groups
        if self.sample < 1:
            kept = context.rng.permutation(len(points))[: math.ceil(self.sample * len(points))]
            points, groups = points[kept], groups[kept]
        measure = self.fit(points, groups, context)

        def reduce(signals: Signals) -> Tensor:
            return measure(signals._activations(self.layers), signals._task.groups(signals.predictions))

        return reduce

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        seen = values[values < _UNSEEN]
        top = float(seen.max()) if len(seen) else 0.0
        return super().select(values.clamp_max(top + max(1.0, abs(top))), count, context)


def by_group(measures: dict[int, Measure], values: Tensor, groups: Tensor) -> Tensor:
    scores = precise(values.new_full((len(values),), 2 * _UNSEEN))
    for group in measures.keys() & groups.tolist():
        members = groups == group
        scores[members] = measures[group](values[members]).to(scores.dtype)
    return scores


class Dsa(Surprising):
    """Distance to the predicted class, over the distance from there to any other class."""

    name = "dsa"

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Callable[[Tensor, Tensor], Tensor]:
        classes = {group: Points(points[groups == group]) for group in groups.unique().tolist()}
        # Equal points of two classes are at distance zero; this keeps their ratio large but finite.
        floor = 1e-6 * float(points.var(0, correction=0).sum().sqrt()) or 1e-12

        def measure(group: int) -> Measure:
            own, others = classes[group], [part for other, part in classes.items() if other != group]
            gaps = own.centred.new_full((len(own),), math.nan if others else 1.0)

            def ratio(values: Tensor) -> Tensor:
                distances, nearest = own.nearest(values)
                new = nearest[gaps[nearest].isnan()].unique()  # only points that are someone's nearest
                if len(new):
                    found = [other.nearest(own.centred[new] + own.centre)[0] for other in others]
                    gaps[new] = torch.stack(found).amin(0).clamp_min(floor)
                return distances / gaps[nearest]

            return ratio

        measures = {group: measure(group) for group in classes}
        return lambda values, their_groups: by_group(measures, values, their_groups)


class Surprise(Dsa):
    """Another name for dsa."""

    name = "surprise"


class Lsa(Surprising):
    """Minus the log of a kernel density fitted on the predicted class."""

    name = "lsa"
    tasks = ANY_TASK
    max_features: PositiveInt = 300

    def fit_group(self, points: Tensor, spread: float, context: Context) -> Measure:
        variances = points.var(0, correction=0)
        columns = variances.argsort(descending=True, stable=True)[: self.max_features]
        gaussian = fit_gaussian(points[:, columns], spread, correction=1)
        count, size = len(points), len(columns)
        bandwidth = count ** (-1 / (size + 4))  # Scott's rule
        kernels = Points(gaussian.whiten(points[:, columns]) / bandwidth)
        constant = gaussian.log_norm + size * math.log(bandwidth) + math.log(count)

        def measure(values: Tensor) -> Tensor:
            whitened = gaussian.whiten(values[:, columns]) / bandwidth
            parts = whitened.split(max(1, BLOCK // count))
            sums = torch.cat([kernels.partial(part).mul_(-0.5).logsumexp(1) for part in parts])
            return constant - sums + 0.5 * (whitened - kernels.centre).square().sum(1)

        return measure
