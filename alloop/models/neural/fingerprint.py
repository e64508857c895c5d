"""What a user's function builds besides an architecture: weights that it loads, and values that it is given."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from alloop.models.neural import draws
from alloop.references import any_of
from alloop.references.closures import closure_values, is_users, plain_value, rough_summary
from alloop.signals.preparing import lightning_base

KEY = "model_fingerprint"  # in a run's description
_OPTIMIZER_SETTINGS = ("lr", "weight_decay", "momentum")


class Specimens:
    """Three results of one function: two from one seed, and one from another.

    Attributes:
        loaded: The names of the tensors that do not depend on the seed.
    """

    def __init__(self, module: nn.Module, twin: nn.Module, other: nn.Module) -> None:
        self._module = module
        self._twin = twin
        self._tensors = _tensors(module)
        self._seeded = _equal_names(self._tensors, _tensors(twin))
        self.loaded = self._seeded & _equal_names(self._tensors, _tensors(other))
        self._draws = draws.find({name: self._tensors[name] for name in self._tensors if name in self.loaded})

    def fingerprint(self, function: Any, width: int | None) -> dict[str, Any]:
        """JSON that is equal for equal models, in any process.

        `width` is the number of outputs if the function is told it. What follows from that is left out.
        """
        values = closure_values(function)
        of_twin = _settings(self._twin)
        for name, value in _settings(self._module).items():
            if value == of_twin.get(name) and not _is_width(value, width):
                values[name] = value
        weights: Any = self._weights_hash(width, {})
        if self._draws:
            weights = any_of(weights, self._weights_hash(width, self._draws))
        return {"initial_weights": weights, "values": values}

    def _weights_hash(self, width: int | None, drawn: Mapping[str, draws.Draw]) -> str:
        parameters = dict(self._module.named_parameters(remove_duplicate=False))
        hasher = hashlib.blake2b(digest_size=8)
        for name in sorted(self._seeded):
            tensor = self._tensors[name].detach().cpu().contiguous().flatten()
            if width is not None and (name not in self.loaded or self._tensors[name].shape[:1] == (width,)):
                continue
            if name in drawn:
                hasher.update(str(drawn[name]).encode())
            elif name in self.loaded and name in parameters:
                hasher.update(tensor.view(torch.uint8).numpy().data)
            else:  # drawn or computed, which processors round differently
                hasher.update(rough_summary(tensor.float().numpy()).encode())
        return f"#{hasher.hexdigest()}"


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    named = [*module.named_parameters(), *module.named_buffers()]
    return {
        name: tensor
        for name, tensor in named
        if not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided and tensor.is_floating_point()
    }


def _equal_names(tensors: Mapping[str, Tensor], others: Mapping[str, Tensor]) -> set[str]:
    return {name for name, tensor in tensors.items() if name in others and torch.equal(tensor, others[name])}


def _is_width(value: Any, width: int | None) -> bool:
    return type(value) is int and value == width


def _settings(module: nn.Module) -> dict[str, Any]:
    """The plain attributes of the user's own layers, and the settings of their own optimizer."""
    settings = {}
    for path, layer in module.named_modules(prefix="module"):
        if is_users(type(layer)):
            base = lightning_base(layer) or nn.Module
            for name in sorted(vars(layer).keys() - vars(base()).keys()):
                settings[f"{path}.{name}"] = plain_value(vars(layer)[name])
    if lightning_base(module) is not None:
        with suppress(Exception):  # it may need a Trainer
            settings["optimizers"] = _optimizer_settings(module.configure_optimizers())  # type: ignore[operator]
    return {name: value for name, value in settings.items() if value is not None}


def _optimizer_settings(configured: Any) -> list[Any]:
    """From any of the forms that `configure_optimizers` may return."""
    if isinstance(configured, torch.optim.Optimizer):
        return [
            [type(configured).__name__, *(plain_value(group.get(name)) for name in _OPTIMIZER_SETTINGS)]
            for group in configured.param_groups
        ]
    if isinstance(configured, Mapping):
        configured = list(configured.values())
    if isinstance(configured, list | tuple):
        return [group for part in configured for group in _optimizer_settings(part)]
    return []
