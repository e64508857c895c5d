"""Hands items to people, so that nobody repeats another's work. It needs no model."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from alloop.data import views
from alloop.data.dataset import Dataset, Id
from alloop.loop.overlap import Overlap
from alloop.loop.settings import USUAL_LEASE
from alloop.store import leases, spares
from alloop.store.leases import Lease, Seat
from alloop.store.records import Asked
from alloop.store.run import Store


def stored_views(store: Store, dataset: Dataset, ids: Sequence[Id]) -> dict[Id, Any] | None:
    """How items look to a person, by which an edited row is recognised. A picture's file is not copied."""
    if store.directory is None or (dataset.origin is not None and views.is_picture(dataset)):
        return None
    return {id: views.view(dataset, id) for id in ids}


def record_items(store: Store, dataset: Dataset, ids: Sequence[Id]) -> None:
    """Make rows of the pool known to the store, so that a person can answer them."""
    new = [id for id in ids if id not in store.items()]
    if new:
        store.add_items(dataset.contents(new), stored_views(store, dataset, new))


class Desk:
    """`waiting` gives the open query's unanswered items. Threads and processes may take from it at once."""

    def __init__(self, store: Store, dataset: Dataset, waiting: Callable[[], list[Asked]]) -> None:
        self._store = store
        self._dataset = dataset
        self._waiting = waiting
        self.overlap = Overlap(store)

    def take(self, seat: Seat, count: int, with_spares: bool = True) -> list[Asked]:
        """What a seat holds, and more up to `count`: second opinions, the open query, and then spares."""
        store = self._store
        store.require_writable()
        with store.transaction():
            self.overlap.catch_up()
            now = time.time()
            every_lease = leases.read(store)
            own = [lease for lease in every_lease if lease.seat == seat]
            holders = self._holders(
                [lease for lease in every_lease if lease.seat != seat and lease.until > now]
            )
            room = self._room(sum(map(len, holders.values())))
            rivals = self._rivals(seat, holders)
            ids = [lease.id for lease in own if self._is_for(seat, lease.id, rivals)][:room]
            self._fill(ids, min(count, room), iter(self.overlap.second_opinions()), seat, holders)
            # Or else whoever works first would spend the whole budget, and nothing would be checked.
            if self._store.budget() is not None:
                room -= len(self.overlap.heard_once().difference(holders, ids))
            self._fill(ids, min(count, room), self._new_items(with_spares), seat, holders)
            if not ids and rivals is not holders:
                self._fill(ids, count, self._new_items(with_spares=False), seat, rivals)
            # Renewing writes to the disk, so it waits until half of the time is gone.
            is_fresh = all(lease.until > now + self.lease_seconds() / 2 for lease in own)
            if ids != [lease.id for lease in own] or not is_fresh:
                leases.grant(store, seat, ids, self.lease_seconds())
            return [store.asked()[id] for id in ids]

    def _rivals(self, seat: Seat, holders: dict[Id, list[Seat]]) -> dict[Id, list[Seat]]:
        """A step of finishing awaits its last item, so there a person may have one that another tab of theirs holds."""
        if not self._store.is_finishing():
            return holders
        return {
            id: [other for other in seats if other.annotator != seat.annotator]
            for id, seats in holders.items()
        }

    def _fill(
        self, ids: list[Id], count: int, offers: Iterator[Id], seat: Seat, holders: dict[Id, list[Seat]]
    ) -> None:
        while len(ids) < count and (id := next(offers, None)) is not None:
            if id not in ids and self._is_for(seat, id, holders):
                ids.append(id)

    def hold(self, seat: Seat, ids: Sequence[Id]) -> list[Id]:
        """Lease these rows in place of what the seat holds. Returns those that are still wanted of it."""
        store = self._store
        store.require_writable()
        with store.transaction():
            self.overlap.catch_up()
            holders = self._holders([lease for lease in leases.live(store) if lease.seat != seat])
            room = self._room(sum(map(len, holders.values())))
            free = [id for id in ids if self._is_for(seat, id, holders)][:room]
            record_items(store, self._dataset, free)
            leases.grant(store, seat, free, self.lease_seconds())
        return free

    def leave(self, seat: Seat) -> None:
        leases.release(self._store, seat)

    def outstanding(self) -> list[Lease]:
        """The leases that have not lapsed, on items that still want an answer."""
        with self._store.state():
            self.overlap.catch_up()
            return [lease for lease in leases.live(self._store) if self.overlap.votes_wanted(lease.id)]

    def awaits_others(self) -> bool:
        """Whether someone who gets no item has to wait for answers that others still owe."""
        with self._store.state():
            return bool(self.outstanding() or (self.overlap.heard_once() and self._room(0)))

    def room(self) -> int | None:
        """The labels that the budget has left once the items that people hold are answered. None without one."""
        if self._store.budget() is None:
            return None
        return self._room(len(self.outstanding()))

    def _holders(self, live: list[Lease]) -> dict[Id, list[Seat]]:
        holders = defaultdict(list)
        for lease in live:
            if self.overlap.votes_wanted(lease.id):
                holders[lease.id].append(lease.seat)
        return dict(holders)

    def _is_for(self, seat: Seat, id: Id, holders: dict[Id, list[Seat]]) -> bool:
        others = holders.get(id, [])
        if self.overlap.has_answered(seat.annotator, id):
            return False
        if any(other.annotator == seat.annotator for other in others):
            return False
        return len(others) < self.overlap.votes_wanted(id)

    def _new_items(self, with_spares: bool) -> Iterator[Id]:
        yield from (item.id for item in self._waiting())
        if with_spares and not self._store.is_finishing():
            yield from self._asked_spares()

    def _asked_spares(self) -> Iterator[Id]:
        store = self._store
        for item in spares.drain(store):
            # A held-out item that has a label already measures the model at no cost.
            is_wanted = item.holdout or item.id not in store.answers()
            if is_wanted and item.id not in store.asked():
                record_items(store, self._dataset, [item.id])
                store.add_asked([item])
                yield item.id

    def _room(self, held_by_others: int) -> int:
        budget = self._store.budget()
        if budget is None:
            return len(self._dataset)
        return max(0, budget - self._store.spent() - held_by_others)

    def lease_seconds(self) -> float:
        return self._store.get("settings").get("lease", USUAL_LEASE)
