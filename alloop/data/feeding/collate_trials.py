"""Finds by trial which form of rows a user's collate function takes, and how it numbers the classes."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from alloop.data.dataset import Dataset
from alloop.data.feeding.collation import Collate, Collation, LabelsBeside, examine
from alloop.data.feeding.labels import LabelForm
from alloop.data.feeding.reading import RowReader
from alloop.data.feeding.slots import Slot, likely_slots
from alloop.errors import DataError, SettingsError, listing
from alloop.tasks.base import Task, Trait


def find_collation(
    collate: Collate, reader: RowReader, example: Any, task: Task, samples: Sequence[Any]
) -> Collation:
    """Whether the function takes rows or inputs alone, and classes by name or by position, is found by trial."""
    errors = []
    working = []
    for function, slot, form in _ways(collate, reader, example, samples[0]):
        try:
            collation = examine(function, slot, form, task, samples)
            if _gives_targets(collation, task, samples[0]):
                return collation
            working.append(collation)
        except DataError as error:
            errors.append(error)
    if working:
        return working[0]
    raise DataError(
        f"{errors[0]} It gets a list of rows with their labels, as from a DataLoader, or else of inputs alone."
    ) from errors[0].__cause__


def _ways(
    collate: Collate, reader: RowReader, example: Any, sample: Any
) -> Iterator[tuple[Any, Slot, LabelForm]]:
    positions = LabelForm(example, as_positions=True)
    for slot in [reader.slot] if reader.slot else [*likely_slots(sample), *_missed_key(collate, sample)]:
        yield collate, slot, LabelForm(example)
        yield collate, slot, positions
    key = reader.slot.path[-1] if reader.slot else None
    yield LabelsBeside(collate, key if isinstance(key, str) else "labels"), Slot((1,), tuple, 2), positions


def _missed_key(collate: Collate, sample: Any) -> list[Slot]:
    """What the function looks for in vain in a dict without a label is the label."""
    try:
        collate([copy.copy(sample)])
    except Exception as error:
        if isinstance(error, KeyError) and isinstance(sample, Mapping):
            return [Slot(error.args[:1])]
    return []


def _gives_targets(collation: Collation, task: Task, sample: Any) -> bool:
    if Trait.ONE_CLASS in task.traits:
        codes = _class_codes(collation, task, sample)
        return codes is not None and sorted(codes) == list(range(task.width))
    batch = collation.trial([sample, sample])
    return any(isinstance(batch[path], Tensor) for path in collation.label_paths)


def _class_codes(collation: Collation, task: Task, sample: Any) -> list[float] | None:
    """The number that stands for each class in a batch. None if no number does."""
    labels = collation.form.values(task, task.encode(list(task.classes)))
    batches = [collation.trial([sample, sample], [label, label]) for label in labels]
    for path in collation.label_paths:
        with suppress(KeyError, AttributeError, TypeError):  # what stands there is no tensor
            if all(batch[path].numel() == 2 for batch in batches):
                return [batch[path].flatten()[0].item() for batch in batches]
            if all(batch[path].shape == (2, task.width) for batch in batches):
                return [batch[path][0].argmax().item() for batch in batches]
    return None


def follow_class_order(dataset: Dataset, collation: Collation, sample: Any, has_classes: bool) -> None:
    """A model's outputs are in the order in which the collate function numbers the classes."""
    task = dataset.task
    if Trait.ONE_CLASS not in task.traits:
        return
    codes = _class_codes(collation, task, sample)
    if codes is None:
        if not has_classes and isinstance(task.classes[0], str):
            dataset.notes.append(
                f"Batches hold the classes by name. Took the model's outputs to be {listing(task.classes, 10)}, in "
                "this order. If it numbers them otherwise, list them in classes=."
            )
        return
    if len(set(codes)) < len(codes):
        raise DataError(
            "The collate function gives several of the rows' labels the same target. Have each row hold the "
            "label that the model is to predict."
        )
    ordered = tuple(task.classes[position] for position in np.argsort(codes))
    if ordered != tuple(task.classes) and has_classes:
        raise SettingsError(
            f"Batches number the classes as {listing(ordered, 10)}, so classes must be in that order, which is "
            "that of the model's outputs."
        )
    dataset.task = replace(task, classes=ordered)
