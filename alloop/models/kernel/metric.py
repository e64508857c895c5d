"""Which directions matter: a matrix that maps evened columns to the points that the kernel compares.

A forest says how much each column matters. A first solution's gradients then refine that, and find
oblique directions: one step of Radhakrishnan, Beaglehole, Pandit and Belkin's recursive feature machine.
"""

import math

import torch
from torch import Tensor

from alloop.models.kernel.network import rounded_distances
from alloop.models.kernel.regression import MOST_HELD_OUT, best_solution

_TREES = 40
_MOST_FOREST_ROWS = 4000
_MOST_TRIED_COLUMNS = 64  # at each split
_MOST_OUTPUTS = 32  # more are projected onto this many random directions
_GRADIENT_ROWS = 300
_SPREAD = 0.5  # the root mean squared distance between two points
# Powers of a column's importance and of the gradients' second moment.
_FOREST_POWER = 0.6
_GRADIENT_POWER = 1 / 3


def learn_metric(values: Tensor, targets: Tensor) -> Tensor:
    """(columns, columns) from centred values (n, columns) and targets (n, outputs), in random order."""
    if targets.shape[1] > _MOST_OUTPUTS:
        targets = targets @ torch.randn(targets.shape[1], _MOST_OUTPUTS)
    importances = _importances(values[:_MOST_FOREST_ROWS], targets[:_MOST_FOREST_ROWS])
    values = values[:MOST_HELD_OUT]
    metric = _at_usual_spread((importances**_FOREST_POWER).diag(), values)
    gradients = _gradients(values @ metric, targets[:MOST_HELD_OUT]).double() @ metric.double().T
    if not gradients.any():
        return metric
    moments, axes = torch.linalg.eigh(gradients.T @ gradients)
    lengths = (moments / moments.max()).clamp_min(0) ** _GRADIENT_POWER
    return _at_usual_spread((axes * lengths @ axes.T).float(), values)


def _importances(values: Tensor, targets: Tensor) -> Tensor:
    """(columns,) adding up to about one. None is zero, since few labels may hide what a column tells."""
    from sklearn.ensemble import ExtraTreesRegressor

    columns = values.shape[1]
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_split=max(2, math.isqrt(len(values))),  # deeper splits would credit columns of noise
        max_features=min(columns, _MOST_TRIED_COLUMNS),
        bootstrap=True,
        random_state=int(torch.randint(2**31, ())),
    )
    forest.fit(values.numpy(), targets.squeeze(1).numpy())
    return torch.from_numpy(forest.feature_importances_).float().nan_to_num().clamp_min(1e-3 / columns)


def _gradients(points: Tensor, targets: Tensor) -> Tensor:
    """(rows × outputs, columns) of the best solution, at some of the points, but for a constant factor."""
    solution = best_solution(points, targets, may_be_smooth=False)
    at = points[:_GRADIENT_ROWS]
    distances = rounded_distances(at.double(), points.double(), solution.smoothness).float()
    slopes = (-distances).exp() / distances
    weighted = solution.weights[:, :, None] * points[:, None]
    towards_centres = (slopes @ weighted.flatten(1)).unflatten(1, weighted.shape[1:])
    return (towards_centres - (slopes @ solution.weights)[:, :, None] * at[:, None]).flatten(0, 1)


def _at_usual_spread(metric: Tensor, values: Tensor) -> Tensor:
    spread = float(2 * (values @ metric).var(0, correction=0).sum()) ** 0.5
    return metric * (_SPREAD / (spread or 1))
