"""Choosing a batch whose members differ: pure functions of feature matrices (n, units).

Each returns its picks in order, and what each pick gained. Among equals the first row wins, so
callers shuffle the rows by seed.
"""

import math

import numpy as np
import torch
from torch import Tensor

from alloop.strategies.geometry import BLOCK, Points

Picks = tuple[list[int], list[float]]


def nearest_squared(points: Tensor, labelled: Tensor) -> Tensor:
    """Each point's squared distance to the labelled set; infinite if there is none."""
    if not len(labelled):
        return points.new_full((len(points),), math.inf)
    return Points(labelled).nearest(points)[0].square()


def coreset(points: Tensor, labelled: Tensor, count: int) -> Picks:
    """Again and again, the point farthest from all that is labelled or chosen."""
    distances, pool = nearest_squared(points, labelled), Points(points)
    picks, gains = [], []
    for _ in range(count):
        picks.append(pick := int(distances.argmax()))
        gains.append(min(float(distances[pick].clamp_min(0)) ** 0.5, 1e30))
        distances = distances.minimum(pool.partial(points[pick, None])[0] + pool.centred[pick].square().sum())
        distances[picks] = -math.inf
    return picks, gains


def badge(points: Tensor, probs: Tensor, count: int, rng: np.random.Generator) -> Picks:
    """k-means++ seeding on the gradients (onehot - p) ⊗ h, which are never formed."""
    errors = (torch.nn.functional.one_hot(probs.argmax(1), probs.shape[1]) - probs).float()
    norms = errors.square().sum(1) * points.square().sum(1)
    distances, pick = torch.full_like(norms, math.inf), int(norms.argmax())
    picks, gains = [], []
    for _ in range(count):
        picks.append(pick)
        gains.append(float(distances[pick] if len(picks) > 1 else norms[pick]))
        products = (errors @ errors[pick]) * (points @ points[pick])
        distances = distances.minimum((norms + norms[pick] - 2 * products).clamp_min(1e-30))
        distances[picks] = 0
        weights = distances.cpu().double().numpy().cumsum()
        pick = int(np.searchsorted(weights, rng.random() * weights[-1], "right"))
    return picks, gains


def spread_out(points: Tensor, count: int, rng: np.random.Generator) -> list[int]:
    """Greedy k-means++: of a few points drawn by squared distance, the one that leaves the least of it.

    scikit-learn's takes most of its time to convert the points to double precision for each pick.
    """
    pool, picks = Points(points), []
    distances, trials = points.new_full((len(points),), math.inf), rng.integers(len(points), size=1)
    for _ in range(count):
        own = pool.centred[trials].square().sum(1, keepdim=True)
        left = (pool.partial(points[trials]) + own).clamp_min_(0).minimum(distances)
        best = int(left.sum(1).argmin())
        picks.append(int(trials[best]))
        distances = left[best]
        totals = distances.cpu().double().numpy().cumsum()
        trials = np.searchsorted(totals, rng.random(2 + int(math.log(count))) * totals[-1])
    return picks


def typiclust(points: Tensor, labelled: Tensor, count: int, rng: np.random.Generator) -> Picks:
    """The densest point of each of the largest clusters that hold no label."""
    from sklearn.cluster import KMeans

    joined = torch.cat([points, labelled])
    everything = joined.cpu().numpy()
    # Clusters of one point have no typical member.
    distinct = len({point.tobytes() for point in everything})
    clusters = max(1, min(len(labelled) + count, distinct // 2))
    means = KMeans(clusters, init=everything[spread_out(joined, clusters, rng)], n_init=1, max_iter=20)
    homes = means.fit_predict(everything)
    covered, homes = np.bincount(homes[len(points) :], minlength=clusters), homes[: len(points)]
    sizes = np.bincount(homes, minlength=clusters)
    picks, gains = [], []
    for cluster in [cluster for cluster in np.lexsort((-sizes, covered)) if sizes[cluster]][:count]:
        members = np.flatnonzero(homes == cluster)
        inside, neighbours = points[members], min(21, len(members))
        parts = inside.split(max(1, BLOCK // len(members)))
        spread = torch.cat(
            [torch.cdist(part, inside).topk(neighbours, largest=False).values.sum(1) for part in parts]
        )
        picks.append(int(members[int(spread.argmin())]))
        gains.append(float(sizes[cluster]))
    return picks, gains


def herd(points: Tensor, distances: Tensor, weights: Tensor, width: float, count: int) -> Picks:
    """Greedily, the point that adds most weighted coverage, under the kernel exp(-distance² / width).

    `points` are unit vectors, at squared `distances` from the labelled set. This holds a kernel of
    all `points`, so callers pass a bounded sample.
    """
    kernel = (points @ points.T).sub_(1).mul_(2 / width).clamp_(-60, 0).exp_().mul_(weights)
    covered = (-distances / width).clamp_min(-60).exp() * weights
    bounds = torch.cat([(part - covered).clamp_min_(0).sum(1) for part in kernel.split(64)])
    picks: list[int] = []
    gains = []
    for _ in range(count):
        # A gain can only shrink, so one that beats every older figure is the largest.
        while True:
            rows = bounds.topk(min(32, len(points) - len(picks))).indices.sort().values
            bounds[rows] = (kernel[rows] - covered).clamp_min_(0).sum(1)
            pick = int(rows[bounds[rows].argmax()])
            if bounds[pick] >= bounds.max():
                break
        picks.append(pick)
        gains.append(float(bounds[pick]))
        covered, bounds[pick] = covered.maximum(kernel[pick]), -1
    return picks, gains


def weighted_sample(weights: Tensor, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """About `size` rows, drawn in proportion to their weights, and new weights that keep sums unbiased."""
    if len(weights) <= size:
        return torch.arange(len(weights), device=weights.device), weights
    weights, factor = weights.clamp_min(1e-20), 1.0
    for _ in range(30):  # the factor at which the capped chances add up to `size`
        factor *= size / float((factor * weights).clamp_max(1).sum())
    chances = (factor * weights).clamp_max(1)
    totals = (chances.double().cumsum(0) + rng.random()).floor()  # systematic sampling: the count is exact
    rows = totals.diff(prepend=totals.new_zeros(1)).nonzero()[:, 0]
    return rows, weights[rows] / chances[rows]


def batchbald(log_probs: Tensor, count: int, rng: np.random.Generator, outcomes: int = 256) -> Picks:
    """Greedily, by the joint mutual information of the batch. `log_probs` are (n, passes, classes).

    The labellings of the batch so far are listed while they number at most `outcomes`, then sampled.
    """
    probs = log_probs.exp().float()
    passes, classes = probs.shape[1:]
    own_entropy = torch.special.entr(probs).sum(2).mean(1)
    # For each labelling: how likely it is, and how likely each pass is given it.
    chances, posteriors = probs.new_ones(1), probs.new_full((1, passes), 1 / passes)
    picks: list[int] = []
    gains = []
    for _ in range(count):
        parts = probs.split(max(1, BLOCK // (len(chances) * classes)))
        added = (
            torch.cat([torch.special.entr(posteriors @ part).sum(2) @ chances for part in parts])
            - own_entropy
        )
        added[picks] = -math.inf
        picks.append(pick := int(added.argmax()))
        gains.append(float(added[pick]))
        joint = (chances[:, None, None] * posteriors[:, None] * probs[pick].T).flatten(0, 1)
        chances = joint.sum(1)
        posteriors = joint / chances[:, None].clamp_min(1e-30)
        kept, chances = weighted_sample(chances, outcomes, rng)
        posteriors = posteriors[kept]
    return picks, gains
