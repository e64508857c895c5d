"""Dropout whose masks are drawn once and shared by all inputs.

Dropout is intercepted as a function call, which reaches modules, functional calls and attention
alike, needs no training mode, and turns off the fused transformer path that would skip it.
"""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from alloop.seeds import derive

_CACHE_BYTES = 2**26  # past this, masks are drawn again from their seeds
_SELU_FLOOR = -1.7580993408473766  # what alpha dropout sets dropped units to

# function: (drops whole channels, is alpha dropout)
_DROPOUTS: dict[Callable[..., Any], tuple[bool, bool]] = {
    F.dropout: (False, False),
    torch.dropout: (False, False),
    F.dropout1d: (True, False),
    F.dropout2d: (True, False),
    F.dropout3d: (True, False),
    F.alpha_dropout: (False, True),
    F.feature_alpha_dropout: (True, True),
}

# torch hands attention to a mode in one piece. This copy runs its body, so we see the dropout inside.
_attention = types.FunctionType(
    F.multi_head_attention_forward.__code__,
    {**vars(F), "has_torch_function": lambda tensors: False},
    argdefs=F.multi_head_attention_forward.__defaults__,
)


class SharedMasks(TorchFunctionMode):
    """While entered, the k-th dropout call of pass t always applies the mask of (seed, k, t)."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self.axes: list[int | None] = []  # where the batch lies at each call
        self.shapes: list[tuple[int, ...]] = []  # of the calls in this pass
        self._pass, self._batch_size = 0, 1
        self._cache: dict[Any, Tensor] = {}
        self._cached_bytes = 0

    def during(self, sample: int, batch_size: int) -> "SharedMasks":
        self._pass, self._batch_size, self.shapes = sample, batch_size, []
        return self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS:
            rate = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            result = self._drop(args[0], rate, *_DROPOUTS[func])
            return args[0].copy_(result) if kwargs.get("inplace") else result
        if func is F.multi_head_attention_forward:
            with self:
                return _attention(*args, **{**kwargs, "training": True})
        if func is F.scaled_dot_product_attention:
            named = dict(zip(("query", "key", "value", "attn_mask", "dropout_p", "is_causal"), args))  # noqa: B905
            if (named | kwargs).get("dropout_p"):
                return self._attend(**named, **kwargs)
        return func(*args, **kwargs)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_p: float, **rest: Any) -> Tensor:
        # Attending to the identity gives the weights, under whatever masking was asked for.
        length = value.shape[-2]
        identity = torch.eye(length, dtype=value.dtype, device=value.device)
        weights = F.scaled_dot_product_attention(
            query, key, identity.expand(*value.shape[:-1], length), **rest
        )
        if rest.get("enable_gqa"):
            value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
        return self._drop(weights, dropout_p, False, False) @ value

    def _drop(self, values: Tensor, rate: float, channels: bool, alpha: bool) -> Tensor:
        if rate <= 0:
            return values
        site, shape = len(self.shapes), list(values.shape)
        self.shapes.append(tuple(shape))
        axis = self.axes[site] if site < len(self.axes) else 0
        if axis is not None and (axis >= len(shape) or shape[axis] % self._batch_size):
            axis = None
        if axis is not None:
            shape[axis] //= self._batch_size
        if channels:
            shape[2:] = [1] * len(shape[2:])
        keep = self._mask(site, tuple(shape), rate, values)
        if axis is not None and shape[axis] > 1:  # the batch is merged with heads or positions
            keep = torch.cat([keep] * self._batch_size, axis)
        if alpha:
            scale = ((1 - rate) * (1 + rate * _SELU_FLOOR**2)) ** -0.5
            return scale * (torch.where(keep > 0, values, _SELU_FLOOR) - _SELU_FLOOR * rate)
        return values * keep

    def _mask(self, site: int, shape: tuple[int, ...], rate: float, like: Tensor) -> Tensor:
        key = (site, self._pass, shape, rate)
        mask = self._cache.get(key)
        if mask is None:
            generator = torch.Generator().manual_seed(derive(self._seed, site, self._pass))
            mask = (torch.rand(shape, generator=generator) >= rate) / max(1 - rate, 1e-9)
            mask = mask.to(like.device)
            if self._cached_bytes < _CACHE_BYTES:
                self._cache[key] = mask
                self._cached_bytes += mask.nbytes
        return mask.to(like.dtype)
