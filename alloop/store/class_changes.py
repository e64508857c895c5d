"""Records changes of a run's classes. The checks are in alloop.loop.classes."""

import json
import time
from typing import Any

from alloop.data.dataset import Id
from alloop.store import checksums
from alloop.store.class_list import REGROUPING, Action, ClassChange
from alloop.store.records import Asked, Source
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.tasks.base import Label


def record(store: Store, action: Action, number: int, value: Any = None) -> None:
    """Change the class with this id, and let the right label of each item stand."""
    with store.transaction(), store.state() as before:
        _append(store, action, number, value, is_new_task=action not in (Action.ADD, Action.DESCRIBE))
        if action in REGROUPING:
            _count_again(store, before, None)


def undo(store: Store, change: ClassChange) -> None:
    with store.transaction(), store.state() as before:
        _append(store, Action.UNDO, change.number, change.seq, is_new_task=change.action != Action.DESCRIBE)
        if change.action in REGROUPING:
            _count_again(store, before, change.last_annotation)


def last(store: Store) -> tuple[ClassChange, str] | None:
    """What undo would take back, in words too. Not the adding of a class that has since been used."""
    with store.state() as state:
        classes = store.class_list()
        used = state.classes_used | state.removed.classes_used
    for change, sentence in reversed(classes.standing):
        if change.action != Action.ADD or classes.present(change.number) not in used:
            return change, sentence
    return None


def ask_again(store: Store) -> None:
    """Put the items whose label went with its class into the open query, if no query has had them."""
    with store.transaction(), store.state() as state:
        number = max(0, store.last_query())
        ids = without_class(state)
        if ids:
            store.add_asked([Asked(id, number) for id in ids])


def without_class(state: RunState) -> list[Id]:
    """The items that have no answer, since theirs was of a class that is removed."""
    return [
        id
        for id, ballot in state.ballots.items()
        if id not in state.answers
        if any(entry.removed_class is not None for said in ballot.said.values() for entry in said)
    ]


def _append(store: Store, action: Action, number: int, value: Any, is_new_task: bool) -> None:
    if is_new_task:
        store.start_revision()
    columns = (
        action.value,
        number,
        json.dumps(value),
        store.last_annotation(),
        store.revision(),
        time.time(),
    )
    store.execute(
        "INSERT INTO class_changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *columns, checksums.of(columns)
    )


def _count_again(store: Store, before: RunState, undone_after: int | None) -> None:
    """A tie goes to the label that stands or, after an undo, to the one that stood before the change."""
    with store.state() as after:
        for of_removed, old, new in ((False, before, after), (True, before.removed, after.removed)):
            changed = [id for id in new.ballots if _outcome(old, id) != _outcome(new, id)]
            preferred = {id: _label(new, id) for id in changed}
            if undone_after is not None:
                then = _unless_answered_since(store, undone_after, of_removed)
                preferred |= {id: then[id] for id in changed if id in then}
            store.count_votes(preferred, of_removed)
    ask_again(store)


def _outcome(state: RunState, id: Id) -> tuple[Any, ...]:
    given = state.ballots[id].given
    return _label(state, id), [[entry.label for entry in entries] for entries in given.values()]


def _label(state: RunState, id: Id) -> Label | None:
    if id not in state.answers:
        return None
    return state.answers[id].label


def _unless_answered_since(store: Store, seq: int, of_removed: bool) -> dict[Id, Label | None]:
    """What stood after this annotation."""
    labels = {}
    for annotation in store.annotations(of_removed=of_removed):
        if annotation.seq <= seq:
            labels[annotation.id] = annotation.label
        elif annotation.source != Source.CONSENSUS:
            labels.pop(annotation.id, None)
    return labels
