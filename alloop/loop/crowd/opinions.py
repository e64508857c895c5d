"""What the run's model says of labelled items, from fits that saw neither them nor their copies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from alloop.data.dataset import Id
from alloop.loop.crowd.votes import Poll
from alloop.loop.reserve import reserved
from alloop.loop.setup import Setup
from alloop.models.base import Occasion, TrainingSet
from alloop.seeds import derive
from alloop.tasks.base import Task

_FEWEST_LABELS = 10  # for a fit to be worth its time
_FOLDS = 3
# Some undisputed items are judged too. Between two classes, only they show whether the model knows anything.
_CHECKED_SHARE = 0.2
_MOST_CHECKED = 500


class Opinion(NamedTuple):
    outputs: Tensor  # (width,)
    weight: float  # how many items this one stands for


def opinions(setup: Setup, task: Task, polls: Mapping[int, Poll], number: int) -> dict[Id, Opinion]:
    """On the disputed ones of `polls`, which are by row, and on some others. `number` is the round's.

    It takes one fit on the undisputed items, or where those are the fewer, one for each fold of all.
    """
    rows = np.array(sorted(polls), int)
    digests = setup.dataset.inputs.digests[rows]
    is_disputed = np.array([polls[row].is_disputed for row in rows.tolist()], bool)
    if not is_disputed.any():
        return {}
    is_disputed = np.isin(digests, digests[is_disputed])
    undisputed = int((~is_disputed).sum())
    weights = np.ones(len(rows))
    if 2 * undisputed < len(rows):
        folds = [digests % _FOLDS == fold for fold in range(_FOLDS)]
    else:
        share = min(_CHECKED_SHARE, _MOST_CHECKED / undisputed)
        folds = [is_disputed | reserved(digests, share, derive(setup.settings.seed, "checked"))]
        weights[~is_disputed] = 1 / share
    weight_of = dict(zip(rows.tolist(), weights.tolist(), strict=True))
    found = {}
    for fold, is_judged in enumerate(folds):
        occasion = Occasion(setup.run_name, number, len(rows), f"consensus-{fold}")
        for row, outputs in _judge(setup, task, polls, rows[~is_judged], rows[is_judged], occasion).items():
            found[polls[row].id] = Opinion(outputs, weight_of[row])
    return found


def _judge(
    setup: Setup,
    task: Task,
    polls: Mapping[int, Poll],
    training_rows: np.ndarray,
    rows: np.ndarray,
    occasion: Occasion,
) -> dict[int, Tensor]:
    dataset = setup.dataset
    # Ties go by lot, or the model would learn the habits of whoever answers first.
    labels = [polls[row].plurality(derive(dataset.inputs.digests[row])) for row in training_rows.tolist()]
    seen = {name for label in labels for name in task.classes_in(label)}
    # It would outvote whoever first finds a rare class.
    judged = [
        row
        for row in rows.tolist()
        if all(name in seen for label in polls[row].labels for name in task.classes_in(label))
    ]
    if len(labels) < _FEWEST_LABELS or not judged:
        return {}
    labelled = TrainingSet(
        dataset.inputs, training_rows, task.encode(labels), dataset.column_labels, occasion
    )
    model = setup.learner.fit(task, labelled, (setup.settings.seed, "consensus"))
    return dict(zip(judged, model.outputs(dataset.inputs, np.array(judged)), strict=True))
