"""Search results: each input once, and with what a person should know before labelling them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from alloop.data.dataset import Id
from alloop.labeling.session import Session

PAGE = 24  # items
PREPARING = "The items are being compared for the first time. Try again in a moment; labelling goes on."


class Found(NamedTuple):
    ids: list[Id]
    more: bool = False
    note: str | None = None


def by_words(session: Session, query: str, open_only: bool, offset: int) -> Found:
    session.refuse_in_estimate("Search")
    return _page(session, session.words.rows(query), open_only, offset, [])


def by_likeness(session: Session, anchor: Id, open_only: bool, offset: int) -> Found:
    session.refuse_in_estimate("Search")
    rows = rows_like(session, anchor)
    if rows is None:
        return Found([], note=PREPARING)
    notes = []
    if is_held_out(session, anchor):
        notes.append(
            "That item measures the model, so labelling those most like it would flatter the accuracy."
        )
    return _page(session, rows, open_only, offset, notes)


def rows_like(session: Session, anchor: Id) -> np.ndarray | None:
    """The nearest first, without the anchor and its copies. None while the pool is being embedded."""
    row = session.dataset.row(anchor)
    rows = session.likeness().nearest(row)
    if rows is None:
        return None
    digests = session.dataset.inputs.digests
    return rows[digests[rows] != digests[row]]


def is_held_out(session: Session, id: Id) -> bool:
    """Whether it, or a copy of it, was drawn to measure the model."""
    content = session.dataset.contents([id])[id]
    with session.store.state() as state:
        return any(item.holdout and state.items[item.id].content == content for item in state.asked.values())


def answered_rows(session: Session) -> np.ndarray:
    with session.store.state() as state:
        ids = list(state.answers)
    return rows_of(session, ids)


def rows_of(session: Session, ids: Iterable[Id]) -> np.ndarray:
    """An item that has left the data has none."""
    return np.array([row for row in map(session.dataset.find, ids) if row is not None], int)


def without(session: Session, rows: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Copies of the unwanted rows go too."""
    digests = session.dataset.inputs.digests
    return rows[~np.isin(digests[rows], digests[unwanted])]


def distinct(session: Session, rows: np.ndarray) -> np.ndarray:
    """The first row of each input, in their order."""
    _, firsts = np.unique(session.dataset.inputs.digests[rows], return_index=True)
    return rows[np.sort(firsts)]


def _page(session: Session, rows: np.ndarray, open_only: bool, offset: int, notes: list[str]) -> Found:
    digests = session.dataset.inputs.digests
    answered = answered_rows(session)
    if open_only:
        rows = without(session, rows, answered)
    rows = distinct(session, rows)
    shown = rows[offset : offset + PAGE].tolist()
    # A copy that is answered or held stands for the others, or its input would look open.
    taken = np.concatenate([answered, rows_of(session, (lease.id for lease in session.desk.outstanding()))])
    taken = taken[np.isin(digests[taken], digests[shown])]
    taken_copies = dict(zip(digests[taken[::-1]].tolist(), taken[::-1].tolist(), strict=True))
    is_taken = set(taken.tolist())
    shown = [row if row in is_taken else taken_copies.get(int(digests[row]), row) for row in shown]

    room = session.desk.room()
    if shown and room is not None and room < len(shown):
        notes.append(budget_note(room))
    return Found(
        [session.dataset.ids[row] for row in shown], offset + PAGE < len(rows), " ".join(notes) or None
    )


def budget_note(room: int) -> str:
    if not room:
        return "The budget has no room for further labels. The owner can raise it with --budget."
    return f"The budget has room for {room:,} more, besides the items that people have before them."
