"""Sets a fresh Kernel network from the labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.data.inputs import Inputs, chunks
from alloop.models import ridge
from alloop.models.kernel.metric import learn_metric
from alloop.models.kernel.network import LANDMARKS, Evening, Kernel, similarities
from alloop.models.kernel.regression import (
    MOST_CENTRES,
    MOST_HELD_OUT,
    Solution,
    best_solution,
    solution_like,
)
from alloop.tasks.base import Task, Trait

_ROWS_AT_ONCE = 4096
_LEAST_LENGTH = 1e-4
_LEAST_VARIANCE = 1e-3
_SCORE_SPREAD = 0.5  # among the features, where an input's place has 1
_USUAL_SLOPE = 5.0  # logits for each unit of score, where the labels are too few to tell


@torch.no_grad()
def solve(network: Kernel, task: Task, inputs: Inputs, targets: Tensor) -> None:
    """Fit it to labelled inputs and their targets."""
    evening, expansion = network.features.children()
    assert isinstance(evening, Evening)
    order = torch.randperm(len(inputs))  # so that the first rows are a sample, wherever not all are used
    values = torch.cat(
        [network.arrange(inputs.take(rows).cpu()) for rows in chunks(order.numpy(), _ROWS_AT_ONCE)]
    )
    evening.adapt(values[:MOST_CENTRES])
    values = evening(values)
    scores = _as_scores(network, task, targets.cpu()[order])
    mean = scores.mean(0)
    centred = scores - mean

    metric = learn_metric(values, centred)
    points = values @ metric
    solution = solution_like(best_solution(points[:MOST_HELD_OUT], centred[:MOST_HELD_OUT]), points, centred)
    centres = points[: len(solution.weights)]
    basis, offset, head = _features(centres, solution)
    truth = scores[: len(solution.errors)]
    slope, threshold = _calibration(task, truth - solution.errors, truth)

    expansion.load_state_dict(
        {
            "metric": metric,
            "centres": centres,
            "weights": basis,
            "offset": offset,
            "smoothness": solution.smoothness,
        }
    )
    network.head.weight.copy_(slope * head)
    network.head.bias.copy_(slope * (head @ offset + mean - threshold))


def _as_scores(network: Kernel, task: Task, targets: Tensor) -> Tensor:
    """(n, width) to regress on: 0 or 1 for each class, or standardised numbers."""
    if Trait.ONE_CLASS in task.traits:
        return F.one_hot(targets, task.width).float()
    scores = targets.reshape(len(targets), -1).float()
    if network.unscale is None:
        return scores
    return (scores - network.unscale.shift) / network.unscale.factor


def _features(centres: Tensor, solution: Solution) -> tuple[Tensor, Tensor, Tensor]:
    """Weights (centres, units) that give features, their mean (units,), and the head that reads the scores.

    Beside the scores stand an input's coordinates in the span of a few centres, which keep the kernel's
    distances. All are turned at random, so that no unit decides a class alone and dropping one does little.
    """
    centres = centres.double()
    kernel = similarities(centres[:MOST_HELD_OUT], centres, solution.smoothness)
    landmarks = torch.eye(len(centres), LANDMARKS, dtype=kernel.dtype)
    lengths, axes = torch.linalg.eigh(landmarks[: len(kernel)].T @ kernel @ landmarks)
    places = landmarks @ (axes * torch.where(lengths > _LEAST_LENGTH, lengths.rsqrt(), 0))
    places *= _to_unit_variance(kernel @ places)
    scores = solution.weights.double()
    factor = _SCORE_SPREAD * _to_unit_variance(kernel @ scores)
    units = scores.shape[1] + LANDMARKS
    rotation = torch.linalg.qr(torch.randn(units, units, dtype=kernel.dtype)).Q
    weights = torch.cat([factor * scores, places], 1) @ rotation
    return weights, (kernel @ weights).mean(0).float(), (rotation[: scores.shape[1]] / factor).float()


def _to_unit_variance(values: Tensor) -> float:
    """The factor that gives the columns that variance in all."""
    return max(float(values.var(0, correction=0).sum()), _LEAST_VARIANCE) ** -0.5


def _calibration(task: Task, held_out: Tensor, truth: Tensor) -> tuple[float, float]:
    """The slope and threshold for which slope * (score - threshold) is the output."""
    if Trait.CLASS_SET in task.traits:
        return ridge.calibrate(held_out.flatten().numpy(), truth.flatten().numpy())
    if Trait.ONE_CLASS not in task.traits:
        return 1.0, 0.0
    slopes = torch.logspace(0, 1.5, 31)
    losses = torch.stack([F.cross_entropy(slope * held_out, truth, reduction="sum") for slope in slopes])
    best = slopes[(losses + (slopes / _USUAL_SLOPE).log().square()).argmin()]
    # Scores add up to 1, so uncentred outputs could be taken for probabilities.
    return float(best), 1 / task.width
