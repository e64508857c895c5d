"""Puts a Feed together from what the user gave, and tries each piece on a few rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from alloop.data import trees
from alloop.data.dataset import Dataset
from alloop.data.feeding.collate_trials import find_collation, follow_class_order
from alloop.data.feeding.collation import is_random
from alloop.data.feeding.feed import FedInputs, Feed
from alloop.data.feeding.reading import RowReader
from alloop.data.feeding.rows import RANDOM_ROWS, Rows, content, probed_rows
from alloop.data.feeding.slots import LabelPlace
from alloop.data.feeding.transforms import fitting_transform
from alloop.errors import DataError, SettingsError
from alloop.numerics import spaced_rows
from alloop.references import describe
from alloop.seeds import seeded

_TRIED_ROWS = 16


def stacked(
    values: Any, what: str, label: LabelPlace | None, labelled: bool, first_suffices: bool = False
) -> tuple[FedInputs, list[Any] | None]:
    """Rows that need no code of the user's, but are more than one array each. With them come their labels."""
    reader = RowReader.for_pool(values, label, y=None if labelled else ())
    rows = reader.read(values, what)
    rows.checks_numbers = True
    refuse_random(rows)
    feed = Feed(reader, first_suffices=first_suffices)
    FedInputs(rows, feed).take(_tried_rows(rows))
    feed.kind = kind_of(rows, feed)
    return FedInputs(rows, feed), rows.carried_labels() if labelled else None


def refuse_random(rows: Any) -> None:
    if rows.is_random():
        raise DataError(RANDOM_ROWS)


@dataclass(frozen=True)
class OwnCode:
    """The arguments of Data that are functions."""

    collate: Any = None
    transform: Any = None
    eval_transform: Any = None

    def __bool__(self) -> bool:
        return any(function is not None for function in vars(self).values())

    def attach(self, dataset: Dataset, reader: RowReader, y: Any, has_classes: bool) -> None:
        """Give a dataset of Rows its Feed."""
        rows = dataset.inputs
        assert isinstance(rows, Rows)
        feed = Feed(reader, augments=self.transform is not None)
        feed.description = {name: described(code) for name, code in vars(self).items() if code is not None}
        feed.transform = fitting_transform(self.transform, "transform", reader.example)
        feed.eval_transform = fitting_transform(self.eval_transform, "eval_transform", reader.example)
        _check_transforms(feed, rows, dataset.notes)
        if self.collate is not None:
            if not callable(self.collate):
                raise SettingsError(
                    f"collate must be a function of a list of rows, not {self.collate!r:.60}."
                )
            samples = tried_samples(FedInputs(rows, feed))
            collation = find_collation(self.collate, reader, example_label(dataset, y), dataset.task, samples)
            if is_random(collation, samples):
                raise DataError(
                    "The collate function gives another batch each time, so scores and accuracy would be noise. "
                    "Move its augmentation to transform=, which applies to training alone."
                )
            follow_class_order(dataset, collation, samples[0], has_classes)
            feed.collation = feed.training_collation = collation
        feed_dataset(dataset, feed)


def feed_dataset(dataset: Dataset, feed: Feed, augmented: Rows | None = None) -> None:
    """Put a dataset's Rows behind the Feed, and try a batch of each kind."""
    rows = dataset.inputs
    assert isinstance(rows, Rows)
    with seeded("trial"):
        pool = FedInputs(rows, feed, augmented)
        feed.batch(pool, _tried_rows(rows))
        feed.training_batch(pool, _tried_rows(rows))
    feed.kind = kind_of(rows, feed)
    dataset.inputs = FedInputs(rows, feed, augmented)
    if dataset.test is not None:
        assert isinstance(dataset.test.inputs, Rows)
        dataset.test.inputs = FedInputs(dataset.test.inputs, feed)
        dataset.test.inputs.take(_tried_rows(dataset.test.inputs))


def _tried_rows(rows: Any) -> np.ndarray:
    return np.resize(np.unique(spaced_rows(len(rows), _TRIED_ROWS)), _TRIED_ROWS)


def tried_samples(inputs: FedInputs, training: bool = False) -> list[Any]:
    with seeded("trial"):
        return [inputs.sample(row, training) for row in _tried_rows(inputs)]


def kind_of(rows: Rows, feed: Feed) -> str:
    """What built-in models and the pool's embedding may take these inputs for."""
    inputs = FedInputs(rows, feed)
    batches = [inputs.take(np.array([row, row])) for row in probed_rows(len(rows))]
    if isinstance(batches[0], list | tuple) and all(isinstance(part, str) for part in batches[0]):
        return "text"
    if not all(isinstance(batch, Tensor) and len(batch) == 2 and batch.ndim > 1 for batch in batches):
        return "collated"
    may_be_padded = feed.collation is not None and feed.eval_transform is None and not rows.are_alike
    if may_be_padded or len({batch.shape for batch in batches}) > 1:
        return "collated"
    first = rows.item(0)
    is_picture = isinstance(first, Image.Image) or getattr(first, "ndim", 0) in (2, 3)
    return "image" if is_picture and batches[0].ndim in (3, 4) else "tensor"


def _check_transforms(feed: Feed, rows: Rows, notes: list[str]) -> None:
    inputs = [rows.item(row) for row in _tried_rows(rows)] * 2
    with seeded("trial"):
        evaluate = feed.eval_transform
        if evaluate and any(content(evaluate(input)) != content(evaluate(input)) for input in inputs):
            raise SettingsError(
                "eval_transform gives a different input each time, so scores and accuracy would be noise. "
                "Random steps belong in transform alone."
            )
        augment = feed.transform
        if augment is None or evaluate is not None:
            return
        given = trees.get(inputs[0], augment.path)
        if _is_raw(given) and not _is_raw(trees.get(augment(inputs[0]), augment.path)):
            raise SettingsError(
                f"transform turns each {type(given).__name__} into something else, but applies to training alone. "
                "Pass its steps that are not random as eval_transform too."
            )
        results = [content(augment(input)) for input in inputs]
        is_steady = results == [content(augment(input)) for input in inputs]
    if is_steady and results != [content(input) for input in inputs]:
        notes.append(
            "transform changes each input in the same way every time, but applies to training alone. If the model "
            "needs it for scoring too, pass it as eval_transform."
        )


def _is_raw(value: Any) -> bool:
    """Whether it is still a picture or a text, rather than numbers."""
    return isinstance(value, Image.Image | str)


def example_label(dataset: Dataset, y: Any = None) -> Any:
    """One label in the user's own form, if that says more than Python's plain values do."""
    if isinstance(y, np.ndarray) and y.ndim > 1 and y.dtype.kind in "biuf":
        return torch.tensor(y[0], dtype=torch.float32 if y.dtype.kind == "f" else None)
    if isinstance(y, Tensor | list):
        return y[0]
    for rows in (dataset.inputs, dataset.test.inputs if dataset.test else None):
        if isinstance(rows, Rows) and rows.slot is not None:
            labels = (rows.pair(row)[1] for row in probed_rows(len(rows)))
            example = next((label for label in labels if label is not None), None)
            if example is not None:
                return example
    return None


def described(code: Any) -> Any:
    """JSON for a function, or for a chain of them such as torchvision's Compose."""
    steps = list(code) if isinstance(code, torch.nn.Sequential) else getattr(code, "transforms", None)
    if isinstance(steps, list | tuple):
        return [type(code).__name__, *map(described, steps)]
    return describe(code)
