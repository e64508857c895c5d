"""A small sample of each task. To add a task's, add an entry to SAMPLES; the contract suite does the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

import alloop
from alloop.data.core import dataset_of
from alloop.models.tagging.pieces import Pieces
from alloop.tasks.base import Trait
from alloop.tasks.registry import make_task
from tests.support import BRIEF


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
    step: float = 0.5  # by which its loss is descended
    brief: Any = field(default_factory=lambda: BRIEF)  # the `training` of a run that need learn nothing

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

    def blank_outputs(self, task, inputs):
        """Those of a model that knows nothing."""
        if Trait.SPANS in task.traits:
            pieces = Pieces.of(inputs)
            offsets = pieces.padded(torch.from_numpy(pieces.all_offsets))
            return task.outputs_of(offsets, torch.zeros(*offsets.shape[:2], task.width))
        if Trait.MASK in task.traits:
            return torch.zeros(len(inputs), task.width, *inputs.shape[2:])
        return torch.zeros(len(inputs), task.width)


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


# Tasks whose labels mark words or pixels. Only learners of their own take them.


def sentences(count, seed):
    """Of words that tiny_encoder knows. A run of a-words is a span of the first topic, and so on."""
    rng = np.random.default_rng(seed)
    words = [f"{letter}{level}" for letter in "abc" for level in range(3)] + ["c4", "b4", "a4"] * 2
    return [" ".join(rng.choice(words, 5)) for _ in range(count)]


def spans_in(text):
    found = re.finditer(r"([abc])[012]( \1[012])*", text)
    return [{"start": run.start(), "end": run.end(), "label": TOPICS["abc".index(run[1])]} for run in found]


def pictures(count, seed):
    """Blocks of 4 by 4 pixels, each mostly red, green or blue."""
    rng = np.random.default_rng(seed)
    channels = rng.integers(3, size=(count, 2, 3)).repeat(4, 1).repeat(4, 2)
    return (np.eye(3)[channels].transpose(0, 3, 1, 2) + 0.2 * rng.random((count, 3, 8, 12))).astype(
        np.float32
    )


def span(start, end, label="fee"):
    return {"start": start, "end": end, "label": label}


DENSE_SAMPLES = {
    "spans": Sample(
        "spans",
        label=spans_in,
        bad_labels=[
            "fee",
            None,
            ["fee"],
            span(0, 2),
            [span(0, 2, "loan")],
            [span(2, 2)],
            [span(-1, 2)],
            [span(0.5, 2)],
            [span(0, 5), span(3, 8)],
            [{"start": 0, "end": 2}],
        ],
        classes=TOPICS,
        inputs=sentences,
        brief=None,
    ),
    "segmentation": Sample(
        "segmentation",
        label=lambda picture: make_task("segmentation", TOPICS).check(picture.argmax(0)),
        bad_labels=[
            "fee",
            None,
            1,
            [0, 1],
            np.full((8, 12), 3),
            np.full((8, 12), 0.5),
            np.zeros((2, 8, 12)),
            {},
        ],
        classes=TOPICS,
        inputs=pictures,
        step=50,
    ),
}
