"""Fits the new head to the encoder as it came. A random head would first spend many steps distorting it.

Kumar et al. 2022, "Fine-Tuning can Distort Pretrained Features and Underperform Out-of-Distribution".
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.data.inputs import chunks
from alloop.models.base import TrainingSet
from alloop.models.finetuning.network import FineTuned
from alloop.models.finetuning.ordering import shortest_first
from alloop.models.losses import Criterion, Loss
from alloop.models.networks import Scale
from alloop.signals.calling import ModuleAdapter, device_of, evaluating
from alloop.tasks.base import Task, Trait

_BATCH_SIZE = 16
_ITERATIONS = 100
# The penalty on the head's squared weights, beside the sum of the losses, for features of length 1.
_CLASS_PENALTY = 0.01
_CLASS_SET_PENALTY = 0.001  # with more, a rare class seldom gets a yes
_NUMBER_PENALTY = 0.5


@torch.enable_grad()
def start_head(network: FineTuned, task: Task, loss: Loss | None, labelled: TrainingSet) -> None:
    """Set the network's scales, and give its head the least penalised loss. `loss` is the user's."""
    if network.has_started:  # a warm start
        return
    network.has_started.fill_(True)
    features = _scaled_features(network, labelled)
    targets = labelled.targets.to(features.device)
    zeros = features.new_zeros(len(targets), task.width)
    criterion = Criterion(task, task.scales(targets))
    if loss is not None:
        criterion = loss.criterion(task, labelled.targets).to(features.device)

    penalty = _penalty(task)
    usual_loss = float(task.width)  # of standardised numbers
    if network.unscale is None:
        usual_loss = float(task.losses(zeros, targets).mean())
    else:
        _scale_to_targets(network.unscale, targets)

    def loss_of(outputs: Tensor) -> Tensor:
        if network.unscale is not None:
            outputs = network.unscale(outputs)
        return criterion(outputs, targets)

    # The penalty is to weigh the same against any loss, whatever its units.
    relative_size = abs(float(loss_of(zeros).detach())) / usual_loss or 1.0
    length = math.sqrt(network.features.units)
    with_ones = F.pad(features / length, (0, 1), value=1.0)

    def objective(weight: Tensor) -> Tensor:
        return loss_of(with_ones @ weight.T) / relative_size + penalty * weight.square().sum() / len(targets)

    weight = _minimum(objective, features.new_zeros(task.width, with_ones.shape[1]))
    network.head.load_state_dict({"weight": weight[:, :-1] / length, "bias": weight[:, -1]})


def _penalty(task: Task) -> float:
    if Trait.NUMBERS in task.traits:
        return _NUMBER_PENALTY
    if Trait.CLASS_SET in task.traits:
        return _CLASS_SET_PENALTY
    return _CLASS_PENALTY


def _scaled_features(network: FineTuned, labelled: TrainingSet) -> Tensor:
    """Sets the network's scale: the vectors are centred, and all their units get one factor."""
    order = shortest_first(labelled.inputs, labelled.rows)
    adapter = ModuleAdapter(network)
    parts = []
    with evaluating(network):
        for rows in chunks(labelled.rows[order], _BATCH_SIZE):
            parts.append(network.features(adapter.fit(labelled.inputs.take(rows), device_of(network))))
    features = torch.cat(parts)[order.argsort()]

    vectors = features[:, : network.features.units]
    mean = vectors.mean(0)
    size = float(vectors.square().mean().sqrt())
    spread = float((vectors - mean).square().mean().sqrt())
    if spread <= 1e-5 * size:  # a single input, or copies of one
        spread = size or 1.0
    scale = network.features.scale
    scale.factor.fill_(1 / spread)
    scale.shift.copy_(-mean / spread)
    vectors.copy_(scale(vectors))
    return features


def _scale_to_targets(unscale: Scale, targets: Tensor) -> None:
    columns = targets.reshape(len(targets), -1)
    spread = columns.std(0, correction=0)
    unscale.factor.copy_(torch.where(spread > 0, spread, 1))
    unscale.shift.copy_(columns.mean(0))


def _minimum(objective: Callable[[Tensor], Tensor], weight: Tensor) -> Tensor:
    """Searched from `weight`, which is changed."""
    optimizer = torch.optim.LBFGS(
        [weight.requires_grad_()], max_iter=_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = objective(weight)
        value.backward()
        return value.detach()

    optimizer.step(evaluate)
    return weight.detach()
