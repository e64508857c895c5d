"""A fitted tagger as a Model."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial

import numpy as np
import torch

from alloop.data.inputs import Inputs
from alloop.errors import DataError
from alloop.models.base import SavedState
from alloop.models.dense import DenseBatch, DenseModel, Run
from alloop.models.tagging.pieces import Pieces
from alloop.models.tagging.vectors import FrozenVectors, TunedVectors, Vectors
from alloop.models.tagging.weights import Reading, Weights
from alloop.numerics import safe_log
from alloop.signals.batch import Needs, Signal
from alloop.tasks.base import Task
from alloop.tasks.spans.task import Spans

NO_SAMPLES = "The tagger has no dropout, and no committee."
_MOST_CELLS = 2**23  # of a batch: texts, times the characters of the longest, times tags


class Tagger(DenseModel):
    task: Spans

    def __init__(self, task: Task, weights: Weights, vectors: Vectors | None) -> None:
        super().__init__(task)
        self._weights = weights
        self._vectors = vectors

    def lacks(self, signal: Signal) -> str | None:
        return lacks(signal)

    def batches(self, inputs: Inputs, rows: np.ndarray) -> Iterator[np.ndarray]:
        if inputs.kind != "text":
            raise DataError(f"The model takes texts, but these are {inputs.kind} inputs.")
        texts = inputs.take(rows)
        if isinstance(self._vectors, FrozenVectors):
            self._vectors.fill_cache(texts)
        start = 0
        longest = 0
        for place, text in enumerate(texts):
            longest = max(longest, len(text))
            if place > start and (place - start + 1) * longest * max(64, self.task.width) > _MOST_CELLS:
                yield rows[start:place]
                start = place
                longest = len(text)
        if len(rows):
            yield rows[start:]

    def runner(self, inputs: Inputs, needs: Needs, seed: int) -> Run:
        return partial(self._run, inputs)

    def _run(self, inputs: Inputs, rows: np.ndarray) -> DenseBatch:
        reading = read(inputs.take(rows), self._vectors)
        pieces = reading.pieces
        marginals = self._weights.marginals(reading)
        offsets = pieces.padded(torch.from_numpy(pieces.all_offsets))
        outputs = self.task.outputs_of(offsets, pieces.padded(safe_log(marginals)))
        return DenseBatch(outputs, words=pieces.padded(torch.from_numpy(reading.keys[:, 0])))

    def save(self) -> SavedState:
        if self._vectors is None:
            return SavedState(self._weights.tensors(), {"encoder": None})
        return SavedState(self._weights.tensors() | self._vectors.tensors(), {"encoder": self._vectors.state})

    @classmethod
    def load(cls, task: Task, state: SavedState) -> "Tagger":
        weights = Weights(*(state.tensors[field.name] for field in fields(Weights)))
        encoder = state.about["encoder"]
        if encoder is None:
            return cls(task, weights, None)
        if encoder.get("tuned"):
            return cls(task, weights, TunedVectors.load(encoder, dict(state.tensors)))
        return cls(task, weights, FrozenVectors(encoder))


def lacks(signal: Signal) -> str | None:
    return {Signal.SAMPLES: NO_SAMPLES, Signal.LAYERS: "It has no layers to name."}.get(signal)


def read(texts: list[str], vectors: Vectors | None) -> Reading:
    pieces = Pieces.of(texts)
    if vectors is None:
        return Reading.of(pieces, None)
    return Reading.of(pieces, vectors(pieces))
