"""model="finetune:..." beside the frozen encoder and, on Banking77, a loop written by hand.

Usage: python scripts/benchmarks/finetuning.py SET LABELS... [--validation] [--seed N] [--sides SIDE...]

ALLOOP_BANKING77, ALLOOP_NLUPP and ALLOOP_FLOWERS name the data's folders. Every side gets the same random
labels. Its time is processor time on one thread, for loading the model, training it and predicting the test
set. With --validation, rows from the training set stand in for the test set: choose defaults on those.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lightning  # noqa: F401  # every side starts with the imports done
import numpy as np
import pandas as pd
import plain_finetuning
import sentence_transformers  # noqa: F401
import torch
import transformers

import alloop

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VALIDATION_SHARE = 0.1


class Rows(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray

    def part(self, rows: np.ndarray) -> "Rows":
        return Rows(self.inputs[rows], self.labels[rows])


def banking77() -> list[Rows]:
    folder = Path(os.environ["ALLOOP_BANKING77"])
    tables = [pd.read_csv(folder / f"{name}.csv") for name in ("train", "test")]
    return [Rows(table.text.to_numpy(object), table.category.to_numpy(object)) for table in tables]


def nlupp() -> list[Rows]:
    folder = Path(os.environ["ALLOOP_NLUPP"])
    tables = [pd.read_json(folder / f"{name}.jsonl", lines=True) for name in ("train", "test")]
    return [Rows(table.text.to_numpy(object), table.labels.to_numpy(object)) for table in tables]


def flowers() -> list[Rows]:
    """Every third photo is in the test set."""
    paths = sorted(Path(os.environ["ALLOOP_FLOWERS"]).glob("*/*.jpg"))
    photos = Rows(np.array(paths), np.array([path.parent.name for path in paths], object))
    is_test = np.arange(len(paths)) % 3 == 0
    return [photos.part(~is_test), photos.part(is_test)]


SETS = {
    "banking77": (banking77, MINILM),
    "nlupp": (nlupp, MINILM),
    "flowers": (flowers, "timm/resnet18.a1_in1k"),
}


def with_alloop(prefix: str, name: str, train: Rows, test: Rows, classes: list[str], seed: int) -> float:
    """The task's own measure: accuracy, or micro-F1. The model is saved too."""
    pairs = [(rows.inputs.tolist(), rows.labels.tolist()) for rows in (train, test)]
    data = alloop.Data(*pairs[0], test=pairs[1], classes=classes)
    count = len(train.labels)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ALLOOP_CACHE"] = f"{folder}/cache"
        settings: dict[str, Any] = {"initial": count, "budget": count, "seed": seed}
        last = (
            alloop.Loop(data, prefix + name, "random", directory=f"{folder}/run", **settings).run().iloc[-1]
        )
    return last.get("micro_f1", last.get("accuracy"))


def by_hand(name: str, train: Rows, test: Rows, classes: list[str], seed: int) -> float:
    targets = np.searchsorted(classes, train.labels)
    model = plain_finetuning.train(name, train.inputs, targets, len(classes), seed)
    return plain_finetuning.accuracy(model, test.inputs, np.searchsorted(classes, test.labels))


SIDES: dict[str, Callable[..., float]] = {
    "finetune": partial(with_alloop, "finetune:"),
    "frozen": partial(with_alloop, "hf:"),
    "by-hand": by_hand,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("labels", type=int, nargs="+")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sides", choices=SIDES, nargs="+")
    options = parser.parse_args()
    sides = options.sides or [side for side in SIDES if side != "by-hand" or options.set == "banking77"]
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()

    load, name = SETS[options.set]
    pool, test = load()
    classes = sorted(set(np.hstack([*pool.labels, *test.labels]).tolist()))
    order = np.random.default_rng(options.seed).permutation(len(pool.labels))
    if options.validation:
        order, held_out = np.split(order, [round(len(order) * (1 - VALIDATION_SHARE))])
        test = pool.part(held_out)
    for count in options.labels:
        for side in sides:
            start = time.process_time()
            score = SIDES[side](name, pool.part(order[:count]), test, classes, options.seed)
            seconds = time.process_time() - start
            print(f"{options.set}, {count:5} labels  {side:9} {score:.3f} {seconds:5.0f} s", flush=True)


if __name__ == "__main__":
    main()
