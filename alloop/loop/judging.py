"""Questions about a run that its model answers: the work that is left, the worth of more labels, wrong labels.

None of them asks for a label. Hold the run's directory around each. Beside a trainer they are safe, since they
only read the log, and a checkpoint is written whole or not at all.
"""

import logging

import pandas as pd

from alloop.errors import SettingsError
from alloop.loop import stability, suspects
from alloop.loop.advice import Advice, on_gain, stored_advice
from alloop.loop.finishing import mode, steps
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.forecast import Forecast
from alloop.loop.run import Run
from alloop.store import suspects as suspect_queue
from alloop.tasks.base import Trait

_logger = logging.getLogger(__name__)


def forecast(run: Run, promise: Promise) -> Forecast | None:
    """None before there is a model."""
    mode.require_classes(run.task)
    if mode.is_kept(run.store, promise):
        return Forecast(0, 0, 0, 0)
    with run.saving_model():
        model = run.model()
        if model is None:
            return None
        return steps.Finisher(
            run.setup, run.store, run.pool(), model, promise, run.store.last_query() + 1
        ).forecast()


def forecast_in_words(run: Run, promise: Promise) -> str:
    return str(forecast(run, promise) or "It takes a first model to say how many labels are needed.")


def announced_labels(run: Run, promise: Promise) -> int:
    """Log the forecast, and return its count."""
    found = forecast(run, promise)
    if found is None:
        return len(run.dataset) - run.store.labelled()
    if found.high:
        # At this level Python shows it unasked, which a bill deserves.
        _logger.warning("%s", found)
    return found.labels


def advice(run: Run) -> Advice:
    run.task.require_whole_labels("The advice")
    if Trait.CLASSES not in run.task.traits:
        raise SettingsError(
            f"The advice goes by the classes predicted, so it does not apply to {run.task.name}."
        )
    return stored_advice(run.store) or on_gain(
        run.store, stability.between(run.setup, run.store, run.past.model)
    )


def suspect_labels(run: Run) -> pd.DataFrame:
    with run.saving_model():
        if not run.store.read_only:
            run.weigh_votes()
        pool = run.pool()
        task = run.task  # read after the answers, so that it has each one's class
        return suspects.rank(run.setup, task, pool.whole_set(task))


def queue_suspects(run: Run) -> pd.DataFrame:
    """The labels in whose place the model suggests another. They are stored as the queue for review."""
    table = suspect_labels(run)
    disputed = table[[label != other for label, other in zip(table.label, table.suggestion, strict=True)]]
    found = map(suspect_queue.Suspect, disputed["suggestion"].tolist(), disputed["score"].tolist())
    if not run.store.read_only:
        suspect_queue.replace(run.store, zip(disputed["id"].tolist(), found, strict=True), len(table))
    return disputed
