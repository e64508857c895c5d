"""The labelling page's server."""

import gc
import shlex
import socket
from collections.abc import Callable

import uvicorn

from alloop.errors import SettingsError
from alloop.labeling.session import Session
from alloop.labeling.web.app import make_app
from alloop.labeling.web.guard import EVERY_ADDRESS
from alloop.store import links
from alloop.store.run import Store

_USUAL_PORT = 8765
_ANY_PORT = 0


def serve(
    session: Session, host: str, port: int | None, suggest: bool, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. A restart keeps the address, so that an open tab carries on.

    `announce` is given the owner's address, with the annotators' on the lines below it.
    """
    before = session.store.get("web", {"port": _USUAL_PORT, "token": links.new_token()})
    token = before["token"]
    ports = [before["port"], _ANY_PORT] if port is None else [port]
    with _listen(host, ports) as listener:
        port = listener.getsockname()[1]
        session.store.put("web", {"host": host, "port": port, "token": token})
        # These read the whole log once, for which nobody's first item should wait.
        session.progress()
        session.desk.outstanding()
        without_token = f"http://{_host_in_address(host)}:{port}/?token="
        announce("\n".join([without_token + token, *_team_lines(session.store, without_token)]))
        app = make_app(session, token, host, suggest)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        if session.trainer is not None:
            session.trainer.holds_notices = False
        gc.freeze()  # or else each full collection, over all that was imported and read, would hold up everyone
        uvicorn.Server(config).run([listener])


def _team_lines(store: Store, without_token: str) -> list[str]:
    if store.is_estimate():
        return []
    lines = [f"  {name}: {without_token}{token}" for name, token in links.tokens(store).items() if token]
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


def _host_in_address(host: str) -> str:
    if host in EVERY_ADDRESS:
        return "127.0.0.1"
    if ":" in host:
        return f"[{host}]"
    return host
