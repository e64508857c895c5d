"""Signals without a model to call: from saved arrays, or before the first label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from alloop.data.inputs import chunks
from alloop.errors import SettingsError
from alloop.signals.batch import EMBEDDING, FEATURES, Layers, Needs, Signals, rows_at_once
from alloop.signals.outputs import checked_outputs
from alloop.signals.source import Consumer
from alloop.tasks.base import Task
from alloop.tasks.dense import DenseTask


@dataclass
class Recorded:
    """The outputs (n, width) that some model gave, and perhaps its features (n, units)."""

    task: Task
    outputs: np.ndarray
    activations: np.ndarray | None
    originals = None

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        if needs.passes:
            raise SettingsError("Sampling with dropout needs the model itself; saved outputs are one pass.")
        width = self.task.width
        if needs.layers and self.activations is not None:
            width += self.activations.shape[1]
        for part in chunks(rows, min(1024, rows_at_once(width))):
            saved = torch.from_numpy(self.outputs[part].astype(float))
            layers = self.layers(part, needs.layers)
            consume(Signals(self.task, part, checked_outputs(saved, part, self.task), layers=layers))

    def layers(self, rows: np.ndarray, names: Layers) -> dict[str, torch.Tensor]:
        """The features of these rows under each name. Consecutive rows are not copied."""
        if set(names) - {FEATURES, EMBEDDING}:
            raise SettingsError("Saved activations have no layer names. Leave the strategy's layer out.")
        if not names or self.activations is None:
            return {}
        if len(rows) and (np.diff(rows) == 1).all():
            values = self.activations[rows[0] : rows[-1] + 1]
        else:
            values = self.activations[rows]
        return dict.fromkeys(names, torch.from_numpy(np.require(values, np.float32, ("C", "W"))))


@dataclass
class Untrained:
    """Before the first label: every class is as likely, and every layer is the embedding."""

    task: Task
    embedding: Callable[[np.ndarray], torch.Tensor]
    device: torch.device

    originals = None

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        for part in chunks(rows, min(4096, rows_at_once(self.task.width))):
            layers = dict.fromkeys(needs.layers, self.embedding(part).to(self.device))
            outputs = torch.zeros(len(part), self.task.width, device=self.device)
            if isinstance(self.task, DenseTask):
                outputs = self.task.made_up(outputs[:, None])
            consume(Signals(self.task, part, outputs, layers=layers))
