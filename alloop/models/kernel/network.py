"""A kernel machine as a network, so that it has features, dropout and a head like any other."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from alloop.errors import SettingsError
from alloop.models.networks import Network, Scale
from alloop.numerics import precise

MOST_COLUMNS = 2048
LANDMARKS = 96  # units that describe where an input lies, besides one for each output
_ROUNDING = 1e-6  # of a standardised value
_LINEAR_RANGE = 2  # median deviations, beyond which a column is read on a logarithmic scale


def similarities(points: Tensor, centres: Tensor, smoothness: Tensor) -> Tensor:
    """(points, centres) Laplace's kernel, with its peak rounded over a width of `smoothness`."""
    return (smoothness - rounded_distances(points, centres, smoothness)).exp_()


def rounded_distances(points: Tensor, centres: Tensor, smoothness: Tensor) -> Tensor:
    squares = torch.addmm(centres.square().sum(1) + smoothness**2, points, centres.T, alpha=-2)
    return squares.add_(points.square().sum(1, keepdim=True)).clamp_min_(0).sqrt_()


@torch.fx.wrap  # so that the sampler can trace the network, and run this once for all dropout passes
def _expand(x: Tensor, metric: Tensor, centres: Tensor, weights: Tensor, smoothness: Tensor) -> Tensor:
    """In double precision, since the weights are large and nearly cancel."""
    points = precise(x) @ precise(metric)
    return (similarities(points, precise(centres), smoothness) @ precise(weights)).to(x.dtype)


class Evening(nn.Module):
    """Evens out skewed columns and outliers: linear near a column's median, and logarithmic far from it."""

    median: Tensor
    spread: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))
        self.scale = Scale(columns)

    def adapt(self, sample: Tensor) -> None:
        """So that the sample is centred. A column of two values then has them one apart, and others variance 1."""
        self.median.copy_(sample.median(0).values)
        deviations = (sample - self.median).abs()
        usual = deviations.where(deviations > _ROUNDING, math.nan).nanmedian(0).values
        self.spread.copy_((_LINEAR_RANGE * usual).nan_to_num(1))
        drawn_in = self._drawn_in(sample)
        has_third_value = ((sample > sample.amin(0)) & (sample < sample.amax(0))).any(0)
        size = drawn_in.std(0, correction=0).where(
            has_third_value & ~usual.isnan(), math.asinh(1 / _LINEAR_RANGE)
        )
        self.scale.factor.copy_(1 / size)
        self.scale.shift.copy_(-drawn_in.mean(0) / size)

    def _drawn_in(self, x: Tensor) -> Tensor:
        return ((x - self.median) / self.spread).asinh()

    def forward(self, x: Tensor) -> Tensor:
        return self.scale(self._drawn_in(x))


class Expansion(nn.Module):
    """Maps points to weighted sums of their similarities to the centres, of which a fit decides the number."""

    smoothness: Tensor
    offset: Tensor

    def __init__(self, columns: int, units: int) -> None:
        super().__init__()
        # Frozen: a step of the usual size would undo the solution.
        self.metric = nn.Parameter(torch.eye(columns) / math.sqrt(columns), requires_grad=False)
        self.centres = nn.Parameter(torch.randn(2, columns) / math.sqrt(columns), requires_grad=False)
        self.weights = nn.Parameter(torch.randn(2, units), requires_grad=False)
        self.register_buffer("smoothness", torch.ones(()))
        self.register_buffer("offset", torch.zeros(units))

    def forward(self, x: Tensor) -> Tensor:
        return _expand(x, self.metric, self.centres, self.weights, self.smoothness) - self.offset

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        for name in ("centres", "weights"):
            if prefix + name in state:
                own = getattr(self, name)
                own.data = own.new_empty(len(state[prefix + name]), own.shape[1])
        super()._load_from_state_dict(state, prefix, *arguments)


class Kernel(Network):
    """Its features mix the solution's scores with where the input lies in the learnt metric."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        columns = math.prod(shape)
        if columns > MOST_COLUMNS:
            raise SettingsError(
                f"'kernel' takes up to {MOST_COLUMNS:,} numbers an input, and these have {columns:,}. "
                "Try 'mlp' or 'linear'."
            )
        units = LANDMARKS + width
        features = nn.Sequential(Evening(columns), Expansion(columns, units))
        super().__init__(columns, features, units, width, dropout=0.5)


def labels_held(kernel: Kernel) -> int:
    return len(kernel.get_parameter("features.1.centres"))


def fits_weights(names: Iterable[str]) -> bool:
    """Whether a state dict with these keys is a Kernel's."""
    return "features.1.centres" in names
