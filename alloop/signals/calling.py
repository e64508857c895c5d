"""Calling any user's module, and leaving it as it was."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from alloop.data import trees
from alloop.data.feeding.collation import Collated
from alloop.data.trees import map_tensors
from alloop.errors import ModelError, SettingsError, listing
from alloop.seeds import seeded
from alloop.signals.arguments import Arguments, Route, find_route, keywords

OutputKey = int | str  # a position or a name among the values that a module returns
_CHOSEN_OUTPUT = "_alloop_output"  # the attribute in which a module that alloop built notes its OutputKey


def copied(batch: Any) -> Any:
    """For a batch that is used again, since a module may change its input in place."""
    return map_tensors(batch, torch.clone)


def same_tensors(batch: Any, other: Any) -> bool:
    """Whether two batches hold the same numbers."""
    pairs = zip(_tensors_in(batch), _tensors_in(other), strict=False)
    return all(torch.equal(one.nan_to_num(), two.nan_to_num()) for one, two in pairs)


def _tensors_in(batch: Any) -> list[Tensor]:
    tensors = []

    def collect(tensor: Tensor) -> Tensor:
        tensors.append(tensor.to_dense())
        return tensor

    map_tensors(batch, collect)
    return tensors


def is_layer(module: nn.Module, *kinds: type) -> bool:
    """isinstance, also for a layer that was compiled to TorchScript."""
    if isinstance(module, torch.jit.ScriptModule):
        return getattr(module, "original_name", None) in [kind.__name__ for kind in kinds]
    return isinstance(module, kinds)


def note_output(module: nn.Module, which_output: OutputKey | None) -> None:
    """Have every adapter of this module, and of its copies, read this one of its results."""
    if which_output is not None:
        vars(module)[_CHOSEN_OUTPUT] = which_output


def device_of(module: nn.Module) -> torch.device:
    devices = (tensor.device for tensor in chain(module.parameters(), module.buffers()))
    return next(devices, torch.device("cpu"))


class ModuleAdapter:
    """Fits batches to a module's types and arguments. Calling it gives the module's outputs (n, width).

    Attributes:
        takes_tokens: Whether the module has an embedding table, so that whole numbers stay whole.
        which_output: Which of several results to read; None for "logits", or else the first.
        keeps_axes: Whether its outputs are for each word or pixel, and so are no matrix.
    """

    def __init__(
        self, module: nn.Module, which_output: OutputKey | None = None, keeps_axes: bool = False
    ) -> None:
        self.module = module
        self.keeps_axes = keeps_axes
        self.which_output = vars(module).get(_CHOSEN_OUTPUT) if which_output is None else which_output
        self.takes_tokens = any(is_layer(part, nn.Embedding, nn.EmbeddingBag) for part in module.modules())
        dtypes = (parameter.dtype for parameter in module.parameters() if parameter.is_floating_point())
        self._dtype = next(dtypes, torch.float32)
        self._routes: dict[Any, Route] = {}  # by the form of a batch

    def fit(self, batch: Any, device: torch.device | None = None) -> Any:
        """The batch on the device, in the types that the module takes."""
        return map_tensors(batch, lambda tensor: tensor.to(device, self._dtype_for(tensor)))

    def fit_floats(self, batch: Any) -> Any:
        """For a batch that the user's code made, whose whole numbers may be lengths or indices."""
        return map_tensors(
            batch, lambda tensor: tensor.to(self._dtype) if tensor.is_floating_point() else tensor
        )

    def _dtype_for(self, tensor: Tensor) -> torch.dtype:
        if tensor.is_floating_point() or not self.takes_tokens:
            return self._dtype
        if tensor.dtype == torch.bool:
            return torch.bool
        return torch.long

    def __call__(self, batch: Any) -> Tensor:
        return self.read(self.run(batch))

    def run(self, batch: Any) -> Any:
        """All that the module returns."""
        arguments = self.arguments(batch)
        if isinstance(arguments, Arguments):
            return self.module(*arguments.args, **arguments.kwargs)
        return self.module(arguments)

    @property
    def takes_any_batch(self) -> bool:
        """Whether the module hands each batch on to others, which prepare it for themselves."""
        return getattr(type(self.module), "takes_any_batch", False)

    def arguments(self, batch: Any) -> Any:
        """The Arguments in a batch, or the module's only one."""
        if isinstance(batch, Tensor | Arguments) or self.takes_any_batch:
            return batch
        label_paths = None
        if isinstance(batch, Collated):
            label_paths = batch.label_paths
            batch = batch.value
        elif trees.is_run(batch) or trees.parts(batch) is None:
            return batch
        elif named := keywords(self.module, batch):
            return Arguments((), named)
        form = (label_paths, *(trees.parts(batch) or ()))
        if form not in self._routes:
            with evaluating(self.module), seeded("arguments"):
                self._routes[form] = find_route(self.module, batch, label_paths)
            torch.clear_autocast_cache()  # weights that were cast without gradients
        arguments = self._routes[form](self.module, batch)
        if len(arguments.args) == 1 and not arguments.kwargs and isinstance(arguments.args[0], Tensor):
            return arguments.args[0]
        return arguments

    def read(self, result: Any) -> Tensor:
        """The outputs (n, width) in what the module returned."""
        if self.keeps_axes:
            return _logits(self._chosen(result))
        return matrix(self._chosen(result))

    def _chosen(self, result: Any) -> Any:
        if self.which_output is None:
            return result
        parts = named_parts(result)
        if self.which_output in parts:
            return parts[self.which_output]
        if isinstance(self.which_output, int) and -len(parts) <= self.which_output < len(parts):
            return list(parts.values())[self.which_output]
        raise SettingsError(
            f"which_output={self.which_output!r} is not among the model's outputs: {listing(parts)}."
        )


def named_parts(result: Any) -> dict[Any, Any]:
    """The values that a module returned, by name or else by position."""
    if isinstance(result, Mapping):
        return dict(result)
    if dataclasses.is_dataclass(result):
        return dict(vars(result))
    if isinstance(result, tuple | list):
        return dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    return {0: result}


def first_tensor(value: Any) -> Any:
    """The logits among a module's results, or a layer's main output."""
    value = getattr(value, "logits", value)
    if isinstance(value, Mapping) and value:
        first = next(iter(value.values()))
        return first_tensor(value.get("logits", first))
    if isinstance(value, tuple | list) and value:
        return first_tensor(value[0])
    return value


def _logits(result: Any) -> Tensor:
    """What a module returned, in single precision or better. Raises ModelError."""
    outputs = first_tensor(result)
    if not isinstance(outputs, Tensor):
        raise ModelError(f"The model must return a tensor of logits, not a {type(outputs).__name__}.")
    if outputs.dtype == torch.float64:
        return outputs
    return outputs.float()


def matrix(result: Any) -> Tensor:
    """The same as (n, width)."""
    outputs = _logits(result)
    if sum(size > 1 for size in outputs.shape[1:]) > 1:
        raise ModelError(
            f"The model must return (batch, classes), not shape {tuple(outputs.shape)}. Outputs for each pixel or "
            "word serve only a loop whose task is segmentation or spans."
        )
    rows = len(outputs) if outputs.ndim else 1
    return outputs.reshape(rows, -1)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Every submodule's mode and buffers are put back."""
    # Frozen TorchScript has no mode.
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    switched = [part for part, mode in modes if mode and _has_own_switch(part)]
    try:
        for part in switched:
            part.train(False)
        for part, _ in modes:
            part.training = False
        # Not inference mode: a tensor that the module caches must stay usable for training.
        with torch.no_grad():
            yield
    finally:
        for part in switched:
            part.train(True)
        for part, mode in modes:
            part.training = mode
        for saved in buffers:
            _restore_buffer(*saved)


def _has_own_switch(module: nn.Module) -> bool:
    """Whether `train` does more than set flags. One without a mode is a training loop of the user's."""
    switch = getattr(type(module), "train", None)
    if not inspect.isfunction(switch) or switch.__module__.startswith("torch."):
        return False
    return list(inspect.signature(switch).parameters)[1:] == ["mode"]


def _restore_buffer(owner: nn.Module, name: str, buffer: Tensor, value: Tensor) -> None:
    if getattr(owner, name) is not buffer:
        setattr(owner, name, buffer)
    if buffer.shape == value.shape and not torch.equal(buffer, value):
        buffer.data.copy_(value)


def batch_axis(shape: tuple[int, ...], other: tuple[int, ...]) -> int | None:
    """Where the batch lies in a tensor, given its shapes under two batch sizes."""
    for axis, (size, other_size) in enumerate(zip(shape, other, strict=False)):
        if size != other_size:
            return axis
    return None


def agree(fast: Tensor, plain: Tensor) -> bool:
    """Whether they are equal but for rounding."""
    if fast.shape != plain.shape:
        return False
    rounding = 1e-4
    if torch.is_autocast_enabled(plain.device.type):
        rounding = 3e-2
    scale = max(float(plain.abs().max()), 1e-6)
    return bool((fast - plain).abs().max() <= rounding * scale)


def channels_last(batch: Tensor) -> Tensor:
    return batch.to(memory_format=torch.channels_last)


def has_convolutions(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Conv2d) for part in module.modules())


def takes_channels_last(call: ModuleAdapter, batch: Any) -> bool:
    """Whether a module with convolutions gives the same outputs in the faster layout for pictures."""
    if not has_convolutions(call.module):
        return False
    try:
        with torch.no_grad():
            return agree(call(channels_last(batch.clone())), call(batch.clone()))
    except Exception:  # it takes no pictures, or calls .view() on a feature map
        return False
