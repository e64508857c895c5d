"""The owner's routes for the end of a run: advice on stopping, the work that is left, and finishing."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from alloop.errors import counted
from alloop.labeling.web.visitor import Owner
from alloop.loop import judging
from alloop.loop.advice import stored_advice
from alloop.loop.finishing import mode
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.statement import Delivery

router = APIRouter(prefix="/api")


class Bound(BaseModel):
    max_error: float
    confidence: float


@router.get("/finish")
def standing(visit: Owner) -> dict[str, Any]:
    visit.session.refuse_in_estimate("Finishing")
    store = visit.session.store
    advice = stored_advice(store)
    promise = mode.latest_promise(store)
    delivery = Delivery.read(store)
    return {
        **dict(promise),
        "advice": advice and advice.text,
        "stage": mode.stage(store),
        "statement": delivery and delivery.statement(),
    }


@router.post("/forecast")
def forecast(visit: Owner, body: Bound) -> dict[str, str]:
    with visit.session.judging("Finishing") as run:
        promise = Promise.of(dict(body))
        rows = len(run.dataset)
        allowed = f"That allows {counted(promise.allowed(rows), 'wrong label')} among {rows:,} rows."
        return {"text": f"{allowed} {judging.forecast_in_words(run, promise)}"}


@router.post("/finish", status_code=204)
def begin(visit: Owner, body: Bound) -> None:
    visit.session.refuse_in_estimate("Finishing")
    mode.begin(visit.session.store, Promise.of(dict(body)))


@router.post("/finish/cancel", status_code=204)
def cancel(visit: Owner) -> None:
    mode.end(visit.session.store)
