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


def invite(store: Store, name: str) -> str:
    """The annotator's token: the one that they have, or else a new one."""
    store.require_writable()
    with store.transaction(), store.state() as state:
        known = tokens(store)
        others = [other for other in (*known, *state.answers_by) if other is not None]
        alike = [other for other in others if fold(other) == fold(name)]
        if alike and name not in alike:
            raise SettingsError(
                f"There is an annotator {alike[0]!r} already. Spell it so, or use another name."
            )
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
