"""An input as a person sees it: a text, a picture or named fields."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps
from torch import Tensor

from alloop.data import depth, trees
from alloop.data.dataset import Dataset, Id
from alloop.data.images import MAX_PIXELS, ImageInputs, ImageSource, open_image
from alloop.data.inputs import unsampled
from alloop.data.pictures import as_image
from alloop.errors import AlloopError
from alloop.numerics import to_numpy
from alloop.text import as_text

_USUAL_SIDE = 1200  # pixels
_FULL_SIDE = 4096
_LARGEST_PNG_SIDE = 256
_MOST_VALUES = 200


def is_picture(dataset: Dataset) -> bool:
    inputs = dataset.inputs
    return inputs.kind == "image" or (inputs.feed is not None and _picture_in(inputs.shown(0)) is not None)


def _picture_in(input: Any) -> trees.Path | None:
    return next((path for path, part in trees.leaves(input).items() if isinstance(part, Image.Image)), None)


def picture(dataset: Dataset, id: Id, scale: tuple[float, float] | None = None) -> Image.Image:
    """What is transparent is white, as the model sees it."""
    return _reduced(_opaque(dataset, dataset.row(id), scale), _USUAL_SIDE)


def original(dataset: Dataset, id: Id, full: bool = False) -> Image.Image:
    """The picture with its transparency, since a white logo would vanish on white. `full` is for zooming."""
    row = dataset.row(id)
    image = _transparent(_source(dataset, row)) or _opaque(dataset, row, None)
    return _reduced(image, _FULL_SIDE if full else _USUAL_SIDE)


def _opaque(dataset: Dataset, row: int, scale: tuple[float, float] | None) -> Image.Image:
    input = dataset.inputs.shown(row)
    place = _picture_in(input)
    if place is not None:
        input = open_image(trees.get(input, place))
    elif (
        getattr(input, "ndim", 0) < 2
    ):  # such as a file's name or a sound, which a transform makes a picture of
        input = dataset.inputs.item(row)
    return as_image(input, scale)


def _source(dataset: Dataset, row: int) -> ImageSource | None:
    whole, rows = unsampled(dataset.inputs)
    if isinstance(whole, ImageInputs):
        return whole.sources[rows[row]]
    input = dataset.inputs.shown(row)
    place = _picture_in(input)
    if place is None:
        return None
    return trees.get(input, place)


def _transparent(source: ImageSource | None) -> Image.Image | None:
    """None unless some pixel is see-through."""
    try:
        if isinstance(source, Path | bytes):
            with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as opened:
                if depth.is_deep(opened):  # it needs the pool's scale
                    return None
                return _transparent(opened)
        if source is None or not source.has_transparency_data or source.width * source.height > MAX_PIXELS:
            return None
        image = ImageOps.exif_transpose(source).convert("RGBA")
    except Exception:  # the usual decoding names the damage
        return None
    if image.getchannel("A").getextrema() == (255, 255):
        return None
    return image


def _reduced(image: Image.Image, side: int) -> Image.Image:
    image = image.copy()
    image.thumbnail((side, side))
    return image


def encoded(image: Image.Image) -> tuple[bytes, str]:
    """Bytes and their media type. Encoded anew, so that only pixels leave: no metadata, and no other file."""
    buffer = io.BytesIO()
    image.info.clear()
    if max(image.size) <= _LARGEST_PNG_SIDE:
        image.save(buffer, "png")
    elif image.has_transparency_data:
        image.save(buffer, "png", compress_level=1)  # the usual level takes seconds on a large one
    else:
        image.save(buffer, "jpeg", quality=88)
        return buffer.getvalue(), "image/jpeg"
    return buffer.getvalue(), "image/png"


def data_url(image: Image.Image) -> str:
    content, media_type = encoded(image)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def fields(dataset: Dataset, id: Id) -> dict[str, str]:
    """Named values; a text is the one field "text", and a picture has only those beside it."""
    if dataset.inputs.kind == "image":
        return {}
    input = dataset.inputs.shown(dataset.row(id))
    place = _picture_in(input)
    if place is None:
        return fields_of(input)
    others = {path: part for path, part in trees.leaves(input).items() if path != place and part is not None}
    return {" ".join(map(str, path)): _field_text(part) for path, part in others.items()}


def as_one_text(named: Mapping[str, str]) -> str:
    """Fields, a line each; a text as it is."""
    if list(named) == ["text"]:
        return named["text"]
    return "\n".join(f"{name}: {value}" for name, value in named.items())


def view(dataset: Dataset, id: Id) -> dict[str, Any]:
    """JSON that shows an item without its data: "fields", and for a picture its data URL as "picture"."""
    if is_picture(dataset):
        try:
            return {"fields": fields(dataset, id), "picture": data_url(picture(dataset, id))}
        except AlloopError:  # an array of as many axes, such as a time series
            return {"fields": fields_of(dataset.inputs.item(dataset.row(id)))}
    return {"fields": fields(dataset, id)}


def fields_of(value: Any) -> dict[str, str]:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, os.PathLike):
        return {"file": os.fspath(value)}
    if isinstance(value, Mapping):
        return {str(name): _field_text(item) for name, item in value.items()}
    if trees.parts(value) is not None and type(value) not in (tuple, list):
        return {
            " ".join(map(str, path)): _field_text(part)
            for path, part in trees.leaves(value).items()
            if part is not None
        }
    are_texts = type(value) is tuple and all(isinstance(part, str) for part in value)
    if are_texts or (isinstance(value, tuple | list) and any(getattr(part, "ndim", 0) for part in value)):
        return {f"input {number}": _field_text(part) for number, part in enumerate(value, 1)}
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        shown = zip(entries.col[: _MOST_VALUES + 1].tolist(), entries.data.tolist(), strict=False)
        return {"values": _listed([f"{column}:{_value_text(number)}" for column, number in shown])}
    values = to_numpy(value).reshape(-1)[: _MOST_VALUES + 1]
    return {"values": _listed([_value_text(number) for number in values.tolist()])}


def _field_text(value: Any) -> str:
    if isinstance(value, Tensor):
        value = to_numpy(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    return as_text(value)


def _value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value)


def _listed(texts: list[str]) -> str:
    if len(texts) > _MOST_VALUES:
        texts = [*texts[:_MOST_VALUES], "..."]
    return f"[{' '.join(texts)}]"
