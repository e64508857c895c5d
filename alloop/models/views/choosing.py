"""Views by name, and the one that suits some inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs
from alloop.data.pictures import is_picture, picture_shape
from alloop.errors import DataError, ModelError, SettingsError, unknown, warn
from alloop.models import catalog, encoders
from alloop.models.views.base import View, underlying
from alloop.models.views.plain import Columns, Gradients, Ngrams, Numbers, OwnView
from alloop.models.views.pretrained import Pretrained
from alloop.references import imported

ViewLike = str | Callable[[Any], Any]

NAMES = ("auto", "gradients", "ngrams", "columns", "encoder")
_SMALL_SIDE = 64
# Small pictures come in large numbers, and the default encoder takes six times as long for each.
_FOR_SMALL_PICTURES = "hf:timm/resnet18.a1_in1k@128px"


def check_name(name: str) -> None:
    if name not in NAMES and ":" not in name:
        raise unknown("view", name, [*NAMES, "hf:owner/name", "module:function"])


def make_view(given: ViewLike, like: Inputs) -> View:
    """The view that a user means, for inputs like these."""
    if callable(given):
        return OwnView(like, given)
    if given == "auto":
        return _suitable(like)
    if given not in NAMES and not given.startswith(encoders.PREFIX):
        return OwnView(like, imported(given))
    fitting = _fitting_names(like)
    name = "encoder" if given.startswith(encoders.PREFIX) else given
    if name not in fitting:
        choices = " or ".join([*map(repr, fitting), "a function from a batch of inputs to rows of numbers"])
        raise SettingsError(
            f"The view {given!r} cannot read these {like.kind} inputs. Give as view {choices}."
        )
    if given == "gradients":
        return Gradients(like)
    if given == "ngrams":
        return Ngrams(like)
    if given == "encoder":
        return Pretrained(like, _default_encoder(like))
    if name == "encoder":
        return Pretrained(like, given)
    if like.kind == "table":
        return Columns(like)
    return Numbers(like)


def _fitting_names(like: Inputs) -> list[str]:
    if like.kind == "text":
        return ["ngrams", "encoder"]
    if like.kind in ("table", "sparse"):
        return ["columns"]
    if like.kind == "collated" or not isinstance(like.take(np.arange(1)), Tensor):
        return []
    if like.kind == "image":
        return ["gradients", "encoder", "columns"]
    try:
        picture_shape(like.take(np.arange(1)).shape[1:])  # a flat row may be a square picture
    except DataError:
        return ["columns"]
    return ["gradients", "columns"]


def _suitable(like: Inputs) -> View:
    fitting = _fitting_names(like)
    if not fitting:
        raise SettingsError(
            "No built-in view can read inputs that have several parts or shapes that vary. Give cross-check "
            "as view a function from a batch of inputs to rows of numbers."
        )
    if "ngrams" in fitting:
        return Ngrams(like)
    if like.kind != "image" or not is_picture(like.take(np.arange(1)).shape[1:]):
        return make_view("columns", like)
    if not _are_photos(like):
        return Gradients(like)
    remedy = "Install the encoders extra for a stronger view."
    if encoders.available():
        try:
            return Pretrained(like, _default_encoder(like))
        except ModelError as error:
            remedy = str(error)
    warn(f"cross-check sees these photos as gradient histograms, which tell little about them. {remedy}")
    return Gradients(like)


def _are_photos(pictures: Inputs) -> bool:
    channels, _, _ = picture_shape(pictures.take(np.arange(1)).shape[1:])
    return channels == 3 or (channels == 1 and _side(pictures) > _SMALL_SIDE)


def _side(pictures: Inputs) -> int:
    whole = underlying(pictures)
    if isinstance(whole, ImageInputs):
        return whole.typical_side
    return min(picture_shape(pictures.take(np.arange(1)).shape[1:])[1:])


def _default_encoder(like: Inputs) -> str:
    if like.kind == "image" and _side(like) <= _SMALL_SIDE:
        return _FOR_SMALL_PICTURES
    return catalog.default_encoder(like) or encoders.DEFAULTS[like.kind]
