"""Accuracy against labels for auto and its peers, from the first few labels on, under the same model.

Usage: python scripts/benchmarks/budgets.py OUT [CASE...]
It needs scikit-activeml 1.0.1. ALLOOP_FLOWERS and ALLOOP_CIFAR10 name folders of pictures with a subfolder
for each class, in CIFAR-10 below train and test. ALLOOP_BANKING77 names the folder of train.csv and test.csv.
Each curve is kept in OUT, so the script resumes. With both sets of pictures it draws OUT/photos.png.
"""

import json
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from measure import banking77, require
from picture_sets import cifar10, flowers
from scipy import stats
from skactiveml.pool import MaxHerding, TypiClust
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.nn import functional as F

import alloop
from alloop.data.core import dataset_of
from alloop.loop.setup import Setup
from alloop.models import preprocess
from alloop.models.base import TrainingSet
from alloop.models.encoders import DEFAULTS
from alloop.models.preprocess import encoded
from alloop.reports import style
from alloop.strategies import batches

OURS = ["auto", "random", "margin", "badge"]
PEERS = ["MaxHerding", "TypiClust"]
MOST_FOR_THE_REAL_PEER = 2000  # rows; on 10,000 its MaxHerding takes 100 s a query


def digits(seed: int) -> alloop.Data:
    X, y = load_digits(return_X_y=True)
    pool, test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)
    return alloop.Data(pool, y, test=(test, y_test))


class Case(NamedTuple):
    load: Callable[[int], alloop.Data]
    model: str | None
    labels: list[int]
    seeds: int
    has_one_pool: bool = False  # then the peers, which are slow and read no model, choose once for all seeds


messages = cache(banking77)


def most_messages(seed: int) -> alloop.Data:
    """One pool gives a peer one set of picks, and so one draw of luck. Each seed draws 9,000 rows."""
    whole = dataset_of(messages())
    texts = whole.inputs.take(whole.inputs.rows)
    pool, _, y, _ = train_test_split(texts, list(whole.hidden), train_size=9000, random_state=seed)
    return alloop.Data(pool, y, test=(whole.test.inputs, whole.test.labels))


CASES = {
    "flowers": Case(flowers, None, [5, 10, 25, 50, 100, 200], 8),
    "cifar10": Case(cifar10, None, [10, 20, 50, 100, 200, 400], 6),
    "digits": Case(digits, None, [10, 20, 50, 100, 200], 6),
    "banking77": Case(lambda seed: messages(), DEFAULTS["text"], [200, 400, 600, 1000], 4, has_one_pool=True),
    "banking77-first": Case(most_messages, DEFAULTS["text"], [200], 6),
}


def fast_max_herding(X: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """scikit-activeml's with its default kernel on the whole pool, by lazy evaluation."""
    points = F.normalize(torch.tensor(X).double())
    free = np.setdiff1d(np.arange(len(X)), labelled)
    distances = batches.nearest_squared(points[free], points[labelled])
    picks, _ = batches.herd(points[free], distances, torch.ones(len(free)), X.shape[1], count)
    return free[picks]


def peer_query(name: str, X: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> np.ndarray:
    if name == "MaxHerding" and len(X) > MOST_FOR_THE_REAL_PEER:
        if not len(labelled):
            check_fast_max_herding(X[:: len(X) // 1000])
        return fast_max_herding(X, labelled, count)
    known = np.full(len(X), np.nan)
    known[labelled] = 0  # neither reads the classes
    peer = {"MaxHerding": MaxHerding, "TypiClust": TypiClust}[name]
    return peer(random_state=seed).query(X, known, batch_size=count)


def check_fast_max_herding(X: np.ndarray) -> None:
    labelled = np.arange(0)
    for _ in range(2):
        theirs = peer_query("MaxHerding", X.astype(float), labelled, 20, seed=0)
        is_equal = np.array_equal(theirs, fast_max_herding(X, labelled, 20))
        require(is_equal, f"The fast MaxHerding picks as theirs does, of {len(X):,} rows: {is_equal}")
        labelled = np.r_[labelled, theirs]


def setup_of(case: Case, seed: int) -> Setup:
    return alloop.Loop(case.load(seed), case.model, "random")._run.setup


@cache
def peer_order(name: str, case_name: str, seed: int) -> np.ndarray:
    """The rows that it labels, query after query. It reads the encoder's vectors, or the pixels."""
    case = CASES[case_name]
    setup = setup_of(case, seed)
    inputs = setup.dataset.inputs
    if inputs.kind != "tensor":
        inputs = preprocess.apply(encoded.fit(inputs, setup.settings.model), inputs)
    X = inputs.native(inputs.rows)
    labelled = np.arange(0)
    for labels in case.labels:
        labelled = np.r_[labelled, peer_query(name, X, labelled, labels - len(labelled), seed)]
    return labelled


def peer_curve(name: str, case_name: str, seed: int) -> list[float]:
    case = CASES[case_name]
    order = peer_order(name, case_name, 0 if case.has_one_pool else seed)
    setup = setup_of(case, seed)
    dataset = setup.dataset
    targets = setup.task.encode(dataset.hidden)
    curve = []
    for number, labels in enumerate(case.labels):
        rows = order[:labels]
        model = setup.learner.fit(
            setup.task, TrainingSet(dataset.inputs, rows, targets[rows]), (seed, number)
        )
        curve.append(model.metrics(dataset.test.inputs, setup.test_targets(setup.task))["accuracy"])
    return curve


def our_curve(name: str, case_name: str, seed: int) -> list[float]:
    case = CASES[case_name]
    sizes = {
        "initial": case.labels[0],
        "query_size": np.diff(case.labels).tolist() or 1,
        "budget": case.labels[-1],
    }
    return alloop.Loop(case.load(seed), case.model, name, seed=seed, **sizes).run().accuracy.tolist()


def curves(case_name: str, out: Path) -> dict[str, np.ndarray]:
    """For each strategy, the test accuracy (seeds, budgets) in percent."""
    found = {}
    for name in OURS + PEERS:
        measure = our_curve if name in OURS else peer_curve
        files = [out / f"{case_name}-{name}-{seed}.json" for seed in range(CASES[case_name].seeds)]
        for seed, file in enumerate(files):
            if not file.exists():
                file.write_text(json.dumps(measure(name, case_name, seed)))
        found[name] = 100 * np.array([json.loads(file.read_text()) for file in files])
    return found


def half_width(values: np.ndarray) -> np.ndarray:
    """Of the 95% t interval for the mean over seeds."""
    return stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)


def table(found: dict[str, np.ndarray], labels: list[int]) -> pd.DataFrame:
    rows = {name: values.mean(0) for name, values in found.items()}
    rivals = np.array([values for name, values in found.items() if name != "auto"])
    best = rivals[rivals.mean(1).argmax(0), :, np.arange(len(labels))].T
    rows["auto less the best other"] = (found["auto"] - best).mean(0)
    rows["±"] = half_width(found["auto"] - best)
    return pd.DataFrame(rows, labels).T.round(1)


def draw(results: dict[str, dict[str, np.ndarray]], file: Path) -> None:
    titles = {"flowers": "Flowers, a pool of 1,125", "cifar10": "CIFAR-10, a pool of 1,200"}
    figure, panels = style.panels(len(titles))
    for axes, (case_name, title) in zip(panels, titles.items(), strict=True):
        labels = CASES[case_name].labels
        for name, line in style.line_styles(["auto", "margin", "random"]).items():
            values = results[case_name][name]
            mean = values.mean(0)
            axes.plot(labels, mean, label=name, markersize=3.5, **line)
            axes.fill_between(
                labels, mean - half_width(values), mean + half_width(values), **style.band(line["color"])
            )
        axes.set(title=title, xscale="log", xlabel="Labels", ylabel="Test accuracy, %")
        axes.set_xticks(labels, map(str, labels))
        axes.minorticks_off()
    style.legend_below(figure)
    figure.savefig(file, dpi=150)


def main(out: Path, names: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    logging.getLogger("alloop.models.photos").setLevel(logging.ERROR)  # every run would name its model
    results = {}
    for name in names or CASES:
        results[name] = curves(name, out)
        print(name, table(results[name], CASES[name].labels).to_string(), sep="\n", flush=True)
    if {"flowers", "cifar10"} <= results.keys():
        draw(results, out / "photos.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
