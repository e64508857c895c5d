"""Rows of any form, read one at a time, with their labels kept apart."""

import io
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from alloop.data import trees
from alloop.data.feeding.slots import Slot
from alloop.data.feeding.workers import Workers
from alloop.data.inputs import Inputs, chunks, digest, not_finite
from alloop.data.rows import read_row, spaced_and_first_rows
from alloop.errors import DataError
from alloop.numerics import to_numpy
from alloop.validation import plain

RANDOM_ROWS = (
    "The dataset gives a different input each time a row is read, so scores and accuracy would be noise. "
    "Take its augmentation out, and pass it as Data(..., transform=, eval_transform=). "
    "For segmentation, pass it as Loop(..., training={'augment': function})."
)

_BLOCK_ROWS = 128
_PROBED_ROWS = 32  # from the start, and as many from all over


def probed_rows(count: int) -> list[int]:
    return spaced_and_first_rows(count, _PROBED_ROWS)


class _Survey(NamedTuple):
    digests: list[int]
    labels: list[Any]
    shapes: set[Any]


class Rows(Inputs):
    """The inputs in a source that has a length and gives rows by position. No label is left in one.

    Attributes:
        slot: Where the source keeps its labels, if it has any.
        steps: In turn they make an input of the source like those of the pool.
        checks_numbers: Whether NaN is refused. A transform or a collate function may fill it in.
        class_names: What the labels 0, 1, ... stand for, if the user has named them.
    """

    kind = "rows"

    def __init__(self, source: Any, slot: Slot | None, workers: Workers | None = None) -> None:
        self.source = source
        self.slot = slot
        self.workers = workers or Workers()
        self.steps: list[Any] = []
        self.checks_numbers = False
        self.class_names: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> list[Any]:
        return [self.item(row) for row in rows]

    def item(self, row: int) -> Any:
        return self.pair(row)[0]

    def pair(self, row: int) -> tuple[Any, Any]:
        """A row's input, and its label or None."""
        input = read_row(self.source, row)
        label = None
        if self.slot is not None:
            try:
                label = self.slot.label(input)
            except KeyError:
                raise DataError(
                    f"Row {row} has no label at {trees.spelt(self.slot.path)}, as others do."
                ) from None
            input = self.slot.strip(input)
        elif type(input) is tuple and len(input) == 1:  # as a TensorDataset gives it
            (input,) = input
        for step in self.steps:
            input = step(input)
        return input, label

    def carried_labels(self) -> list[Any] | None:
        if self.slot is None:
            return None
        if not self.class_names:
            return self._survey.labels
        names: dict[Any, Any] = {-1: None, **dict(enumerate(self.class_names))}
        numbers = map(plain, self._survey.labels)
        return [names.get(label, label) if isinstance(label, int | float) else label for label in numbers]

    @property
    def are_alike(self) -> bool:
        """Whether all inputs have the same shapes."""
        return len(self._survey.shapes) == 1

    @cached_property
    def digests(self) -> np.ndarray:
        return np.array(self._survey.digests, np.uint64)

    def _contents(self) -> Iterator[bytes]:
        return (content(self.item(row)) for row in self.rows)

    @cached_property
    def _survey(self) -> _Survey:
        """One pass gives all of it, since reading a row may mean decoding a picture."""
        whole = _Survey([], [], set())
        for block in self.workers.map(self._survey_block, list(chunks(self.rows, _BLOCK_ROWS)), self.source):
            whole.digests.extend(block.digests)
            whole.labels.extend(block.labels)
            whole.shapes.update(block.shapes)
        return whole

    def _survey_block(self, rows: np.ndarray) -> _Survey:
        block = _Survey([], [], set())
        for row in rows:
            input, label = self.pair(row)
            values = list(trees.leaves(input).values())
            if self.checks_numbers and not all(map(_is_finite, values)):
                raise not_finite("the dataset", row)
            block.digests.append(digest(content(input)))
            # A worker would keep a file open for each tensor that it sends.
            block.labels.append(to_numpy(label).copy() if isinstance(label, torch.Tensor) else label)
            block.shapes.add(tuple(map(_shape, values)))
        return block

    def is_random(self) -> bool:
        """Whether reading a row again gives another input."""
        rows = np.resize(probed_rows(len(self)), _PROBED_ROWS)
        return any(content(self.item(row)) != content(self.item(row)) for row in rows)


def _shape(value: Any) -> Any:
    if isinstance(value, Image.Image):
        return value.size
    if isinstance(value, str | list | tuple):
        return len(value)
    return tuple(getattr(value, "shape", ()))


def _is_finite(value: Any) -> bool:
    if not isinstance(value, torch.Tensor | np.ndarray | np.floating | float):
        return True
    array = to_numpy(value)
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def content(value: Any) -> bytes:
    """The bytes of every field of an input or a batch."""
    return b"\0".join(_bytes(leaf) for leaf in trees.leaves(value).values())


def _bytes(value: Any) -> bytes:
    if isinstance(value, str | PurePath):
        return str(value).encode(errors="surrogatepass")
    if isinstance(value, Image.Image):
        return (value.convert("RGBA") if value.mode in ("P", "PA") else value).tobytes()
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return _bytes(value.data)
    if isinstance(value, torch.Tensor) and value.layout != torch.strided:
        entries = value.to_sparse_coo().coalesce()
        return _bytes(entries.indices()) + _bytes(entries.values())
    if hasattr(value, "tocoo"):
        entries = value.tocsr().sorted_indices()
        return entries.indptr.tobytes() + entries.indices.tobytes() + entries.data.tobytes()
    if isinstance(value, torch.Tensor | np.ndarray | np.generic) and to_numpy(value).dtype != object:
        return to_numpy(value).tobytes()
    if value is None or isinstance(value, int | float | list | tuple):
        return ascii(value).encode()
    if isinstance(value, set | frozenset):  # whose order changes with PYTHONHASHSEED
        return ascii(sorted(map(content, value))).encode()
    buffer = io.BytesIO()
    _SortingPickler(buffer, 4).dump(value)
    return buffer.getvalue()


class _SortingPickler(pickle.Pickler):
    """Gives an object that holds a set of strings the same bytes in every process."""

    def persistent_id(self, value: Any) -> list[str] | None:
        if isinstance(value, set | frozenset) and all(isinstance(member, str) for member in value):
            return sorted(value)
        return None
