"""Reads an array's shape as pictures: flat and square, grey, channels first or channels last."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from alloop.errors import DataError
from alloop.numerics import to_numpy


def _has_channels_last(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] > 4 >= shape[2]


def is_picture(shape: Sequence[int]) -> bool:
    """Whether the shape alone says so: a flat row might be anything, and an oblong a time series."""
    if _has_channels_last(shape):
        return min(shape[:2]) >= 8
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return (len(shape) == 3 or is_square) and min(shape[-2:]) >= 8


def are_flat_pictures(rows: np.ndarray) -> bool:
    """Whether rows (n, values) look like square pictures: a value is more like the one below it than one far aside."""
    side = math.isqrt(rows.shape[1])
    if side < 8 or side**2 != rows.shape[1] or rows.dtype.kind not in "biuf":
        return False
    rows = rows.astype(float)
    below, aside = (np.abs(rows[:, step:] - rows[:, :-step]).mean() for step in (side, side // 2))
    return bool(below < 0.7 * aside)


def picture_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """(channels, height, width) for one input of this shape."""
    picture = tuple(shape)
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0]:
        side = math.isqrt(shape[0])
        picture = (1, side, side)
    elif len(shape) == 2:
        picture = (1, *shape)
    elif _has_channels_last(shape):
        picture = (shape[2], shape[0], shape[1])
    if len(picture) != 3 or min(picture[1:]) < 4:
        raise DataError(
            f"Expected pictures, but each input has shape {tuple(shape)}. Put a single picture in a list. "
            "For inputs that are no pictures, try model='mlp'."
        )
    channels, height, width = picture
    return channels, height, width


def as_pictures(batch: Tensor, shape: Sequence[int]) -> Tensor:
    """A batch (n, *shape) as (n, channels, height, width)."""
    if _has_channels_last(shape):
        return batch.permute(0, 3, 1, 2)
    return batch.reshape(-1, *picture_shape(shape))


def from_pictures(pictures: Tensor, shape: Sequence[int]) -> Tensor:
    """The inverse of `as_pictures`."""
    if _has_channels_last(shape):
        return pictures.permute(0, 2, 3, 1).contiguous()
    return pictures.reshape(-1, *shape).contiguous()


def as_image(value: Any, scale: tuple[float, float] | None = None) -> Image.Image:
    """One input to look at, with `scale` as black and white.

    Without one, bytes are taken as they are, and other numbers are stretched to the full range.
    """
    if isinstance(value, Image.Image):
        return value
    array = to_numpy(value)
    batch = torch.from_numpy(array.astype(np.float32))[None]
    pixels = as_pictures(batch, array.shape)[0].numpy()
    if scale is not None:
        black, white = scale
        pixels = (255 * (pixels - black) / (white - black or 1)).round()
    elif array.dtype != np.uint8:
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    pixels = pixels.astype(np.uint8)
    if len(pixels) < 3:
        return Image.fromarray(pixels[0])
    return Image.fromarray(pixels[:3].transpose(1, 2, 0))


def as_unstretched_image(value: Any) -> Image.Image:
    """Values from 0 to 1 are pixels. Others, such as normalised ones, are stretched to that range."""
    if isinstance(value, Image.Image):
        return value
    array = to_numpy(value)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (255 * array).round().astype(np.uint8)
    return as_image(array)


def warp(
    x: Tensor,
    angle: Tensor | float = 0.0,
    zoom: Tensor | float = 1.0,
    shear: Tensor | float = 0.0,
    shift: Tensor | float = 0.0,
) -> Tensor:
    """An affine map of each picture.

    Args:
        x: Pictures (n, channels, height, width).
        angle: In degrees, for all or (n,).
        zoom: A factor, for all or (n,).
        shear: For all or (n,).
        shift: Across and down (n, 2); 1 is half the picture.
    """
    radians = torch.deg2rad(angle * torch.ones(len(x)))
    cos = torch.cos(radians) / zoom
    sin = torch.sin(radians) / zoom
    across, down = (shift * torch.ones(len(x), 2)).unbind(1)
    matrices = torch.stack([cos, shear - sin, across, sin, cos, down], 1).view(-1, 2, 3).to(x)
    grid = F.affine_grid(matrices, list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, align_corners=False)
