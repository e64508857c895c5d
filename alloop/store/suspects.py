"""The queue of labels that the model disputes, as it was last worked out."""

from collections.abc import Iterable
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.store.ballots import Ballot
from alloop.store.run import Store
from alloop.tasks.base import Label

_KEY = "suspects"


class Suspect(NamedTuple):
    suggestion: Label
    score: float


def replace(store: Store, suspects: Iterable[tuple[Id, Suspect]], labels: int) -> None:
    """`labels` were judged to find them."""
    items = store.items()
    entries = [[items[id].key, store.format_label(one.suggestion), one.score] for id, one in suspects]
    store.put(_KEY, {"labels": labels, "entries": entries})


def judged(store: Store) -> int | None:
    """How many labels were; None if none ever was."""
    return store.get(_KEY, {}).get("labels")


def queue(store: Store) -> dict[Id, Suspect]:
    """The likeliest mistake first. An item leaves once its label has been changed or confirmed."""
    found = {}
    with store.state() as state, store.decoding("its suspect labels"):
        for key, stored, score in store.get(_KEY, {}).get("entries", []):
            id = state.item_ids.get(key)
            if id is None or id not in state.answers or _is_reviewed(state.ballots[id]):
                continue
            suggestion = store.parse_label(stored)
            if suggestion is not None and state.answers[id].label not in (None, suggestion):
                found[id] = Suspect(suggestion, score)
    return found


def _is_reviewed(ballot: Ballot) -> bool:
    own_labels = [answer for answer in ballot.given.get(None, []) if answer.label is not None]
    return ballot.ruling() is not None or len(own_labels) > 1
