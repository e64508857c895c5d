"""The annotators, their links and their agreement."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from alloop.labeling.web.visitor import Owner
from alloop.loop.answers import checked_annotator
from alloop.loop.crowd.team import Member, read_team
from alloop.store import links

router = APIRouter(prefix="/api")


class Change(BaseModel):
    action: Literal["invite", "revoke"]
    name: str


@router.get("/team")
def team(visit: Owner) -> dict[str, Any]:
    found = read_team(visit.session.store)
    agreement = None
    if found.agreement is not None:
        agreement = {**found.agreement._asdict(), "items": found.shared}
    return {
        "annotators": [_annotator(member) for member in found.members],
        "agreement": agreement,
        "agreement_text": found.agreement_text,
        "overlap": found.overlap,
        "disputed": found.disputed,
    }


def _annotator(member: Member) -> dict[str, Any]:
    return {
        "name": member.name,
        "link": member.token and f"/?token={member.token}",
        "is_revoked": member.is_revoked,
        "labels": member.labels,
        "skips": member.skips,
        "shared": member.shared,
        "reliability": member.reliability and member.reliability._asdict(),
        "reliability_text": member.reliability_text,
    }


@router.post("/team", status_code=204)
def change_team(visit: Owner, body: Change) -> None:
    name = checked_annotator(body.name)
    assert name is not None
    if body.action == "invite":
        links.invite(visit.session.store, name)
    else:
        links.revoke(visit.session.store, name)
