"""What a view is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from alloop.data.inputs import Inputs, Joined, Subset, chunks
from alloop.errors import DataError

Vectors = Any  # (n, units): a NumPy array or a CSR matrix

_BATCH_SIZE = 256


class View(ABC):
    """Describes inputs that are like those it was made for.

    Attributes:
        about: Names it in a sentence.
        most_labels: Beyond this many, more of the reference adds little for its cost.
        has_raw_columns: Whether its columns are those of the inputs, with any meaning.
        has_one_scale: Whether its columns are known to share a scale.
    """

    about: str
    most_labels = 60_000
    has_raw_columns = False
    has_one_scale = False

    def __init__(self, like: Inputs) -> None:
        self._kind = like.kind

    @abstractmethod
    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        """A few rows of inputs that are neither a Subset nor Joined."""

    def vectors(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        """(len(rows), units)."""
        blocks = []
        for whole, batch in batches(inputs, rows):
            self._check_kind(whole)
            blocks.append(self.of_batch(whole, batch))
        return _stacked(blocks)

    def anticipate(self, inputs: Inputs, rows: np.ndarray) -> None:  # noqa: B027
        """These rows will be asked for. A slow view works them out now, with progress, and stores them."""

    def _check_kind(self, inputs: Inputs) -> None:
        if inputs.kind != self._kind and {inputs.kind, self._kind} & {"text", "table"}:
            raise DataError(f"The reference holds {self._kind} inputs, but these are {inputs.kind} inputs.")


def batches(inputs: Inputs, rows: np.ndarray) -> Iterator[tuple[Inputs, np.ndarray]]:
    """These rows in order, each batch as rows of the inputs that the user gave."""
    if isinstance(inputs, Subset):
        yield from batches(inputs.whole, inputs.chosen[rows])
    elif isinstance(inputs, Joined):
        is_first = rows < len(inputs.first)
        for run in np.split(rows, np.flatnonzero(np.diff(is_first)) + 1):
            if (run < len(inputs.first)).all():
                yield from batches(inputs.first, run)
            else:
                yield from batches(inputs.second, run - len(inputs.first))
    else:
        for batch in chunks(rows, _BATCH_SIZE):
            yield inputs, batch


def underlying(inputs: Inputs) -> Inputs:
    """The inputs, as the user gave them, that hold the first row."""
    whole, _ = next(batches(inputs, np.arange(1)))
    return whole


def _stacked(blocks: Sequence[Vectors]) -> Vectors:
    if sparse.issparse(blocks[0]):
        matrix = sparse.vstack(blocks, "csr", np.float32)
        # Made from its parts, it gets 32-bit indices, and liblinear takes no others.
        return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
    return np.concatenate(blocks, dtype=np.float32)
