"""How unlike the reference an input's activations are.

The task groups the reference: by predicted class where a label is one class, and otherwise as a whole.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from alloop.errors import SettingsError
from alloop.numerics import precise
from alloop.signals.batch import Signals
from alloop.strategies.base import ANY_TASK, Reduce
from alloop.strategies.bulk import InBulk
from alloop.strategies.context import Context
from alloop.strategies.gaussians import fit_gaussian, fit_mixture
from alloop.strategies.geometry import Points, Rows, narrowed, variances
from alloop.strategies.orders import Ordered, additional, pack
from alloop.strategies.ranking import Selection
from alloop.tasks.base import Trait

GroupScore = Callable[[Rows], Tensor]  # the n activations of one group to scores (n,)
Score = Callable[[Tensor, Tensor], Tensor]  # activations (n, units) and their groups (n,) to scores (n,)

_MANY_CLASSES = 100
_MOST_MIXTURE_BYTES = 2**30
_MOST_KERNELS = 2**21  # values at one time
_LOG_2 = math.log(2)
_BUCKETS = 1000  # of surprise coverage
_UNSEEN = 1e30  # marks a class without reference points, until the other scores are known


class SurpriseAdequacy(Ordered):
    requires: ClassVar[tuple[str, ...]] = ANY_TASK
    sample: float = Field(1.0, gt=0, le=1)  # the share of the reference to use

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Score:
        """Fit each group of the reference on its own."""
        thinned = points[:: 1 + len(points) // 2000]  # only a scale is needed
        variance = float(variances(thinned).mean())
        scores = {
            group: self.fit_group(rows, variance, context)
            for group, rows in Rows.by_group(points, groups).items()
        }
        return partial(_score_by_group, scores)

    def fit_group(self, rows: Rows, variance: float, context: Context) -> GroupScore:
        """`variance` is that of the whole reference, for a group that has none of its own."""
        raise TypeError(f"{type(self).__name__} must define fit or fit_group")

    def prepare(self, context: Context) -> Reduce:
        points = context.reference.activations(self.layers)
        groups = context.reference.groups
        if self.sample < 1:
            kept = context.rng.permutation(len(points))[: math.ceil(self.sample * len(points))]
            points = points[kept]
            groups = groups[kept]
        score = self.fit(points, groups, context)

        def reduce(signals: Signals) -> Tensor:
            return score(signals.activations(self.layers), signals.task.groups(signals.predictions))

        return InBulk(reduce, self.layers)

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        values = _with_unseen_on_top(values)
        if self.order == "total":
            return super().select(values, count, context)
        scores = values.cpu().numpy()
        buckets = np.minimum(_BUCKETS - 1, np.floor(scores / max(scores.max(), 1e-30) * _BUCKETS))
        profiles = pack(buckets[:, None] == np.arange(_BUCKETS))
        return additional(profiles, scores, count, context.tiebreak)


def _score_by_group(scores: dict[int, GroupScore], values: Tensor, groups: Tensor) -> Tensor:
    result = precise(values.new_full((len(values),), 2 * _UNSEEN))
    for group, rows in Rows.by_group(values, groups).items():
        if group in scores:
            result[rows.positions] = scores[group](rows).to(result.dtype)
    return result


def _with_unseen_on_top(values: Tensor) -> Tensor:
    """Inputs of a class that the reference lacks get a score above all others, but of their size."""
    seen = values[values < _UNSEEN]
    top = float(seen.max()) if len(seen) else 0.0
    return values.clamp_max(top + max(1.0, abs(top)))


class Dsa(SurpriseAdequacy):
    """Distance to the predicted class, over the distance from there to any other class.

    Kim, Feldt and Yoo 2019, "Guiding Deep Learning System Testing Using Surprise Adequacy".
    """

    name = "dsa"
    requires = (Trait.ONE_CLASS,)

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Score:
        classes = {group: Points(rows.whole()) for group, rows in Rows.by_group(points, groups).items()}
        # Equal points of two classes are at distance zero; this keeps their ratio large but finite.
        least_gap = 1e-6 * float(variances(points).sum().sqrt()) or 1e-12
        whole = None
        if len(classes) > _MANY_CLASSES:  # searching each other class in turn would take quadratic time
            whole = Points(points)

        def to_other_classes(group: int, queries: Tensor) -> Tensor:
            if whole is not None:
                return whole.nearest(queries, excluded=groups == group)[0].clamp_min(least_gap)
            distances = [own.nearest(queries)[0] for other, own in classes.items() if other != group]
            if not distances:
                return queries.new_ones(len(queries))
            return torch.stack(distances).amin(0).clamp_min(least_gap)

        scores = {
            group: _distance_ratio(own, partial(to_other_classes, group)) for group, own in classes.items()
        }
        return partial(_score_by_group, scores)


def _distance_ratio(own: Points, to_other_classes: Callable[[Tensor], Tensor]) -> GroupScore:
    # A point's gap to the other classes is NaN until it turns out to be some input's nearest.
    gaps = own.centred.new_full((len(own),), math.nan)

    def ratio(values: Rows) -> Tensor:
        distances, nearest = own.nearest(values.whole())
        unknown = nearest[gaps[nearest].isnan()].unique()
        if len(unknown):
            gaps[unknown] = to_other_classes(own.centred[unknown] + own.centre)
        return distances / gaps[nearest]

    return ratio


class Surprise(Dsa):
    """Another name for dsa."""

    name = "surprise"


class Lsa(SurpriseAdequacy):
    """Minus the log of a kernel density fitted on the predicted class.

    Kim, Feldt and Yoo 2019, "Guiding Deep Learning System Testing Using Surprise Adequacy".
    """

    name = "lsa"
    max_features: PositiveInt = 300

    def fit_group(self, rows: Rows, variance: float, context: Context) -> GroupScore:
        columns = _most_varied(rows, self.max_features)
        points = rows.columns(columns)
        gaussian = fit_gaussian(points, variance, correction=1)
        count, size = points.shape
        bandwidth = count ** (-1 / (size + 4))  # Scott's rule
        constant = gaussian.log_norm + size * math.log(bandwidth) + math.log(count)
        # Once centred, single precision holds five digits of the score in half the time. The unit is such
        # that a kernel is 2 to the power of minus a squared distance, which is quicker than e to a power.
        gaussian = gaussian.like(points.float())
        unit = bandwidth * math.sqrt(2 * _LOG_2)
        kernels = gaussian.whiten(points).div_(unit)
        offsets = -torch.linalg.vecdot(kernels, kernels)

        def surprise(values: Rows) -> Tensor:
            whitened = gaussian.whiten(values.columns(columns)).div_(unit)
            parts = whitened.split(max(1, _MOST_KERNELS // count))
            sums = [_log2_sum_exp2(torch.addmm(offsets, part, kernels.T, alpha=2)) for part in parts]
            return constant + _LOG_2 * (precise(whitened).square().sum(1) - precise(torch.cat(sums)))

        return surprise


def _log2_sum_exp2(values: Tensor) -> Tensor:
    """Of each row, in place. Terms that would be subnormal, which is slow, are raised to nearly nothing."""
    top = values.amax(1, keepdim=True)
    return values.sub_(top).clamp_min_(-86).exp2_().sum(1).log2_() + top[:, 0]


class Mdsa(SurpriseAdequacy):
    """The squared Mahalanobis distance to the predicted class.

    Kim et al. 2020, "Reducing DNN Labelling Cost using Surprise Adequacy: An Industrial Case Study
    for Autonomous Driving".
    """

    name = "mdsa"

    def fit_group(self, rows: Rows, variance: float, context: Context) -> GroupScore:
        gaussian = fit_gaussian(rows.map(narrowed), variance)
        return lambda values: gaussian.whiten(values.map(narrowed)).square_().sum(1)


class Mlsa(SurpriseAdequacy):
    """Minus the log-likelihood under a Gaussian mixture fitted on the predicted class.

    Kim and Yoo 2021, "Multimodal Surprise Adequacy Analysis of Inputs for Natural Language Processing
    DNN Models".
    """

    name = "mlsa"
    components: PositiveInt = 3
    max_features: PositiveInt = 300

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Score:
        sizes = groups.cpu().unique(return_counts=True)[1]
        components = int((sizes // 2).clamp(1, self.components).sum())
        # Each component keeps a square matrix of doubles.
        needed_bytes = components * 8 * min(self.max_features, points.shape[1]) ** 2
        if needed_bytes > _MOST_MIXTURE_BYTES:
            raise SettingsError(
                f"{self.label!r} would need {needed_bytes / 2**30:.1f} GB for the mixtures of {len(sizes):,} "
                "classes. Lower its max_features, or choose lsa or mdsa."
            )
        return super().fit(points, groups, context)

    def fit_group(self, rows: Rows, variance: float, context: Context) -> GroupScore:
        from sklearn.cluster import KMeans

        columns = _most_varied(rows, self.max_features)
        points = rows.columns(columns).cpu().double()
        array = points.numpy()
        components = max(1, _distinct_rows(array, 2 * self.components) // 2)
        with warnings.catch_warnings(action="ignore"):  # of points too close to be told apart
            clusters = KMeans(components, random_state=context.rng.integers(2**31)).fit(array).labels_
        # The fewer points there are for each feature, the more the covariances are shrunk.
        shrinkage = min(1.0, max(1e-3, (self.components * len(columns) / max(2, len(points))) ** 2))
        ridge = shrinkage * max(float(variances(points).mean()), 0.01 * variance, 1e-9)
        mixture = fit_mixture(points, torch.from_numpy(clusters), ridge, tolerance=1e-3 * len(columns))

        def surprise(values: Rows) -> Tensor:
            log_joint = mixture.log_joint(values.columns(columns).cpu().double())
            return -log_joint.logsumexp(1).to(precise(values.matrix[:0]))

        return surprise


def _distinct_rows(array: np.ndarray, most: int) -> int:
    """How many there are, counted up to `most`."""
    seen = set()
    for row in array:
        seen.add(tuple(row.tolist()))
        if len(seen) == most:
            break
    return len(seen)


class Mmdsa(Mdsa):
    """The squared Mahalanobis distance to the input's k-means cluster of the reference.

    Kim and Yoo 2021, "Multimodal Surprise Adequacy Analysis of Inputs for Natural Language Processing
    DNN Models".
    """

    name = "mmdsa"

    def fit(self, points: Tensor, groups: Tensor, context: Context) -> Score:
        centres = Points(_cluster_centres(points, context.rng))

        def clusters(values: Tensor) -> Tensor:
            return centres.nearest(values)[1]

        score = super().fit(points, clusters(points), context)
        return lambda values, _: score(values, clusters(values))


def _cluster_centres(points: Tensor, rng: np.random.Generator) -> Tensor:
    """k-means on a 30% sample, with k from 2 to 5 chosen by the silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances, silhouette_score

    sample_size = max(100, int(0.3 * len(points)))
    sample = points[rng.permutation(len(points))[:sample_size]].cpu().numpy()
    judged = sample[:3000]  # the silhouette is quadratic
    distances = pairwise_distances(judged)
    best_silhouette = -math.inf
    centres = sample.mean(0, keepdims=True)
    for k in range(2, _distinct_rows(judged, 6)):
        kmeans = KMeans(k, random_state=rng.integers(2**31)).fit(sample)
        clusters = kmeans.labels_[: len(judged)]
        if len(set(clusters)) < 2:
            continue
        silhouette = silhouette_score(distances, clusters, metric="precomputed")
        if silhouette > best_silhouette:
            best_silhouette = silhouette
            centres = kmeans.cluster_centers_
    return torch.from_numpy(centres).to(points)


def _most_varied(rows: Rows, count: int) -> Tensor:
    """The columns of highest variance."""
    return rows.variances().argsort(descending=True, stable=True)[:count]
