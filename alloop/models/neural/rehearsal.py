"""Whether a user's module learns from labels, tried on spare modules before the first fit."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from alloop.data.inputs import Inputs
from alloop.errors import AlloopError, ModelError, unknown, warn
from alloop.models.base import TrainingSet
from alloop.models.neural.batches import trial_outputs
from alloop.models.neural.fitting import Fitting, usual_forms
from alloop.models.neural.modes import start_training
from alloop.models.neural.step_inputs import warn_of_step_preprocessing
from alloop.models.neural.step_outputs import warn_of_head_in_step
from alloop.numerics import spaced_rows
from alloop.seeds import seeded
from alloop.signals.calling import ModuleAdapter, channels_last, copied, evaluating
from alloop.signals.preparing import BatchForm, BatchPreparer, overrides
from alloop.tasks.base import Task, Trait

_FEW_BATCHES = 3  # a warm-up may begin at a rate of zero
_FEWEST_ROWS = 4  # so that made-up labels differ, even beside a validation set
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # these move without any loss

_logger = logging.getLogger(__name__)


class _Outcome(Enum):
    LEARNS = auto()
    FAILS = auto()
    STANDS_STILL = auto()
    IGNORES_LABELS = auto()


class _Trained(NamedTuple):
    has_moved: bool
    weights: int  # their checksum
    outputs: bytes  # a module may keep what it learns outside its weights


class Verdict(NamedTuple):
    """The form of batch for a LightningModule, and whether other labels would show nothing new."""

    form: BatchForm
    is_settled: bool


def made_up_labels(inputs: Inputs, task: Task, count: int, column_labels: bool) -> TrainingSet:
    """Rows from all over the pool, with the labels that arbitrary outputs stand for."""
    count = min(len(inputs), max(count, _FEWEST_ROWS))
    rows = spaced_rows(len(inputs), count)
    is_named = torch.arange(count)[:, None] % max(2, task.width) == torch.arange(task.width)
    if Trait.NUMBERS in task.traits:
        outputs = torch.where(is_named, 0.75, 0.25)  # within the range of nearly any loss
    else:
        outputs = torch.where(is_named, 1.0, -1.0)
    return TrainingSet(inputs, rows, task.predict(outputs), column_labels)


def weights_checksum(module: nn.Module) -> int:
    """A number that changes when a module learns anything."""
    checksum = 0
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if not name.endswith(_STATISTICS) and tensor.layout == torch.strided:
            content = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
            checksum = zlib.crc32(content.numpy().data, checksum)
    return checksum


def refuse_unlogged(monitors: list[str], logged: list[str]) -> None:
    for name in monitors:
        if name not in logged:
            raise unknown("metric for a callback to monitor", name, logged)


def has_distinct_labels(labelled: TrainingSet) -> bool:
    """With a single class, a sound loss may have nothing to say."""
    return bool((labelled.targets != labelled.targets[:1]).any())


@dataclass(frozen=True)
class Rehearsal:
    """Trains spare modules with the labels, and with one label for all. The results must differ.

    A few batches settle that for most modules. None is refused before it has had a whole round.
    """

    fitting: Fitting
    build: Callable[[], nn.Module]
    labelled: TrainingSet
    is_made_up: bool = False  # the labels are, since none has been asked for

    def check_plain_module(self) -> None:
        """Raise ModelError if a module without steps of its own surely cannot be trained."""
        if not has_distinct_labels(self.labelled) or self._has_gradient():
            return
        try:
            self._check_whole_round()
        except ModelError as error:
            if not self.fitting.trainer.may_decide_training and not self.fitting.training.augment:
                raise
            warn(f"{error} This was tried without callbacks or augmentation.")

    def _check_whole_round(self) -> None:
        spare = self.build()
        if not any(parameter.requires_grad for parameter in spare.parameters()):
            raise ModelError(
                "The model has no weight to train. Leave a layer unfrozen, and keep layers in attributes "
                "or an nn.ModuleList."
            )
        before = weights_checksum(spare)
        form = usual_forms(self.labelled)[0]
        self.fitting.for_rehearsal(form, None).train(spare, self.labelled, ("rehearsal",))
        if weights_checksum(spare) == before:
            raise ModelError(
                "A trial round changed no weight of the model, so labels would have no effect. "
                "Its outputs must have a gradient."
            )

    def _has_gradient(self) -> bool:
        """One batch, without a Trainer. Whatever goes wrong here, a whole round explains."""
        task = self.fitting.task
        size = max(2, self.fitting.training.batch_size)
        with suppress(Exception), seeded("rehearsal"), torch.inference_mode(False), torch.enable_grad():
            spare = self.build().to(self.fitting.trainer.device)
            start_training(spare)
            adapter = ModuleAdapter(spare)
            inputs = self.labelled.inputs
            batch = BatchPreparer(adapter, task, inputs).for_scoring(inputs.batch(self.labelled.rows[:size]))
            if self.fitting.channels_last:
                batch = channels_last(batch)
            outputs = task.read(adapter(copied(batch)))
            criterion = self.fitting.criterion(self.labelled).to(outputs.device)
            criterion(outputs, self.labelled.targets[:size].to(outputs.device), task.probabilities).backward()
            gradients = (parameter.grad for parameter in spare.parameters() if parameter.grad is not None)
            return any(gradient.abs().sum() > 0 for gradient in gradients)
        return False

    @property
    def _is_faithful(self) -> bool:
        """Whether a rehearsal lacks nothing that a round has."""
        trainer = self.fitting.trainer
        return not (trainer.may_decide_training or trainer.loggers or self.fitting.training.augment)

    def of_own_steps(self) -> Verdict:
        """Find the form of batch from which a LightningModule learns. Raises ModelError if surely from none."""
        own, *others = usual_forms(self.labelled)
        can_tell = has_distinct_labels(self.labelled)
        for batches in (_FEW_BATCHES, None):
            outcome = self._outcome(own, batches)
            if outcome is _Outcome.LEARNS:
                return self._accept(own, can_tell)
            for form in others:
                # A list cures only an exception, such as that of a hook which assigns to batch[0].
                may_help = form.pair is tuple or outcome is _Outcome.FAILS
                if may_help and self._outcome(form, batches) is _Outcome.LEARNS:
                    if form.label_key != own.label_key:
                        _logger.info("The module gets the column %r as %r.", own.label_key, form.label_key)
                    return self._accept(form, can_tell)
            if outcome is _Outcome.FAILS and self.is_made_up:
                self._report_failure(own)
            if outcome is _Outcome.FAILS or not can_tell:
                return Verdict(own, is_settled=False)  # the fit itself will tell
        if self.is_made_up and not self._has_likely_labels:
            warn("With made-up labels, the module's training_step learnt nothing. Real ones may do better.")
            return Verdict(own, is_settled=False)
        self._refuse(outcome, own)
        return Verdict(own, is_settled=True)

    def check_monitors(self, names: list[str]) -> None:
        """Raise SettingsError if a LightningModule does not log one of these, even in a whole round."""
        form = self.fitting.form
        if not names or form is None or overrides(self.build(), "configure_callbacks"):
            return
        for batches in (_FEW_BATCHES, None):
            try:
                fitting = self.fitting.for_rehearsal(form, batches)
                logged = fitting.train(self.build(), self.labelled, ("rehearsal",))
            except AlloopError:  # the fit itself will tell
                return
            if set(names) <= logged.keys():
                return
        refuse_unlogged(names, list(logged))

    @property
    def _has_likely_labels(self) -> bool:
        """Any class may turn up, but made-up numbers may lie outside what a loss is written for."""
        return Trait.CLASSES in self.fitting.task.traits

    def _accept(self, form: BatchForm, is_settled: bool) -> Verdict:
        if is_settled:
            warn_of_step_preprocessing(self.fitting, form, self.build, self.labelled)
            warn_of_head_in_step(self.fitting, form, self.build, self.labelled)
        return Verdict(form, is_settled)

    def _report_failure(self, form: BatchForm) -> None:
        """Unless it may come of what a rehearsal lacks."""
        if not self._is_faithful or overrides(self.build(), "configure_callbacks"):
            return
        try:
            self._train(self.labelled, form, _FEW_BATCHES)
        except ModelError as error:
            if self._has_likely_labels:
                error.add_note("This was a trial with made-up labels, before any is asked for.")
                raise
            warn(f"The module failed a trial with made-up labels, and may fail with real ones. {error}")

    def _outcome(self, form: BatchForm, batches: int | None) -> _Outcome:
        labelled = self.labelled
        try:
            trained = self._train(labelled, form, batches)
        except AlloopError:  # perhaps for want of the user's callbacks or logger
            return _Outcome.FAILS
        if not has_distinct_labels(labelled):
            return _Outcome.LEARNS if trained.has_moved else _Outcome.STANDS_STILL
        all_alike = replace(labelled, targets=labelled.targets[np.zeros(len(labelled.rows), int)])
        try:
            if trained != self._train(all_alike, form, batches):
                return _Outcome.LEARNS
        except AlloopError:  # so it does read them
            return _Outcome.LEARNS
        return _Outcome.IGNORES_LABELS if trained.has_moved else _Outcome.STANDS_STILL

    def _train(self, labelled: TrainingSet, form: BatchForm, batches: int | None) -> _Trained:
        spare = self.build()
        before = weights_checksum(self.fitting.trainer.cast(spare))
        self.fitting.for_rehearsal(form, batches).train(spare, labelled, ("rehearsal",))
        after = weights_checksum(spare)
        with seeded("rehearsal"), evaluating(spare):
            outputs = trial_outputs(spare, self.fitting.task, labelled.inputs)
        return _Trained(after != before, after, outputs.cpu().numpy().tobytes())

    def _refuse(self, outcome: _Outcome, form: BatchForm) -> None:
        """Unless a callback, which a rehearsal lacks, may be what makes the module learn."""
        spare = self.build()
        is_sure = not self.fitting.trainer.may_decide_training and not overrides(spare, "configure_callbacks")
        advice = f"Its batches are (inputs, labels), or dicts with the labels as {form.label_key!r}."
        if outcome is _Outcome.IGNORES_LABELS:
            message = (
                "The labels do not reach the loss: the module's training_step gives the same weights "
                f"whatever they are. {advice}"
            )
            if is_sure:
                raise ModelError(f"{message} Stored labels are kept.")
            warn(f"{message} This was tried without callbacks.")
        elif is_sure and any(parameter.requires_grad for parameter in spare.parameters()):
            raise ModelError(
                "A round of the module's training_step changed no weight. It must return a loss, and "
                f"configure_optimizers must cover the weights at a rate above zero. {advice} "
                "Stored labels are kept."
            )
