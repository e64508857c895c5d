"""Data sets by name: scikit-learn's bundled ones, and the one that is made by turning pictures."""

import numpy as np
import torch

from alloop.data.convert import as_inputs
from alloop.data.inputs import ArrayInputs, Inputs, chunks
from alloop.data.pictures import warp
from alloop.files import PathLike
from alloop.readers.arrays import Split
from alloop.readers.hub import HUB_PREFIX, ON_HUB
from alloop.seeds import stream

BUNDLED = ("digits", "iris", "wine", "breast-cancer", "diabetes")
ROTATED = "rotated-fashion-mnist"
TASKS = {"diabetes": "regression", ROTATED: "regression"}  # where it is not the default


def needs_download(source: PathLike) -> bool:
    """Whether a source comes from the hub, unless there is a local copy."""
    return source in (*ON_HUB, ROTATED) or str(source).startswith(HUB_PREFIX)


def bundled(name: str) -> tuple[Split, Split]:
    """A fixed 70/30 split, the same for every seed."""
    from sklearn import datasets
    from sklearn.model_selection import train_test_split

    load = getattr(datasets, f"load_{name.replace('-', '_')}")
    X, y = load(return_X_y=True)
    strata = None if name == "diabetes" else y
    X_pool, X_test, y_pool, y_test = train_test_split(
        X.astype(np.float32), y, test_size=0.3, random_state=0, stratify=strata
    )
    return (as_inputs(X_pool), y_pool), (as_inputs(X_test), y_test)


def rotated(inputs: Inputs, split_name: str) -> Split:
    """Each picture turned by a fixed random angle within 45 degrees, which becomes its label."""
    angles = torch.from_numpy(stream("rotated", split_name).uniform(-45, 45, len(inputs))).float()
    batches = []
    for rows in chunks(inputs.rows, 2048):
        turned = warp(inputs.take(rows), angles[rows])
        batches.append((255 * turned).round().byte())
    return ArrayInputs(torch.cat(batches).numpy(), pixels=True), angles
