"""Notes that people leave on items for the owner. They are only added, and a later one supersedes."""

import time
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.store.records import Annotator
from alloop.store.run import Store

MAX_NOTE = 1000  # characters


class Flag(NamedTuple):
    annotator: Annotator
    note: str
    time: float


def put(store: Store, id: Id, annotator: Annotator, note: str | None) -> None:
    """None takes that person's flag away. The same note again changes nothing."""
    if note is not None and len(note) > MAX_NOTE:
        raise DataError(f"A note may have {MAX_NOTE:,} characters, and this has {len(note):,}. Shorten it.")
    with store.transaction():
        key = store.items()[id].key
        last = "SELECT note FROM flags WHERE item = ? AND annotator IS ? ORDER BY rowid DESC LIMIT 1"
        if note != store.value(last, key, annotator):
            store.execute("INSERT INTO flags VALUES (?, ?, ?, ?)", key, annotator, note, time.time())


def seen_by(flags: list[Flag], viewer: Annotator) -> list[Flag]:
    """The owner sees all, and an annotator their own."""
    return [flag for flag in flags if viewer in (None, flag.annotator)]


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
