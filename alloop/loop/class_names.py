"""Lets data and settings that were written before a change of the classes serve after it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from alloop.data.dataset import Dataset, LabelledSet
from alloop.data.feeding.labels import LabelForm
from alloop.errors import DataError
from alloop.store.class_list import ClassList
from alloop.store.run import Store
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName
from alloop.validation import plain

_TEST_INPUTS = "test digests"
_TEST_LABELS = "test labels"


def class_weights(loss: Any, classes: ClassList) -> Any:
    """A `loss` setting with the present names. A class that was merged or removed has no weight."""
    if not isinstance(loss, Mapping) or not classes.former:
        return loss
    former = {str(name) for name in classes.former}
    renamed = {str(name): str(present) for name, present in classes.renamed().items()}
    given = {str(plain(name)): weight for name, weight in loss.items()}
    carried = {renamed[name]: weight for name, weight in given.items() if name in renamed}
    return carried | {name: weight for name, weight in given.items() if name not in former}


@dataclass(frozen=True, eq=False)
class _InDatasNames(LabelForm):
    """A collate function numbers the names that it was written for, so each output takes the one in its place."""

    classes: tuple[ClassName, ...] = ()

    def values(self, task: Task, targets: Tensor) -> list[Any]:
        if any(name in task.former_names for name in self.classes):
            names = (*self.classes, *task.classes[len(self.classes) :])
            task = replace(task, classes=names[: len(task.classes)], former_names={})
        return super().values(task, targets)


def keep_names_in_batches(dataset: Dataset) -> None:
    feed = dataset.inputs.feed
    if feed is None:
        return
    for collation in filter(None, (feed.collation, feed.training_collation)):
        form = collation.form
        collation.form = _InDatasNames(form.example, form.as_positions, dataset.task.classes)


def record_test_set(store: Store, test: LabelledSet | None) -> None:
    """Once. Its fingerprint alone would not tell new names from new labels."""
    if test is None or store.directory is None or not store.classes() or store.get(_TEST_INPUTS) is not None:
        return
    task = store.task()
    store.put(_TEST_INPUTS, test.inputs.digests.astype("<u8").tobytes())
    store.put(_TEST_LABELS, [task.map_classes(label, plain) for label in test.labels])


def is_same_test_set(store: Store, test: LabelledSet | None) -> bool:
    """But for the names of classes, and for what became of the rows of removed ones."""
    if test is None or not store.class_list().former or store.get(_TEST_INPUTS) is None:
        return False
    task = store.task()
    digests = np.frombuffer(store.get(_TEST_INPUTS), "<u8").tolist()
    try:
        before = list(zip(digests, map(task.carried_over, store.get(_TEST_LABELS)), strict=True))
        now = list(zip(test.inputs.digests.tolist(), map(task.carried_over, test.labels), strict=True))
    except DataError:
        return False
    left_out = {content for content, label in before if label is None}
    return [row for row in before if row[0] not in left_out] == [row for row in now if row[0] not in left_out]
