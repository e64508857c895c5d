"""From each released format of a run to the next. Each runs inside the one transaction of an upgrade."""

import json
from typing import Any

import numpy as np

from alloop.store import checksums
from alloop.store.database import Database
from alloop.store.schema import RUN_TABLES, signed

FIRST_FORMAT = "first_format"  # the key of the format that a migrated store began in
_FIRST_REVISION = 1  # of every strategy and learner that wrote format 1
_REPLACED_TABLES = ("queries", "asked", "answers", "rounds")


def run_from_format_1(database: Database) -> None:
    """Answers become annotations of items, and name their classes by id. Sequence numbers stay."""
    old = {table: database.execute(f"SELECT * FROM {table} ORDER BY 1") for table in _REPLACED_TABLES}
    for table in _REPLACED_TABLES:
        database.execute(f"DROP TABLE {table}")
    for statement in RUN_TABLES:
        database.execute(statement)
    if database.get("settings") is None:  # it was killed before it recorded anything
        return

    database.put(FIRST_FORMAT, 1)
    _move_settings(database)
    class_ids = _move_classes(database)
    used_ids = [row[2] for row in (*old["asked"], *old["answers"])]
    items = _make_items(database, used_ids)

    def with_class_id(label: str) -> str:
        value = json.loads(label)
        if value is None or not class_ids:
            return label
        return json.dumps(class_ids[value])

    for number, seconds in old["queries"]:
        database.execute("INSERT INTO queries VALUES (?, ?, 1, ?)", number, seconds, _FIRST_REVISION)
    for record in old["rounds"]:
        database.execute("INSERT INTO rounds VALUES (?, ?, ?, ?, ?, 1, ?, 0)", *record, _FIRST_REVISION)
    for seq, number, id, score, prediction, confidence, holdout in old["asked"]:
        asked = (seq, number, items[id], score, with_class_id(prediction), confidence, holdout)
        database.execute("INSERT INTO asked VALUES (?, ?, ?, ?, ?, ?, ?)", *asked)
    latest: dict[str, int] = {}
    for seq, number, id, label, source, time in old["answers"]:
        columns = (number, items[id], None, with_class_id(label), source, time, latest.get(id))
        annotation = (seq, *columns, checksums.of(columns))
        database.execute("INSERT INTO annotations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *annotation)
        latest[id] = seq
    database.execute("DELETE FROM meta WHERE key IN ('classes', 'added_classes', 'stopping')")


def _move_settings(database: Database) -> None:
    settings = database.get("settings") | database.get("stopping", {})
    settings["learner"] = "lightning"
    if settings["model"].startswith("hf:"):
        settings["learner"] = "frozen-encoder"
    database.put("settings", settings)
    database.execute("INSERT INTO settings VALUES (1, ?)", json.dumps(settings))


def _move_classes(database: Database) -> dict[Any, int]:
    added = database.get("added_classes", [])
    class_ids = {name: number for number, name in enumerate(database.get("classes"), 1)}
    for name, number in class_ids.items():
        source = "person" if name in added else "data"
        row = (number, json.dumps(name), source, checksums.of([json.dumps(name)]))
        database.execute("INSERT INTO classes VALUES (?, ?, ?, ?)", *row)
    return class_ids


def _make_items(database: Database, used_ids: list[str]) -> dict[str, int]:
    """An item for each id, which is JSON, with the content that format 1 recorded for its row."""
    digests = np.frombuffer(database.get("digests"), "<u8")
    ids = database.get("ids") or range(len(digests))
    rows = {id: row for row, id in enumerate(ids)}
    items = {id: item for item, id in enumerate(dict.fromkeys(used_ids), 1)}
    for id, item in items.items():
        content = int(digests[rows[json.loads(id)]])
        columns = (signed(content), id)
        database.execute("INSERT INTO items VALUES (?, ?, ?, NULL, ?)", item, *columns, checksums.of(columns))
    return items


def study_from_format_1(database: Database) -> None:
    """The new version keeps an older alloop away from the runs inside."""
    database.put(FIRST_FORMAT, 1)
