"""Puts the page's files and routes together, behind the guard."""

from importlib import resources
from pathlib import PurePath
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from alloop.errors import AlloopError, StoreError
from alloop.labeling.own_answers import Conflict
from alloop.labeling.session import Session
from alloop.labeling.web import answering, classes, finding, finishing, guidelines, reviewing, team
from alloop.labeling.web.guard import FILES, Guard, refusal
from alloop.labeling.web.visitor import NotOwner

_ROUTES = (answering, classes, finding, finishing, guidelines, reviewing, team)
# Any other error is the request's fault. The page keeps an answer that got 503, and sends it again.
_STATUSES = {Conflict: 409, NotOwner: 403, StoreError: 503}
# Stated here, since the system's own table can be wrong and a browser then refuses the file.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}


def make_app(session: Session, token: str, host: str, suggest: bool) -> FastAPI:
    """`token` is the owner's."""
    app = FastAPI(openapi_url=None)
    app.state.session = session
    app.state.suggest = suggest
    app.add_middleware(Guard, store=session.store, token=token, host=host)
    for module in _ROUTES:
        app.include_router(module.router)
    _add_files(app)

    @app.exception_handler(AlloopError)
    def refuse(request: Request, error: AlloopError) -> Response:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
        return refusal(status, str(error))

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    return app


def _add_files(app: FastAPI) -> None:
    """They are read once, so an upgrade cannot pair a newer page with this server."""
    folder = resources.files("alloop.labeling.web") / "static"
    page = (folder / "index.html").read_text("utf-8")
    files = {
        file.name: file.read_bytes()
        for file in folder.iterdir()
        if PurePath(file.name).suffix in _MEDIA_TYPES
    }

    @app.get("/")
    async def index(request: Request) -> Response:
        return HTMLResponse(page.replace("{files}", FILES + quote(request.state.token, safe="")))

    @app.get(FILES + "{token}/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        if name not in files:
            return refusal(404, "The page has no such file.")
        return Response(files[name], media_type=_MEDIA_TYPES[PurePath(name).suffix])
