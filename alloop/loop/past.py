"""Any round of a run, looked at again: its model, its scores, and metrics that were added since."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from alloop.errors import SettingsError, warn
from alloop.loop.labelled import LogReader
from alloop.loop.predictions import predict_rows
from alloop.loop.query import QuerySelector
from alloop.loop.rounds import Rounds
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.store.records import Round
from alloop.store.run import Store
from alloop.validation import plain

_TOLERANCE = 0.01  # another number of threads or another batch moves a confidence by less


class Past:
    def __init__(self, setup: Setup, store: Store, log: LogReader, rounds: Rounds) -> None:
        self._setup = setup
        self._store = store
        self._log = log
        self._rounds = rounds
        self._last_used: tuple[tuple[Round, int], Model] | None = None

    def record(self, number: Any = None) -> Round:
        """The round with this number, or the latest. Raises unless it has a model."""
        records = {record.number: record for record in self._store.rounds()}
        if not records:
            raise SettingsError("There is no model yet. Call run(), or answer the first query.")
        number = plain(number)
        if number is None:
            number = max(records)
        if type(number) is not int or number not in records:
            raise SettingsError(f"There is no round {number!r}. The run has {len(records)}, counted from 0.")
        if records[number].checkpoint is None:
            raise SettingsError(f"Round {number} has no model, since there was no label to train on.")
        return records[number]

    def model(self, record: Round) -> Model:
        """The model as it was kept, or else fitted again on that round's labels."""
        if record.number == self._store.rounds(last=1)[0].number:
            return self._rounds.model(record) or self._rounds.refit(self._rounds.task, record)
        wanted = (record, self._store.revision())
        if self._last_used is None or self._last_used[0] != wanted:
            self._last_used = (wanted, self._earlier_model(record))
        return self._last_used[1]

    def _earlier_model(self, record: Round) -> Model:
        if not self._setup.has_same_model(record.settings):
            raise SettingsError(
                f"Round {record.number} was trained with other model settings than this loop has: "
                f"see loop.settings({record.number})."
            )
        task = self._rounds.task
        if not self._is_regrouped_since(record):  # then classes were only appended
            task = replace(task, classes=task.classes[: _class_count(record)])
        model = self._rounds.recall(task, record)
        if model is not None:
            return model
        model = self._rounds.refit(task, record)
        if self._is_regrouped_since(record):
            warn(
                f"Classes were merged or removed after round {record.number}, so its model was fitted again, on "
                "that round's labels as they read now."
            )
        else:
            self._warn_if_different(model, record)
        return model

    def _is_regrouped_since(self, record: Round) -> bool:
        return record.revision < self._store.class_list().regrouped_at

    def _warn_if_different(self, model: Model, record: Round) -> None:
        """The next query holds what the original model said of its items."""
        number = record.number
        query = [item for item in self._store.asked_since(0) if item.round == number + 1]
        items = [item for item in query if item.prediction is not None]
        if not items:
            return
        [following] = self._store.rounds(last=1, before=number + 2)
        if _class_count(following) != len(model.task.classes):
            return  # with a new class, another model chose that query
        rows = np.array(self._log.rows(item.id for item in items))
        pool = self._log.pool_after(record.last_annotation, number)
        predictions, confidences = predict_rows(self._setup, model, pool, rows)
        then = [_figure(item.prediction, item.confidence) for item in items]
        now = [_figure(*pair) for pair in zip(predictions, confidences, strict=True)]
        if not np.allclose(now, then, rtol=_TOLERANCE, atol=_TOLERANCE):
            warn(
                f"The model of round {number} was not kept, and fitting it again gave another one: the pool, "
                'the code or the machine has changed, or training is not repeatable. Use keep="all" in new runs.'
            )

    def scores(self, record: Round) -> pd.DataFrame:
        """What the strategy makes of the rows that the round had not asked, with that round's model."""
        model = self.model(record)
        pool = self._log.pool_after(record.last_annotation, record.number)
        asked = [item.id for item in self._store.asked_since(0) if item.round <= record.number]
        is_open = np.ones(len(self._setup.dataset), bool)
        is_open[[*pool.answered, *self._log.rows(asked)]] = False
        selector = QuerySelector(self._setup, model.task, pool, model, record.number + 1)
        count = self._setup.size_of_query(record.number + 1)
        rows, scores = selector.rank(np.flatnonzero(is_open), count)
        ids = [self._setup.dataset.ids[row] for row in rows.tolist()]
        return pd.DataFrame({"id": ids, "score": scores})

    def measure_missing(self) -> None:
        """Give every round the user's metrics that are new, or that have a new definition."""
        setup = self._setup
        test = setup.dataset.test
        if not setup.metrics or test is None or self._store.read_only:
            return
        described = {name: setup.description["metrics"][name] for name in setup.metrics}
        for record in self._store.rounds():
            missing = {name: setup.metrics[name] for name in record.unmeasured(described)}
            if not missing or record.checkpoint is None or not setup.has_same_model(record.settings):
                continue
            if self._is_regrouped_since(record):  # its other metrics are of other classes
                continue
            values = setup.own_test_metrics(self.model(record), missing)
            settings = record.settings | {"metrics": record.settings.get("metrics", {}) | described}
            self._store.add_round(replace(record, metrics=record.metrics | values, settings=settings))


def _class_count(record: Round) -> int:
    return len(record.metrics["class_counts"])


def _figure(prediction: Any, confidence: float | None) -> float:
    """One number that changes with the model: its confidence, or else the number that it predicts."""
    if confidence is not None:
        return confidence
    return math.fsum(np.ravel(prediction))
