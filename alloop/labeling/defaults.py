"""What a labelling run uses unless told otherwise: whatever gets most from few labels."""

from collections.abc import Mapping
from typing import Any

from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs
from alloop.errors import SettingsError
from alloop.models import catalog, encoders, photos
from alloop.models.preprocess import encoded
from alloop.models.priors.names import are_worded
from alloop.models.registry import learner_kind
from alloop.strategies import registry as strategies
from alloop.strategies.relevance import Relevance
from alloop.tasks.base import Trait


def with_aims(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """A command's flags as settings. `wanted` and `recall` call for a search, and 0 turns a rule off."""
    settings = dict(given)
    for rule in ("recall", "min_gain"):
        if settings.get(rule) == 0:
            settings[rule] = None
    wanted = settings.pop("wanted", None)
    if wanted is not None and settings.get("strategy", Relevance.name) != Relevance.name:
        raise SettingsError(f"--wanted is for the strategy {Relevance.name!r}. Leave --strategy out.")
    if wanted is not None:
        settings["strategy"] = Relevance(wanted=wanted)
    elif settings.get("recall") and stored.get("strategy", {}).get("name") != Relevance.name:
        settings.setdefault("strategy", Relevance.name)
    return settings


def for_a_person(dataset: Dataset, given: Mapping[str, Any], is_new: bool = True) -> dict[str, Any]:
    """The settings that suit this data, and the model and strategy if given. With no model named, one is chosen."""
    model = given.get("model")
    if isinstance(strategies.resolve(given.get("strategy", "auto")), Relevance):
        # Pseudo-labels take the classes to be of a size, and in a search they are far from it.
        return {}
    inputs = dataset.inputs
    traits = dataset.task.traits
    if Trait.MASK in traits:
        return {}
    if model is None and photos.are_photos(inputs):
        model = photos.default_model(inputs, {})
    elif model is None and inputs.kind != "image":
        model = catalog.fetched_encoder(inputs)
    is_pretrained = model is not None and model.startswith(encoders.PREFIX)
    is_convolutional = inputs.kind == "image" and model in (None, "cnn")
    # Neighbours by edges share a class among grey, centred pictures, but not among photographs.
    has_telling_neighbours = is_pretrained or (is_convolutional and not _is_in_colour(inputs))

    learner, _ = learner_kind(model, dataset.task)
    settings: dict[str, Any] = {"model": model}
    if "semi_supervised" in learner.supports:
        settings["semi_supervised"] = Trait.ONE_CLASS in traits and has_telling_neighbours
    if is_new and Trait.ONE_CLASS in traits and encoders.is_pretrained(model) and encoded.holds_text(inputs):
        settings["zero_shot"] = are_worded(dataset.task.classes, dataset.descriptions)
    if "training" in learner.supports:
        settings["training"] = {"augment": is_convolutional and Trait.CLASSES in traits}
    return settings


def _is_in_colour(pictures: Inputs) -> bool:
    return pictures.take(pictures.rows[:1]).shape[1:2] == (3,)
