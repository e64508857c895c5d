"""A user's callbacks, of which each fit gets copies that know nothing of an earlier one."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import torch

from alloop.errors import SettingsError, cause, warn

_ATTACHED = ("log", "log_dict")  # a Trainer leaves these on a callback, bound to its module
_RESULTS = ("best_model_path", "best_model_score", "last_model_path", "best_k_models", "current_score")


def is_a(value: Any, *names: str) -> bool:
    """isinstance for Lightning's classes, of whichever of its two packages."""
    return any(base.__name__ in names and "lightning" in base.__module__ for base in type(value).__mro__)


class Callbacks:
    """`shared` are objects, such as loggers, that a callback's copies go on referring to."""

    def __init__(self, given: list[Any], shared: Iterable[Any] = ()) -> None:
        self._given = given
        self._copies(shared)  # so that a failure shows before any label is spent
        for callback in given:
            is_used = _ATTACHED[0] in getattr(callback, "__dict__", ())
            if is_used and not is_a(callback, "ModelCheckpoint", "EarlyStopping", "LearningRateMonitor"):
                warn(
                    f"This {type(callback).__name__} has been through a fit, and each round starts from the "
                    "state that it has now. Pass a new one."
                )

    def __bool__(self) -> bool:
        return bool(self._given)

    def has(self, *names: str) -> bool:
        return any(is_a(callback, *names) for callback in self._given)

    def fresh(self, package: Any, shared: Iterable[Any]) -> list[Any]:
        for callback in self._given:
            if not isinstance(callback, package.Callback):
                raise SettingsError(
                    f"{type(callback).__name__} is not a callback of {package.__name__}, which trains this "
                    "model. lightning.pytorch and pytorch_lightning don't mix: import both from one."
                )
        return self._copies(shared)

    def _copies(self, shared: Iterable[Any]) -> list[Any]:
        kept = {id(value): value for value in shared}
        for callback in self._given:
            attributes = getattr(callback, "__dict__", {})
            kept |= {id(attributes[name]): None for name in _ATTACHED if name in attributes}
        try:
            copies = copy.deepcopy(self._given, kept)
        except Exception as error:
            raise SettingsError(
                f"Each round gets a copy of the callbacks, and one cannot be copied ({cause(error)}). Have it "
                "open files and connections in its setup method."
            ) from error
        for callback in copies:
            _forget_fits(callback)
        return copies

    def pass_back(self, copies: list[Any]) -> None:
        """Users read `best_model_path` and its like from the ModelCheckpoint that they hold."""
        for callback, used in zip(self._given, copies, strict=True):
            if is_a(callback, "ModelCheckpoint"):
                vars(callback).update({name: getattr(used, name) for name in _RESULTS})


def _forget_fits(callback: Any) -> None:
    """Otherwise a ModelCheckpoint would delete an earlier fit's files, and EarlyStopping would race its score."""
    if not is_a(callback, "ModelCheckpoint", "EarlyStopping"):
        return
    worst = torch.tensor(math.inf if callback.mode == "min" else -math.inf)
    if is_a(callback, "EarlyStopping"):
        vars(callback).update(wait_count=0, stopped_epoch=0, best_score=worst)
        return
    vars(callback).update(
        best_model_path="",
        best_model_score=None,
        best_k_models={},
        current_score=None,
        kth_best_model_path="",
        kth_value=worst,
        last_model_path="",
        _last_checkpoint_saved="",
        _last_global_step_saved=0,
    )
