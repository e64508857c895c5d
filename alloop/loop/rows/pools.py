"""Pairs the rows of the pool that a run last saw with the same inputs in today's."""

from collections import Counter, defaultdict, deque
from functools import cached_property

import numpy as np

from alloop.data.dataset import Dataset, Id
from alloop.store.run import Store

_FEWEST_REUSED = 3  # ids that have passed to other rows, to show that a column was numbered anew
_NOWHERE = -1


def has_row_numbers(dataset: Dataset) -> bool:
    """A file's own ids are texts. Its row numbers are a list where some rows were left out."""
    is_read = dataset.origin is not None or dataset.load_arguments is not None
    return isinstance(dataset.ids, range) or (is_read and isinstance(dataset.ids[0], int))


class Pools:
    """The pool that the store recorded, beside today's.

    Attributes:
        has_ids: Whether both pools have ids other than row numbers.
        trusts_ids: Whether those also stay with their rows.
        fresh: Today's rows that the old pool did not have.
        same_id: Today's rows that it had under the same id, if ids are trusted.
    """

    def __init__(self, store: Store, dataset: Dataset) -> None:
        self._dataset = dataset
        self._old = store.pool_digests().tolist()
        self._new = dataset.inputs.digests.tolist()
        stored_ids = store.get("ids")
        self._old_rows = {id: row for row, id in enumerate(stored_ids or range(len(self._old)))}
        self.has_ids = stored_ids is not None and not has_row_numbers(dataset)
        self.trusts_ids = self.has_ids
        self._pair()
        if self.trusts_ids and self._are_renumbered():
            self.trusts_ids = False
            self._pair()

    def row_of(self, id: Id, content: int) -> int | None:
        """Where an unchanged row of the old pool is today."""
        old = self._old_rows.get(id)
        if old is None or self._old[old] != content or self._pairs[old] == _NOWHERE:
            return None
        return self._pairs[old]

    def places_of(self, id: Id) -> list[int]:
        """The fresh rows that stand as far from its nearest unchanged neighbours as an old row did."""
        if id not in self._old_rows:
            return []
        old = self._old_rows[id]
        places = dict.fromkeys(old + int(shifts[old]) for shifts in self._shifts)
        return [row for row in places if row in self.fresh]

    def surviving_share(self) -> float:
        return 1 - self._pairs.count(_NOWHERE) / len(self._old)

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """By how much the paired row before each old row has moved, and the one after it."""
        pairs = np.array([-1, *self._pairs, len(self._new)])  # the two ends are neighbours too
        places = np.arange(len(pairs))
        shifts = pairs - (places - 1)
        is_paired = (pairs != _NOWHERE) | (places == 0)
        before = np.maximum.accumulate(np.where(is_paired, places, 0))
        after = np.minimum.accumulate(np.where(is_paired, places, len(pairs))[::-1])[::-1]
        return shifts[before][1:-1], shifts[after][1:-1]

    def _pair(self) -> None:
        self._pairs = [_NOWHERE] * len(self._old)
        self.fresh = set(range(len(self._new)))
        if self.trusts_ids:
            for id, old in self._old_rows.items():
                self._pair_if_same(old, self._dataset.find(id))
        self.same_id = set(self._pairs) - {_NOWHERE}
        self._pair_by_content(only_unique=True)
        self._pair_beside_neighbours()
        self._pair_by_content(only_unique=False)

    def _pair_if_same(self, old: int, new: int | None) -> None:
        if new is None or new not in self.fresh or self._pairs[old] != _NOWHERE:
            return
        if self._old[old] == self._new[new]:
            self._pairs[old] = new
            self.fresh.remove(new)

    def _pair_by_content(self, only_unique: bool) -> None:
        unpaired = [old for old, new in enumerate(self._pairs) if new == _NOWHERE]
        counts = Counter(self._old[old] for old in unpaired)
        free: dict[int, deque[int]] = defaultdict(deque)
        for new in sorted(self.fresh):
            free[self._new[new]].append(new)
        for old in unpaired:
            rows = free.get(self._old[old])
            if rows and (not only_unique or len(rows) == counts[self._old[old]] == 1):
                self._pair_if_same(old, rows.popleft())

    def _pair_beside_neighbours(self) -> None:
        """Tells copies apart."""
        count = len(self._old)
        for olds, step, end in ((range(count), 1, -1), (range(count)[::-1], -1, len(self._new))):
            neighbour: int | None = end
            for old in olds:
                if neighbour is not None:
                    self._pair_if_same(old, neighbour + step)
                neighbour = None if self._pairs[old] == _NOWHERE else self._pairs[old]

    def _are_renumbered(self) -> bool:
        moved = [new for new in self._pairs if new != _NOWHERE and new not in self.same_id]
        copies = Counter(self._new)
        reused = sum(
            self._dataset.ids[new] in self._old_rows and copies[self._new[new]] == 1 for new in moved
        )
        return reused >= _FEWEST_REUSED or len(moved) > len(self.same_id) + 1
