"""The durable record of a run: its classes and items, what was asked, every annotation, and each round.

Annotations and rounds are only added. A later one supersedes an earlier one.
"""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from alloop.data.dataset import Id
from alloop.errors import StoreError
from alloop.store import traces
from alloop.store.database import Schema, refuse_if_deleted
from alloop.store.labels import LabelStore
from alloop.store.log import WITHDRAWALS
from alloop.store.migrations import run_from_format_1
from alloop.store.records import UNFINISHED, Asked, Query, Round
from alloop.store.schema import RUN_TABLES

RUN_FILE = "run.sqlite"
ESTIMATE = "estimate"  # a setting that only an estimate of accuracy has
_FINISHING = "finishing"
_SCHEMA = Schema(
    RUN_TABLES,
    {1: run_from_format_1},
    traces.of_run,
    remedy="Restore it from a backup, or rescue the labels that can be read: alloop export {} labels.csv --labels",
)


class Store(LabelStore):
    """Adds the queries and the rounds."""

    def __init__(self, directory: Path | None, read_only: bool = False) -> None:
        self.directory = directory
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

    def withdraw(self, ids: Sequence[Id]) -> None:
        """These unanswered items are as if never asked. An answer that comes for one all the same is kept."""
        if not ids:
            return
        with self.transaction():
            items = self.items()
            keys = [(items[id].key,) for id in ids]
            for table in ("asked", "leases"):
                self.execute_many(f"DELETE FROM {table} WHERE item = ?", keys)
            self.put(WITHDRAWALS, self.withdrawals() + 1)

    def withdrawals(self) -> int:
        """It rises whenever asked items are withdrawn."""
        return self.get(WITHDRAWALS, 0)

    def is_all_answered(self) -> bool:
        return len(self.answers()) == len(self.pool_digests())

    def queries(self, first: int = 0) -> list[Query]:
        rows = self.execute(
            "SELECT round, seconds, description, strategy_revision FROM queries JOIN settings USING (settings) "
            "WHERE round >= ? ORDER BY round",
            first,
        )
        with self.decoding("a query's settings"):
            return [
                Query(number, seconds, json.loads(text), revision) for number, seconds, text, revision in rows
            ]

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
        budget = self.budget()
        if budget is None:
            return items
        return items[: max(0, budget - self.spent())]

    def budget(self) -> int | None:
        """The one in force. A run that is being finished has none."""
        if self.is_finishing():
            return None
        return self.get("settings").get("budget")

    def has_room(self) -> bool:
        budget = self.budget()
        return budget is None or self.spent() < budget

    def is_finishing(self) -> bool:
        return self.finishing() is not None

    def finishing(self) -> dict[str, float] | None:
        """The bound that the run is being finished to, if it is."""
        return self.get(_FINISHING)

    def set_finishing(self, bound: Mapping[str, float] | None) -> None:
        with self.transaction():
            self.put(_FINISHING, bound)
            self.put("stopped", None)

    def stopped(self) -> str | None:
        """Why the run last stopped, unless an undo or a larger budget has since given it more to ask."""
        reason = self.get("stopped")
        if reason not in UNFINISHED and self.waiting():
            return None
        if reason == "budget" and self.has_room():
            return None
        return reason

    # Rounds

    def add_round(self, record: Round) -> None:
        with self.transaction():
            self.execute(
                "INSERT INTO rounds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                record.number,
                record.last_annotation,
                record.checkpoint,
                json.dumps(record.metrics),
                self._settings_key(record.settings),
                record.learner_revision,
                record.revision,
            )

    def rounds(self, last: int = -1, before: float = math.inf) -> list[Round]:
        """The standing record of each round in order; of all, or of the `last` few `before` a round."""
        rows = self.execute(
            "SELECT round, last_annotation, checkpoint, metrics, description, learner_revision, revision "
            "FROM rounds JOIN settings USING (settings) WHERE seq IN "
            "(SELECT max(seq) FROM rounds WHERE round < ? GROUP BY round ORDER BY round DESC LIMIT ?) "
            "ORDER BY round",
            before,
            last,
        )
        with self.decoding("a round"):
            return [
                Round(number, seen, checkpoint, json.loads(metrics), json.loads(settings), *revisions)
                for number, seen, checkpoint, metrics, settings, *revisions in rows
            ]

    def has_had_checkpoint(self, name: str) -> bool:
        """Whether a round names this file, even a round that was since superseded or forgotten."""
        if self.value("SELECT 1 FROM rounds WHERE checkpoint = ? ORDER BY seq DESC LIMIT 1", name):
            return True
        return name in self.get("forgotten_checkpoints", [])

    def latest_round(self) -> Round | None:
        return next(iter(self.rounds(last=1)), None)

    def has_untrained_answers(self) -> bool:
        """Or answers that have changed with their rows or their classes."""
        latest = self.latest_round()
        if latest is None:
            return self.last_annotation() > 0
        return self.last_annotation() != latest.last_annotation or self.revision() != latest.revision

    def rewind(self, number: int) -> None:
        """Forget a simulated run from this round on."""
        with self.transaction():
            rows = self.execute("SELECT checkpoint FROM rounds WHERE round >= ?", number)
            forgotten = self.get("forgotten_checkpoints", [])
            self.put("forgotten_checkpoints", forgotten + [name for (name,) in rows])
            self.execute("DELETE FROM draws WHERE item IN (SELECT item FROM asked WHERE round >= ?)", number)
            for table in ("queries", "asked", "rounds", "probes"):
                self.execute(f"DELETE FROM {table} WHERE round >= ?", number)
            self.execute("DELETE FROM annotations WHERE round >= ? AND source != 'known'", number)
            self.start_generation()

    def _settings_key(self, settings: Mapping[str, Any]) -> int:
        description = json.dumps(settings)
        self.execute("INSERT OR IGNORE INTO settings VALUES (NULL, ?)", description)
        return self.value("SELECT settings FROM settings WHERE description = ?", description)
