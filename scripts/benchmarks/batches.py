"""Batch strategies beside scikit-activeml's, on Banking77's embeddings under the same head."""

import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from measure import apart, banking77
from skactiveml import pool as peers
from skactiveml.base import SkactivemlClassifier

import alloop
from alloop.models.encoders import DEFAULTS, Encoder

STEP, BUDGET, SEEDS = 100, 300, 5
PEERS = {"badge": peers.Badge, "typiclust": peers.TypiClust, "maxherding": peers.MaxHerding}


class Head(SkactivemlClassifier):
    """Our trained head, as their strategies expect a classifier."""

    def __init__(self, module: torch.nn.Module | None = None) -> None:
        super().__init__(classes=np.arange(77))
        self.module = module

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: None = None) -> "Head":
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.module(torch.tensor(X)).softmax(1).detach().numpy()


def theirs(name: str, X: np.ndarray, y: np.ndarray, test: tuple, seed: int) -> tuple[float, float]:
    known, head = np.full(len(y), np.nan), Head()
    for _ in range(BUDGET // STEP):
        start = time.perf_counter()
        model = {"clf": head, "fit_clf": False} if name == "badge" else {}
        if name == "badge" and head.module is None:  # without a model it has no gradients, like ours
            picks = np.random.default_rng(seed).permutation(len(y))[:STEP]
        else:
            picks = PEERS[name](random_state=seed).query(X, known, batch_size=STEP, **model)
        seconds, known[picks] = time.perf_counter() - start, y[picks]
        labels = {int(row): y[row] for row in np.flatnonzero(~np.isnan(known))}
        data = alloop.Data(X, classes=range(77), known=labels, test=test)
        loop = alloop.Loop(data, "linear", "random", budget=len(labels), seed=seed)
        accuracy, head = loop.run(lambda item: None).accuracy.iloc[-1], Head(loop.model)
    return accuracy, seconds


def ours(name: str, X: np.ndarray, y: np.ndarray, test: tuple, seed: int) -> tuple[float, float]:
    data = alloop.Data(X, y, classes=range(77), test=test)
    loop = alloop.Loop(data, "linear", name, initial=STEP, query_size=STEP, budget=BUDGET, seed=seed)
    for _ in range(BUDGET // STEP):
        start = time.perf_counter()
        query = loop.ask()
        seconds = time.perf_counter() - start
        loop.tell({item.id: y[item.id] for item in query})
        loop._train_if_due()  # outside the clock
    return loop.run().accuracy.iloc[-1], seconds


def batches() -> None:
    """All 10,003 embeddings, three queries of 100, five seeds. Times are of the last query."""
    data, encoder = banking77(), Encoder(DEFAULTS["text"], "text")
    X, X_test = apart(lambda: (encoder.embed(data._inputs), encoder.embed(data._test.inputs))).result
    y, test = data._task.encode(data._hidden).numpy(), (X_test, data._task.encode(data._test.labels))
    cases = [("alloop", ours, name) for name in ("auto", *PEERS)]
    cases += [("scikit-activeml", theirs, name) for name in PEERS]
    results = []
    for seed in range(SEEDS):
        for library, side, name in cases:
            run = apart(partial(side, name, X, y, test, seed))
            results.append((name, library, *run.result, run.megabytes))
    table = pd.DataFrame(results, columns=["strategy", "library", "accuracy", "seconds", "MB"])
    sums = {"accuracy": "mean", "seconds": "median", "MB": "max"}
    print(table.groupby(["strategy", "library"]).agg(sums).round(3).to_string())
