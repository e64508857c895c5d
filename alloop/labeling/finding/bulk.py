"""A screenful of like items, which a person accepts or fixes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.labeling.finding import search
from alloop.labeling.own_answers import take_back
from alloop.labeling.session import Session, Shown
from alloop.loop.reserve import reserved
from alloop.store import leases
from alloop.store.leases import Seat
from alloop.store.records import Source

SCREENFUL = 12
MAX_ANSWERS = 100

_WHAT = "Labelling in bulk"
_HELD_OUT = (
    "That item was chosen at random to measure the model. Teaching the model those most like it would "
    "flatter the accuracy, so start from another."
)


class Offer(NamedTuple):
    ids: list[Id]
    label: Shown = None  # proposed for all
    note: str | None = None


class Answer(NamedTuple):
    id: str
    key: str
    label: Shown


class Outcome(NamedTuple):
    done: dict[str, int]  # each id's annotation
    refused: dict[str, str]  # and why


def seat_for(seat: Seat) -> Seat:
    """A tab's screenful is leased apart from its single item, which it keeps."""
    return Seat(seat.annotator, f"{seat.tab} bulk")


def offer(session: Session, seat: Seat, anchor: Id) -> Offer:
    """Lease the open rows that are most like the anchor, in place of the last offer."""
    session.refuse_in_estimate(_WHAT)
    session.store.task().require_whole_labels(_WHAT)
    seat = seat_for(seat)
    session.desk.leave(seat)
    if search.is_held_out(session, anchor):
        return Offer([], note=_HELD_OUT)
    rows = search.rows_like(session, anchor)
    if rows is None:
        return Offer([], note=search.PREPARING)
    rows = rows[~_are_reserved(session, session.dataset.inputs.digests[rows])]
    rows = search.distinct(session, search.without(session, rows, search.answered_rows(session)))
    with session.store.transaction():
        held = search.rows_of(session, (lease.id for lease in leases.live(session.store)))
        rows = search.without(session, rows[: SCREENFUL + len(held)], held)[:SCREENFUL]
        wanted = [session.dataset.ids[row] for row in rows.tolist()]
        room = session.desk.room()
        ids = session.desk.hold(seat, wanted)
    label, note = _proposal(session, seat, anchor)
    if not wanted:
        note = "No other item is open."
    elif room == 0:
        note = search.budget_note(room)
    elif room is not None and room < len(wanted):
        note += " The budget has room for no more than these."
    return Offer(ids, label, note)


def _proposal(session: Session, seat: Seat, anchor: Id) -> tuple[Shown, str]:
    """An annotator is proposed nobody's label but their own."""
    answer = session.own_answer(seat.annotator, anchor)
    if seat.annotator is None:
        answer = session.store.answers().get(anchor)
    if answer is not None and answer.label is not None:
        return session.shown(
            answer.id, answer.label
        ), "All are proposed the label of the item above. Check every one."
    asked = session.store.asked().get(anchor)
    if asked is not None and asked.prediction is not None:
        note = "All are proposed one label: the model's guess for the item above. Check every one."
        return session.shown(asked.id, asked.prediction), note
    return None, "That item has no label or suggestion to propose."


def _are_reserved(session: Session, digests: np.ndarray) -> np.ndarray:
    """Accepted proposals must not become the labels that measure the model."""
    settings = session.store.get("settings")
    return reserved(digests, settings.get("holdout") or 0.0, settings["seed"])


def save(session: Session, seat: Seat, answers: Sequence[Answer]) -> Outcome:
    """Store the sound answers in one transaction, and end the offer. Sending them again stores nothing."""
    session.refuse_in_estimate(_WHAT)
    session.store.task().require_whole_labels(_WHAT)
    _check_count(len(answers))
    seat = seat_for(seat)
    outcome = Outcome({}, {})
    with session.store.transaction():
        for answer in answers:
            try:
                outcome.done[answer.id] = _save_one(session, seat, answer)
            except DataError as error:
                outcome.refused[answer.id] = str(error)
        session.desk.leave(seat)
    return outcome


def _save_one(session: Session, seat: Seat, answer: Answer) -> int:
    id = session.find(answer.id, answer.key)
    if _are_reserved(session, session.dataset.inputs.digests[[session.dataset.row(id)]]).any():
        raise DataError("That item is set aside to measure the model, so it is labelled on its own.")
    annotation = session.answer(seat, id, answer.label, source=Source.BULK)
    if annotation is not None:
        return annotation
    own = session.own_answer(seat.annotator, id)
    if own is None or own.source != Source.BULK:  # undoing the screenful must not take that one back
        raise DataError("That item had its answer already.")
    return own.seq


def undo(session: Session, seat: Seat, saved: Sequence[tuple[str, int]]) -> Outcome:
    """Take back these ids' annotations together, but for those that have been changed since."""
    session.refuse_in_estimate(_WHAT)
    session.store.task().require_whole_labels(_WHAT)
    _check_count(len(saved))
    outcome = Outcome({}, {})
    with session.store.transaction():
        for id, annotation in saved:
            try:
                take_back(session.store, seat.annotator, session.find_answered(id, annotation), annotation)
                outcome.done[id] = annotation
            except DataError as error:
                outcome.refused[id] = str(error)
    return outcome


def _check_count(count: int) -> None:
    if count > MAX_ANSWERS:
        raise DataError(f"Up to {MAX_ANSWERS} answers can be sent at once, not {count:,}.")
