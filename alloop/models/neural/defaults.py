"""The `training` settings where the user gives none. They follow from the model, the loader and the callbacks."""

from typing import TYPE_CHECKING, Any

from alloop.models.neural.builders import Builder
from alloop.models.neural.training import VALIDATION_SHARE, Training
from alloop.tasks.base import Task

if TYPE_CHECKING:
    from alloop.models.neural.trainer import TrainerOptions


def awaited_metric(builder: Builder, trainer: "TrainerOptions", task: Task) -> str | None:
    """A validation metric that a callback or a scheduler monitors."""
    if not builder.profile.has_own_steps:
        return trainer.awaited_metric(None)
    if not builder.profile.has_validation_step:
        return None
    return trainer.awaited_metric(builder.build(task, ("check",)))


def training_defaults(builder: Builder, needs_validation: bool) -> dict[str, Any]:
    """A value for every setting."""
    defaults = dict(Training.of(builder.training))
    feed = builder.pool.feed
    if feed is not None and feed.batch_size:
        defaults["batch_size"] = feed.batch_size
    if needs_validation:
        defaults["validation"] = VALIDATION_SHARE
    return defaults
