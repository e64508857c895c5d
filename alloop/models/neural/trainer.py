"""A user's `trainer` options, from which each fit gets a fresh Trainer."""

import copy
import inspect
import itertools
import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import lightning.pytorch as pl
import torch
from torch import nn

from alloop.errors import SettingsError, cause, unknown
from alloop.models.base import Occasion, Seed
from alloop.models.losses import Criterion
from alloop.models.neural import monitors
from alloop.models.neural.batches import Batches, OwnStepBatches, returned_width
from alloop.models.neural.callbacks import Callbacks, is_a
from alloop.models.neural.distributed import Helpers
from alloop.models.neural.functions import setup_done
from alloop.models.neural.loggers import Loggers
from alloop.models.neural.modes import start_training
from alloop.models.neural.running import Fit, lightning_package, outside_slurm, quiet
from alloop.models.neural.steps import Bursts, Steps
from alloop.models.neural.training import Training
from alloop.signals.preparing import BatchForm, overrides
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
    processes: int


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
        self.loggers = Loggers(self._take_loggers())
        self._callbacks = Callbacks(_as_list(self._options.get("callbacks")), self.loggers.given)
        self._is_rehearsal = False
        self._most_batches: int | None = None

    def _take_loggers(self) -> list[Any]:
        """True is Lightning's default logger, which a callback that only logs also brings in."""
        given = self._options.pop("logger", None)
        for callback in _as_list(self._options.get("callbacks")):
            if is_a(callback, "LearningRateMonitor", "DeviceStatsMonitor") and not given:
                if given is not None:
                    raise SettingsError(
                        f"{type(callback).__name__} needs a logger. Pass one, or leave it out."
                    )
                given = True
        if given is not True:
            return _as_list(given)
        with quiet(), outside_slurm():
            root = self._options.get("default_root_dir")
            return pl.Trainer(accelerator="cpu", logger=True, default_root_dir=root).loggers

    def __getstate__(self) -> dict[str, Any]:
        """A worker finds its own device, and leaves logging to the coordinator."""
        state = {**vars(self), "loggers": self.loggers.for_worker()}
        state.pop("_placement", None)
        return state

    def for_rehearsal(self, batches: int | None) -> "TrainerOptions":
        """Options for a fit that leaves no trace, and stops after this many batches."""
        options = {name: value for name, value in self._options.items() if name in _REHEARSED}
        if self.sets_length and max(options.get(name) or -1 for name in ("max_epochs", "max_steps")) < 0:
            options["max_epochs"] = _REHEARSED_EPOCHS
        if self._placement.processes > 1:
            options["devices"] = 1 if self.device.index is None else [self.device.index]
        rehearsal = object.__new__(type(self))  # copy.copy would settle the loggers' versions
        vars(rehearsal).update(
            vars(self),
            loggers=self.loggers.silenced(),
            _options=options,
            _callbacks=Callbacks([]),
            _placement=self._placement._replace(processes=1),
            _is_rehearsal=True,
            _most_batches=batches,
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
        recorded = {
            name: value
            for name, value in self._options.items()
            if name not in _INCIDENTAL and not name.startswith("enable_")
        }
        if self._placement.processes > 1:  # each adds a batch to every step
            recorded["devices"] = self._placement.processes
        return recorded

    def log(self, prefix: str, metrics: Mapping[str, Any]) -> None:
        """A round's numbers, with the labels spent as the step."""
        numbers = {prefix + name: value for name, value in metrics.items() if isinstance(value, int | float)}
        known = {name: value for name, value in numbers.items() if not math.isnan(value)}
        self.loggers.log(known, metrics["labels"])

    @property
    def names_device(self) -> bool:
        return self._options.get("devices", 1) != 1 or self._placement.processes > 1

    @property
    def device(self) -> torch.device:
        return self._placement.device

    @property
    def batch_device(self) -> torch.device:
        """Where training batches are made. With DDP, each process moves its own."""
        if self._placement.processes > 1:
            return torch.device("cpu")
        return self.device

    @property
    def precision(self) -> str | None:
        """For scoring. Only a mixed precision leaves the weights as they are."""
        if self._placement.precision in PRECISIONS:
            return self._placement.precision
        return None

    @cached_property
    def _placement(self) -> _Placement:
        options = {**_DEFAULTS, **self._own_objects(), "callbacks": None, "logger": False}
        if _is_ddp(options.get("strategy")):
            options["devices"] = self._options.get("devices", "auto")
            options["strategy"] = "auto"  # which a notebook takes too
        with quiet(), outside_slurm():
            try:
                trainer = pl.Trainer(**options)
            except Exception as error:
                raise SettingsError(f"Lightning refused the Trainer options ({cause(error)}).") from error
        if trainer.world_size > 1:
            _check_distributed(trainer)
        return _Placement(trainer.strategy.root_device, str(trainer.precision), trainer.world_size)

    @cached_property
    def _helpers(self) -> Helpers:
        return Helpers(self._placement.processes, self.device)

    def awaited_metric(self, spare: nn.Module | None) -> str | None:
        """See `monitors.awaited_metric`."""
        return monitors.awaited_metric(_as_list(self._options.get("callbacks")), spare)

    def required_metrics(self, validates: bool) -> list[str]:
        """See `monitors.required_metrics`."""
        return monitors.required_metrics(_as_list(self._options.get("callbacks")), validates)

    def fit(
        self,
        module: nn.Module,
        criterion: Criterion,
        training: Training,
        batches: Batches,
        validation: Batches | None,
        form: BatchForm | None,
        seed: Seed,
    ) -> dict[str, float]:
        """Train `module` in place. Returns the value of everything logged, as of the weights that it is left with."""
        task = criterion.task
        own_package = lightning_package(module)
        package = own_package or pl
        processes = self._placement.processes
        if processes > 1:
            batches = batches.divided(processes)
        loaders: list[Any] = [batches]
        if validation is not None:  # each process validates on all, so they agree without sync_dist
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
            if self._callbacks.has("StochasticWeightAveraging"):  # it adds an epoch for BatchNorm
                length = _length_in_batches(training, len(batches))
        else:
            lightning_module = Bursts(module, criterion, training, batches)
            loaders = [lightning_module.bursts]
            length = {"max_epochs": 1}

        occasion = batches.labelled.occasion
        options = self._fresh_options(package, occasion)
        if not self.sets_length:
            options = length | options
        _fit_to_few_batches(options, *map(len, loaders))
        if self._is_rehearsal:
            vars(module)["configure_callbacks"] = list  # the module's own might write files
        may_save = options["enable_checkpointing"] or overrides(module, "configure_callbacks")
        fit = Fit(lightning_module, options, loaders, batches, occasion if may_save else None)
        start_training(module)
        with self.loggers.finalizing(), setup_done(module):
            if processes > 1:
                silent = replace(fit, options={**options, "logger": self.loggers.silenced().given or False})
                logged = self._helpers.run(fit, silent, batches.labelled.inputs, seed)
            else:
                logged = fit.run()
        if not self._is_rehearsal:
            self._callbacks.pass_back(options["callbacks"])
        return logged

    def _own_objects(self) -> dict[str, Any]:
        """The options, with copies of those objects that a Trainer changes."""
        options = dict(self._options)
        if "strategy" in options:
            options["strategy"] = copy.deepcopy(options["strategy"])
        if "plugins" in options:
            options["plugins"] = copy.deepcopy(_as_list(options["plugins"]))
        return options

    def _fresh_options(self, package: Any, occasion: Occasion) -> dict[str, Any]:
        """So that no state carries over to the next round."""
        callbacks = self._callbacks.fresh(package, self.loggers.given)
        if self._most_batches is not None:
            callbacks.append(_stopper(package, self._most_batches))
        options = {**_DEFAULTS, **self._own_objects(), "callbacks": callbacks, "logger": False}
        options.setdefault("enable_checkpointing", self._callbacks.has("Checkpoint"))
        if "enable_progress_bar" not in self._options:
            options["enable_progress_bar"] = self._callbacks.has("ProgressBar")
        if self._placement.processes > 1:
            options["strategy"] = _without_launcher(options.get("strategy", "auto"))
            options["devices"] = self._options.get("devices", "auto")
        elif _is_ddp(options.get("strategy")):
            options["strategy"] = "auto"
        if self.loggers:
            options["logger"] = self.loggers.for_fit(package, occasion)
        return options


def _is_ddp(strategy: Any) -> bool:
    if isinstance(strategy, str):
        return strategy.startswith("ddp") and strategy in pl.strategies.StrategyRegistry
    return is_a(strategy, "DDPStrategy") and not is_a(strategy, "DeepSpeedStrategy", "XLAStrategy")


def _check_distributed(trainer: Any) -> None:
    if trainer.num_nodes > 1 or not _is_ddp(trainer.strategy):
        raise SettingsError(
            "A round trains on one machine, with the whole model on each device. Use strategy='ddp' and "
            "num_nodes=1. To use several machines, give compare an executor."
        )
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise SettingsError(
            "This script was started once for each device, as by torchrun, so each copy would ask for labels. "
            "Start it once, with python: alloop starts the other processes of DDP itself."
        )


def _without_launcher(strategy: Any) -> Any:
    """Lightning's spawn and fork would start processes of their own beside alloop's."""
    if not isinstance(strategy, str):
        vars(strategy)["_start_method"] = "popen"
        return strategy
    return re.sub("auto|ddp_(spawn|fork|notebook)", "ddp", strategy)


def _fit_to_few_batches(options: dict[str, Any], batches: int, validation_batches: int = 0) -> None:
    """Lightning refuses a limit or an interval that was meant for far more labels than an early round has."""
    for name, count in (("limit_train_batches", batches), ("limit_val_batches", validation_batches)):
        if isinstance(options.get(name), float) and 0 < options[name] * count < 1:
            options[name] = 1
    limit = options.get("limit_train_batches")
    if isinstance(limit, float):
        batches = int(limit * batches)
    elif limit:
        batches = min(limit, batches)
    interval = options.get("val_check_interval")
    if isinstance(interval, int) and options.get("check_val_every_n_epoch", 1) is not None:
        options["val_check_interval"] = min(interval, batches)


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


def _stopper(package: Any, batches: int) -> Any:
    """Ends a fit early without shortening it, since a module's schedule may follow from its length."""
    counter = itertools.count(1)

    def count_batch(trainer: Any, *_: Any) -> None:
        if next(counter) >= batches:
            trainer.should_stop = True

    return package.callbacks.LambdaCallback(on_train_batch_end=count_batch)
