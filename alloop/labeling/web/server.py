"""The labelling page's server."""

import gc
import shlex
import socket
from collections.abc import Callable

import uvicorn

from alloop.errors import SettingsError
from alloop.labeling.session import Session
from alloop.labeling.web.address import Address
from alloop.labeling.web.app import make_app
from alloop.store import links
from alloop.store.run import Store

_ANY_PORT = 0


def serve(
    session: Session, host: str, port: int | None, suggest: bool, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. A restart keeps the address, so that an open tab carries on.

    `announce` is given the owner's address, with the annotators' on the lines below it.
    """
    before = Address.read(session.store)
    ports = [before.port, _ANY_PORT] if port is None else [port]
    with _listen(host, ports) as listener:
        address = Address(before.token, host, listener.getsockname()[1])
        address.remember(session.store)
        # These read the whole log once, for which nobody's first item should wait.
        session.progress()
        session.desk.outstanding()
        announce("\n".join([address.link(address.token), *_team_lines(session.store, address)]))
        app = make_app(session, address.token, host, suggest)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        if session.trainer is not None:
            session.trainer.holds_notices = False
        gc.freeze()  # or else each full collection, over all that was imported and read, would hold up everyone
        uvicorn.Server(config).run([listener])


def _team_lines(store: Store, address: Address) -> list[str]:
    if store.is_estimate():
        return []
    lines = [f"  {name}: {address.link(token)}" for name, token in links.tokens(store).items() if token]
    command = f"alloop team {shlex.quote(str(store.directory))} --invite NAME"
    return [*lines, f"To give someone a link of their own: {command}"]


def _listen(host: str, ports: list[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            problem = error
        else:
            # asyncio does this only for its own sockets. Without it, a reply's body waits 40 ms for an ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise SettingsError(f"Cannot listen on {host}, port {ports[0]}: {problem}. Choose another --port.")
