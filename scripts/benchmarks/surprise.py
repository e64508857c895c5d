"""Surprise and coverage beside dnn-tip. Both sides get a trained network's activations, and set-up counts."""

import itertools
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache

import numpy as np
import torch
from digits import mnist, trained
from dnn_tip import neuron_coverage, prioritizers
from dnn_tip import surprise as tip
from measure import THREADS, contest, require
from torch import nn

import alloop


@torch.no_grad()
def activations(images: torch.Tensor, *layers: int) -> np.ndarray:
    rows = []
    for batch in images.to(memory_format=torch.channels_last).split(128):
        outputs = list(itertools.accumulate(trained(), lambda x, layer: layer(x), initial=batch))[1:]
        rows.append(torch.cat([outputs[layer].flatten(1) for layer in layers], 1))
    return torch.cat(rows).numpy()


@cache
def traces(size: int) -> tuple[np.ndarray, ...]:
    """The last pooling layer and the predicted classes, of the reference and of the inputs."""
    reference, inputs = (activations(images, 5) for images in mnist(size)[::2])
    classes = (trained()[-1](torch.from_numpy(part)).argmax(1).numpy() for part in (reference, inputs))
    return reference, inputs, *classes


def against(name: str, size: int, theirs: Callable[..., np.ndarray], count: int) -> None:
    reference, inputs, groups, predicted = traces(size)
    ours, other = contest(
        {
            f"alloop, a reference of {size:,}": lambda: (
                alloop.prioritize(trained()[-1], inputs, name, reference=reference).scores
            ),
            f"dnn-tip, {count:,} inputs": lambda: theirs(
                reference, groups, inputs[:count], predicted[:count]
            ),
        }
    ).values()
    ratio = other.seconds / count * len(inputs) / ours.seconds
    sound = other.result < 700  # beyond that, dnn-tip's density underflows
    gaps = (np.abs(ours.result[:count] - other.result) / np.maximum(1, np.abs(other.result)))[sound]
    require(
        np.quantile(gaps, 0.99) < 1e-3,
        f"{ratio:.1f} times as fast; over {sound.sum():,} scores the largest gap is {gaps.max():.0e}",
    )


def dsa() -> None:
    """10,000 inputs against 18,000 x 1,600. dnn-tip scores 100, as its time is proportional to them."""
    against("dsa", 18_000, lambda known, groups, *new: tip.DSA(known, groups)(*new, num_threads=THREADS), 100)


def lsa() -> None:
    """10,000 inputs against the same 18,000, and against all 60,000; by class, on 300 features."""

    def theirs(known: np.ndarray, groups: np.ndarray, *new: np.ndarray) -> np.ndarray:
        with redirect_stdout(None):
            by_class = tip.MultiModalSA.build_by_class(known, groups, lambda values, _: tip.LSA(values))
        return by_class(*new, num_threads=THREADS)

    for size in (18_000, 60_000):
        against("lsa", size, theirs, 10_000)


def coverage() -> None:
    """NAC in additional order: 10,000 inputs, and the 36,384 neurons and two thresholds of the published study."""
    inputs = activations(mnist(18_000)[2], 1, 2, 4, 5)
    for threshold in (0, 0.75):
        _coverage(inputs, threshold)


def _coverage(inputs: np.ndarray, threshold: float) -> None:
    head, name = nn.Linear(inputs.shape[1], 10), f"nac(threshold={threshold}, order=additional)"

    def theirs() -> np.ndarray:
        return np.fromiter(prioritizers.cam(*neuron_coverage.NAC(threshold)([inputs])), int)

    ours, other = contest(
        {f"alloop, {threshold}": lambda: alloop.prioritize(head, inputs, name).order, "dnn-tip": theirs}
    ).values()
    # Ties are broken differently, so the orders are compared by what they cover.
    covered = [np.logical_or.accumulate(inputs[run.result[:500]] > threshold).sum(1) for run in (ours, other)]
    gap = np.abs(covered[0] / covered[1] - 1).max()
    require(
        gap < 0.01, f"{other.seconds / ours.seconds:.1f} times as fast; coverage differs by at most {gap:.2%}"
    )
