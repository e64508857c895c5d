"""Data for the benchmarks of starting, stopping and finishing, and wrong labels to go with it.

ALLOOP_BANKING77, ALLOOP_IMDB (the folder aclImdb), ALLOOP_MNIST and ALLOOP_FASHION_MNIST name the folders, and
ALLOOP_TABLES the one with letter.csv. The docs say where one of these sets had a part in tuning.
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import table_sets
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import scale

import alloop
from alloop.data.core import dataset_of
from alloop.data.inputs import TextInputs
from alloop.models.encoders import Encoder
from alloop.progress import hidden

MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"
SEEDS = range(5)


class Labelled(NamedTuple):
    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray
    model: str | None

    def data(self, **options: Any) -> alloop.Data:
        return alloop.Data(self.X, self.y, test=(self.test_X, self.test_y), **options)

    def vectors(self) -> np.ndarray:
        if self.model == MINILM:
            return Encoder(MINILM, "text").embed(TextInputs(self.X))
        return scale(np.asarray(self.X, float).reshape(len(self.y), -1))


def banking77() -> Labelled:
    train, test = (
        pd.read_csv(Path(os.environ["ALLOOP_BANKING77"], f"{part}.csv")) for part in ("train", "test")
    )
    return Labelled(
        list(train.text), train.category.to_numpy(str), list(test.text), test.category.to_numpy(str), MINILM
    )


def imdb() -> Labelled:
    """2,000 reviews and 1,000 to test on."""
    parts = []
    for part, count in {"train": 1000, "test": 500}.items():
        folders = [Path(os.environ["ALLOOP_IMDB"], part, name) for name in ("neg", "pos")]
        files = [
            file for folder in folders for file in sorted(folder.glob("*.txt"))[:: 12_500 // count][:count]
        ]
        parts += [[file.read_text("utf-8") for file in files], np.repeat(["negative", "positive"], count)]
    return Labelled(*parts, MINILM)


def pictures(variable: str) -> Labelled:
    """A pool of 10,000."""
    dataset = dataset_of(alloop.load_data(os.environ[variable], limit=10_000))
    parts = [(dataset.inputs, dataset.hidden), (dataset.test.inputs, dataset.test.labels)]
    arrays = [np.asarray(values) for inputs, labels in parts for values in (inputs.take(inputs.rows), labels)]
    return Labelled(*arrays, "mlp")


def letter() -> Labelled:
    pool, test = table_sets.split("letter")
    return Labelled(pool.inputs, pool.labels.to_numpy(str), test.inputs, test.labels.to_numpy(str), None)


SETS = {
    "Banking77": cache(banking77),
    "IMDB": cache(imdb),
    "MNIST": cache(partial(pictures, "ALLOOP_MNIST")),
    "Fashion-MNIST": cache(partial(pictures, "ALLOOP_FASHION_MNIST")),
    "letter": cache(letter),
}


def spoilt(kind: str, share: float, vectors: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """The labels, of which about this share is wrong."""
    rng = np.random.default_rng(seed)
    classes, truth = np.unique(y, return_inverse=True)
    is_wrong = rng.random(len(y)) < share
    if kind == "at random":
        return classes[
            np.where(is_wrong, truth + rng.integers(1, len(classes), len(y)), truth) % len(classes)
        ]
    if kind == "by a weak model":
        return _weak_model(share, vectors, y, rng)
    centres = np.stack([vectors[y == name].mean(0) for name in classes])
    nearest = (np.square(centres[:, None] - centres).sum(2) + np.diag(np.full(len(classes), np.inf))).argmin(
        1
    )
    if kind == "whole classes":
        order = rng.permutation(len(classes))
        is_wrong = np.isin(
            truth, order[: np.abs(np.bincount(truth)[order].cumsum() / len(y) - share).argmin() + 1]
        )
    else:
        assert kind == "as the nearest class"
    return classes[np.where(is_wrong, nearest[truth], truth)]


def _weak_model(share: float, vectors: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A linear model of random features, with as many of them as come closest to that share."""
    features = np.tanh(scale(vectors @ rng.normal(size=(vectors.shape[1], 400))) + rng.normal(size=400))
    rows = rng.permutation(len(y))[:2000]
    tries = [
        RidgeClassifier().fit(features[rows, :count], y[rows]).predict(features[:, :count])
        for count in np.unique(np.geomspace(10, 400, 25).astype(int))
    ]
    return min(tries, key=lambda guesses: abs((guesses != y).mean() - share))


def spread(values: Any, form: str = ".3f") -> str:
    """The mean, and the standard deviation between seeds."""
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1):{form}}"


def run_cases(*cases: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    by_name = {case.__name__: case for case in cases}
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    sys.stdout.reconfigure(line_buffering=True)
    with hidden():
        for name in sys.argv[1:] or by_name:
            print(f"\n{name}: {by_name[name].__doc__}")
            by_name[name]()
