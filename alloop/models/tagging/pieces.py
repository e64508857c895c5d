"""A batch of texts as one long row of pieces."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from alloop.tasks.spans import tags, tokens

_offsets_of = lru_cache(maxsize=2**16)(tokens.piece_offsets)  # a pool is read again each round


@dataclass(frozen=True)
class Pieces:
    """The p pieces of n texts, in order.

    Attributes:
        offsets: For each text, (its pieces, 2).
    """

    texts: list[str]
    offsets: list[np.ndarray]

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        return cls(texts, [_offsets_of(text) for text in texts])

    def __len__(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def lengths(self) -> np.ndarray:
        """(n,)"""
        return np.array([len(offsets) for offsets in self.offsets], np.int64)

    @cached_property
    def owners(self) -> np.ndarray:
        """(p,) the position of each one's text."""
        return np.arange(len(self.texts)).repeat(self.lengths)

    @cached_property
    def places(self) -> np.ndarray:
        """(p,) each one's position in its text."""
        return np.arange(len(self)) - (self.lengths.cumsum() - self.lengths)[self.owners]

    @cached_property
    def all_offsets(self) -> np.ndarray:
        """(p, 2)"""
        return np.concatenate(self.offsets)

    def strings(self) -> list[str]:
        pairs = zip(self.texts, self.offsets, strict=True)
        return [text[start:end] for text, offsets in pairs for start, end in offsets.tolist()]

    def padded(self, values: Tensor) -> Tensor:
        """Values (p, ...) as (n, most pieces, ...), with zeros after each text's end."""
        rows = values.new_zeros(len(self.texts), max(1, self.lengths.max()), *values.shape[1:])
        rows[self.owners, self.places] = values
        return rows

    def tags(self, targets: Tensor) -> Tensor:
        """(p,) for the targets of these texts."""
        pairs = zip(targets.cpu(), self.offsets, strict=True)
        return torch.cat(
            [tags.tags_of(spans[None], torch.from_numpy(offsets)[None])[0] for spans, offsets in pairs]
        )
