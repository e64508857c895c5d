"""Weights as safetensors, with a JSON description in the header."""

import json
from typing import Any

from safetensors import torch as safetensors
from torch import Tensor, nn


def dump(module: nn.Module, about: dict[str, Any]) -> bytes:
    state = {name: value for name, value in module.state_dict().items() if isinstance(value, Tensor)}
    weights = {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}
    return safetensors.save(weights, {"alloop": json.dumps(about)})


def parse(content: bytes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    weights = safetensors.load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return weights, json.loads(header.get("__metadata__", {}).get("alloop", "{}"))
