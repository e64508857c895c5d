"""The one way by which an answer reaches the store. It needs no data and no model."""

from collections.abc import Mapping
from typing import Any

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.store.records import Annotation, Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Trait
from alloop.tasks.classes import checked_classes
from alloop.text import clean, fold
from alloop.validation import plain

MAX_CLASS_NAME = 200


def tell(store: Store, answers: Mapping[Any, Any], source: Source) -> list[Id]:
    """Commit all of {id: label}, or none of it. None is a skip.

    Returns the ids whose skip was passed over, since a skip never replaces a label.
    """
    if not hasattr(answers, "items"):
        raise DataError(f"tell takes {{id: label}}, not a {type(answers).__name__}.")
    store.require_writable()
    with store.transaction():
        task = store.task()
        asked = store.asked()
        standing = store.answers()
        new: dict[Id, Label | None] = {}
        still_labelled = []
        for given_id, label in answers.items():
            id = plain(given_id)
            if type(id) not in (int, str) or (id not in asked and id not in standing):
                raise DataError(
                    f"Unknown id {id!r}: it was never asked. Give labels you already have as known=."
                )
            if label is not None:
                label = task.check(label)
            if id in standing and label == standing[id].label:
                continue
            if id in standing and label is None:
                still_labelled.append(id)
            else:
                new[id] = label
        store.add_annotations(new, source)
    return still_labelled


def undo(store: Store, id: Id) -> None:
    """Take back the latest answer: to the one before it, or to an open item."""
    store.require_writable()
    with store.transaction():
        if id not in store.answers():
            return
        earlier = _label_before_last(store, id)
        if earlier is not None or id in store.asked():
            store.add_annotations({id: earlier}, Source.UNDO)


def _label_before_last(store: Store, id: Id) -> Label | None:
    given = not_undone(store, id)
    if len(given) < 2:
        return None
    return given[-2].label


def not_undone(store: Store, id: Id) -> list[Annotation]:
    """An item's answers in order, less those that were taken back."""
    given: list[Annotation] = []
    for annotation in store.annotations_of(id):
        if annotation.source == Source.UNDO:
            del given[-1:]
        else:
            given.append(annotation)
    return given


def add_class(store: Store, name: str) -> None:
    name = clean(name)
    if not name or len(name) > MAX_CLASS_NAME or not name.isprintable():
        raise DataError(f"A class needs a name of 1 to {MAX_CLASS_NAME} printable characters.")
    store.require_writable()
    with store.transaction():
        task = store.task()
        if Trait.CLASSES not in task.traits:
            raise DataError(f"The task {task.name} has no classes.")
        for existing in task.classes:
            if fold(str(existing)) == fold(name):
                raise DataError(f"The class {existing!r} exists already.")
        checked_classes([*task.classes, name])
        store.add_classes([name], "person")
