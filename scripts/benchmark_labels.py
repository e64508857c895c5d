"""Accuracy against labels for auto and its rivals, with one set of defaults. Each case resumes.

Usage: python scripts/benchmark_labels.py OUT [CASE...]
ALLOOP_BANKING77 names the folder with Banking77's train.csv and test.csv, and ALLOOP_NLUPP the one with
NLU++'s train.jsonl and test.jsonl (see docs/figures/strategies.md).
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import alloop
from alloop.data.core import dataset_of

RIVALS = ["random", "entropy", "margin", "coreset", "badge", "typiclust", "maxherding", "uherding", "auto"]
FOR_NUMBERS = ["random", "mc-variance", "coreset", "maxherding", "auto"]
FOR_SETS = ["random", "margin", "auto"]
MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"


def banking77() -> alloop.Data:
    folder = Path(os.environ["ALLOOP_BANKING77"])
    return alloop.load_data(folder / "train.csv", test=folder / "test.csv")


def nlupp() -> alloop.Data:
    folder = Path(os.environ["ALLOOP_NLUPP"])
    return alloop.load_data(folder / "train.jsonl", test=folder / "test.jsonl", task="multilabel")


def imbalanced() -> alloop.Data:
    """Fashion-MNIST with the odd classes at 1:20 in the pool. The test set stays balanced."""
    whole = dataset_of(alloop.load_data("fashion-mnist"))
    y = np.array(whole.hidden)
    rows = np.sort(
        np.concatenate([np.flatnonzero(y == label)[: 50 if label % 2 else 1000] for label in range(10)])
    )
    return alloop.Data(
        whole.inputs.take(rows),
        y[rows],
        test=(whole.test.inputs, whole.test.labels),
    )


def sampled(name: str) -> Callable[[], alloop.Data]:
    return lambda: alloop.load_data(name, limit=10_000)


def sizes(step: int, budget: int, seeds: int = 5) -> dict[str, int]:
    return {"initial": step, "query_size": step, "budget": budget, "seeds": seeds}


def both(step: int, budget: int) -> list[tuple[str, list[str], dict[str, Any]]]:
    """The strategy's gain and the pool's gain, apart."""
    semi = {**sizes(step, budget), "semi_supervised": True}
    return [("plain", RIVALS, sizes(step, budget)), ("semi-supervised", ["random", "auto"], semi)]


LARGE_AND_SMALL_QUERIES = [("by-20", FOR_SETS, sizes(20, 400)), ("by-100", FOR_SETS, sizes(100, 400))]
CASES = {
    "nlupp-minilm": (nlupp, MINILM, LARGE_AND_SMALL_QUERIES),
    "nlupp-ngrams": (nlupp, None, LARGE_AND_SMALL_QUERIES),
    "banking77": (banking77, MINILM, [*both(200, 1000), ("longer", ["random"], sizes(1000, 3000))]),
    "digits": (lambda: alloop.load_data("digits"), "mlp", both(20, 120)),
    "mnist": (sampled("mnist"), "mlp", both(100, 400)),
    "fashion-mnist": (sampled("fashion-mnist"), "mlp", both(100, 400)),
    "imbalanced": (imbalanced, "mlp", both(100, 400)),
    "diabetes": (lambda: alloop.load_data("diabetes"), "mlp", [("plain", FOR_NUMBERS, sizes(20, 120))]),
    "rotation": (sampled("rotated-fashion-mnist"), "mlp", [("plain", FOR_NUMBERS, sizes(100, 400))]),
    "mnist-cnn": (
        sampled("mnist"),
        "cnn",
        [
            ("plain", ["random", "auto"], sizes(100, 200, 3)),
            ("augmented", ["auto"], {**sizes(100, 200, 3), "training": {"augment": True}}),
            ("semi-supervised", ["auto"], {**sizes(100, 200, 3), "semi_supervised": True}),
        ],
    ),
}


def main(out: Path, names: list[str]) -> None:
    for name in names or CASES:
        load, model, studies = CASES[name]
        data = load()
        tables = {}
        for variant, strategies, options in studies:
            result = alloop.compare(data, model, strategies, directory=out / name / variant, **options)
            metric = dataset_of(data).task.metric
            curves = result.curves.pivot_table(metric, "strategy", "labels", sort=False)
            tables[variant] = curves.join(result.summary.set_index("strategy")[f"mean_{metric}"])
        print(name, pd.concat(tables).round(3).to_string(na_rep=""), sep="\n", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
