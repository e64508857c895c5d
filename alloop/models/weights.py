"""A module's weights: copying them out, and loading them from a state dict or a file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from alloop.errors import AlloopError, ModelError, cause
from alloop.models import checkpoint, extra_state


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy of the module's state, as tensors on the CPU."""
    weights = {}
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            weights[name] = value.detach().cpu().contiguous().clone()
        else:
            with suppress(TypeError):  # the first fit warns if the outputs depend on it
                weights[name + extra_state.SUFFIX] = extra_state.encode(value)
    return weights


def read(path: Path) -> Mapping[str, Tensor]:
    """safetensors, a torch state dict or a Lightning checkpoint. Nothing in the file is run."""
    try:
        if path.suffix == ".safetensors":
            return checkpoint.parse(path).tensors
        loaded = torch.load(path, map_location="cpu", weights_only=True)
        return loaded.get("state_dict", loaded)
    except AlloopError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot read weights from {path} ({cause(error).splitlines()[0][:120]}). "
            "Save them with torch.save(module.state_dict(), path) or as .safetensors."
        ) from error


def as_state_dict(weights: Any) -> Mapping[str, Tensor]:
    """A state dict, or what the file of one holds."""
    if isinstance(weights, Mapping):
        return weights
    return read(Path(str(weights)).expanduser())


def restore_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> nn.Module:
    """Load weights that alloop saved, in the precision that training left them in, such as "bf16-true"."""
    saved_types = {tensor.dtype for tensor in weights.values() if tensor.is_floating_point()}
    own_types = {parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()}
    if len(saved_types) == 1 and saved_types != own_types:
        module.to(saved_types.pop())
    fill_empty_buffers(module, weights)
    return load_weights(module, weights)


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Give `target`, which was built alike, the whole state of `source`."""
    fill_empty_buffers(target, source.state_dict())
    target.load_state_dict(source.state_dict())


def fill_empty_buffers(module: nn.Module, weights: Mapping[str, Any]) -> None:
    """Make room for buffers that are None until training sets them, such as a loss's class weights."""
    for path, layer in module.named_modules():
        for name, buffer in list(vars(layer).get("_buffers", {}).items()):
            saved = weights.get(f"{path}.{name}".removeprefix("."))
            if buffer is None and saved is not None:
                setattr(layer, name, torch.empty_like(saved))


def load_weights(module: nn.Module, weights: Any) -> nn.Module:
    """Load a state dict, or the file of one, into `module`."""
    weights = as_state_dict(weights)
    own = module.state_dict()
    if own.keys().isdisjoint(weights):  # a ModelCheckpoint's file has a plain module under this name
        weights = {str(name).removeprefix("module."): value for name, value in weights.items()}
    # State that could not be saved stays as the module was built.
    state = {name: value for name, value in own.items() if not isinstance(value, Tensor)}
    try:
        for name, value in weights.items():
            stem = name.removesuffix(extra_state.SUFFIX)
            if stem != name and stem in own:
                state[stem] = extra_state.decode(value)
            else:
                state[name] = value
        module.load_state_dict(state)
    except (RuntimeError, AttributeError, TypeError, ValueError, KeyError) as error:
        reason = " ".join(str(error).split())[:400]
        raise ModelError(f"The weights do not fit the model: {reason}") from error
    return module
