"""The work that `Loop.finish` takes, and how often its bound is broken.

Usage: python scripts/benchmarks/finishing.py [work | validity]
labelling_sets.py says where the data is.
"""

import numpy as np
import pandas as pd
from labelling_sets import SEEDS, SETS, run_cases, spread
from scipy.stats import binomtest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import alloop

RUNS = 200


def finished(loop: alloop.Loop, y: np.ndarray, max_error: float) -> dict[str, float]:
    """Each as a share of the rows."""
    labels = loop.run().labels.iloc[-1]
    forecast = loop.forecast(max_error)
    done = loop.finish(max_error).labels
    return {
        "by people": (done.source != "model").mean(),
        "forecast": (labels + forecast.labels) / len(y),
        "wrong": (done.label != y).mean(),
    }


def work() -> None:
    """The share of the rows that people label, training and audit included."""
    as_the_command = {"zero_shot": True, "semi_supervised": True, "holdout": 0.1}
    cases = [
        ("Banking77", 0.05, "as `alloop label`", {**as_the_command, "budget": 600}),
        ("Banking77", 0.05, "none held out", {**as_the_command, "holdout": 0, "budget": 1000}),
        ("Banking77", 0.05, "no names, no pool", {"budget": 600}),
        (
            "Banking77",
            0.05,
            "2,000 random labels first",
            {"strategy": "random", "initial": 2000, "budget": 2000},
        ),
        ("Banking77", 0.02, "as `alloop label`", {**as_the_command, "budget": 600}),
        ("letter", 0.05, "", {"budget": 600}),
        ("MNIST", 0.05, "", {"budget": 600}),
        ("IMDB", 0.05, "", {"budget": 200}),
    ]
    for name, max_error, title, settings in cases:
        labelled = SETS[name]()
        data = alloop.Data(labelled.X, labelled.y)
        # An audit's luck varies much, so the headline figures get more seeds.
        seeds = range(10) if max_error == 0.05 and settings.get("zero_shot") else SEEDS
        sizes = {"initial": 100, "query_size": 100} | settings
        runs = [
            finished(alloop.Loop(data, labelled.model, seed=seed, **sizes), labelled.y, max_error)
            for seed in seeds
        ]
        table = pd.DataFrame(runs)
        figures = ", ".join(f"{what} {spread(values, '.1%')}" for what, values in table.items())
        print(f"  {name}, {max_error:.0%}, {title}: {figures}; most {table['by people'].max():.1%}")


class Perverse(LogisticRegression):
    """It is surest where it is likeliest to be wrong."""

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probs = super().predict_proba(X)
        sureness = 1.5 - probs.max(1, keepdims=True).clip(0.501, 0.999)
        return np.where(probs == probs.max(1, keepdims=True), sureness, (1 - sureness) / (probs.shape[1] - 1))


def validity() -> None:
    """Runs with more than 5% wrong labels, on digits. The promise allows 5% of them."""
    X, y = load_digits(return_X_y=True)
    noisy = np.where(np.random.default_rng(0).random(len(y)) < 0.1, (y + 1) % 10, y)
    cases = {
        "logistic regression": (X / 16, y, LogisticRegression()),
        "naive Bayes, which is overconfident": (X, y, GaussianNB()),
        "six pixels only": (X[:, 18:48:5] / 16, y, LogisticRegression()),
        "a tenth of the labels unlearnable": (X / 16, noisy, LogisticRegression(C=30)),
        "surest where it is wrong": (X / 16, y, Perverse()),
    }
    for title, (inputs, labels, model) in cases.items():
        data = alloop.Data(inputs, labels)
        settings = {"strategy": "margin", "initial": 100, "query_size": 100, "budget": 100}
        table = pd.DataFrame(
            finished(alloop.Loop(data, model, seed=seed, **settings), labels, 0.05) for seed in range(RUNS)
        )
        broken = int((table.wrong > 0.05).sum())
        low, high = binomtest(broken, RUNS).proportion_ci()
        print(
            f"  {title}: broken in {broken} of {RUNS} ({low:.1%} to {high:.1%}); {table.wrong.mean():.1%} wrong, "
            f"{table['by people'].mean():.1%} by people"
        )


if __name__ == "__main__":
    run_cases(work, validity)
