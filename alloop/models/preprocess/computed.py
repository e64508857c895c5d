"""Sparse vectors that are worked out when they are asked for."""

import math
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse

from alloop.data.inputs import Inputs, Subset, chunks
from alloop.data.sparse import SparseInputs

_MOST_HELD = 2**22  # values that are not zero, of eight bytes each
_BLOCK_ROWS = 256


class ComputedInputs(Inputs):
    """`count` rows, of which `compute` gives any as a sparse matrix."""

    kind = "sparse"

    def __init__(self, count: int, compute: Callable[[np.ndarray], sparse.csr_matrix]) -> None:
        self._count = count
        self._compute = compute

    def __len__(self) -> int:
        return self._count

    def take(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.native(rows).toarray())

    def native(self, rows: np.ndarray) -> sparse.csr_matrix:
        return self._compute(rows)

    def item(self, row: int) -> Any:
        return self.native(np.array([row]))

    def _contents(self) -> Iterator[Any]:
        for rows in chunks(self.rows, _BLOCK_ROWS):
            yield from SparseInputs(self.native(rows)).digests[:, None]

    def part(self, rows: np.ndarray) -> Inputs:
        """These rows, for reading again and again."""
        sample = self.native(rows[:: math.ceil(len(rows) / _BLOCK_ROWS)])
        values = sample.nnz * len(rows) // sample.shape[0]
        return ComputedInputs(len(rows), Subset(self, rows).native).held_if_small(values)

    def held_if_small(self, values: int, most: int | None = None) -> Inputs:
        """As one matrix, which is quicker to read, unless about this many values would take much memory."""
        if values > (most or _MOST_HELD):
            return self
        # Filled in place: stacking a list of blocks would take the memory twice.
        data = array("f")
        columns = array("i")
        lengths = [np.zeros(1, int)]
        for rows in chunks(self.rows, _BLOCK_ROWS):
            block = self.native(rows)
            data.frombytes(block.data.astype(np.float32).tobytes())
            columns.frombytes(block.indices.astype(np.intc).tobytes())
            lengths.append(np.diff(block.indptr))
        parts = (np.asarray(data), np.asarray(columns), np.concatenate(lengths).cumsum())
        return SparseInputs(sparse.csr_matrix(parts, (len(self), block.shape[1])))
