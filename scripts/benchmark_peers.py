"""Batch strategies beside scikit-activeml's, on Banking77's embeddings under the same head.

Needs the encoders extra and `pip install scikit-activeml`. Times are of choosing a query after the
first, in processor seconds; ours include the model's pass over the pool.
Usage: python scripts/benchmark_peers.py BANKING77_FOLDER [POOL_SIZE] [SEEDS]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from skactiveml import pool as peers
from skactiveml.base import SkactivemlClassifier

import alloop
from alloop.models.encoders import DEFAULTS, Encoder

STEP, BUDGET = 100, 200
PEERS = {"badge": peers.Badge, "typiclust": peers.TypiClust, "maxherding": peers.MaxHerding}


class Head(SkactivemlClassifier):
    """Our trained head, as their strategies expect a classifier."""

    def __init__(self, module: torch.nn.Module | None = None) -> None:
        super().__init__(classes=np.arange(77))
        self.module = module

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: None = None) -> "Head":
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        if self.module is None:
            return np.full((len(X), 77), 1 / 77)
        return self.module(torch.tensor(X)).softmax(1).detach().numpy()


def theirs(name: str, X: np.ndarray, y: np.ndarray, test: tuple, seed: int) -> tuple[float, float]:
    known, head = np.full(len(y), np.nan), Head()
    for _ in range(BUDGET // STEP):
        start = time.process_time()
        model = {"clf": head, "fit_clf": False} if name == "badge" else {}
        picks = PEERS[name](random_state=seed).query(X, known, batch_size=STEP, **model)
        seconds, known[picks] = time.process_time() - start, y[picks]
        labels = {int(row): y[row] for row in np.flatnonzero(~np.isnan(known))}
        data = alloop.Data(X, classes=range(77), known=labels, test=test)
        loop = alloop.Loop(data, "linear", "random", budget=len(labels), seed=seed)
        accuracy, head = loop.run(lambda item: None).accuracy.iloc[-1], Head(loop.model)
    return accuracy, seconds


def ours(name: str, X: np.ndarray, y: np.ndarray, test: tuple, seed: int) -> tuple[float, float]:
    data = alloop.Data(X, y, classes=range(77), test=test)
    loop = alloop.Loop(data, "linear", name, initial=STEP, query_size=STEP, budget=BUDGET, seed=seed)
    for _ in range(BUDGET // STEP):
        start = time.process_time()
        query = loop.ask()
        seconds = time.process_time() - start
        loop.tell({item.id: y[item.id] for item in query})
        loop._train_if_due()  # outside the clock
    return loop.run().accuracy.iloc[-1], seconds


def main(folder: Path, size: int = 10_003, seeds: int = 5) -> None:
    warnings.simplefilter("ignore")
    data = alloop.load_data(folder / "train.csv", test=folder / "test.csv")
    encoder, rows = Encoder(DEFAULTS["text"], "text"), np.random.default_rng(0).permutation(len(data))[:size]
    X, y = encoder.embed(data._inputs)[rows], data._task.encode(data._hidden).numpy()[rows]
    test = encoder.embed(data._test.inputs), data._task.encode(data._test.labels)
    cases = [("alloop", ours, name) for name in ("auto", *PEERS)] + [
        ("scikit-activeml", theirs, name) for name in PEERS
    ]
    results = [(name, who, *run(name, X, y, test, seed)) for seed in range(seeds) for who, run, name in cases]
    table = pd.DataFrame(results, columns=["strategy", "library", "accuracy", "seconds"])
    print(table.groupby(["strategy", "library"]).agg({"accuracy": "mean", "seconds": "median"}).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
