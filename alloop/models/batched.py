"""The short way to write a Model: say what it gives for one batch, and the streaming is done for it."""

from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from alloop.data.inputs import Inputs, chunks
from alloop.errors import AlloopError, ModelError, SettingsError, cause
from alloop.models.base import Embed, Model
from alloop.numerics import one_thread
from alloop.signals.batch import EMBEDDING, FEATURES, Needs, NoSamples, Signal, Signals
from alloop.signals.source import Consumer, SignalSource
from alloop.tasks.base import Task

NO_FEATURES = "The model reads values that are not all numbers. Encode them in an earlier step of a Pipeline."


class Batch(NamedTuple):
    """What a model gives for n inputs. Features and samples are needed only where `needs` asks."""

    outputs: Tensor  # (n, task.width): finite logits, or values
    features: Tensor | None = None  # (n, units)
    samples: Tensor | None = None  # (n, members, task.width), in the form of the outputs


class BatchModel(Model):
    """A Model on the CPU that has no named layers."""

    batch_size: ClassVar[int] = 4096

    @abstractmethod
    def run(self, inputs: Inputs, rows: np.ndarray, needs: Needs) -> Batch:
        """Compute these rows, which `inputs.native(rows)` or `inputs.take(rows)` fetches.

        Features are wanted if `needs.layers` is not empty, and samples if `needs.passes` is not 0.
        """

    def rows_per_batch(self, inputs: Inputs, needs: Needs) -> int:
        return self.batch_size

    def lacks(self, signal: Signal) -> str | None:
        if signal is Signal.LAYERS:
            return "It has no layers to name."
        return None

    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> SignalSource:
        if precision is not None:
            raise SettingsError("precision applies to torch modules only. Leave it out.")
        if batch_size is not None and batch_size < 1:
            raise SettingsError(f"batch_size must be 1 or more, not {batch_size}.")
        return _BatchSource(self, inputs, embedding, batch_size)


@dataclass
class _BatchSource:
    model: BatchModel
    inputs: Inputs
    embedding: Embed | None
    batch_size: int | None

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def originals(self) -> Inputs:
        return self.inputs

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        own_needs = Needs(passes=needs.passes)
        if FEATURES in needs.layers or (EMBEDDING in needs.layers and self.embedding is None):
            own_needs = Needs(passes=needs.passes, layers=(FEATURES,))
        for part in chunks(rows, self.batch_size or self.model.rows_per_batch(self.inputs, own_needs)):
            batch = self._run(part, own_needs)
            layers = self._layers(part, batch, needs)
            with nullcontext() if layers else one_thread():
                self._check_finite(part, batch)
                consume(Signals(self.task, part, batch.outputs, batch.samples, layers, committee=True))

    def _run(self, rows: np.ndarray, needs: Needs) -> Batch:
        try:
            batch = self.model.run(self.inputs, rows, needs)
        except AlloopError:
            raise
        except Exception as error:
            raise ModelError(f"The model failed on a batch of inputs ({cause(error)}).") from error
        if needs.passes and batch.samples is None:
            raise NoSamples("This model gives no samples.")
        expected = (len(rows), self.task.width)
        if batch.outputs.shape != expected:
            raise ModelError(f"The model's outputs have shape {tuple(batch.outputs.shape)}, not {expected}.")
        return batch

    def _check_finite(self, rows: np.ndarray, batch: Batch) -> None:
        if not batch.outputs.sum().isfinite():
            row = rows[int(batch.outputs.isfinite().all(1).int().argmin())]
            raise ModelError(f"The model's output for row {row} is NaN or infinite.")

    def _layers(self, rows: np.ndarray, batch: Batch, needs: Needs) -> dict[str, Tensor]:
        """The model's features and the pool's embedding. Either stands in for the other."""
        layers = {}
        for name in {FEATURES, EMBEDDING} & set(needs.layers):
            if self.embedding is not None and (name == EMBEDDING or batch.features is None):
                layers[name] = self.embedding(rows)
            elif batch.features is not None:
                layers[name] = batch.features
            elif name == EMBEDDING:
                raise SettingsError(f"This strategy compares inputs by their features. {NO_FEATURES}")
        return layers
