"""Keeps a team in items. It trains as answers add up, without waiting for a query's last one."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alloop.data.dataset import Id
from alloop.loop.desk import Desk
from alloop.loop.query import QuerySelector
from alloop.loop.run import Run
from alloop.store import spares
from alloop.store.leases import Seat
from alloop.store.records import Asked

_FEWEST_SPARES = 4  # queries' worth
_FIRST_SPARES = 16  # before the team's pace is known
_MOST_SPARES = 1000
_RANDOM_SPARES = 500  # asked last, if training is slow or failing
_LOW = 200  # spares, below which more random ones are added


class Supply:
    """As with Run, hold the directory around whatever trains or selects."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.store = run.store
        self.desk = Desk(run.store, run.dataset, run.waiting)
        self._stop_grounds: Any = None
        self._stop: str | None = None
        self._answered_during: dict[str, int] = {}  # the last step of each kind

    def ask(self, seat: Seat) -> list[Asked] | None:
        """What the seat holds, or else a query's worth. Empty while others hold the rest; None when finished."""
        items = self.desk.take(seat, 0)
        if items:
            return items
        self.refresh()
        items = self.desk.take(seat, self._size(), with_spares=False)
        if len(items) < self._size():
            if self._lacks_spares():
                self._choose_spares(random_count=0)
            items = self.desk.take(seat, self._size())
        if items or self.desk.awaits_others():
            return items
        return None

    # For people who label while it trains

    def begin(self) -> None:
        """Do what takes no trained model, so that there are items at once."""
        if self.store.last_query() < 0:
            self._run.planner.add_query(for_person=True)
        if self._stop_reason() is not None:
            spares.clear(self.store)
        elif self.store.latest_round() is None and self._lacks_spares():
            self._choose_spares(_RANDOM_SPARES)
        self.keep_in_stock()

    def has_work(self) -> bool:
        """Whether `work` has something to do."""
        return self.is_due() or self._lacks_spares()

    def work(self) -> None:
        """One round, with its query and its spares. People may answer meanwhile."""
        self.refresh()
        if self._lacks_spares():
            self._choose_spares(_RANDOM_SPARES)

    def keep_in_stock(self) -> None:
        """Add random spares if few are left. That takes no model, so it goes on whatever befalls training."""
        if not self._runs_low():
            return
        run = self._run
        digests = run.dataset.inputs.digests
        selector = QuerySelector(run.setup, run.task, run.pool(), None, self.store.last_query())
        items = selector.spares(0, _RANDOM_SPARES)
        with self.store.transaction():
            if not self._runs_low():
                return
            present = {digests[run.dataset.row(id)] for id in spares.ids(self.store)}
            new = [item for item in items if digests[run.dataset.row(item.id)] not in present]
            spares.extend(self.store, new, {"are_all": len(items) < _RANDOM_SPARES})

    def _runs_low(self) -> bool:
        if spares.count(self.store) >= _LOW or spares.about(self.store).get("are_all"):
            return False
        return self._has_room() and self._stop_reason() is None

    # Rounds

    def is_due(self) -> bool:
        """Whether `refresh` has something to do."""
        if self._wants_training():
            return True
        if not self._lacks_query():
            return False
        reason = self._stop_reason()
        return reason is None or (not self._run.waiting() and self.store.get("stopped") != reason)

    def refresh(self) -> None:
        """Train if enough answers have come, and fill the open query up from that model."""
        run = self._run
        with run.saving_model():
            while self.is_due():
                if self._wants_training():
                    with self._counting("training"):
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
            with self._counting("query"):
                run.planner.add_query(
                    for_person=True, left_over=self._left_over(), imminent=self._imminent("query")
                )
            return
        with self.store.transaction():
            spares.clear(self.store)
            if not run.waiting():
                self.store.put("stopped", reason)

    def _left_over(self) -> int:
        """The items that are asked, and that nobody holds yet."""
        held = {lease.id for lease in self.desk.outstanding()}
        return sum(item.id not in held for item in self._run.waiting())

    @contextmanager
    def _counting(self, step: str) -> Iterator[None]:
        before = len(self.store.answers())
        yield
        self._answered_during[step] = len(self.store.answers()) - before

    def _imminent(self, step: str) -> list[Id]:
        """The spares that will go out during a selection, at last time's pace. New picks would repeat them."""
        answers = self._answered_during.get(step, self._answered_during.get("training", 0))
        return spares.ids(self.store)[: max(0, answers - self._left_over())]

    def _size(self) -> int:
        """Of the latest query."""
        return self._run.setup.size_of_query(self.store.last_query())

    def _lacks_query(self) -> bool:
        latest = self.store.latest_round()
        if self._awaits_step() or (self.store.is_finishing() and self._run.is_training_due()):
            return False
        return self.store.last_query() == (latest.number if latest else -1)

    def _awaits_step(self) -> bool:
        """Each step of finishing rests on an answer to every item of the one before."""
        return self.store.is_finishing() and bool(self._run.waiting())

    def _stop_reason(self) -> str | None:
        """Remembered, since a plateau is judged on every round."""
        run = self._run
        with self.store.state() as state:
            latest = self.store.latest_round()
            rows_left = len(run.dataset) - len(state.answers) - len(state.unanswered)
            grounds: tuple[Any, ...] = (latest, run.planner.room(1), rows_left > 0)
            if self.store.is_finishing():
                grounds = (self.store.finishing(), state.last_annotation, self.store.revision())
            if latest is None or self._awaits_step():
                return None
            if grounds != self._stop_grounds:
                self._stop = run.stop_reason(rows_left)
                self._stop_grounds = grounds
            return self._stop

    def _wants_training(self) -> bool:
        run = self._run
        if not run.is_training_due() or self._awaits_step():
            return False
        latest = self.store.latest_round()
        if latest is not None and not run.is_current(latest):
            return True
        if self._has_answers_since(latest.last_annotation if latest else 0, self._size()):
            return True
        return not run.waiting() and not self.desk.outstanding()

    def _has_answers_since(self, last_annotation: int, count: int) -> bool:
        with self.store.state() as state:
            newest = list(itertools.islice(reversed(state.answers.values()), count))
        return len(newest) == count and newest[-1].seq > last_annotation

    # Spares

    def _has_room(self) -> bool:
        """Whether the budget allows more than is asked already. Finishing asks only what it needs."""
        waiting = len(self._run.waiting())
        return not self.store.is_finishing() and self._run.planner.room(waiting + 1) > waiting

    def _lacks_spares(self) -> bool:
        """Whether they are from an older model or nearly used up, and more could be asked."""
        if self._lacks_query() or not self._has_room() or self._stop_reason() is not None:
            return False
        about = spares.about(self.store)
        if about.get("basis") != self._basis():
            return True
        return not about["are_all"] and spares.count(self.store) < self._size()

    def _choose_spares(self, random_count: int) -> None:
        """By the latest model. `random_count` random ones follow."""
        run = self._run
        basis = self._basis()
        count = self._spare_count()
        with run.saving_model():
            model = run.model()
        task = run.task if model is None else model.task
        imminent = self._imminent("spares")
        with self._counting("spares"):
            selector = QuerySelector(run.setup, task, run.pool(), model, self.store.last_query(), imminent)
            items = selector.spares(count, random_count)
        spares.replace(self.store, items, {"basis": basis, "are_all": len(items) < count + random_count})

    def _spare_count(self) -> int:
        """Twice what the team took while the last model was made."""
        number = self.store.last_query()
        with self.store.state() as state:
            recent = itertools.islice(reversed(state.asked.values()), _MOST_SPARES)
            taken = sum(item.round == number - 1 for item in recent)
        fewest = _FEWEST_SPARES if number else _FIRST_SPARES
        wanted = max(fewest * self._size(), 2 * taken)
        return max(self._size(), min(_MOST_SPARES, wanted))

    def _basis(self) -> list[Any]:
        return [self.store.last_query(), self._run.setup.strategy_description]
