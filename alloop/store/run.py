"""The durable record of a run: its classes and items, what was asked, every annotation, and each round.

Annotations and rounds are only added. A later one supersedes an earlier one.
"""

import itertools
import json
import math
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from alloop.data.dataset import Id
from alloop.errors import StoreError
from alloop.store import checksums, traces
from alloop.store.database import Database, Schema, refuse_if_deleted
from alloop.store.log import GENERATION, Log
from alloop.store.migrations import run_from_format_1
from alloop.store.records import UNFINISHED, Annotation, Annotator, Asked, Query, Round, Source, StoredItem
from alloop.store.schema import RUN_TABLES, signed
from alloop.store.state import RunState
from alloop.tasks.base import Label, Task
from alloop.tasks.classes import ClassName

RUN_FILE = "run.sqlite"
ESTIMATE = "estimate"  # a setting that only an estimate of accuracy has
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
        self._log = Log(weakref.proxy(self))  # a cycle would keep the file open until it is collected
        self._changes_seen: tuple[int, int] | None = None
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

    def is_estimate(self) -> bool:
        """Whether its labels are a sample that measures a given model, and train none."""
        return ESTIMATE in self.get("settings")

    # The state, which follows the log

    def _rolled_back(self) -> None:
        self._log.forget()
        self._changes_seen = None

    @contextmanager
    def state(self) -> Iterator[RunState]:
        """The state, after reading only what is new, whichever process wrote it. Other threads wait."""
        with self._lock:
            changes = (self.value("PRAGMA data_version"), self._connection.total_changes)
            if changes != self._changes_seen:
                with self._reading(), self.decoding("a class, an item or a query"):
                    self._log.catch_up()
                self._changes_seen = changes
            yield self._log.state

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Several queries see one version of the file."""
        self.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            if self._connection.in_transaction:  # some errors roll it back
                self.execute("RELEASE reading")

    def generation(self) -> int:
        """It rises whenever ids or rounds are changed rather than added."""
        return self.get(GENERATION, 0)

    def _start_generation(self) -> None:
        self.put(GENERATION, self.generation() + 1)

    # Classes

    def task(self) -> Task:
        """The run's task, with every class so far."""
        with self.state():
            return self._log.task()

    def classes(self, source: str | None = None) -> list[ClassName]:
        """In the order of the model's outputs: all, or those that came from "data" or from a "person"."""
        with self.state() as state:
            sources = dict(self.execute("SELECT class, source FROM classes"))
            return [name for number, name in state.class_names.items() if source in (None, sources[number])]

    def add_classes(self, names: Iterable[ClassName], source: str) -> None:
        """Append those that are new."""
        with self.transaction(), self.state() as state:
            new = [json.dumps(name) for name in names if name not in state.class_ids]
            rows = [(name, source, checksums.of([name])) for name in new]
            self.execute_many("INSERT INTO classes VALUES (NULL, ?, ?, ?)", rows)

    def class_counts(self) -> dict[ClassName, int]:
        with self.state() as state:
            return {name: state.class_counts[name] for name in state.class_ids}

    # Items

    def items(self) -> Mapping[Id, StoredItem]:
        with self.state() as state:
            return state.items

    def add_items(self, contents: Mapping[Id, int], views: Mapping[Id, Any] | None = None) -> None:
        """Record those that are new, by the hash of their content. A view is JSON that shows one to a person."""
        with self.transaction(), self.state() as state:
            rows = []
            for id, content in contents.items():
                if id not in state.items:
                    view = json.dumps(views[id]) if views else None
                    columns = (signed(content), json.dumps(id))
                    rows.append((*columns, view, checksums.of(columns)))
            self.execute_many("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", rows)

    def view(self, id: Id) -> Any:
        """How an item looked when it was asked, if that was stored; see alloop.data.views."""
        stored = self.value("SELECT view FROM items WHERE item = ?", self.items()[id].key)
        with self.decoding(f"the view of id {id!r}"):
            return json.loads(stored or "null")

    def move_items(self, new_ids: Mapping[int, Id]) -> None:
        """Give items, by key, the ids that their content has now."""
        with self.transaction(), self.state() as state:
            rows = []
            for key, id in new_ids.items():
                content = signed(state.items[state.item_ids[key]].content)
                stored_id = json.dumps(id)
                rows.append((stored_id, checksums.of([content, stored_id]), key))
            self.execute_many("UPDATE items SET id = ?, checksum = ? WHERE item = ?", rows)
            self._start_generation()

    # Annotations

    def format_label(self, label: Label | None) -> str:
        with self.state():
            return self._log.format_label(label)

    def parse_label(self, stored: str) -> Label | None:
        with self.state():
            return self._log.parse_label(stored)

    def add_annotations(
        self, labels: Mapping[Id, Label | None], source: Source, annotator: Annotator = None
    ) -> None:
        """Append checked labels of recorded items. Answers come through alloop.loop.answers.

        An item's last annotation is what stands. So one that is outvoted is followed by the leading label.
        """
        with self.transaction(), self.state() as state:
            before = {id: state.answers[id].label for id in labels if id in state.answers}
            self._append(labels, source, annotator)
            if before and source != Source.CONSENSUS:
                self.count_votes(before)

    def count_votes(self, preferred: Mapping[Id, Label | None]) -> None:
        """Let the leading label of each of these items stand. Its preferred one wins a tie."""
        with self.transaction(), self.state() as state:
            changed = {}
            for id, label in preferred.items():
                leading = state.ballots[id].leading(label)
                standing = state.answers.get(id)
                if leading is not None and (standing is None or standing.label != leading):
                    changed[id] = leading
            self._append(changed, Source.CONSENSUS, None)

    def _append(self, labels: Mapping[Id, Label | None], source: Source, annotator: Annotator) -> None:
        with self.state() as state:
            open_round = max(0, self.last_query())
            rows = []
            for id, label in labels.items():
                earlier = state.asked.get(id) or state.answers.get(id)
                number = earlier.round if earlier else open_round
                value = self._log.format_label(label)
                key = state.items[id].key
                columns = (number, key, annotator, value, source.value, time.time(), state.latest.get(id))
                rows.append((*columns, checksums.of(columns)))
            self.execute_many("INSERT INTO annotations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def annotations(self, after: int = 0, until: int | None = None) -> list[Annotation]:
        """The log, or the part of it between two sequence numbers."""
        with self.state() as state:
            if until is None:
                until = state.last_annotation
            return self._log.annotations("seq > ? AND seq <= ?", after, until)

    def last_labels_from(self, source: Source) -> dict[Id, Label | None]:
        """What one source last said of each item, whether or not that still stands."""
        with self.state() as state:
            given = self._log.annotations("source = ? AND seq <= ?", source.value, state.last_annotation)
        return {annotation.id: annotation.label for annotation in given}

    def sources(self) -> set[str]:
        with self.state() as state:
            return set(state.sources)

    def answers(self) -> Mapping[Id, Annotation]:
        """The label or skip that stands for each id, the most recent last."""
        with self.state() as state:
            return state.answers

    def labels(self) -> dict[Id, Label]:
        with self.state() as state:
            return {id: answer.label for id, answer in state.answers.items() if answer.label is not None}

    def latest_answers(self, most: int, annotator: Annotator = None) -> list[Annotation]:
        """One person's own, newest first."""
        with self.state() as state:
            return list(itertools.islice(reversed(state.answers_by.get(annotator, {}).values()), most))

    def labelled(self) -> int:
        """The number of items that have a label."""
        with self.state() as state:
            return state.labelled

    def spent(self) -> int:
        """What counts in the budget: each person's label of each item."""
        with self.state() as state:
            return state.spent

    def last_annotation(self) -> int:
        with self.state() as state:
            return state.last_annotation

    # Queries

    def add_query(self, query: Query, items: Sequence[Asked]) -> None:
        with self.transaction():
            record = (
                query.number,
                query.seconds,
                self._settings_key(query.settings),
                query.strategy_revision,
            )
            self.execute("INSERT INTO queries VALUES (?, ?, ?, ?)", *record)
            self.add_asked(items)

    def add_asked(self, items: Sequence[Asked]) -> None:
        """Add recorded items to their round's query. One that was asked while they were chosen is left out."""
        with self.transaction(), self.state() as state:
            rows = []
            for item in items:
                if item.id in state.asked:
                    continue
                key = state.items[item.id].key
                prediction = self._log.format_label(item.prediction)
                rows.append((item.round, key, item.score, prediction, item.confidence, item.holdout))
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
        with self.state() as state:
            return state.asked

    def asked_since(self, count: int) -> list[Asked]:
        """Those after the first `count`."""
        with self.state() as state:
            newest_first = itertools.islice(reversed(state.asked.values()), len(state.asked) - count)
            return list(newest_first)[::-1]

    def unanswered(self) -> list[Asked]:
        with self.state() as state:
            return list(state.unanswered.values())

    def waiting(self) -> list[Asked]:
        """The unanswered items, as far as the stored budget allows."""
        items = self.unanswered()
        budget = self.get("settings").get("budget")
        if budget is None:
            return items
        return items[: max(0, budget - self.spent())]

    def stopped(self) -> str | None:
        """Why the run last stopped, unless an undo or a larger budget has since given it more to ask."""
        reason = self.get("stopped")
        if reason not in UNFINISHED and self.waiting():
            return None
        if reason == "budget" and self.spent() < (self.get("settings").get("budget") or math.inf):
            return None
        return reason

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
            "ORDER BY round",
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
