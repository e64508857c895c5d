"""Renaming, merging, removing and describing classes."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel

from alloop.errors import DataError
from alloop.labeling.web.visitor import Anyone, Owner
from alloop.loop import classes

router = APIRouter(prefix="/api")


class Change(BaseModel):
    action: Literal["rename", "merge", "remove", "describe", "undo"]
    name: str | None = None
    to: str | None = None
    description: str | None = None


@router.get("/classes")
def listed(visit: Anyone) -> dict[str, Any]:
    store = visit.session.store
    descriptions = store.class_descriptions()
    return {
        "classes": [
            {"name": str(name), "count": count, "description": descriptions.get(name, "")}
            for name, count in store.class_counts().items()
        ],
        "last_change": classes.last_change(store),
    }


@router.post("/classes")
def change(visit: Owner, body: Change) -> dict[str, str]:
    store = visit.session.store
    match body.action:
        case "rename":
            said = classes.rename(store, _given(body, "name"), _given(body, "to"))
        case "merge":
            said = classes.merge(store, _given(body, "name"), _given(body, "to"))
        case "remove":
            said = classes.remove(store, _given(body, "name"))
        case "describe":
            said = classes.describe(store, _given(body, "name"), _given(body, "description"))
        case "undo":
            said = classes.undo(store)
    return {"said": said}


def _given(body: Change, field: str) -> str:
    value = getattr(body, field)
    if value is None:
        raise DataError(f"To {body.action} a class, send {field!r} too.")
    return value
