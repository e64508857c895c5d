"""Answers that name classes which the model lacks: its mistakes, unless all are merely spelt another way."""

from collections.abc import Iterable, Sequence
from typing import Any

from alloop.errors import DataError, counted, listing
from alloop.store.run import Store
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, Spelling
from alloop.validation import plain


def understood(store: Store, task: Task, answer: Any) -> Label:
    """An oracle's answer as a label. `task` is the model's; classes that it lacks are added to the store's."""
    try:
        return task.check(answer)
    except DataError:
        names = _names_in(task, answer)
        if not names:
            raise
    known = _with_classes(store, names)
    return store.task().check(known if Trait.CLASS_SET in task.traits else known[0])


def understood_cell(store: Store, task: Task, cell: str) -> Label | None:
    """The same for a file's cell."""
    try:
        return task.parse_cell(cell, ".")
    except DataError:
        if Trait.CLASSES not in task.traits:
            raise
    _with_classes(store, task.from_cells([cell], None).classes)
    return store.task().parse_cell(cell, ".")


def _names_in(task: Task, answer: Any) -> list[ClassName]:
    """None at all, unless the answer consists of what could be names of classes."""
    if Trait.CLASSES not in task.traits:
        return []
    parts = [answer]
    if Trait.CLASS_SET in task.traits and isinstance(answer, Iterable) and not isinstance(answer, str):
        parts = list(answer)
    names = [plain(part) for part in parts]
    if all(isinstance(name, ClassName) and name == name and name != "" for name in names):
        return names
    return []


def _with_classes(store: Store, names: Iterable[ClassName]) -> list[ClassName]:
    """The store's class for each name, which is added if need be."""
    known = []
    for name in names:
        found = Spelling(store.classes())(str(name))
        if found is None:
            store.add_classes([name], "person")
            found = name
        known.append(found)
    return known


def respelt(task: Task, labels: Iterable[Label], classes: Sequence[ClassName]) -> list[Label]:
    """With the model's spelling of its classes, which may have been named after the answers were given."""
    spelling = Spelling(classes)

    def respell(name: ClassName) -> ClassName:
        found = spelling(str(name))
        return name if found is None else found

    return [task.map_classes(label, respell) for label in labels]


def mismatch(task: Task, labels: Sequence[Label], classes: Sequence[ClassName]) -> str | None:
    """What to say if no label names a class of the model's, and they are not all one class that it lacks."""
    named = list(dict.fromkeys(name for label in labels for name in task.classes_in(label)))
    if not named or not set(named).isdisjoint(classes):
        return None
    if len(named) == 1 and isinstance(named[0], str) == isinstance(classes[0], str):
        return None
    return (
        f"Of {counted(len(labels), 'answer')}, none names a class of the model's. They name {listing(named, 10)}, "
        f"and the model has {listing(classes, 10)}. Give the answers' name for each of the model's outputs, "
        "in order, as classes (--classes). Or answer with the model's names, in a new directory."
    )
