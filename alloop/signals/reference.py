"""The labelled or training set as a model sees it, gathered in one pass for all strategies."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from alloop.errors import ModelError, StrategyError
from alloop.numerics import precise
from alloop.signals.batch import (
    Layers,
    Needs,
    RowBuffer,
    Signals,
    distinct_layers,
    require_joinable,
    side_by_side,
    worth_keeping,
)
from alloop.signals.recorded import Recorded
from alloop.signals.source import SignalSource
from alloop.tasks.base import Task


@dataclass(frozen=True)
class ReferenceNeeds:
    """What a strategy reads of the labelled set.

    Attributes:
        kept: The layers whose activations it reads for every row.
        ranges: The layers of which it reads only each unit's minimum, maximum and spread.
        labels: Whether it reads the labels.
        optional: Whether it can do without a reference, as in a first query.
    """

    kept: Layers = ()
    ranges: Layers = ()
    labels: bool = False
    optional: bool = False


class Ranges:
    """Running statistics of each unit, so that wide layers need not be kept.

    Attributes:
        low: (units,) the minimum.
        high: (units,) the maximum.
    """

    def __init__(self, first: Tensor) -> None:
        self.low = first.amin(0)
        self.high = first.amax(0)
        self._origin = first.mean(0)  # near the mean, so that the sums lose no digits
        self._count = 0
        self._sum = torch.zeros_like(precise(self._origin))
        self._squares = torch.zeros_like(self._sum)

    def add(self, values: Tensor) -> None:
        self.low = self.low.minimum(values.amin(0))
        self.high = self.high.maximum(values.amax(0))
        centred = values - self._origin
        self._count += len(values)
        self._sum += centred.sum(0)
        self._squares += centred.square_().sum(0)

    @property
    def std(self) -> Tensor:
        """(units,) the sample standard deviation."""
        spread = (self._squares - self._sum.square() / self._count).clamp_min(0)
        return (spread / max(1, self._count - 1)).sqrt().float()


@dataclass
class ReferenceSet:
    """Where a reference comes from: m rows of a source, and their targets (m, ...) if they are known."""

    source: SignalSource
    rows: np.ndarray
    targets: Tensor | None


class Reference:
    """What strategies see of the m labelled inputs. Outputs and activations are computed when first read.

    Attributes:
        targets: (m, ...) the encoded labels; empty if they are not known.
        ranges: The statistics of each layer whose ranges were asked for.
    """

    def __init__(self, task: Task, labelled: ReferenceSet | None = None, seed: int = 0) -> None:
        self.task = task
        self.targets = torch.empty(0)
        if labelled is not None and labelled.targets is not None:
            self.targets = labelled.targets
        self.ranges: dict[str, Ranges] = {}
        self._labelled = labelled
        self._seed = seed
        self._outputs = torch.empty(0, 1)
        self._groups = torch.empty(0, dtype=torch.long)
        self._kept: dict[str, Tensor] = {}

    def __len__(self) -> int:
        if self._labelled is None:
            return 0
        return len(self._labelled.rows)

    @property
    def outputs(self) -> Tensor:
        """(m, width) the model's outputs."""
        require_joinable(self.task)
        if not len(self._outputs):
            self._scan((), (), keep_outputs=True)
        return self._outputs

    @property
    def groups(self) -> Tensor:
        """(m,) each row's predicted class where a label is one class; otherwise all are one group."""
        if not len(self._groups):
            self.compute((), ())
        return self._groups

    def has(self, layers: Layers) -> bool:
        """Whether the activations of these layers are at hand."""
        return all(layer in self._kept for layer in layers)

    def activations(self, layers: Layers) -> Tensor:
        """(m, units): these layers side by side."""
        if self._labelled is None:
            raise StrategyError("There is no reference to read. Ask for one in reference_needs.")
        if not self.has(layers):
            self.compute(layers, ())
        return side_by_side(self._kept, layers)

    def compute(self, kept: Layers, ranged: Layers) -> None:
        """One pass that keeps the groups, the activations of `kept`, and the ranges of `ranged`."""
        self._scan(kept, ranged, keep_outputs=worth_keeping(len(self), self.task))

    def _scan(self, kept: Layers, ranged: Layers, keep_outputs: bool) -> None:
        if self._labelled is None:
            return
        outputs = RowBuffer(len(self))
        groups = RowBuffer(len(self))
        if isinstance(self._labelled.source, Recorded):  # which has them all in memory already
            saved = self._labelled.source.layers(self._labelled.rows, kept)
            self._kept |= {layer: _finite(values) for layer, values in saved.items()}
            kept = tuple(layer for layer in kept if layer not in saved)
        activations = {layer: RowBuffer(len(self)) for layer in kept}

        def consume(signals: Signals) -> None:
            if keep_outputs:
                outputs.extend(signals.outputs)
            groups.extend(self.task.groups(signals.predictions))
            for layer, buffer in activations.items():
                buffer.extend(_finite(signals.activations((layer,))))
            for layer in ranged:
                values = signals.activations((layer,))
                if layer not in self.ranges:
                    self.ranges[layer] = Ranges(values)
                self.ranges[layer].add(values)

        self._labelled.source.scan(self._labelled.rows, Needs(layers=kept + ranged), self._seed, consume)
        if keep_outputs:
            self._outputs = outputs.values
        self._groups = groups.values
        self._kept |= {layer: buffer.values for layer, buffer in activations.items()}
        self.targets = self.targets.to(self._groups.device)


def gather(labelled: ReferenceSet, many: Iterable[ReferenceNeeds], seed: int) -> Reference:
    """The reference, with all the layers that are asked for computed in one pass."""
    needs = list(many)
    kept = distinct_layers(need.kept for need in needs)
    ranged = distinct_layers(need.ranges for need in needs)
    reference = Reference(labelled.source.task, labelled, seed)
    if kept or ranged:
        reference.compute(kept, ranged)
    return reference


def _finite(activations: Tensor) -> Tensor:
    if not (activations.sum().isfinite() or activations.isfinite().all()):  # the sum is the quicker
        raise ModelError("The reference's activations hold NaN or infinity.")
    return activations
