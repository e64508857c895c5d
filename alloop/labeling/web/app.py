"""Puts the page's files and routes together, behind the guard."""

from importlib import resources

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from alloop.errors import AlloopError, StoreError
from alloop.labeling.session import Conflict, Session
from alloop.labeling.web import answering, classes, finding, guidelines, reviewing, team
from alloop.labeling.web.guard import Guard, content_policy, refusal
from alloop.labeling.web.visitor import NotOwner

_ROUTES = (answering, classes, finding, guidelines, reviewing, team)
# Any other error is the request's fault. The page keeps an answer that got 503, and sends it again.
_STATUSES = {Conflict: 409, NotOwner: 403, StoreError: 503}


def make_app(session: Session, token: str, host: str, suggest: bool) -> FastAPI:
    """`token` is the owner's."""
    style = _static("page.css")
    script = _static("page.js")
    page = _static("index.html")
    page = page.replace("<style></style>", f"<style>{style}</style>")
    page = page.replace("<script></script>", f"<script>{script}</script>")

    app = FastAPI(openapi_url=None)
    app.state.session = session
    app.state.suggest = suggest
    app.middleware("http")(Guard(session.store, token, host, content_policy(style, script)))
    for module in _ROUTES:
        app.include_router(module.router)

    @app.exception_handler(AlloopError)
    def refuse(request: Request, error: AlloopError) -> Response:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
        return refusal(status, str(error))

    @app.get("/")
    def index() -> Response:
        return HTMLResponse(page)

    return app


def _static(name: str) -> str:
    return (resources.files("alloop.labeling.web") / "static" / name).read_text("utf-8")
