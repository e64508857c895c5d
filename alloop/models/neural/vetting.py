"""Which checks a user's own module gets, and when: before any label is spent, and around its first real fit."""

from dataclasses import replace
from functools import partial

from torch import nn

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, warn
from alloop.models.base import Model, TrainingSet
from alloop.models.neural import trials
from alloop.models.neural.builders import Builder, FunctionBuilder
from alloop.models.neural.fitting import Fitting
from alloop.models.neural.model import members_of
from alloop.models.neural.predict_step import warn_of_predict_step
from alloop.models.neural.rehearsal import Rehearsal, has_distinct_labels, made_up_labels, weights_checksum
from alloop.models.neural.step_outputs import warn_of_rescaled_targets
from alloop.signals.oddities import warn_of_odd_outputs
from alloop.signals.preparing import BatchForm
from alloop.tasks.base import Task, Trait


class Vetting:
    """Remembers what is known of a builder's modules, so that no check is made again once it has passed.

    Attributes:
        is_needed: False for alloop's own networks, which get none of these checks.
        form: That of a LightningModule's batches, once a rehearsal has found it.
    """

    def __init__(self, builder: Builder) -> None:
        self.is_needed = isinstance(builder, FunctionBuilder)
        self.form: BatchForm | None = None
        self._builder = builder
        self._is_form_settled = False  # whether a rehearsal has nothing more to show
        self._is_probed = False
        self._has_learnt = False  # whether a fit has been seen to work

    @property
    def _has_own_steps(self) -> bool:
        return self._builder.profile.has_own_steps

    def _spare(self, task: Task) -> nn.Module:
        return self._builder.build(task, ("rehearsal",))

    # Before any label is spent

    def probe(self, untrained: Model, prepared: Inputs) -> None:
        """Warn of outputs that would make scores wrong. `prepared` is the pool as the module takes it."""
        if not self.is_needed or self._is_probed:
            return
        self._is_probed = True
        spare = members_of(untrained.native)[0]
        warn_of_odd_outputs(spare, prepared, untrained.task)
        if self._has_own_steps:
            warn_of_predict_step(spare, prepared, untrained.task)
        else:
            trials.warn_of_other_head(spare, prepared, untrained.task)

    def rehearse(
        self, fitting: Fitting, labels: int, column_labels: bool, awaited_metric: str | None
    ) -> None:
        """Raise if a fit to this many made-up labels learns nothing, or does not log what a callback monitors."""
        builder = self._builder
        count = min(labels, 2 * fitting.training.batch_size)
        made_up = made_up_labels(builder.preprocessor(builder.pool), fitting.task, count, column_labels)
        if not self._has_own_steps:
            self._rehearsal(fitting, made_up, is_made_up=True).check_plain_module()
            return
        self.find_form(fitting, made_up, is_made_up=True)
        validates = builder.profile.has_validation_step and fitting.training.validation > 0
        if validates or awaited_metric is None:  # or else the fit says to hold labels out
            monitors = fitting.trainer.required_metrics(validates)
            self._rehearsal(fitting, made_up, is_made_up=True).check_monitors(monitors)

    def _rehearsal(self, fitting: Fitting, labelled: TrainingSet, is_made_up: bool) -> Rehearsal:
        build = partial(self._spare, fitting.task)
        return Rehearsal(replace(fitting, form=self.form), build, labelled, is_made_up)

    # Around a fit

    @property
    def seeks_form(self) -> bool:
        """Whether `find_form` may still learn something from real labels."""
        return self._has_own_steps and not self._is_form_settled

    def find_form(self, fitting: Fitting, labelled: TrainingSet, is_made_up: bool = False) -> None:
        verdict = self._rehearsal(fitting, replace(labelled, pseudo=None), is_made_up).of_own_steps()
        self.form = verdict.form
        self._is_form_settled = verdict.is_settled

    def watches(self, labelled: TrainingSet) -> bool:
        """Whether this is the first fit that can show the module to learn."""
        return self.is_needed and not self._has_learnt and has_distinct_labels(labelled)

    def check_fitted(
        self, module: nn.Module, before: int | None, fitting: Fitting, labelled: TrainingSet
    ) -> None:
        """That fit must change the module, in ways that are saved. `before` is a fresh module's checksum."""
        if before is not None and weights_checksum(module) == before:
            self._report_standstill(fitting)
        spare = members_of(self._spare(fitting.task))[0]
        trials.warn_of_unsaved_state(members_of(module)[0], spare, labelled.inputs, fitting.task)
        self._has_learnt = True
        self._is_form_settled = True

    def _report_standstill(self, fitting: Fitting) -> None:
        """Unless nothing else can be the cause, it may be what the user wants."""
        message = "Training changed no weight of the model, so its labels have no effect."
        if self._has_own_steps or fitting.trainer.recorded():
            warn(f"{message} Check its loss, its optimizer and the options in trainer.")
        else:
            raise ModelError(f"{message} Its outputs must have a gradient. Stored labels are kept.")

    def check_scale(self, model: Model, fitting: Fitting, pool: Inputs, labelled: TrainingSet) -> None:
        """After that fit: warn if a module's own step sees numbers on another scale than its forward gives."""
        if self._has_own_steps and Trait.NUMBERS in model.task.traits:
            warn_of_rescaled_targets(fitting, partial(self._spare, model.task), model, pool, labelled)
