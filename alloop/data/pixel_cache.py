"""Decoded pictures, kept in one block of memory."""

import threading
from typing import Any, NamedTuple

import numpy as np

MOST_BYTES = 2**28


class _Place(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    strides: tuple[int, ...]  # kept, since a network's rounding depends on the order of its input in memory


class PixelCache:
    """Keeps pictures until `size` bytes are full.

    An array for each picture would be carved from the memory that a batch's activations have just freed. The
    next batch would no longer fit there, and the heap would grow by a batch's activations with every batch.
    """

    def __init__(self, size: int = MOST_BYTES) -> None:
        self._block = np.empty(size, np.uint8)  # takes memory only as it is filled
        self._places: dict[int, _Place] = {}
        self._used = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets an empty one."""
        return PixelCache, (len(self._block),)

    def get(self, row: int) -> np.ndarray | None:
        if row not in self._places:
            return None
        return self._view(self._places[row])

    def put(self, row: int, pixels: np.ndarray) -> None:
        with self._lock:
            offset = self._used
            if offset + pixels.nbytes > len(self._block):
                return
            self._used += pixels.nbytes
        place = _Place(pixels.shape, pixels.dtype, offset, np.empty_like(pixels).strides)
        self._view(place)[:] = pixels
        self._places[row] = place

    def _view(self, place: _Place) -> np.ndarray:
        return np.ndarray(place.shape, place.dtype, self._block, place.offset, place.strides)
