"""What an estimator that the user fitted predicts, worked out from the estimator itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, SettingsError, cause, counted, listing, warn
from alloop.models.estimators import pipelines
from alloop.models.estimators.adapting import check_supervised
from alloop.models.estimators.readouts import CERTAIN, ClassSet, Numbers, OneClass, Readout, is_graded
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import TASKS, make_task


def readout_of_fitted(
    estimator: Any, inputs: Inputs, task_name: str | None, classes: Sequence[ClassName] | None
) -> Readout:
    """Raises SettingsError if the estimator is not fitted, or not for this task or these classes."""
    check_supervised(pipelines.final_step(estimator))
    _check_fitted(estimator)
    sample = _first_predictions(estimator, inputs)
    own_classes = getattr(estimator, "classes_", None)
    kind: type[Readout]
    if own_classes is None:
        _check_is_regressor(estimator, task_name)
        kind = Numbers
        names = list(range(sample[0].size))
    elif sample.ndim == 1:
        kind = OneClass
        names = np.asarray(own_classes).tolist()
    else:
        _check_yes_or_no(estimator, own_classes)
        kind = ClassSet
        names = list(range(sample.shape[1]))
    fitting = [name for name, task in TASKS.items() if kind.trait in task.traits]
    if task_name not in (None, *fitting):
        raise SettingsError(f"This estimator is fitted for {listing(fitting)}, not {task_name!r}.")

    columns = list(range(len(names)))
    if classes is not None and kind is Numbers and len(classes) != len(names):
        raise SettingsError(
            f"The estimator has {counted(len(names), 'output')}, but {counted(len(classes), 'is', 'are')} named."
        )
    if classes is not None and kind is not Numbers:
        columns = _columns_among(list(classes), names)
    task = make_task(task_name or fitting[0], classes or names).with_outputs(classes or names)
    if kind is ClassSet:
        return ClassSet(task, columns, _constant_columns(own_classes))
    return kind(task, columns)


def _columns_among(classes: list[ClassName], names: list[Any]) -> list[int]:
    """Where each of the estimator's classes is among those that the user names: by name, or else in order."""
    if set(names) <= set(classes):
        return [classes.index(name) for name in names]
    spelled = [str(name) for name in classes]
    if all(str(name) in spelled for name in names):
        return [spelled.index(str(name)) for name in names]
    if len(classes) != len(names):
        raise SettingsError(
            f"The estimator has {len(names)} classes, but {counted(len(classes), 'is', 'are')} named."
        )
    positions = list(range(len(names)))
    is_shifted = any(str(name) in spelled and str(name) != spelled[at] for at, name in enumerate(names))
    if is_shifted and names != positions:
        raise SettingsError(
            f"The estimator was fitted on the classes {listing(names, 10)}, but classes are "
            f"{listing(classes, 10)}, so a prediction would get another class's name. Leave classes out, or "
            "give the estimator's own."
        )
    if is_shifted or names != positions:
        warn(
            f"The estimator's classes {listing(names, 10)} are renamed, in order, to {listing(classes, 10)}."
        )
    return positions


def _first_predictions(estimator: Any, inputs: Inputs) -> np.ndarray:
    values = pipelines.estimator_inputs(estimator, inputs, inputs.rows[:2])
    try:
        return np.asarray(estimator.predict(values))
    except Exception as error:
        raise ModelError(
            f"The estimator failed on these inputs ({cause(error)}). Pass them in the form that it was fitted on."
        ) from error


def _check_is_regressor(estimator: Any, task_name: str | None) -> None:
    """A classifier's class numbers would pass for a regressor's predictions."""
    from sklearn.base import ClassifierMixin

    final = pipelines.final_step(estimator)
    if task_name is None and (isinstance(final, ClassifierMixin) or is_graded(final)):
        raise SettingsError(
            f"{type(final).__name__} has no classes_, so its scores cannot be read. Have its fit set "
            "classes_, in the order of its scores. If it predicts numbers, pass task='regression'."
        )


def _check_yes_or_no(estimator: Any, own_classes: Any) -> None:
    """Of an estimator with several outputs. A list has the values that it saw in each."""
    if not isinstance(own_classes, list):
        return
    for column, seen in enumerate(own_classes):
        values = np.ravel(seen).tolist()
        if np.ndim(seen) and not set(values) <= {0, 1}:
            raise SettingsError(
                f"{type(estimator).__name__} predicts several outputs, and output {column} has the classes "
                f"{listing(values, 10)}. Several outputs must each be 0 or 1: fit one estimator for each otherwise."
            )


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
