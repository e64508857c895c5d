"""A whole BALD experiment beside baal's, and the time that each takes to the same accuracy.

Each side has one thread and is timed in processor seconds, which change little when the machine is busy.
Run by itself, as `python scripts/benchmarks/experiment.py [SEEDS]`, it needs no peer but baal.
"""

import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from baal import ActiveLearningDataset
from baal.active import ActiveLearningLoop
from baal.active.heuristics import BALD
from digits import mnist, network
from masks import paired
from measure import apart
from sampling import sampled, wrapped
from torch import nn
from torch.utils.data import TensorDataset

import alloop
from alloop.studies.curves import labels_to_reach

POOL = 10_000
QUERY = 50
ROUNDS = 10
PASSES = 20
EPOCHS = 15
RATE = 2e-3
LEVELS = (0.85, 0.90, 0.93, 0.95)


class Curve(NamedTuple):
    accuracies: np.ndarray  # (..., rounds)
    seconds: np.ndarray  # (..., rounds) from the start until that round's model was measured


def first_rows(seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(POOL)[:QUERY].tolist()


def with_alloop(seed: int) -> Curve:
    """Its times also hold choosing the next query, which counts against it."""
    X, y, X_test, y_test = mnist(POOL)
    start = time.process_time()
    data = alloop.Data(X, y, test=(X_test, y_test), known={row: y[row] for row in first_rows(seed)})
    training = {"epochs": EPOCHS, "min_steps": 1, "batch_size": 32, "lr": RATE, "schedule": "constant"}
    loop = alloop.Loop(
        data,
        network,
        f"bald(passes={PASSES})",
        initial=QUERY,
        query_size=QUERY,
        budget=QUERY * ROUNDS,
        seed=seed,
        training=training,
        trainer={"accelerator": "cpu"},
    )
    seconds = []
    while items := loop.ask():
        seconds.append(time.process_time() - start)
        loop.tell({item.id: int(y[item.id]) for item in items})
    seconds.append(time.process_time() - start)
    return Curve(loop.run().accuracy.to_numpy(), np.array(seconds))


def with_baal(seed: int) -> Curve:
    X, y, X_test, y_test = mnist(POOL)
    start = time.process_time()
    torch.manual_seed(seed)
    labelled = ActiveLearningDataset(TensorDataset(X, y))
    labelled.label(first_rows(seed))
    accuracies = []
    seconds = []
    for number in range(1, ROUNDS + 1):
        module = network()
        optimizer = torch.optim.AdamW(module.parameters(), RATE, weight_decay=0, fused=True)
        fitting = {"optimizer": optimizer, "criterion": nn.CrossEntropyLoss(), "epoch": EPOCHS}
        wrapped(module, 32, **fitting).train_on_dataset(labelled)
        outputs = wrapped(module, 128).predict_on_dataset(TensorDataset(X_test), 1, verbose=False)
        accuracies.append((outputs[..., 0].argmax(1) == y_test.numpy()).mean())
        seconds.append(time.process_time() - start)
        if number < ROUNDS:
            ActiveLearningLoop(labelled, partial(sampled, module), BALD(), QUERY, passes=PASSES).step()
    return Curve(np.array(accuracies), np.array(seconds))


def seconds_to_reach(curves: Curve, level: float) -> float:
    """Where the mean over seeds first gets to `level`, between rounds if need be."""
    by_time = pd.Series(curves.accuracies.mean(0), curves.seconds.mean(0))
    return labels_to_reach(by_time, level)


def experiment(seeds: int = 5) -> None:
    """Ten rounds of 50 labels from 10,000 images; 20 passes; the same first labels, optimizer and steps."""
    mnist(POOL)
    runs: dict[str, list[Curve]] = {"alloop": [], "baal": []}
    for seed in range(seeds):
        for name, side in (("alloop", with_alloop), ("baal", with_baal)):
            run = apart(partial(side, seed), threads=1)
            runs[name].append(run.result)
            accuracies = " ".join(f"{accuracy:.3f}" for accuracy in run.result.accuracies)
            print(
                f"  seed {seed} {name:7}{run.result.seconds[-1]:5.0f} s {run.megabytes:5.0f} MB  {accuracies}",
                flush=True,
            )
    ours, theirs = (Curve(*map(np.array, zip(*curves, strict=True))) for curves in runs.values())
    gains = 100 * (ours.accuracies - theirs.accuracies)
    print(
        f"  alloop less baal, in points: {paired(gains.mean(1))} over the curve, {paired(gains[:, -1])} at its end"
    )
    print(f"  all rounds: {theirs.seconds[:, -1].sum() / ours.seconds[:, -1].sum():.1f} times as fast")
    highest = min(ours.accuracies.mean(0).max(), theirs.accuracies.mean(0).max())
    for level in [*(level for level in LEVELS if level < highest), highest]:
        our_seconds = seconds_to_reach(ours, level)
        their_seconds = seconds_to_reach(theirs, level)
        print(
            f"  to {level:.3f}: alloop {our_seconds:.0f} s, baal {their_seconds:.0f} s, "
            f"{their_seconds / our_seconds:.1f} times as fast"
        )


if __name__ == "__main__":
    experiment(*map(int, sys.argv[1:]))
