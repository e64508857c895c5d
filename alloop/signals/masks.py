"""Dropout with a few sets of masks, each shared by many inputs.

Dropout is intercepted as a function call, which reaches modules, functional calls and attention
alike, needs no training mode, and turns off the fused transformer path that would skip it.
"""

import math
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from alloop.seeds import derive
from alloop.signals.noise import kept_units

# With one set, similar inputs have the same sampling error, and the top of the ranking clumps.
SETS = 16

_CACHE_BYTES = 2**27  # past this, masks are drawn again from their seeds
_SELU_FLOOR = -1.7580993408473766  # what alpha dropout sets dropped units to
_ATTENTION_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


@dataclass(frozen=True)
class _Dropout:
    whole_channels: bool = False
    alpha: bool = False
    in_place: bool = False


_aten = torch.ops.aten
_OPERATOR_DROPOUTS: dict[Callable[..., Any], _Dropout] = {
    _aten.dropout.default: _Dropout(),
    _aten.dropout_.default: _Dropout(in_place=True),
    _aten.feature_dropout.default: _Dropout(whole_channels=True),
    _aten.feature_dropout_.default: _Dropout(whole_channels=True, in_place=True),
    _aten.alpha_dropout.default: _Dropout(alpha=True),
    _aten.alpha_dropout_.default: _Dropout(alpha=True, in_place=True),
    _aten.feature_alpha_dropout.default: _Dropout(whole_channels=True, alpha=True),
    _aten.feature_alpha_dropout_.default: _Dropout(whole_channels=True, alpha=True, in_place=True),
}
_DROPOUTS: dict[Callable[..., Any], _Dropout] = {
    F.dropout: _Dropout(),
    torch.dropout: _Dropout(),
    F.dropout1d: _Dropout(whole_channels=True),
    F.dropout2d: _Dropout(whole_channels=True),
    F.dropout3d: _Dropout(whole_channels=True),
    F.alpha_dropout: _Dropout(alpha=True),
    F.feature_alpha_dropout: _Dropout(whole_channels=True, alpha=True),
    **_OPERATOR_DROPOUTS,
}
_ATTENTIONS = (F.scaled_dot_product_attention, _aten.scaled_dot_product_attention.default)
# What TorchScript and exported programs call.
OPERATORS = {*_OPERATOR_DROPOUTS, _aten.scaled_dot_product_attention.default}

# torch hands attention to a mode in one piece. This copy runs its body, so we see the dropout inside.
_multi_head_attention = types.FunctionType(
    F.multi_head_attention_forward.__code__,
    {**vars(F), "has_torch_function": lambda tensors: False},
    argdefs=F.multi_head_attention_forward.__defaults__,
)


def mask_sets(size: int, digests: np.ndarray | None = None) -> Tensor:
    """(size,) the set that each input takes, by the hash of its content. Without hashes, all take one."""
    if digests is None:
        return torch.zeros(size, dtype=torch.long)
    return torch.from_numpy((digests % SETS).astype(np.int64))


class Masks(TorchFunctionMode):
    """While entered, the k-th dropout call of pass t gives an input of set s the mask of (seed, k, t, s).

    Attributes:
        axes: Where the batch lies at each call, or None if nowhere. By default it is the first axis.
        shapes: Those of the calls so far in this pass.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.axes: list[int | None] = []
        self.shapes: list[tuple[int, ...]] = []
        self._seed = seed
        self._pass = 0
        self._sets = mask_sets(1)
        self._cache: dict[Any, Tensor] = {}
        self._cached_bytes = 0

    def for_pass(self, number: int, sets: Tensor) -> Self:
        """Begin a pass over a batch whose inputs take these sets (n,)."""
        self._pass = number
        self._sets = sets
        self.shapes = []
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.apply(func, args, kwargs or {})

    def apply(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call a function of torch, with our masks in place of any dropout that it has."""
        if func in _DROPOUTS:
            kind = _DROPOUTS[func]
            rate = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            dropped = self._drop(args[0], rate, kind)
            if kind.in_place or kwargs.get("inplace"):
                return args[0].copy_(dropped)
            return dropped
        if func is F.multi_head_attention_forward:
            with self:
                return _multi_head_attention(*args, **{**kwargs, "training": True})
        if func in _ATTENTIONS:
            arguments = dict(zip(_ATTENTION_ARGUMENTS, args, strict=False)) | kwargs
            if arguments.get("dropout_p"):
                return self._attend(**arguments)
        return func(*args, **kwargs)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_p: float, **rest: Any) -> Tensor:
        # Attending to the identity gives the weights, under whatever masking was asked for.
        length = value.shape[-2]
        identity = torch.eye(length, dtype=value.dtype, device=value.device).expand(*value.shape[:-1], length)
        weights = F.scaled_dot_product_attention(query, key, identity, **rest)
        if rest.get("enable_gqa"):
            value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
        return self._drop(weights, dropout_p, _Dropout()) @ value

    def _drop(self, values: Tensor, rate: float, kind: _Dropout) -> Tensor:
        if rate <= 0:
            return values
        call = len(self.shapes)
        self.shapes.append(tuple(values.shape))
        shape = list(values.shape)
        if kind.whole_channels:
            shape[2:] = [1] * len(shape[2:])
        mask = self._batch_mask(call, shape, rate, values.device).to(values.dtype)
        if kind.alpha:
            scale = ((1 - rate) * (1 + rate * _SELU_FLOOR**2)) ** -0.5
            return scale * (torch.where(mask > 0, values, _SELU_FLOOR) - _SELU_FLOOR * rate)
        return values * mask

    def _batch_mask(self, call: int, shape: list[int], rate: float, device: torch.device) -> Tensor:
        """A new mask of this shape, in which each input's part is that of its set."""
        axis = self._batch_axis(call, shape)
        if axis is None:
            return self._masks_of(mask_sets(1), call, tuple(shape), rate, device)[0]
        # One input has several entries along the axis where the batch is merged with heads or positions.
        of_one = (shape[axis] // len(self._sets), *shape[:axis], *shape[axis + 1 :])
        return self._masks_of(self._sets, call, of_one, rate, device).flatten(0, 1).movedim(0, axis)

    def _batch_axis(self, call: int, shape: list[int]) -> int | None:
        axis = self.axes[call] if call < len(self.axes) else 0
        if axis is None or axis >= len(shape) or shape[axis] % len(self._sets):
            return None
        return axis

    def _masks_of(
        self, sets: Tensor, call: int, shape: tuple[int, ...], rate: float, device: torch.device
    ) -> Tensor:
        """(len(sets), *shape)"""

        def draw(wanted: Tensor) -> Tensor:
            kept = kept_units(derive(self._seed, call, self._pass), wanted.to(device), shape, rate)
            return kept.float().div_(max(1 - rate, 1e-9))

        key = (call, self._pass, shape, rate, device)
        needed_bytes = 4 * SETS * math.prod(shape)
        if key not in self._cache and self._cached_bytes + needed_bytes <= _CACHE_BYTES:
            self._cache[key] = draw(torch.arange(SETS))
            self._cached_bytes += needed_bytes
        if key in self._cache:
            return self._cache[key].index_select(0, sets.to(device))
        present, positions = sets.unique(return_inverse=True)
        return draw(present).index_select(0, positions.to(device))
