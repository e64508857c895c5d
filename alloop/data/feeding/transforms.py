"""A user's transform of one input."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from alloop.data import trees
from alloop.data.images import open_image
from alloop.data.trees import Path
from alloop.errors import DataError, SettingsError, cause
from alloop.seeds import seeded

_TRIALS = 8  # a random transform may leave an input alone, whatever it is


@dataclass(frozen=True, eq=False)
class Transform:
    """Calls `function` on a copy of an input, since it may work in place.

    Attributes:
        name: The argument that it was given as.
        path: The field that it takes; () for the whole input.
        converts: Whether it takes arrays as tensors, and files as pictures.
    """

    function: Callable[[Any], Any]
    name: str
    path: Path = ()
    converts: bool = False

    def __call__(self, input: Any) -> Any:
        try:
            given = trees.map_leaves(trees.get(input, self.path), self._own_copy)
            return trees.put(input, self.path, self.function(given))
        except Exception as error:
            raise DataError(f"{self.name} failed on {sketch(input)} ({cause(error)}).") from error

    def _own_copy(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.clone()
        if isinstance(value, np.ndarray) and self.converts:
            return torch.tensor(value)
        if isinstance(value, np.ndarray):
            return np.array(value)
        if isinstance(value, Image.Image):
            return value.copy()
        if isinstance(value, os.PathLike) and self.converts:
            return open_image(value)  # type: ignore[arg-type]
        return value


def fitting_transform(function: Any, name: str, input: Any) -> Transform | None:
    """Finds by trial what the function takes: this input whole, or else its first array or picture."""
    if function is None:
        return None
    if not callable(function):
        raise SettingsError(f"{name} must be a function of one input, not a {type(function).__name__}.")
    first = next((path for path, leaf in trees.leaves(input).items() if _is_array(leaf)), ())
    errors = []
    for path in dict.fromkeys([(), first]):
        for converts in (False, True):
            transform = Transform(function, name, path, converts)
            try:
                with seeded("transform"):
                    results = [transform(input) for _ in range(_TRIALS)]
            except DataError as error:
                errors.append(error)
                continue
            if results[0] is None:
                raise SettingsError(f"{name} returned None. It must return the transformed input.")
            if path or _keeps_parts(input, results[0]):
                return transform
    if errors:
        raise errors[0]
    raise SettingsError(f"{name} must return as many parts as it is given.")


def _keeps_parts(input: Any, result: Any) -> bool:
    """False where a tuple of several inputs has become one of another length."""
    if type(input) is not tuple or type(result) is not tuple:
        return True
    return len(result) == len(input)


def _is_array(value: Any) -> bool:
    return isinstance(value, Image.Image | os.PathLike) or getattr(value, "ndim", 0) > 0


def sketch(value: Any) -> str:
    """The form of an input or a batch, for messages."""
    if hasattr(value, "shape"):
        return f"{type(value).__name__}{tuple(value.shape)}"
    held = trees.fields(value)
    if held is None or len(held) > 8:
        return type(value).__name__
    if type(value) in (tuple, list):
        return f"({', '.join(map(sketch, held.values()))})"
    return f"{{{', '.join(f'{name}: {sketch(part)}' for name, part in held.items())}}}"
