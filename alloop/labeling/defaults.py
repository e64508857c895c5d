"""What a labelling run uses unless told otherwise: whatever gets most from few labels."""

import logging
from typing import Any

from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs
from alloop.errors import AlloopError
from alloop.models import catalog, encoders, photos
from alloop.models.registry import learner_kind
from alloop.tasks.base import Trait

_log = logging.getLogger(__name__)


def for_a_person(dataset: Dataset, model: str | None) -> dict[str, Any]:
    """The settings that suit this data and model. With no model named, one is chosen."""
    inputs = dataset.inputs
    traits = dataset.task.traits
    if model is None and photos.are_photos(inputs):
        model = photos.default_model(inputs, {})
    elif model is None and inputs.kind != "image":
        model = _default_encoder(inputs)
    is_pretrained = model is not None and model.startswith(encoders.PREFIX)
    is_convolutional = inputs.kind == "image" and model in (None, "cnn")
    # Neighbours by edges share a class among grey, centred pictures, but not among photographs.
    has_telling_neighbours = is_pretrained or (is_convolutional and not _is_in_colour(inputs))

    learner, _ = learner_kind(model)
    settings: dict[str, Any] = {"model": model}
    if "semi_supervised" in learner.supports:
        settings["semi_supervised"] = Trait.ONE_CLASS in traits and has_telling_neighbours
    if "training" in learner.supports:
        settings["training"] = {"augment": is_convolutional and Trait.CLASSES in traits}
    return settings


def _default_encoder(inputs: Inputs) -> str | None:
    name = catalog.default_encoder(inputs)
    if name is None:
        return None
    try:
        encoders.fetch(name)
    except AlloopError as error:
        _log.warning("Using a built-in model, which needs more labels. %s", error)
        return None
    _log.info("The model is a head on the pretrained %s.", name)
    return name


def _is_in_colour(pictures: Inputs) -> bool:
    return pictures.take(pictures.rows[:1]).shape[1:2] == (3,)
