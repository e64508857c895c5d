"""The routes of search, and of labelling a screenful of like items."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from alloop.errors import DataError
from alloop.labeling.finding import bulk, search
from alloop.labeling.web.visitor import Anyone

router = APIRouter(prefix="/api")


class Anchor(BaseModel):
    id: str
    key: str


class Answer(Anchor):
    label: str | list[str] | None


class Answers(BaseModel):
    answers: list[Answer]


class Saved(BaseModel):
    id: str
    annotation: int


class Undo(BaseModel):
    saved: list[Saved]


@router.get("/search")
def find(
    visit: Anyone,
    words: str | None = None,
    like: str | None = None,
    key: str | None = None,
    open: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    session = visit.session
    if words is not None and like is None:
        found = search.by_words(session, words, open, offset)
    elif like is not None and words is None:
        found = search.by_likeness(session, session.find(like, key), open, offset)
    else:
        raise DataError("Search either by words or by likeness to an item.")
    return {"items": visit.cards(found.ids), "more": found.more, "note": found.note}


@router.post("/bulk/offer")
def offer(visit: Anyone, body: Anchor) -> dict[str, Any]:
    session = visit.session
    offered = bulk.offer(session, visit.seat, session.find(body.id, body.key))
    return {"items": visit.cards(offered.ids), "label": offered.label, "note": offered.note}


@router.post("/bulk")
def save(visit: Anyone, body: Answers) -> dict[str, Any]:
    answers = [bulk.Answer(answer.id, answer.key, answer.label) for answer in body.answers]
    outcome = bulk.save(visit.session, visit.seat, answers)
    saved = [{"id": id, "annotation": annotation} for id, annotation in outcome.done.items()]
    return {"saved": saved, "refused": _refused(outcome)}


@router.post("/bulk/undo")
def undo(visit: Anyone, body: Undo) -> dict[str, Any]:
    outcome = bulk.undo(visit.session, visit.seat, [(saved.id, saved.annotation) for saved in body.saved])
    return {"undone": len(outcome.done), "refused": _refused(outcome)}


def _refused(outcome: bulk.Outcome) -> list[dict[str, str]]:
    return [{"id": id, "error": error} for id, error in outcome.refused.items()]
