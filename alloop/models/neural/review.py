"""Refuses the settings that a network cannot follow, and says which will have no effect or may do harm."""

import logging
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from alloop.errors import SettingsError, listing, warn
from alloop.models.base import LearnerSettings
from alloop.models.catalog import MODELS, stepwise_settings
from alloop.models.neural.builders import Builder, Copies
from alloop.models.neural.training import Training
from alloop.tasks.base import Task, Trait

if TYPE_CHECKING:
    from alloop.models.neural.trainer import TrainerOptions

_BEYOND_TRAINING = {"logger", "accelerator", "devices", "precision"}  # Trainer options that any model heeds
_OF_OPTIMIZER = ("lr", "weight_decay", "schedule")
_OF_LENGTH = ("epochs", "min_steps", "max_steps")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Review:
    """A learner's settings beside its model.

    Attributes:
        training: The `training` settings in force.
        defaults: Those of this model where none is given.
    """

    settings: LearnerSettings
    builder: Builder
    trainer: "TrainerOptions"
    training: Training
    defaults: Mapping[str, Any]

    def check(self, task: Task) -> None:
        """Raise SettingsError for what does not go with the model or the task."""
        settings = self.settings
        name = self.builder.built_in
        if name is not None and not MODELS[name].suits(task):
            raise SettingsError(f"The built-in {name!r} is not for {task}. Try 'linear'.")
        if name is not None and settings.which_output is not None:
            raise SettingsError("which_output has no effect on a built-in model. Leave it out.")
        self.refuse_if_solved("training", "training" in stepwise_settings(dict(settings)))
        self.refuse_if_solved("trainer", not set(settings.trainer or {}) <= _BEYOND_TRAINING)
        self.refuse_if_solved("warm_start", settings.warm_start)
        self.refuse_if_solved("ensemble", settings.ensemble > 1)
        self.refuse_if_solved("loss", settings.loss is not None)
        if settings.loss is not None and self.builder.profile.has_own_steps:
            raise SettingsError(
                "loss has no effect on a LightningModule, whose training_step computes its own. Change it "
                "there, or pass the plain nn.Module as the model."
            )
        if settings.semi_supervised and Trait.ONE_CLASS not in task.traits:
            raise SettingsError(f"semi_supervised spreads single classes, so it does not apply to {task}.")
        self.refuse_if_solved("semi_supervised", settings.semi_supervised)

    def refuse_if_solved(self, setting: str, is_set: bool) -> None:
        """For a setting that only a head which is trained by steps can follow."""
        name = self.builder.built_in
        if is_set and name is not None and MODELS[name].solve:
            raise SettingsError(
                f"{setting} has no effect on the head {name!r}, which is solved rather than "
                f"trained. Leave it out, or pass model={MODELS[name].trained_kin!r}."
            )

    def say(self, awaited_metric: str | None) -> None:
        """Give every warning and notice on how the model will be trained."""
        self.warn_of_idle(self.settings.training or {})
        self._say_rate()
        profile = self.builder.profile
        if profile.unregistered is not None:
            warn(
                f"The layers in the model's {profile.unregistered!r} are not among its parameters(), so they "
                "are neither trained nor saved. Hold them in an nn.ModuleList or nn.ModuleDict, or freeze them."
            )
        if profile.in_evaluation is not None:
            _logger.info(
                "The model's part %r is in evaluation mode, and trains so: without dropout. "
                "Call .train() on it in the model function to change that.",
                profile.in_evaluation,
            )
        if awaited_metric is not None and "validation" not in (self.settings.training or {}):
            _logger.info(
                "Since %r is monitored, a fifth of the labels validate. Set another share as validation in training.",
                awaited_metric,
            )

    def warn_of_idle(self, given: Mapping[str, Any]) -> None:
        """Name those of these `training` settings that will have no effect."""
        chosen = self._chosen(given)
        profile = self.builder.profile
        if profile.has_own_steps:
            _warn(chosen, _OF_OPTIMIZER, "a LightningModule makes its own optimizer in configure_optimizers")
        if profile.has_own_steps and self.training.validation and not profile.has_validation_step:
            warn(
                "The training setting 'validation' only keeps labels from training, since the module has no "
                "validation_step. Add one, or leave the setting out."
            )
        feed = self.builder.pool.feed
        if feed is not None and feed.sampling is not None and feed.sampling.gives_batches:
            _warn(chosen, ("batch_size",), "the loader's batch_sampler makes the batches")
        if self.trainer.sets_length:
            _warn(chosen, _OF_LENGTH, "max_epochs or max_steps in trainer decides the length")
        elif "epochs" in chosen and "min_steps" not in chosen:
            _logger.info("A round takes at least min_steps=%d, whatever epochs is.", self.training.min_steps)

    def _chosen(self, given: Mapping[str, Any]) -> set[str]:
        """Those that the user set. A resumed run is given all that it stored, so there only the values tell."""
        if given.keys() < Training.model_fields.keys():
            return set(given)
        return {name for name, value in given.items() if value != self.defaults[name]}

    def _say_rate(self) -> None:
        profile = self.builder.profile
        is_chosen = "lr" in (self.settings.training or {})
        if is_chosen or profile.has_own_steps or isinstance(self.settings.model, Copies):
            return
        if profile.pretrained.is_transformer:
            _logger.info("The model is pretrained, so lr is %g. Set another in training.", self.training.lr)
        elif profile.pretrained.is_likely:
            warn(
                f"The model starts from weights that it loads, and the default learning rate of "
                f"{self.training.lr:g} can destroy pretrained ones. Set it, as in training={{'lr': 1e-4}}."
            )


def _warn(chosen: Set[str], names: tuple[str, ...], reason: str) -> None:
    idle = [name for name in names if name in chosen]
    if idle:
        warn(f"In training, {listing(idle)} will have no effect: {reason}.")
