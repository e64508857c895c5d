"""A fitted estimator, run a batch at a time."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.models.base import SavedState
from alloop.models.batched import NO_FEATURES, Batch, BatchModel
from alloop.models.estimators import committees, pipelines, storage
from alloop.models.estimators.columns import Forms, conformed
from alloop.models.estimators.readouts import Readout, is_graded
from alloop.models.estimators.term_counts import TermCounts, TermSelector
from alloop.signals.batch import Needs, Signal
from alloop.tasks.base import Label, Task, Trait

_MOST_VALUES = 2**21  # in a batch's inputs, outputs or samples
_FEWEST_ROWS_A_THREAD = 500


def lacking(estimator: Any, task: Task, signal: Signal) -> str | None:
    """Why an estimator, fitted or not, cannot give a signal."""
    final = pipelines.final_step(estimator)
    name = type(final).__name__
    if signal is Signal.LAYERS:
        return f"{name} has no layers to name."
    if signal is Signal.SAMPLES and not committees.is_committee(final):
        return f"{name} gives no samples, as the members of a forest or of a bagging or voting ensemble do."
    can_tell = hasattr(final, "predict")  # a stack, for one, has its methods only once it is fitted
    if signal is Signal.PROBABILITIES and Trait.CLASSES in task.traits and can_tell and not is_graded(final):
        return f"{name} has neither predict_proba nor decision_function."
    return None


class EstimatorModel(BatchModel):
    """Its features are what its last step reads. `term_counts` spares a vectorizer work, within a run."""

    batch_size = 16_384

    def __init__(
        self,
        task: Task,
        estimator: Any,
        readout: Readout,
        column_forms: Forms,
        term_counts: TermCounts | None = None,
    ) -> None:
        super().__init__(task, estimator)
        self._readout = readout
        self._column_forms = column_forms
        self._term_counts = term_counts
        self._transformers, self._final = pipelines.split_steps(estimator)
        self.follows_predict = True

    def for_scoring(self) -> Self:
        """The same model without the call of `predict`, which ranking the pool does not need."""
        scoring = copy.copy(self)
        scoring.follows_predict = False
        return scoring

    def lacks(self, signal: Signal) -> str | None:
        return lacking(self.native, self.task, signal)

    def save(self) -> SavedState:
        content = np.frombuffer(storage.dumps(self.native), np.uint8).copy()
        return SavedState(
            {"skops": torch.from_numpy(content)},
            {"readout": self._readout.as_json(), "columns": self._column_forms},
        )

    def predict(
        self, inputs: Inputs, rows: np.ndarray | None = None
    ) -> tuple[list[Label], list[float | None]]:
        predictions, confidences = super().predict(inputs, rows)
        if not is_graded(self._final):
            return predictions, [None] * len(predictions)
        return predictions, confidences

    def rows_per_batch(self, inputs: Inputs, needs: Needs) -> int:
        values_a_row = self.task.width
        if needs.passes:
            values_a_row *= len(getattr(self._final, "estimators_", ()))
        if needs.layers:
            values_a_row = max(values_a_row, 1024)
        if inputs.kind not in ("sparse", "text"):
            first = inputs.native(inputs.rows[:1])
            values_a_row = max(values_a_row, math.prod(getattr(first, "shape", ())))
        return max(1, min(self.batch_size, _MOST_VALUES // max(1, values_a_row)))

    def run(self, inputs: Inputs, rows: np.ndarray, needs: Needs) -> Batch:
        values = self._transformed(inputs, rows)
        outputs = torch.from_numpy(self._outputs_on_threads(values, len(rows)))
        features = None
        if needs.layers:
            features = pipelines.as_features(values)
        samples = None
        if needs.passes:
            samples = self._samples(values, outputs)
        return Batch(outputs, features, samples)

    def _transformed(self, inputs: Inputs, rows: np.ndarray) -> Any:
        """What the last step reads."""
        transformers = self._transformers
        values = None
        if self._term_selector is not None:
            values = self._term_selector.transform(inputs, rows)
        if values is None:
            values = self._own_form(inputs, rows)
        else:
            transformers = transformers[1:]
        for transformer in transformers:
            values = pipelines.transform(transformer, values)
        return values

    def _own_form(self, inputs: Inputs, rows: np.ndarray) -> Any:
        return pipelines.estimator_inputs(self.native, inputs, rows)

    @cached_property
    def _term_selector(self) -> TermSelector | None:
        if self._term_counts is None or not self._transformers:
            return None
        return self._term_counts.selector(self._transformers[0])

    def _outputs(self, values: Any) -> np.ndarray:
        outputs = self._readout.outputs(self._final, values)
        if self.follows_predict and is_graded(self._final):
            self._readout.agree(outputs, self._final, values)
        return outputs

    def _outputs_on_threads(self, values: Any, count: int) -> np.ndarray:
        """Split by rows, where that is safe and helps. Each row's result is the same either way."""
        threads = min(torch.get_num_threads(), count // _FEWEST_ROWS_A_THREAD)
        if threads < 2 or not _predicts_on_one_core(self._final):
            return self._outputs(values)
        if hasattr(values, "tocsr"):
            values = values.tocsr()
        size = math.ceil(count / threads)
        parts = [values[start : start + size] for start in range(0, count, size)]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self._outputs, parts)))

    def _samples(self, values: Any, outputs: Tensor) -> Tensor | None:
        from sklearn.dummy import DummyClassifier

        if isinstance(self._final, DummyClassifier):  # the stand-in for labels that were all the same
            return torch.stack([outputs, outputs], 1)
        if not committees.is_committee(self._final):
            return None
        if committees.is_by_output(self._final):
            return torch.cat([self._of_members(one, values) for one in self._final.estimators_], 2)
        return self._of_members(self._final, values)

    def _of_members(self, committee: Any, values: Any) -> Tensor:
        each = [self._readout.member_outputs(*pair) for pair in committees.members(committee, values)]
        return torch.from_numpy(np.stack(each, 1))


class LoadedEstimatorModel(EstimatorModel):
    """Outside its run, a table may come from another kind of source than the training table did."""

    def _own_form(self, inputs: Inputs, rows: np.ndarray) -> Any:
        values = super()._own_form(inputs, rows)
        if self._column_forms and inputs.kind == "table":
            return conformed(values, self._column_forms)
        return values


class GivenEstimatorModel(EstimatorModel):
    """One that the user fitted. It has no pool, whose embedding would stand in for features."""

    def __init__(self, estimator: Any, readout: Readout, inputs: Inputs) -> None:
        super().__init__(readout.task, estimator, readout, {})
        self._inputs = inputs

    def lacks(self, signal: Signal) -> str | None:
        if signal is not Signal.FEATURES:
            return super().lacks(signal)
        if pipelines.as_features(self._transformed(self._inputs, self._inputs.rows[:2])) is None:
            return NO_FEATURES
        return None


def _predicts_on_one_core(final: Any) -> bool:
    """Whether it predicts in compiled code that frees the interpreter, with no threads of its own."""
    from sklearn import svm

    if not pipelines.is_from_scikit_learn(final):
        return False
    if committees.is_forest(final):
        return final.n_jobs in (None, 1)
    return isinstance(final, svm.SVC | svm.SVR) and isinstance(final.kernel, str)
