"""What a module's `get_extra_state` returns, as a tensor of JSON, so that it is saved with the weights."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.validation import plain

SUFFIX = ".json"  # after the state's own name
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


def encode(state: Any) -> Tensor:
    """Raises TypeError for anything but plain values, arrays, tensors and collections of these."""
    return torch.frombuffer(bytearray(json.dumps(_tagged(state)).encode()), dtype=torch.uint8)


def decode(content: Tensor) -> Any:
    return _untagged(json.loads(content.numpy().tobytes()))


def _tagged(value: Any) -> Any:
    """JSON alone would turn tuples into lists, and keys into texts."""
    if isinstance(value, Tensor):
        return {"tensor": value.tolist(), "dtype": str(value.dtype).removeprefix("torch.")}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"array": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if type(value) in _COLLECTIONS.values():
        return {type(value).__name__: [_tagged(item) for item in value]}
    value = plain(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be saved without pickle")


def _untagged(value: Any) -> Any:
    match value:
        case {"tensor": numbers, "dtype": name}:
            return torch.tensor(numbers, dtype=getattr(torch, name))
        case {"array": numbers, "dtype": name}:
            return np.array(numbers, name)
        case {"dict": pairs}:
            return {_untagged(key): _untagged(item) for key, item in pairs}
        case dict():
            ((kind, items),) = value.items()
            return _COLLECTIONS[kind](map(_untagged, items))
    return value
