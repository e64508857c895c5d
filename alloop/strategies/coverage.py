"""Neuron coverage. An input's profile is the set of targets that it covers."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from alloop.numerics import to_numpy
from alloop.signals.batch import Signals
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies.base import ANY_TASK, Reduce
from alloop.strategies.context import Context
from alloop.strategies.orders import Ordered, additional, pack, sizes
from alloop.strategies.ranking import Selection

# Maps one layer's activations (n, units) to booleans (n, units) for each of a unit's targets. It takes
# arrays, since NumPy compares several times as fast as torch.
Criterion = Callable[[np.ndarray], list[np.ndarray]]

_FOLDS = 16  # of a layer, whose maxima say where its highest units can be


class Coverage(Ordered):
    requires = ANY_TASK

    def reference_needs(self) -> ReferenceNeeds | None:
        return None

    @abstractmethod
    def criterion(self, layer: str, context: Context) -> Criterion: ...

    def prepare(self, context: Context) -> Reduce:
        criteria = {layer: self.criterion(layer, context) for layer in self.layers}

        def profiles(signals: Signals) -> Tensor:
            packed = []
            for layer, criterion in criteria.items():
                for covered in criterion(to_numpy(signals.activations((layer,)))):
                    packed.append(pack(covered))
            return torch.from_numpy(np.hstack(packed))

        return profiles

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        totals = sizes(values.numpy())
        if self.order == "total":
            return super().select(torch.from_numpy(totals), count, context)
        return additional(values.numpy(), totals, count, context.tiebreak)


class Nac(Coverage):
    """Neurons above a threshold.

    Pei et al. 2017, "DeepXplore: Automated Whitebox Testing of Deep Learning Systems".
    """

    name = "nac"
    threshold: float = 0.0

    def criterion(self, layer: str, context: Context) -> Criterion:
        return lambda values: [values > self.threshold]


class Tknc(Coverage):
    """Neurons among their layer's k highest.

    Ma et al. 2018, "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems".
    """

    name = "tknc"
    k: PositiveInt = 1

    def criterion(self, layer: str, context: Context) -> Criterion:
        def top(values: np.ndarray) -> list[np.ndarray]:
            covered = np.zeros(values.shape, bool)
            np.put_along_axis(covered, _highest(torch.from_numpy(values), self.k).numpy(), True, 1)
            return [covered]

        return top


def _highest(values: Tensor, k: int) -> Tensor:
    """The positions (n, k) that `topk` gives. Of a wide layer, only the units near the top are sorted."""
    width = values.shape[1]
    length = width // _FOLDS
    if length < 8 * (k + 1):
        return values.topk(min(k, width)).indices
    folded = _FOLDS * length
    columns = values[:, :folded].unflatten(1, (_FOLDS, length)).amax(1).topk(k + 1).indices
    in_columns = (columns[:, :, None] + torch.arange(0, folded, length)).flatten(1)
    candidates = torch.cat([in_columns, torch.arange(folded, width).expand(len(values), -1)], 1)
    top = values.gather(1, candidates).topk(k + 1)
    highest = candidates.gather(1, top.indices[:, :k])
    tied = ~(top.values[:, k - 1] > top.values[:, k])
    highest[tied] = values[tied].topk(k).indices
    return highest


class RangeCoverage(Coverage):
    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(ranges=self.layers)


class Kmnc(RangeCoverage):
    """Which of k equal sections of its range on the reference each neuron is in.

    Ma et al. 2018, "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems".
    """

    name = "kmnc"
    k: PositiveInt = 2

    def criterion(self, layer: str, context: Context) -> Criterion:
        ranges = context.reference.ranges[layer]
        edges = [to_numpy(ranges.low.lerp(ranges.high, section / self.k)) for section in range(self.k + 1)]

        def sections(values: np.ndarray) -> list[np.ndarray]:
            reached = [values >= edge for edge in edges]
            return [reached[section] & ~reached[section + 1] for section in range(self.k)]

        return sections


class Snac(RangeCoverage):
    """Neurons at or above their maximum on the reference, plus some standard deviations.

    Ma et al. 2018, "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems".
    """

    name = "snac"
    stds: float = Field(0.0, ge=0)

    def criterion(self, layer: str, context: Context) -> Criterion:
        ranges = context.reference.ranges[layer]
        high = to_numpy(ranges.high + self.stds * ranges.std)
        return lambda values: [values >= high]


class Nbc(RangeCoverage):
    """Neurons at or beyond either end of their range on the reference, plus some standard deviations.

    Ma et al. 2018, "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems".
    """

    name = "nbc"
    stds: float = Field(0.0, ge=0)

    def criterion(self, layer: str, context: Context) -> Criterion:
        ranges = context.reference.ranges[layer]
        low = to_numpy(ranges.low - self.stds * ranges.std)
        high = to_numpy(ranges.high + self.stds * ranges.std)
        return lambda values: [values <= low, values >= high]
