"""Keeps a team in items. It trains as answers add up, without waiting for a query's last one."""

import itertools
from typing import Any

from alloop.loop.desk import Desk
from alloop.loop.query import QuerySelector
from alloop.loop.run import Run
from alloop.loop.stopping import stop_reason
from alloop.store import spares
from alloop.store.leases import Seat
from alloop.store.records import Asked

_FEWEST_SPARES = 4  # queries' worth
_MOST_SPARES = 1000


class Supply:
    """As with Run, hold the directory around whatever trains or selects."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._store = run.store
        self.desk = Desk(run.store, run.dataset, run.waiting)

    def ask(self, seat: Seat) -> list[Asked] | None:
        """What the seat holds, or else a query's worth. Empty while others hold the rest; None when finished."""
        items = self.desk.take(seat, 0)
        if items:
            return items
        self.refresh()
        items = self.desk.take(seat, self._size(), with_spares=False)
        if len(items) < self._size():
            if self.lacks_spares():
                self.add_spares()
            items = self.desk.take(seat, self._size())
        if items or self.desk.outstanding():
            return items
        return None

    def is_due(self) -> bool:
        """Whether `refresh` has something to do."""
        if self._wants_training():
            return True
        if not self._lacks_query():
            return False
        reason = self._stop_reason()
        return reason is None or (not self._run.waiting() and self._store.get("stopped") != reason)

    def refresh(self) -> None:
        """Train if enough answers have come, and fill the open query up from that model."""
        run = self._run
        with run.saving_model():
            while self.is_due():
                if self._wants_training():
                    run.train_if_due()
                if self._lacks_query():
                    self._add_query_or_stop()
                if run.waiting():  # else the query was empty, as where the data came with enough labels
                    return

    def _add_query_or_stop(self) -> None:
        run = self._run
        run.renew_estimate()
        reason = self._stop_reason()
        if reason is None:
            held = {lease.id for lease in self.desk.outstanding()}
            run.add_query(for_person=True, left_over=sum(item.id not in held for item in run.waiting()))
            return
        spares.clear(self._store)
        if not run.waiting():
            self._store.put("stopped", reason)

    def _size(self) -> int:
        """Of the latest query."""
        number = self._store.last_query()
        if number < 1:
            return self._run.settings.initial
        return self._run.settings.size_of_query(number)

    def _lacks_query(self) -> bool:
        latest = self._store.latest_round()
        return self._store.last_query() == (latest.number if latest else -1)

    def _stop_reason(self) -> str | None:
        run = self._run
        if self._store.latest_round() is None:
            return None
        return stop_reason(run.settings, run.task, self._store, self._rows_left())

    def _rows_left(self) -> int:
        with self._store.state() as state:
            return len(self._run.dataset) - len(state.asked.keys() | state.answers.keys())

    def _wants_training(self) -> bool:
        run = self._run
        if not run.is_training_due():
            return False
        latest = self._store.latest_round()
        if latest is not None and not run.is_current(latest):
            return True
        if self._has_answers_since(latest.last_annotation if latest else 0, self._size()):
            return True
        return not run.waiting() and not self.desk.outstanding()

    def _has_answers_since(self, last_annotation: int, count: int) -> bool:
        with self._store.state() as state:
            newest = list(itertools.islice(reversed(state.answers.values()), count))
        return len(newest) == count and newest[-1].seq > last_annotation

    # Spares

    def lacks_spares(self) -> bool:
        """Whether they are from an older model or nearly used up, and more could be asked."""
        run = self._run
        waiting = len(run.waiting())
        if self._lacks_query() or run.settings.room(self._store.spent(), waiting + 1) <= waiting:
            return False
        about = spares.about(self._store)
        if about.get("basis") != self._basis():
            return True
        return not about["are_all"] and spares.count(self._store) < self._size()

    def add_spares(self, random_count: int = 0) -> None:
        """Choose them by the latest model. `random_count` random ones follow, for when training takes long."""
        run = self._run
        basis = self._basis()
        pool = run.pool()
        count = self._spare_count()
        pending = [run.dataset.row(item.id) for item in self._store.unanswered() if not item.holdout]
        model = run.model()
        task = run.task if model is None else model.task
        selector = QuerySelector(run.setup, task, pool, model, self._store.last_query())
        items = selector.spares(pending, count, random_count)
        spares.replace(self._store, items, {"basis": basis, "are_all": len(items) < count + random_count})

    def _spare_count(self) -> int:
        """Twice what the team took while the last model was made."""
        number = self._store.last_query()
        with self._store.state() as state:
            recent = itertools.islice(reversed(state.asked.values()), _MOST_SPARES)
            taken = sum(item.round == number - 1 for item in recent)
        wanted = max(_FEWEST_SPARES * self._size(), 2 * taken)
        return max(self._size(), min(_MOST_SPARES, wanted))

    def _basis(self) -> list[Any]:
        return [self._store.last_query(), self._run.setup.strategy_description]
