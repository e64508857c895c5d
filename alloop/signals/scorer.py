"""Streams inputs through a torch module, one batch of Signals at a time."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, SettingsError, cause, unknown
from alloop.seeds import seeded
from alloop.signals.batch import EMBEDDING, FEATURES, Needs, Signals
from alloop.signals.calling import OutputKey, device_of, evaluating
from alloop.signals.forward import BatchForward
from alloop.signals.source import Consumer
from alloop.tasks.base import Task

PRECISIONS = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}  # by Lightning's names
_OUT_OF_MEMORY = re.compile("out of memory|allocate memory|not enough memory")


@dataclass
class Scorer:
    """The SignalSource of a torch module. It leaves the module's weights, buffers and modes as they were.

    Attributes:
        batch_size: By default it suits the inputs and the device. It is halved when memory runs out.
        precision: One of PRECISIONS, to run the module in mixed precision.
        embedding: Maps rows (n,) to the vectors (n, units) that EMBEDDING stands for; else the features do.
        which_output: Which of the module's results to read, if it returns several.
        originals: The inputs before preprocessing, whose content picks their dropout masks.
    """

    module: nn.Module
    inputs: Inputs
    task: Task
    batch_size: int | None = None
    precision: str | None = None
    embedding: Callable[[np.ndarray], Tensor] | None = None
    which_output: OutputKey | None = None
    originals: Inputs | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None and self.batch_size < 1:
            raise SettingsError(f"batch_size must be 1 or more, not {self.batch_size}.")
        if self.precision is not None and self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        with evaluating(self.module), seeded(seed, "scoring"):
            with self._autocast():
                forward = BatchForward(
                    self.module,
                    self.inputs,
                    self.task,
                    rows,
                    self._of_module(needs),
                    seed,
                    self.which_output,
                    self.originals,
                )
            size = self.batch_size or forward.batch_size
            start = 0
            while start < len(rows):
                for batch_rows, fetched in forward.fetch(rows[start:], size):
                    try:
                        with self._autocast():
                            signals = forward(batch_rows, fetched)
                    except (RuntimeError, MemoryError) as error:
                        size = _halved(len(batch_rows), error)
                        break
                    if EMBEDDING in needs.layers:
                        signals.layers[EMBEDDING] = self._embedded(signals)
                    consume(signals)
                    start += len(batch_rows)

    def _autocast(self) -> AbstractContextManager[Any]:
        """Around the module only: scores and distances keep their full precision."""
        if self.precision is None:
            return nullcontext()
        return torch.autocast(device_of(self.module).type, PRECISIONS[self.precision])

    def _of_module(self, needs: Needs) -> Needs:
        """The needs without EMBEDDING, which is no layer of the module."""
        layers = tuple(layer for layer in needs.layers if layer != EMBEDDING)
        if EMBEDDING in needs.layers and self.embedding is None:
            layers += (FEATURES,)
        return replace(needs, layers=layers)

    def _embedded(self, signals: Signals) -> Tensor:
        if self.embedding is None:
            return signals.features
        return self.embedding(signals.rows).to(signals.outputs.device)


def _halved(size: int, error: Exception) -> int:
    """The batch size to try after an error, if that was memory running out."""
    if not isinstance(error, MemoryError | torch.OutOfMemoryError) and not _OUT_OF_MEMORY.search(str(error)):
        raise error
    if size == 1:
        raise ModelError(f"Memory ran out while scoring a single input ({cause(error)}).") from error
    return size // 2
