"""The items that are asked once the open query has run out, so that nobody waits for the next one."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from alloop.data.dataset import Id
from alloop.store.records import Asked
from alloop.store.run import Store

_ABOUT = "spares"


def replace(store: Store, items: Sequence[Asked], about: dict[str, Any]) -> None:
    """`about` says what they were chosen from."""
    rows = _rows(store, items)  # before the transaction, for which people's answers wait
    with store.transaction():
        store.execute("DELETE FROM spares")
        store.execute_many("INSERT INTO spares VALUES (?, ?, ?, ?, ?)", rows)
        store.put(_ABOUT, about)


def extend(store: Store, items: Sequence[Asked], changes: dict[str, Any]) -> None:
    """Put these after the others, and make these `changes` to what `about` says."""
    with store.transaction():
        store.execute_many("INSERT INTO spares VALUES (?, ?, ?, ?, ?)", _rows(store, items))
        store.put(_ABOUT, about(store) | changes)


def _rows(store: Store, items: Sequence[Asked]) -> list[tuple[Any, ...]]:
    return [
        (json.dumps(item.id), item.score, _prediction(store, item), item.confidence, item.holdout)
        for item in items
    ]


def _prediction(store: Store, item: Asked) -> str:
    if item.prediction is None:
        return "null"
    return store.format_label(item.prediction)


def clear(store: Store) -> None:
    replace(store, [], {})


def about(store: Store) -> dict[str, Any]:
    return store.get(_ABOUT, {})


def count(store: Store) -> int:
    return store.value("SELECT count(*) FROM spares")


def ids(store: Store) -> list[Id]:
    """In the order of asking."""
    with store.decoding("a spare item"):
        return [json.loads(id) for (id,) in store.execute("SELECT id FROM spares ORDER BY rowid")]


def drain(store: Store) -> Iterator[Asked]:
    """Each in turn, as an item of the latest query. It is removed as it is given: hold a transaction."""
    number = store.last_query()
    while rows := store.execute("SELECT rowid, * FROM spares ORDER BY rowid LIMIT 1"):
        [(position, id, score, prediction, confidence, holdout)] = rows
        store.execute("DELETE FROM spares WHERE rowid = ?", position)
        with store.decoding("a spare item"):
            item = Asked(
                json.loads(id), number, score, store.parse_label(prediction), confidence, bool(holdout)
            )
        yield item
