"""Public tables for tables.py, each cut into a pool, validation rows and test rows.

ALLOOP_TABLES names a folder with letter.csv (UCI Letter Recognition, its class in a first column "letter")
and clones of three GitHub repositories: jbrownlee/Datasets, stedy/Machine-Learning-with-R-datasets and
mwaskom/seaborn-data.
"""

import io
import os
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn import datasets

MOST_HELD_OUT = 2000
MOST_POOLED = 16_000


class Table(NamedTuple):
    inputs: pd.DataFrame
    labels: pd.Series

    def rows(self, rows: np.ndarray) -> "Table":
        return Table(*(part.iloc[rows].reset_index(drop=True) for part in self))


def _path(name: str) -> Path:
    return Path(os.environ["ALLOOP_TABLES"], name)


def _table(frame: pd.DataFrame, label: object = None, without: tuple[str, ...] = ()) -> Table:
    if label is None:
        label = frame.columns[-1]
    frame = frame.dropna(subset=[label])
    return Table(frame.drop(columns=[label, *without]).rename(columns=str), frame[label])


def _csv(name: str, label: str | None = None, without: tuple[str, ...] = ()) -> Table:
    return _table(pd.read_csv(_path(name)), label, without)


def _bare_csv(name: str) -> Table:
    return _table(pd.read_csv(_path(f"Datasets/{name}"), header=None, na_values="?", skipinitialspace=True))


def _weka(name: str) -> Table:
    with zipfile.ZipFile(_path("Datasets/weka-datasets.zip")) as archive:
        text = archive.read(f"data/{name}.arff").decode().replace(", ", ",")
    frame = pd.DataFrame(arff.loadarff(io.StringIO(text))[0])
    for column in frame.select_dtypes(object):
        frame[column] = frame[column].str.decode("ascii").replace("?", None)
    return _table(frame.dropna(axis=1, how="all"))


def _bundled(load: Callable) -> Table:
    return Table(*load(return_X_y=True, as_frame=True))


def _with_noise(table: Table, columns: int) -> Table:
    noise = np.random.default_rng(0).normal(size=(len(table.labels), columns))
    added = pd.DataFrame(noise, index=table.inputs.index).add_prefix("noise")
    return Table(table.inputs.join(added), table.labels)


_R = "Machine-Learning-with-R-datasets"
CLASSIFICATION = {
    "letter": partial(_csv, "letter.csv", "letter"),
    "adult": partial(_bare_csv, "adult-train.csv"),
    "hypothyroid": partial(_weka, "hypothyroid"),
    "credit": partial(_bare_csv, "german.csv"),
    "segment": partial(_weka, "segment-challenge"),
    "phoneme+noise": lambda: _with_noise(_bare_csv("phoneme.csv"), 20),
    "digits": partial(_bundled, datasets.load_digits),
    "soybean": partial(_weka, "soybean"),
    "titanic": partial(_csv, "seaborn-data/titanic.csv", "survived", ("alive",)),
    "oil-spill": partial(_bare_csv, "oil-spill.csv"),
}
REGRESSION = {
    "diamonds": partial(_csv, "seaborn-data/diamonds.csv", "price"),
    "concrete": partial(_csv, f"{_R}/concrete.csv"),
    "insurance": partial(_csv, f"{_R}/insurance.csv"),
    "abalone": partial(_bare_csv, "abalone.csv"),
    "pollution": partial(_csv, "Datasets/pollution.csv", "pm2.5", ("No",)),
    "wine-quality": partial(_bare_csv, "winequality-white.csv"),
    "housing": partial(_bare_csv, "housing.csv"),
    "diabetes": partial(_bundled, datasets.load_diabetes),
}
SETS = CLASSIFICATION | REGRESSION


def split(name: str, validation: bool = False) -> tuple[Table, Table]:
    """The pool and the test rows. For validation both come from the pool, and no test row is used."""
    table = SETS[name]()
    if name == "letter":  # by custom
        pool, test = np.split(np.arange(20_000), [16_000])
    else:
        pool, test = _held_out(np.random.default_rng(0).permutation(len(table.labels)))
    if validation:
        pool, test = _held_out(pool)
    return table.rows(pool[:MOST_POOLED]), table.rows(test)


def _held_out(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, [-min(MOST_HELD_OUT, len(rows) // 4)])
