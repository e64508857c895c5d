"""The model that is judged: what it predicts for each input, and how likely that is to be wrong."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from alloop.data.dataset import Dataset
from alloop.signals.batch import Needs, RowBuffer, Signals
from alloop.signals.source import SignalSource, scan_in_pieces
from alloop.studies.estimation.guide import Guide
from alloop.studies.estimation.sampling import Strata
from alloop.tasks.base import Label, Trait

# Rows of numbers that are equal may still be different cases, such as two customers.
_KINDS_WITH_COPIES = ("text", "image")


@dataclass(frozen=True)
class Judged:
    """A model's results on n inputs.

    Attributes:
        dataset: The inputs, with the model's task.
        predictions: (n, ...) as targets.
        doubts: (n,) the model's own probability of being wrong; 0 where it has none.
    """

    dataset: Dataset
    source: SignalSource
    predictions: Tensor
    doubts: np.ndarray

    @classmethod
    def run(cls, dataset: Dataset, source: SignalSource) -> Self:
        predictions = RowBuffer(len(dataset))
        doubts = RowBuffer(len(dataset))

        def keep(signals: Signals) -> None:
            predictions.extend(signals.predictions.cpu())
            doubts.extend(_doubts(signals))

        scan_in_pieces(source, np.arange(len(dataset)), Needs(), 0, keep)
        return cls(dataset, source, predictions.values, doubts.values.numpy())

    def labels(self, rows: np.ndarray) -> list[Label]:
        return self.dataset.task.decode(self.predictions[rows])

    def marks(self) -> np.ndarray:
        """(n, 2) numbers by which another model is told from this one, whatever its classes are called."""
        return np.stack([self._prediction_marks(), self.doubts], 1)

    def _prediction_marks(self) -> np.ndarray:
        values = self.predictions.reshape(len(self.dataset), -1).double().numpy()
        return values @ np.sqrt(np.arange(values.shape[1]) + 1)

    def strata(self, guide: Guide | None, seed: int) -> Strata:
        doubts = self.doubts
        if guide is not None:
            doubts = guide.doubts(self.source, len(self.dataset), seed)
        return Strata.by_doubt(doubts, self._prediction_marks(), self._originals())

    def _originals(self) -> np.ndarray:
        inputs = self.dataset.inputs
        if inputs.kind not in _KINDS_WITH_COPIES:
            return np.arange(len(inputs))
        _, firsts, contents = np.unique(inputs.digests, return_index=True, return_inverse=True)
        return firsts[contents]


def _doubts(signals: Signals) -> Tensor:
    if Trait.CLASSES not in signals.task.traits:
        return torch.zeros(len(signals), dtype=torch.double)
    return -signals.choices.amax(-1).sum(-1).expm1().cpu().double()
