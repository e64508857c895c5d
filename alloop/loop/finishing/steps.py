"""The queries of a run that is being finished: doubtful rows, which also train; the audit; and then the rest."""

from functools import partial

import numpy as np

from alloop.errors import SettingsError
from alloop.loop.finishing import audit as audits
from alloop.loop.finishing.audit import Audit, Terms
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.forecast import Forecast
from alloop.loop.finishing.outlook import Outlook
from alloop.loop.labelled import LabelledPool
from alloop.loop.query import Batch, QuerySelector, unasked_inputs
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.seeds import stream
from alloop.store import spares
from alloop.store.records import Asked
from alloop.store.run import Store
from alloop.tasks.base import Task, Trait

_GROWTH = 0.25  # of the labels, from one training to the next
_LEAST_STEP = 0.01  # of the pool
_MOST_CHECKS = 30  # in one query
_WORTH_TRAINING = 0.2  # doubtful rows for each audited one
_WORTH_A_SECOND_AUDIT = 4  # rows left to people for each audited one


def require_classes(task: Task) -> None:
    if Trait.CLASSES not in task.traits:
        raise SettingsError(
            f"Finishing bounds the share of wrong classes, so it does not apply to {task.name}."
        )


def begin(store: Store, promise: Promise) -> None:
    """From now on the run asks what this promise needs, whatever its budget and its stopping rules."""
    require_classes(store.task())
    store.require_writable()
    with store.transaction():
        if promise_of(store) != promise:
            store.set_finishing(dict(promise))
            spares.clear(store)


def end(store: Store) -> None:
    """Back to the budget and the stopping rules. An audit stands, and is taken up by the next `begin`."""
    if store.finishing() is not None and not store.read_only:
        store.set_finishing(None)


def promise_of(store: Store) -> Promise | None:
    stored = store.finishing()
    return None if stored is None else Promise.of(stored)


def latest_promise(store: Store, **given: float | None) -> Promise:
    """What is given, and otherwise what the run was last finished to."""
    stored = store.finishing() or audits.last_promise(store)
    return Promise.of(stored | {name: value for name, value in given.items() if value is not None})


def is_kept(store: Store, promise: Promise) -> bool:
    """Whether nothing more is to be asked for it."""
    if len(store.answers()) == len(store.pool_digests()):
        return True
    audit = Audit.for_promise(store, promise)
    return audit is not None and audit.is_complete


def stage(store: Store) -> str:
    """Where a run that is being finished stands, in a sentence."""
    promise = latest_promise(store)
    audit = Audit.for_promise(store, promise)
    aim = f"The aim is {promise}."
    if audit is None or audit.terms.is_abandoned:
        return f"{aim} Step 1 of 3: the model learns from the rows that it doubts."
    if audit.unanswered:
        left = f"{len(audit.unanswered):,} of {audit.terms.size:,} left"
        return f"{aim} Step 2 of 3: an audit of random rows, with {left}."
    return f"{aim} Step 3 of 3: the rows that the audit does not cover, with {len(audit.rest()):,} left."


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
        self._promise = promise if self._audit is None else self._audit.terms.promise

    def forecast(self) -> Forecast:
        """Items that are still open are counted in."""
        waiting = len(self._store.unanswered())
        audit = self._audit
        if audit is not None and not audit.terms.is_abandoned and not audit.unanswered:
            left = len(audit.rest())
            return Forecast(left, left, left, 0)
        if audit is not None and not audit.terms.is_abandoned:
            return _during(audit)
        ahead = self._outlook().plan.forecast
        return Forecast(waiting + ahead.labels, waiting + ahead.low, waiting + ahead.high, ahead.audit)

    def next_batch(self) -> Batch:
        audit = self._audit
        if audit is not None and self._has_failed(audit):
            audit.abandon()
        elif audit is not None and not audit.terms.is_abandoned:
            return Batch(self._selector().suggested(audit.rest()))
        outlook = self._outlook()
        plan = outlook.plan
        size = self._setup.size_of_query(self._number)
        if plan.doubtful <= max(size, _WORTH_TRAINING * plan.forecast.audit):
            return self._draw_audit(outlook)
        step = max(size, _GROWTH * len(self._pool.labels), _LEAST_STEP * len(self._setup.dataset))
        items = self._training_items(outlook, round(min(step, max(size, plan.doubtful / 2))))
        return Batch(items) if items else self._draw_audit(outlook)

    def _training_items(self, outlook: Outlook, count: int) -> list[Asked]:
        """Rows that people would have to label anyway, and some random ones that correct the forecast."""
        selector = self._selector()
        checks = min(count // 3, _MOST_CHECKS)
        picks = selector.select_among(outlook.rows[-outlook.plan.doubtful :], count - checks)
        used = self._pool.used.copy()
        used[[self._setup.dataset.row(item.id) for item in picks]] = True
        is_candidate = np.isin(outlook.rows, unasked_inputs(self._setup.dataset.inputs.digests, ~used, used))
        # Drawn in proportion to their chance of being wrong, which says most of the number of mistakes.
        chances = outlook.chances_of_mistake()[is_candidate]
        waits = (
            stream(self._setup.settings.seed, self._number, "checks").exponential(size=len(chances)) / chances
        )
        return picks + selector.suggested(outlook.rows[is_candidate][np.argsort(waits)[:checks]])

    def _has_failed(self, audit: Audit) -> bool:
        """Whether it leaves so much to people that more training and a second audit should cost less."""
        terms = audit.terms
        if terms.is_second or terms.is_abandoned or terms.round != self._number - 1:
            return False
        return len(audit.rest()) > _WORTH_A_SECOND_AUDIT * terms.size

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
        return Batch(items, partial(audits.record, self._store, terms, outlook.ranking))

    def _outlook(self) -> Outlook:
        return Outlook(self._setup, self._store, self._pool, self._model, self._promise, self._audit)

    def _selector(self) -> QuerySelector:
        return QuerySelector(self._setup, self._model.task, self._pool, self._model, self._number)


def _during(audit: Audit) -> Forecast:
    """What was forecast as it was drawn, less what has been answered. Its answers so far are not looked at."""
    answered = audit.terms.size - len(audit.unanswered)
    low, typical, high = (count - answered for count in audit.terms.forecast)
    return Forecast(typical, low, high, len(audit.unanswered))
