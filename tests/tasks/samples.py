"""A small sample of each task. To add a task's, add an entry to SAMPLES; the contract suite does the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import alloop
from alloop.data.core import dataset_of


def vectors(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 6)).astype(np.float32)


@dataclass(frozen=True)
class Sample:
    """Labels that a small network can learn from their inputs, and some values that are no labels."""

    name: str
    label: Callable[[Any], Any]  # one input to its label, in the stored form
    bad_labels: list[Any]
    classes: tuple[Any, ...] = ()
    inputs: Callable[[int, int], Any] = vectors  # (count, seed)
    output_names: tuple[str, ...] = ()

    @property
    def names(self):
        return self.classes or self.output_names or None

    def labelled(self, count=120, seed=0):
        inputs = self.inputs(count, seed)
        return inputs, [self.label(item) for item in inputs]

    def data(self, count=120):
        return alloop.Data(
            *self.labelled(count),
            test=self.labelled(60, seed=1),
            classes=self.names,
            task=self.name,
        )

    def task(self):
        return dataset_of(self.data()).task


TOPICS = ("fee", "card", "lost, stolen")  # not sorted, and one holds a separator

_SAMPLES = [
    Sample(
        "classification",
        label=lambda x: TOPICS[x[:3].argmax()],
        bad_labels=["loan", 7, None, ["fee", "card"], {"fee": 1}],
        classes=TOPICS,
    ),
    Sample(
        "multilabel",
        label=lambda x: [topic for topic, value in zip(TOPICS, x, strict=False) if value > 0.3],
        bad_labels=["loan", ["fee", "loan"], None, [None], [["fee"]], {"fee": 1}, [0, 1], [0, 2, 1]],
        classes=TOPICS,
    ),
    Sample(
        "regression",
        label=lambda x: round(float(8 * x[0] - 4 * x[1])) / 4,  # quarters survive single precision
        bad_labels=["much", None, float("nan"), float("inf"), {"value": 1}],
    ),
]
SAMPLES = {sample.name: sample for sample in _SAMPLES}
SAMPLES["several numbers"] = Sample(
    "regression",
    label=lambda x: [round(float(value)) / 4 for value in (8 * x[0] - 4 * x[1], 4 * x[2] + 8)],
    bad_labels=[
        "much",
        None,
        1.5,
        [1.5],
        [1, 2, 3],
        [1, float("nan")],
        [1, "much"],
        [[1], [2]],
        {"value": 1},
    ],
    output_names=("angle", "speed"),
)
