"""The metrics that a fit waits for. They must be logged, and one of validation needs labels held out."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from alloop.models.neural.callbacks import is_a
from alloop.models.neural.running import lightning_package, outside_slurm, quiet
from alloop.seeds import seeded
from alloop.signals.preparing import overrides

_COUNTERS = ("step", "epoch", "global_step")
_TRAINING_METHODS = ("training_step", "on_train_batch_end", "on_train_epoch_end")
_LOG_NO_MONITOR = ("EarlyStopping", "ModelCheckpoint", "LearningRateMonitor", "ProgressBar", "ModelSummary")
_MANY_BATCHES = 100  # for a schedule that asks for the length of the fit


def awaited_metric(callbacks: Iterable[Any], spare: nn.Module | None) -> str | None:
    """The first such metric. `spare` is a LightningModule to throw away; None for a plain module."""
    if spare is None:
        return next((name for name in _monitors(callbacks) if name.startswith("val_")), None)
    if not overrides(spare, "validation_step"):
        return None
    names = [*_monitors(callbacks), *_own_monitors(spare)]
    return next((name for name in names if not _comes_from_training(name, spare)), None)


def required_metrics(callbacks: list[Any], validates: bool) -> list[str]:
    """The monitors without which Lightning ends a fit. None if a callback might log them itself."""
    if not all(type(callback).__module__.split(".")[0].endswith("lightning") for callback in callbacks):
        return []
    if not all(is_a(callback, *_LOG_NO_MONITOR) for callback in callbacks):
        return []
    strict = [callback for callback in callbacks if is_a(callback, "EarlyStopping") and callback.strict]
    saving = [callback for callback in callbacks if is_a(callback, "ModelCheckpoint") and callback.save_top_k]
    names = _monitors([*strict, *saving] if validates else strict)
    return [name for name in names if name not in _COUNTERS and not name.startswith("lr-")]


def _monitors(callbacks: Iterable[Any]) -> list[str]:
    names = (getattr(callback, "monitor", None) for callback in callbacks)
    return [name for name in names if isinstance(name, str)]


def _own_monitors(spare: Any) -> list[str]:
    """Of the module's own callbacks and schedulers, which it may make only when it has a Trainer."""
    package = lightning_package(spare)
    names = []

    def look(trainer: Any, module: Any) -> None:
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                names.append(config.monitor or "val_loss")  # stepped by hand, it names none
        raise InterruptedError  # no batch is needed

    with suppress(Exception), quiet(), outside_slurm(), seeded("monitors"):
        spare.trainer = trainer = package.Trainer(
            accelerator="cpu",
            devices=1,
            max_epochs=_MANY_BATCHES,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            callbacks=package.callbacks.LambdaCallback(on_fit_start=look),
        )
        own = spare.configure_callbacks() or []
        names += _monitors(own if isinstance(own, list | tuple) else [own])
        vars(spare)["configure_callbacks"] = list
        trainer.fit(spare, range(_MANY_BATCHES))
    return names


def _comes_from_training(name: str, module: nn.Module) -> bool:
    """By its name, or else by the method in which the name is written."""
    if "val" in name.lower():
        return False
    if "train" in name.lower() or name in _COUNTERS:
        return True
    return any(_mentions(getattr(module, method), name) for method in _TRAINING_METHODS)


def _mentions(method: Any, name: str) -> bool:
    constants = getattr(getattr(method, "__code__", None), "co_consts", ())
    texts = [part for constant in constants for part in (constant if type(constant) is tuple else [constant])]
    return name.removesuffix("_epoch").removesuffix("_step") in texts
