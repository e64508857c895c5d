"""Adds, renames, merges, removes and describes a run's classes. It needs no data and no model.

Each function returns what to say. Any process may call them at any time: the others follow the store.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from alloop.errors import DataError, SettingsError, counted, unknown
from alloop.loop import checkpoints
from alloop.loop.finishing import mode
from alloop.loop.outdated import note_outdated_figure
from alloop.store import class_changes
from alloop.store.class_list import REGROUPING, Action
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Trait
from alloop.tasks.classes import ClassName, Spelling, checked_classes, checked_description
from alloop.text import clean, fold

MAX_NAME = 200
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def add(store: Store, name: str) -> str:
    """A class that was removed comes back, with its labels."""
    with _changing(store, in_any_run=True):
        _refuse_numbered_classes(store)
        new = _checked_name(store, name)
        removed = store.class_list().removed()
        same = Spelling(removed)(str(new))
        if same is not None:
            class_changes.record(store, Action.RESTORE, removed[same])
            note_outdated_figure(store)
            return f"Brought back {same}, with its {counted(store.class_counts()[same], 'label')}."
        _refuse_if_taken(store, new)
        checked_classes([*store.classes(), new])
        store.add_classes([new], "person")
        class_changes.record(store, Action.ADD, store.class_list().ids[new])
    return f"Added {new}."


def rename(store: Store, old: str, new: str) -> str:
    with _changing(store):
        name = _found(store, old)
        new_name = _checked_name(store, new)
        if str(new_name) == str(name):
            raise DataError(f"The class is called {name!r} already.")
        _refuse_if_taken(store, new_name, name)
        class_changes.record(store, Action.RENAME, store.class_list().ids[name], new_name)
    checkpoints.rename_class(store, name, new_name)
    return f"Renamed {name} to {new_name}."


def merge(store: Store, source: str, target: str) -> str:
    with _changing(store):
        name = _found(store, source)
        heir = _found(store, target)
        if name == heir:
            raise DataError(f"The class {name!r} cannot be merged into itself. Name another.")
        _require_a_spare_class(store)
        count = store.class_counts()[name]
        ids = store.class_list().ids
        class_changes.record(store, Action.MERGE, ids[name], ids[heir])
        note_outdated_figure(store)
    return f"Merged {name}, with its {counted(count, 'label')}, into {heir}."


def remove(store: Store, which: str) -> str:
    with _changing(store):
        name = _found(store, which)
        _require_a_spare_class(store)
        count = store.class_counts()[name]
        labelled = store.labelled()
        class_changes.record(store, Action.REMOVE, store.class_list().ids[name])
        note_outdated_figure(store)
        reopened = labelled - store.labelled()
    said = f"Removed {name}."
    if not count:
        return said
    if Trait.ONE_CLASS not in store.task().traits:
        lost = counted(count, "label has lost it, and keeps its", "labels have lost it, and keep their")
        return f"{said} {lost} other classes. Undo puts it back."
    said += f" {counted(reopened, 'item')} that had it will be asked again."
    if count > reopened:
        said += f" On {count - reopened:,} more, other people's votes now stand."
    return f"{said} Undo brings the labels back."


def describe(store: Store, which: ClassName, text: str) -> str:
    """An empty text takes the description away. The same text again records nothing."""
    text = checked_description(text)
    with _changing(store, in_any_run=True):
        name = _found(store, str(which))
        if text != store.class_descriptions().get(name, ""):
            class_changes.record(store, Action.DESCRIBE, store.class_list().ids[name], text)
    if not text:
        return f"{name} has no description now."
    return f"Described {name}."


def undo(store: Store) -> str:
    """Take back the last change that stands. Answers that were given since are kept."""
    with _changing(store, in_any_run=True):
        found = class_changes.last(store)
        if found is None:
            raise DataError("There is no change of the classes to undo.")
        change, sentence = found
        class_changes.undo(store, change)
        if change.action in REGROUPING:
            note_outdated_figure(store)
        name = store.class_list().last_names[change.number]
    if change.action == Action.RENAME:
        checkpoints.rename_class(store, change.value, name)
    return f"Undone: {sentence}."


def last_change(store: Store) -> str | None:
    """What `undo` would take back."""
    found = class_changes.last(store)
    if found is None:
        return None
    return found[1]


def require_classes(store: Store) -> None:
    task = store.task()
    if Trait.CLASSES not in task.traits:
        raise DataError(f"The task {task.name} has no classes.")


@contextmanager
def _changing(store: Store, in_any_run: bool = False) -> Iterator[None]:
    require_classes(store)
    store.require_writable()
    with store.transaction():
        if not in_any_run:
            _refuse_fixed_classes(store)
        yield
        mode.follow_changes(store)


def _refuse_numbered_classes(store: Store) -> None:
    if Trait.MASK in store.task().traits:
        raise SettingsError(
            "Masks know their classes by number, so those cannot change here. To add one, put it last in classes."
        )


def _refuse_fixed_classes(store: Store) -> None:
    _refuse_numbered_classes(store)
    if store.is_estimate():
        raise SettingsError(
            f"{store.directory} holds an estimate of accuracy, whose classes are those of the model that it "
            "measures. They cannot be renamed, merged or removed here."
        )
    sources = store.sources()
    if Source.SIMULATED in sources or (store.get("simulated") and sources <= {Source.KNOWN}):
        raise SettingsError(
            f"{store.directory} holds a simulation, whose classes cannot change. Change them in the data, and "
            "use a new directory."
        )


def _require_a_spare_class(store: Store) -> None:
    if len(store.classes()) <= store.task().fewest_classes:
        fewest = "two classes" if len(store.classes()) > 1 else "one class"
        raise DataError(f"At least {fewest} must remain. Add another first.")


def _found(store: Store, typed: str) -> ClassName:
    """Only by its present name, so that a stale page cannot change the class that took another in."""
    classes = store.class_list()
    name = Spelling(classes.ids)(clean(typed))
    if name is not None:
        return name
    former = Spelling(classes.former)(clean(typed))
    if former is None:
        raise unknown("class", typed, classes.ids, DataError)
    if classes.former[former] is None:
        raise DataError(f"The class {former!r} was removed.")
    raise DataError(f"The class {former!r} is now {classes.former[former]!r}. Use that name.")


def _checked_name(store: Store, typed: str) -> ClassName:
    name = clean(typed)
    if not name or len(name) > MAX_NAME or not name.isprintable():
        raise DataError(f"A class needs a name of 1 to {MAX_NAME} printable characters.")
    if _WHOLE_NUMBER.fullmatch(name) and all(type(other) is int for other in store.classes()):
        return int(name)
    return name


def _refuse_if_taken(store: Store, new: ClassName, renamed: ClassName | None = None) -> None:
    """Data and files may go on using a former name, so it can never mean another class."""
    classes = store.class_list()
    for name in classes.ids:
        if name != renamed and fold(str(name)) == fold(str(new)):
            advice = "" if renamed is None else " To join the two, merge them."
            raise DataError(f"The class {name!r} exists already.{advice}")
    for name, present in classes.former.items():
        if name in classes.taken_back or fold(str(name)) != fold(str(new)):
            continue
        if present is None:
            raise DataError(f"{name!r} is the name of a class that was removed. Choose another name.")
        if present != renamed:
            raise DataError(
                f"{name!r} is a former name of {present!r}, and older files still mean that. Choose another name."
            )
