"""Predictions for rows of the pool. Unlike new inputs, these may have a machine's guess to go by."""

import numpy as np

from alloop.data.inputs import chunks
from alloop.loop.labelled import LabelledPool
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.tasks.base import Label

_MOST_OUTPUTS = 2**23  # at one time


def predict_rows(
    setup: Setup, model: Model, pool: LabelledPool, rows: np.ndarray
) -> tuple[list[Label], list[float | None]]:
    """The predicted label and its confidence for unlabelled rows."""
    inputs = setup.dataset.inputs
    if setup.prior is None or setup.dataset.guesses is None:
        return model.predict(inputs, rows)
    task = model.task
    labelled = pool.training_set(task)
    labels: list[Label] = []
    confidences: list[float | None] = []
    for part in chunks(rows, max(1, _MOST_OUTPUTS // task.width)):
        outputs = setup.prior.informed(task, labelled, part, model.outputs(inputs, part))
        labels += task.decode(task.predict(outputs))
        confidences += task.confidences(outputs)
    return labels, confidences
