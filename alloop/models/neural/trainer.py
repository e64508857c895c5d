"""A user's `trainer` options, from which each fit gets a fresh Trainer."""

import copy
import importlib
import inspect
import itertools
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import lightning.pytorch as pl
import torch
from torch import nn

from alloop.errors import SettingsError, cause, unknown, warn
from alloop.models.losses import Criterion
from alloop.models.neural.batches import Batches, OwnStepBatches, returned_width
from alloop.models.neural.loggers import Loggers
from alloop.models.neural.modes import start_training
from alloop.models.neural.running import outside_slurm, quiet, run_fit
from alloop.models.neural.steps import Bursts, Steps
from alloop.models.neural.training import Training
from alloop.signals.preparing import BatchForm, lightning_base
from alloop.signals.scorer import PRECISIONS

_DEFAULTS = {
    "devices": 1,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}
# Options that change how a model is watched or where it runs, not which model it is.
_INCIDENTAL = {"logger", "accelerator", "devices", "default_root_dir", "profiler", "log_every_n_steps"}
# The options that a rehearsal keeps. The others watch a fit, have a state, or only slow its learning down.
_REHEARSED = {"accelerator", "devices", "precision", "max_epochs", "max_steps", "gradient_clip_val"}
_TRUE_PRECISIONS = {"bf16-true": torch.bfloat16, "16-true": torch.float16, "64-true": torch.float64}
_REHEARSED_EPOCHS = 100  # where the user's fit has no set end


class _Placement(NamedTuple):
    device: torch.device
    precision: str


class TrainerOptions:
    """A user's arguments for lightning.Trainer.

    Attributes:
        loggers: Those among them.
    """

    def __init__(self, options: Mapping[str, Any] | None) -> None:
        self._options = dict(options or {})
        allowed = [name for name in inspect.signature(pl.Trainer.__init__).parameters if name != "self"]
        strangers = [name for name in self._options if name not in allowed]
        if strangers:
            raise unknown("Trainer option", strangers[0], allowed)
        loggers = self._options.pop("logger", None)
        if loggers is True:
            raise SettingsError("Pass a logger itself, such as trainer={'logger': CSVLogger('logs')}.")
        self.loggers = Loggers(_as_list(loggers))
        self._is_rehearsal = False
        self._most_batches: int | None = None
        self._has_said_checkpoints = False

    def __getstate__(self) -> dict[str, Any]:
        """A worker finds its own device, and leaves logging to the coordinator."""
        state = {**vars(self), "loggers": self.loggers.silenced()}
        state.pop("_placement", None)
        return state

    def for_rehearsal(self, batches: int | None) -> "TrainerOptions":
        """Options for a fit that leaves no trace, and stops after this many batches."""
        options = {name: value for name, value in self._options.items() if name in _REHEARSED}
        if self.sets_length and max(options.get(name) or -1 for name in ("max_epochs", "max_steps")) < 0:
            options["max_epochs"] = _REHEARSED_EPOCHS
        rehearsal = copy.copy(self)
        vars(rehearsal).update(
            _options=options, _placement=self._placement, _is_rehearsal=True, _most_batches=batches
        )
        return rehearsal

    @property
    def sets_length(self) -> bool:
        return "max_epochs" in self._options or "max_steps" in self._options

    @property
    def may_decide_training(self) -> bool:
        """Whether an option that a rehearsal lacks, such as a callback, may start or prevent all learning."""
        return not self.recorded().keys() <= _REHEARSED

    def cast(self, module: nn.Module) -> nn.Module:
        """The module in the precision that a fit leaves it in."""
        if self._placement.precision in _TRUE_PRECISIONS:
            module.to(_TRUE_PRECISIONS[self._placement.precision])
        return module

    def recorded(self) -> dict[str, Any]:
        """The options that bear on the trained model."""
        return {
            name: value
            for name, value in self._options.items()
            if name not in _INCIDENTAL and not name.startswith("enable_")
        }

    def log(self, prefix: str, metrics: Mapping[str, Any]) -> None:
        """A round's numbers, with the labels spent as the step."""
        numbers = {prefix + name: value for name, value in metrics.items() if isinstance(value, int | float)}
        self.loggers.log(numbers, metrics["labels"])

    @property
    def names_device(self) -> bool:
        return self._options.get("devices", 1) != 1

    @property
    def device(self) -> torch.device:
        return self._placement.device

    @property
    def precision(self) -> str | None:
        """For scoring. Only a mixed precision leaves the weights as they are."""
        if self._placement.precision in PRECISIONS:
            return self._placement.precision
        return None

    @cached_property
    def _placement(self) -> _Placement:
        options = {**_DEFAULTS, **self._options, "callbacks": None, "logger": False}
        with quiet(), outside_slurm():
            try:
                trainer = pl.Trainer(**options)
            except Exception as error:
                raise SettingsError(f"Lightning refused the Trainer options ({cause(error)}).") from error
        if trainer.world_size > 1:
            raise SettingsError("A round trains on one device. Set devices=1, or name one as devices=[k].")
        return _Placement(trainer.strategy.root_device, str(trainer.precision))

    def fit(
        self,
        module: nn.Module,
        criterion: Criterion,
        training: Training,
        batches: Batches,
        validation: Batches | None,
        form: BatchForm | None,
    ) -> dict[str, float]:
        """Train `module` in place. Returns the last value of everything logged."""
        task = criterion.task
        own_package = _lightning_package(module)
        package = own_package or pl
        loaders: list[Any] = [batches]
        if validation is not None:
            loaders.append(validation)

        lightning_module: Any
        if own_package:
            assert form is not None
            lightning_module = module
            width = returned_width(module, task, batches.labelled)
            loaders = [OwnStepBatches(loader, task, width, form) for loader in loaders]
            length = _length_in_batches(training, len(batches))
        elif self.recorded() or self.loggers:
            lightning_module = Steps(module, criterion, training)
            steps = training.steps(len(batches))
            length = {"max_epochs": math.ceil(steps / len(batches)), "max_steps": steps}
        else:
            lightning_module = Bursts(module, criterion, training, batches)
            loaders = [lightning_module.bursts]
            length = {"max_epochs": 1}

        options = self._fresh_options(package)
        if not self.sets_length:
            options = length | options
        if self._is_rehearsal:
            vars(module)["configure_callbacks"] = list  # the module's own might write files
        start_training(module)
        with quiet(), outside_slurm(), torch.inference_mode(False), torch.enable_grad():
            trainer = package.Trainer(**options)
            run_fit(trainer, lightning_module, loaders)
        self._say_checkpoints(trainer)
        return {name: float(value) for name, value in trainer.callback_metrics.items()}

    def _say_checkpoints(self, trainer: Any) -> None:
        folder = getattr(trainer.checkpoint_callback, "dirpath", None)
        if folder is not None and not self._has_said_checkpoints:
            self._has_said_checkpoints = True
            warn(
                f"ModelCheckpoint writes the files of all rounds to the one folder {folder}, and their names do "
                "not tell the round. alloop measures and keeps each round's last weights, not its best."
            )

    def _fresh_options(self, package: Any) -> dict[str, Any]:
        """With copies of the callbacks, so that their state does not carry over to the next round."""
        callbacks = _as_list(copy.deepcopy(self._options.get("callbacks")))
        for callback in callbacks:
            if not isinstance(callback, package.Callback):
                raise SettingsError(
                    f"{type(callback).__name__} is not a callback of {package.__name__}, which trains this "
                    "model. lightning.pytorch and pytorch_lightning don't mix: import both from one."
                )
        if self._most_batches is not None:
            callbacks.append(_stopper(package, self._most_batches))
        options = {**_DEFAULTS, **self._options, "callbacks": callbacks, "logger": False}
        saves = any(isinstance(callback, package.callbacks.Checkpoint) for callback in callbacks)
        options.setdefault("enable_checkpointing", saves)
        if self.loggers:
            options["logger"] = self.loggers.for_fit(package)
        return options


def _length_in_batches(training: Training, batches: int) -> dict[str, int]:
    """Not as max_steps, since a module with several optimizers counts several steps for each batch."""
    epochs = math.ceil(training.steps(batches) / batches)
    if epochs * batches <= training.max_steps:
        return {"max_epochs": epochs}
    return {
        "max_epochs": max(1, training.max_steps // batches),
        "limit_train_batches": min(batches, training.max_steps),
    }


def _as_list(given: Any) -> list[Any]:
    """Lightning takes one callback or logger, several, or none."""
    if isinstance(given, list | tuple):
        return list(given)
    if given:
        return [given]
    return []


def _lightning_package(module: nn.Module) -> Any:
    """lightning.pytorch or pytorch_lightning, whichever the module derives from; None for a plain module."""
    base = lightning_base(module)
    if base is None:
        return None
    return importlib.import_module(base.__module__.removesuffix(".core.module"))


def _stopper(package: Any, batches: int) -> Any:
    """Ends a fit early without shortening it, since a module's schedule may follow from its length."""
    counter = itertools.count(1)

    def count_batch(trainer: Any, *_: Any) -> None:
        if next(counter) >= batches:
            trainer.should_stop = True

    return package.callbacks.LambdaCallback(on_train_batch_end=count_batch)
