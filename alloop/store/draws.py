"""The asked items that were drawn at random from all that was unread, as a test of recall needs."""

from collections.abc import Sequence
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.store.run import Store


class Draw(NamedTuple):
    id: Id
    population: int  # the distinct inputs that it was drawn from
    last_annotation: int  # the seq of the run's last one by then


def add(store: Store, draws: Sequence[Draw]) -> None:
    items = store.items()
    pool = store.pool_mark()
    rows = [(items[draw.id].key, pool, draw.population, draw.last_annotation) for draw in draws]
    store.execute_many("INSERT INTO draws VALUES (?, ?, ?, ?)", rows)


def read(store: Store) -> list[Draw]:
    """In the order of drawing. Those from before rows were added, edited or removed say nothing of this pool."""
    with store.state() as state:
        rows = store.execute(
            "SELECT item, population, last_annotation FROM draws WHERE pool = ? ORDER BY rowid",
            store.pool_mark(),
        )
        return [Draw(state.item_ids[key], *rest) for key, *rest in rows if key in state.item_ids]
