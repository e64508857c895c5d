"""Checks on what a model returned."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.errors import ModelError, counted, listing, warn
from alloop.signals.calling import matrix, named_parts
from alloop.tasks.base import Task, Trait

_MANY_INPUTS = 10
_ENOUGH_TO_TELL = 20  # inputs whose logits would hardly all lie in [0, 1], and at both its ends


def checked_outputs(outputs: Tensor, rows: np.ndarray, task: Task) -> Tensor:
    """What a model returned for these rows, as the task's outputs (n, width). Raises ModelError."""
    if len(outputs) != len(rows):
        raise ModelError(
            f"The model gave {counted(len(outputs), 'row')} of output for {counted(len(rows), 'input')}."
        )
    if not outputs.sum().isfinite() and not outputs.isfinite().all():  # the sum is much the faster
        outputs = _made_finite(outputs, rows, task)
    if task.probabilities and not within_unit(outputs):
        raise ModelError("The outputs were declared probabilities, but some lie outside [0, 1].")
    return task.read(outputs)


def _made_finite(outputs: Tensor, rows: np.ndarray, task: Task) -> Tensor:
    """A logit of minus infinity rules a class out, which is fine unless all are."""
    top = outputs.amax(1)
    if Trait.NUMBERS in task.traits:
        top = outputs.abs().amax(1)
    diverged = (~top.isfinite()).nonzero()
    if len(diverged):
        row = rows[int(diverged[0])]
        raise ModelError(f"The model's output for row {row} is NaN or infinite. Has it diverged?")
    return torch.maximum(outputs, top[:, None] - 1e4)


def within_unit(outputs: Tensor) -> bool:
    return bool(outputs.min() >= 0 and outputs.max() <= 1 + 1e-4)


def look_like_probabilities(outputs: Tensor) -> bool:
    """Whether each row is a distribution over two or more classes, but for rounding."""
    if not within_unit(outputs) or outputs.shape[1] < 2:
        return False
    tolerance = 1e-2 + outputs.shape[1] * _rounding_error(outputs)
    sums = outputs.sum(1)
    return bool(((sums - 1).abs() < tolerance).all() and (sums.mean() - 1).abs() < 0.5)


def _rounding_error(values: Tensor) -> float:
    """The most that each value is off, if all were rounded to a few decimals."""
    for decimals in range(1, 5):
        if (values - values.round(decimals=decimals)).abs().max() < 1e-6:
            return 0.5 * 10**-decimals
    return 0.0


def check_choice(result: Any, count: int, task: Task) -> None:
    """Say so if reading the first of the values that a module returned for `count` inputs is a guess."""
    parts = named_parts(result)
    if len(parts) < 2 or "logits" in parts or hasattr(result, "logits"):
        return
    fitting = [name for name, part in parts.items() if _could_be_outputs(part, count, task)]
    first = next(iter(parts))
    others = [name for name in fitting if name != first]
    if not others:
        return
    remedy = f"which_output={others[0]!r} (--which-output)"
    if first not in fitting:
        raise ModelError(
            f"The model returns several outputs ({listing(parts)}), and the first does not suit the labels. "
            f"Name the one to read, as in {remedy}."
        )
    warn(
        f"The model returns several outputs ({listing(parts)}), and the first is read as its predictions. "
        f"Pass which_output={first!r} if that is right, or name another, as in {remedy}."
    )


def _could_be_outputs(part: Any, count: int, task: Task) -> bool:
    try:
        return len(task.read(matrix(part))) == count
    except (ModelError, RuntimeError):
        return False


def warn_of_probabilities(outputs: Tensor, task: Task) -> None:
    """`outputs` are what a module returned for a few inputs."""
    if Trait.ONE_CLASS in task.traits and not task.probabilities and look_like_probabilities(outputs):
        warn_of_unread_probabilities()


def warn_of_sigmoids(outputs: Tensor, task: Task) -> None:
    """A few logits may lie in [0, 1] by chance, so this is for a trained model's outputs on many inputs."""
    if Trait.CLASS_SET not in task.traits or task.probabilities or len(outputs) < _MANY_INPUTS:
        return
    if within_unit(outputs) and outputs.any():
        warn_of_unread_probabilities()


def warn_of_saturated(outputs: Tensor, task: Task) -> None:
    """`outputs` are what a module returned for a batch. One that ends in a sigmoid fills [0, 1] and stays in it."""
    if Trait.CLASSES not in task.traits or task.probabilities or len(outputs) < _ENOUGH_TO_TELL:
        return
    if within_unit(outputs) and outputs.min() < 0.2 and outputs.max() > 0.8:
        warn_of_unread_probabilities()


def warn_of_unread_probabilities() -> None:
    warn(
        "The model's outputs look like probabilities but are read as logits. "
        "Pass outputs='probabilities' if that is what they are."
    )
