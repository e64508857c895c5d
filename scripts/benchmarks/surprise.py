"""Surprise and coverage beside dnn-tip. Both sides get a trained network's activations, and set-up counts."""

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
def activations(images: torch.Tensor, depth: int) -> np.ndarray:
    layers = trained()[:depth]
    batches = images.to(memory_format=torch.channels_last).split(128)
    return torch.cat([layers(batch).flatten(1) for batch in batches]).numpy()


@cache
def traces() -> tuple[np.ndarray, ...]:
    """The last pooling layer and the predicted classes, of the reference and of the inputs."""
    reference, inputs = (activations(images, 6) for images in mnist(18_000)[::2])
    classes = (trained()[-1](torch.from_numpy(part)).argmax(1).numpy() for part in (reference, inputs))
    return reference, inputs, *classes


def against(name: str, theirs: object, count: int) -> None:
    reference, inputs, *_ = traces()
    ours, other = contest(
        {
            "alloop": lambda: alloop.prioritize(trained()[-1], inputs, name, reference=reference).scores,
            f"dnn-tip, {count:,} inputs": theirs,
        }
    ).values()
    ratio = other.seconds / count * len(inputs) / ours.seconds
    finite = np.isfinite(other.result)
    gap = np.abs(ours.result[:count] / other.result - 1)[finite].max()
    require(
        gap < 1e-2, f"{ratio:.1f} times as fast; relative gap {gap:.0e} over {finite.sum():,} finite scores"
    )


def dsa() -> None:
    """10,000 inputs against 18,000 x 1,600. dnn-tip scores 100, as its time is proportional to them."""
    reference, inputs, groups, predicted = traces()
    against(
        "dsa", lambda: tip.DSA(reference, groups)(inputs[:100], predicted[:100], num_threads=THREADS), 100
    )


def lsa() -> None:
    """10,000 inputs against 18,000 x 1,600, by class, on 300 features."""
    reference, inputs, groups, predicted = traces()

    def theirs() -> np.ndarray:
        with redirect_stdout(None):
            by_class = tip.MultiModalSA.build_by_class(reference, groups, lambda values, _: tip.LSA(values))
        return by_class(inputs, predicted, num_threads=THREADS)

    against("lsa", theirs, len(inputs))


def coverage() -> None:
    """NAC at 0.75 in additional order: 10,000 inputs, the 7,744 neurons of the second convolution."""
    inputs = activations(mnist(18_000)[2], 5)
    head = nn.Linear(inputs.shape[1], 10)

    def theirs() -> np.ndarray:
        return np.fromiter(prioritizers.cam(*neuron_coverage.NAC(0.75)([inputs])), int)

    name = "nac(threshold=0.75, order=additional)"
    ours, other = contest(
        {"alloop": lambda: alloop.prioritize(head, inputs, name).order, "dnn-tip": theirs}
    ).values()
    # Ties are broken differently, so the orders are compared by what they cover.
    covered = [np.logical_or.accumulate(inputs[run.result[:500]] > 0.75).sum(1) for run in (ours, other)]
    gap = np.abs(covered[0] / covered[1] - 1).max()
    require(
        gap < 0.01, f"{other.seconds / ours.seconds:.1f} times as fast; coverage differs by at most {gap:.2%}"
    )
