"""BALD beside baal, which gets its caching module, no copies of the batch and no loader processes.

Run by itself, as `python scripts/benchmarks/sampling.py [IMAGES]`, it compares processor time on one thread.
"""

import logging
import statistics
import sys
import time

import numpy as np
import structlog
import torch
from baal.active.heuristics import BALD
from baal.bayesian.caching_utils import MCCachingModule
from baal.bayesian.dropout import MCDropoutModule
from baal.modelwrapper import ModelWrapper, TrainingArgs
from digits import mnist, trained
from measure import contest, require
from scipy.stats import spearmanr
from torch import nn
from torch.utils.data import TensorDataset

import alloop
from alloop.models.networks import CNN

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))


def wrapped(module: nn.Module, batch_size: int, **arguments: object) -> ModelWrapper:
    options = TrainingArgs(
        batch_size=batch_size, workers=0, use_cuda=False, replicate_in_memory=False, **arguments
    )
    return ModelWrapper(module, options)


def sampled(module: nn.Module, images: TensorDataset, passes: int) -> np.ndarray:
    with MCDropoutModule(module) as dropping, MCCachingModule(dropping) as caching:
        return wrapped(caching, 128).predict_on_dataset(images, passes, verbose=False)


def scoring() -> None:
    """10,000 images; BALD with 50 passes."""
    module, (*_, X, y) = trained(), mnist(10_000)

    @torch.inference_mode()
    def plain() -> np.ndarray:
        return torch.cat([module(batch) for batch in X.split(128)]).double().softmax(1).numpy()

    cnn = CNN((1, 28, 28), 10).eval()
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(module.parameters()), cnn.parameters())
    forward, theirs, *ours = contest(
        {
            "one plain forward pass": plain,
            "baal bald": lambda: BALD().get_uncertainties(sampled(module, TensorDataset(X, y), 50)),
            **{
                f"alloop {name}, {whose}": lambda m=model, name=name: alloop.prioritize(m, X, name).scores
                for whose, model in (("cnn", cnn), ("the plain module", module))
                for name in ("deepgini", "bald(passes=50)")
            },
        },
        repeats=5,
    ).values()
    for gini, bald in (ours[:2], ours[2:]):
        gap, ratio = (
            np.abs(gini.result - 1 + (forward.result**2).sum(1)).max(),
            forward.seconds / gini.seconds,
        )
        require(gap < 1e-4, f"deepgini is {ratio:.2f} times as fast as the plain pass; gap {gap:.0e}")
        agreement = spearmanr(bald.result, theirs.result).statistic  # the masks are random, so scores differ
        require(
            agreement > 0.9,
            f"bald is {theirs.seconds / bald.seconds:.1f} times as fast as baal, and costs "
            f"{bald.seconds / forward.seconds:.2f} plain passes; rank correlation {agreement:.3f}",
        )


def processor_time(count: int) -> None:
    """BALD with 50 passes. Unlike the clock's time, this changes little when the machine is busy."""
    module = trained()
    images, labels = (part[:count] for part in mnist(10_000)[:2])
    seconds = []
    for _ in range(5):
        start = time.process_time()
        ours = alloop.prioritize(module, images, "bald(passes=50)").scores
        seconds.append(time.process_time() - start)
    our_seconds = statistics.median(seconds)
    start = time.process_time()
    theirs = BALD().get_uncertainties(sampled(module, TensorDataset(images, labels), 50))
    their_seconds = time.process_time() - start
    agreement = spearmanr(ours, theirs).statistic
    require(
        agreement > 0.9,
        f"{len(images):,} images: alloop {our_seconds:.2f} s (median of 5), baal {their_seconds:.1f} s, "
        f"{their_seconds / our_seconds:.1f} times as fast; rank correlation {agreement:.3f}",
    )


if __name__ == "__main__":
    processor_time(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
