"""Gaussians, and mixtures of them, that survive degenerate data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from alloop.numerics import in_double, precise

_WELL_CONDITIONED = 1e-6  # the least ratio of smallest to largest eigenvalue that is left alone
_PIECE = 384  # points in double precision at one time
_PANELS = 6  # into which a symmetric product is cut, so that little more than half of it is computed
_MOST_STEPS = 100  # of expectation maximisation; a mixture that has not quite converged still ranks
_NO_SHARE = 1e-15  # of a point in a component


@dataclass
class Gaussian:
    """A normal distribution.

    Attributes:
        mean: (units,)
        factor: (units, units) upper triangular. The covariance is its transpose times itself.
        log_norm: The log of the density's normalising constant.
    """

    mean: Tensor
    factor: Tensor
    log_norm: float

    def whiten(self, points: Tensor) -> Tensor:
        """The points (n, units), mapped so that the distribution has mean zero and unit covariance."""
        return torch.linalg.solve_triangular(self.factor, points - self.mean, upper=True, left=False)

    def like(self, other: Tensor) -> Self:
        """In that tensor's precision, and on its device."""
        mean, factor = (part.to(other.dtype).to(other.device) for part in (self.mean, self.factor))
        return replace(self, mean=mean, factor=factor)


@dataclass
class _FewAxes(Gaussian):
    """Of few points, so that many small classes take little memory.

    Attributes:
        factor: (units, k) the principal axes, each times the root of how much less it is stretched.
        scale: One over the standard deviation in all other directions.
    """

    scale: float

    def whiten(self, points: Tensor) -> Tensor:
        centred = points - self.mean
        return centred.addmm_(centred @ self.factor, self.factor.T, beta=self.scale, alpha=-1)


def fit_gaussian(points: Tensor, fallback: float, correction: int = 0) -> Gaussian:
    """The sample covariance where it is well conditioned, and a shrunk one where it is not.

    `fallback` is the variance to assume for points that have no spread of their own.
    """
    count, size = points.shape
    fit = _from_covariance if 2 * count > size else _from_axes
    return fit(points, fallback, max(1, count - correction)).like(precise(points[:0]))


def _from_covariance(points: Tensor, fallback: float, divisor: int) -> Gaussian:
    count, size = points.shape
    pieces = points.split(_PIECE)
    mean = torch.stack([in_double(piece).sum(0) for piece in pieces]).sum(0) / count
    covariance = _scatter(in_double(piece) - mean for piece in pieces).div_(divisor)
    if not _is_well_conditioned(covariance):
        trace = float(covariance.trace())
        shrinkage, target = _shrinkage(trace, float(covariance.norm()), count, size, fallback)
        covariance.mul_(1 - shrinkage).diagonal().add_(shrinkage * target)
    return _gaussian(mean, covariance)


def _gaussian(mean: Tensor, covariance: Tensor) -> Gaussian:
    factor = torch.linalg.cholesky(covariance).T
    return Gaussian(mean, factor, _log_norm(factor.diagonal().square()))


def _scatter(pieces: Iterable[Tensor]) -> Tensor:
    """The sum of each piece's transpose times itself."""
    upper = torch.empty(0)
    for piece in pieces:
        size = piece.shape[1]
        if not len(upper):
            upper = piece.new_zeros(size, size)
        step = max(96, math.ceil(size / _PANELS))
        for start in range(0, size, step):
            panel = slice(start, start + step)
            upper[panel, start:].addmm_(piece[:, panel].T, piece[:, start:])
    return upper.triu_().add_(upper.triu(1).T)


def _is_well_conditioned(covariance: Tensor) -> bool:
    """The eigenvalues are slow to compute, and bounds on them mostly decide."""
    diagonal = covariance.diagonal()
    if diagonal.min() <= _WELL_CONDITIONED * diagonal.max():
        return False
    lowered = covariance.clone()
    lowered.diagonal().sub_(_WELL_CONDITIONED * covariance.norm())  # no eigenvalue exceeds the norm
    if torch.linalg.cholesky_ex(lowered).info == 0:
        return True
    eigenvalues = torch.linalg.eigvalsh(covariance)
    return bool(eigenvalues[0] > _WELL_CONDITIONED * eigenvalues[-1])


def _from_axes(points: Tensor, fallback: float, divisor: int) -> Gaussian:
    count, size = points.shape
    values = in_double(points)
    mean = values.mean(0)
    _, singular_values, axes = torch.linalg.svd(values - mean, full_matrices=False)
    eigenvalues = torch.cat([singular_values.square() / divisor, mean.new_zeros(size - count)])
    shrinkage, target = _shrinkage(float(eigenvalues.sum()), float(eigenvalues.norm()), count, size, fallback)
    eigenvalues = (1 - shrinkage) * eigenvalues + shrinkage * target
    scales = eigenvalues.rsqrt()
    factor = axes.T * (scales[-1] - scales[:count]).clamp_min(0).sqrt()
    return _FewAxes(mean, factor, _log_norm(eigenvalues), float(scales[-1]))


def _shrinkage(trace: float, norm: float, count: int, size: int, fallback: float) -> tuple[float, float]:
    """How far to shrink a covariance of this trace and Frobenius norm, and towards which variance.

    Chen et al. 2010, "Shrinkage Algorithms for MMSE Covariance Estimation".
    """
    mean_variance = trace / size
    mean_square = (norm / size) ** 2
    denominator = (count + 1) * (mean_square - mean_variance**2 / size)
    shrinkage = 1.0
    if denominator > 0:
        shrinkage = min(1.0, max(0.01, (mean_square + mean_variance**2) / denominator))
    return shrinkage, max(mean_variance, 0.01 * fallback, 1e-12)


def _log_norm(variances: Tensor) -> float:
    """Of a Gaussian whose covariance has their product as its determinant."""
    return 0.5 * float((2 * math.pi * variances).log().sum())


@dataclass
class Mixture:
    """Gaussians, and the log of each one's weight."""

    components: list[Gaussian]
    log_weights: list[float]

    def log_joint(self, points: Tensor) -> Tensor:
        """(n, components) the log of each weighted density at the points (n, units)."""
        columns = [
            log_weight - gaussian.log_norm - 0.5 * gaussian.whiten(points).square_().sum(1)
            for gaussian, log_weight in zip(self.components, self.log_weights, strict=True)
        ]
        return torch.stack(columns, 1)


def fit_mixture(points: Tensor, clusters: Tensor, ridge: float, tolerance: float) -> Mixture:
    """Expectation maximisation from these clusters (n,), until the mean log-likelihood gains under `tolerance`.

    `ridge` is added to every variance. The result is that of scikit-learn's GaussianMixture, which takes
    three times as long: it sums every point into every covariance, though most have a share in only one.
    """
    mixture = _maximised(points, (clusters[:, None] == clusters.unique()).to(points), ridge)
    pieces = points.split(_PIECE)
    before = -math.inf
    for _ in range(_MOST_STEPS):
        log_joint = torch.cat([mixture.log_joint(piece) for piece in pieces])
        mixture = _maximised(points, log_joint.softmax(1), ridge)
        likelihood = float(log_joint.logsumexp(1).mean())
        if abs(likelihood - before) < tolerance:
            break
        before = likelihood
    return mixture


def _maximised(points: Tensor, shares: Tensor, ridge: float) -> Mixture:
    """The likeliest mixture, given each point's shares (n, components)."""
    mixture = Mixture([], [])
    for own in shares.T:
        members = (own > _NO_SHARE).nonzero()[:, 0]
        if not len(members):
            continue
        total = float(own.sum())
        mean = own @ points / total
        parts = members.split(_PIECE)
        covariance = _scatter(points[part].sub_(mean).mul_(own[part, None].sqrt()) for part in parts)
        covariance.div_(total).diagonal().add_(ridge)
        mixture.components.append(_gaussian(mean, covariance))
        mixture.log_weights.append(math.log(total / len(points)))
    return mixture
