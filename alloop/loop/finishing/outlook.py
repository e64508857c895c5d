"""What the latest model makes of the unlabelled rows, and how far that can be believed."""

from functools import cached_property

import numpy as np

from alloop.data.dataset import Id
from alloop.loop.copies import distinct_labels
from alloop.loop.finishing import forecast
from alloop.loop.finishing.audit import Audit, Ranking
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.forecast import Evidence, Plan
from alloop.loop.labelled import LabelledPool
from alloop.loop.out_of_sample import cross_validate
from alloop.loop.predictions import predict_rows
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.seeds import stream
from alloop.store.records import Asked
from alloop.store.run import Store
from alloop.tasks.base import Label

# Of the risk. The rest is for a second audit, should the first show that the forecast was far out.
_FIRST_AUDITS_SHARE = 0.9
_LEAST_EVIDENCE = 50  # predictions, below which cross-validation adds some
_LEAST_RECENT = 100
_MOST_RECENT = 1000
_PICKS_WORTH = 50  # random rows
_DECAY = 0.6  # of an earlier model's evidence, with each round
_FOLDS = 3


class Outlook:
    """`abandoned` is the audit that this promise has had, if any."""

    def __init__(
        self,
        setup: Setup,
        store: Store,
        pool: LabelledPool,
        model: Model,
        promise: Promise,
        abandoned: Audit | None,
    ) -> None:
        self._setup = setup
        self._store = store
        self._pool = pool
        self._model = model
        self._abandoned = abandoned
        self._digests = setup.dataset.inputs.digests
        self._allowed = promise.allowed(len(setup.dataset))
        share = _FIRST_AUDITS_SHARE if abandoned is None else 1 - _FIRST_AUDITS_SHARE
        self.risk = share * (1 - promise.confidence)

    @cached_property
    def ranking(self) -> Ranking:
        """An input that a person has labelled in another row has that label, and comes first."""
        rows = self._open_rows
        contents, firsts = np.unique(self._digests[rows], return_index=True)
        labels, confidences = predict_rows(self._setup, self._model, self._pool, rows[firsts])
        sureness = _as_numbers(confidences)
        copied = self._labels_by_content()
        for place in np.flatnonzero(np.isin(contents, np.fromiter(copied, np.uint64, len(copied)))).tolist():
            labels[place] = copied[int(contents[place])]
            sureness[place] = 1.0
        ties = stream(self._setup.settings.seed, "finishing").random(len(contents))
        order = np.lexsort((ties, -sureness))
        return Ranking(contents[order], [labels[place] for place in order.tolist()], sureness[order])

    @cached_property
    def rows(self) -> np.ndarray:
        """The unlabelled ones, in the ranking's order."""
        rows = self._open_rows
        return rows[np.argsort(self.ranking.places(self._digests[rows]), kind="stable")]

    @cached_property
    def plan(self) -> Plan:
        return forecast.plan(self._confidences, self._lines, self._allowed, self.risk)

    def chances_of_mistake(self) -> np.ndarray:
        """For each of `rows`."""
        return forecast.chances_of_mistake(self._confidences, self._lines.mean(0))

    @cached_property
    def _confidences(self) -> np.ndarray:
        return self.ranking.confidences[self.ranking.places(self._digests[self.rows])]

    @cached_property
    def _open_rows(self) -> np.ndarray:
        return np.flatnonzero(~self._pool.used)

    def _labels_by_content(self) -> dict[int, Label]:
        """But for inputs whose rows were labelled differently."""
        found = distinct_labels((int(self._digests[row]), label) for row, label in self._pool.labels.items())
        return {content: labels[0] for content, labels in found.items() if len(labels) == 1}

    @cached_property
    def _lines(self) -> np.ndarray:
        labels = self._store.labels()
        items = [
            item for item in self._store.asked_since(0) if item.prediction is not None and item.id in labels
        ]
        picks = [item for item in items if item.score is not None]
        picks = picks[-int(np.clip(len(labels) // 2, _LEAST_RECENT, _MOST_RECENT)) :]
        evidence = [
            self._random_items([item for item in items if item.score is None], labels),
            self._held_out(),
            _discounted(_as_asked(picks, labels)),
        ]
        if self._abandoned is not None:
            places, is_mistake = self._abandoned.verdicts
            weights = np.full(len(places), self._recency(self._abandoned.terms.round))
            evidence.append(Evidence(self._abandoned.ranking.confidences[places], is_mistake, weights))
        if sum(len(part.weights) for part in evidence) < _LEAST_EVIDENCE:
            evidence.append(_discounted(self._cross_validated()))
        return forecast.plausible_lines(evidence)

    def _recency(self, number: int) -> float:
        return _DECAY ** (self._store.last_query() - number)

    def _random_items(self, items: list[Asked], labels: dict[Id, Label]) -> Evidence:
        weights = np.array([self._recency(item.round) for item in items], float)
        return _as_asked(items, labels)._replace(weights=weights)

    def _held_out(self) -> Evidence:
        rows = np.setdiff1d(np.fromiter(self._pool.labels, int), self._pool.training_rows)
        predictions, confidences = predict_rows(self._setup, self._model, self._pool, rows)
        return _judged(predictions, confidences, [self._pool.labels[row] for row in rows.tolist()])

    def _cross_validated(self) -> Evidence:
        task = self._model.task
        rows, outputs = cross_validate(self._setup, task, self._pool.training_set(task), _FOLDS)
        labels = [self._pool.labels[row] for row in rows.tolist()]
        return _judged(task.decode(task.predict(outputs)), task.confidences(outputs), labels)


def _as_asked(items: list[Asked], labels: dict[Id, Label]) -> Evidence:
    """What the model of the time said of them."""
    predictions = [item.prediction for item in items]
    return _judged(predictions, [item.confidence for item in items], [labels[item.id] for item in items])


def _judged(predictions: list[Label], confidences: list[float | None], labels: list[Label]) -> Evidence:
    is_wrong = [prediction != label for prediction, label in zip(predictions, labels, strict=True)]
    return Evidence(_as_numbers(confidences), np.array(is_wrong, bool), np.ones(len(labels)))


def _as_numbers(confidences: list[float | None]) -> np.ndarray:
    """A model that gives none is as sure of one row as of another. The bound holds for any order."""
    return np.nan_to_num(np.array(confidences, np.float32), nan=0.5)


def _discounted(evidence: Evidence) -> Evidence:
    """A strategy picks rows that are harder than their confidence shows, so any number of them counts little."""
    return evidence._replace(weights=evidence.weights * min(1, _PICKS_WORTH / max(1, len(evidence.weights))))
