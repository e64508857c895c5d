"""A run's labels and history as DataFrames. They need the store alone: no data and no model."""

import copy
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from alloop.errors import SettingsError
from alloop.store.records import Asked
from alloop.store.run import Store


def label_table(store: Store) -> pd.DataFrame:
    """id, label and round of every label that stands: the known ones, then the rest in the order of asking."""
    answers = dict(store.answers())
    asked = dict(store.asked())
    ids = [id for id in answers if id not in asked] + [id for id in asked if id in answers]
    # Copies, since a label may be a list that the user goes on to change.
    rows = [
        (id, copy.copy(answers[id].label), answers[id].round) for id in ids if answers[id].label is not None
    ]
    return pd.DataFrame(rows, columns=["id", "label", "round"])


def vote_table(store: Store) -> pd.DataFrame:
    """Every answer that was not taken back, in order. `current` is false once its author has corrected it."""
    with store.state() as state:
        rows = [
            (entry.seq, id, copy.copy(entry.label), annotator, entry.source, entry.time, entry is given[-1])
            for id, ballot in state.ballots.items()
            for annotator, given in ballot.given.items()
            for entry in given
        ]
    columns = ["id", "label", "annotator", "source", "time", "current"]
    # As objects, or a skip would make floats of whole-number classes.
    table = pd.DataFrame([row[1:] for row in sorted(rows)], columns=columns, dtype=object)
    table["id"] = table["id"].infer_objects()
    table["time"] = pd.to_datetime(table["time"].astype(float), unit="s", utc=True)
    return table.astype({"current": bool})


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
    for name in (*store.task().metric_names, *own_metrics):
        table[name] = table.get(name, np.nan)
        table[name] = table[name].astype(float)
    return table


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
