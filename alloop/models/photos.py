"""The default model for photographs: a head on a pretrained encoder, or else `cnn`. Either choice is said."""

import logging
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, unsampled
from alloop.errors import AlloopError, warn
from alloop.models import catalog, encoders
from alloop.signals.batch import EMBEDDING, FEATURES, Layers

_LEAST_SIDE = 32
_LARGEST_SMALL_SIDE = 64  # up to which `cnn` sees every pixel
# Their values suit a whole network; heads that start at zero barely differ.
_FOR_CNN = ("training", "ensemble")

_logger = logging.getLogger(__name__)


def are_photos(pool: Inputs) -> bool:
    """Picture files or PIL images, unless they are tiny, or small and grey as handwritten digits are."""
    whole, _ = unsampled(pool)
    if not isinstance(whole, ImageInputs) or whole.typical_side < _LEAST_SIDE:
        return False
    channels, _, _ = whole.shape
    return channels == 3 or whole.typical_side > _LARGEST_SMALL_SIDE


def default_model(pool: Inputs, settings: Mapping[str, Any], layers: Layers = ()) -> str:
    """For a new run on photos with these settings, whose strategies read these layers."""
    asked = [name for name in catalog.stepwise_settings(settings) if name in _FOR_CNN]
    if set(layers) - {FEATURES, EMBEDDING}:
        asked.append("layer")
    if asked:
        return _keep_cnn(pool, f"{asked[0]} is set")
    name = _encoder(pool)
    try:
        encoders.fetch(name)
    except AlloopError as error:
        warn(f"The model is {_cnn(pool)} and needs many more labels than a pretrained encoder. {error}")
        return "cnn"
    # At this level Python shows it unasked, which the wait for a large pool deserves.
    _logger.warning(
        "The model is a head on the pretrained %s, which embeds each picture once. "
        "Pass 'cnn' as model (--model) to start at once, but need more labels.",
        name,
    )
    return name


def default_under_test(pool: Inputs, weights: Mapping[str, Tensor] | None) -> str:
    """For a study of one trained model, whose corruptions act on the pixels that `cnn` sees."""
    if weights is None:
        return _keep_cnn(pool, "this study tests a whole network")
    if any(name.startswith("features.") for name in weights):
        return "cnn"
    return _encoder(pool)  # they are the head of a run with the default model


def _encoder(pool: Inputs) -> str:
    name = catalog.default_encoder(pool)
    assert name is not None
    return name


def _keep_cnn(pool: Inputs, reason: str) -> str:
    _logger.warning(
        "Since %s, the model is %s. With the encoders extra, model=%r is a pretrained one.",
        reason,
        _cnn(pool),
        _encoder(pool),
    )
    return "cnn"


def _cnn(pool: Inputs) -> str:
    _, height, width = unsampled(pool)[0].shape
    return f"'cnn', which sees the pictures at {width} × {height}"
