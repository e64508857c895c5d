"""How time and memory grow with rows, columns and classes, on generated data.

Each job runs in a new process on one thread. `python scripts/benchmarks/growth.py [CASE...]` runs it alone.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

Seconds = dict[str, float]


@contextmanager
def timed(seconds: Seconds, step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[step] = time.process_time() - start


def write_texts(path: Path, rows: int, classes: int) -> None:
    """Texts of 20 words, about 130 characters. Three words tell the class; the rest follow Zipf's law."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, rng.integers(3, 9))) for _ in range(50_000)]
    keywords = rng.integers(len(words), size=(classes, 3))
    labels = rng.permutation(rows) % classes
    numbers = np.hstack([keywords[labels], rng.zipf(1.2, (rows, 17)) % len(words)])
    texts = [" ".join(words[number] for number in row) for row in rng.permuted(numbers, axis=1)]
    pd.DataFrame({"text": texts, "label": [f"class {label}" for label in labels]}).to_csv(path, index=False)


def write_text_columns(path: Path, rows: int, columns: int) -> None:
    """The first column tells the class. The others hold the same texts in other orders."""
    write_texts(path, rows, 20)
    frame = pd.read_csv(path)
    for column in range(1, columns):
        frame[f"text {column}"] = np.roll(frame["text"].to_numpy(), column)
    frame.to_csv(path, index=False)


def write_numbers(path: Path, rows: int, columns: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    labels = rng.permutation(rows) % classes
    values = rng.normal(size=(classes, columns))[labels] + rng.normal(size=(rows, columns))
    frame = pd.DataFrame(values.round(3)).add_prefix("x")
    frame.join(pd.Series([f"class {label}" for label in labels], name="label")).to_csv(path, index=False)


# What grows, its usual size, and what writes a file of a given size.
CASES: dict[str, tuple[str, int, Callable[[Path, int], None]]] = {
    "texts": ("texts in 20 classes", 20_000, lambda path, size: write_texts(path, size, 20)),
    "columns": ("columns of 2,000 rows", 200, lambda path, size: write_numbers(path, 2000, size, 10)),
    "text-columns": ("columns of 2,000 texts", 2, lambda path, size: write_text_columns(path, 2000, size)),
    "text-classes": ("classes of 20,000 texts", 500, lambda path, size: write_texts(path, 20_000, size)),
    "classes": (
        "classes of 50,000 x 32 numbers",
        500,
        lambda path, size: write_numbers(path, 50_000, 32, size),
    ),
}


def job(path: Path) -> Seconds:
    """Read the file, run two rounds of 200 labels with every default, and predict all rows from the saved model."""
    import lightning  # noqa: F401  # imports are not timed
    import sklearn.feature_extraction.text  # noqa: F401

    from alloop import Loop, load_data, load_model

    seconds: Seconds = {}
    with timed(seconds, "read"):
        data = load_data(path)
    with timed(seconds, "rounds"):
        history = Loop(data, initial=200, query_size=200, budget=400, directory=path.parent / "run").run()
    with timed(seconds, "predict"):
        predictions = load_model(path.parent / "run").predict(data)
    assert len(history) == 2 and len(predictions) == len(data)
    return seconds


def peak_megabytes() -> float:
    """Of the whole process, with its imports and its data."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def growth(*names: str) -> None:
    """Reading, two rounds and predicting, at a usual size and ten times that: processor seconds and peak memory."""
    print(f"  {'':40}{'pandas':>8}{'read':>8}{'rounds':>8}{'predict':>8}{'MB':>7}")
    for name in names or CASES:
        what, usual, write = CASES[name]
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "data.csv"
                write(path, size)
                seconds: Seconds = {}
                with timed(seconds, "pandas"):
                    pd.read_csv(path)
                command = [sys.executable, __file__, "--job", str(path)]
                output = subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"})
            measured = json.loads(output.splitlines()[-1])
            times = "".join(f"{value:8.2f}" for value in (seconds | measured["seconds"]).values())
            print(f"  {size:>7,} {what:32}{times}{measured['megabytes']:7.0f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        warnings.simplefilter("ignore")
        print(json.dumps({"seconds": job(Path(sys.argv[2])), "megabytes": peak_megabytes()}))
    else:
        growth(*sys.argv[1:])
