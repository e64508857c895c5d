"""Passes of a model over a few rows, so that a mismatch shows before many labels are spent."""

from contextlib import suppress

import numpy as np
import torch
from torch import nn

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, warn
from alloop.models.base import Model
from alloop.models.neural.batches import trial_outputs
from alloop.models.neural.model import why_featureless
from alloop.models.weights import restore_weights, weights_of
from alloop.seeds import seeded
from alloop.signals.batch import FEATURES, Needs, NoSamples, Signals
from alloop.signals.calling import agree, copied, device_of, evaluating, same_tensors
from alloop.tasks.base import Task

_ROWS = 3


def disturb_zeros(module: nn.Module) -> None:
    """Weights that start at zero would hide the dropout before them. Frozen ones may be shared, so they stay."""
    with seeded("check"), torch.no_grad():
        for parameter in module.parameters():
            if parameter.requires_grad and not parameter.any():
                parameter.normal_(std=0.01)


def trial_pass(model: Model, pool: Inputs, needs: Needs) -> Signals:
    batches: list[Signals] = []
    model.signals(pool).scan(np.arange(min(_ROWS, len(pool))), needs, 0, batches.append)
    return batches[0]


def check_pass(model: Model, pool: Inputs, prepared: Inputs, needs: Needs) -> None:
    """A trial pass, which must leave the inputs as they were. `prepared` is the pool as the module takes it."""
    rows = np.arange(min(_ROWS, len(pool)))
    before = copied(prepared.take(rows))
    trial_pass(model, pool, needs)
    if not same_tensors(before, prepared.take(rows)):
        raise ModelError(
            "Running the model changed the data's own inputs, so each pass would see others. "
            "Have it compute x = x - mean, for example, rather than change the data in place."
        )


def warn_of_unsaved_state(trained: nn.Module, spare: nn.Module, prepared: Inputs, task: Task) -> None:
    """A fresh module with the tensors that are saved must give the outputs of the trained one."""

    def outputs_of(module: nn.Module) -> torch.Tensor:
        with seeded("check"), evaluating(module):
            return trial_outputs(module, task, prepared).nan_to_num(neginf=0)

    is_restored = False
    with suppress(Exception):  # as it would when the model is opened
        restore_weights(spare, weights_of(trained)).to(device_of(trained))
        is_restored = agree(outputs_of(spare), outputs_of(trained))
    if not is_restored:
        warn(
            "The model's outputs depend on more than the tensors in its state_dict and any plain extra state, "
            "which are all that is saved. So load_model and a resumed run may predict otherwise. Keep whatever "
            "is drawn at random or set in training in a parameter, a buffer of fixed shape, or get_extra_state."
        )


def warn_of_other_head(spare: nn.Module, prepared: Inputs, task: Task) -> None:
    """Of a plain module. Weights that training alone lacks may be layers that it drops at random."""
    trained: set[str] = set()
    scored: set[str] = set()
    # Buffers and modes are put back, since frozen layers may be shared with every round's module.
    with suppress(Exception), seeded("check"), evaluating(spare), torch.enable_grad():
        scored = _weights_behind_outputs(spare, prepared, task)
        for layer in spare.modules():
            layer.training = True
        trained = _weights_behind_outputs(spare, prepared, task)
    if trained - scored and scored - trained:
        warn(
            f"In training mode the model's output comes from other layers ({min(trained - scored)!r}) than in "
            f"evaluation mode ({min(scored - trained)!r}), which are never trained. Return the same first "
            "value in both, or a dict with 'logits'."
        )


def _weights_behind_outputs(module: nn.Module, prepared: Inputs, task: Task) -> set[str]:
    weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
    total = trial_outputs(module, task, prepared).sum()
    gradients = torch.autograd.grad(total, list(weights.values()), allow_unused=True)
    return {name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None}


def why_no_features(model: Model, pool: Inputs) -> str | None:
    if FEATURES in trial_pass(model, pool, Needs(layers=(FEATURES,))).layers:
        return None
    return why_featureless(model.native)


def why_no_samples(model: Model, pool: Inputs) -> str | None:
    try:
        trial_pass(model, pool, Needs(passes=2))
    except NoSamples as error:
        return str(error)
    return None
