"""Inputs of every kind behind one interface: rows are fetched by position, a batch at a time."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch.utils.data import default_collate

from alloop.data.rows import label_place, read_row
from alloop.errors import DataError
from alloop.numerics import to_numpy

if TYPE_CHECKING:
    from alloop.data.feeding.feed import Feed

_BLOCK_VALUES = 2**17  # of a memory map that are in memory at once
_PROBED_ROWS = 16  # of a dataset that are read twice, to notice random transforms


def digest(content: Any) -> int:
    """A 64-bit hash of bytes. Stored runs know their rows by it."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Consecutive pieces of at most `size` rows."""
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def not_finite(what: str, row: int) -> DataError:
    return DataError(f"Row {row} of {what} holds NaN or infinity. Fill it in or leave the row out.")


class Inputs(ABC):
    """n inputs. `rows` below is always an integer array of positions.

    Attributes:
        kind: "tensor", "image", "text", "table" or "sparse"; or "collated" for what only a user's module reads.
        feed: Makes the batches, where the user's code has a part in them or an input has several parts.
        label_key: Where rows that are dicts keep their label.
        guesses: The `notes` of whoever made these inputs.
    """

    kind = "tensor"
    label_key: str | None = None
    guesses: Sequence[str] = ()
    feed: "Feed | None" = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """The rows as one batch, without labels."""

    def batch(self, rows: np.ndarray) -> Any:
        """The same as a torch module's BatchPreparer takes it. A user's collate function may reorder the rows."""
        if self.feed is None:
            return self.take(rows)
        return self.feed.batch(self, rows)[0]

    def sample(self, row: int, training: bool = False) -> Any:
        """One input after its transform, for the feed to collate."""
        return self.item(row)

    def native(self, rows: np.ndarray) -> Any:
        """The rows in the form that the user gave, as a scikit-learn estimator takes them.

        That is a NumPy array, a DataFrame, a list of strings or a sparse matrix. Tensors and pictures
        become arrays, and a dataset of dicts becomes a dict of arrays.
        """
        return _without_tensors(self.take(rows))

    @abstractmethod
    def item(self, row: int) -> Any:
        """One input, in the form that the user gave."""

    def shown(self, row: int) -> Any:
        """One input, as an oracle should see it."""
        return self.item(row)

    @abstractmethod
    def _contents(self) -> Iterator[Any]:
        """Each row's bytes."""

    @cached_property
    def digests(self) -> np.ndarray:
        """A hash of each row, which finds copies and changed data."""
        return np.fromiter(map(digest, self._contents()), np.uint64, len(self))

    def former_digests(self) -> np.ndarray:
        """The hashes that release 0.1.0 stored, which differ only for palette pictures in memory."""
        return self.digests

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on what was guessed about these inputs."""
        return self.guesses

    @property
    def rows(self) -> np.ndarray:
        """Every position."""
        return np.arange(len(self))


def _without_tensors(batch: Any) -> Any:
    if isinstance(batch, torch.Tensor):
        return to_numpy(batch)
    if isinstance(batch, Mapping):
        return {key: _without_tensors(part) for key, part in batch.items()}
    return batch


class ArrayInputs(Inputs):
    """An array or memory map. With `pixels`, bytes reach a model as floats in [0, 1]."""

    def __init__(self, array: np.ndarray, pixels: bool = False) -> None:
        self.array = array
        self.pixels = pixels
        if array.ndim in (3, 4):
            self.kind = "image"

    def __len__(self) -> int:
        return len(self.array)

    def _block(self, rows: np.ndarray) -> np.ndarray:
        """In this machine's byte order, and with single numbers as a column."""
        block = np.asarray(self.array[rows])
        block = block.astype(block.dtype.newbyteorder("="), copy=False)
        if block.ndim == 1:
            return block[:, None]
        return block

    def take(self, rows: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(self._block(rows))
        if self.pixels:
            return batch / 255
        return batch

    def native(self, rows: np.ndarray) -> Any:
        if self.pixels:
            return self.take(rows).numpy()
        return self._block(rows)

    def item(self, row: int) -> np.ndarray:
        return np.array(self.array[row])

    def _flat_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """The whole array as blocks (rows, values), each with its first row."""
        row_size = max(1, self.array[:1].size)
        step = max(1, _BLOCK_VALUES // row_size)
        for start in range(0, len(self), step):
            block = np.ascontiguousarray(self.array[start : start + step])
            yield start, block.reshape(len(block), -1)

    def _contents(self) -> Iterator[Any]:
        for _, block in self._flat_blocks():
            yield from block

    def check(self, what: str) -> None:
        """Refuse NaN and infinity."""
        if self.array.dtype.kind != "f":
            return
        for start, block in self._flat_blocks():
            finite = np.isfinite(block).all(1)
            if not finite.all():
                raise not_finite(what, start + int(finite.argmin()))


class TextInputs(Inputs):
    """Strings."""

    kind = "text"

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(texts)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> list[str]:
        return [self.texts[row] for row in rows]

    def item(self, row: int) -> str:
        return self.texts[row]

    def _contents(self) -> Iterator[bytes]:
        return (text.encode(errors="surrogatepass") for text in self.texts)


class DatasetInputs(Inputs):
    """A map-style dataset of x, (x, y, ...) or dicts. Its labels never reach a batch.

    Attributes:
        label_place: The label's position or key in a row, as named by `label` or else guessed.
    """

    def __init__(self, dataset: Any, label: int | str | None = None) -> None:
        self.dataset = dataset
        self.guesses: list[str] = []
        place: Any = label_place(dataset, label, self.guesses)
        self.label_place = place
        self.labelled = place is not None
        if isinstance(dataset[0], Mapping):
            self.label_key = place
        if getattr(self.item(0), "ndim", 0) in (2, 3):
            self.kind = "image"

    def __len__(self) -> int:
        return len(self.dataset)

    def pair(self, row: int) -> tuple[Any, Any]:
        """A row's input, and its label or None."""
        entry = read_row(self.dataset, row)
        if isinstance(entry, Mapping):
            fields = {key: value for key, value in entry.items() if key != self.label_key}
            return fields, entry.get(self.label_key)
        if not isinstance(entry, tuple | list):
            return entry, None
        if self.labelled:
            return entry[0], entry[self.label_place]
        return entry[0], None

    def item(self, row: int) -> Any:
        return self.pair(row)[0]

    def take(self, rows: np.ndarray) -> Any:
        try:
            return default_collate([self.item(row) for row in rows])
        except (RuntimeError, TypeError) as error:
            raise DataError(
                f"The dataset's inputs cannot be stacked into a batch ({error}). Pad them with collate=."
            ) from error

    def _content(self, row: int) -> bytes:
        item = self.item(row)
        values = item.values() if isinstance(item, Mapping) else [item]
        parts = [part for value in values for part in _arrays_in(value)]
        if any(part.dtype.kind == "f" and not np.isfinite(part).all() for part in parts):
            raise not_finite("the dataset", row)
        return b"".join(part.tobytes() for part in parts if part.dtype != object)

    def _contents(self) -> Iterator[bytes]:
        return map(self._content, range(len(self)))

    def is_random(self) -> bool:
        """Whether reading a row again gives another input."""
        probed = range(min(len(self), _PROBED_ROWS))
        return any(self._content(row) != self._content(row) for row in probed)


def _arrays_in(value: Any) -> list[np.ndarray]:
    try:
        return [to_numpy(value)]
    except ValueError:  # several inputs of different shapes
        return [array for part in value for array in _arrays_in(part)]


class Subset(Inputs):
    """The rows `chosen` of `whole`."""

    def __init__(self, whole: Inputs, rows: np.ndarray) -> None:
        self.whole = whole
        self.chosen = rows
        self.kind = whole.kind
        self.label_key = whole.label_key
        self.feed = whole.feed

    def __len__(self) -> int:
        return len(self.chosen)

    def take(self, rows: np.ndarray) -> Any:
        return self.whole.take(self.chosen[rows])

    def native(self, rows: np.ndarray) -> Any:
        return self.whole.native(self.chosen[rows])

    def item(self, row: int) -> Any:
        return self.whole.item(int(self.chosen[row]))

    def shown(self, row: int) -> Any:
        return self.whole.shown(int(self.chosen[row]))

    def sample(self, row: int, training: bool = False) -> Any:
        return self.whole.sample(int(self.chosen[row]), training)

    def _contents(self) -> Iterator[Any]:
        return iter(self.whole.digests[self.chosen, None])

    def former_digests(self) -> np.ndarray:
        former = self.whole.former_digests()
        if np.array_equal(former, self.whole.digests):
            return self.digests
        return np.fromiter(map(digest, former[self.chosen, None]), np.uint64, len(self))


def unsampled(inputs: Inputs) -> tuple[Any, np.ndarray]:
    """What a subset was taken from, and which rows."""
    if not isinstance(inputs, Subset):
        return inputs, inputs.rows
    whole, rows = unsampled(inputs.whole)
    return whole, rows[inputs.chosen]


class Joined(Inputs):
    """The rows of one set, then those of another."""

    def __init__(self, first: Inputs, second: Inputs) -> None:
        self.first = first
        self.second = second
        self.kind = first.kind
        self.label_key = first.label_key
        if second.feed is not None:
            self.feed = first.feed

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def take(self, rows: np.ndarray) -> Any:
        return self._fetch(rows, self.first.take, self.second.take)

    def native(self, rows: np.ndarray) -> Any:
        return self._fetch(rows, self.first.native, self.second.native)

    def _fetch(
        self, rows: np.ndarray, from_first: Callable[..., Any], from_second: Callable[..., Any]
    ) -> Any:
        in_second = rows >= len(self.first)
        if not in_second.any():
            return from_first(rows)
        second_part = from_second(rows[in_second] - len(self.first))
        if in_second.all():
            return second_part
        first_part = from_first(rows[~in_second])
        asked_order = np.argsort(np.argsort(in_second, kind="stable"))
        return _concatenate(first_part, second_part, asked_order)

    def item(self, row: int) -> Any:
        if row < len(self.first):
            return self.first.item(row)
        return self.second.item(row - len(self.first))

    def shown(self, row: int) -> Any:
        if row < len(self.first):
            return self.first.shown(row)
        return self.second.shown(row - len(self.first))

    def sample(self, row: int, training: bool = False) -> Any:
        if row < len(self.first):
            return self.first.sample(row, training)
        return self.second.sample(row - len(self.first), training)

    def _contents(self) -> Iterator[Any]:
        return iter(np.concatenate([self.first.digests, self.second.digests])[:, None])


def _concatenate(first: Any, second: Any, order: np.ndarray) -> Any:
    """Two batches as one, with its rows in this order."""
    if isinstance(first, torch.Tensor):
        return torch.cat([first, second])[order]
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])[order]
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")[order]
    if isinstance(first, Mapping):
        return {key: _concatenate(first[key], second[key], order) for key in first}
    if isinstance(first, pd.DataFrame):
        return pd.concat([first, second]).iloc[order]
    if isinstance(first[0], torch.Tensor):  # several inputs
        return [_concatenate(*parts, order) for parts in zip(first, second, strict=True)]
    both = [*first, *second]
    return [both[position] for position in order]
