"""Items whose rows have been moved, edited or removed in the data."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from alloop.data.dataset import Id
from alloop.store import checksums
from alloop.store.records import Annotation, Edit, StoredItem
from alloop.store.run import Store
from alloop.store.schema import REMOVED, signed
from alloop.store.state import RunState
from alloop.tasks.base import Label


def answers_of_removed(store: Store) -> dict[int, list[Label | None]]:
    """By its content, every answer to each item whose row has left the data. A skip is None."""
    found: dict[int, list[Label | None]] = {}
    with store.state() as state:
        for key, item in state.removed.items.items():
            found.setdefault(item.content, []).extend(vote.label for vote in _votes(state.removed, key))
    return found


def _votes(state: RunState, id: Id) -> list[Annotation]:
    if id not in state.ballots:
        return []
    return sorted(entry for given in state.ballots[id].given.values() for entry in given)


def awaiting_review(store: Store) -> dict[Id, dict[str, str]]:
    """Each row that was edited since it was last labelled, with its fields as they were then, if known."""
    with store.state() as state:
        edits = {id: unreviewed_edit(state, id) for id in state.edits}
        return {
            id: _fields(store, store.value("SELECT view FROM edits WHERE rowid = ?", edit.key))
            for id, edit in edits.items()
            if edit is not None
        }


def unreviewed_edit(state: RunState, id: Id) -> Edit | None:
    """The first edit since an item's last label, unless its content is once more what was labelled."""
    if id not in state.edits:
        return None
    labelled = [vote.seq for vote in _votes(state, id) if vote.label is not None]
    if not labelled:
        return None
    edit = next((edit for edit in state.edits[id] if edit.last_annotation >= labelled[-1]), None)
    if edit is None or edit.content == state.items[id].content:
        return None
    return edit


def precedes_edit(state: RunState, answer: Annotation) -> bool:
    """Whether it was given for another content than its row has now."""
    later = [edit for edit in state.edits.get(answer.id, []) if edit.last_annotation >= answer.seq]
    return bool(later) and later[0].content != state.items[answer.id].content


def changed_ids(state: RunState) -> set[Id]:
    """The items whose content is not what it was when they were first asked or labelled."""
    return {id for id, edits in state.edits.items() if edits[0].content != state.items[id].content}


def former_contents(store: Store) -> dict[int, Id]:
    """The hashes that edited items once had, by which a file from before may know them."""
    with store.state() as state:
        return {edit.content: id for id, edits in state.edits.items() for edit in edits}


def former_fields(store: Store, id: Id) -> dict[int, dict[str, str]]:
    """An item's text or fields before each of its edits, by their hash; empty where they were not stored."""
    with store.state() as state:
        return {
            edit.content: _fields(store, store.value("SELECT view FROM edits WHERE rowid = ?", edit.key))
            for edit in state.edits.get(id, [])
        }


def fields(store: Store, key: int) -> dict[str, str]:
    """An item's stored text or fields; empty if there are none."""
    return _fields(store, store.value("SELECT view FROM items WHERE item = ?", key))


def _fields(store: Store, view: str | None) -> dict[str, str]:
    if view is None:
        return {}
    with store.decoding("the view of an item"):
        return json.loads(view)["fields"]


def lacking_views(store: Store, ids: Iterable[Id]) -> list[Id]:
    lacking = {key for (key,) in store.execute("SELECT item FROM items WHERE view IS NULL")}
    items = store.items()
    return [id for id in ids if items[id].key in lacking]


def put_views(store: Store, views: Mapping[Id, Any]) -> None:
    items = store.items()
    rows = [(json.dumps(view), items[id].key) for id, view in views.items()]
    store.execute_many("UPDATE items SET view = ? WHERE item = ?", rows)


def place(store: Store, present: Iterable[StoredItem], gone: Mapping[int, Id | None]) -> None:
    """Give items the ids and contents that they have now. `gone` has the former ids of the others, by key.

    An item with a new content is left without a view.
    """
    with store.transaction(), store.state() as state:
        contents = {item.key: item.content for part in (state, state.removed) for item in part.items.values()}
        placed: list[tuple[int, int, Any]] = [(key, contents[key], {REMOVED: id}) for key, id in gone.items()]
        placed += present
        edited = [(key,) for key, content, _ in placed if content != contents[key]]
        store.execute_many(
            "INSERT INTO edits SELECT item, ?, content, view FROM items WHERE item = ?",
            [(state.last_annotation, key) for (key,) in edited],
        )
        store.execute_many("UPDATE items SET view = NULL WHERE item = ?", edited)
        rows = []
        for key, content, id in placed:
            columns = (signed(content), json.dumps(id))
            rows.append((*columns, checksums.of(columns), key))
        store.execute_many("UPDATE items SET content = ?, id = ?, checksum = ? WHERE item = ?", rows)
        store.start_generation()
