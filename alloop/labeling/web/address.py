"""Where the page is served. The run remembers it, so that links and open tabs outlive a restart."""

from typing import NamedTuple, Self

from alloop.store import links
from alloop.store.run import Store

EVERY_ADDRESS = ("0.0.0.0", "::")

_KEY = "web"
_LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    token: str  # the owner's
    host: str = _LOOPBACK
    port: int = 8765

    @classmethod
    def read(cls, store: Store) -> Self:
        """The last one, or the usual one with a new token."""
        return cls(**store.get(_KEY, {"token": links.new_token()}))

    def remember(self, store: Store) -> None:
        store.put(_KEY, self._asdict())

    def link(self, token: str) -> str:
        host = self.host
        if host in EVERY_ADDRESS:
            host = _LOOPBACK
        elif ":" in host:
            host = f"[{host}]"
        return f"http://{host}:{self.port}/?token={token}"
