"""What an estimator that the user fitted predicts, worked out from the estimator itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from alloop.data.inputs import Inputs
from alloop.errors import SettingsError, listing
from alloop.models.estimators import pipelines
from alloop.models.estimators.readouts import CERTAIN, ClassSet, Numbers, OneClass, Readout
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import TASKS, make_task


def readout_of_fitted(
    estimator: Any, inputs: Inputs, task_name: str | None, classes: Sequence[ClassName] | None
) -> Readout:
    """Raises SettingsError if the estimator is not fitted, or not for this task or these classes."""
    _check_fitted(estimator)
    sample = np.asarray(estimator.predict(pipelines.estimator_inputs(estimator, inputs, inputs.rows[:2])))
    own_classes = getattr(estimator, "classes_", None)
    kind: type[Readout]
    if own_classes is None:
        kind = Numbers
        names = list(range(sample[0].size))
    elif sample.ndim == 1:
        kind = OneClass
        names = np.asarray(own_classes).tolist()
    else:
        kind = ClassSet
        names = list(range(sample.shape[1]))
    fitting = [name for name, task in TASKS.items() if kind.trait in task.traits]
    if task_name not in (None, *fitting):
        raise SettingsError(f"This estimator is fitted for {listing(fitting)}, not {task_name!r}.")

    columns = list(range(len(names)))
    if classes is not None and set(names) <= set(classes):
        columns = [list(classes).index(name) for name in names]
    elif classes is not None and len(classes) != len(names):
        raise SettingsError(f"The estimator has {len(names)} classes, but {len(classes)} are named.")
    task = make_task(task_name or fitting[0], classes or names)
    if kind is ClassSet:
        return ClassSet(task, columns, _constant_columns(own_classes))
    return kind(task, columns)


def _constant_columns(own_classes: Any) -> list[tuple[int, float]]:
    """A forest lists the values that it saw in each column, and gives a lone one a probability of 1."""
    if not isinstance(own_classes, list):
        return []
    lone = {column: seen[0] for column, seen in enumerate(own_classes) if len(seen) == 1}
    return [(column, CERTAIN if value else -CERTAIN) for column, value in lone.items()]


def _check_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise SettingsError(f"This {type(estimator).__name__} is not fitted. Call its fit first.") from None
