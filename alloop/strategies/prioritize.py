"""Ranking inputs for a trained model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from alloop.data.building import split_labels
from alloop.data.convert import as_inputs, unpack
from alloop.data.core import Data, dataset_of, inputs_like
from alloop.data.feeding.sources import with_columns
from alloop.data.inputs import Inputs
from alloop.data.notes import tell
from alloop.errors import DataError, counted
from alloop.models.base import Model
from alloop.models.registry import wrap_trained
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import SignalSource
from alloop.strategies.base import Strategy
from alloop.strategies.engine import Engine
from alloop.strategies.idle import warn_of_first_query
from alloop.strategies.registry import StrategyLike, check_fed, resolve
from alloop.strategies.requirements import reference_needs
from alloop.tasks.base import Label, Task
from alloop.tasks.classes import ClassName, checked_classes
from alloop.tasks.number_rows import numbered
from alloop.tasks.registry import DEFAULT_TASK

_logger = logging.getLogger(__name__)


class _Usual(str):
    """A strategy's name as a default, which can be told from the same name as an argument."""


_USUAL = _Usual("deepgini")


@dataclass(frozen=True)
class Ranking:
    """n inputs in the order in which to look at them.

    Attributes:
        order: (n,) positions in the inputs, most urgent first.
        scores: (n,) in input order; higher is more urgent.
        predictions: (n,) the model's label for each input, in input order; (n, outputs) for several numbers.
    """

    order: np.ndarray
    scores: np.ndarray
    predictions: np.ndarray

    def __repr__(self) -> str:
        return f"Ranking({counted(len(self.order), 'input')}; order starts with {self.order[:10].tolist()})"


def prioritize(
    module: Any,
    inputs: Any,
    strategy: StrategyLike = _USUAL,
    *,
    reference: Any = None,
    seed: int = 0,
    task: str = "classification",
    classes: Sequence[ClassName] | None = None,
    outputs: str = "logits",
    batch_size: int | None = None,
    precision: str | None = None,
    which_output: int | str | None = None,
) -> Ranking:
    """Order inputs so that a trained model's likely mistakes come first. The model is left as it was.

    Args:
        module: A trained torch module, a list of them as a committee, a fitted scikit-learn estimator,
            or what `load_model` returned.
        inputs: Anything that `Data` takes as X, or a `Data`.
        strategy: A name, a Strategy or a function of your own. For a task without classes the default is
            "bayesian-head" if there is a reference, and otherwise "mc-variance".
        reference: The training inputs, or (inputs, labels), for strategies that compare with them.
        seed: Fixes ties and samples.
        task: What your module predicts. An estimator, or a model that alloop trained, knows its own.
        classes: The name of each output of your module; by default its number.
        outputs: "logits", or "probabilities" if that is what your module returns.
        batch_size: Inputs scored at one time; by default what suits the model.
        precision: "bf16-mixed" or "16-mixed" to run a module in mixed precision.
        which_output: Where your module returns several values, the position or name of the one to read.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> model = LogisticRegression().fit([[0.0], [1.0]], ["low", "high"])
        >>> prioritize(model, [[-3.0], [0.6], [2.0]]).order.tolist()
        [1, 2, 0]
    """
    chosen = resolve(strategy)
    warn_of_first_query(chosen)
    model, pool = model_and_pool(module, inputs, task, classes, outputs, which_output)
    if strategy is _USUAL:
        chosen = usual_strategy(model.task, reference is not None)
    check_fed(chosen, model.task, model.lacks)

    reference_set = None
    needs = reference_needs(chosen)
    if reference is not None and needs:
        reference_inputs, targets = read_reference(
            reference, pool, model.task, any(need.labels for need in needs)
        )
        source = model.signals(reference_inputs, batch_size=batch_size, precision=precision)
        reference_set = ReferenceSet(source, reference_inputs.rows, targets)
    source = model.signals(pool, batch_size=batch_size, precision=precision)
    return rank(chosen, source, len(pool), reference_set, seed)


def model_and_pool(
    module: Any,
    inputs: Any,
    task: str,
    classes: Sequence[ClassName] | None,
    outputs: str,
    which_output: int | str | None,
) -> tuple[Model, Inputs]:
    """From the arguments of `prioritize`."""
    if isinstance(inputs, Data):
        pool = dataset_of(inputs).inputs
    else:
        pool = as_inputs(inputs)
        tell(pool.notes)
    named_task = None if task == DEFAULT_TASK.name else task  # the default gives way to the model's own
    if classes is not None:
        classes = checked_classes(classes)
    return wrap_trained(module, pool, named_task, classes, outputs, which_output), pool


def usual_strategy(task: Task, has_reference: bool) -> Strategy:
    """What ranks inputs where no strategy is named."""
    usual = resolve(str(_USUAL))
    if usual.applies_to(task):
        return usual
    name = "bayesian-head" if has_reference else "mc-variance"
    _logger.info("Inputs are ranked by %r, as %r needs classes. Name another as strategy.", name, usual.label)
    return resolve(name)


def rank(
    strategy: Strategy, source: SignalSource, count: int, reference: ReferenceSet | None, seed: int
) -> Ranking:
    """All `count` rows of a source."""
    engine = Engine([strategy], source, reference, seed)
    tell(engine.notes)
    measured = engine.measure(source, np.arange(count), predictions=True)
    selection = engine.select(measured)[0].selection
    task = source.task
    predictions = task.decode(measured.predictions)
    return Ranking(selection.order, selection.scores, task.as_array(predictions))


def read_reference(given: Any, pool: Inputs, task: Task, wants_labels: bool) -> tuple[Inputs, Tensor | None]:
    what = "the reference"
    if isinstance(given, Data):
        inputs = dataset_of(given).inputs
        labels = dataset_of(given).hidden
        if labels is not None:
            labels = by_output_names(labels, dataset_of(given).task, task)
    elif isinstance(given, tuple) and len(given) == 2:
        inputs = inputs_like(pool, with_columns(given[0], given[1], what), what)
        labels = given[1]
    elif pool.feed is not None:
        inputs, labels = pool.feed.unpack(given, what, labelled=wants_labels)
    else:
        inputs, labels = unpack(given, what, labelled=wants_labels)
    if not isinstance(given, Data):
        tell(inputs.notes)
    if labels is None:
        return inputs, None
    labels = split_labels(type(task), labels, len(inputs), f"the labels of {what}", task.names)
    if not wants_labels:
        return inputs, None
    return inputs, encode_labels(task, labels)


def by_output_names(labels: list[Label], of_data: Task, of_model: Task) -> list[Any]:
    """A Data's labels as records, where both it and the model name their outputs, perhaps in another order."""
    if any(task.output_names == numbered(len(task.output_names)) for task in (of_data, of_model)):
        return labels
    return [dict(zip(of_data.output_names, label, strict=True)) for label in labels]


def encode_labels(task: Task, labels: list[Label]) -> Tensor:
    try:
        return task.encode(labels)
    except DataError as error:
        raise DataError(f"{error} If labels are names, give them in output order as classes.") from None
