"""Between an estimator and a task: the y to fit on, and the estimator's answers as the task's outputs."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from alloop.errors import ModelError, SettingsError, counted
from alloop.models.estimators import pipelines
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName

_LEAST_PROBABILITY = float(np.finfo(float).eps)  # where scikit-learn's log loss clips
CERTAIN = -math.log(_LEAST_PROBABILITY)  # as a logit
_NUDGE = 1e-9  # enough to settle a tie between logits


@dataclass
class Readout(ABC):
    """`columns` are the task's outputs that the estimator was fitted for, in the estimator's order."""

    task: Task
    columns: list[int]

    trait: ClassVar[Trait]

    @classmethod
    @abstractmethod
    def fit(
        cls, estimator: Any, task: Task, inputs: Any, targets: Tensor, **weights: Any
    ) -> tuple[Any, Self]:
        """The fitted estimator, or a stand-in where the labels leave nothing to learn, and its readout."""

    @abstractmethod
    def outputs(self, final: Any, values: Any) -> np.ndarray:
        """(n, width), from the final step and what it reads."""

    def member_outputs(self, member: Any, values: Any) -> np.ndarray:
        """The same from one member of a forest or another committee."""
        return self.outputs(member, values)

    def agree(self, outputs: np.ndarray, final: Any, values: Any) -> None:
        """Change outputs where they do not stand for what `predict` says, as with a tuned threshold."""
        return

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "task"}


class Numbers(Readout):
    trait = Trait.NUMBERS

    @classmethod
    def fit(
        cls, estimator: Any, task: Task, inputs: Any, targets: Tensor, **weights: Any
    ) -> tuple[Any, Self]:
        estimator.fit(inputs, targets.double().numpy(), **weights)
        return estimator, cls(task, list(range(task.width)))

    def outputs(self, final: Any, values: Any) -> np.ndarray:
        predicted = np.asarray(final.predict(values), float)
        return predicted.reshape(len(predicted), -1)


class OneClass(Readout):
    """The estimator is fitted on the classes' names, so that it can be used without alloop."""

    trait = Trait.ONE_CLASS

    @classmethod
    def fit(
        cls, estimator: Any, task: Task, inputs: Any, targets: Tensor, **weights: Any
    ) -> tuple[Any, Self]:
        from sklearn.dummy import DummyClassifier

        names = _class_array(task.classes)
        y = names[targets.numpy()]
        if len(targets.unique()) == 1:  # most classifiers refuse that
            estimator = DummyClassifier()
            weights = {}
        with warnings.catch_warnings():
            # With few labels of many classes, scikit-learn suspects a regression.
            warnings.filterwarnings("ignore", "The number of unique classes is greater than")
            estimator.fit(inputs, y, **weights)
        positions = {name: position for position, name in enumerate(names.tolist())}
        seen = getattr(pipelines.final_step(estimator), "classes_", np.unique(y))
        return estimator, cls(task, [positions[name] for name in np.asarray(seen).tolist()])

    def outputs(self, final: Any, values: Any) -> np.ndarray:
        if hasattr(final, "predict_proba"):
            return self._spread(_log(final.predict_proba(values)), self.columns, -CERTAIN)
        if hasattr(final, "decision_function"):
            scores = np.asarray(_scoring_each_class(final).decision_function(values), float)
            if scores.ndim == 1:
                scores = np.stack([np.zeros_like(scores), scores], 1)
            return self._spread(scores, self.columns, scores.min(1, keepdims=True) - CERTAIN)
        predicted = self._predicted_columns(final, values)
        return np.where(predicted[:, None] == np.arange(self.task.width), 0.0, -CERTAIN)

    def member_outputs(self, member: Any, values: Any) -> np.ndarray:
        # A member knows the committee's classes by number, and may have seen only some of them.
        own_columns = [self.columns[int(number)] for number in member.classes_]
        return OneClass(self.task, own_columns).outputs(member, values)

    def agree(self, outputs: np.ndarray, final: Any, values: Any) -> None:
        if _predicts_its_likeliest(final):
            predicted = np.array(self.columns)[outputs[:, self.columns].argmax(1)]  # ties go by its order
        else:
            predicted = self._predicted_columns(final, values)
        rows = np.flatnonzero(outputs.argmax(1) != predicted)
        likeliest = outputs[rows].argmax(1)
        top = outputs[rows, likeliest]
        outputs[rows, likeliest] = outputs[rows, predicted[rows]]
        outputs[rows, predicted[rows]] = top + _NUDGE

    def _predicted_columns(self, final: Any, values: Any) -> np.ndarray:
        names = getattr(final, "classes_", _class_array(self.task.classes)[self.columns])
        by_name = dict(zip(np.asarray(names).tolist(), self.columns, strict=True))
        return np.array([by_name[name] for name in np.ravel(final.predict(values)).tolist()])

    def _spread(self, scores: np.ndarray, columns: list[int], unseen: Any) -> np.ndarray:
        """A column for every class, of which the estimator may have seen only some."""
        if scores.shape[1] != len(columns):
            raise ModelError(
                f"The estimator gives {counted(scores.shape[1], 'score')} for {len(columns)} classes. It must give one "
                "for each, as decision_function_shape='ovr' does."
            )
        if columns == list(range(self.task.width)):
            return scores
        outputs = np.empty((len(scores), self.task.width))
        outputs[:] = unseen
        outputs[:, columns] = scores
        return outputs


@dataclass
class ClassSet(Readout):
    """The estimator is fitted on a 0/1 matrix."""

    # By column, of classes that no label or every label has.
    constant_logits: Sequence[tuple[int, float]] = ()

    trait = Trait.CLASS_SET

    @classmethod
    def fit(
        cls, estimator: Any, task: Task, inputs: Any, targets: Tensor, **weights: Any
    ) -> tuple[Any, Self]:
        from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

        y = targets.numpy().astype(int)
        counts = y.sum(0)
        is_constant = (counts == 0) | (counts == len(y))
        # Laplace's rule of succession: a class that n labels lack has odds of 1 to n + 1.
        logits = np.log((counts + 1) / (len(y) - counts + 1))
        constant_logits = [(column, float(logits[column])) for column in np.flatnonzero(is_constant).tolist()]
        columns = list(range(task.width))
        final = pipelines.final_step(estimator)
        if isinstance(final, MultiOutputClassifier | ClassifierChain):
            columns = np.flatnonzero(~is_constant).tolist()  # these fail on a constant column
        if isinstance(final, ClassifierChain) and not isinstance(final.order, str | None):
            final.set_params(order=[columns.index(column) for column in final.order if column in columns])
        if is_constant.all():
            return _constant_class_set(inputs, y), cls(task, [], constant_logits)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            estimator.fit(inputs, y[:, columns], **weights)
        return estimator, cls(task, columns, constant_logits)

    def outputs(self, final: Any, values: Any) -> np.ndarray:
        outputs = np.zeros((_row_count(values), self.task.width))
        if self.columns:
            outputs[:, self.columns] = self._logits(final, values)
        for column, logit in self.constant_logits:
            outputs[:, column] = logit
        return outputs

    def _logits(self, final: Any, values: Any) -> np.ndarray:
        if hasattr(final, "predict_proba"):
            probabilities = final.predict_proba(values)
            if isinstance(probabilities, list):  # (n, values seen) for each class
                probabilities = np.stack([part[:, -1] for part in probabilities], 1)
            return _log(probabilities) - _log(1 - probabilities)
        if hasattr(final, "decision_function"):
            return np.asarray(final.decision_function(values), float)
        return np.where(self._predicted(final, values), CERTAIN, -CERTAIN)

    def agree(self, outputs: np.ndarray, final: Any, values: Any) -> None:
        if not self.columns or _predicts_its_likeliest(final):
            return
        predicted = outputs > 0
        predicted[:, self.columns] = self._predicted(final, values)
        differs = predicted != (outputs > 0)
        outputs[differs] = np.where(predicted[differs], _NUDGE, -_NUDGE)

    def _predicted(self, final: Any, values: Any) -> np.ndarray:
        return np.asarray(final.predict(values)) > 0


_KINDS: list[type[Readout]] = [OneClass, ClassSet, Numbers]


def readout_kind(task: Task) -> type[Readout]:
    for kind in _KINDS:
        if kind.trait in task.traits:
            return kind
    raise SettingsError(f"A scikit-learn estimator cannot learn the task {task.name}.")


def is_graded(final: Any) -> bool:
    """Whether it gives scores, and not only its predictions."""
    return hasattr(final, "predict_proba") or hasattr(final, "decision_function")


def _scoring_each_class(final: Any) -> Any:
    """An SVM may score pairs of classes instead, and three classes have three pairs."""
    from sklearn.pipeline import Pipeline

    chosen = getattr(final, "best_estimator_", final)  # of a search over parameters
    if getattr(pipelines.final_step(chosen), "decision_function_shape", None) != "ovo":
        return final
    each_class = copy.copy(chosen)
    if isinstance(chosen, Pipeline):
        *earlier, (name, last) = chosen.steps
        each_class.steps = [*earlier, (name, _scoring_each_class(last))]
        return each_class
    each_class.decision_function_shape = "ovr"
    return each_class


def _class_array(classes: Sequence[ClassName]) -> np.ndarray:
    """scikit-learn takes classes that are all whole numbers or all strings."""
    if all(isinstance(name, int) for name in classes):
        return np.array(classes)
    return np.array([str(name) for name in classes])


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY), dtype=float)


def _row_count(values: Any) -> int:
    if hasattr(values, "shape"):
        return values.shape[0]
    return len(values)


def _constant_class_set(inputs: Any, y: np.ndarray) -> Any:
    from sklearn.dummy import DummyClassifier

    return DummyClassifier().fit(inputs, y)


def _predicts_its_likeliest(final: Any) -> bool:
    """Whether `predict` is known to follow from the scores, so that it need not be called as well."""
    from sklearn import ensemble, linear_model, naive_bayes, neural_network, svm

    return type(final) in (
        ensemble.ExtraTreesClassifier,
        ensemble.GradientBoostingClassifier,
        ensemble.HistGradientBoostingClassifier,
        ensemble.RandomForestClassifier,
        linear_model.LogisticRegression,
        naive_bayes.MultinomialNB,
        neural_network.MLPClassifier,
        svm.LinearSVC,
    )
