"""The one way by which an answer reaches the store. It needs no data and no model."""

from collections.abc import Container, Mapping
from typing import Any

from alloop.data.dataset import Id
from alloop.errors import DataError, SettingsError
from alloop.store import edits, leases, links
from alloop.store.ballots import Ballot
from alloop.store.records import Annotator, Source
from alloop.store.run import Store
from alloop.tasks.base import Label
from alloop.text import clean
from alloop.validation import plain

MAX_ANNOTATOR_NAME = 80


def checked_annotator(name: Any) -> Annotator:
    name = plain(name)
    if name is None:
        return None
    if type(name) not in (int, str):
        raise SettingsError(f"annotator is a person's name, not a {type(name).__name__}.")
    name = clean(str(name))
    if not name or len(name) > MAX_ANNOTATOR_NAME or not name.isprintable():
        raise SettingsError(f"An annotator needs a name of 1 to {MAX_ANNOTATOR_NAME} printable characters.")
    return name


def known_annotator(store: Store, given: Any) -> Annotator:
    """A valid name, which is new or spelt as before."""
    name = checked_annotator(given)
    if name is not None:
        links.check_spelling(store, name)
    return name


def tell(
    store: Store,
    answers: Mapping[Any, Any],
    source: Source,
    annotator: Annotator = None,
    as_votes: Container[Id] = (),
    as_rulings: Container[Id] = (),
) -> list[Id]:
    """Commit all of {id: label}, or none of it. None is a skip.

    A label replaces that person's own, and stands beside those of others. The owner's overrules them,
    but for the ids in `as_votes`. The same label again is stored only
    where it settles a dispute, confirms the label of an edited row, or is the owner's for an id in `as_rulings`.

    Returns the ids whose skip was passed over, since a skip never replaces a label.
    """
    if not hasattr(answers, "items"):
        raise DataError(f"tell takes {{id: label}}, not a {type(answers).__name__}.")
    store.require_writable()
    with store.transaction(), store.state() as state:
        checked = _checked(store, answers)
        votes: dict[Id, Label | None] = {}
        rulings: dict[Id, Label | None] = {}
        still_labelled = []
        for id, label in checked.items():
            ballot = state.ballot(id)
            rules = annotator is None and id not in as_votes and _has_others_votes(ballot)
            # Or else an undo of the class's removal would set the older ruling above this answer.
            rules |= annotator is None and label is not None and ballot.has_void_ruling()
            confirms = annotator is None and id in as_rulings
            rules |= confirms
            replaced = state.answers.get(id)
            if replaced is not None and not rules:
                replaced = ballot.latest(annotator)
            settles = (rules and ballot.is_disputed()) or (
                label is not None and edits.unreviewed_edit(state, id)
            )
            if replaced is not None and label == replaced.label and not settles and not confirms:
                continue
            if replaced is not None and label is None:
                still_labelled.append(id)
            elif rules:
                rulings[id] = label
            else:
                votes[id] = label
        store.add_annotations(votes, source, annotator)
        store.add_annotations(rulings, Source.RULING)
        leases.fulfil(store, annotator, checked)
    return still_labelled


def _checked(store: Store, answers: Mapping[Any, Any]) -> dict[Id, Label | None]:
    task = store.task()
    items = store.items()
    checked = {}
    for given_id, label in answers.items():
        id = plain(given_id)
        if type(id) not in (int, str) or id not in items:
            _refuse_removed(store, id)
            raise DataError(f"Unknown id {id!r}: it was never asked. Give labels you already have as known=.")
        checked[id] = None if label is None else task.check(label)
    return checked


def _refuse_removed(store: Store, id: Any) -> None:
    with store.state() as state:
        if type(id) in (int, str) and id in state.former_ids.values():
            raise DataError(
                f"The row with the id {id!r} has been removed from the data. Leave its answer out."
            )


def _has_others_votes(ballot: Ballot) -> bool:
    return ballot.ruling() is not None or any(annotator is not None for annotator in ballot.votes())


def undo(store: Store, id: Id, annotator: Annotator = None) -> None:
    """Take back one person's latest answer: to their one before it, or to none."""
    store.require_writable()
    with store.transaction(), store.state() as state:
        given = state.ballot(id).given.get(annotator, [])
        if len(given) > 1:
            store.add_annotations({id: given[-2].label}, Source.UNDO, annotator)
        elif given and (given[0].source != Source.KNOWN or id in state.asked):
            store.add_annotations({id: None}, Source.UNDO, annotator)
