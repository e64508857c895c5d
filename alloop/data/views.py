"""An input as a person sees it: a text, a picture or named fields."""

import base64
import io
from collections.abc import Mapping
from typing import Any

from PIL import Image
from torch import Tensor

from alloop.data import trees
from alloop.data.dataset import Dataset, Id
from alloop.data.pictures import as_image
from alloop.errors import AlloopError
from alloop.numerics import to_numpy
from alloop.text import as_text

_LARGEST_SIDE = 1200  # pixels
_LARGEST_PNG_SIDE = 256
_MOST_VALUES = 200


def is_picture(dataset: Dataset) -> bool:
    return dataset.inputs.kind == "image"


def picture(dataset: Dataset, id: Id) -> Image.Image:
    image = as_image(dataset.inputs.item(dataset.row(id))).copy()
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return image


def encoded(image: Image.Image) -> tuple[bytes, str]:
    """Bytes and their media type. Encoded anew, so that only pixels leave: no metadata, and no other file."""
    kind = "png" if max(image.size) <= _LARGEST_PNG_SIDE else "jpeg"
    buffer = io.BytesIO()
    image.info.clear()
    image.save(buffer, kind, quality=88)
    return buffer.getvalue(), f"image/{kind}"


def data_url(image: Image.Image) -> str:
    content, media_type = encoded(image)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def fields(dataset: Dataset, id: Id) -> dict[str, str]:
    """Named values; a text is the one field "text", and a picture has none."""
    if is_picture(dataset):
        return {}
    return _fields_of(dataset.inputs.item(dataset.row(id)))


def as_one_text(named: Mapping[str, str]) -> str:
    """Fields, a line each; a text as it is."""
    if list(named) == ["text"]:
        return named["text"]
    return "\n".join(f"{name}: {value}" for name, value in named.items())


def view(dataset: Dataset, id: Id) -> dict[str, Any]:
    """JSON that shows an item without its data: "fields", and for a picture its data URL as "picture"."""
    if is_picture(dataset):
        try:
            return {"fields": {}, "picture": data_url(picture(dataset, id))}
        except AlloopError:  # an array of as many axes, such as a time series
            pass
    return {"fields": _fields_of(dataset.inputs.item(dataset.row(id)))}


def _fields_of(value: Any) -> dict[str, str]:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, Mapping):
        return {str(name): _field_text(item) for name, item in value.items()}
    if trees.parts(value) is not None and type(value) not in (tuple, list):
        return {
            " ".join(map(str, path)): _field_text(part)
            for path, part in trees.leaves(value).items()
            if part is not None
        }
    if isinstance(value, tuple | list) and any(getattr(part, "ndim", 0) for part in value):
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
