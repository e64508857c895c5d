"""Users' own metrics: functions, scikit-learn's scorers and torchmetrics' objects, measured on the test set."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.errors import SettingsError, cause, unknown, warn
from alloop.references import closure_values, describe, imported
from alloop.tasks.base import ClassTask, Label, Task, Trait

# Of outputs and targets. A dense task has too many outputs to hold, so its predicted labels stand for them.
Measure = Callable[[Task, Any, Tensor], Any]

_OTHER_COLUMNS = {
    *("round", "labels", "class_counts", "train_seconds", "score_seconds", "ids", "scores", "stopped"),
    *("strategy", "seed", "likely_gain"),
}
# A function whose second argument has such a name wants probabilities, as roc_auc_score does.
_PROBABILITY_ARGUMENTS = {"y_score", "y_proba", "y_prob", "probs", "probabilities"}
_TORCHMETRICS_ARGUMENTS = ("average", "top_k", "threshold")  # which subclasses pass on unnamed
_SURE = 5.0  # a logit


@dataclass(frozen=True)
class Metric:
    measure: Measure
    description: Any  # JSON that changes with the metric's definition


def own_metrics(given: Any, task: Task) -> dict[str, Metric]:
    """The `metrics` setting, by the name of each one's column."""
    metrics = {}
    for name, metric in _by_name(given).items():
        if metric == name and name in task.metric_names:
            continue  # it is measured anyway
        if name in _OTHER_COLUMNS or name in (*task.metric_names, task.cost_name):
            raise SettingsError(f"The history has a column {name!r} already. Give your metric another name.")
        metrics[name] = _as_metric(name, metric)
        if Trait.DENSE in task.traits:
            metrics[name] = replace(metrics[name], measure=partial(_of_labels, _dense_function(name, metric)))
    return metrics


def _by_name(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if hasattr(given, "items"):  # also a MetricCollection
        return {str(name): metric for name, metric in given.items()}
    if not isinstance(given, list | tuple):
        given = [given]
    named = {_name_of(metric): metric for metric in given}
    if len(named) < len(given) or "<lambda>" in named:
        raise SettingsError("Give each metric a name of its own, as in metrics={'mcc': matthews_corrcoef}.")
    return named


def _name_of(metric: Any) -> str:
    if isinstance(metric, str):
        return metric.rpartition(":")[2]
    if isinstance(metric, partial):
        return _name_of(metric.func)
    return getattr(metric, "__name__", type(metric).__name__)


def _as_metric(name: str, given: Any) -> Metric:
    import sklearn.metrics
    from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

    if isinstance(given, str) and ":" in given:
        given = imported(given)
    if isinstance(given, str):
        if given in get_scorer_names():
            return Metric(partial(_by_scorer, get_scorer(given)), given)
        if given in sklearn.metrics.__all__:
            return Metric(partial(_by_function, getattr(sklearn.metrics, given)), given)
        raise unknown("scikit-learn metric", given, get_scorer_names())
    if isinstance(given, type(make_scorer(max))):
        return Metric(partial(_by_scorer, given), {"scorer": repr(given).split(" at 0x")[0]})
    if isinstance(given, torch.nn.Module) and hasattr(given, "compute"):
        arguments = {key: getattr(given, key, None) for key in _TORCHMETRICS_ARGUMENTS}
        return Metric(partial(_by_torchmetrics, given), describe(given) | describe(arguments))
    if callable(given):
        description = {"function": describe(given), "values": closure_values(given)}
        return Metric(partial(_by_function, given), description)
    raise SettingsError(
        f"The metric {name!r} must be a function of (truth, predicted), the name of one of scikit-learn's "
        f"scorers or a torchmetrics object, not a {type(given).__name__}."
    )


def measured(metrics: Mapping[str, Metric], task: Task, outputs: Any, targets: Tensor) -> dict[str, Any]:
    """Each metric's value. One that fails is None, so that it cannot stop a person's labelling."""
    values: dict[str, float | None] = {}
    for name, metric in metrics.items():
        try:
            value = _number(name, metric, task, outputs, targets)
        except SettingsError as error:
            warn(f"{error} It is left empty for this round.")
            value = math.nan
        values[name] = value if math.isfinite(value) else None
    return values


def direction(name: str, metric: Metric, task: Task, targets: Tensor) -> int:
    """1 if more is better and -1 if less is, found by measuring right and wrong answers. Raises if it fails."""
    right, wrong = (
        _number(name, metric, task, outputs, targets) for outputs in _right_and_wrong(task, targets)
    )
    return -1 if right < wrong else 1


def _right_and_wrong(task: Task, targets: Tensor) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    if Trait.DENSE in task.traits:  # another input's label would not fit
        labels = task.decode(targets)
        return labels, [task.mistake(label, rng) for label in labels]
    return _outputs_for(task, targets), _outputs_for(task, targets[rng.permutation(len(targets))])


def _outputs_for(task: Task, predictions: Tensor) -> Tensor:
    if Trait.ONE_CLASS in task.traits:
        return _SURE * torch.nn.functional.one_hot(predictions, task.width).float()
    if Trait.CLASS_SET in task.traits:
        return _SURE * (2 * predictions.float() - 1)
    return predictions.reshape(len(predictions), -1)


def _number(name: str, metric: Metric, task: Task, outputs: Any, targets: Tensor) -> float:
    try:
        value = metric.measure(task, outputs, targets)
    except Exception as error:
        raise SettingsError(f"The metric {name!r} failed on the test set ({cause(error)}).") from error
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingsError(f"The metric {name!r} must return one number, not {value!r:.80}.") from error


# Each library's own form of the arguments


def _dense_function(name: str, given: Any) -> Callable[[list[Any], list[Any]], Any]:
    if isinstance(given, str) and ":" in given:
        given = imported(given)
    if isinstance(given, torch.nn.Module) and hasattr(given, "compute"):
        return partial(_mask_by_mask, given)
    if not callable(given):
        raise SettingsError(
            f"The metric {name!r} must be a function of (truth, predicted), two lists of labels."
        )
    return given


def _of_labels(function: Callable[..., Any], task: Task, predicted: list[Label], targets: Tensor) -> Any:
    return function(list(map(task.handed_out, task.decode(targets))), list(map(task.handed_out, predicted)))


def _mask_by_mask(metric: Any, truth: list[np.ndarray], predicted: list[np.ndarray]) -> Tensor:
    metric = metric.clone().cpu()
    metric.reset()
    for true, mask in zip(truth, predicted, strict=True):
        metric.update(torch.from_numpy(mask).long()[None], torch.from_numpy(true).long()[None])
    return metric.compute()


def _by_function(function: Callable[..., Any], task: Task, outputs: Tensor, targets: Tensor) -> Any:
    answers = _Answers(task, outputs, np.asarray(task.classes))
    if not _wants_probabilities(function):
        return function(answers.as_labels(targets), answers.predict())
    probabilities = answers.predict_proba()
    if Trait.ONE_CLASS in task.traits and task.width == 2:
        probabilities = probabilities[:, 1]
    return function(answers.as_labels(targets), probabilities)


def _wants_probabilities(function: Callable[..., Any]) -> bool:
    if _name_of(function) == "log_loss":  # which some versions of scikit-learn call y_pred
        return True
    return bool(_PROBABILITY_ARGUMENTS.intersection(list(inspect.signature(function).parameters)[1:2]))


def _by_scorer(scorer: Callable[..., float], task: Task, outputs: Tensor, targets: Tensor) -> float:
    """Named classes go by their positions, so that "f1" takes the second of two for the positive one."""
    classes = np.asarray(task.classes)
    has_named_class = any(isinstance(name, str) for name in task.classes)
    if has_named_class and "pos_label=" not in repr(scorer):
        classes = np.arange(task.width)
    answers = _Answers(task, outputs, classes)
    return scorer(answers, None, answers.as_labels(targets))


def _by_torchmetrics(metric: Any, task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    metric = metric.clone().cpu()
    metric.reset()
    if not isinstance(task, ClassTask):
        metric.update(task.predict(outputs), targets)
        return metric.compute()
    probabilities = task.log_probs(outputs).exp().float()
    if Trait.ONE_CLASS in task.traits and task.width == 2 and not hasattr(metric, "num_classes"):
        probabilities = probabilities[:, 1]
    metric.update(probabilities, targets.long())
    return metric.compute()


class _Answers:
    """A model's outputs, as a fitted scikit-learn estimator would give them. `classes` names each output."""

    def __init__(self, task: Task, outputs: Tensor, classes: np.ndarray) -> None:
        self._task = task
        self._outputs = outputs
        self._classes = classes
        self.classes_: Any = np.sort(classes)
        if Trait.CLASS_SET in task.traits:
            self.classes_ = np.arange(task.width)

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        if Trait.CLASSES in self._task.traits:
            return DummyClassifier().__sklearn_tags__()
        return DummyRegressor().__sklearn_tags__()

    def as_labels(self, targets: Tensor) -> np.ndarray:
        if Trait.ONE_CLASS in self._task.traits:
            return self._classes[targets.numpy()]
        if Trait.CLASS_SET in self._task.traits:
            return targets.long().numpy()
        return self._task.as_array(self._task.decode(targets))

    def predict(self, _: None = None) -> np.ndarray:
        return self.as_labels(self._task.predict(self._outputs))

    def predict_proba(self, _: None = None) -> np.ndarray:
        if not isinstance(self._task, ClassTask):
            raise SettingsError(f"{self._task.name} has no probabilities")
        probabilities = self._task.log_probs(self._outputs).exp().numpy()
        if Trait.ONE_CLASS in self._task.traits:
            return probabilities[:, np.argsort(self._classes)]
        return probabilities
