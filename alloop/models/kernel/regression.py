"""Kernel ridge regression, with what it would predict for a row that it had not seen."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from alloop.models.kernel.network import similarities

MOST_CENTRES = 3000
MOST_HELD_OUT = 1000
_SHARP = torch.tensor(0.02)
_SMOOTH = torch.tensor(0.5)
_FEW_LABELS = 50  # with fewer, a smooth kernel can win by chance and then overshoot
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)
_ROWS_AT_ONCE = 1024
_JITTER = 1e-6


@dataclass(frozen=True)
class Solution:
    """For centred targets.

    Attributes:
        weights: (centres, outputs). The centres are the first points.
        errors: (k, outputs) the leave-one-out errors of the first k points.
    """

    smoothness: Tensor
    penalty: float
    weights: Tensor
    errors: Tensor


def best_solution(points: Tensor, targets: Tensor, may_be_smooth: bool = True) -> Solution:
    """Of a few smoothnesses and penalties, that with the least squared leave-one-out error."""
    smoothnesses = [_SHARP]
    if may_be_smooth and len(points) >= _FEW_LABELS:
        smoothnesses.append(_SMOOTH)
    solutions = []
    for smoothness in smoothnesses:
        kernel = similarities(points.double(), points.double(), smoothness).float()
        for penalty in _PENALTIES:
            inverse = torch.cholesky_inverse(_cholesky(kernel, penalty))
            weights = inverse @ targets
            solutions.append(Solution(smoothness, penalty, weights, weights / inverse.diagonal()[:, None]))
    return min(solutions, key=lambda solution: float(solution.errors.square().sum()))


def solution_like(tuned: Solution, points: Tensor, targets: Tensor) -> Solution:
    """With the same settings, for all of the points, of which `tuned` had the first."""
    if len(points) == len(tuned.weights):
        return tuned
    points = points.double()
    targets = targets.double()
    if len(points) <= MOST_CENTRES:
        weights, errors = _exact(tuned, points, targets)
    else:
        weights, errors = _from_some_centres(tuned, points, targets)
    return Solution(tuned.smoothness, tuned.penalty, weights.float(), errors.float())


def _exact(tuned: Solution, points: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    factor = _cholesky(similarities(points, points, tuned.smoothness), tuned.penalty)
    weights = torch.cholesky_solve(targets, factor)
    diagonal = _inverse_forms(factor, torch.eye(len(points), dtype=points.dtype)[:MOST_HELD_OUT])
    return weights, weights[:MOST_HELD_OUT] / diagonal


def _from_some_centres(tuned: Solution, points: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Every label counts, but time grows only in proportion to them: the subset of regressors."""
    centres = points[:MOST_CENTRES]

    def kernel_of(rows: Tensor) -> Tensor:
        return similarities(rows, centres, tuned.smoothness)

    system = tuned.penalty * kernel_of(centres)
    sums = targets.new_zeros(len(centres), targets.shape[1])
    for rows, wanted in zip(points.split(_ROWS_AT_ONCE), targets.split(_ROWS_AT_ONCE), strict=True):
        kernel = kernel_of(rows)
        array = kernel.numpy()
        system += torch.from_numpy(array.T @ array)  # NumPy computes only half of a symmetric product
        sums += kernel.T @ wanted
    factor = _cholesky(system, _JITTER * len(points) / MOST_CENTRES)
    weights = torch.cholesky_solve(sums, factor)
    kernel = kernel_of(points[:MOST_HELD_OUT])
    leverages = _inverse_forms(factor, kernel)
    return weights, (targets[:MOST_HELD_OUT] - kernel @ weights) / (1 - leverages).clamp_min(1e-6)


def _cholesky(matrix: Tensor, added: float) -> Tensor:
    """Of the matrix with this much added to its diagonal, or more where rounding needs that."""
    while math.isfinite(added):
        penalised = matrix.clone()
        penalised.diagonal().add_(added)
        factor, failed = torch.linalg.cholesky_ex(penalised)
        if not failed:
            break
        added *= 10
    return factor


def _inverse_forms(factor: Tensor, vectors: Tensor) -> Tensor:
    """(k, 1): v' M⁻¹ v for each row v of `vectors`, given the Cholesky factor of M."""
    return torch.linalg.solve_triangular(factor, vectors.T, upper=False).square().sum(0)[:, None]
