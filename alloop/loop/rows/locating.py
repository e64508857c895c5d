"""Finds each item's row: by its content, then by its id, and last by its place and its likeness."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from alloop.data import views
from alloop.data.dataset import Dataset, Id
from alloop.loop.known import known_labels
from alloop.loop.rows.pools import Pools
from alloop.loop.rows.resemblance import AMONG_MANY, ANYWHERE, IN_PLACE, Standard, find_edits
from alloop.store import edits
from alloop.store.records import Source, StoredItem
from alloop.store.run import Store
from alloop.store.state import RunState

_MANY_ROWS = 100  # that are new
_MANY_SHARE = 0.2  # of the pool


class Locations:
    """It changes nothing.

    Attributes:
        rows: The row of each item that has one, by key.
    """

    def __init__(self, store: Store, state: RunState, dataset: Dataset) -> None:
        self._store = store
        self._state = state
        self._dataset = dataset
        self._digests = dataset.inputs.digests.tolist()
        self.pools = Pools(store, dataset)
        self.rows: dict[int, int] = {}
        self._taken: set[int] = set()
        if not self.pools.trusts_ids:
            self._by_labelled_content()
        for item in self._lost():
            self._give(item.key, self.pools.row_of(item.id, item.content))
        self._by_content()
        if self.pools.trusts_ids:
            self._by_id()
        else:
            self._by_known_label()
            self._by_resemblance()

    def doubtful(self, items: Sequence[StoredItem]) -> list[StoredItem]:
        """Of these edited items, those whose rows have other columns, or nothing but their id in common."""
        if self._has_other_columns(items):
            return list(items)
        if not self.pools.trusts_ids:
            return []
        known = known_labels(self._dataset, self._store.task())
        items = [item for item in items if known.get(item.id) != self._state.answers[item.id].label]
        items = [item for item in items if not self._is_as_before(item)]
        places = {item.key: [self.rows[item.key]] for item in items}
        alike = find_edits(self._dataset, self._stored_fields(items), places, IN_PLACE)
        return [item for item in items if item.key not in alike]

    def _has_other_columns(self, items: Sequence[StoredItem]) -> bool:
        """Going back to the ones that were labelled is no such change."""
        stored = self._stored_fields([item for item in items if not self._is_as_before(item)])
        for key, fields in stored.items():
            return fields.keys() != views.fields(self._dataset, self._dataset.ids[self.rows[key]]).keys()
        return False

    def _is_as_before(self, item: StoredItem) -> bool:
        content = self._digests[self.rows[item.key]]
        return any(edit.content == content for edit in self._state.edits.get(item.id, []))

    def _give(self, key: int, row: int | None) -> None:
        if row is not None and row not in self._taken and key not in self.rows:
            self.rows[key] = row
            self._taken.add(row)

    def _lost(self) -> list[StoredItem]:
        return [item for item in self._state.items.values() if item.key not in self.rows]

    def _unplaced(self) -> list[tuple[int, int, Id | None]]:
        """The key, content and id of the lost items and those removed before. Answered ones come first."""
        state = self._state
        found: list[tuple[int, int, Id | None]] = list(self._lost())
        for key, id in state.former_ids.items():
            if key not in self.rows:
                found.append((key, state.removed.items[key].content, id))
        answered = {part.items[id].key for part in (state, state.removed) for id in part.answers}
        return sorted(found, key=lambda item: item[0] not in answered)

    def _by_labelled_content(self) -> None:
        """A label that passed to an edited row goes back, if the row as it was labelled does."""
        fresh = {self._digests[row]: row for row in self.pools.fresh}
        for id in self._state.edits:
            edit = edits.unreviewed_edit(self._state, id)
            if edit is not None:
                self._give(self._state.items[id].key, fresh.get(edit.content))

    def _by_content(self) -> None:
        unplaced = self._unplaced()
        for key, content, id in unplaced:
            row = self._dataset.find(id)
            if row is not None and self._digests[row] == content:
                self._give(key, row)
        wanted = {content for _, content, _ in unplaced}
        free: dict[int, list[int]] = defaultdict(list)
        for row in reversed(range(len(self._digests))):
            # A copy with an id of its own is another item.
            if self._digests[row] in wanted and row not in self._taken and row not in self.pools.same_id:
                free[self._digests[row]].append(row)
        for key, content, _ in unplaced:
            if key not in self.rows and free[content]:
                self._give(key, free[content].pop())

    def _by_id(self) -> None:
        for key, _, id in self._unplaced():
            row = self._dataset.find(id)
            if row in self.pools.fresh:
                self._give(key, row)

    def _by_known_label(self) -> None:
        """A row that came with its label has no stored text, but needs none if its place has that label again."""
        known = known_labels(self._dataset, self._store.task())
        for item in self._lost():
            answer = self._state.answers.get(item.id)
            if answer is None or answer.source != Source.KNOWN:
                continue
            for row in self.pools.places_of(item.id):
                if known.get(self._dataset.ids[row]) == answer.label:
                    self._give(item.key, row)

    def _by_resemblance(self) -> None:
        places = {item.key: self._free(self.pools.places_of(item.id)) for item in self._lost()}
        old = self._stored_fields(self._lost())
        self._give_edits({key: old[key] for key in old if places[key]}, places, IN_PLACE)
        old = {key: fields for key, fields in old.items() if key not in self.rows}
        fresh = self._free(sorted(self.pools.fresh))
        is_crowded = len(fresh) > max(_MANY_ROWS, _MANY_SHARE * len(self._dataset))
        self._give_edits(old, fresh, AMONG_MANY if is_crowded else ANYWHERE)

    def _free(self, rows: Sequence[int]) -> list[int]:
        return [row for row in rows if row not in self._taken]

    def _stored_fields(self, items: Sequence[StoredItem]) -> dict[int, dict[str, str]]:
        found = {item.key: edits.fields(self._store, item.key) for item in items}
        return {key: fields for key, fields in found.items() if fields}

    def _give_edits(
        self,
        old: Mapping[int, dict[str, str]],
        candidates: Mapping[int, Sequence[int]] | Sequence[int],
        standard: Standard,
    ) -> None:
        """A row that two items resemble goes to neither."""
        claims = defaultdict(list)
        for key, row in find_edits(self._dataset, old, candidates, standard).items():
            claims[row].append(key)
        for row, keys in claims.items():
            if len(keys) == 1:
                self._give(keys[0], row)
