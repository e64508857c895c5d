"""An unfitted estimator in a form that can learn a task."""

from typing import Any

from torch import Tensor

from alloop.errors import SettingsError, warn
from alloop.models.estimators import committees, pipelines
from alloop.models.estimators.readouts import is_graded
from alloop.tasks.base import Task, Trait

_UNEQUAL = 10  # times the standard deviation


def adapted(estimator: Any, task: Task) -> Any:
    """The estimator, or a wrapper around it. Raises SettingsError if it cannot learn this task."""
    _check_suits(pipelines.final_step(estimator), task)
    if Trait.CLASS_SET in task.traits:
        return _for_class_sets(estimator)
    if Trait.NUMBERS in task.traits and task.width > 1:
        return _for_several_numbers(estimator)
    return estimator


def _check_suits(final: Any, task: Task) -> None:
    from sklearn.base import is_classifier, is_regressor
    from sklearn.frozen import FrozenEstimator

    name = type(final).__name__
    if isinstance(final, FrozenEstimator):
        raise SettingsError(
            "A FrozenEstimator ignores fit, so no label would change the model. Pass the estimator inside "
            "it, which is then fitted afresh; or, to rank inputs by it as it is, use alloop.prioritize."
        )
    if not hasattr(type(final), "predict"):
        raise SettingsError(f"{name} has no predict method. End the Pipeline in a classifier or a regressor.")
    if not hasattr(final, "__sklearn_tags__"):
        return
    check_supervised(final)
    if Trait.CLASSES in task.traits and is_regressor(final):
        raise SettingsError(
            f"{name} is a regressor, but the labels were read as {task.name}. For numbers, give the data "
            "task='regression'."
        )
    if Trait.CLASSES not in task.traits and is_classifier(final):
        raise SettingsError(f"{name} is a classifier, but the task is {task.name}.")


def check_supervised(final: Any) -> None:
    """Users' own estimators may learn from labels whatever they derive from."""
    from sklearn.utils import get_tags

    if not pipelines.is_from_scikit_learn(final):
        return
    if get_tags(final).estimator_type in ("clusterer", "density_estimator", "outlier_detector"):
        raise SettingsError(
            f"{type(final).__name__} is unsupervised, so it knows no labels. Use a classifier or a regressor."
        )


def _for_several_numbers(estimator: Any) -> Any:
    """One copy for each output, unless it learns several by itself."""
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.utils import get_tags

    if not hasattr(estimator, "__sklearn_tags__") or get_tags(estimator).target_tags.multi_output:
        return estimator
    return MultiOutputRegressor(estimator)


def warn_of_unequal_outputs(estimator: Any, task: Task, targets: Tensor) -> None:
    """Trees and networks that learn all outputs at once add up their errors, so the largest units rule."""
    from sklearn.neural_network import MLPRegressor
    from sklearn.tree import DecisionTreeRegressor

    final = pipelines.final_step(estimator)
    scales = task.scales(targets)
    adds_errors = committees.is_forest(final) or isinstance(final, DecisionTreeRegressor | MLPRegressor)
    if scales is None or not adds_errors or scales.max() < _UNEQUAL * scales.min():
        return
    name = type(final).__name__
    warn(
        f"{name} adds up the errors of all outputs, and some vary over {_UNEQUAL} times as much as others, which "
        f"it will neglect. To learn each by itself, wrap it: MultiOutputRegressor({name}())."
    )


def _for_class_sets(estimator: Any) -> Any:
    """One copy for each class, unless it learns several classes a row by itself."""
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.multioutput import MultiOutputClassifier
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        return type(estimator)([*earlier, (name, _for_class_sets(last))], memory=estimator.memory)
    if _learns_class_sets(estimator):
        return estimator
    if hasattr(estimator, "predict") and not is_graded(estimator):
        return MultiOutputClassifier(estimator)
    return OneVsRestClassifier(estimator)


def _learns_class_sets(estimator: Any) -> bool:
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.utils import get_tags

    if isinstance(estimator, OneVsRestClassifier) or not hasattr(estimator, "__sklearn_tags__"):
        return True
    if pipelines.is_search(estimator):
        return _learns_class_sets(pipelines.final_step(estimator.estimator))
    tags = get_tags(estimator)
    return tags.target_tags.multi_output or bool(tags.classifier_tags and tags.classifier_tags.multi_label)
