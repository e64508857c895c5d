"""ModelCheckpoint in a loop: each fit's files stand beside those of the others, and its best weights return."""

import inspect
import os
import re
import time
from typing import Any

from alloop.errors import ModelError, cause, listing, warn
from alloop.models.base import Occasion
from alloop.models.neural.callbacks import is_a

_FIELD = re.compile(r"\{(round|labels)(:[^}]*)?\}")


class Keeper:
    """The hooks of a callback. A Trainer calls them before those of any ModelCheckpoint, the module's own too."""

    def __init__(self, occasion: Occasion) -> None:
        self._occasion = occasion
        self._logged_by_step: dict[int, dict[str, Any]] = {}
        self._is_overruled = False

    @classmethod
    def for_package(cls, package: Any, occasion: Occasion) -> "Keeper":
        return type(cls.__name__, (cls, package.Callback), {})(occasion)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        for callback in _checkpoints(trainer):
            self._name_files(callback)
            if self._occasion.run:  # a study's runs may write at the same time
                callback.setup(trainer, pl_module, stage)  # which settles the folder, if none is given
                callback.dirpath = os.path.join(callback.dirpath, self._occasion.run)  # noqa: PTH118 (or a URL)
            self._is_overruled |= not vars(callback)["_enable_version_counter"]
            vars(callback)["_enable_version_counter"] = True

    def _name_files(self, callback: Any) -> None:
        occasion = self._occasion
        if occasion.round is None:
            return

        def filled(field: re.Match[str]) -> str:
            value = format(getattr(occasion, field[1]), (field[2] or ":")[1:])
            if callback.auto_insert_metric_name:
                return f"{field[1]}{callback.CHECKPOINT_EQUALS_CHAR}{value}"
            return value

        usual = callback.CHECKPOINT_JOIN_CHAR.join(["{epoch}", "{step}", "{round}"])
        callback.filename = _FIELD.sub(filled, callback.filename or usual)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """For `save_on_exception`, which has no version counter."""
        for callback in _checkpoints(trainer):
            callback.filename = (
                f"{callback.filename or '{epoch}-{step}'}-failed-{time.strftime('%Y%m%d-%H%M%S')}"
            )

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._logged_by_step[trainer.global_step] = dict(trainer.callback_metrics)

    on_train_epoch_end = on_validation_end

    def restore_best(self, trainer: Any) -> dict[str, Any]:
        """Load the weights that the first ModelCheckpoint with a monitor chose. Returns what was logged then."""
        if self._is_overruled:  # said only now, since warnings from within a fit count as Lightning's
            warn("enable_version_counter=False has no effect: a round never replaces another's checkpoint.")
        choosing = [
            callback for callback in _checkpoints(trainer) if callback.monitor and callback.save_top_k
        ]
        if not choosing:
            return trainer.callback_metrics
        callback = choosing[0]
        if not callback.best_model_path:
            warn(
                f"ModelCheckpoint saved nothing by {callback.monitor!r}, so the round's last weights are used. "
                f"The fit logged: {listing(trainer.callback_metrics) or 'nothing'}."
            )
            return trainer.callback_metrics
        module = trainer.lightning_module
        try:
            # This very fit wrote the file, and hyperparameters in it may be any object.
            saved = trainer.strategy.checkpoint_io.load_checkpoint(
                callback.best_model_path, **_whole(trainer)
            )
            module.on_load_checkpoint(saved)
            module.load_state_dict(saved["state_dict"], strict=module.strict_loading)
        except Exception as error:
            raise ModelError(
                f"The best weights cannot be read back from {callback.best_model_path} ({cause(error)}). "
                "Stored labels are kept."
            ) from error
        logged = self._logged_by_step.get(saved["global_step"], {})
        return {**logged, callback.monitor: callback.best_model_score}


def _checkpoints(trainer: Any) -> list[Any]:
    return [callback for callback in trainer.callbacks if is_a(callback, "ModelCheckpoint")]


def _whole(trainer: Any) -> dict[str, bool]:
    """Lightning before 2.6 has no such argument, and always reads the whole file."""
    if "weights_only" in inspect.signature(trainer.fit).parameters:
        return {"weights_only": False}
    return {}
