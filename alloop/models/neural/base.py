"""What the learners that run a Lightning Trainer have in common."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch

from alloop.data.inputs import Inputs
from alloop.models.base import Learner, LearnerSettings
from alloop.models.neural.training import VALIDATION_SHARE
from alloop.tasks.base import Task


class TrainerLearner(Learner):
    """Its device and its loggers are those of the `trainer` setting."""

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        from alloop.models.neural.trainer import TrainerOptions  # imports Lightning, which takes seconds

        super().__init__(settings, pool, task)
        self._trainer = TrainerOptions(settings.trainer)

    def _with_validation(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """The defaults of `training`, with labels held out if a callback monitors them."""
        if self._trainer.awaited_metric(None) is None:
            return defaults
        return defaults | {"validation": VALIDATION_SHARE}

    @property
    def device(self) -> torch.device:
        return self._trainer.device

    @property
    def names_device(self) -> bool:
        return self._trainer.names_device

    def log(self, prefix: str, metrics: Mapping[str, Any]) -> None:
        self._trainer.log(prefix, metrics)

    def logging(self) -> AbstractContextManager[None]:
        return self._trainer.loggers.finalizing()
