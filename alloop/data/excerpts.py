"""Inputs cut down for a report: a thumbnail, the start of a text, or the first fields of a row."""

import base64
import io
import re
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field
from torch import Tensor

from alloop.data import views
from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs
from alloop.data.pictures import are_flat_pictures, as_image
from alloop.errors import AlloopError, cause
from alloop.numerics import spaced_rows, to_numpy
from alloop.tasks.base import Task
from alloop.text import as_text

_LARGEST_SIDE = 160  # pixels
_LARGEST_PNG_SIDE = 48  # up to which every pixel is kept as it is
_JPEG_QUALITY = 75
_MOST_FIELDS = 20
_LONGEST_TEXT = 400  # letters
_LONGEST_NAME = 40
_MOST_LETTERS = 1200  # of all the values of a row
_SAMPLED_ROWS = 32  # that tell black and white
_LONG_DECIMAL = re.compile(r"-?\d{1,5}\.\d{7,}(e-\d+)?")


class Excerpt(BaseModel):
    """Of a bounded size, whatever the input's. A text is the one field "text"."""

    picture: str | None = Field(None, pattern=r"^data:image/(png|jpeg);base64,[A-Za-z0-9+/=]+$")
    fields: list[tuple[str, str]] = []
    fields_left_out: int = 0
    was_flat: bool = False  # that it is a picture is a guess


class Excerpts:
    """Makes the excerpt of each row once."""

    def __init__(self, inputs: Inputs, task: Task) -> None:
        self._inputs = inputs
        self._dataset = Dataset(inputs, range(len(inputs)), task)
        self._made: dict[int, Excerpt] = {}

    def __getitem__(self, row: int) -> Excerpt:
        if row not in self._made:
            try:
                self._made[row] = self._excerpt(row)
            except Exception as error:  # a user's dataset may hold anything, and the ranking stands anyway
                self._made[row] = _of_fields({"cannot be shown": cause(error)})
        return self._made[row]

    def _excerpt(self, row: int) -> Excerpt:
        if not self._has_pictures and self._has_flat_pictures:
            image = as_image(self._inputs.shown(row), self._scale(row))
            return Excerpt(picture=_thumbnail(image), was_flat=True)
        if not self._has_pictures:
            return _of_fields(views.fields(self._dataset, row))
        try:
            image = views.picture(self._dataset, row, self._scale(row))
        except AlloopError:  # an array of as many axes, such as a time series
            return _of_fields(views.fields_of(self._inputs.item(row)))
        return _of_fields(views.fields(self._dataset, row), _thumbnail(image))

    @cached_property
    def _has_pictures(self) -> bool:
        return views.is_picture(self._dataset)

    @cached_property
    def _has_flat_pictures(self) -> bool:
        sample = self._sampled_arrays
        if not sample or any(array.shape != (sample[0].size,) for array in sample):
            return False
        return are_flat_pictures(np.stack(sample))

    def _scale(self, row: int) -> tuple[float, float] | None:
        """Black and white of an array. They are those of the set, so that a dim picture stays dim."""
        if not self._sampled_arrays:
            return None
        shown = self._inputs.shown(row)
        if not self._is_drawn(shown):
            return None
        own = to_numpy(shown)
        alike = [own, *(array for array in self._extremes if array.dtype == own.dtype)]
        return float(min(map(np.min, alike))), float(max(map(np.max, alike)))

    def _is_drawn(self, value: Any) -> bool:
        """Not a sound, say, which only a transform makes a picture of."""
        return _is_array(value) and (value.ndim > 1 or not self._has_pictures)

    @cached_property
    def _extremes(self) -> list[np.ndarray]:
        return [np.array([array.min(), array.max()]) for array in self._sampled_arrays]

    @cached_property
    def _sampled_arrays(self) -> list[np.ndarray]:
        rows = np.unique(spaced_rows(len(self._inputs), _SAMPLED_ROWS))
        return [to_numpy(value) for value in map(self._inputs.shown, rows.tolist()) if _is_array(value)]


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | Tensor) and value.ndim > 0


def _thumbnail(image: Image.Image) -> str:
    """A data URL. Only pixels leave, without the file's metadata."""
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    image.info.clear()
    kind = "png" if max(image.size) <= _LARGEST_PNG_SIDE else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=_JPEG_QUALITY)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _of_fields(named: dict[str, str], picture: str | None = None) -> Excerpt:
    kept = [(name, _rounded(value)) for name, value in list(named.items())[:_MOST_FIELDS]]
    longest = _LONGEST_TEXT
    while sum(min(len(value), longest) for _, value in kept) > _MOST_LETTERS:
        longest //= 2
    fields = [(shortened(name, _LONGEST_NAME), shortened(value, longest)) for name, value in kept]
    return Excerpt(picture=picture, fields=fields, fields_left_out=len(named) - len(kept))


def _rounded(value: str) -> str:
    if _LONG_DECIMAL.fullmatch(value):
        return f"{float(value):.6g}"
    return value


def shortened(text: str, most: int) -> str:
    """On one line, with an ellipsis where it was cut."""
    line = " ".join(as_text(text).split())
    if len(line) <= most:
        return line
    return line[: most - 1] + "…"
