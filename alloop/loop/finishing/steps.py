"""The queries of a run that is being finished: doubtful rows, which also train; the audit; and then the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np

from alloop.loop.finishing import audit as audits
from alloop.loop.finishing import mode
from alloop.loop.finishing.audit import Audit, Terms
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.forecast import Forecast
from alloop.loop.finishing.outlook import Outlook
from alloop.loop.labelled import LabelledPool
from alloop.loop.query import Batch, QuerySelector, unasked_inputs
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.seeds import stream
from alloop.store.records import Asked
from alloop.store.run import Store

# Chosen on HWU64, CLINC150, ATIS, digits and phoneme.
_GROWTH = 0.2  # of the labels, from one training to the next
_LEAST_STEP = 0.01  # of the pool
_MOST_CHECKS = 25  # in one query
_WORTH_TRAINING = 0.2  # doubtful rows for each audited one


class Finisher:
    """For the query `number`, once every earlier item is answered and `model` has seen the answers."""

    def __init__(
        self, setup: Setup, store: Store, pool: LabelledPool, model: Model, promise: Promise, number: int
    ) -> None:
        self._setup = setup
        self._store = store
        self._pool = pool
        self._model = model
        self._number = number
        self._audit = Audit.for_promise(store, promise)
        self._promise = promise

    def forecast(self) -> Forecast:
        """Items that are still open are counted in."""
        audit = self._audit
        if audit is None or audit.has_failed:
            waiting = len(self._store.unanswered())
            ahead = self._outlook().plan.forecast
            return Forecast(waiting + ahead.labels, waiting + ahead.low, waiting + ahead.high, ahead.audit)
        if audit.unanswered:
            return _during(audit)
        left = len(audit.rest())
        return Forecast(left, left, left, 0)

    def next_batch(self) -> Batch:
        audit = self._audit
        if audit is None:
            return self._before_audit()
        if audit.has_failed:
            audit.settle(is_abandoned=True)
            return self._before_audit()
        if audit.unanswered:  # they were withdrawn when finishing was called off
            items = [Asked(id, self._number) for id in audit.unanswered]
            return self._batch(items, 2, _during(audit).labels)
        items = self._selector().suggested(audit.rest())
        return self._batch(items, 3, len(items), partial(audit.settle, is_abandoned=False))

    def _batch(
        self, items: list[Asked], step: int, left: int, record: Callable[[], None] = lambda: None
    ) -> Batch:
        """About `left` labels are still to come, these included."""

        def record_all() -> None:
            record()
            mode.note_query(self._store, self._number, step, max(0, left - len(items)))

        return Batch(items, record_all)

    def _before_audit(self) -> Batch:
        outlook = self._outlook()
        plan = outlook.plan
        size = self._setup.size_of_query(self._number)
        if plan.doubtful <= max(size, _WORTH_TRAINING * plan.forecast.audit):
            return self._draw_audit(outlook)
        step = max(size, _GROWTH * len(self._pool.labels), _LEAST_STEP * len(self._setup.dataset))
        items = self._training_items(outlook, round(min(step, max(size, plan.doubtful / 2))))
        return self._batch(items, 1, plan.forecast.labels) if items else self._draw_audit(outlook)

    def _training_items(self, outlook: Outlook, count: int) -> list[Asked]:
        """The strategy's picks, and some random rows that correct the forecast."""
        selector = self._selector()
        checks = min(count // 4, _MOST_CHECKS)
        candidates = outlook.rows
        if not selector.seeks_doubt:  # so it gets only the rows that people would have to label anyway
            candidates = candidates[-(count - checks) :]
        picks = selector.select_among(candidates, count - checks)
        used = self._pool.used.copy()
        used[[self._setup.dataset.row(item.id) for item in picks]] = True
        is_candidate = np.isin(outlook.rows, unasked_inputs(self._setup.dataset.inputs.digests, ~used, used))
        # Drawn in proportion to their chance of being wrong, which says most of the number of mistakes.
        chances = outlook.chances_of_mistake()[is_candidate]
        rng = stream(self._setup.settings.seed, self._number, "checks")
        waits = rng.exponential(size=len(chances)) / chances
        return picks + selector.suggested(outlook.rows[is_candidate][np.argsort(waits)[:checks]])

    def _draw_audit(self, outlook: Outlook) -> Batch:
        plan = outlook.plan
        terms = Terms(
            self._promise.max_error,
            self._promise.confidence,
            outlook.risk,
            is_second=self._audit is not None,
            population=len(outlook.rows),
            size=plan.forecast.audit,
            tolerated=plan.tolerated,
            round=self._number,
            basis=audits.basis(self._store),
            forecast=(plan.forecast.low, plan.forecast.labels, plan.forecast.high),
        )
        rng = stream(self._setup.settings.seed, self._number, "audit")
        rows = rng.permutation(np.sort(outlook.rows))[: terms.size]
        # With no suggestion that could sway the answer.
        items = [Asked(self._setup.dataset.ids[row], self._number) for row in rows.tolist()]
        record = partial(audits.record, self._store, terms, outlook.ranking, [item.id for item in items])
        return self._batch(items, 2, plan.forecast.labels, record)

    def _outlook(self) -> Outlook:
        return Outlook(self._setup, self._store, self._pool, self._model, self._promise, self._audit)

    def _selector(self) -> QuerySelector:
        return QuerySelector(self._setup, self._model.task, self._pool, self._model, self._number)


def _during(audit: Audit) -> Forecast:
    """What was forecast as it was drawn, less what has been answered. Its answers so far are not looked at."""
    answered = audit.terms.size - len(audit.unanswered)
    low, typical, high = (count - answered for count in audit.terms.forecast)
    return Forecast(typical, low, high, len(audit.unanswered))
