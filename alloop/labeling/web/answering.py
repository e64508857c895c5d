"""The routes of the main screen: the next item, answers and undo."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from alloop.data import views
from alloop.errors import DataError
from alloop.labeling.choices import shortcuts
from alloop.labeling.finding import bulk
from alloop.labeling.web.visitor import Anyone, Visit
from alloop.reports.runs import data_name
from alloop.store import leases
from alloop.store.database import DamagedStore
from alloop.store.records import Asked
from alloop.store.run import Store

_EXCERPT = 120  # characters of an item in the history

router = APIRouter(prefix="/api")


class Answer(BaseModel):
    id: str
    label: str | list[str] | list[dict[str, Any]] | None  # None is a skip
    correcting: bool = False
    own: bool = False  # the correction is of one's own answer, and no ruling on others'
    key: str | None = None  # of the item that was on the screen
    again: bool = False  # it was sent before, and no reply came


class Undo(BaseModel):
    id: str
    annotation: int | None = None  # from the answer's response; without it, one's latest is taken back


class NewClass(BaseModel):
    name: str


@router.get("/state")
def state(visit: Anyone, request: Request, history: int = Query(20, ge=0, le=10**6)) -> Response:
    """It leases the item that it gives, or renews the lease."""
    session = visit.session
    asked = session.current(visit.seat)
    with session.store.state():  # one wait for the store, rather than one for each figure
        awaited = None
        if asked is None:
            awaited = session.awaited()
        reply = _state(visit, asked, awaited, history)
    return JSONResponse(reply | {"suggest": request.app.state.suggest})


def _state(visit: Visit, asked: Asked | None, awaited: str | None, history: int) -> dict[str, Any]:
    session = visit.session
    item = None
    stopped = None
    if asked is not None:
        item = visit.view(asked.id) | {"suggestion": session.shown(asked.id, asked.prediction)}
    elif awaited is None:
        stopped = session.store.stopped()
    entries = [
        {"id": str(id), "key": session.key(id), "label": label, "text": session.text(id)[:_EXCERPT]}
        for id, label in session.history(visit.seat.annotator, history)
    ]
    progress = session.progress()
    return {
        **progress,
        "annotator": visit.seat.annotator,
        "item": item,
        "awaited": awaited,
        "keys": list(shortcuts([name for name, _ in progress["classes"]])),
        "multiple": session.multiple,
        "spans": session.marks_spans,
        "stopped": stopped,
        "error": session.error,
        "training": session.is_training,
        "name": Path(data_name(session.store)).name,  # its folders are no business of annotators
        "revision": _revision(session.store),
        "history": entries,
    }


def _revision(store: Store) -> str:
    """It changes whenever the guidelines or the classes do."""
    guidelines = json.dumps(store.get("guidelines"))
    return f"{store.class_revision()}-{zlib.crc32(guidelines.encode()):08x}"


@router.get("/item")
def item(visit: Anyone, id: str, key: str | None = None) -> dict[str, Any]:
    return visit.view(visit.session.find(id, key))


@router.get("/picture")
def picture(visit: Anyone, id: str, key: str | None = None, full: bool = False) -> Response:
    session = visit.session
    if not session.shows_pictures:
        raise DataError("These items are not pictures.")
    content, media_type = views.encoded(views.original(session.dataset, session.find(id, key), full))
    return Response(content, media_type=media_type)


@router.post("/answer", status_code=204)
def answer(visit: Anyone, body: Answer, response: Response) -> None:
    session = visit.session
    with session.store.transaction():
        id = session.find(body.id, body.key)
        held = leases.held_by(session.store, visit.seat)
        annotation = session.answer(visit.seat, id, body.label, body.correcting, own=body.own)
        own = session.own_answer(visit.seat.annotator, id)
        if annotation is None and body.again and own is not None:
            annotation = own.seq
        if held == [id]:
            _lease_next(visit)
    if annotation is not None:
        response.headers["Alloop-Annotation"] = str(annotation)


def _lease_next(visit: Visit) -> None:
    """In the answer's own commit, so that the next request has nothing to write."""
    with suppress(DataError, DamagedStore):  # the answer is kept, and the next request tells of the fault
        visit.session.take(visit.seat)


@router.post("/undo", status_code=204)
def undo(visit: Anyone, body: Undo) -> None:
    visit.session.undo(visit.seat, visit.session.find_answered(body.id, body.annotation), body.annotation)


@router.post("/leave", status_code=204)
def leave(visit: Anyone) -> None:
    """The tab is closing, so its item may go to someone else."""
    visit.session.desk.leave(visit.seat)
    visit.session.desk.leave(bulk.seat_for(visit.seat))


@router.post("/class", status_code=204)
def add_class(visit: Anyone, body: NewClass) -> None:
    visit.session.add_class(body.name)
