"""Every label that can still be read from a damaged run."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from alloop.errors import AlloopError, StoreError, counted, listing
from alloop.store import checksums, pages
from alloop.store.class_list import ClassChange, ClassList
from alloop.store.database import UNREADABLE, DamagedStore, rolled_back_copy
from alloop.store.log import class_change
from alloop.store.records import Source
from alloop.store.run import RUN_FILE, Store
from alloop.store.schema import REMOVED
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName
from alloop.tasks.number_rows import numbered
from alloop.tasks.registry import TASKS, make_task, stored_task

_MOST_NAMED = 10


@dataclass
class Rescued:
    """Attributes:
    table: id, label and round of each label that stands.
    damage: Sentences that say what is missing from the table.
    votes: id, label, annotator and source of each answer, in order. One with the source "undo" takes back
        that person's last.
    """

    table: pd.DataFrame
    task: Task
    damage: list[str]
    votes: pd.DataFrame


class _Answer(NamedTuple):
    round: Any
    item: Any  # its key; in format 1, its id as JSON
    value: Any  # None if it is damaged
    supersedes: Any = None
    annotator: Any = None
    source: Any = None


def rescue(directory: Path) -> Rescued:
    """Nothing is changed. Raises DamagedStore if no label at all can be read."""
    path = directory / RUN_FILE
    try:
        with rolled_back_copy(path) as copy:
            remains = _Remains(pages.readable_rows(copy.read_bytes()))
    except OSError as error:
        raise DamagedStore(f"Cannot read {path}: {error.strerror}. Restore it from a backup.") from error
    attempts = [remains.labels(about) for about in remains.tasks()]
    rescued = max(attempts, key=lambda attempt: len(attempt.table))
    if rescued.table.empty:
        raise DamagedStore(f"{path} is damaged, and no label can be read from it. Restore it from a backup.")
    if not _has_sound_pages(directory):
        rescued.damage.append(
            "Answers in the unreadable part of the file are missing. Where one was a correction, the label "
            "from before it is given."
        )
    return rescued


def _has_sound_pages(directory: Path) -> bool:
    try:
        Store(directory, read_only=True)
    except StoreError:
        return False
    return True


def _parsed(stored: Any) -> Any:
    """Raises one of UNREADABLE. The store writes its JSON in ASCII, so any other character is damage."""
    if not stored.isascii():
        raise ValueError(stored)
    return json.loads(stored)


def _if_sound(value: Any, columns: Sequence[Any], checksum: Any) -> Any:
    """The value; None if its row does not match its checksum."""
    try:
        checksums.verify(columns, checksum)
    except UNREADABLE:
        return None
    return value


def _name(stored: Any) -> int | str | None:
    """An id or a class; None if it is damaged."""
    with suppress(*UNREADABLE):
        name = _parsed(stored)
        if isinstance(name, int | str):
            return name
    return None


def _former_id(stored: Any) -> list[Any]:
    """Of an item whose row was removed, in a list, since it may be None. Empty for any other."""
    with suppress(*UNREADABLE):
        return [_parsed(stored)[REMOVED]]
    return []


class _Remains:
    """Rows are told apart by their shapes, since the list of tables may be what was lost."""

    def __init__(self, rows: Iterable[pages.Row]) -> None:
        self._log: dict[int, _Answer] = {}
        self._ids: dict[Any, Any] = {}  # as JSON, by item
        self._classes: dict[Any, ClassName | None] = {}  # by what stands for them in a label
        self._changes: dict[int, ClassChange | None] = {}  # by seq
        self._tasks: list[dict[str, Any]] = []
        for key, values in rows:
            self._take(key, values)

    def _take(self, key: int, values: tuple[Any, ...]) -> None:
        match values:
            case (None, number, item, annotator, value, source, _, supersedes, checksum):
                value = _if_sound(value, values[1:-1], checksum)
                self._log[key] = _Answer(number, item, value, supersedes, annotator, source)
            case (None, str(), _, _, _, _, _, _):
                self._changes[key] = None
                with suppress(*UNREADABLE):
                    self._changes[key] = class_change(key, list(values[1:]))
            case (None, number, str(id), value, _, _):  # format 1
                self._log[key] = _Answer(number, id, value)
                self._ids[id] = id
            case (None, content, str(id), _, checksum):
                self._ids[key] = _if_sound(id, [content, id], checksum)
            case (None, name, str(), checksum):
                self._classes[key] = _name(_if_sound(name, [name], checksum))
            case ("classes", names):  # format 1
                with suppress(*UNREADABLE):
                    self._classes |= {name: name for name in _parsed(names)}
            case ("settings" | None, settings):
                with suppress(*UNREADABLE):
                    self._tasks.append(stored_task(_parsed(settings)).describe())

    def tasks(self) -> list[dict[str, Any]]:
        """The description of the run's task or, if that is lost, of all that it may have been."""
        if self._tasks:
            return self._tasks[:1]
        values = []
        for answer in self._log.values():
            with suppress(*UNREADABLE):
                values.append(_parsed(answer.value))
        widths = Counter(len(value) for value in values if isinstance(value, list))
        names = numbered(max(widths, key=widths.__getitem__, default=0))
        plain_tasks = [make_task(name) for name in TASKS]
        tasks = dict.fromkeys([*plain_tasks, *(task.with_outputs(names) for task in plain_tasks)])
        return [task.describe() for task in tasks]

    def labels(self, about: dict[str, Any]) -> Rescued:
        damage = []
        classes = self._class_names(about["task"])
        unnamed = [name for stored, name in classes.items() if self._classes.get(stored) is None]
        if unnamed:
            damage.append(f"The names of some classes are lost. They are given as {listing(unnamed, 3)}.")
        classes = self._after_changes(classes, damage)
        try:
            task = stored_task(about, list(dict.fromkeys(classes.values())))
        except AlloopError:
            task = stored_task(about)
        rows = []
        unreadable = []
        without_id = 0
        removed = 0
        for item, answer in self._standing().items():
            id = _name(self._ids.get(item))
            former = _former_id(self._ids.get(item))
            if former:
                [id] = former
                removed += 1
            elif id is None:
                without_id += 1
                continue
            try:
                value = _parsed(answer.value)
                if value is not None:
                    rows.append((id, task.check(task.map_classes(value, classes.__getitem__)), answer.round))
            except UNREADABLE:
                unreadable.append(id)
        if unreadable:
            damage.append(
                f"The answers for ids {listing(unreadable, _MOST_NAMED)} are damaged, and are left out."
            )
        if without_id:
            damage.append(f"Left out, since their ids are damaged: {counted(without_id, 'answer')}.")
        table = pd.DataFrame(rows, columns=["id", "label", "round"])
        if removed:
            damage.append(
                "Some rows had been removed from the data. Their labels have their former id, or none."
            )
            table["id"] = pd.Series([id for id, _, _ in rows], dtype=object)
        return Rescued(table, task, damage, self._votes(task, classes))

    def _votes(self, task: Task, classes: dict[Any, ClassName]) -> pd.DataFrame:
        rows = []
        for _, answer in sorted(self._log.items()):
            stored_id = self._ids.get(answer.item)
            [id] = _former_id(stored_id) or [_name(stored_id)]
            with suppress(*UNREADABLE):
                label = _parsed(answer.value)
                if label is not None:
                    label = task.check(task.map_classes(label, classes.__getitem__))
                if answer.source != Source.CONSENSUS:
                    rows.append((id, label, answer.annotator, answer.source))
        return pd.DataFrame(rows, columns=["id", "label", "annotator", "source"], dtype=object)

    def _after_changes(self, names: dict[Any, ClassName], damage: list[str]) -> dict[Any, ClassName]:
        """A removed class keeps its labels, since its removal can no longer be undone."""
        if not self._changes:
            return names
        changes = [
            self._changes.get(seq) for seq in range(1, max(self._changes) + 1)[: len(self._changes) + 1]
        ]
        with suppress(*UNREADABLE):
            classes = ClassList(names, changes)  # type: ignore[arg-type]
            if classes.removed():
                damage.append(
                    f"Labels of the removed classes {listing(classes.removed())} are among those given."
                )
            return {number: classes.last_names[classes.heir(number)] for number in names}
        damage.append("The record of renamed and merged classes is damaged, so each has its first name.")
        return names

    def _standing(self) -> dict[Any, _Answer]:
        """A later answer supersedes an earlier one even when it cannot be read, or names a wrong item."""
        superseded = {answer.supersedes for answer in self._log.values()}
        standing = {}
        for seq, answer in sorted(self._log.items()):
            standing[answer.item] = answer
            if seq in superseded:
                standing[answer.item] = answer._replace(value=None)
        return standing

    def _class_names(self, task_name: str) -> dict[Any, ClassName]:
        """A class whose name is lost is called by its place in the class list."""
        known = self._classes or dict.fromkeys(self._classes_in_use(task_name))
        names = {}
        for stored, name in known.items():
            if name is None:
                name = f"class {stored}"
            names[stored] = name
        return names

    def _classes_in_use(self, task_name: str) -> list[Any]:
        task = make_task(task_name)
        used: list[Any] = []
        for answer in self._log.values():
            with suppress(*UNREADABLE):
                task.map_classes(_parsed(answer.value), used.append)
        return [stored for stored in used if isinstance(stored, int | str)]
