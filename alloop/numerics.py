"""Tensor arithmetic that keeps small differences."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

_HUGE = 2**22  # bytes


def precise(values: Tensor) -> Tensor:
    """In double precision, where the device has it."""
    if values.device.type == "mps":
        return values.float()
    return values.double()


def in_double(values: Tensor) -> Tensor:
    """In double precision, for linear algebra. Apple's GPUs lack both, so their tensors move to the CPU."""
    if values.device.type == "mps":
        values = values.cpu()
    return values.double()


def log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis. Unlike torch's, the top entry keeps its distance from 0 when tiny."""
    top = logits.max(-1, keepdim=True)
    shifted = precise(logits) - top.values
    rest = shifted.exp().scatter(-1, top.indices, 0).sum(-1, keepdim=True)
    return shifted - rest.log1p()


def safe_log(probabilities: Tensor) -> Tensor:
    """Finite also at a probability of zero."""
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()


@contextmanager
def one_thread() -> Iterator[None]:
    """For small sums between NumPy's large ones. Each library's idle threads spin, and stall the other's."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def empty_rows(count: int, like: Tensor) -> Tensor:
    """Room for `count` rows like these. NumPy asks for huge pages, which fill several times as fast."""
    shape = (count, *like.shape[1:])
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or size < _HUGE:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(size, np.uint8)).view(like.dtype).view(shape)


def to_numpy(values: Any) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asanyarray(values)
    if values.dtype == torch.bfloat16:
        values = values.float()
    return values.detach().cpu().to_dense().numpy()


def spaced_rows(total: int, count: int) -> np.ndarray:
    """(count,) positions from the first of `total` rows to the last, evenly apart. Of too few rows, some recur."""
    return np.linspace(0, total - 1, count).astype(int)
