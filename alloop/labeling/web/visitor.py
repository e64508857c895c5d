"""Who a request is from, and how an item is shown to them. Every module of routes uses these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request

from alloop.data.dataset import Id
from alloop.errors import AlloopError
from alloop.labeling.cards import cards
from alloop.labeling.finding import bulk
from alloop.labeling.session import Session
from alloop.store.leases import Seat
from alloop.tasks.spans.tokens import piece_offsets


class NotOwner(AlloopError):
    """An annotator's link was used for what only the owner's may do."""


@dataclass(frozen=True)
class Visit:
    session: Session
    seat: Seat

    @property
    def is_owner(self) -> bool:
        return self.seat.annotator is None

    def require_owner(self) -> None:
        if not self.is_owner:
            raise NotOwner("Only the owner's link can do that.")

    def view(self, id: Id) -> dict[str, Any]:
        session = self.session
        view = {
            "id": str(id),
            "key": session.key(id),
            "picture": session.shows_pictures,
            "fields": list(session.fields(id).items()),
            "context": list(session.context(id).items()),
        }
        if session.marks_spans:
            view["pieces"] = piece_offsets(session.text(id)).tolist()
        return view

    def cards(self, ids: Sequence[Id]) -> list[dict[str, Any]]:
        """Views, each with how its item stands."""
        standings = cards(self.session, [self.seat, bulk.seat_for(self.seat)], ids)
        return [self.view(id) | standing for id, standing in zip(ids, standings, strict=True)]


async def _visit(request: Request, tab: Annotated[str, Query(max_length=64)] = "") -> Visit:
    return Visit(request.app.state.session, Seat(request.state.annotator, tab))


Anyone = Annotated[Visit, Depends(_visit)]


async def _owners_visit(visit: Anyone) -> Visit:
    visit.require_owner()
    return visit


Owner = Annotated[Visit, Depends(_owners_visit)]
