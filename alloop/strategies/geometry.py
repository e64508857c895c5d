"""Distances as chunked matrix products, and statistics of large matrices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from alloop.numerics import precise
from alloop.signals.batch import RowBuffer

BLOCK = 2**22  # distances held at one time
_CACHED = 2**17  # values that stay in the processor's cache from one step to the next
_WIDEST = 2048  # features that are wider are folded
_FOLDED_WIDTH = 1024


class Points:
    """A set (n, units) to search. Centred, since a large offset would drown the products in rounding."""

    def __init__(self, points: Tensor) -> None:
        self.centre = points.mean(0)
        self.centred = points - self.centre
        self._norms = self.centred.square().sum(1)

    def __len__(self) -> int:
        return len(self.centred)

    def relative_distances(self, queries: Tensor) -> Tensor:
        """Squared distances (queries, points), less each centred query's own squared norm."""
        return torch.addmm(self._norms, queries - self.centre, self.centred.T, alpha=-2)

    def nearest(self, queries: Tensor, excluded: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The distance to the nearest point, taken directly so that it is exact, and its index.

        `excluded` (n,) marks points that do not count.
        """
        indices = RowBuffer(len(queries))
        for part in queries.split(max(1, BLOCK // len(self))):
            relative = self.relative_distances(part)
            if excluded is not None:
                relative.masked_fill_(excluded, math.inf)
            indices.extend(relative.argmin(1))
        distances = (queries - self.centre - self.centred[indices.values]).norm(dim=1)
        return distances, indices.values


@dataclass
class Rows:
    """Some rows of a matrix, read a few at a time. A copy of them all would not fit the processor's cache."""

    matrix: Tensor
    positions: Tensor

    @classmethod
    def by_group(cls, matrix: Tensor, groups: Tensor) -> dict[int, "Rows"]:
        return {group: cls(matrix, (groups == group).nonzero()[:, 0]) for group in groups.unique().tolist()}

    def __len__(self) -> int:
        return len(self.positions)

    def pieces(self) -> Iterator[Tensor]:
        """Copies, which the caller may change."""
        for part in self.positions.split(max(1, _CACHED // self.matrix.shape[1])):
            yield self.matrix.index_select(0, part)

    def whole(self) -> Tensor:
        return self.matrix.index_select(0, self.positions)

    def map(self, change: Callable[[Tensor], Tensor]) -> Tensor:
        """What `change` makes of the rows, as one tensor."""
        changed = RowBuffer(len(self))
        for piece in self.pieces():
            changed.extend(change(piece))
        return changed.values

    def columns(self, columns: Tensor) -> Tensor:
        return self.map(lambda piece: piece.gather(1, columns.expand(len(piece), -1)))

    def variances(self) -> Tensor:
        """Of each column, in one pass."""
        origin = next(self.pieces()).mean(0)  # near the mean, so that the sums lose no digits
        sums = torch.zeros_like(precise(origin))
        squares = torch.zeros_like(sums)
        for piece in self.pieces():
            sums += piece.sub_(origin).sum(0)
            squares += piece.square_().sum(0)
        return (squares / len(self) - (sums / len(self)).square()).clamp_min_(0)


def variances(points: Tensor) -> Tensor:
    """Of each column. Several times as fast as torch's own along this axis."""
    mean = points.mean(0)
    parts = points.split(max(1, 2**18 // points.shape[1]))
    squares = torch.stack([(part - mean).square_().sum(0) for part in parts])
    return squares.sum(0) / len(points)


def narrowed(points: Tensor) -> Tensor:
    """Very wide features, folded with fixed random signs. Distances stay about the same."""
    width = points.shape[1]
    if width <= _WIDEST:
        return points
    bits = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0))
    signs = bits.to(points) * 2 - 1
    padded = torch.nn.functional.pad(points * signs, (0, -width % _FOLDED_WIDTH))
    return padded.unflatten(1, (-1, _FOLDED_WIDTH)).sum(1)
