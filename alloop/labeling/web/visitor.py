"""Who a request is from, and how an item is shown to them. Every module of routes uses these."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request

from alloop.data.dataset import Id
from alloop.errors import AlloopError
from alloop.labeling.session import Session
from alloop.store.leases import Seat


class NotOwner(AlloopError):
    """An annotator's link was used for what only the owner's may do."""


@dataclass(frozen=True)
class Visit:
    session: Session
    seat: Seat

    @property
    def is_owner(self) -> bool:
        return self.seat.annotator is None

    def view(self, id: Id) -> dict[str, Any]:
        session = self.session
        return {
            "id": str(id),
            "key": session.key(id),
            "picture": session.shows_pictures,
            "fields": list(session.fields(id).items()),
        }


async def _visit(request: Request, tab: Annotated[str, Query(max_length=64)] = "") -> Visit:
    return Visit(request.app.state.session, Seat(request.state.annotator, tab))


Anyone = Annotated[Visit, Depends(_visit)]


async def _owners_visit(visit: Anyone) -> Visit:
    if not visit.is_owner:
        raise NotOwner("Only the owner's link can do that.")
    return visit


Owner = Annotated[Visit, Depends(_owners_visit)]
