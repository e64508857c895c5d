"""The labelling page's server."""

import base64
import hashlib
import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel

from alloop.errors import AlloopError
from alloop.labeling import views
from alloop.labeling.session import Conflict, Session
from alloop.labeling.terminal import shortcuts

MAX_REQUEST = 2**16  # bytes
_USUAL_PORT = 8765


class Answer(BaseModel):
    id: str
    label: str | None
    correcting: bool = False


class Undo(BaseModel):
    id: str


class NewClass(BaseModel):
    name: str


def _page() -> tuple[str, str]:
    """One file with its script and style inside, and the policy that lets nothing else run."""
    static = resources.files("alloop.labeling") / "static"
    page, allowed = (static / "index.html").read_text("utf-8"), []
    for tag, name in (("style", "page.css"), ("script", "page.js")):
        content = (static / name).read_text("utf-8")
        page = page.replace(f"<{tag}></{tag}>", f"<{tag}>{content}</{tag}>")
        allowed.append(
            f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
        )
    rest = "default-src 'none'; img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'"
    return page, "; ".join([*allowed, rest])


def _own_host(header: str, host: str) -> bool:
    """A name that is not ours could be another site's, pointed at this machine. An address cannot."""
    try:
        name = urlsplit(f"//{header}").hostname or ""
        return (
            name in ("localhost", host.lower())
            or ipaddress.ip_address(name).is_loopback
            or host in ("0.0.0.0", "::")
        )
    except ValueError:
        return False


def _refusal(request: Request, token: str, host: str) -> tuple[int, str] | None:
    headers = request.headers
    if not _own_host(headers.get("host", ""), host):
        return 403, "Unexpected Host."
    if headers.get("origin", f"http://{headers['host']}") != f"http://{headers['host']}":
        return 403, "Requests from other sites are refused."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return 403, "Open the whole address that alloop printed, with its token."
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST:
        return 413, f"A request must state its size, which is at most {MAX_REQUEST:,} bytes."
    return None


def make_app(session: Session, token: str, host: str, suggest: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)
    page, policy = _page()

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = _refusal(request, token, host)
        response = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else await proceed(request)
        response.headers.update(
            {
                "Content-Security-Policy": policy,
                "Referrer-Policy": "same-origin",
                "X-Content-Type-Options": "nosniff",
                "Cache-Control": "no-store",
            }
        )
        return response

    @app.exception_handler(AlloopError)
    def refuse(request: Request, error: AlloopError) -> Response:
        return JSONResponse({"error": str(error)}, 409 if isinstance(error, Conflict) else 400)

    @app.get("/")
    def index() -> Response:
        return HTMLResponse(page)

    @app.get("/api/state")
    def state(history: int = Query(20, ge=0, le=10**6)) -> dict[str, Any]:
        item, progress = session.current(), session.progress()
        return progress | {
            "item": item
            and {
                **session.view(item.id),
                "suggestion": None if item.prediction is None else str(item.prediction),
            },
            "keys": list(shortcuts([name for name, _ in progress["classes"]])),
            "suggest": suggest,
            "stopped": session.store.get("stopped") if session.finished else None,
            "error": session.error,
            "history": [
                {
                    "id": str(id),
                    "label": None if label is None else str(label),
                    "text": views.as_one_text(session.data, id)[:120],
                }
                for id, label in session.store.latest_given(history)
            ],
        }

    @app.get("/api/item")
    def item(id: str) -> dict[str, Any]:
        return session.view(session.find(id))

    @app.get("/api/picture")
    def picture(id: str) -> Response:
        if not views.is_picture(session.data):
            raise AlloopError("These items are not pictures.")
        content, media_type = views.encoded(views.picture(session.data, session.find(id)))
        return Response(content, media_type=media_type)

    @app.post("/api/answer", status_code=204)
    def answer(body: Answer) -> None:
        session.answer(session.find(body.id), body.label, body.correcting)

    @app.post("/api/undo", status_code=204)
    def undo(body: Undo) -> None:
        session.undo(session.find(body.id))

    @app.post("/api/class", status_code=204)
    def add_class(body: NewClass) -> None:
        session.add_class(body.name)

    return app


def _listen(host: str, ports: list[int]) -> socket.socket:
    for port in ports:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except (OSError, OverflowError) as error:
            problem = error
    raise AlloopError(f"Cannot listen on {host}, port {ports[0]}: {problem}. Choose another --port.")


def serve(
    session: Session, host: str, port: int | None, suggest: bool, announce: Callable[[str], None]
) -> None:
    """Until interrupted. A restart keeps the address, so that an open tab carries on."""
    before = session.store.get("web", {"port": _USUAL_PORT, "token": secrets.token_urlsafe(24)})
    with _listen(host, [before["port"], 0] if port is None else [port]) as listener:
        port, token = listener.getsockname()[1], before["token"]
        session.store.put("web", {"port": port, "token": token})
        name = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        announce(f"http://{name}:{port}/?token={token}")
        app = make_app(session, token, host, suggest)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        uvicorn.Server(config).run([listener])
