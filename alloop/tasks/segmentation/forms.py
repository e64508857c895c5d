"""Masks as users have them: arrays, tensors, pictures and picture files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from alloop.errors import DataError, cause, listing
from alloop.numerics import to_numpy
from alloop.tasks.segmentation import runs

MOST_CLASSES = 254
_LOSSY = ("JPEG", "MPO")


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
    try:
        with Image.open(path) as image:
            if image.format in _LOSSY:
                raise ValueError("it is a JPEG, which blurs the classes; save masks as PNG")
            if image.width * image.height > runs.MOST_PIXELS:
                raise ValueError(f"it has over {runs.MOST_PIXELS:,} pixels")
            image.load()
            return image
    except Exception as error:  # decoders raise many kinds of error on damaged files
        raise DataError(f"Cannot read the mask {path} ({cause(error)}).") from error


def _whole_numbers(mask: Any) -> np.ndarray:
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
    """A palette picture's indices, or its greys, however many channels they were saved in."""
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return pixels
    if image.mode in ("LA", "PA"):
        return pixels[..., 0]
    if not (pixels[..., :3] == pixels[..., :1]).all():
        colours = [
            tuple(colour) for colour in np.unique(pixels[::16, ::16, :3].reshape(-1, 3), axis=0).tolist()
        ]
        raise DataError(
            f"A mask is in colours ({listing(colours, 3)}), which do not say their classes. Save it as a grey "
            "or a palette PNG, whose values are the classes' numbers."
        )
    return pixels[..., 0]
