"""Reviewing the rows that were edited after they were labelled."""

from collections.abc import Sequence
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.errors import DataError, listing
from alloop.loop import answers
from alloop.store import edits
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Label


class EditedRow(NamedTuple):
    id: Id
    label: Label | None
    is_disputed: bool
    before: dict[str, str]  # its fields when it was labelled; empty if they were not stored
    now: dict[str, str]


def awaiting_review(store: Store, typed_ids: Sequence[str] = ()) -> list[EditedRow]:
    """The rows with these ids, or else all."""
    with store.transaction(), store.state() as state:
        before = edits.awaiting_review(store)
        by_text = {str(id): id for id in before}
        strangers = [typed for typed in typed_ids if typed not in by_text]
        if strangers:
            raise DataError(
                f"No edited row with the id {listing(strangers)} awaits review. Nothing was changed."
            )
        ids = dict.fromkeys(by_text[typed] for typed in typed_ids or by_text)
        return [
            EditedRow(
                id,
                state.answers[id].label,
                id in state.disputed,
                before[id],
                edits.fields(store, state.items[id].key),
            )
            for id in ids
        ]


def confirm(store: Store, typed_ids: Sequence[str] = ()) -> tuple[list[Id], list[Id]]:
    """Record that their labels still hold. Returns the ids that were confirmed, and those that were left open.

    Confirming a disputed row overrules those who disagree, so such a row has to be named.
    """
    with store.transaction():
        rows = awaiting_review(store, typed_ids)
        labels = {row.id: row.label for row in rows if typed_ids or not row.is_disputed}
        answers.tell(store, labels, Source.PERSON)
    return list(labels), [row.id for row in rows if row.id not in labels]
