"""Class weights for an estimator, which takes them as the weights of its rows."""

from typing import Any

from alloop.errors import SettingsError
from alloop.models.estimators import pipelines
from alloop.models.losses import ClassWeights, Loss
from alloop.tasks.base import Task, Trait


def weight_parameter(estimator: Any, task: Task, loss: Loss) -> str:
    """The argument of `fit` for the rows' weights. Raises SettingsError if this loss cannot reach it."""
    if not isinstance(loss, ClassWeights):
        raise SettingsError(
            "A scikit-learn estimator has its own loss, so loss can only be class weights: 'balanced' or "
            "{class name: weight}. For a function, use a network, such as model='mlp'."
        )
    if Trait.ONE_CLASS not in task.traits:
        raise SettingsError(
            f"For {task.name}, class weights cannot be given to an estimator as the weights of rows. "
            "Leave loss out, and set the estimator's own class_weight."
        )
    return _parameter(estimator)


def _parameter(estimator: Any) -> str:
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_parameter(last)}"
    if pipelines.is_search(estimator):
        return _parameter(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise SettingsError(
            f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot follow class weights. "
            "Leave loss out, or choose another estimator."
        )
    return "sample_weight"
