"""Pictures as a segmenting network takes them: floats (channels, height, width), each in its own size."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, unsampled
from alloop.data.outlines import outline
from alloop.data.pictures import as_pictures
from alloop.data.pixel_cache import PixelCache
from alloop.errors import DataError
from alloop.numerics import to_numpy

Size = tuple[int, int]  # height and width


def channels_of(inputs: Inputs) -> int:
    whole, _ = unsampled(inputs)
    if isinstance(whole, ImageInputs):
        return whole.shape[0]
    return len(_as_tensor(inputs.item(0)))


class Pictures(Inputs):
    """Bytes become floats from 0 to 1, and floats stay as they are.

    Args:
        longest_side: Larger pictures are reduced to it, in proportion.
    """

    kind = "image"

    def __init__(self, originals: Inputs, channels: int, longest_side: int | None) -> None:
        if originals.kind != "image":
            raise DataError(
                f"The model takes pictures, but these are {originals.kind} inputs. Give a file's name as a Path."
            )
        self.originals = originals
        self.channels = channels
        self.longest_side = longest_side
        self._sizes: dict[int, Size] = {}

    @cached_property
    def _cache(self) -> PixelCache:
        return PixelCache()

    def __len__(self) -> int:
        return len(self.originals)

    def original_size(self, row: int) -> Size:
        if row not in self._sizes:
            self._sizes[row] = outline(self.originals, row)
        return self._sizes[row]

    def item(self, row: int) -> Tensor:
        """It may be shared, so do not change it."""
        kept = self._cache.get(row)
        if kept is not None:
            return torch.from_numpy(kept)
        picture = self._prepared(row)
        # Only reduced ones are kept, so that memory does not follow a pool of large pictures.
        if picture.shape[1:] != self.original_size(row):
            self._cache.put(row, picture.numpy())
        return picture

    def _prepared(self, row: int) -> Tensor:
        given = self.originals.item(row)
        if isinstance(given, Image.Image):
            given = given.convert("L" if self.channels == 1 else "RGB")
        picture = _as_tensor(given)
        if len(picture) != self.channels:
            raise DataError(
                f"The model takes pictures of {self.channels} channels, but one has {len(picture)}."
            )
        height, width = self.original_size(row)
        factor = min(1.0, (self.longest_side or np.inf) / max(height, width))
        size = (max(1, round(height * factor)), max(1, round(width * factor)))
        if picture.shape[1:] == size:
            return picture
        return F.interpolate(picture[None], size, mode="bilinear", antialias=True)[0]

    def take(self, rows: np.ndarray) -> Tensor:
        """Of pictures of one size."""
        return torch.stack([self.item(row) for row in rows.tolist()])

    def _contents(self) -> Iterator[Any]:
        return iter(self.originals.digests[:, None])


def _as_tensor(picture: Any) -> Tensor:
    array = to_numpy(picture)
    values = as_pictures(torch.from_numpy(array.astype(np.float32))[None], array.shape)[0]
    if array.dtype == np.uint8:
        return values / 255
    return values
