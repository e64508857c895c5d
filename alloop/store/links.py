"""The secret tokens by which the page knows its owner and each annotator."""

import secrets

from alloop.errors import SettingsError, unknown
from alloop.store import leases
from alloop.store.run import Store
from alloop.text import fold

_KEY = "links"


def new_token() -> str:
    return secrets.token_urlsafe(24)


def tokens(store: Store) -> dict[str, str | None]:
    """By annotator, in the order of inviting. A revoked link is None."""
    return store.get(_KEY, {})


def annotators(store: Store) -> list[str]:
    """Those with a name: who were invited, have answered, or hold items."""
    with store.state() as state:
        answering = [name for part in (state, state.removed) for name, own in part.answers_by.items() if own]
    holding = [lease.seat.annotator for lease in leases.read(store)]
    return [name for name in dict.fromkeys([*tokens(store), *answering, *holding]) if name is not None]


def check_spelling(store: Store, name: str) -> None:
    """Refuse a second spelling, which would make two people of one."""
    known = annotators(store)
    if name in known:
        return
    for other in known:
        if fold(other) == fold(name):
            raise SettingsError(f"There is an annotator {other!r} already. Spell it so, or use another name.")


def invite(store: Store, name: str) -> str:
    """The annotator's token: the one that they have, or else a new one."""
    store.require_writable()
    with store.transaction():
        check_spelling(store, name)
        known = tokens(store)
        token = known.get(name) or new_token()
        store.put(_KEY, known | {name: token})
    return token


def revoke(store: Store, name: str) -> None:
    """Their answers stay, and the items before them go to others."""
    store.require_writable()
    with store.transaction():
        known = tokens(store)
        if name not in known:
            raise unknown("annotator", name, known)
        store.put(_KEY, known | {name: None})
        leases.release_all(store, name)


def annotator_of(store: Store, token: str) -> str | None:
    """None if it is nobody's."""
    for name, own in tokens(store).items():
        if own is not None and secrets.compare_digest(own.encode(), token.encode()):
            return name
    return None
