"""The durable record of a run: its classes and items, what was asked, every annotation, and each round.

Annotations and rounds are only added. A later one supersedes an earlier one.
"""

import itertools
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from alloop.data.dataset import Id
from alloop.errors import StoreError
from alloop.store import traces
from alloop.store.database import UNREADABLE, Database, Schema, refuse_if_deleted
from alloop.store.migrations import run_from_format_1
from alloop.store.records import Annotation, Asked, Query, Round, Source, StoredItem
from alloop.store.schema import RUN_TABLES, signed, unsigned
from alloop.store.state import RunState
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import make_task

RUN_FILE = "run.sqlite"
_SCHEMA = Schema(
    RUN_TABLES,
    {1: run_from_format_1},
    traces.of_run,
    remedy="Restore it from a backup, or rescue the labels that can be read: alloop export {} labels.csv --labels",
)


class Store(Database):
    """Takes and gives the data's ids and the classes' names; the tables hold item keys and class ids."""

    def __init__(self, directory: Path | None, read_only: bool = False) -> None:
        self.directory = directory
        self._rolled_back()
        super().__init__(directory and directory / RUN_FILE, _SCHEMA, read_only)

    @classmethod
    def started(cls, directory: Path | None, read_only: bool = False) -> Self | None:
        """The run in a directory, if one has begun there. Nothing is created."""
        if directory is None or not (directory / RUN_FILE).is_file():
            return None
        store = cls(directory, read_only)
        if store.get("settings") is None:
            store.close()
            return None
        return store

    @classmethod
    def existing(cls, directory: Path, read_only: bool = False) -> Self:
        """The run in a directory. With `read_only`, a copy that leaves even an older format as it is."""
        store = cls.started(directory, read_only)
        if store is None:
            refuse_if_deleted(directory / RUN_FILE, _SCHEMA)
            raise StoreError(f"{directory} holds no alloop run.")
        return store

    # The state, which follows the log

    def _rolled_back(self) -> None:
        self._state = RunState()
        self._task: Task | None = None
        self._generation = 0
        self._changes_seen: tuple[int, int] | None = None

    @contextmanager
    def _current(self) -> Iterator[RunState]:
        """The state, after reading only what is new, whichever process wrote it."""
        with self._lock:
            changes = (self.value("PRAGMA data_version"), self._connection.total_changes)
            if changes != self._changes_seen:
                with self._reading(), self.decoding("a class, an item or a query"):
                    self._catch_up()
                self._changes_seen = changes
            yield self._state

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Several queries see one version of the file."""
        self.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            if self._connection.in_transaction:  # some errors roll it back
                self.execute("RELEASE reading")

    def _catch_up(self) -> None:
        generation = self.generation()
        if generation != self._generation:
            self._rolled_back()
            self._generation = generation
        state = self._state
        last_class = next(reversed(state.class_names), 0)
        for number, name in self.execute("SELECT class, name FROM classes WHERE class > ?", last_class):
            state.add_class(number, json.loads(name))
            self._task = None
        last_item = next(reversed(state.item_ids), 0)
        for key, content, id in self.execute("SELECT item, content, id FROM items WHERE item > ?", last_item):
            state.add_item(StoredItem(key, unsigned(content), json.loads(id)))
        for seq, asked in self._read_asked(state.last_asked):
            state.add_asked(seq, asked)
        for annotation in self._read_annotations("seq > ?", state.last_annotation):
            state.add_annotation(annotation, self._cached_task())

    def generation(self) -> int:
        """It rises whenever ids or rounds are changed rather than added."""
        return self.get("generation", 0)

    def _start_generation(self) -> None:
        self.put("generation", self.generation() + 1)

    def _cached_task(self) -> Task:
        if self._task is None:
            with self.decoding("its task"):
                self._task = make_task(self.get("settings")["task"], list(self._state.class_names.values()))
        return self._task

    def _parse_label(self, stored: str) -> Label | None:
        value = json.loads(stored)
        if value is None:
            return None
        return self._cached_task().map_classes(value, self._state.class_names.__getitem__)

    def _parse_answer(self, stored: str) -> Label | None:
        label = self._parse_label(stored)
        task = self._cached_task()
        if label is not None and Trait.CLASSES not in task.traits:  # else finding its classes was the check
            task.check(label)
        return label

    def _format_label(self, label: Label | None) -> str:
        if label is None:
            return "null"
        return json.dumps(self._cached_task().map_classes(label, self._state.class_ids.__getitem__))

    def _read_asked(self, after: int) -> list[tuple[int, Asked]]:
        found = []
        for seq, number, key, score, prediction, confidence, holdout in self.execute(
            "SELECT * FROM asked WHERE seq > ? ORDER BY seq", after
        ):
            id = self._state.item_ids[key]
            found.append(
                (seq, Asked(id, number, score, self._parse_label(prediction), confidence, bool(holdout)))
            )
        return found

    def _read_annotations(self, condition: str, *values: Any) -> list[Annotation]:
        found = []
        for seq, number, key, annotator, value, source, moment, supersedes in self.execute(
            f"SELECT * FROM annotations WHERE {condition} ORDER BY seq", *values
        ):
            try:
                id = self._state.item_ids[key]
                label = self._parse_answer(value)
            except UNREADABLE as error:
                named = self._state.item_ids.get(key, "unknown")
                raise self.damaged(f"an answer for id {named!r} cannot be read") from error
            found.append(Annotation(seq, id, label, annotator, source, moment, number, supersedes))
        return found

    # Classes

    def task(self) -> Task:
        """The run's task, with every class so far."""
        with self._current():
            return self._cached_task()

    def classes(self, source: str | None = None) -> list[ClassName]:
        """In the order of the model's outputs: all, or those that came from "data" or from a "person"."""
        rows = self.execute("SELECT name, source FROM classes ORDER BY class")
        with self.decoding("a class"):
            return [json.loads(name) for name, its_source in rows if source in (None, its_source)]

    def add_classes(self, names: Iterable[ClassName], source: str) -> None:
        """Append those that are new."""
        with self.transaction(), self._current() as state:
            new = [(json.dumps(name), source) for name in names if name not in state.class_ids]
            self.execute_many("INSERT INTO classes VALUES (NULL, ?, ?)", new)

    def class_counts(self) -> dict[ClassName, int]:
        with self._current() as state:
            return {name: state.class_counts[name] for name in state.class_ids}

    # Items

    def items(self) -> Mapping[Id, StoredItem]:
        with self._current() as state:
            return state.items

    def add_items(self, contents: Mapping[Id, int], views: Mapping[Id, Any] | None = None) -> None:
        """Record those that are new, by the hash of their content. A view is JSON that shows one to a person."""
        with self.transaction(), self._current() as state:
            rows = []
            for id, content in contents.items():
                if id not in state.items:
                    view = json.dumps(views[id]) if views else None
                    rows.append((signed(content), json.dumps(id), view))
            self.execute_many("INSERT INTO items VALUES (NULL, ?, ?, ?)", rows)

    def view(self, id: Id) -> Any:
        """How an item looked when it was asked, if that was stored; see alloop.data.views."""
        stored = self.value("SELECT view FROM items WHERE item = ?", self.items()[id].key)
        with self.decoding(f"the view of id {id!r}"):
            return json.loads(stored or "null")

    def move_items(self, new_ids: Mapping[int, Id]) -> None:
        """Give items, by key, the ids that their content has now."""
        with self.transaction():
            rows = [(json.dumps(id), key) for key, id in new_ids.items()]
            self.execute_many("UPDATE items SET id = ? WHERE item = ?", rows)
            self._start_generation()

    # Annotations

    def add_annotations(
        self, labels: Mapping[Id, Label | None], source: Source, annotator: str | None = None
    ) -> None:
        """Append checked labels of recorded items. Answers come through alloop.loop.answers."""
        with self.transaction(), self._current() as state:
            open_round = max(0, self.last_query())
            rows = []
            for id, label in labels.items():
                earlier = state.asked.get(id) or state.answers.get(id)
                number = earlier.round if earlier else open_round
                value = self._format_label(label)
                key = state.items[id].key
                rows.append((number, key, annotator, value, source.value, time.time(), state.latest.get(id)))
            self.execute_many("INSERT INTO annotations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)

    def annotations(self, after: int = 0, until: int | None = None) -> list[Annotation]:
        """The log, or the part of it between two sequence numbers."""
        with self._current() as state:
            if until is None:
                until = state.last_annotation
            return self._read_annotations("seq > ? AND seq <= ?", after, until)

    def annotations_of(self, id: Id) -> list[Annotation]:
        with self._current() as state:
            return self._read_annotations("item = ? AND seq <= ?", state.items[id].key, state.last_annotation)

    def last_labels_from(self, source: Source) -> dict[Id, Label | None]:
        """What one source last said of each item, whether or not that still stands."""
        with self._current() as state:
            given = self._read_annotations("source = ? AND seq <= ?", source.value, state.last_annotation)
        return {annotation.id: annotation.label for annotation in given}

    def sources(self) -> set[str]:
        with self._current() as state:
            return set(state.sources)

    def answers(self) -> Mapping[Id, Annotation]:
        """The label or skip that stands for each id, the most recent last."""
        with self._current() as state:
            return state.answers

    def labels(self) -> dict[Id, Label]:
        with self._current() as state:
            return {id: answer.label for id, answer in state.answers.items() if answer.label is not None}

    def latest_answers(self, most: int) -> list[Annotation]:
        """The latest answers to queries, newest first."""
        with self._current() as state:
            answers = (answer for answer in reversed(state.answers.values()) if answer.id in state.asked)
            return list(itertools.islice(answers, most))

    def spent(self) -> int:
        """The number of labels that stand."""
        with self._current() as state:
            return state.spent

    def last_annotation(self) -> int:
        with self._current() as state:
            return state.last_annotation

    # Queries

    def add_query(self, query: Query, items: Sequence[Asked]) -> None:
        with self.transaction(), self._current() as state:
            record = (
                query.number,
                query.seconds,
                self._settings_key(query.settings),
                query.strategy_revision,
            )
            self.execute("INSERT INTO queries VALUES (?, ?, ?, ?)", *record)
            rows = []
            for item in items:
                key = state.items[item.id].key
                prediction = self._format_label(item.prediction)
                rows.append((query.number, key, item.score, prediction, item.confidence, item.holdout))
            self.execute_many("INSERT INTO asked VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            self.put("stopped", None)

    def queries(self) -> list[Query]:
        rows = self.execute(
            "SELECT round, seconds, description, strategy_revision FROM queries JOIN settings USING (settings) "
            "ORDER BY round"
        )
        with self.decoding("a query's settings"):
            return [
                Query(number, seconds, json.loads(text), revision) for number, seconds, text, revision in rows
            ]

    def last_query(self) -> int:
        """The number of the latest query's round; -1 before the first."""
        return self.value("SELECT coalesce(max(round), -1) FROM queries")

    def asked(self) -> Mapping[Id, Asked]:
        """Every item of every query, in the order of asking."""
        with self._current() as state:
            return state.asked

    def asked_since(self, count: int) -> list[Asked]:
        """Those after the first `count`."""
        with self._current() as state:
            newest_first = itertools.islice(reversed(state.asked.values()), len(state.asked) - count)
            return list(newest_first)[::-1]

    def unanswered(self) -> list[Asked]:
        with self._current() as state:
            return list(state.unanswered.values())

    def waiting(self) -> list[Asked]:
        """The unanswered items, as far as the stored budget allows."""
        items = self.unanswered()
        budget = self.get("settings").get("budget")
        if budget is None:
            return items
        return items[: max(0, budget - self.spent())]

    # Rounds

    def add_round(self, record: Round) -> None:
        with self.transaction():
            self.execute(
                "INSERT INTO rounds VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                record.number,
                record.last_annotation,
                record.checkpoint,
                json.dumps(record.metrics),
                self._settings_key(record.settings),
                record.learner_revision,
            )

    def rounds(self, last: int = -1, before: float = math.inf) -> list[Round]:
        """The standing record of each round in order; of all, or of the `last` few `before` a round."""
        rows = self.execute(
            "SELECT round, last_annotation, checkpoint, metrics, description, learner_revision "
            "FROM rounds JOIN settings USING (settings) WHERE seq IN "
            "(SELECT max(seq) FROM rounds WHERE round < ? GROUP BY round ORDER BY round DESC LIMIT ?) "
            "ORDER BY seq",
            before,
            last,
        )
        with self.decoding("a round"):
            return [
                Round(number, seen, checkpoint, json.loads(metrics), json.loads(settings), revision)
                for number, seen, checkpoint, metrics, settings, revision in rows
            ]

    def has_had_checkpoint(self, name: str) -> bool:
        """Whether a round names this file, even a round that was since superseded or forgotten."""
        if self.value("SELECT 1 FROM rounds WHERE checkpoint = ? ORDER BY seq DESC LIMIT 1", name):
            return True
        return name in self.get("forgotten_checkpoints", [])

    def latest_round(self) -> Round | None:
        return next(iter(self.rounds(last=1)), None)

    def has_untrained_answers(self) -> bool:
        latest = self.latest_round()
        if latest is None:
            return self.last_annotation() > 0
        return self.last_annotation() != latest.last_annotation

    def rewind(self, number: int) -> None:
        """Forget a simulated run from this round on."""
        with self.transaction():
            rows = self.execute("SELECT checkpoint FROM rounds WHERE round >= ?", number)
            forgotten = self.get("forgotten_checkpoints", [])
            self.put("forgotten_checkpoints", forgotten + [name for (name,) in rows])
            for table in ("queries", "asked", "rounds"):
                self.execute(f"DELETE FROM {table} WHERE round >= ?", number)
            self.execute("DELETE FROM annotations WHERE round >= ? AND source != 'known'", number)
            self._start_generation()

    def _settings_key(self, settings: Mapping[str, Any]) -> int:
        description = json.dumps(settings)
        self.execute("INSERT OR IGNORE INTO settings VALUES (NULL, ?)", description)
        return self.value("SELECT settings FROM settings WHERE description = ?", description)
