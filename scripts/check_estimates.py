"""The bias, coverage and width of estimate_accuracy on real models, beside a uniform sample's.

Usage: python scripts/check_estimates.py CACHE [STUDIES]
CACHE is a folder that keeps each model's results. STUDIES is the folder of `scripts/replicate`, whose first
trained network of each prioritization study is measured too. ALLOOP_TABLES names a folder with letter.csv,
ALLOOP_BANKING77 one with train.csv and test.csv, and the studies' data sets are found as the studies find them.

The strata, the number of labels in each and the interval are alloop's own. Only the asking is left out: the faults
among a stratum's labels are drawn from their hypergeometric distribution, and copies are taken as distinct.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import alloop
from alloop.data.convert import as_inputs
from alloop.data.core import dataset_of
from alloop.data.dataset import Dataset, LabelledSet
from alloop.data.inputs import Joined
from alloop.models.registry import wrap_trained
from alloop.signals.reference import ReferenceSet
from alloop.studies.corruptions.shift import Shift, corrupt
from alloop.studies.estimation.guide import Guide
from alloop.studies.estimation.interval import Counts
from alloop.studies.estimation.judged import Judged
from alloop.studies.estimation.sampling import Strata

RUNS = 2000
BUDGETS = (30, 100, 200, 1000)
SHOWN_BUDGET = 200
LEAST_COVERAGE = 0.93
BINS = 20  # of doubt, whose true rates of faults give the best possible allocation


@dataclass
class Results:
    """A model's, for each input."""

    faults: np.ndarray
    doubts: np.ndarray
    checked: np.ndarray  # the doubts with a reference; empty if it was not tried

    def first_half(self) -> "Results":
        return Results(*(values[: len(values) // 2] for values in vars(self).values()))


def judge(trained: Any, training: LabelledSet, test: LabelledSet, checks: bool = True) -> Results:
    model = wrap_trained(trained, test.inputs)
    task = model.task
    judged = Judged.run(Dataset(test.inputs, range(len(test.inputs)), task), model.signals(test.inputs))
    faults = task.faults(judged.predictions, task.encode(test.labels)).numpy()
    if not checks:
        return Results(faults, judged.doubts, np.empty(0))
    targets = task.encode(training.labels)
    reference = ReferenceSet(model.signals(training.inputs), training.inputs.rows, targets)
    return Results(
        faults, judged.doubts, Guide.choose(task, None, reference).doubts(judged.source, len(faults), 0)
    )


def labelled(inputs: Any, labels: Any) -> LabelledSet:
    return LabelledSet(as_inputs(inputs), list(labels))


def fitted(estimator: Any, inputs: Any, labels: Any, count: int, noise: float = 0.0) -> Results:
    """Trained on the first `count` rows, and judged on the others; with `noise`, also on a noisy twin of each."""
    estimator.fit(inputs[:count], labels[:count])
    new = inputs[count:]
    truth = labels[count:]
    if noise:
        new = np.concatenate([new, new + np.random.default_rng(0).normal(0, noise, new.shape)])
        truth = truth * 2
    return judge(estimator, labelled(inputs[:count], labels[:count]), labelled(new, truth))


def letter(estimator: Any, noise: float = 0.0) -> Results:
    table = pd.read_csv(Path(os.environ["ALLOOP_TABLES"], "letter.csv"))
    labels = table.pop("letter").tolist()
    return fitted(estimator, scale(table), labels, 10_000, noise)


def digits() -> Results:
    inputs, labels = load_digits(return_X_y=True)
    return fitted(LogisticRegression(max_iter=200), inputs, labels.tolist(), 500)


def banking() -> Results:
    training, test = (
        pd.read_csv(Path(os.environ["ALLOOP_BANKING77"], name)) for name in ("train.csv", "test.csv")
    )
    table = pd.concat([training, test])
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    return fitted(model, table["text"].tolist(), table["category"].tolist(), len(training))


def network(path: Path, name: str) -> Results:
    """On the test set, and then on a corrupted twin of each input."""
    dataset = dataset_of(alloop.load_data(name))
    test = dataset.test
    shifted = LabelledSet(Joined(test.inputs, corrupt(test.inputs, Shift())), test.labels * 2)
    training = LabelledSet(dataset.inputs, dataset.hidden)
    # For photographs, cross-check would run a pretrained encoder.
    return judge(alloop.load_model(path), training, shifted, checks=name != "cifar10")


def kept(folder: Path, name: str, compute: Callable[[], Results]) -> Results:
    path = folder / f"{name}.npz"
    if not path.exists():
        np.savez(path, **vars(compute()))
    return Results(**np.load(path))


def models(folder: Path, studies: Path | None) -> Iterator[tuple[str, Results]]:
    """Letter and digits shaped the method. The others did not."""
    forest = RandomForestClassifier(40, random_state=0)
    mlp = MLPClassifier((128,), learning_rate_init=0.01, max_iter=25, random_state=0)
    yield "Letter, logistic", kept(folder, "letter-logistic", partial(letter, LogisticRegression()))
    yield "Letter, forest", kept(folder, "letter-forest", partial(letter, forest))
    shifted = kept(folder, "letter-mlp", partial(letter, mlp, 0.6))
    yield "Letter, MLP", shifted.first_half()
    yield "Letter, MLP, shifted", shifted
    yield "Digits, logistic", kept(folder, "digits", digits)
    yield "Banking77, TF-IDF", kept(folder, "banking77", banking)
    titles = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "imdb": "IMDB"}
    for name, title in titles.items():
        path = studies and studies / f"prioritize-{name}" / "seed-0" / "model.safetensors"
        if path and path.exists():
            shifted = kept(folder, name, partial(network, path, name))
            yield title, shifted.first_half()
            yield f"{title}, shifted", shifted


def distortions(results: Results) -> Iterator[tuple[str, Results]]:
    rng = np.random.default_rng(0)
    faults = results.faults
    doubts = results.doubts
    log_odds = special.logit(doubts)
    yield "Overconfident: 4 times the log-odds", replace(results, doubts=special.expit(4 * log_odds))
    yield "Underconfident: a quarter", replace(results, doubts=special.expit(log_odds / 4))
    yield "Uninformative: shuffled", replace(results, doubts=rng.permutation(doubts))
    yield "Perverse: reversed", replace(results, doubts=1 - doubts)
    chance = rng.random(len(faults))
    is_surest = doubts <= np.quantile(doubts, 0.2)
    yield (
        "Wrong on a tenth of its surest fifth",
        replace(results, faults=faults | (is_surest & (chance < 0.1))),
    )
    yield "A tenth of the faults", replace(results, faults=faults & (chance < 0.1))
    yield "A hundredth of the faults", replace(results, faults=faults & (chance < 0.01))


@dataclass
class Outcome:
    bias: float
    coverage: float
    width: float
    variance: float  # of the estimate, exactly


def simulate(faults: np.ndarray, doubts: np.ndarray) -> dict[int, Outcome]:
    rng = np.random.default_rng(0)
    rows = np.arange(len(faults))
    strata = Strata.by_doubt(doubts, rng.permutation(rows), rows)
    sizes = np.bincount(strata.of_rows)
    wrong = np.bincount(strata.of_rows, faults).astype(int)
    truth = faults.mean()
    outcomes = {}
    for budget in BUDGETS:
        sampled = 1 + np.bincount(strata.turns[: budget - len(sizes)], minlength=len(sizes))
        counts = Counts(sizes, sampled, rng.hypergeometric(wrong, sizes - wrong, sampled, (RUNS, len(sizes))))
        least = counts.least()
        most = counts.most()
        is_covered = (least <= truth + 1e-12) & (truth - 1e-12 <= most)
        variances = stats.hypergeom.var(sizes, wrong, sampled) * (sizes / sampled / len(rows)) ** 2
        bias = truth - counts.share().mean()
        outcomes[budget] = Outcome(bias, is_covered.mean(), (most - least).mean(), variances.sum())
    return outcomes


def uniform_labels(share: float, width: float) -> int:
    """How many labels give Wilson's interval this mean width."""
    z = stats.norm.ppf(0.975)
    sizes = np.unique(np.geomspace(5, 30_000, 25).astype(int))
    widths = []
    for size in sizes:
        faults = np.arange(size + 1)
        each = 2 * z * np.sqrt(faults * (1 - faults / size) + z**2 / 4) / (size + z**2)
        widths.append(stats.binom.pmf(faults, size, share) @ each)
    return round(np.exp(np.interp(-np.log(width), -np.log(widths), np.log(sizes))))


def least_variance(faults: np.ndarray, doubts: np.ndarray) -> float:
    """With Neyman's allocation over bins of doubt, by someone who knows each bin's rate of faults."""
    tiebreak = np.random.default_rng(0).random(len(faults))  # a file's order may tell the labels
    bins = np.array_split(faults[np.lexsort((tiebreak, doubts))], BINS)
    variances = np.array([part.var(ddof=1) for part in bins])
    return np.sqrt(variances).mean() ** 2 / SHOWN_BUDGET - variances.mean() / len(faults)


def line(name: str, faults: np.ndarray, doubts: np.ndarray) -> tuple[str, float]:
    """A line of the table, and the least coverage."""
    outcomes = simulate(faults, doubts)
    share = faults.mean()
    shown = outcomes[SHOWN_BUDGET]
    coverage = min(outcome.coverage for outcome in outcomes.values())
    uniform_variance = share * (1 - share) / SHOWN_BUDGET
    best = uniform_variance / least_variance(faults, doubts)
    uniform = [uniform_labels(share, outcome.width) for outcome in outcomes.values()]
    cells = [
        name,
        f"{1 - share:.1%}",
        f"{100 * shown.bias:z.2f}",
        f"{coverage:.1%}",
        f"{100 * shown.width:.1f}",
        *(f"{count:,}" if count < len(faults) else "all" for count in uniform),
        f"{uniform_variance / shown.variance:.1f}",
        f"{best:.1f}" if 0 < best < 10 else "over 10",
    ]
    return f"| {' | '.join(cells)} |", coverage


def main(folder: Path, studies: Path | None = None) -> None:
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    real = dict(models(folder, studies))
    distorted = real.get("Fashion-MNIST", real["Letter, MLP"])
    tables = {
        "By the model's confidence": {name: (each.faults, each.doubts) for name, each in real.items()},
        "With a reference": {
            name: (each.faults, each.checked) for name, each in real.items() if len(each.checked)
        },
        "Distorted": {name: (each.faults, each.doubts) for name, each in distortions(distorted)},
    }
    headings = ["Accuracy", "Bias", "Least coverage", "Width", *(f"{n:,}" for n in BUDGETS), "Gain", "Best"]
    coverages = []
    for title, cases in tables.items():
        print(f"\n| {' | '.join([title, *headings])} |\n{'|---' * (len(headings) + 1)}|")
        for name, (faults, doubts) in cases.items():
            text, coverage = line(name, faults, doubts)
            coverages.append(coverage)
            print(text)
    if min(coverages) < LEAST_COVERAGE:
        sys.exit(f"An interval covered the truth in under {LEAST_COVERAGE:.0%} of the runs.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
