"""The routes of review: lists of answers, flags, and the model's confusions."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from alloop.labeling import confusions
from alloop.labeling.finding.search import PAGE
from alloop.labeling.review import OWNERS_LISTS, Review, Show
from alloop.labeling.web.visitor import Anyone, Owner
from alloop.loop import judging
from alloop.store import suspects

router = APIRouter(prefix="/api")


class Flag(BaseModel):
    id: str
    key: str
    note: str | None  # None takes the flag away


@router.get("/review")
def review(
    visit: Anyone, show: Show = "all", value: str = "", offset: Annotated[int, Query(ge=0)] = 0
) -> dict[str, Any]:
    if show in OWNERS_LISTS:
        visit.require_owner()
    lists = Review(visit.session, visit.seat.annotator)
    ids = lists.ids(show, value)
    return {
        "items": visit.cards(ids[offset : offset + PAGE]),
        "total": len(ids),
        "more": offset + PAGE < len(ids),
        "counts": lists.counts(),
        "annotators": lists.annotators(),
        "judged": suspects.judged(visit.session.store),
    }


@router.post("/suspects", status_code=204)
def find_suspects(visit: Owner) -> None:
    with visit.session.judging("Checking the labels") as run:
        judging.queue_suspects(run)


@router.post("/flag", status_code=204)
def flag(visit: Anyone, body: Flag) -> None:
    session = visit.session
    session.flag(visit.seat.annotator, session.find(body.id, body.key), body.note)


@router.get("/confusions")
def confused(visit: Anyone) -> dict[str, Any]:
    found = confusions.count(visit.session)
    pairs = [
        {"predicted": predicted, "given": given, "count": count} for predicted, given, count in found.pairs
    ]
    return {"pairs": pairs, "of": found.of, "note": found.note}
