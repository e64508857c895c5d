"""What it costs in accuracy that a head for very many classes gets fewer n-gram buckets.

`python scripts/benchmarks/buckets.py [banking77] [generated] [mlp]`. ALLOOP_BANKING77 names that folder.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from growth import write_texts

import alloop
from alloop.models.preprocess import ngrams

WIDTHS = (16_384, 8192, 4096, 2048, 1024)


def accuracy(labelled: pd.DataFrame, test: pd.DataFrame, width: int, model: str = "linear") -> float:
    """On this many buckets. Both tables hold texts, then labels."""
    texts, labels = labelled.to_numpy().T.tolist()
    data = alloop.Data(texts, labels, test=tuple(test.to_numpy().T.tolist()))
    with mock.patch.object(ngrams, "width_for", return_value=width):
        loop = alloop.Loop(data, model=model, strategy="random", initial=len(texts), budget=len(texts))
        return float(loop.run().accuracy.iloc[-1])


def report(name: str, samples: list[pd.DataFrame], test: pd.DataFrame) -> None:
    means = [np.mean([accuracy(sample, test, width) for sample in samples]) for width in WIDTHS]
    print(f"  {name:48}" + "".join(f"{100 * mean:8.1f}" for mean in means), flush=True)


def of_each_class(table: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    return table.groupby(table.columns[1]).sample(count, random_state=seed)


def banking77() -> None:
    folder = Path(os.environ["ALLOOP_BANKING77"])
    train = pd.read_csv(folder / "train.csv")
    test = pd.read_csv(folder / "test.csv")
    for count in (4, 20):
        samples = [of_each_class(train, count, seed) for seed in range(3)]
        report(f"Banking77, {count} labels a class", samples, test)


def generated_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two labelled texts of each of 1,000 classes, and one to test on."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        write_texts(path, 3000, 1000)
        table = pd.read_csv(path)
    labelled = of_each_class(table, 2, 0)
    return labelled, table.drop(labelled.index)


def generated() -> None:
    labelled, test = generated_tables()
    report("1,000 generated classes, 2 labels a class", [labelled], test)


def mlp() -> None:
    """Its first layer does not grow with the classes, so it keeps every bucket."""
    print(
        f"  {'The generated classes with mlp':48}{100 * accuracy(*generated_tables(), WIDTHS[0], 'mlp'):8.1f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"  {'Buckets':48}" + "".join(f"{width:8,}" for width in WIDTHS))
    cases = {"banking77": banking77, "generated": generated, "mlp": mlp}
    for name in sys.argv[1:] or cases:
        cases[name]()
