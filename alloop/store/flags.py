"""Notes that people leave on items for the owner. They are only added, and a later one supersedes."""

import time
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.store.records import Annotator
from alloop.store.run import Store


class Flag(NamedTuple):
    annotator: Annotator
    note: str
    time: float


def put(store: Store, id: Id, annotator: Annotator, note: str | None) -> None:
    """None takes that person's flag away."""
    store.execute(
        "INSERT INTO flags VALUES (?, ?, ?, ?)", store.items()[id].key, annotator, note, time.time()
    )


def standing(store: Store) -> dict[Id, list[Flag]]:
    """The most recently flagged item last."""
    with store.state() as state:
        rows = store.execute(
            "SELECT * FROM flags WHERE rowid IN (SELECT max(rowid) FROM flags GROUP BY item, annotator) "
            "AND note IS NOT NULL ORDER BY rowid"
        )
        found: dict[Id, list[Flag]] = {}
        for key, annotator, note, moment in rows:
            if key in state.item_ids:
                id = state.item_ids[key]
                found[id] = [*found.pop(id, []), Flag(annotator, note, moment)]
        return found
