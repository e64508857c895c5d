"""Reads a pool's rows, and then other rows and bare inputs alike."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, SequentialSampler

from alloop.data import trees
from alloop.data.feeding.label_guessing import find_slot, slot_holding, usual_slot
from alloop.data.feeding.rows import RANDOM_ROWS, Rows, content, probed_rows
from alloop.data.feeding.slots import LabelPlace, Slot, named_slot, with_echoes
from alloop.data.feeding.sources import Columns, source_of
from alloop.data.feeding.tracing import trace
from alloop.data.feeding.transforms import fitting_transform, sketch
from alloop.data.feeding.unaugmented import unaugmented
from alloop.data.feeding.workers import Workers
from alloop.data.images import open_image
from alloop.data.inputs import digest
from alloop.data.notes import Aside
from alloop.data.rows import read_row
from alloop.errors import DataError
from alloop.tasks.base import Trait
from alloop.tasks.registry import task_kind
from alloop.validation import is_indexable


@dataclass(eq=False)
class RawTransform:
    """The evaluation transform inside a DataModule's dataset, which inputs from elsewhere have not been through.

    Attributes:
        takes: The `type_of` what it is given, and `gives` that of what it returns.
        picture_mode: Such as "RGB", if it is given pictures.
        known: The hashes of the inputs that the DataModule gives.
    """

    function: Callable[[Any], Any]
    takes: Any
    gives: Any
    picture_mode: str | None = None
    known: list[np.ndarray] = field(default_factory=list)

    def is_due(self, input: Any) -> bool:
        if any(np.uint64(digest(content(input))) in digests for digests in self.known):
            return False
        return self.takes == self.gives or type_of(input) != self.gives


def type_of(input: Any) -> Any:
    """What tells a raw input from a transformed one, by its first field."""
    first = next((leaf for leaf in trees.leaves(input).values() if leaf is not None), None)
    return type(first).__name__, str(getattr(first, "dtype", None)), getattr(first, "ndim", None)


@dataclass(eq=False)
class RowReader:
    """Knows the form of a pool's rows.

    Attributes:
        slot: Where they keep their labels, if they have any.
        example: One of the pool's inputs.
        steady_dataset: A DataModule's training set as it is read outside training.
    """

    slot: Slot | None = None
    example: Any = None
    task_name: str | None = None
    notes: list[str] = field(default_factory=list)
    workers: Workers = field(default_factory=Workers)
    raw_transform: RawTransform | None = None
    class_names: list[str] = field(default_factory=list)
    steady_dataset: Any = None

    @classmethod
    def for_pool(
        cls,
        values: Any,
        label: LabelPlace | None = None,
        task_name: str | None = None,
        y: Any = None,
        has_classes: bool = False,
        collate: Any = None,
        is_label_kept: bool = False,
    ) -> "RowReader":
        """`y` holds the labels if they are given apart. Then any in the rows are only left out.

        `collate` may show which field the label is; see `find_slot`.
        """
        source = source_of(values, "the inputs")
        first = read_row(source, 0)
        reader = cls(example=Rows(source, None).item(0), task_name=task_name)
        is_new_key = isinstance(label, str) and isinstance(first, Mapping) and label not in first
        if is_new_key and (has_classes or y is not None):
            reader.slot = Slot((label,))
            reader.notes.append(Aside(f"The rows have no {label!r}. Labels are put there for training."))
            return reader
        if label is not None:
            reader.slot = named_slot(first, label)
        elif y is None and not isinstance(source, Columns):
            follow = partial(trace, collate) if collate is not None else None
            reader.slot = find_slot(_sample(source), reader.notes, task_name, follow, is_label_kept)
        elif trees.fields(first) is not None:
            reader.slot = _slot_beside(source, y, reader.notes, task_name)
        if reader.slot is not None:
            every_row = (read_row(source, row) for row in range(len(source)))
            reader.slot = with_echoes(reader.slot, every_row, first, reader.notes)
            reader.example = reader.slot.strip(first)
        return reader

    def read(self, values: Any, what: str) -> Rows:
        """A dataset, or inputs with or without their labels."""
        if isinstance(values, DataLoader) and isinstance(values.sampler, SequentialSampler):
            values = values.dataset
        parts = len(self.example) if type(self.example) is tuple else 0
        source = source_of(values, what, parts)
        rows = Rows(source, self._slot_in(source), self.workers)
        rows.guesses = self.notes
        first = rows.item(0)
        is_picture = isinstance(first, str | os.PathLike | Image.Image)
        if is_picture and self._picture_mode and (self.raw_transform or not isinstance(first, Image.Image)):
            rows.steps.append(partial(_as_picture, self._picture_mode))
        fields = [path for path, leaf in trees.leaves(self.example).items() if leaf is not None]
        if len(fields) == 1 and fields[0] and trees.fields(first) is None:  # a picture for {"image": ...}
            rows.steps.append(partial(trees.put, self.example, fields[0]))
        if self.raw_transform and _is_bare(source) and self.raw_transform.is_due(rows.item(0)):
            name = "The DataModule's evaluation transform"
            rows.steps.append(fitting_transform(self.raw_transform.function, name, rows.item(0)))
        if trees.fields(self.example) is not None and trees.fields(rows.item(0)) is None:
            raise DataError(
                f"Each input of the pool is like {sketch(self.example)}, but {what} hold {sketch(rows.item(0))}. "
                "Give them in that form, or in a dataset like the pool's."
            )
        return rows

    def unpack(
        self, values: Any, what: str = "the inputs", label: Any = None, labelled: bool = True
    ) -> tuple[Rows, list[Any] | None]:
        """As `alloop.data.convert.unpack`. The label's place is known already."""
        rows = values if isinstance(values, Rows) else self.read(values, what)
        if not isinstance(values, Rows) and not _is_bare(rows.source) and rows.is_random():
            rows = self.read(self._without_augmentation(rows), what)
        rows.class_names = self.class_names
        return rows, rows.carried_labels() if labelled else None

    def _without_augmentation(self, rows: Rows) -> Any:
        """Such as a DataModule's own training set, when it is given to be predicted."""
        steady = None
        if self.steady_dataset is not None:
            steady = unaugmented(rows.source, rows.slot, [self.steady_dataset])
        if steady is None:
            raise DataError(RANDOM_ROWS)
        return steady

    def name_classes(self, classes: Sequence[Any] | None) -> None:
        """Where all classes are names, numbers in the rows are positions among them."""
        if self.task_name and Trait.CLASSES not in task_kind(self.task_name).traits:
            return
        if classes is not None and all(isinstance(name, str) for name in classes):
            self.class_names = list(classes)

    @property
    def _picture_mode(self) -> str | None:
        """That of the pool's raw inputs, if they are pictures."""
        if self.raw_transform is not None:
            return self.raw_transform.picture_mode
        return getattr(self.example, "mode", None) if isinstance(self.example, Image.Image) else None

    def _slot_in(self, source: Any) -> Slot | None:
        first = read_row(source, 0)
        has_more = len(trees.leaves(first)) > len(trees.leaves(self.example))
        if self.slot is not None and self.slot.is_in(first) and (has_more or not self.slot.sequence):
            return self.slot
        if has_more and self.slot is None:
            return find_slot(_sample(source), self.notes, self.task_name)
        return None


def _as_picture(mode: str, value: Any) -> Any:
    """A file or a picture, with the channels of those in the pool."""
    if not isinstance(value, Image.Image):
        value = open_image(Path(value))
    return value.convert(mode) if isinstance(value, Image.Image) else value


def _slot_beside(source: Any, y: Any, notes: list[str], task_name: str | None) -> Slot | None:
    """Where the labels need not come from the rows, a field is taken for one only on good grounds."""
    rows = _sample(source)
    if isinstance(rows[0], Mapping) or not _is_bare(source):
        usual = usual_slot(rows, notes, task_name)
        if usual is not None:
            return usual
    if not is_indexable(y) or isinstance(y, Mapping) or len(y) != len(source):
        return None
    labels = getattr(y, "iloc", y)
    return slot_holding(rows, [labels[row] for row in probed_rows(len(source))])


def _sample(source: Any) -> list[Any]:
    return [read_row(source, row) for row in probed_rows(len(source))]


def _is_bare(source: Any) -> bool:
    """Whether these are inputs in a container, rather than a dataset, which prepares its own rows."""
    is_ours = type(source).__module__.startswith("alloop.")
    return is_ours or isinstance(source, list | tuple | np.ndarray | torch.Tensor)
