"""Surprise and coverage beside dnn-tip, in processor seconds on one thread. Set-up counts.

Both sides get a trained network's activations and what it predicted, as arrays. A third side gives
`alloop.prioritize` the activations alone, so that it also checks them, copies them and runs a last layer.
"""

import itertools
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial

import numpy as np
import torch
from digits import mnist, trained
from dnn_tip import neuron_coverage, prioritizers
from dnn_tip import surprise as tip
from measure import contest, on_one_thread, require
from scipy import linalg, special
from sklearn.metrics.pairwise import euclidean_distances
from torch import nn

import alloop
from alloop.signals.recorded import Recorded
from alloop.signals.reference import ReferenceSet
from alloop.strategies.prioritize import Ranking, rank
from alloop.strategies.registry import resolve
from alloop.tasks.classification import Classification

LSA_TOLERANCE = 0.005  # of scores that span over a thousand


@torch.no_grad()
def activations(images: torch.Tensor, *layers: int) -> np.ndarray:
    rows = []
    for batch in images.to(memory_format=torch.channels_last).split(128):
        outputs = list(itertools.accumulate(trained(), lambda x, layer: layer(x), initial=batch))[1:]
        rows.append(torch.cat([outputs[layer].flatten(1) for layer in layers], 1))
    return torch.cat(rows).numpy()


@torch.no_grad()
def saved(values: np.ndarray) -> Recorded:
    """With the network's outputs, as `alloop prioritize --activations` holds them once they are read."""
    outputs = trained()[-1](torch.from_numpy(values[:, -1600:]))
    return Recorded(Classification(tuple(range(10))), outputs.numpy(), values)


@cache
def traces(size: int) -> tuple[Recorded, Recorded]:
    """The last pooling layer, of the reference and of the inputs."""
    reference, inputs = (saved(activations(images, 5)) for images in mnist(size)[::2])
    return reference, inputs


def arrays(size: int, count: int | None = None) -> tuple[np.ndarray, ...]:
    """The activations and predicted classes of the reference, and then those of the first inputs."""
    reference, inputs = traces(size)
    known = reference.activations, reference.outputs.argmax(1)
    return *known, inputs.activations[:count], inputs.outputs[:count].argmax(1)


def our_sides(
    name: str, head: nn.Module, inputs: Recorded, reference: Recorded | None = None
) -> dict[str, Callable[[], Ranking]]:
    known = None
    known_set = None
    if reference is not None:
        known = reference.activations
        known_set = ReferenceSet(reference, np.arange(len(known)), None)
    return {
        "alloop": lambda: rank(resolve(name), inputs, len(inputs.outputs), known_set, 0),
        "alloop, with the last layer": lambda: alloop.prioritize(
            head, inputs.activations, name, reference=known
        ),
    }


def surprise_sides(name: str, size: int) -> dict[str, Callable[[], Ranking]]:
    reference, inputs = traces(size)
    return our_sides(name, trained()[-1], inputs, reference)


def race(
    ours: dict[str, Callable[[], Ranking]], theirs: Callable[[], np.ndarray], share: float = 1
) -> tuple[list[Ranking], np.ndarray]:
    """The sides' results. dnn-tip does only this `share` of the work."""
    *runs, other = contest({**ours, "dnn-tip": theirs}, run=on_one_thread).values()
    ratios = " and ".join(f"{other.seconds / share / run.seconds:.1f}" for run in runs)
    print(f"  {ratios} times as fast", flush=True)
    return [run.result for run in runs], other.result


def dsa() -> None:
    """10,000 inputs against 18,000 x 1,600. dnn-tip scores 100, as its time is proportional to them."""
    known, groups, *new = arrays(18_000, 100)
    ours, theirs = race(
        surprise_sides("dsa", 18_000), lambda: tip.DSA(known, groups)(*new, num_threads=1), share=0.01
    )
    gap = max(np.abs(ranking.scores[:100] / theirs - 1).max() for ranking in ours)
    require(gap < 1e-4, f"the largest relative gap is {gap:.0e}")


def dsa_alone() -> None:
    """The same without dnn-tip, which needs 7 GB. The first 1,000 scores are checked in double precision."""
    runs = contest(surprise_sides("dsa", 18_000), run=on_one_thread).values()
    known, groups, inputs, predicted = arrays(18_000, 1000)
    known = known.astype(float)
    distances = euclidean_distances(inputs.astype(float), known)
    distances[predicted[:, None] != groups] = np.inf
    onward = euclidean_distances(known[distances.argmin(1)], known)
    onward[predicted[:, None] == groups] = np.inf
    exact = distances.min(1) / onward.min(1)
    gap = max(np.abs(run.result.scores[:1000] / exact - 1).max() for run in runs)
    require(gap < 1e-4, f"the largest relative gap is {gap:.0e}")


def lsa() -> None:
    """10,000 inputs against the same 18,000, and against all 60,000; by class, on 300 features."""

    def theirs(known: np.ndarray, groups: np.ndarray, *new: np.ndarray) -> np.ndarray:
        with redirect_stdout(None):
            by_class = tip.MultiModalSA.build_by_class(known, groups, lambda values, _: tip.LSA(values))
        return by_class(*new)

    for size in (18_000, 60_000):
        print(f"  a reference of {size:,}")
        ours, other = race(surprise_sides("lsa", size), partial(theirs, *arrays(size)))
        exact, largest_kernels = exact_lsa(*arrays(size))
        gap = np.abs([ranking.scores - exact for ranking in ours]).max()
        require(gap < LSA_TOLERANCE, f"alloop is within {gap:.0e} of the exact score on all {len(exact):,}")
        wrong = ~(np.abs(other - exact) < LSA_TOLERANCE)
        unexplained = wrong & (largest_kernels >= np.finfo(float).smallest_normal)
        require(
            not unexplained.any(),
            f"dnn-tip is off on {wrong.sum()}, {np.isinf(other).sum()} of them infinite; "
            f"on all but {unexplained.sum()}, every kernel underflows",
        )


def exact_lsa(
    reference: np.ndarray, groups: np.ndarray, inputs: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores in double precision and log space, and each input's largest kernel before it is normalised."""
    scores = np.empty(len(inputs))
    largest_kernels = np.empty(len(inputs))
    for group in np.unique(predicted):
        known = reference[groups == group].astype(float)
        columns = np.argsort(known.var(0))[-300:]
        known = known[:, columns]
        members = predicted == group
        count, size = known.shape
        covariance = np.cov(known.T) * count ** (-2 / (size + 4))  # Scott's rule
        precision = linalg.inv(covariance)
        centre = known.mean(0)
        known -= centre
        new = inputs[members][:, columns] - centre
        exponents = new @ precision @ known.T
        exponents -= 0.5 * (new @ precision * new).sum(1)[:, None]
        exponents -= 0.5 * (known @ precision * known).sum(1)
        log_norm = np.log(count) + 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
        scores[members] = log_norm - special.logsumexp(exponents, 1)
        largest_kernels[members] = np.exp(exponents.max(1))
    return scores, largest_kernels


def coverage() -> None:
    """NAC in additional order: 10,000 inputs, and the 36,384 neurons and two thresholds of the published study."""
    inputs = activations(mnist(18_000)[2], 1, 2, 4, 5)
    for threshold in (0, 0.75):
        _coverage(inputs, threshold)


def _coverage(inputs: np.ndarray, threshold: float) -> None:
    name = f"nac(threshold={threshold}, order=additional)"

    def theirs() -> np.ndarray:
        return np.fromiter(prioritizers.cam(*neuron_coverage.NAC(threshold)([inputs])), int)

    def covered(order: np.ndarray) -> np.ndarray:
        return np.logical_or.accumulate(inputs[order[:500]] > threshold).sum(1)

    print(f"  a threshold of {threshold}")
    ours, other = race(our_sides(name, nn.Linear(inputs.shape[1], 10), saved(inputs)), theirs)
    # Ties are broken differently, so the orders are compared by what they cover.
    gap = max(np.abs(covered(ranking.order) / covered(other) - 1).max() for ranking in ours)
    require(gap < 0.01, f"coverage differs by at most {gap:.2%}")
