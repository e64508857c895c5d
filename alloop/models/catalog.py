"""The built-in models by name, each with the training that suits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from alloop.models import networks


@dataclass(frozen=True)
class BuiltIn:
    about: str
    build: Callable[[Sequence[int], int], networks.Network]
    training: dict[str, Any]


MODELS = {
    "mlp": BuiltIn(
        "One hidden layer on standardised columns; the default for vectors and tables.",
        networks.MLP,
        {"batch_size": 64, "lr": 1e-2, "min_steps": 100, "epochs": 20},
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
    "cifar-cnn": BuiltIn(
        "Three convolutions without dropout, from the published CIFAR-10 study.",
        networks.CifarCNN,
        {"batch_size": 32, "lr": 2e-3, "min_steps": 400, "epochs": 20},
    ),
    "transformer": BuiltIn(
        "One transformer block over words, from the published IMDB study.",
        networks.Transformer,
        {"batch_size": 32, "lr": 5e-3, "min_steps": 400, "epochs": 10},
    ),
}
