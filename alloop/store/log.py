"""Turns a run's rows into records, and keeps its state up with them."""

import json
from typing import Any

from alloop.store import checksums
from alloop.store.database import UNREADABLE, Database
from alloop.store.records import Annotation, Asked, StoredItem
from alloop.store.schema import unsigned
from alloop.store.state import RunState
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.registry import stored_task

GENERATION = "generation"  # the key of a count that rises whenever rows are changed rather than added


class Log:
    """Reads only what is new, whichever process wrote it. Its caller keeps threads apart."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._generation = 0
        self.forget()

    def forget(self) -> None:
        self.state = RunState()
        self._task: Task | None = None

    def catch_up(self) -> None:
        generation = self._database.get(GENERATION, 0)
        if generation != self._generation:
            self.forget()
            self._generation = generation
        self._read_classes()
        self._read_items()
        self._read_asked()
        for annotation in self.annotations("seq > ?", self.state.last_annotation):
            self.state.add_annotation(annotation, self.task())

    def task(self) -> Task:
        if self._task is None:
            with self._database.decoding("its task"):
                self._task = stored_task(
                    self._database.get("settings"), list(self.state.class_names.values())
                )
        return self._task

    def annotations(self, condition: str, *values: Any) -> list[Annotation]:
        """Those that meet a condition in SQL."""
        found = []
        rows = self._database.execute(f"SELECT * FROM annotations WHERE {condition} ORDER BY seq", *values)
        for seq, *columns, checksum in rows:
            number, key, annotator, value, source, moment, supersedes = columns
            try:
                checksums.verify(columns, checksum)
                id = self.state.item_ids[key]
                label = self._parse_answer(value)
            except UNREADABLE as error:
                named = self.state.item_ids.get(key, "unknown")
                raise self._database.damaged(f"an answer for id {named!r} cannot be read") from error
            found.append(Annotation(seq, id, label, annotator, source, moment, number, supersedes))
        return found

    def format_label(self, label: Label | None) -> str:
        if label is None:
            return "null"
        return json.dumps(self.task().map_classes(label, self.state.class_ids.__getitem__))

    def parse_label(self, stored: str) -> Label | None:
        value = json.loads(stored)
        if value is None:
            return None
        return self.task().map_classes(value, self.state.class_names.__getitem__)

    def _parse_answer(self, stored: str) -> Label | None:
        label = self.parse_label(stored)
        task = self.task()
        if label is not None and Trait.CLASSES not in task.traits:  # else finding its classes was the check
            task.check(label)
        return label

    def _read_classes(self) -> None:
        last = next(reversed(self.state.class_names), 0)
        rows = self._database.execute("SELECT class, name, checksum FROM classes WHERE class > ?", last)
        for number, name, checksum in rows:
            checksums.verify([name], checksum)
            self.state.add_class(number, json.loads(name))
            self._task = None

    def _read_items(self) -> None:
        last = next(reversed(self.state.item_ids), 0)
        rows = self._database.execute("SELECT item, content, id, checksum FROM items WHERE item > ?", last)
        for key, content, id, checksum in rows:
            checksums.verify([content, id], checksum)
            self.state.add_item(StoredItem(key, unsigned(content), json.loads(id)))

    def _read_asked(self) -> None:
        rows = self._database.execute("SELECT * FROM asked WHERE seq > ? ORDER BY seq", self.state.last_asked)
        for seq, number, key, score, stored, confidence, holdout in rows:
            id = self.state.item_ids[key]
            prediction = self.parse_label(stored)
            self.state.add_asked(seq, Asked(id, number, score, prediction, confidence, bool(holdout)))
