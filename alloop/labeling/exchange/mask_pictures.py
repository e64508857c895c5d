"""A mask as a PNG for a picture editor, and back. Each class has a colour of its own, and none is a grey."""

import colorsys
from pathlib import Path

import numpy as np
from PIL import Image

from alloop.errors import DataError
from alloop.tasks.base import Label
from alloop.tasks.segmentation.forms import open_mask
from alloop.tasks.segmentation.task import Segmentation

_UNLABELLED = (24, 20, 32)
_GOLDEN_TURN = 0.381966  # of the hue from one class to the next


def _colour(position: int) -> tuple[int, ...]:
    shade = position // 8
    channels = colorsys.hsv_to_rgb(
        position * _GOLDEN_TURN % 1, 0.85 - 0.2 * (shade % 3), 0.95 - 0.2 * (shade % 2)
    )
    return tuple(round(255 * channel) for channel in channels)


def legend(task: Segmentation) -> dict[int, tuple[tuple[int, ...], str]]:
    """The colour and the meaning of each pixel value."""
    pairs = enumerate(zip(task.values, task.classes, strict=True))
    entries = {value: (_colour(position), str(name)) for position, (value, name) in pairs}
    return entries | {task.ignore: (_UNLABELLED, "(no label)")}


def as_picture(task: Segmentation, mask: np.ndarray) -> Image.Image:
    """A palette picture whose indices are the mask's values, where all classes' values are bytes."""
    entries = legend(task)
    indices = {value: value for value in entries if 0 <= value < 256}
    free = (index for index in reversed(range(256)) if index not in entries)
    indices |= {value: next(free) for value in entries if value not in indices}
    palette = np.zeros((256, 3), np.uint8)
    pixels = np.zeros(mask.shape, np.uint8)
    for value, (colour, _) in entries.items():
        palette[indices[value]] = colour
        pixels[mask == value] = indices[value]
    picture = Image.fromarray(pixels)
    picture.putpalette(palette.tobytes())
    return picture


def read_picture(task: Segmentation, path: Path) -> Label:
    """By its colours or its greys, and never by a palette's indices, which an editor may reorder."""
    picture = open_mask(path)
    red, green, blue, alpha = np.asarray(picture.convert("RGBA")).transpose(2, 0, 1).astype(np.int32)
    if (red == green).all() and (red == blue).all() and (alpha == 255).all():
        # The conversion changes the values of these modes. One bit of white is 255 only where a class is.
        is_plain = picture.mode.startswith(("I", "F")) or (picture.mode == "1" and 255 not in task.values)
        return _from_greys(task, np.asarray(picture) if is_plain else red)
    codes = red << 16 | green << 8 | blue
    mask = np.full(codes.shape, task.ignore)
    is_clear = alpha == 0
    is_known = np.zeros(codes.shape, bool)
    for value, (colour, _) in legend(task).items():
        has_it = (codes == int.from_bytes(colour)) & (alpha == 255)
        mask[has_it] = value
        is_known |= has_it
    strays = np.argwhere(~is_known & ~is_clear)
    if len(strays):
        row, column = strays[0]
        raise DataError(
            f"{len(strays):,} of its pixels have no class's colour, such as #{codes[row, column]:06x} at x={column}, "
            f"y={row}. Paint with the colours in classes.csv, and with a hard, opaque pencil that does not smooth."
        )
    return task.check(mask)


def _from_greys(task: Segmentation, greys: np.ndarray) -> Label:
    shades = set(np.unique(greys).tolist())
    if task.is_black_and_white(shades):
        raise DataError(
            f"It is black and white, and white could be {task.classes[1]!r} or no label. Paint with the colours in "
            f"classes.csv, or give {task.classes[1]!r} the value {task.values[1]}."
        )
    strays = sorted(shades - {*task.values, task.ignore})
    if strays and strays[-1] >= 0:
        raise DataError(
            f"It is grey, and its shade {strays[-1]} is no class's value. If it was painted in the colours of "
            "classes.csv, save it in colour."
        )
    return task.check(greys)
