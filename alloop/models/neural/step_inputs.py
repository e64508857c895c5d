"""Whether a LightningModule's training_step hands its layers the inputs that scoring hands them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.feeding.hooks import CPU, own_hooks, through_hooks
from alloop.errors import AlloopError, warn
from alloop.models.base import TrainingSet
from alloop.models.neural.batches import trial_outputs
from alloop.models.neural.fitting import Fitting
from alloop.seeds import seeded
from alloop.signals.arguments import intercept
from alloop.signals.calling import evaluating
from alloop.signals.preparing import BatchForm

_ROWS = 3  # as many as trial_outputs takes
_MANY_BATCHES = 16  # in which an augmentation that tosses a coin shows both its sides
_TOLERANCE = 0.02  # of the largest value; more than half precision loses


def warn_of_step_preprocessing(
    fitting: Fitting, form: BatchForm, build: Callable[[], nn.Module], labelled: TrainingSet
) -> None:
    """Train spare modules on copies of one input, and watch their first layer.

    A change that varies from batch to batch is augmentation. One that is always the same is preprocessing.
    """
    feed = labelled.inputs.feed
    if feed is not None and (feed.augments or own_hooks(feed.datamodule)):
        if _passes_inputs_on(build(), form, labelled):
            return
        fitting = replace(fitting, loading=fitting.loading._replace(augments=False))
    targets = labelled.targets[np.arange(_ROWS) % len(labelled.rows)]
    copies = replace(labelled, rows=np.zeros(_ROWS, int), targets=targets)
    for batches in (1, _MANY_BATCHES):
        layer = _layer_fed_otherwise(fitting.for_rehearsal(form, batches), build(), copies)
        if layer is None:
            return
    warn(
        f"The module's training_step changes the inputs before they reach {layer!r}, and forward alone does "
        "not. Scores, accuracy and predictions come from forward, so they are wrong. Move that preprocessing "
        "into forward or on_after_batch_transfer."
    )


def _passes_inputs_on(spare: nn.Module, form: BatchForm, labelled: TrainingSet) -> bool:
    """Whether training_step first calls the module or a layer with parts of its batch as they are."""
    feed = labelled.inputs.feed
    assert feed is not None
    with suppress(Exception), seeded("rehearsal"):
        inputs, _ = feed.training_batch(labelled.inputs, labelled.rows[:_ROWS])
        batch = through_hooks(form.join(inputs, labelled.targets[:_ROWS]), CPU, spare, feed.datamodule, True)
        call = intercept(spare, "training_step", batch, (), training=True)
        return call is not None and call.picks is not None
    return False


def _layer_fed_otherwise(fitting: Fitting, spare: nn.Module, copies: TrainingSet) -> str | None:
    """The name of the first layer, if each training batch gives it one input and scoring gives it another."""
    layers = {name: layer for name, layer in spare.named_modules() if _can_watch(layer)}
    before = _first_scored(spare, layers, fitting, copies)
    if before is None:
        return None
    name, _ = before
    watched = {name: layers[name]}
    with _watching(spare, watched, training=True) as trained, suppress(AlloopError):
        fitting.train(spare, copies, ("rehearsal",))  # copies of one input may upset a sound loss
    given = [values for _, values in trained]
    if not given or not all(torch.equal(values, given[0]) for values in given):
        return None
    # A hook of the fit may have set what forward scales its inputs by.
    after = _first_scored(spare, watched, fitting, copies)
    if after is not None and _differ(given[0], before[1]) and _differ(given[0], after[1]):
        return name
    return None


def _first_scored(
    spare: nn.Module, layers: dict[str, nn.Module], fitting: Fitting, copies: TrainingSet
) -> tuple[str, Tensor] | None:
    with seeded("rehearsal"), evaluating(spare), _watching(spare, layers) as calls:
        trial_outputs(spare, fitting.task, copies.inputs)
    return next(iter(calls), None)


def _differ(given: Tensor, scored: Tensor) -> bool:
    """Shapes may differ by the size of the batch alone, which says nothing."""
    return given.shape == scored.shape and bool(
        (given - scored).abs().max() > _TOLERANCE * scored.abs().max()
    )


def _can_watch(layer: nn.Module) -> bool:
    return not list(layer.children()) and not isinstance(layer, torch.jit.ScriptModule)


@contextmanager
def _watching(
    module: nn.Module, layers: dict[str, nn.Module], training: bool = False
) -> Iterator[list[tuple[str, Tensor]]]:
    """Each call of these layers while the module is in this mode, with the first entry of its input."""
    calls: list[tuple[str, Tensor]] = []

    def record(name: str, layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        values = arguments[0] if arguments else None
        is_wanted = module.training == training and (training or not calls)
        if is_wanted and isinstance(values, Tensor) and values.ndim and values.numel():
            calls.append((name, values.detach()[0].cpu().to(torch.float64, copy=True)))

    with ExitStack() as stack:
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        yield calls
