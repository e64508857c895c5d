"""The `loss` setting: class weights, or a user's function of (outputs, targets)."""

import copy
import inspect
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.data.inputs import digest
from alloop.errors import ModelError, SettingsError, cause, unknown
from alloop.references import closure_values, describe, imported
from alloop.references.closures import plain_value
from alloop.seeds import seeded
from alloop.tasks.base import Task, Trait
from alloop.tasks.dense import DenseTask
from alloop.validation import plain

BALANCED = "balanced"
_FORMS = "'balanced', {class name: weight}, or a function or nn.Module of (outputs, targets)"

Arguments = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # a task's outputs and targets, for a function


class Criterion(nn.Module):
    """One fit's loss. It takes a batch's outputs, as the task reads them, and its targets.

    With `scales` from the task, outputs and targets are divided by them.
    """

    def __init__(self, task: Task, scales: Tensor | None = None) -> None:
        super().__init__()
        self.task = task
        self._scales = scales  # no buffer, so that it keeps its precision and stays out of checkpoints

    def forward(self, outputs: Tensor, targets: Tensor, probabilities: bool = False) -> Tensor:
        """`probabilities` is whether the module returned those, which the task has read as logits."""
        if self._scales is not None:
            scales = self._scales.to(outputs.device)
            outputs = outputs / scales
            targets = targets / scales
        return self.task.losses(outputs, targets).mean()


@dataclass(frozen=True)
class ClassWeights:
    """`by_name` is None for "balanced". Names are texts, as in a stored run."""

    by_name: Mapping[str, float] | None

    def describe(self) -> Any:
        if self.by_name is None:
            return BALANCED
        return dict(self.by_name)

    def of_classes(self, task: Task, targets: Tensor) -> Tensor:
        """(classes,) for a fit to these targets. Where a label is a set, the weight of a yes against a no."""
        if self.by_name is not None:
            return torch.tensor([self.by_name.get(str(name), 1.0) for name in task.classes])
        counts = torch.tensor(task.counts(targets))
        if Trait.CLASS_SET in task.traits:
            return (len(targets) - counts).clamp(min=1) / counts.clamp(min=1)
        return len(targets) / (counts.count_nonzero() * counts.clamp(min=1))

    def criterion(self, task: Task, targets: Tensor) -> Criterion:
        return _Weighted(task, self.of_classes(task, targets))


@dataclass(frozen=True)
class OwnLoss:
    function: Callable[[Tensor, Tensor], Tensor]

    def describe(self) -> str:
        function = self.function
        facts = [describe(function), closure_values(function)]
        parts = function.modules() if isinstance(function, nn.Module) else [function]
        for part in parts:
            facts.append(_settings_of(part))
        name = getattr(function, "__name__", type(function).__name__)
        return f"{name} #{digest(json.dumps(facts, sort_keys=True).encode()):016x}"

    def criterion(self, task: Task, targets: Tensor) -> Criterion:
        return _Own(task, self._fresh(), self.arguments(task))

    def _fresh(self) -> Any:
        """A module may learn weights of its own, which must not carry over to the next fit."""
        if isinstance(self.function, nn.Module):
            return copy.deepcopy(self.function).cpu()
        return self.function

    def arguments(self, task: Task) -> Arguments:
        """The first usual form that gives the function a gradient. Raises SettingsError if it takes none."""
        errors = []
        flat = []
        for form in _forms(task):
            try:
                if _has_slope(_Own(task, self._fresh(), form)):
                    return form
                flat.append(form)
            except Exception as error:
                errors.append(error)
        if flat:
            return flat[0]
        outputs, targets = _forms(task)[0](*_made_up_batch(task))
        raise SettingsError(
            f"The loss failed on a trial batch ({cause(errors[0])}). It is called as loss(outputs, targets), "
            f"here with shapes {tuple(outputs.shape)} and {tuple(targets.shape)}, and must return a tensor "
            "that has a gradient."
        ) from errors[0]


Loss = ClassWeights | OwnLoss


def resolve(given: Any, task: Task) -> Loss | None:
    """What a user passed as `loss`. Raises SettingsError if it does not suit the task."""
    if given is None:
        return None
    if isinstance(given, str) and ":" in given:
        given = imported(given)
    if inspect.isclass(given):
        raise SettingsError(f"loss is a class. Pass an instance of it, such as loss={given.__name__}().")
    if callable(given):
        own = OwnLoss(given)
        own.arguments(task)
        return own
    is_balanced = isinstance(given, str) and given == BALANCED
    if not is_balanced and not isinstance(given, Mapping):
        raise SettingsError(f"loss must be {_FORMS}, not {given!r:.80}.")
    if not task.traits & {Trait.ONE_CLASS, Trait.CLASS_SET}:
        raise SettingsError(f"Class weights do not apply to {task.name}. Pass a function as loss instead.")
    if is_balanced:
        return ClassWeights(None)
    return ClassWeights(_checked_weights(given, task))


def is_code(description: Any) -> bool:
    """Whether a stored `loss` stands for a user's function, which a run never stores."""
    return isinstance(description, str) and description != BALANCED


def _checked_weights(given: Mapping[Any, Any], task: Task) -> dict[str, float]:
    names = [str(name) for name in task.classes]
    weights = {}
    for key, value in given.items():
        name = str(plain(key))
        weight = plain(value)
        if name not in names:
            raise unknown("class in loss", key, task.classes)
        if type(weight) not in (int, float) or not 0 <= weight < math.inf:
            raise SettingsError(f"In loss, the weight of {key!r} must be a number, 0 or more, not {value!r}.")
        weights[name] = float(weight)
    if not any(weights.get(name, 1.0) for name in names):
        raise SettingsError("In loss, every class has the weight 0, so nothing would be learnt.")
    return weights


def _settings_of(part: Any) -> dict[str, Any]:
    """Its plain attributes and tensors, such as `label_smoothing` and `weight`."""
    values = dict(getattr(part, "__dict__", {}))
    values |= getattr(part, "keywords", {})
    if isinstance(part, nn.Module):
        values |= dict(part.named_buffers(recurse=False))
    return {
        name: plain_value(tuple(value) if isinstance(value, list) else value)
        for name, value in values.items()
        if not name.startswith("_") and name != "training"
    }


class _Weighted(Criterion):
    """As torch's CrossEntropyLoss with `weight`, or its BCEWithLogitsLoss with `pos_weight`."""

    def __init__(self, task: Task, weights: Tensor) -> None:
        super().__init__(task)
        self._weights = weights  # no buffer, so that it keeps its precision and stays out of checkpoints

    def forward(self, outputs: Tensor, targets: Tensor, probabilities: bool = False) -> Tensor:
        weights = self._weights.to(outputs)
        if Trait.CLASS_SET in self.task.traits:
            targets = targets.to(outputs.dtype)
            losses = F.binary_cross_entropy_with_logits(
                outputs, targets, pos_weight=weights, reduction="none"
            )
            return losses.sum(1).mean()
        of_rows = weights[targets]
        return (of_rows * self.task.losses(outputs, targets)).sum() / of_rows.sum().clamp(min=1e-12)


class _Own(Criterion):
    def __init__(self, task: Task, function: Any, arguments: Arguments) -> None:
        super().__init__(task)
        self.function = function
        self._arguments = arguments

    def forward(self, outputs: Tensor, targets: Tensor, probabilities: bool = False) -> Tensor:
        if targets.is_floating_point():
            targets = targets.to(outputs.dtype)
        outputs, targets = self._arguments(outputs, targets)
        if probabilities and self._arguments is _as_they_are and Trait.ONE_CLASS in self.task.traits:
            outputs = outputs.softmax(1)
        elif probabilities:
            outputs = outputs.sigmoid()
        loss = self.function(outputs, targets)
        if not isinstance(loss, Tensor):
            raise ModelError(f"The loss must return a tensor, not a {type(loss).__name__}.")
        return loss.mean()


def _forms(task: Task) -> list[Arguments]:
    """Single numbers come first in the shape of their targets, since (n, 1) against (n,) would broadcast."""
    if Trait.MASK in task.traits:
        return [_as_own_steps_get_them(task)]
    if Trait.NUMBERS in task.traits and task.width == 1:
        return [_one_number, _as_they_are]
    if Trait.ONE_CLASS in task.traits and task.width == 2:
        return [_as_they_are, _one_logit, _one_logit_column]
    return [_as_they_are]


def _as_they_are(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    return outputs, targets


def _as_own_steps_get_them(task: Task) -> Arguments:
    return lambda outputs, targets: (outputs, task.step_targets(targets, task.width))


def _one_number(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    return outputs[:, 0], targets


def _one_logit(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    return outputs[:, 1] - outputs[:, 0], targets.to(outputs.dtype)


def _one_logit_column(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits, targets = _one_logit(outputs, targets)
    return logits[:, None], targets


def _made_up_batch(task: Task) -> tuple[Tensor, Tensor]:
    """Outputs, and targets that they miss. Its length is not the width, so that a wrong shape fails."""
    count = 7 if task.width == 5 else 5
    with seeded("loss"):
        outputs, others = torch.randn(2, count, task.width)
        if isinstance(task, DenseTask):
            outputs, others = task.made_up(torch.randn(2, count, 3, task.width))
    if Trait.NUMBERS in task.traits:
        outputs = outputs.sigmoid()
        others = others.sigmoid()
    return outputs, task.predict(others)


def _has_slope(criterion: _Own) -> bool:
    """In the last output, since a module with one logit has a constant for the first."""
    task = criterion.task
    with seeded("loss"), torch.inference_mode(False), torch.enable_grad():
        outputs, targets = _made_up_batch(task)
        outputs.requires_grad_()
        (gradient,) = torch.autograd.grad(criterion(outputs.clone(), targets, task.probabilities), outputs)
    return bool(gradient[:, -1].any())
