"""How items stand, as one person may see it. An annotator is not shown others' labels, which would sway them."""

from collections.abc import Sequence
from typing import Any

from alloop.data.dataset import Id
from alloop.labeling.session import Session
from alloop.loop.crowd import weighing
from alloop.store import flags, suspects
from alloop.store.ballots import Ballot
from alloop.store.leases import Seat
from alloop.store.records import Annotation


def cards(session: Session, seats: Sequence[Seat], ids: Sequence[Id]) -> list[dict[str, Any]]:
    """`seats` are the viewer's."""
    viewer = seats[0].annotator
    store = session.store
    held = {lease.id for lease in session.desk.outstanding() if lease.seat not in seats}
    standing_flags = flags.standing(store)
    edited = session.edited() if viewer is None else {}
    confidences = weighing.confidences(store) if viewer is None else {}
    suspected = suspects.queue(store) if viewer is None else {}
    found = []
    with store.state() as state:
        for id in ids:
            ballot = state.ballot(id)
            own = ballot.latest(viewer)
            standing = state.answers.get(id)
            seen = standing if viewer is None else own
            is_disputed = viewer is None and id in state.disputed
            own_flags = flags.seen_by(standing_flags.get(id, []), viewer)
            card = {
                "label": session.shown(id, seen.label) if seen else None,
                "status": _status(seen or standing, id in held),
                "own": own is not None,
                "votes": _votes(session, ballot) if viewer is None else [],
                "disputed": is_disputed,
                "ruled": viewer is None and ballot.ruling() is not None,
                "confidence": confidences.get(id) if is_disputed else None,
                "flags": [{"annotator": flag.annotator, "note": flag.note} for flag in own_flags],
                "before": list(edited[id].items()) if id in edited else None,
                "instead": session.shown(id, suspected[id].suggestion) if id in suspected else None,
            }
            found.append(card)
    return found


def _status(answer: Annotation | None, is_held: bool) -> str:
    if answer is None:
        return "held" if is_held else "open"
    return "skipped" if answer.label is None else "labelled"


def _votes(session: Session, ballot: Ballot) -> list[dict[str, Any]]:
    """With skips and the ruling, in the order of giving."""
    given = {answer.seq: answer for answer in ballot.votes().values()}
    given |= {answers[-1].seq: answers[-1] for answers in ballot.given.values()}
    return [
        {
            "annotator": answer.annotator,
            "label": session.shown(answer.id, answer.label),
            "source": answer.source,
        }
        for _, answer in sorted(given.items())
    ]
