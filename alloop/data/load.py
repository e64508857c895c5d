"""load_data: from a name or a path to Data."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from alloop.data import arrays, named
from alloop.data.arrays import Split
from alloop.data.convert import as_labels
from alloop.data.core import Data
from alloop.data.inputs import Subset
from alloop.data.task import Label
from alloop.errors import AlloopError, unknown
from alloop.files import PathLike
from alloop.seeds import stream

NAMES = (*named.BUNDLED, *named.ON_HUB, named.ROTATED)


def load_data(
    source: PathLike,
    *,
    label: str | None = None,
    test: PathLike | float | None = None,
    classes: Iterable[Label] | None = None,
    task: str | None = None,
    path: PathLike | None = None,
    limit: int | None = None,
) -> Data:
    """Read a known name, a file, a folder or "hf:owner/name".

    label: the column that holds the labels.
    test: a second source to test on, or the share of this one to set aside.
    path: a local copy of a named set.
    limit: keep a fixed random sample of this many rows as the pool.
    """
    (inputs, labels), test_split = _read(source, label, path)
    if source in named.REGRESSION:
        task = task or "regression"
    rows = inputs.rows
    order = stream("load").permutation(len(rows))
    if isinstance(test, int | float):
        held = round(test * len(rows)) if 0 < test < 1 else 0
        if not 0 < held < len(rows) or labels is None:
            raise AlloopError(f"test={test} must be a share between 0 and 1 of fully labelled data.")
        labels = as_labels(labels, len(rows), "the labels")
        test_rows, order = np.sort(order[:held]), order[held:]
        test_split = Subset(inputs, test_rows), [labels[row] for row in test_rows]
    elif test is not None:
        test_split = _read(test, label, None)[0]
    if limit is not None and limit < 1:
        raise AlloopError(f"limit must be 1 or more, not {limit}.")
    ids = None
    if len(order[:limit]) < len(rows):
        ids = np.sort(order[:limit])
        inputs, labels = Subset(inputs, ids), None if labels is None else [labels[row] for row in ids]
    known = None
    if isinstance(labels, list) and None in labels:
        pairs = zip(rows if ids is None else ids, labels, strict=True)
        known, labels = {id: label for id, label in pairs if label is not None}, None
    return Data(inputs, labels, test=test_split, classes=classes, known=known, ids=ids, task=task)


def _read(source: PathLike, label: str | None, copy: PathLike | None) -> tuple[Split, Split | None]:
    name = source if isinstance(source, str) else ""
    if name in named.BUNDLED:
        return named.bundled(name)
    if name == named.ROTATED:
        pool, upright = _read("fashion-mnist", label, copy)
        return named.rotated(pool, "pool"), named.rotated(upright, "test") if upright else None
    if name in named.ON_HUB or name.startswith("hf:"):
        if copy := copy or (name in named.ON_HUB and named.local_copy(name)) or None:
            return _read(Path(copy), label, None)
        remedy = "To use a local copy, give its folder as path (data.path=FOLDER for a recipe)"
        remedy += f" or set {named.variable(name)}." if name in named.ON_HUB else "."
        return named.from_hub(named.ON_HUB.get(name, name[3:]), label, remedy)
    path = Path(source).expanduser()
    if not path.exists():
        if name and not path.suffix and len(path.parts) == 1:
            raise unknown("data set or file", name, NAMES)
        raise AlloopError(f"There is no file or folder {path}.")
    if path.is_dir():
        if images := arrays.idx_images(path, "train"):
            test = arrays.idx_images(path, "test")
            return arrays.read_idx_split(images), arrays.read_idx_split(test) if test else None
        if named.is_hub_copy(path):
            return named.from_hub_copy(path, label)
        raise AlloopError(f"Found no IDX files and no saved data set in {path}.")
    if path.suffix.lower() in (".npy", ".npz"):
        return arrays.read_numpy_splits(path)
    return arrays.read_idx_split(path), None
