"""Signals from saved arrays, for a model that alloop cannot call."""

from dataclasses import dataclass

import numpy as np
import torch

from alloop.data.inputs import chunks
from alloop.data.task import Task
from alloop.errors import AlloopError
from alloop.signals.batch import FEATURES, Needs, Signals
from alloop.signals.scorer import Consumer, checked_outputs


@dataclass
class Recorded:
    task: Task
    outputs: np.ndarray
    activations: np.ndarray | None

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        if needs.passes:
            raise AlloopError("Sampling with dropout needs the model itself; saved outputs are one pass.")
        if set(needs.layers) - {FEATURES}:
            raise AlloopError("Saved activations have no layer names. Leave the strategy's layer out.")
        for part in chunks(rows, 1024):
            outputs = checked_outputs(torch.from_numpy(self.outputs[part].astype(float)), part, self.task)
            signals = Signals(self.task, part, outputs)
            if needs.layers and self.activations is not None:
                signals.layers[FEATURES] = torch.from_numpy(self.activations[part].astype(np.float32))
            consume(signals)
