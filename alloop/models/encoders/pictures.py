"""Pictures on their way to an encoder: the size at which it sees them, and decoding in parallel."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from alloop.data.images import ImageInputs, is_stand_in
from alloop.data.inputs import Inputs, chunks, unsampled
from alloop.data.pictures import as_image, as_unstretched_image
from alloop.errors import SettingsError

Prepare = Callable[[Image.Image], Mapping[str, Tensor]]  # one picture to a model's arguments

_SIZED_NAME = re.compile(r"(.+)@(\d+)px")
_LEAST_SIDE = 32
_MOST_SIDE = 1024
_SMALL_SIDE = 168
_FULL_SIDE = 224
_MOST_THREADS = 8  # each may hold a whole photo


def split_name(name: str) -> tuple[str, int | None]:
    """A model's name without an ending such as "@112px", and that side in pixels."""
    sized = _SIZED_NAME.fullmatch(name)
    if sized is None:
        return name, None
    side = int(sized[2])
    if not _LEAST_SIDE <= side <= _MOST_SIDE:
        raise SettingsError(f"The size in {name!r} must be from {_LEAST_SIDE}px to {_MOST_SIDE}px.")
    return sized[1], side


def suitable_side(pool: ImageInputs) -> int:
    """For the default encoder. The smaller side takes half the time; below it, even tiny pictures lose much."""
    if pool.typical_side <= _SMALL_SIDE:
        return _SMALL_SIDE
    return _FULL_SIDE


@dataclass
class Prepared:
    """One picture as a model's arguments, each (1, ...)."""

    arguments: Mapping[str, Tensor]
    is_stand_in: bool


def prepared_batches(
    inputs: Inputs, rows: np.ndarray, batch_size: int, prepare: Prepare, side: int | None
) -> Iterator[list[Prepared]]:
    """These rows in order. Files are decoded by several threads, one batch ahead."""
    whole, whole_rows = unsampled(inputs)

    def read(row: int) -> Prepared:
        if side is None:
            image = as_image(inputs.item(row))
        elif isinstance(whole, ImageInputs):
            image = whole.visible(int(whole_rows[row]), least=2 * side)
        else:
            image = as_unstretched_image(inputs.item(row))
        return Prepared(prepare(image), is_stand_in(image))

    if not _are_files(whole):  # a user's dataset or transform may not bear threads
        for batch in chunks(rows, batch_size):
            yield [read(int(row)) for row in batch]
        return
    with ThreadPoolExecutor(min(_MOST_THREADS, torch.get_num_threads())) as threads:
        due: list[Future[Prepared]] = []
        for batch in chunks(rows, batch_size):
            ahead = [threads.submit(read, int(row)) for row in batch]
            if due:
                yield [future.result() for future in due]
            due = ahead
        if due:
            yield [future.result() for future in due]


def _are_files(inputs: Inputs) -> bool:
    if not isinstance(inputs, ImageInputs) or not isinstance(inputs.sources, list):
        return False
    return all(isinstance(source, Path | bytes) for source in inputs.sources)
