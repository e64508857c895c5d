"""Labels in the form in which a user's rows hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.tasks.base import Task, Trait


@dataclass(frozen=True, eq=False)
class LabelForm:
    """Turns targets into what a row holds.

    Attributes:
        example: One of the user's labels, whose type and shape the others get.
        as_positions: Whether a class is its position in the class list, rather than its own name or number.
    """

    example: Any = None
    as_positions: bool = False

    def values(self, task: Task, targets: Tensor) -> list[Any]:
        are_marks = Trait.CLASS_SET in task.traits and _is_vector(self.example, task.width)
        values = targets.tolist() if self.as_positions or are_marks else task.decode(targets)
        if self.as_positions and Trait.CLASS_SET in task.traits and not are_marks:
            return list(targets.float())
        return [self._like_example(value) for value in values]

    def _like_example(self, value: Any) -> Any:
        example = self.example
        if isinstance(value, str) or isinstance(example, str) or example is None:
            return value
        if isinstance(example, list | tuple):
            return type(example)(value if isinstance(value, list) else [value])
        is_fraction = isinstance(value, float) and not value.is_integer()
        shape = getattr(example, "shape", ())
        if isinstance(example, Tensor):
            dtype = torch.float32 if is_fraction and not example.is_floating_point() else example.dtype
            return torch.tensor(value, dtype=dtype).reshape((-1,) * len(shape))
        if isinstance(example, np.ndarray | np.generic) and example.dtype.kind in "biuf":
            kind = np.float32 if is_fraction and example.dtype.kind != "f" else example.dtype
            return np.array(value, kind).reshape((-1,) * len(shape))[()]
        if type(example) in (bool, int, float) and not is_fraction:
            return type(example)(value)
        return value


def _is_vector(label: Any, width: int) -> bool:
    """Whether a set of classes is given as a 0 or 1 for each, rather than by name."""
    if label is None or hasattr(label, "shape"):
        return True
    return len(label) == width and all(mark in (0, 1) for mark in label)


def two_targets(task: Task) -> Tensor:
    """Two made-up targets that differ. The first stands in wherever a label must not be seen."""
    if Trait.NUMBERS in task.traits:
        return task.predict(torch.tensor([[1.0], [2.0]]).expand(2, task.width))
    outputs = -torch.ones(2, task.width)
    outputs[0, 0] = 1
    outputs[1] = -outputs[1]
    outputs[1, 0] = -1
    return task.predict(outputs)
