"""The built-in models by name, each with the training that suits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs
from alloop.models import encoders, networks, preprocess, ridge
from alloop.models.preprocess import encoded
from alloop.tasks.base import Task, Trait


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
        traits: What it needs of the task.
    """

    about: str
    build: Callable[[Sequence[int], int], networks.Network]
    training: dict[str, Any]
    preprocessing: Callable[..., preprocess.State] = preprocess.fit_vectors
    solve: Callable[[Any, Task, Inputs, Tensor], None] | None = None
    traits: frozenset[Trait] = frozenset()


MODELS = {
    "mlp": BuiltIn(
        "One hidden layer on standardised columns; the default for vectors and tables.",
        networks.MLP,
        {"batch_size": 64, "lr": 1e-2, "min_steps": 100, "epochs": 20},
        preprocessing=preprocess.fit_whole_vectors,
    ),
    "cnn": BuiltIn(
        "Two convolutions; the default for pictures.",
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
    """The built-in that is used where none is named."""
    if pool.kind == "image":
        return "cnn"
    if _holds_text(pool):
        return text_head(task)
    return "mlp"


def text_head(task: Task) -> str:
    """The built-in that suits this task on texts, with or without a pretrained encoder."""
    if MODELS["ridge"].traits <= task.traits:
        return "ridge"
    return "linear"


def default_encoder(pool: Inputs) -> str | None:
    """The pretrained encoder that suits these inputs, if any does."""
    if isinstance(pool, ImageInputs):
        return encoders.DEFAULTS["image"]
    if not _holds_text(pool):
        return None
    if encoders.available() and encoded.foreign_language(pool):
        return encoders.MULTILINGUAL
    return encoders.DEFAULTS["text"]


def _holds_text(pool: Inputs) -> bool:
    return pool.kind == "text" or bool(encoded.prose_columns(pool))
