"""estimate_accuracy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alloop.data.core import Data, dataset_of
from alloop.data.dataset import Dataset
from alloop.errors import SettingsError, warn
from alloop.files import PathLike
from alloop.loop.oracles import Oracle
from alloop.signals.reference import ReferenceSet
from alloop.strategies.prioritize import by_output_names, model_and_pool, read_reference
from alloop.strategies.registry import StrategyLike, check_fed
from alloop.studies.estimation import figure, survey
from alloop.studies.estimation.figure import Estimate
from alloop.studies.estimation.guide import Guide
from alloop.studies.estimation.judged import Judged
from alloop.tasks.base import Task, Tolerance
from alloop.tasks.classes import ClassName


def estimate_accuracy(
    model: Any,
    inputs: Any,
    oracle: Oracle | None = None,
    budget: int = 200,
    seed: int = 0,
    *,
    directory: PathLike | None = None,
    reference: Any = None,
    strategy: StrategyLike | None = None,
    tolerance: Tolerance | None = None,
    task: str = "classification",
    classes: Sequence[ClassName] | None = None,
    outputs: str = "logits",
    batch_size: int | None = None,
    precision: str | None = None,
    which_output: int | str | None = None,
) -> Estimate:
    """Estimate the share of inputs that a trained model gets right, from the labels of a few.

    The estimate is unbiased, however poor the model's confidence. The model is left as it was.

    Args:
        model: Whatever `prioritize` takes. So do `inputs`, and the arguments from `task` on.
        inputs: Anything that `Data` takes as X, or a `Data`.
        oracle: A function from an item to its label, or to None to skip it. It may raise `alloop.Pause` to
            end the call. An item's id is its position, or its id in a `Data`. Without an oracle, the labels
            of a `Data` answer.
        budget: The most items to ask, skipped ones included. With one for every input, the figure is exact.
        seed: Fixes the sample.
        directory: Keeps each answer as it is given. The same one again resumes, or goes on to a larger budget.
        reference: The training set as (inputs, labels), so that "cross-check" says where faults are likely.
        strategy: Says that instead, as for `prioritize`. By default it is the model's confidence.
        tolerance: For regression, the absolute error above which a prediction is wrong.

    Returns:
        An estimate with `accuracy`, its 95% interval from `low` to `high`, a `note` and the `labels`.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> model = LogisticRegression().fit([[0.0], [1.0]], ["low", "high"])
        >>> truth = ["low", "low", "high", "high"]
        >>> estimate_accuracy(model, [[-3.0], [0.6], [2.0], [3.0]], lambda item: truth[item.id])
        Estimate(75.00% exactly, from 4 labels)
    """
    given = dataset_of(inputs) if isinstance(inputs, Data) else None
    _check_oracle(given, oracle)
    if given is not None and given.test is not None:
        warn(
            "The estimate is of this Data's pool, not of its test set. For that, pass the test inputs instead."
        )
    trained, pool = model_and_pool(model, inputs, task, classes, outputs, which_output)
    tolerance = trained.task.checked_tolerance(tolerance)
    request = survey.Request.of({"budget": budget, "seed": seed, "tolerance": tolerance})
    reference_set = None
    if reference is not None:
        reference_inputs, targets = read_reference(reference, pool, trained.task, wants_labels=True)
        source = trained.signals(reference_inputs, batch_size=batch_size, precision=precision)
        reference_set = ReferenceSet(source, reference_inputs.rows, targets)
    guide = Guide.choose(trained.task, strategy, reference_set)
    if guide is not None:
        check_fed(guide.strategy, trained.task, trained.lacks)
    dataset = Dataset(pool, range(len(pool)) if given is None else given.ids, trained.task)
    judged = Judged.run(dataset, trained.signals(pool, batch_size=batch_size, precision=precision))

    path = None if directory is None else Path(directory).expanduser()
    with survey.opened(judged, request, guide, path) as asking:
        asking.take(_existing_labels(given, oracle, trained.task))
        if oracle is not None:
            asking.consult(oracle)
        return figure.estimate(asking.store, warns=True)


def _check_oracle(given: Dataset | None, oracle: Oracle | None) -> None:
    if oracle is None and given is not None and given.hidden is not None:
        return
    if not callable(oracle):
        raise SettingsError(
            "oracle must be a function from an item to its label, such as lambda item: labels[item.id]."
        )


def _existing_labels(given: Dataset | None, oracle: Oracle | None, task: Task) -> dict[Any, Any]:
    """By id, those that need not be asked."""
    if given is None:
        return {}
    labels = given.known
    if oracle is None and given.hidden is not None:
        labels = dict(zip(given.ids, given.hidden, strict=True))
    return dict(zip(labels, by_output_names(list(labels.values()), given.task, task), strict=True))
