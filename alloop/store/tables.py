"""A run's labels and history as DataFrames. They need the store alone: no data and no model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from alloop.data.dataset import Id
from alloop.errors import SettingsError
from alloop.store.records import Annotation, Asked, Round
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.tasks.base import Label
from alloop.tasks.classes import ClassName


def label_table(store: Store) -> pd.DataFrame:
    """id, label and round of every label that stands: the known ones, then the rest in the order of asking."""
    answers = dict(store.answers())
    asked = dict(store.asked())
    ids = [id for id in answers if id not in asked] + [id for id in asked if id in answers]
    rows = [
        (id, store.handed_out(answers[id].label), answers[id].round)
        for id in ids
        if answers[id].label is not None
    ]
    return pd.DataFrame(rows, columns=["id", "label", "round"])


def vote_table(store: Store) -> pd.DataFrame:
    """Every answer that was not taken back, in order. `current` is false once its author has corrected it.

    It is false too while its class is removed. The id of a removed row is None, unless it was the row's own.
    """
    with store.state() as state:
        rows = [
            (
                entry.seq,
                id,
                store.handed_out(entry.given_label),
                entry.annotator,
                entry.source,
                entry.time,
                is_current,
            )
            for id, entry, is_current in _votes(state)
        ]
    columns = ["id", "label", "annotator", "source", "time", "current"]
    # As objects, or a skip would make floats of whole-number classes.
    table = pd.DataFrame([row[1:] for row in sorted(rows)], columns=columns, dtype=object)
    if table["id"].notna().all():
        table["id"] = table["id"].infer_objects()
    table["time"] = pd.to_datetime(table["time"].astype(float), unit="s", utc=True)
    return table.astype({"current": bool})


def _votes(whole: RunState) -> Iterator[tuple[Id | None, Annotation, bool]]:
    for state in (whole, whole.removed):
        for id, ballot in state.ballots.items():
            shown_id = whole.former_ids.get(state.items[id].key, id)
            for entry, is_current in ballot.entries():
                yield shown_id, entry, is_current


def history(store: Store) -> pd.DataFrame:
    """One row for each round. A metric that was not measured is NaN."""
    with store.decoding("its history"):
        return _history(store)


def _history(store: Store) -> pd.DataFrame:
    records = store.rounds()
    seconds = {query.number: query.seconds for query in store.queries()}
    asked_in: dict[int, list[Asked]] = defaultdict(list)
    for item in store.asked_since(0):
        asked_in[item.round].append(item)
    own_metrics = store.get("settings").get("metrics", {})
    rows = [
        {
            "round": record.number,
            **record.metrics,
            **dict.fromkeys(record.unmeasured(own_metrics)),
            "score_seconds": seconds[record.number],
            "ids": [item.id for item in asked_in[record.number]],
            "scores": [item.score for item in asked_in[record.number]],
            "stopped": None,
        }
        for record in records
    ]
    table = pd.DataFrame(columns=["round", "labels", "stopped"])
    if rows:
        rows[-1]["stopped"] = store.get("stopped")
        table = pd.DataFrame(rows)
    if rows and store.class_list().regrouped_at:
        table["class_counts"] = pd.Series(_class_counts(store, records), dtype=object)
    for name in (*store.task().metric_names, *own_metrics):
        table[name] = table.get(name, np.nan)
        table[name] = table[name].astype(float)
    return table


def _class_counts(store: Store, records: list[Round]) -> list[list[int]]:
    """In the order of the present classes. A round from before a merge or a removal is counted again."""
    regrouped_at = store.class_list().regrouped_at
    counts = {record.number: record.metrics["class_counts"] for record in records}
    task = store.task()
    labels: dict[Id, Label | None] = {}
    tally = Counter[ClassName]()
    last_read = 0
    outdated = [record for record in records if record.revision < regrouped_at]
    for record in sorted(outdated, key=lambda record: record.last_annotation):
        for annotation in store.annotations(last_read, record.last_annotation):
            if labels.get(annotation.id) is not None:
                tally.subtract(task.classes_in(labels[annotation.id]))
            if annotation.label is not None:
                tally.update(task.classes_in(annotation.label))
            labels[annotation.id] = annotation.label
        last_read = record.last_annotation
        counts[record.number] = [tally[name] for name in task.classes]
    return list(counts.values())


def round_settings(store: Store, number: int) -> dict[str, Any]:
    """What made a round: the settings that chose its query, and those that fitted its model."""
    queries = {query.number: query for query in store.queries()}
    if number not in queries:
        raise SettingsError(f"There is no round {number!r}. The run has {len(queries)}, counted from 0.")
    query = queries[number]
    settings = query.settings
    learner_revision = None  # until it is trained
    for record in store.rounds(last=1, before=number + 1):
        if record.number == number:
            of_the_query = {key: settings[key] for key in ("strategy", "initial", "query_size", "budget")}
            settings = record.settings | of_the_query
            learner_revision = record.learner_revision
    return settings | {"strategy_revision": query.strategy_revision, "learner_revision": learner_revision}
