"""A pool of a million vectors, from a file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import apart
from pyarrow import parquet

import alloop

CASES = {name: {"strategy": name} for name in ("deepgini", "bald", "dsa", "auto")}
CASES["auto, semi-supervised"] = {"semi_supervised": True}


def write(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    centres, y = rng.normal(0, 0.3, (10, 128)).astype(np.float32), rng.integers(10, size=count)
    X = centres[y] + rng.standard_normal((count, 128), np.float32)
    np.save(folder / "pool.npy", X)
    np.save(folder / "labels.npy", y)
    columns = {f"x{number}": X[:, number] for number in range(128)}
    parquet.write_table(pa.table({**columns, "label": y}), folder / "pool.parquet")


def run(folder: Path, kind: str, options: dict[str, object]) -> None:
    if kind == "Parquet":
        data = alloop.load_data(folder / "pool.parquet")
    else:
        data = alloop.Data(np.load(folder / "pool.npy", mmap_mode="r"), np.load(folder / "labels.npy"))
    with tempfile.TemporaryDirectory() as directory:
        loop = alloop.Loop(
            data, "mlp", initial=100, query_size=100, budget=300, directory=directory, **options
        )
        assert len(loop.run()) == 3


def pools() -> None:
    """128 columns, 100,000 and 1,000,000 rows: opening the file and three rounds of 100 labels."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as big:
        apart(partial(write, Path(small), 100_000))
        apart(partial(write, Path(big), 1_000_000))
        for kind in ("memory map", "Parquet"):
            for name, options in CASES.items():
                one, other = (apart(partial(run, Path(folder), kind, options)) for folder in (small, big))
                print(
                    f"  {kind:12}{name:24}{one.seconds:6.1f} s {other.seconds:6.1f} s "
                    f"{other.seconds / one.seconds:5.1f} times {other.megabytes:5.0f} MB",
                    flush=True,
                )
