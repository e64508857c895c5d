"""The learner for any scikit-learn classifier, regressor or Pipeline."""

import inspect
from collections.abc import Sequence
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, SettingsError, cause, counted, warn
from alloop.models.base import Learner, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.estimators import pipelines, readouts, storage
from alloop.models.estimators.adapting import adapted, warn_of_unequal_outputs
from alloop.models.estimators.columns import column_forms
from alloop.models.estimators.description import describe_estimator
from alloop.models.estimators.fitted import readout_of_fitted
from alloop.models.estimators.model import EstimatorModel, GivenEstimatorModel, LoadedEstimatorModel, lacking
from alloop.models.estimators.term_counts import TermCounts
from alloop.models.estimators.weighting import weight_parameter
from alloop.models.losses import ClassWeights
from alloop.references import imported
from alloop.seeds import derive, seeded
from alloop.signals.batch import Signal
from alloop.signals.calling import OutputKey
from alloop.signals.source import SignalSource
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName

_MOST_PSEUDO_LABELS = 5000


class EstimatorLearner(Learner):
    """Fits a clone of the user's estimator each round. `model` may also be a function that returns one."""

    name = "scikit-learn"
    supports = frozenset({"loss"})
    saves_quickly = False  # saving a forest takes about as long as growing it

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        from sklearn.base import clone

        super().__init__(settings, pool, task)
        try:
            self._given = clone(_as_estimator(settings.model))
        except (TypeError, RuntimeError) as error:
            raise ModelError(f"The estimator is cloned each round, which failed ({cause(error)}).") from error
        readouts.readout_kind(task)  # refuses a task that no estimator can learn
        self._estimator = adapted(self._given, task)
        pipelines.check_takes(self._estimator, pool)
        if self.loss is not None:
            self._weight_parameter = weight_parameter(self._estimator, task, self.loss)
        self._column_forms = column_forms(pool)
        self._term_counts = TermCounts()
        self.prepare(pool)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        if isinstance(model, FunctionType | partial):
            return _returns_estimator(model)
        return _is_estimator(model)

    def describe(self, task: Task) -> dict[str, Any]:
        return {"model": describe_estimator(self._given)}

    def lacks(self, task: Task, signal: Signal) -> str | None:
        if signal is Signal.FEATURES and self.embedding is None:
            return "These inputs are not numbers, pictures, texts or a table."
        return lacking(self._estimator, task, signal)

    def prepare(self, inputs: Inputs) -> None:
        self._term_counts.keep(inputs)

    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        estimator = _seeded_clone(self._estimator, seed)
        training_set = training_set.with_pseudo_labels(_MOST_PSEUDO_LABELS)
        warn_of_unequal_outputs(estimator, task, training_set.targets)
        inputs = pipelines.estimator_inputs(estimator, training_set.inputs, training_set.rows)
        weights = {}
        if isinstance(self.loss, ClassWeights):
            of_classes = self.loss.of_classes(task, training_set.targets)
            weights[self._weight_parameter] = of_classes[training_set.targets].double().numpy()
        try:
            with seeded(*seed, "training"):
                fitted, readout = readouts.readout_kind(task).fit(
                    estimator, task, inputs, training_set.targets, **weights
                )
        except Exception as error:
            raise ModelError(
                f"Fitting {type(estimator).__name__} on {counted(len(training_set.rows), 'label')} failed "
                f"({cause(error)}). Stored labels are kept."
            ) from error
        return EstimatorModel(task, fitted, readout, self._column_forms, self._term_counts)

    def pool_signals(self, model: Model) -> SignalSource:
        assert isinstance(model, EstimatorModel)
        return model.for_scoring().signals(self.pool, self.embedding)

    @classmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        own = None if model is None else _as_estimator(model)
        return LoadedEstimatorModel(task, *_opened(task, state, own), state.about["columns"])

    def restore(self, task: Task, state: SavedState, seed: Seed) -> Model:
        fitted, readout = _opened(task, state, self._given)
        return EstimatorModel(task, fitted, readout, self._column_forms, self._term_counts)

    def save_unfitted(self) -> bytes | None:
        return storage.dumps_if_trusted(self._given)

    @classmethod
    def load_unfitted(cls, content: bytes) -> Any:
        return storage.loads(content)

    @classmethod
    def wrap(
        cls,
        trained: Any,
        inputs: Inputs,
        task: str | None,
        classes: Sequence[ClassName] | None,
        outputs: str,
        which_output: OutputKey | None = None,
    ) -> Model | None:
        if inspect.isclass(trained) or not _is_estimator(trained):
            return None
        if which_output is not None:
            raise SettingsError(f"which_output has no effect on a {type(trained).__name__}. Leave it out.")
        if outputs != "logits":
            warn(f"outputs={outputs!r} has no effect: a {type(trained).__name__} knows what it returns.")
        readout = readout_of_fitted(trained, inputs, task, classes)
        return GivenEstimatorModel(trained, readout, inputs)

    @classmethod
    def task_of_trained(cls, trained: Any) -> str | None:
        if not hasattr(trained, "__sklearn_tags__"):
            return None
        from sklearn.base import is_regressor

        return "regression" if is_regressor(trained) else None


def _opened(task: Task, state: SavedState, own: Any) -> tuple[Any, readouts.Readout]:
    fitted = storage.loads(state.tensors["skops"].numpy().tobytes(), own)
    return fitted, readouts.readout_kind(task)(task, **state.about["readout"])


def _is_estimator(model: Any) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("fit", "get_params"))


@lru_cache(maxsize=1)
def _returns_estimator(function: Any) -> bool:
    """Only calling it tells. What goes wrong is left for the learner that takes all other functions to say."""
    try:
        with seeded("probe"):
            return _is_estimator(function())
    except Exception:
        return False


def _as_estimator(model: Any) -> Any:
    if isinstance(model, str):
        model = imported(model)
    if isinstance(model, FunctionType | partial | type):
        return model()
    return model


def _seeded_clone(estimator: Any, seed: Seed) -> Any:
    """A clone whose every random_state that the user left open follows from the seed."""
    from sklearn.base import clone

    fresh = clone(estimator)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            fresh.set_params(**{name: derive(*seed, name)})
    return fresh
