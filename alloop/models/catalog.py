"""The built-in models by name, each with the training that suits it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from alloop.data.images import ImageInputs
from alloop.data.inputs import ArrayInputs, DatasetInputs, Inputs, unsampled
from alloop.errors import AlloopError, listing
from alloop.models import encoders, networks, preprocess, ridge, svm
from alloop.models.encoders.pictures import suitable_side
from alloop.models.kernel import solving
from alloop.models.kernel.network import Kernel
from alloop.models.preprocess import encoded, tables
from alloop.tasks.base import Task, Trait

# Beyond these, "kernel" is not the default.
_MOST_COLUMNS = 256
_MOST_ENCODED_COLUMNS = 1024  # counting each category
_MOST_OUTPUTS = 256

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuiltIn:
    """A built-in model.

    Attributes:
        about: A line for `alloop list`.
        build: Takes the shape of one prepared input and the number of outputs.
        training: Its defaults for `training`.
        preprocessing: Fits its preprocessing to a pool, for a number of outputs.
        solve: Fits a fresh network in closed form, in place of the Trainer. It takes the network, the
            task, the prepared inputs of the labelled rows and their targets.
        traits: A task must have one of these, if there are any.
        trained_kin: For one that is solved, the model to use where training by steps is asked for.
    """

    about: str
    build: Callable[[Sequence[int], int], networks.Network]
    training: dict[str, Any]
    preprocessing: Callable[..., preprocess.State] = preprocess.fit_vectors
    solve: Callable[[Any, Task, Inputs, Tensor], None] | None = None
    traits: frozenset[Trait] = frozenset()
    trained_kin: str = "linear"

    def suits(self, task: Task) -> bool:
        return not self.traits or bool(self.traits & task.traits)


MODELS = {
    "kernel": BuiltIn(
        "Kernel regression on the columns that matter; the default for tables and short vectors.",
        Kernel,
        {},
        preprocessing=preprocess.fit_whole_vectors,
        solve=solving.solve,
        traits=frozenset({Trait.ONE_CLASS, Trait.CLASS_SET, Trait.NUMBERS}),
        trained_kin="mlp",
    ),
    "mlp": BuiltIn(
        "One hidden layer on standardised columns; the default for long vectors, and with training settings.",
        networks.MLP,
        {"batch_size": 64, "lr": 1e-2, "min_steps": 100, "epochs": 20},
        preprocessing=preprocess.fit_whole_vectors,
    ),
    "cnn": BuiltIn(
        "Two convolutions; the default for pictures, except photos with the encoders extra.",
        networks.CNN,
        {"batch_size": 32, "lr": 4e-3, "min_steps": 300, "epochs": 12},
    ),
    "linear": BuiltIn(
        "A linear head; the default for text, where it reads word and character n-grams.",
        networks.Linear,
        {"batch_size": 64, "lr": 1e-1, "min_steps": 100, "epochs": 10},
    ),
    "ridge": BuiltIn(
        "A linear head that finds each class's keywords; the default for multi-label text.",
        ridge.Ridge,
        {},
        preprocessing=preprocess.fit_keywords,
        solve=ridge.solve,
        traits=frozenset({Trait.CLASS_SET}),
    ),
    "svm": BuiltIn(
        "A support vector machine on n-grams that favours the rarer class; for a search among texts.",
        ridge.Ridge,
        {},
        preprocessing=preprocess.fit_weighted_keywords,
        solve=svm.solve,
        traits=frozenset({Trait.ONE_CLASS}),
    ),
    "cifar-cnn": BuiltIn(
        "Three convolutions without dropout, from the published CIFAR-10 study.",
        networks.CifarCNN,
        {"batch_size": 32, "lr": 2e-3, "min_steps": 400, "epochs": 20},
    ),
    "transformer": BuiltIn(
        "One transformer block over words, from the published IMDB study.",
        networks.Transformer,
        {"batch_size": 32, "lr": 5e-3, "min_steps": 400, "epochs": 10},
        preprocessing=preprocess.fit_tokens,
    ),
}


def default_model(task: Task, pool: Inputs) -> str:
    """The built-in that suits this task and these inputs best."""
    if pool.kind == "image":
        return "cnn"
    if encoded.holds_text(pool):
        return text_head(task)
    if _suits_kernel(task, pool):
        return "kernel"
    return "mlp"


def stand_in(name: str, settings: Mapping[str, Any]) -> str:
    """For a model that the user did not name: itself, or "mlp" if "kernel" could not follow these settings."""
    asked = stepwise_settings(settings)
    if name != "kernel" or not asked:
        return name
    _logger.info("The model is 'mlp', since 'kernel' is solved and has no use for %s.", listing(asked))
    return "mlp"


def stepwise_settings(settings: Mapping[str, Any]) -> list[str]:
    """The names of those that ask for a network that is trained by steps."""
    asked = {
        "training": any(value is not False for value in (settings.get("training") or {}).values()),
        "retraining": settings.get("retraining"),
        "trainer": set(settings.get("trainer") or {}) - {"accelerator", "devices"},
        "ensemble": settings.get("ensemble", 1) != 1,
        "warm_start": settings.get("warm_start"),
        "semi_supervised": settings.get("semi_supervised"),
        "loss": settings.get("loss") is not None,
    }
    return [name for name, is_asked in asked.items() if is_asked]


def _suits_kernel(task: Task, pool: Inputs) -> bool:
    if not task.traits & {Trait.ONE_CLASS, Trait.NUMBERS} or task.width > _MOST_OUTPUTS:
        return False
    whole, _ = unsampled(pool)
    if pool.kind == "table":
        return len(whole.names) <= _MOST_COLUMNS and tables.encoded_width(pool) <= _MOST_ENCODED_COLUMNS
    if not isinstance(whole, ArrayInputs | DatasetInputs):  # the user's transforms and samplers need steps
        return False
    first = pool.take(pool.rows[:1])
    return isinstance(first, Tensor) and first.ndim <= 2 and first.numel() <= _MOST_COLUMNS


def text_head(task: Task) -> str:
    """The built-in that suits this task on texts, with or without a pretrained encoder."""
    if MODELS["ridge"].suits(task):
        return "ridge"
    return "linear"


def default_encoder(pool: Inputs) -> str | None:
    """The pretrained encoder that suits these inputs, if any does."""
    whole, _ = unsampled(pool)
    if isinstance(whole, ImageInputs):
        return f"{encoders.DEFAULTS['image']}@{suitable_side(whole)}px"
    if not encoded.holds_text(pool):
        return None
    if encoders.available() and encoded.foreign_language(pool):
        return encoders.MULTILINGUAL
    return encoders.DEFAULTS["text"]


def fetched_encoder(pool: Inputs) -> str | None:
    """The same once its files are at hand. None if they cannot be had, which is said."""
    name = default_encoder(pool)
    if name is None:
        return None
    try:
        encoders.fetch(name)
    except AlloopError as error:
        _logger.warning("Using a built-in model, which needs more labels. %s", error)
        return None
    _logger.info("The model is a head on the pretrained %s.", name)
    return name
