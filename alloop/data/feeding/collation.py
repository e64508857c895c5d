"""From inputs to one batch: by stacking them, or by a user's collate function that is written for labelled rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import default_collate

from alloop.data import trees
from alloop.data.feeding.hooks import CPU, through_hooks
from alloop.data.feeding.labels import LabelForm, two_targets
from alloop.data.feeding.rows import content
from alloop.data.feeding.slots import Slot
from alloop.data.feeding.transforms import sketch
from alloop.data.images import ImageInputs
from alloop.data.trees import Path
from alloop.errors import AlloopError, DataError, cause
from alloop.seeds import seeded
from alloop.tasks.base import Task

Collate = Callable[[list[Any]], Any]


def stack(inputs: Sequence[Any]) -> Any:
    """torch's default collation, which here also takes pictures, dataclasses, lists of numbers and sparse rows."""
    try:
        return default_collate([_stackable(input) for input in inputs])
    except (RuntimeError, TypeError, KeyError) as error:
        raise DataError(
            f"Inputs such as {sketch(inputs[0])} cannot be stacked into a batch ({cause(error)}). Give them one "
            "shape with eval_transform=, or pad them with collate=."
        ) from error


def _stackable(value: Any, path: Path = ()) -> Any:
    if isinstance(value, Image.Image):
        channels = 1 if value.mode in ("1", "L") else 3
        return ImageInputs([value], (channels, value.height, value.width)).take(np.arange(1))[0]
    if isinstance(value, Tensor):
        return value.to_dense()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return torch.tensor(value)
    if hasattr(value, "toarray"):
        return torch.from_numpy(value.toarray().reshape(-1))
    held = trees.fields(value, path)
    if held is None:
        are_numbers = trees.is_run(value) and not any(isinstance(part, str) for part in value)
        return torch.tensor(value) if are_numbers else value
    kept = {name: _stackable(part, (*path, name)) for name, part in held.items() if part is not None}
    return list(kept.values()) if type(value) in (tuple, list) else kept


@dataclass(frozen=True, eq=False)
class LabelsBeside:
    """Makes a collate function for inputs alone one for pairs of input and label."""

    collate: Collate
    key: Any

    def __call__(self, pairs: list[Any]) -> Any:
        batch = self.collate([input for input, _ in pairs])
        labels = stack([label for _, label in pairs])
        if labels.dtype == torch.float64:  # what torch makes of Python's floats
            labels = labels.float()
        if isinstance(batch, Mapping):
            return trees.changed(batch, {self.key: labels})
        return batch, labels


@dataclass(eq=False)
class Collation:
    """A user's collate function, which is given rows of their own form but never their own labels.

    Attributes:
        stand_ins: Two labels that differ. The first fills the rows that are scored.
        label_paths: Where a batch has its labels, after the DataModule's hooks.
        input_paths: And where its other fields.
        reorders: Whether a batch has its rows in another order, as when they are sorted by length.
        mixes: Whether its labels are no longer one for each row, as with mixup.
    """

    collate: Collate
    slot: Slot
    form: LabelForm
    stand_ins: list[Any]
    datamodule: Any = None
    label_paths: list[Path] = field(default_factory=list)
    input_paths: list[Path] = field(default_factory=list)
    reorders: bool = False
    mixes: bool = False

    def __call__(self, inputs: Sequence[Any], labels: Sequence[Any] | None = None) -> "Collated":
        if labels is None:
            labels = [self.stand_ins[0]] * len(inputs)
        try:
            rows = [self.slot.fill(input, label) for input, label in zip(inputs, labels, strict=True)]
            return Collated(self.collate(rows), frozenset(self.label_paths))
        except AlloopError:
            raise
        except Exception as error:
            raise DataError(
                f"The collate function failed on rows with inputs such as {sketch(inputs[0])} ({cause(error)})."
            ) from error

    def transferred(self, batch: "Collated") -> Any:
        """The batch as a module's step would get it outside training, on the CPU."""
        try:
            return through_hooks(batch.value, CPU, datamodule=self.datamodule)
        except Exception as error:
            raise DataError(
                f"The DataModule's batch hooks fail outside training ({cause(error)})."
            ) from error

    def trial(
        self, inputs: Sequence[Any], labels: Sequence[Any] | None = None, seed: int = 0
    ) -> dict[Path, Any]:
        """The fields of a batch. Two trials differ by their arguments alone."""
        with seeded(seed, "collation"):
            return trees.leaves(self.transferred(self(trees.map_leaves(list(inputs), _copy), labels)))

    def order(self, inputs: Sequence[Any], seed: int = 0) -> np.ndarray | None:
        """For each row of the batch, its position among the inputs. None if that cannot be told.

        Positions are passed through the collate function a bit at a time, as one label or the other.
        """
        positions = np.arange(len(inputs))
        ones = self._labels_by_row(inputs, np.ones_like(positions), seed)
        zeros = self._labels_by_row(inputs, np.zeros_like(positions), seed)
        order = np.zeros_like(positions)
        for bit in range(max(1, len(inputs) - 1).bit_length()):
            marks = self._labels_by_row(inputs, positions >> bit & 1, seed)
            if len(marks) != len(inputs) or not set(marks) <= {*ones, *zeros}:
                return None
            order |= (np.array(marks, object) == np.array(ones, object)).astype(int) << bit
        return order if np.array_equal(np.sort(order), positions) else None

    def _labels_by_row(self, inputs: Sequence[Any], bits: np.ndarray, seed: int) -> list[bytes]:
        batch = self.trial(inputs, [self.stand_ins[bit] for bit in bits], seed)
        columns = [batch[path] for path in self.label_paths if _length(batch[path]) == len(inputs)]
        return [content(labels) for labels in zip(*columns, strict=True)]


class Collated(NamedTuple):
    """A batch as the user's own loader would give it.

    Attributes:
        label_paths: Where it has its labels, after the DataModule's hooks.
        transfer: `through_hooks` with that DataModule. A worker does not send it along.
    """

    value: Any
    label_paths: frozenset[Path]
    transfer: Callable[..., Any] | None = None


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _length(field: Any) -> int | None:
    if isinstance(field, list | tuple) or getattr(field, "ndim", 0) > 0:
        return len(field)
    return None


def examine(
    collate: Collate, slot: Slot, form: LabelForm, task: Task, inputs: Sequence[Any], datamodule: Any = None
) -> Collation:
    """Finds by trials on these inputs where the labels go. Raises DataError if the function cannot serve."""
    collation = Collation(collate, slot, form, form.values(task, two_targets(task)), datamodule)
    first, second = (collation.trial(inputs, [label] * len(inputs)) for label in collation.stand_ins)
    # A function may draw from a generator of its own, so that some fields differ in every trial.
    again = collation.trial(inputs)
    steady = [path for path in first if content(first[path]) == content(again.get(path))]
    collation.label_paths = [path for path in steady if content(first[path]) != content(second.get(path))]
    collation.input_paths = [path for path in first if path not in collation.label_paths]
    if not collation.label_paths or not collation.input_paths:
        raise DataError(
            "The collate function must keep each row's input and its label, and the label must be the field "
            f"that the model learns from. alloop took {trees.spelt(slot.path)} in each row for it; see label=."
        )
    orders = [collation.order(inputs), collation.order(inputs[::-1])]
    collation.mixes = any(order is None for order in orders)
    if not collation.mixes:
        collation.reorders = any(
            not np.array_equal(np.asarray(order), range(len(inputs))) for order in orders
        )
    return collation


def is_random(collation: Collation, inputs: Sequence[Any], with_hooks: bool = False) -> bool:
    """Whether the same inputs give another batch each time."""
    contents = set()
    with seeded("collation"):
        for _ in range(8):
            batch = collation(trees.map_leaves(list(inputs), _copy))
            contents.add(content(collation.transferred(batch) if with_hooks else batch.value))
    return len(contents) > 1
