"""The next query: of which kind and size it is. It is stored with whatever goes with it."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from alloop.data.dataset import Id
from alloop.loop import recall, reserve
from alloop.loop.desk import stored_views
from alloop.loop.finishing import mode, steps
from alloop.loop.finishing.bound import Promise
from alloop.loop.labelled import LabelledPool, LogReader
from alloop.loop.query import Batch, QuerySelector
from alloop.loop.rounds import Rounds
from alloop.loop.setup import Setup
from alloop.store.records import Query
from alloop.store.run import Store
from alloop.strategies.auto import revision_for


class Planner:
    def __init__(self, setup: Setup, store: Store, log: LogReader, rounds: Rounds) -> None:
        self._setup = setup
        self._store = store
        self._log = log
        self._rounds = rounds

    def room(self, wanted: int, promised: int = 0) -> int:
        """How many of `wanted` more labels the budget allows, once `promised` others are given."""
        if self._store.is_finishing():
            return wanted
        return self._setup.settings.room(self._store.spent() + promised, wanted)

    def add_query(self, for_person: bool, left_over: int = 0, imminent: Sequence[Id] = ()) -> None:
        """The one after the latest round. It is shorter by the items `left_over` from earlier queries."""
        store = self._store
        setup = self._setup
        store.require_writable()
        promise = mode.promise_of(store)
        # Each step of finishing rests on the last, which an undo may just have reopened.
        if promise is not None and store.unanswered():
            return
        if promise is not None or setup.settings.recall is not None:
            reserve.close(store)
        latest = store.latest_round()
        number = 0 if latest is None else latest.number + 1
        model = None if latest is None else self._rounds.model(latest)
        pool = self._pool()
        count = min(pool.rows_left, self.room(max(0, self._wanted(number) - left_over), left_over))
        add = partial(self._add, number, time.perf_counter(), for_person=for_person, promise=promise)
        if promise is not None and model is not None:
            batch = steps.Finisher(setup, store, pool, model, promise, number).next_batch()
            add(batch)
        elif model is not None and recall.wants_draws(store, setup):
            with store.transaction():  # so that nothing else is asked between drawing and storing
                add(recall.draw(setup, store, self._pool(), number, count))
        else:
            task = self._rounds.task if model is None else model.task
            selector = QuerySelector(setup, task, pool, model, number, imminent)
            items = selector.select(count, self._holdout_count(pool, count))
            add(Batch(items))

    def _pool(self) -> LabelledPool:
        return self._log.pool_after(self._store.last_annotation())

    def _wanted(self, number: int) -> int:
        if number > 0:
            return self._setup.size_of_query(number)
        if self._setup.prior is not None:
            return 0
        return max(0, self._setup.settings.initial - self._store.spent())

    def _holdout_count(self, pool: LabelledPool, count: int) -> int:
        """How many of the next `count` items keep the held-out share of all that were asked."""
        due = int(pool.holdout_share * (len(self._store.asked()) + count) + 1e-9)
        return int(np.clip(due - len(pool.drawn), 0, count))

    def _add(
        self, number: int, start: float, batch: Batch, for_person: bool, promise: Promise | None
    ) -> None:
        setup = self._setup
        store = self._store
        revision = revision_for(setup.settings.strategy, setup.task)
        query = Query(number, time.perf_counter() - start, setup.description, revision)
        ids = [item.id for item in batch.items]
        item_views = None
        if for_person:
            item_views = stored_views(store, setup.dataset, ids)
        with store.transaction():
            if mode.promise_of(store) != promise:  # it was begun, changed or called off meanwhile
                return
            store.add_items(setup.dataset.contents(ids), item_views)
            store.add_query(query, batch.items)
            batch.record()
