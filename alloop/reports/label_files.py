"""The tables of a run's labels and of its votes, as they go into files. They need the store alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from alloop.data.dataset import Id
from alloop.store import edits, flags, keys
from alloop.store.ballots import Ballot
from alloop.store.records import Annotation, Source, StoredItem
from alloop.store.run import Store
from alloop.tasks.base import Label, Task
from alloop.text import fold

LABELS_FILE = "labels.csv"
VOTES_FILE = "votes.csv"
OWNER = "(owner)"
VOTE_COLUMNS = ("id", "label", "annotator", "source", "time", "current")
# Each is there only if some row has something to say in it.
ANNOTATORS = "alloop_annotators"
VOTES = "alloop_votes"
NOTE = "alloop_note"
FLAGS = "alloop_flags"
OPTIONAL_COLUMNS = (ANNOTATORS, VOTES, NOTE, FLAGS)
_DATA = "(data)"
_FORMATS_WITH_LISTS = (".conll", ".json", ".jsonl", ".parquet")


class Answered(NamedTuple):
    """An item that has had a label or a skip."""

    id: Id | None  # None where its row is gone, and its former id may mean another
    item: StoredItem
    answer: Annotation | None  # the one that stands
    ballot: Ballot
    is_removed: bool

    @property
    def label(self) -> Label | None:
        return self.answer.label if self.answer else None


class Listing(NamedTuple):
    """A table, and the item that each of its rows is about."""

    table: pd.DataFrame
    items: list[Answered]


def as_column(task: Task, labels: Sequence[Label | None], path: Path) -> pd.Series:
    """Labels for a table at this path. One that is no single value becomes a cell, unless the format can hold it."""
    column = pd.Series(labels, dtype=object)
    if path.suffix.lower() not in _FORMATS_WITH_LISTS:
        is_compound = [isinstance(label, list | dict) for label in labels]
        column[is_compound] = column[is_compound].map(task.format_cell)
    return column


def labels(store: Store, path: Path, with_keys: bool) -> Listing:
    """A row for each label that stands."""
    task = store.task()
    standing = [(item, item.answer) for item in _voted_on(store) if item.answer and item.label is not None]
    items = [item for item, _ in standing]
    table = pd.DataFrame(
        {
            "id": pd.Series([item.id for item in items], dtype=object),
            "label": as_column(task, [item.label for item in items], path),
            "round": [answer.round for _, answer in standing],
        }
    )
    if with_keys:
        table["sample_key"] = [
            keys.label_key(item.item, answer, task.format_cell(answer.label)) for item, answer in standing
        ]
    if any(name is not None for item in items for name in item.ballot.given):
        table[ANNOTATORS] = [_givers(item) for item in items]
        table[VOTES] = [len(item.ballot.votes()) for item in items]
    edited = edits.awaiting_review(store)
    flagged = flags.standing(store)
    _add_if_any(table, NOTE, [_label_note(item, item.id in edited) for item in items])
    _add_if_any(table, FLAGS, [_flag_text(item, flagged) for item in items])
    return Listing(table, items)


def votes(store: Store, path: Path) -> Listing:
    """A row for each answer that was not taken back, skips too, in the order of giving."""
    entries = [
        (entry, item, is_current) for item in _voted_on(store) for entry, is_current in item.ballot.entries()
    ]
    entries.sort(key=lambda found: found[0].seq)
    given = [entry for entry, _, _ in entries]
    given_labels = [entry.given_label for entry in given]
    items = [item for _, item, _ in entries]
    times = pd.to_datetime([entry.time for entry in given], unit="s", utc=True)
    table = pd.DataFrame(
        {
            "id": pd.Series([item.id for item in items], dtype=object),
            "label": as_column(store.task(), given_labels, path),
            "annotator": pd.Series([entry.annotator for entry in given], dtype=object),
            "source": [str(entry.source) for entry in given],
            "time": times.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "current": [is_current for _, _, is_current in entries],
            "sample_key": [keys.sample_key(item.item) for item in items],
        }
    )
    with store.state() as state:
        notes = [
            _words(
                skipped=label is None,
                edited=not item.is_removed and edits.precedes_edit(state, entry),
                removed=item.is_removed,
            )
            for entry, label, item in zip(given, given_labels, items, strict=True)
        ]
    _add_if_any(table, NOTE, notes)
    flagged = flags.standing(store)
    _add_if_any(table, FLAGS, [_flag_text(item, flagged) for item in items])
    return Listing(table, items)


def with_inputs(table: pd.DataFrame, inputs: list[dict[str, str]], reserved: Sequence[str]) -> pd.DataFrame:
    """The fields go after the columns that every such file has, so that those keep their places."""
    optional = [name for name in table if name in OPTIONAL_COLUMNS]
    taken = (*reserved, *table.columns, *OPTIONAL_COLUMNS)
    fields = pd.DataFrame([apart_from(taken, named) for named in inputs])
    return table.drop(columns=optional).join(fields).join(table[optional])


def apart_from(columns: Sequence[str], fields: dict[str, str]) -> dict[str, str]:
    """An input's fields, renamed where they would clash with these columns."""
    renamed = {}
    for name, value in fields.items():
        if fold(name) in columns:
            name = f"input {name}"
        renamed[name] = value
    return renamed


def _voted_on(store: Store) -> list[Answered]:
    """The known ones, the rest in the order of asking, and then the same of removed rows."""
    found = []
    with store.state() as whole:
        for state in (whole, whole.removed):
            unasked = [id for id in state.answers if id not in state.asked]
            for id in dict.fromkeys([*unasked, *state.asked, *state.ballots]):
                if id in state.ballots:
                    item = state.items[id]
                    shown_id = whole.former_ids.get(item.key, id)
                    answer = state.answers.get(id)
                    found.append(Answered(shown_id, item, answer, state.ballots[id], state is not whole))
    return found


def _givers(item: Answered) -> str:
    """Those whose own label it is. A consensus may be nobody's."""
    names = [_name(vote) for vote in item.ballot.votes().values() if vote.label == item.label]
    if item.ballot.ruling() is not None and OWNER not in names:
        names.append(OWNER)
    return "|".join(names)


def _name(vote: Annotation) -> str:
    if vote.source == Source.KNOWN:
        return _DATA
    return vote.annotator or OWNER


def _label_note(item: Answered, is_edited: bool) -> str:
    ballot = item.ballot
    is_settled = ballot.ruling() is not None
    agreeing = [vote for vote in ballot.votes().values() if vote.label == item.label]
    return _words(
        disputed=ballot.is_disputed(),
        settled=is_settled,
        bulk=not is_settled and bool(agreeing) and all(vote.source == Source.BULK for vote in agreeing),
        edited=is_edited and not item.is_removed,
        removed=item.is_removed,
    )


def _flag_text(item: Answered, flagged: dict[Id, list[flags.Flag]]) -> str:
    if item.is_removed or item.id not in flagged:
        return ""
    return "\n".join(f"{flag.annotator or OWNER}: {flag.note}" for flag in flagged[item.id])


def _words(**applies: bool) -> str:
    return "|".join(word for word in applies if applies[word])


def _add_if_any(table: pd.DataFrame, name: str, cells: list[Any]) -> None:
    if any(cells):
        table[name] = pd.Series([cell or None for cell in cells], dtype=object)
