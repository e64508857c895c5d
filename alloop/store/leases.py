"""Who has which item before them. Unlike the log, leases are changed and deleted."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.store.records import Annotator
from alloop.store.run import Store


class Seat(NamedTuple):
    """Where a person works. Several people may share the owner's link, each in a tab of their own."""

    annotator: Annotator = None
    tab: str = ""


class Lease(NamedTuple):
    id: Id
    seat: Seat
    until: float


def read(store: Store) -> list[Lease]:
    """In the order of handing out, lapsed ones included."""
    with store.state() as state:
        rows = store.execute("SELECT item, annotator, tab, until FROM leases ORDER BY rowid")
        return [
            Lease(state.item_ids[key], Seat(annotator, tab), until)
            for key, annotator, tab, until in rows
            if key in state.item_ids
        ]


def live(store: Store) -> list[Lease]:
    now = time.time()
    return [lease for lease in read(store) if lease.until > now]


def held_by(store: Store, seat: Seat) -> list[Id]:
    return [lease.id for lease in read(store) if lease.seat == seat]


def grant(store: Store, seat: Seat, ids: Iterable[Id], seconds: float) -> None:
    """These become all that the seat holds. Whoever let a lease on one of them lapse has lost it."""
    now = time.time()
    with store.transaction():
        keys = [store.items()[id].key for id in ids]
        release(store, seat)
        store.execute_many("DELETE FROM leases WHERE item = ? AND until <= ?", [(key, now) for key in keys])
        store.execute_many(
            "INSERT INTO leases VALUES (?, ?, ?, ?)", [(key, *seat, now + seconds) for key in keys]
        )


def release(store: Store, seat: Seat) -> None:
    store.execute("DELETE FROM leases WHERE annotator IS ? AND tab = ?", *seat)


def release_all(store: Store, annotator: Annotator) -> None:
    store.execute("DELETE FROM leases WHERE annotator IS ?", annotator)


def fulfil(store: Store, annotator: Annotator, ids: Iterable[Id]) -> None:
    """End a person's leases on what they have answered, and any lapsed ones on those items."""
    now = time.time()
    items = store.items()
    rows = [(items[id].key, annotator, now) for id in ids]
    store.execute_many("DELETE FROM leases WHERE item = ? AND (annotator IS ? OR until <= ?)", rows)
