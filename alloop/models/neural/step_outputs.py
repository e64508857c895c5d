"""Whether the outputs that a LightningModule's training_step fits to the labels are those of its forward."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.data.trees import map_tensors
from alloop.errors import AlloopError, warn
from alloop.models.base import Model, TrainingSet
from alloop.models.neural.batches import trial_outputs
from alloop.models.neural.fitting import Fitting
from alloop.models.neural.model import members_of
from alloop.models.weights import copy_weights
from alloop.numerics import spaced_rows
from alloop.seeds import seeded
from alloop.signals.calling import evaluating
from alloop.signals.preparing import BatchForm

_FEW_BATCHES = 3
_ROWS = 32
_FAR = 0.5  # an error, as a share of the labels' spread, that a fitted model hardly makes on its own labels
_CLEARLY_LESS = 0.5  # of a loss


def warn_of_head_in_step(
    fitting: Fitting, form: BatchForm, build: Callable[[], nn.Module], labelled: TrainingSet
) -> None:
    """Cut off the layers that forward does not call. If its last layer then learns nothing, one of them is the head.

    An auxiliary head, a teacher or a critic passes, since the loss also reaches forward's outputs without it.
    """
    spare = build()
    layers = {name: layer for name, layer in spare.named_modules() if _has_weight_matrix(layer)}
    scored: list[str] = []
    with seeded("rehearsal"), evaluating(spare), _noting(layers, scored):
        trial_outputs(spare, fitting.task, labelled.inputs)
    others = {name: layer for name, layer in layers.items() if name not in scored}
    if not scored or not others:
        return
    trainable = [weight for weight in layers[scored[-1]].parameters() if weight.requires_grad]
    reached: list[Tensor] = []
    for weight in trainable:
        weight.register_hook(reached.append)
    called: list[str] = []
    with _noting(others, called, detach=True):
        try:
            fitting.for_rehearsal(form, _FEW_BATCHES).train(spare, labelled, ("rehearsal",))
        except AlloopError:
            return
    heads = [name for name in called if all(weight.requires_grad for weight in others[name].parameters())]
    if heads and not reached:
        warn(
            f"The module's training_step fits {heads[-1]!r} to the labels, and forward ends at {scored[-1]!r} "
            "without it. Scores, accuracy and predictions come from forward, so they are wrong. Have forward "
            "return the logits, or numbers on the labels' scale."
        )


def _has_weight_matrix(layer: nn.Module) -> bool:
    is_hookable = not isinstance(layer, torch.jit.ScriptModule)
    return is_hookable and any(weight.ndim > 1 for weight in layer.parameters(recurse=False))


def _noting(layers: dict[str, nn.Module], calls: list[str], detach: bool = False) -> ExitStack:
    def note(name: str, layer: nn.Module, arguments: tuple[Any, ...]) -> Any:
        calls.append(name)
        if detach:
            return map_tensors(arguments, torch.detach)
        return None

    stack = ExitStack()
    for name, layer in layers.items():
        stack.enter_context(layer.register_forward_pre_hook(partial(note, name)))
    return stack


def warn_of_rescaled_targets(
    fitting: Fitting, build: Callable[[], nn.Module], model: Model, pool: Inputs, labelled: TrainingSet
) -> None:
    """For numbers, after a real fit. A loss is least where the labels equal the outputs that it is given.

    So if it prefers the true labels to forward's own predictions, it sees the two on different scales.
    """
    assert fitting.form is not None
    chosen = spaced_rows(len(labelled.rows), min(_ROWS, len(labelled.rows)))
    truth = replace(labelled, rows=labelled.rows[chosen], targets=labelled.targets[chosen])
    predicted = model.task.predict(model.outputs(pool, truth.rows)).to(truth.targets.dtype)
    error = (predicted - truth.targets).square().mean(0).sqrt()
    if not (error > _FAR * truth.targets.std(0)).any():
        return
    training = fitting.training.model_copy(update={"validation": 0.0, "batch_size": _ROWS})
    one_batch = replace(fitting, training=training).for_rehearsal(fitting.form, 1)
    with suppress(Exception):  # the loss may refuse such labels
        of_truth, of_own = (
            _first_loss(one_batch, build(), members_of(model.native)[0], given)
            for given in (truth, replace(truth, targets=predicted))
        )
        if of_own - of_truth > _CLEARLY_LESS * abs(of_own):
            warn(
                f"The module's training_step rescales the labels or the outputs, and forward does not undo that: "
                f"it predicts {predicted.mean():.3g} on average, where the labels have {truth.targets.mean():.3g}. "
                "Errors and predictions come from forward, so they are wrong. Have it return numbers on the "
                "labels' scale."
            )


def _first_loss(fitting: Fitting, spare: nn.Module, trained: nn.Module, labelled: TrainingSet) -> float:
    """With the trained weights, and without dropout."""
    losses: list[float] = []
    copy_weights(trained, spare)
    spare.eval().training = True
    vars(spare)["on_before_backward"] = lambda loss: losses.append(loss.item())
    with suppress(AlloopError):  # what the step then does to the weights does not matter
        fitting.train(spare, labelled, ("rehearsal",))
    return losses[0]
