"""Weights as safetensors, with a JSON description and a checksum in the header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor, nn

from alloop.errors import FORMAT, AlloopError, cause, check_format

Weights = Mapping[str, Tensor]


def checksum(weights: Weights) -> str:
    return hashlib.sha256(safetensors.save(dict(weights))).hexdigest()


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    state = {name: value for name, value in module.state_dict().items() if isinstance(value, Tensor)}
    return {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}


def dump(module: nn.Module, about: Mapping[str, Any]) -> bytes:
    weights = weights_of(module)
    header = {"format": FORMAT, **about, "checksum": checksum(weights)}
    return safetensors.save(weights, {"alloop": json.dumps(header)})


def parse(path: Path) -> tuple[Weights, dict[str, Any]]:
    content = path.read_bytes()
    weights = safetensors.load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    about = json.loads(header.get("__metadata__", {}).get("alloop", "{}"))
    check_format(about.get("format", FORMAT), path)
    if about and about.get("checksum") != checksum(weights):
        raise ValueError("its weights do not match their checksum")
    return weights, about


def intact(path: Path, expected: Mapping[str, Any] | None = None) -> tuple[Weights, dict[str, Any]] | None:
    """A file's weights and description; None if it is missing, damaged, or not described as expected."""
    try:
        weights, about = parse(path)
    except (OSError, ValueError, SafetensorError):
        return None
    fits = about and all(about.get(key) == value for key, value in (expected or {}).items())
    return (weights, about) if fits else None


def read(path: Path) -> Weights:
    """safetensors, a torch state dict or a Lightning checkpoint. Nothing in the file is run."""
    try:
        if path.suffix == ".safetensors":
            return parse(path)[0]
        loaded = torch.load(path, map_location="cpu", weights_only=True)
        return loaded.get("state_dict", loaded)
    except AlloopError:
        raise
    except Exception as error:
        raise AlloopError(
            f"Cannot read weights from {path} ({cause(error).splitlines()[0][:120]}). "
            "Save them with torch.save(module.state_dict(), path) or as .safetensors."
        ) from error


def restore(module: nn.Module, weights: Any) -> nn.Module:
    """Load a state dict, or the file of one, into `module`."""
    state = weights if isinstance(weights, Mapping) else read(Path(str(weights)).expanduser())
    extra = {name: value for name, value in module.state_dict().items() if not isinstance(value, Tensor)}
    try:
        module.load_state_dict({**extra, **state})
    except (RuntimeError, AttributeError, TypeError) as error:
        raise AlloopError(
            f"The weights do not fit the model: {' '.join(str(error).split())[:400]}"
        ) from error
    return module
