"""A person's own answer to an item, and taking it back."""

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.loop import answers
from alloop.store.records import Annotation, Annotator
from alloop.store.run import Store


class Conflict(DataError):
    """The item, or its answer, is no longer what was shown."""


def own_answer(store: Store, annotator: Annotator, id: Id) -> Annotation | None:
    with store.state() as state:
        if id not in state.ballots:
            return None
        return state.ballots[id].latest(annotator)


def take_back(store: Store, annotator: Annotator, id: Id, annotation: int | None) -> None:
    """One's own latest answer. If the number of an `annotation` is given, it must still be that one."""
    with store.transaction():
        own = own_answer(store, annotator, id)
        if annotation is not None and (own is None or own.seq != annotation):
            raise Conflict("That item has been changed elsewhere since, so nothing was undone.")
        answers.undo(store, id, annotator)
