"""Masks as users have them: arrays, tensors, pictures and picture files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from alloop.errors import DataError, cause
from alloop.numerics import to_numpy
from alloop.tasks.segmentation import runs

MOST_CLASSES = 254
_LOSSY = ("JPEG", "MPO")
_BLURS = "JPEG blurs the classes. Save masks as PNG."


def read_mask(mask: Any) -> dict[str, Any]:
    """A packed mask whose "values" are its pixels' numbers, not yet classes. Raises DataError."""
    if isinstance(mask, dict):
        return mask
    if isinstance(mask, os.PathLike):
        mask = open_mask(Path(mask))
    pixels = _whole_numbers(mask)
    if pixels.dtype == np.uint8:  # much the faster
        values = np.flatnonzero(np.bincount(pixels.ravel()))
    else:
        values = np.unique(pixels)
    if len(values) > MOST_CLASSES + 1:
        raise DataError(
            f"A mask holds {len(values):,} different values, and the limit is {MOST_CLASSES} classes. "
            "Was it resized or compressed with smoothing?"
        )
    return runs.pack(np.searchsorted(values, pixels).astype(np.uint8)) | {"values": values.tolist()}


def open_mask(path: Path) -> Image.Image:
    """Upright, as pictures are read."""
    try:
        with Image.open(path) as image:
            is_lossy = image.format in _LOSSY
            if image.width * image.height > runs.MOST_PIXELS:
                raise ValueError(f"it has over {runs.MOST_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(image)
    except Exception as error:  # decoders raise many kinds of error on damaged files
        raise DataError(f"Cannot read the mask {path.name} ({cause(error)}).") from error
    if is_lossy:
        raise DataError(_BLURS)
    return upright


def colour_palette(image: Image.Image) -> list[bytes]:
    """The colour of each index. It is empty for a palette of greys, which is only a way to compress them."""
    if image.mode not in ("P", "PA"):
        return []
    channels = bytes(image.getpalette() or ())
    colours = [channels[start : start + 3] for start in range(0, len(channels), 3)]
    if all(len(set(colour)) == 1 for colour in colours):
        return []
    return colours


def _whole_numbers(mask: Any) -> np.ndarray:
    if isinstance(mask, str):
        raise DataError(f"A mask must be an array, not the text {mask!r:.60}. Give a file's name as a Path.")
    if isinstance(mask, Image.Image):
        mask = _plane_of(mask)
    try:
        pixels = to_numpy(mask)
    except ValueError:
        raise DataError("The rows of a mask differ in length.") from None
    if pixels.ndim == 3 and 1 in (pixels.shape[0], pixels.shape[2]):
        pixels = pixels.squeeze(0 if pixels.shape[0] == 1 else 2)
    if pixels.ndim != 2 or not pixels.size or pixels.dtype.kind not in "biuf":
        given = f"of shape {pixels.shape}" if pixels.ndim else f"{mask!r:.60}"
        raise DataError(
            f"A mask must be an array (height, width) with a class's number for each pixel, not {given}."
        )
    if pixels.size > runs.MOST_PIXELS:
        raise DataError(f"A mask has {pixels.size:,} pixels, and the limit is {runs.MOST_PIXELS:,}.")
    if pixels.dtype.kind == "f":
        return _from_floats(pixels)
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8)
    return pixels


def _from_floats(pixels: np.ndarray) -> np.ndarray:
    strays = pixels[~np.isfinite(pixels) | (pixels != pixels.round())]
    if len(strays):
        raise DataError(
            f"A mask must hold whole numbers, but one has {strays[0]:g}. Was it divided by 255, as by ToTensor, "
            "or resized with smoothing?"
        )
    return pixels.astype(np.int64)


def _plane_of(image: Image.Image) -> np.ndarray:
    """The indices of a palette of colours, or the greys, however they were saved."""
    if image.format in _LOSSY:
        raise DataError(_BLURS)
    if colour_palette(image):
        return np.asarray(image.getchannel(0))
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return pixels
    if "A" in image.getbands() and (pixels[..., -1] < 255).any():
        raise DataError(
            "A mask has transparent pixels, which do not say their class. Save it as a grey PNG, whose values "
            "are the classes' numbers."
        )
    if image.mode != "LA":
        _refuse_colours(pixels[..., :3])
    return pixels[..., 0]


def _refuse_colours(pixels: np.ndarray) -> None:
    is_coloured = (pixels != pixels[..., :1]).any(2)
    if is_coloured.any():
        colour = pixels[is_coloured][0].tobytes().hex()
        raise DataError(
            f"A mask is in colours, such as #{colour}, which do not say their classes. Save it as a grey "
            "or a palette PNG, whose values are the classes' numbers."
        )
