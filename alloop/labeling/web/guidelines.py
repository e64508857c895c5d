"""The routes of the guidelines, which everyone reads and the owner writes."""

from fastapi import APIRouter
from pydantic import BaseModel

from alloop.labeling import guidelines
from alloop.labeling.web.visitor import Anyone, Owner

router = APIRouter(prefix="/api")


class Guidelines(BaseModel):
    text: str


@router.get("/guidelines")
def read(visit: Anyone) -> Guidelines:
    return Guidelines(text=guidelines.get(visit.session.store))


@router.post("/guidelines", status_code=204)
def write(visit: Owner, body: Guidelines) -> None:
    guidelines.put(visit.session.store, body.text)
