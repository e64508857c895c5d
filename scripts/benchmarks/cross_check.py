"""What cross-check costs, in processor seconds on one thread: python scripts/benchmarks/cross_check.py [SET ...]

A set is anything that `load_data` reads, with a test split. The tested model is a constant, so all the time is
cross-check's own. Encoders start with an empty cache; `--reference` caps the labels, to time them on fewer.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import torch
from sklearn.dummy import DummyClassifier
from threadpoolctl import threadpool_limits

import alloop
from alloop.data.core import dataset_of
from alloop.models.registry import wrap_trained
from alloop.signals.reference import ReferenceSet
from alloop.strategies.engine import Engine

SCORED = 1000


def measure(name, max_reference):
    dataset = dataset_of(alloop.load_data(name))
    constant = DummyClassifier().fit(np.zeros(len(dataset.hidden)), dataset.hidden)
    model = wrap_trained(constant, dataset.inputs, None, None, "logits", None)
    targets = model.task.encode(dataset.hidden)
    reference = ReferenceSet(model.signals(dataset.inputs), dataset.inputs.rows, targets)
    source = model.signals(dataset.test.inputs)
    rows = dataset.test.inputs.rows[:SCORED]
    for inputs in (dataset.inputs, dataset.test.inputs):  # every run and study hashes its inputs anyway
        assert len(inputs.digests)

    start = time.process_time()
    engine = Engine([alloop.strategy("cross-check", max_reference=max_reference)], source, reference, seed=0)
    print(f"{name}: {engine.notes[0]}\n  fitting: {time.process_time() - start:.1f} s")
    for occasion in ("first", "again"):
        start = time.process_time()
        engine.measure(source, rows)
        print(f"  scoring, {occasion}: {1000 * (time.process_time() - start) / len(rows):.2f} ms an input")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["fashion-mnist", "imdb", "cifar10"])
    parser.add_argument("--reference", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as cache, threadpool_limits(1):
        os.environ["ALLOOP_CACHE"] = cache
        for name in arguments.sets:
            measure(name, arguments.reference)


if __name__ == "__main__":
    main()
