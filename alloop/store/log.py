"""Turns a run's rows into records, and keeps its state up with them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from alloop.store import checksums
from alloop.store.class_list import ClassChange, ClassList
from alloop.store.database import UNREADABLE, Database
from alloop.store.records import Annotation, Asked, Edit, StoredItem
from alloop.store.schema import REMOVED, unsigned
from alloop.store.state import RunState
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.registry import stored_task

GENERATION = "generation"  # the key of a count that rises whenever rows are changed rather than added
WITHDRAWALS = "withdrawals"


class _EditedText(NamedTuple):
    last_annotation: int  # the seq of the run's last one before the edit
    before: str | None  # None if it was not stored
    now: str  # after this edit and all later ones


class Log:
    """Reads only what is new, whichever process wrote it. Its caller keeps threads apart."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._generation = (0, 0)
        self.forget()

    def forget(self) -> None:
        self.state = RunState()
        self.class_list = ClassList({})
        self._task: Task | None = None
        self._edited_texts: dict[int, list[_EditedText]] = {}  # by key, where labels mark places in texts

    def catch_up(self) -> None:
        """Rows are parsed after the file is let go, since a reader holds up every other process's commit."""
        select = self._database.execute
        with self._one_version():
            generation = (self._database.get(GENERATION, 0), self._database.get(WITHDRAWALS, 0))
            if generation != self._generation:
                self.forget()
                self._generation = generation
            self._read_classes()
            state = self.state
            items = select("SELECT item, content, id, checksum FROM items WHERE item > ?", state.last_item)
            edits = []
            if not state.last_item:  # an edit starts a generation
                edits = select("SELECT rowid, item, last_annotation, content FROM edits ORDER BY rowid")
                self._edited_texts = self._read_edited_texts() if edits else {}
            asked = select("SELECT * FROM asked WHERE seq > ? ORDER BY seq", state.last_asked)
            annotations = self._annotation_rows("seq > ?", state.last_annotation)
        self._add_items(items)
        self._add_edits(edits)
        self._add_asked(asked)
        for key, annotation in list(self._parse_annotations(annotations)):
            if key in self.state.former_ids:
                self.state.add_removed_annotation(annotation, self.task())
            else:
                self.state.add_annotation(annotation, self.task())

    @contextmanager
    def _one_version(self) -> Iterator[None]:
        """Several queries see one version of the file."""
        self._database.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            if self._database.in_transaction:  # some errors roll it back
                self._database.execute("RELEASE reading")

    def task(self) -> Task:
        if self._task is None:
            with self._database.decoding("its task"):
                task = stored_task(self._database.get("settings"), list(self.class_list.ids))
                self._task = replace(task, former_names=self.class_list.former)
        return self._task

    def annotations(self, condition: str, *values: Any, of_removed: bool = False) -> list[Annotation]:
        """Those that meet a condition in SQL: of the rows that are in the data, or else of the others."""
        found = self._parse_annotations(self._annotation_rows(condition, *values))
        return [annotation for key, annotation in found if (key in self.state.former_ids) == of_removed]

    def _annotation_rows(self, condition: str, *values: Any) -> list[Any]:
        return self._database.execute(f"SELECT * FROM annotations WHERE {condition} ORDER BY seq", *values)

    def _parse_annotations(self, rows: list[Any]) -> Iterator[tuple[int, Annotation]]:
        for seq, *columns, checksum in rows:
            number, key, annotator, value, source, moment, supersedes = columns
            try:
                checksums.verify(columns, checksum)
                id = self.state.part_with(key).item_ids[key]
                label = self._parse_answer(value)
            except UNREADABLE as error:
                named = self.state.item_ids.get(key, "unknown")
                raise self._database.damaged(f"an answer for id {named!r} cannot be read") from error
            if label is not None and key in self._edited_texts:
                label = self._moved(label, key, seq)
            removed_class = None
            if label is None and value != "null":
                removed_class = self.class_list.last_names[self.class_list.heir(json.loads(value))]
            yield (
                key,
                Annotation(seq, id, label, annotator, source, moment, number, supersedes, removed_class),
            )

    def _read_edited_texts(self) -> dict[int, list[_EditedText]]:
        found: dict[int, list[_EditedText]] = {}
        if self.task().input_kind != "text":
            return found
        rows = self._database.execute(
            "SELECT item, last_annotation, edits.view, items.view FROM edits JOIN items USING (item) "
            "WHERE items.view IS NOT NULL ORDER BY edits.rowid"
        )
        for key, last_annotation, before, now in rows:
            edit = _EditedText(int(last_annotation), before and _text_in(before), _text_in(now))
            found.setdefault(key, []).append(edit)
        return found

    def _moved(self, label: Label, key: int, seq: int) -> Label:
        """What is stored stays as it was given, so taking an edit back restores every span."""
        for edit in self._edited_texts[key]:
            if seq <= edit.last_annotation:
                return self.task().moved(label, edit.before, edit.now)
        return label

    def format_label(self, label: Label | None) -> str:
        """A model that was fitted before a change may still use a former name."""
        if label is not None and self.class_list.relabelled_by:
            label = self.task().carried_over(label)
        if label is None:
            return "null"
        return json.dumps(self.task().map_classes(label, self.class_list.ids.__getitem__))

    def parse_label(self, stored: str) -> Label | None:
        """None for a skip, and for a label that was nothing but a removed class."""
        value = json.loads(stored)
        if value is None:
            return None
        task = self.task()
        if not self.class_list.relabelled_by:
            return task.map_classes(value, self.class_list.names.__getitem__)
        label = task.map_classes(value, self.class_list.present)
        return task.without_removed(label)

    def _parse_answer(self, stored: str) -> Label | None:
        label = self.parse_label(stored)
        task = self.task()
        if label is not None and Trait.CLASSES not in task.traits:  # else finding its classes was the check
            task.check(label)
        return label

    def _read_classes(self) -> None:
        before = self.class_list
        last = next(reversed(before.first_names), 0)
        rows = self._database.execute("SELECT class, name, checksum FROM classes WHERE class > ?", last)
        names = {}
        for number, name, checksum in rows:
            checksums.verify([name], checksum)
            names[number] = json.loads(name)
        rows = self._database.execute("SELECT * FROM class_changes WHERE seq > ?", len(before.changes))
        changes = [class_change(seq, columns) for seq, *columns in rows]
        if not names and not changes:
            return
        self.class_list = ClassList(before.first_names | names, before.changes + changes)
        self._task = None
        if self.class_list.relabelled_by != before.relabelled_by:
            self.state = RunState()

    def _add_items(self, rows: list[Any]) -> None:
        state = self.state
        for key, content, stored_id, checksum in rows:
            checksums.verify([content, stored_id], checksum)
            id = json.loads(stored_id)
            if isinstance(id, dict):
                state.add_removed_item(key, unsigned(content), id[REMOVED])
            else:
                state.add_item(StoredItem(key, unsigned(content), id))

    def _add_edits(self, rows: list[Any]) -> None:
        for own_key, key, last_annotation, content in rows:
            part = self.state.part_with(key)
            edit = Edit(own_key, int(last_annotation), unsigned(content))
            part.edits.setdefault(part.item_ids[key], []).append(edit)

    def _add_asked(self, rows: list[Any]) -> None:
        for seq, number, key, score, stored, confidence, holdout in rows:
            part = self.state.part_with(key)
            prediction = self.parse_label(stored)
            if prediction is not None and key in self._edited_texts:
                prediction = self._moved(prediction, key, 0)
            if prediction is None:
                confidence = None
            part.add_asked(
                seq, Asked(part.item_ids[key], number, score, prediction, confidence, bool(holdout))
            )
            self.state.last_asked = seq


def _text_in(view: str) -> str:
    return json.loads(view)["fields"]["text"]


def class_change(seq: int, row: list[Any]) -> ClassChange:
    """From the other columns of its row. Raises one of UNREADABLE."""
    *columns, checksum = row
    checksums.verify(columns, checksum)
    action, number, value, last_annotation, revision, _ = columns
    return ClassChange(seq, action, number, json.loads(value), last_annotation, revision)
