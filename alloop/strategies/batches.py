"""Choosing a batch whose members differ: pure functions of feature matrices (n, units).

Each returns its picks in order, and what each pick gained. Among equals the first row wins, so
callers shuffle the rows by seed.
"""

import math

import numpy as np
import torch
from torch import Tensor

from alloop.signals.batch import RowBuffer
from alloop.strategies.geometry import BLOCK, Points

Picks = tuple[list[int], list[float]]

_NEIGHBOURS = 20  # by whose distances TypiClust judges density
_RECENTRING_STEPS = 5
_ROUNDING = 1e-6


def nearest_squared(points: Tensor, labelled: Tensor) -> Tensor:
    """Each point's squared distance to the labelled set; infinite if there is none."""
    if not len(labelled):
        return points.new_full((len(points),), math.inf)
    distances, _ = Points(labelled).nearest(points)
    return distances.square()


def coreset(points: Tensor, labelled: Tensor, count: int) -> Picks:
    """Again and again, the point farthest from all that is labelled or chosen."""
    distances = nearest_squared(points, labelled)
    pool = Points(points)
    picks = []
    gains = []
    for _ in range(count):
        pick = int(distances.argmax())
        picks.append(pick)
        gains.append(min(float(distances[pick].clamp_min(0)) ** 0.5, 1e30))
        to_pick = pool.relative_distances(points[pick, None])[0] + pool.centred[pick].square().sum()
        distances = distances.minimum(to_pick)
        distances[picks] = -math.inf
    return picks, gains


def largest_cluster(points: Tensor, labelled: Tensor, count: int) -> Picks:
    """Again and again, the farthest point of the cluster whose squared distances add up to most.

    A cluster holds the points that are nearest to one labelled or chosen point. With none, the first is chosen.
    """
    if not len(labelled):
        picks, gains = largest_cluster(points, points[:1], count)
        picks = [0, *(pick for pick in picks if pick != 0)]
        return picks[:count], gains
    distances, clusters = Points(labelled).nearest(points)
    distances = distances.square()
    pool = Points(points)
    is_open = torch.ones_like(clusters, dtype=torch.bool)
    picks = []
    gains = []
    for number in range(count):
        sizes = torch.from_numpy(np.bincount(clusters.cpu(), distances.cpu()))
        in_largest = clusters == int(sizes.argmax())
        pick = int((distances * in_largest).where(is_open, -1).argmax())
        picks.append(pick)
        gains.append(float(sizes.max()))
        to_pick = pool.relative_distances(points[pick, None])[0] + pool.centred[pick].square().sum()
        to_pick[pick] = 0
        is_open[pick] = False
        clusters[to_pick < distances] = len(labelled) + number
        distances = distances.minimum(to_pick.clamp_min(0))
    return picks, gains


def badge(points: Tensor, errors: Tensor, count: int, rng: np.random.Generator) -> Picks:
    """k-means++ seeding on the gradients errors ⊗ points, which are never formed.

    `errors` (n, classes) are the predictions, as 0 or 1, less the probabilities.
    """
    norms = errors.square().sum(1) * points.square().sum(1)
    distances = torch.full_like(norms, math.inf)
    pick = int(norms.argmax())
    gain = norms[pick]
    picks = []
    gains = []
    for _ in range(count):
        picks.append(pick)
        gains.append(float(gain))
        products = (errors @ errors[pick]) * (points @ points[pick])
        distances = distances.minimum((norms + norms[pick] - 2 * products).clamp_min(1e-30))
        distances[picks] = 0
        totals = _running_totals(distances)
        drawn = np.searchsorted(totals, rng.random() * totals[-1], "right")
        pick = min(int(drawn), len(points) - 1)  # past the end once every point is picked
        gain = distances[pick]
    return picks, gains


def kmeans_seeds(points: Tensor, count: int, rng: np.random.Generator) -> list[int]:
    """Greedy k-means++: of a few points drawn by squared distance, the one that leaves the least of it.

    scikit-learn's takes most of its time to convert the points to double precision for each pick.
    """
    pool = Points(points)
    distances = points.new_full((len(points),), math.inf)
    trials = rng.integers(len(points), size=1)
    picks = []
    for _ in range(count):
        norms = pool.centred[trials].square().sum(1, keepdim=True)
        remaining = (pool.relative_distances(points[trials]) + norms).clamp_min_(0).minimum(distances)
        best = int(remaining.sum(1).argmin())
        picks.append(int(trials[best]))
        distances = remaining[best]
        totals = _running_totals(distances)
        trials = np.searchsorted(totals, rng.random(2 + int(math.log(count))) * totals[-1])
    return picks


def _running_totals(weights: Tensor) -> np.ndarray:
    return weights.cpu().double().numpy().cumsum()


def typiclust(points: Tensor, labelled: Tensor, count: int, rng: np.random.Generator) -> Picks:
    """The densest point of each of the largest clusters that hold no label."""
    clusters, cluster_count = _cluster(torch.cat([points, labelled]), len(labelled) + count, rng)
    label_counts = np.bincount(clusters[len(points) :], minlength=cluster_count)
    clusters = clusters[: len(points)]
    sizes = np.bincount(clusters, minlength=cluster_count)
    by_priority = np.lexsort((-sizes, label_counts))
    picks = []
    gains = []
    for cluster in by_priority[sizes[by_priority] > 0][:count]:
        members = np.flatnonzero(clusters == cluster)
        picks.append(int(members[_densest(points[members])]))
        gains.append(float(sizes[cluster]))
    return picks, gains


def _cluster(points: Tensor, most: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Each point's k-means cluster, and the number of clusters."""
    from sklearn.cluster import KMeans

    array = points.cpu().numpy()
    distinct = len({point.tobytes() for point in array})
    count = max(1, min(most, distinct // 2))  # a cluster of one point has no typical member
    kmeans = KMeans(count, init=array[kmeans_seeds(points, count, rng)], n_init=1, max_iter=20)
    return kmeans.fit_predict(array), count


def _densest(points: Tensor) -> int:
    nearest = min(_NEIGHBOURS + 1, len(points))  # a point is its own nearest
    parts = points.split(max(1, BLOCK // len(points)))
    sums = [torch.cdist(part, points).topk(nearest, largest=False).values.sum(1) for part in parts]
    return int(torch.cat(sums).argmin())


def herd(points: Tensor, distances: Tensor, weights: Tensor, width: float, count: int) -> Picks:
    """Greedily, the point that adds most weighted coverage, under the kernel exp(-distance² / width).

    `points` are unit vectors, at squared `distances` from the labelled set. This holds a kernel of
    all `points`, so callers pass a bounded sample.
    """
    # Exponents stop at -60, since subnormal numbers are slow.
    kernel = (points @ points.T).sub_(1).mul_(2 / width).clamp_(-60, 0).exp_().mul_(weights)
    covered = (-distances / width).clamp_min(-60).exp() * weights
    bounds = torch.cat([(part - covered).clamp_min_(0).sum(1) for part in kernel.split(64)])
    picks: list[int] = []
    gains = []
    for _ in range(count):
        # Lazy greedy: a gain can only shrink, so one that beats every older figure is the largest.
        while True:
            rows = bounds.topk(min(32, len(points) - len(picks))).indices.sort().values
            bounds[rows] = (kernel[rows] - covered).clamp_min_(0).sum(1)
            pick = int(rows[bounds[rows].argmax()])
            if bounds[pick] >= bounds.max():
                break
        picks.append(pick)
        gains.append(float(bounds[pick]))
        covered = covered.maximum(kernel[pick])
        bounds[pick] = -1
    return picks, gains


def recentred(points: Tensor, distances: Tensor, weights: Tensor, picks: list[int]) -> list[int]:
    """Each pick, moved to the middle of the points that are nearer to it than to another pick or a label.

    These are the alternating steps of weighted k-medoids on squared distances, with the labels held fixed.
    `points` are unit vectors, at squared `distances` from the labelled set. No kernel is held.
    """
    medoids = np.array(picks)
    for _ in range(_RECENTRING_STEPS):
        to_medoid, clusters = Points(points[medoids]).nearest(points)
        is_member = (to_medoid.square() < distances).cpu().numpy()
        moved = _medoids(points.cpu(), weights.cpu(), clusters.cpu().numpy(), is_member, medoids)
        if np.array_equal(moved, medoids):
            break
        medoids = moved
    return medoids.tolist()


def _medoids(
    points: Tensor, weights: Tensor, clusters: np.ndarray, is_member: np.ndarray, medoids: np.ndarray
) -> np.ndarray:
    """Of each cluster, the member nearest to its weighted mean. The present medoid wins a tie."""
    # A medoid stays in its own cluster even if it is a copy of another, so that none is picked twice.
    clusters[medoids] = np.arange(len(medoids))
    is_member[medoids] = True
    members = np.flatnonzero(is_member)
    members = members[np.argsort(clusters[members], kind="stable")]
    ends = np.bincount(clusters[members]).cumsum()
    moved = medoids.copy()
    for cluster, rows in enumerate(np.split(members, ends[:-1])):
        closeness = points[rows] @ (weights[rows] @ points[rows])
        present = closeness[rows == medoids[cluster]]
        if closeness.max() > present * (1 + _ROUNDING):
            moved[cluster] = rows[int(closeness.argmax())]
    return moved


def weighted_sample(weights: Tensor, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """About `size` rows, drawn in proportion to their weights, and new weights that keep sums unbiased."""
    if len(weights) <= size:
        return torch.arange(len(weights), device=weights.device), weights
    weights = weights.clamp_min(1e-20)
    factor = 1.0
    for _ in range(30):  # find the factor at which the capped chances add up to `size`
        factor *= size / float((factor * weights).clamp_max(1).sum())
    chances = (factor * weights).clamp_max(1)
    totals = np.floor(_running_totals(chances) + rng.random())  # systematic sampling: the count is exact
    rows = torch.from_numpy(np.flatnonzero(np.diff(totals, prepend=0))).to(weights.device)
    return rows, weights[rows] / chances[rows]


def batchbald(log_probs: Tensor, count: int, rng: np.random.Generator, outcomes: int = 256) -> Picks:
    """Greedily, by the joint mutual information of the batch. `log_probs` are (n, passes, classes).

    The labellings of the batch so far are listed while they number at most `outcomes`, then sampled.
    """
    probs = log_probs.exp().float()
    passes, classes = probs.shape[1:]
    own_entropy = _mean_entropies(probs, torch.eye(passes).to(probs), probs.new_full((passes,), 1 / passes))
    chances = probs.new_ones(1)  # of each labelling
    posteriors = probs.new_full((1, passes), 1 / passes)  # of each pass, given each labelling
    picks: list[int] = []
    gains = []
    for _ in range(count):
        information = _mean_entropies(probs, posteriors, chances) - own_entropy
        information[picks] = -math.inf
        pick = int(information.argmax())
        picks.append(pick)
        gains.append(float(information[pick]))
        # Each labelling branches into one for each class of the pick.
        kept, chances = weighted_sample(
            (chances[:, None] * posteriors @ probs[pick]).flatten(), outcomes, rng
        )
        joint = posteriors[kept // classes] * probs[pick].T[kept % classes]
        posteriors = joint / joint.sum(1, keepdim=True).clamp_min(1e-30)
    return picks, gains


def _mean_entropies(probs: Tensor, mixtures: Tensor, chances: Tensor) -> Tensor:
    """(n,) the entropy of each input's prediction under k mixtures (k, passes), averaged by their chances (k,)."""
    entropies = RowBuffer(len(probs))
    for part in probs.split(max(1, BLOCK // (len(mixtures) * probs.shape[2]))):
        entropies.extend(torch.special.entr(mixtures @ part).sum(2) @ chances)
    return entropies.values
