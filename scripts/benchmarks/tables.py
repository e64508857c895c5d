"""The default model for tables beside its rivals, and auto beside random. table_sets.py says what to download.

Usage: python scripts/benchmarks/tables.py [--validation] [models] [classification] [regression] [letter] [growth]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import ensemble, svm
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from table_sets import CLASSIFICATION, REGRESSION, SETS, split

import alloop

IS_VALIDATION = "--validation" in sys.argv


def load(name: str) -> tuple[alloop.Data, float]:
    """The data, and for regression the variance of its test labels."""
    pool, test = split(name, IS_VALIDATION)
    if name in REGRESSION:
        return alloop.Data(*pool, test=tuple(test), task="regression"), test.labels.var(ddof=0)
    classes = sorted({*pool.labels, *test.labels})
    return alloop.Data(*pool, test=tuple(test), classes=classes), np.nan


def rivals(is_regression: bool) -> dict[str, object]:
    """On the columns that the built-in models get: filled in and standardised, or one-hot."""
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    costs = {"C": [1, 10, 100]}
    estimators = {
        "boosted": ensemble.HistGradientBoostingClassifier(min_samples_leaf=5, max_leaf_nodes=8),
        "forest": ensemble.RandomForestClassifier(),
        "svm": GridSearchCV(svm.SVC(), costs, cv=KFold(3)),
    }
    if is_regression:
        search = GridSearchCV(svm.SVR(), costs, cv=KFold(3))
        estimators = {
            "boosted": ensemble.HistGradientBoostingRegressor(min_samples_leaf=5, max_leaf_nodes=8),
            "forest": ensemble.RandomForestRegressor(),
            "svm": TransformedTargetRegressor(search, transformer=StandardScaler()),
        }
    return {name: make_pipeline(columns, estimator) for name, estimator in estimators.items()}


def fit_once(data: alloop.Data, model: object, labels: int, seed: int = 0) -> pd.Series:
    """A seed gives every model the same random rows."""
    return alloop.Loop(data, model, "random", initial=labels, budget=labels, seed=seed).run().iloc[-1]


def models() -> None:
    """Accuracy or R², in percent. A pool of under 1,000 rows is used whole."""
    rows = []
    for name in SETS:
        data, variance = load(name)
        for model_name, model in {"kernel": "kernel", "mlp": "mlp", **rivals(name in REGRESSION)}.items():
            for labels, seeds in {50: 3, 250: 2, 1000: 1}.items():
                for seed in range(seeds):
                    last = fit_once(data, model, min(labels, len(data)), seed)
                    score = 1 - last.rmse**2 / variance if name in REGRESSION else last.accuracy
                    rows.append(
                        (name, model_name, labels, 100 * score, 100 * last.get("balanced_accuracy", np.nan))
                    )
    results = pd.DataFrame(rows, columns=["set", "model", "labels", "score", "balanced"])
    scores = results.pivot_table("score", "set", ["labels", "model"], sort=False)
    for title, names in {"mean accuracy": CLASSIFICATION, "mean R²": REGRESSION}.items():
        scores.loc[title] = scores.loc[list(names)].mean()
    scores.loc["mean balanced accuracy"] = results.groupby(["labels", "model"]).balanced.mean()
    print(scores.round(1).to_string())


def _curve_means(data: alloop.Data, strategy: str, metric: str, seeds: int) -> np.ndarray:
    loops = (
        alloop.Loop(data, None, strategy, initial=40, query_size=40, budget=240, seed=seed)
        for seed in range(seeds)
    )
    return np.array([loop.run()[metric].mean() for loop in loops])


def classification() -> None:
    """Mean accuracy over 40 to 240 labels, in percent."""
    means = {}
    for name in CLASSIFICATION:
        data, _ = load(name)
        means[name] = {
            strategy: 100 * _curve_means(data, strategy, "accuracy", 3).mean()
            for strategy in ("random", "margin", "auto")
        }
    table = pd.DataFrame(means)
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


def regression() -> None:
    """Mean RMSE over 40 to 240 labels, and auto's change in percent with its 95% interval."""
    for name in REGRESSION:
        data, _ = load(name)
        random = _curve_means(data, "random", "rmse", 20)
        auto = _curve_means(data, "auto", "rmse", 20)
        changes = 100 * (auto - random) / random.mean()
        margin = stats.sem(changes) * stats.t.ppf(0.975, len(changes) - 1)
        print(
            f"{name}: {random.mean():.4g} to {auto.mean():.4g}, {changes.mean():+.1f} ± {margin:.1f}",
            flush=True,
        )


def letter() -> None:
    """Accuracy at 500, 1,000 and 1,500 labels, in queries of 100."""
    pool, test = split("letter", IS_VALIDATION)
    frame = alloop.Data(*pool, test=tuple(test))
    array = alloop.Data(pool.inputs.to_numpy(), pool.labels, test=(test.inputs.to_numpy(), test.labels))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "pool.csv"), Path(folder, "test.csv")]
        for path, table in zip(paths, (pool, test), strict=True):
            table.inputs.assign(letter=table.labels).to_csv(path, index=False)
        file = alloop.load_data(paths[0], test=paths[1], label="letter")
    cases = {
        "file": (file, None, "auto"),
        "DataFrame": (frame, None, "auto"),
        "array": (array, None, "auto"),
        "random": (frame, None, "random"),
        "mlp": (frame, "mlp", "auto"),
    }
    for name, arguments in cases.items():
        history = alloop.Loop(*arguments, initial=100, query_size=100, budget=1500).run()
        print(name, history.set_index("labels").accuracy[[500, 1000, 1500]].round(3).tolist(), flush=True)


def growth() -> None:
    """Processor seconds to fit to labels of letter and to measure on its test rows."""
    data, _ = load("letter")
    for model in ("kernel", "mlp"):
        fit_once(data, model, 20)  # imports
        for labels in (100, 1000, 4000, len(data)):
            start = time.process_time()
            accuracy = fit_once(data, model, labels).accuracy
            print(
                f"{model}, {labels:,} labels: {time.process_time() - start:.2f} s, accuracy {accuracy:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (models, classification, regression, letter, growth):
        if part.__name__ in sys.argv or set(sys.argv[1:]) <= {"--validation"}:
            print(part.__doc__)
            part()
