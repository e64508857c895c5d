"""Recognises weights that a program without a seed has just drawn, such as those of a template that it copies.

They differ at every start, yet the model is the same. What stays is where in torch's random stream each was
drawn. Weights that were trained, or loaded from an earlier process, are nowhere in that stream.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_CHOSEN_SEEDS = 2**32  # without a seed, torch takes 64 random bits
_STREAM_LENGTH = 2**22
_BLOCK = 16  # torch makes normal numbers from this many uniform ones: 8 radii, then 8 angles
_HALF = _BLOCK // 2
_CANDIDATES = 8  # places that are checked in full
_GLANCE = 64  # values, which rule out a wrong place
_UNIFORM_TOLERANCE = 3e-7  # of the scale
_NORMAL_TOLERANCE = 1e-4


class Draw(NamedTuple):
    """A place in the random stream, and the factor by which its numbers became weights."""

    start: int
    scale: float

    def __str__(self) -> str:
        # Usual scales, such as 1/32, lie just between two decimal roundings. Their logarithms do not.
        return f"drawn at {self.start}, scale {round(20 * math.log(self.scale))}"


def find(tensors: Mapping[str, Tensor]) -> dict[str, Draw]:
    """Where each was drawn in this process, for those that were. Give them in the order of their layers."""
    if not tensors or torch.initial_seed() < _CHOSEN_SEEDS:
        return {}
    stream = _Stream(torch.initial_seed())
    found = {}
    end = None
    for name, tensor in tensors.items():
        values = tensor.detach().flatten()[:_STREAM_LENGTH].float().cpu().numpy()
        if not values.any() or (values == 1).all():  # set, not drawn
            continue
        draw = stream.find(values, end)
        end = None
        if draw is not None:
            found[name] = draw
            end = draw.start + tensor.numel()
    return found


class _Stream:
    """The first uniform numbers of a seed."""

    def __init__(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        self._numbers = torch.rand(
            _STREAM_LENGTH, generator=generator, dtype=torch.float32, device="cpu"
        ).numpy()
        upper = (self._numbers >= 0.5).view(np.uint8)
        self._codes = np.zeros(_STREAM_LENGTH, np.uint8)  # which of the next eight lie in the upper half
        for bit in range(_HALF):
            self._codes[: _STREAM_LENGTH - bit] |= upper[bit:] << bit

    def find(self, values: np.ndarray, expected: int | None) -> Draw | None:
        """A bias is too short to search for, but is `expected` right after its weight."""
        if expected is not None and (draw := self._as_uniform(values, expected)):
            return draw
        if len(values) < _HALF:
            return None
        for start in self._uniform_starts(values):
            if self._as_uniform(values[:_GLANCE], start):
                return self._as_uniform(values, start)
        if len(values) % _BLOCK:  # the last block is then drawn anew
            values = values[:-_BLOCK]
        if len(values) < _BLOCK:
            return None
        for start in self._normal_starts(values):
            if self._as_normal(values[:_GLANCE], start):
                return self._as_normal(values, start)
        return None

    def _uniform_starts(self, values: np.ndarray) -> list[int]:
        """Where the first signs, and the ratio of the first two values, are met."""
        starts = self._starts(values[:_HALF] >= 0, 0)
        first = 2 * self._numbers[starts] - 1
        second = 2 * self._numbers[starts + 1] - 1
        return _closest(starts, values[0] * second - values[1] * first)

    def _normal_starts(self, values: np.ndarray) -> list[int]:
        """Where the signs of the first sines, and the first angle, are met."""
        starts = self._starts(values[_HALF:_BLOCK] < 0, _HALF)
        angles = 2 * np.pi * self._numbers[starts + _HALF]
        return _closest(starts, values[0] * np.sin(angles) - values[_HALF] * np.cos(angles))

    def _starts(self, upper: np.ndarray, offset: int) -> np.ndarray:
        code = np.packbits(upper, bitorder="little")[0]
        return np.flatnonzero(self._codes[offset:-_BLOCK] == code)

    def _as_uniform(self, values: np.ndarray, start: int) -> Draw | None:
        drawn = 2 * self._numbers[start : start + len(values)].astype(float) - 1
        return _as_multiple(values, drawn, start, _UNIFORM_TOLERANCE)

    def _as_normal(self, values: np.ndarray, start: int) -> Draw | None:
        numbers = self._numbers[start : start + len(values)].astype(float)
        blocks = numbers[: len(numbers) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
        radii = np.sqrt(-2 * np.log(1 - blocks[:, :_HALF]))
        angles = 2 * np.pi * blocks[:, _HALF:]
        drawn = np.hstack([radii * np.cos(angles), radii * np.sin(angles)]).ravel()
        return _as_multiple(values, drawn, start, _NORMAL_TOLERANCE)


def _closest(starts: np.ndarray, errors: np.ndarray) -> list[int]:
    return starts[np.argpartition(np.abs(errors), _CANDIDATES)[:_CANDIDATES]].tolist()


def _as_multiple(values: np.ndarray, drawn: np.ndarray, start: int, tolerance: float) -> Draw | None:
    """Compares as far as `drawn` goes."""
    if not drawn.any():
        return None
    values = values[: len(drawn)]
    scale = float(values @ drawn / (drawn @ drawn))
    if scale > 0 and np.abs(values - scale * drawn).max() <= tolerance * scale:
        return Draw(start, scale)
    return None
