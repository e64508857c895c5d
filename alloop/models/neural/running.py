"""One fit. It runs a Trainer quietly, and makes a signal end the fit as it would end any other code."""

import importlib
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from alloop.errors import AlloopError, ModelError, cause
from alloop.models.base import Occasion
from alloop.models.neural.batches import Batches, OwnStepBatches
from alloop.models.neural.best import Keeper
from alloop.models.neural.datamodules import stand_in
from alloop.signals.preparing import lightning_base

_OF_TUNERS = (".lr_find_", ".scale_batch_size_")  # files from which a tuner restores the fit's own start
_PACKAGES = ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric")


@dataclass(frozen=True)
class Fit:
    """All that one process needs for a fit, so that it can be sent to another.

    Attributes:
        module: A LightningModule.
        options: For its Trainer.
        batches: Those behind the first loader.
        occasion: None where no ModelCheckpoint can take part.
    """

    module: Any
    options: dict[str, Any]
    loaders: list[Any]
    batches: Batches
    occasion: Occasion | None

    @property
    def package(self) -> Any:
        return lightning_package(self.module)

    def run(self) -> dict[str, float]:
        """Leaves the module with its best weights, if any are chosen. Returns what was logged of them."""
        callbacks = list(self.options["callbacks"])
        keeper = None
        if self.occasion is not None:
            keeper = Keeper.for_package(self.package, self.occasion)
            callbacks.append(keeper)
        with quiet(), outside_slurm(), torch.inference_mode(False), torch.enable_grad():
            trainer = self.package.Trainer(**{**self.options, "callbacks": callbacks})
            feed = self.batches.labelled.inputs.feed
            datamodule = None
            if (
                feed is not None
                and feed.datamodule is not None
                and isinstance(self.loaders[0], OwnStepBatches)
            ):
                datamodule = stand_in(self.package, feed.datamodule, self.loaders)
            run_fit(trainer, self.module, self.loaders, datamodule)
            logged = trainer.callback_metrics
            if keeper is not None and trainer.is_global_zero:
                logged = keeper.restore_best(trainer)
        return {name: float(value) for name, value in logged.items()}


def lightning_package(module: nn.Module) -> Any:
    """lightning.pytorch or pytorch_lightning, whichever the module derives from; None for a plain module."""
    base = lightning_base(module)
    if base is None:
        return None
    return importlib.import_module(base.__module__.removesuffix(".core.module"))


def run_fit(trainer: Any, module: Any, loaders: list[Any], datamodule: Any = None) -> None:
    """trainer.fit, but for Lightning's turning Ctrl-C into exit(1), and SIGTERM into exit(0)."""
    try:
        with _signal_handlers_kept():
            if datamodule is None:
                trainer.fit(module, *loaders)
            else:
                trainer.fit(module, datamodule=datamodule)
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        if not trainer.received_sigterm:
            raise
    except AlloopError:
        raise
    except Exception as error:
        message = f"Training failed ({cause(error)})."
        if re.search(r"\bval(id|idation)?[_/]", str(error)) and len(loaders) < 2:
            message += " Hold some labels out with training={'validation': 0.1}."
        if "'NoneType' object has no attribute" in str(error) and not trainer.loggers:
            message += " If the module uses self.logger, pass one, as in trainer={'logger': True}."
        raise ModelError(f"{message} Stored labels are kept.") from error
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)
    if trainer.ckpt_path and not Path(trainer.ckpt_path).name.startswith(_OF_TUNERS):
        raise ModelError(
            f"Lightning resumed from {trainer.ckpt_path}, which is not this round's model. Move that file away, "
            "or leave out the callback that wrote it. Stored labels are kept."
        )


@contextmanager
def outside_slurm() -> Iterator[None]:
    """A round is no Slurm job: it has one process however many tasks there are, and resumes no hpc_ckpt file.

    Naming the job "interactive" is Lightning's own switch for that.
    """
    name = os.environ.get("SLURM_JOB_NAME")
    if "SLURM_NTASKS" not in os.environ or name == "interactive":
        yield
        return
    os.environ["SLURM_JOB_NAME"] = "interactive"
    try:
        yield
    finally:
        if name is None:
            del os.environ["SLURM_JOB_NAME"]
        else:
            os.environ["SLURM_JOB_NAME"] = name


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may set one
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)


@contextmanager
def quiet() -> Iterator[None]:
    """Without Lightning's banners and tips, which would recur every round."""
    levels = {}
    for package in _PACKAGES:
        if package in sys.modules:
            for name in (package, f"{package}.utilities.rank_zero"):
                logger = logging.getLogger(name)
                levels[logger] = logger.level
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(pytorch_)?lightning")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
