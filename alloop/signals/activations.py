"""Captures the activations of named layers during a forward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alloop.errors import SettingsError, unknown
from alloop.signals.batch import FEATURES, Layers
from alloop.signals.calling import batch_axis, first_tensor

SCRIPTED = "TorchScript hides the activations of its layers. Pass the module as it was before compiling."


def find_layers(module: nn.Module, names: Layers) -> dict[str, nn.Module]:
    """The submodules with these names, leaving out FEATURES."""
    submodules = {name: part for name, part in module.named_modules(remove_duplicate=False) if name}
    for name in names:
        if name != FEATURES and name not in submodules:
            raise unknown("layer", name, submodules)
        if name != FEATURES and isinstance(submodules[name], torch.jit.ScriptModule):
            raise SettingsError(f"Layer {name!r} cannot be read. {SCRIPTED}")
    return {name: submodules[name] for name in names if name != FEATURES}


def _affects(layer: nn.Module, forward: Callable[[], Tensor], outputs: Tensor) -> bool:
    """Whether the outputs change when the layer's result does."""
    with layer.register_forward_hook(lambda module, args, result: 7 - 3 * result):
        return not torch.equal(forward(), outputs)


class ActivationHooks:
    """Call `find_batch_axes` once. Then, for each batch, run the module while `listening`, and `collect`."""

    def __init__(self, module: nn.Module, names: Layers) -> None:
        self.wanted = bool(names)
        self._named = find_layers(module, names)
        self._linears: list[nn.Module] = []
        if FEATURES in names:
            self._linears = [part for part in module.modules() if isinstance(part, nn.Linear)]
        self._captured: dict[str, list[Tensor]] = {}  # a tensor for each time that the layer ran
        self._batch_axes: dict[str, list[int]] = {}
        self._widths: dict[str, int] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._captured = {}
        with ExitStack() as hooks:
            if self._named:  # torch's fused transformer path passes nested tensors between its layers
                was_enabled = torch.backends.mha.get_fastpath_enabled()
                hooks.callback(torch.backends.mha.set_fastpath_enabled, was_enabled)
                torch.backends.mha.set_fastpath_enabled(False)
            for name, part in self._named.items():
                hooks.enter_context(part.register_forward_hook(partial(self._capture_output, name)))
            for linear in self._linears:
                hooks.enter_context(linear.register_forward_pre_hook(self._capture_features))
            yield

    def _capture_output(self, name: str, module: nn.Module, args: Any, output: Any) -> None:
        tensor = first_tensor(output)
        if isinstance(tensor, Tensor):
            copy = tensor.clone(memory_format=torch.contiguous_format)  # an in-place layer may follow
            self._captured.setdefault(name, []).append(copy)

    def _capture_features(self, module: nn.Module, args: Any) -> None:
        """Each linear layer overwrites the one before, so the last to run remains."""
        self._captured[FEATURES] = list(args[:1])
        self._last_linear = module

    def ignore_other_heads(self, forward: Callable[[], Tensor]) -> None:
        """The features are those that the outputs come from, though a second head may run later."""
        outputs = forward()
        for _ in range(len(self._linears) - 1):
            with self.listening():
                forward()
            if FEATURES not in self._captured or _affects(self._last_linear, forward, outputs):
                return
            self._linears.remove(self._last_linear)

    def find_batch_axes(self, forward: Callable[[int], Any]) -> None:
        """A layer's batch axis need not be its first. `forward` runs the module on a batch of a given size."""
        of_two = self._shapes(forward, 2)
        of_three = self._shapes(forward, 3)
        for name in self._named:
            if name not in of_three:
                raise SettingsError(
                    f"Layer {name!r} gives no tensor when the model runs. Name another layer."
                )
        for name, shapes in of_three.items():
            pairs = zip(of_two[name], shapes, strict=False)
            self._batch_axes[name] = [batch_axis(*pair) or 0 for pair in pairs]

    def _shapes(self, forward: Callable[[int], Any], size: int) -> dict[str, list[tuple[int, ...]]]:
        with self.listening():
            forward(size)
        return {name: [tuple(one.shape) for one in tensors] for name, tensors in self._captured.items()}

    def collect(self, outputs: Tensor) -> dict[str, Tensor]:
        """(n, units) for each layer. A layer that ran twice gives both results side by side."""
        layers = {name: self._flattened(name, outputs) for name in self._captured}
        self._captured = {}
        for name, values in layers.items():
            if self._widths.setdefault(name, values.shape[1]) != values.shape[1]:
                raise SettingsError(
                    f"Layer {name!r} changes its width from batch to batch. Name a pooled layer."
                )
        return layers

    def _flattened(self, name: str, outputs: Tensor) -> Tensor:
        with_axes = zip(self._captured[name], self._batch_axes[name], strict=False)
        parts = [tensor.movedim(axis, 0) for tensor, axis in with_axes]
        if name == FEATURES and parts[0].ndim == 3:
            parts = [self._pooled(parts[0], outputs)]
        parts = [part.reshape(len(outputs), -1) for part in parts]
        if len(parts) == 1:
            return parts[0].float()
        return torch.cat(parts, 1).float()

    def _pooled(self, sequence: Tensor, outputs: Tensor) -> Tensor:
        """Of features (n, positions, units): the position that gave the outputs, as in a decoder, or the mean."""
        at_each_position = self._last_linear(sequence)
        if at_each_position.shape[2] == outputs.shape[1]:
            gaps, positions = (at_each_position - outputs[:, None]).abs().amax(2).min(1)
            if gaps.max() <= 1e-4 * outputs.abs().max():
                return sequence[torch.arange(len(sequence)), positions]
        return sequence.mean(1)
