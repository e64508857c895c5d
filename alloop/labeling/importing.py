"""Stores the answers of a filled-in file, and names those that cannot be stored."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.dataset import Id
from alloop.errors import DataError, listing
from alloop.labeling.answer_files import SUGGESTION, AnswerFile, Entry, label_of, read_answers
from alloop.labeling.shown import Shown
from alloop.loop import answers
from alloop.readers.sheets import unguarded
from alloop.store.records import Source, StoredItem
from alloop.store.run import Store
from alloop.tasks.base import Label, Task, Trait
from alloop.text import clean

_SPREADSHEET_PRECISION = 1e-14  # it keeps 15 digits of a number


@dataclass
class Outcome:
    new: dict[Id, Label | None] = field(default_factory=dict)  # None is a skip
    unchanged: int = 0
    blank: int = 0
    still_labelled: list[Id] = field(default_factory=list)  # skipped in the file; among the unchanged
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def sample_key(item: StoredItem) -> str:
    """A mark of an item's content. It survives a spreadsheet, and stays the same when rows move."""
    return content_key(item.content)


def content_key(content: int) -> str:
    return f"k{content >> 24:010x}"


def import_answers(directory: Path, path: Path, overwrite: bool, **options: Any) -> Outcome:
    """Store every sound answer in the file, and report the rest. `options` are those of `read_answers`."""
    store = Store.existing(directory)
    store.require_writable()
    found = read_answers(path, store.task(), **options)
    with store.transaction():  # so that no answer comes between the comparison and the commit
        outcome = _compare(store, found.entries, overwrite)
        answers.tell(store, outcome.new, Source.IMPORT)
    outcome.notes = found.notes
    if outcome.still_labelled:
        outcome.notes.append(
            f"A skip does not replace a label, so the ids {listing(outcome.still_labelled, 10)} keep theirs."
        )
    if found.omits_skips and store.unanswered():
        outcome.notes.append(
            f"{len(store.unanswered()):,} items are still unanswered. Label Studio leaves skipped tasks out of "
            "CSV and JSON_MIN: to store them as skips, import its JSON export."
        )
    return outcome


def holds_nothing_new(store: Store, found: AnswerFile) -> bool:
    """Whether a file was exported from this run, and each of its answers is stored."""
    outcome = _compare(store, found.entries, overwrite=False)
    return all(entry.key for entry in found.entries) and not outcome.new and not outcome.problems


def _compare(store: Store, entries: list[Entry], overwrite: bool) -> Outcome:
    task = store.task()
    finder = _ItemFinder(store, entries)
    outcome = Outcome()
    given: dict[Id, list[Label]] = {}  # the distinct labels for each item; none for a skip
    for entry in entries:
        if entry.answer == "":
            if _has_edited_suggestion(store, finder, entry):
                outcome.problems.append(
                    f"{entry.where}: The suggestion was changed, but only the label column is read. "
                    "Put the answer there."
                )
            else:
                outcome.blank += 1
            continue
        try:
            id = finder.find(entry)
            label = label_of(entry, task)
        except DataError as error:
            outcome.problems.append(f"{entry.where}: {error}")
            continue
        labels = given.setdefault(id, [])
        if label is not None and label not in labels:
            labels.append(label)
    for id, labels in given.items():
        _judge(store, id, labels, overwrite, outcome)
    return outcome


def _has_edited_suggestion(store: Store, finder: "_ItemFinder", entry: Entry) -> bool:
    """Whether an unanswered item's cell holds anything but the model's prediction."""
    task = store.task()
    cell = clean(entry.cells.get(SUGGESTION, ""))
    if not cell:
        return False
    try:
        id = finder.find(entry)
    except DataError:
        return False
    if id in store.answers() or id not in store.asked():
        return False
    prediction = store.asked()[id].prediction
    if prediction is None:
        return True
    try:
        typed = label_of(entry._replace(answer=cell), task)
    except DataError:
        return True
    return not _is_same(task, typed, task.parse_cell(task.format_cell(prediction)))


def _judge(store: Store, id: Id, labels: list[Label], overwrite: bool, outcome: Outcome) -> None:
    """Count an item's answer as new, as unchanged or as a conflict."""
    cell = store.task().format_cell
    label = labels[0] if labels else None
    standing = store.answers().get(id)
    if len(labels) > 1:
        outcome.problems.append(
            f"Conflict: the file gives {id!r} the labels {listing(map(cell, labels))}. Keep one."
        )
    elif standing is not None and _is_same(store.task(), label, standing.label):
        outcome.unchanged += 1
    elif standing is not None and label is None:
        outcome.unchanged += 1
        outcome.still_labelled.append(id)
    elif standing is not None and standing.label is not None and not overwrite:
        outcome.problems.append(
            f"Conflict: {id!r} is stored as {cell(standing.label)!r}, but the file says {cell(label)!r}. "
            "Pass --overwrite to take the file's."
        )
    else:
        outcome.new[id] = label


def _is_same(task: Task, label: Label | None, stored: Label | None) -> bool:
    if Trait.NUMBERS in task.traits and label is not None and stored is not None:
        return np.allclose(label, stored, rtol=_SPREADSHEET_PRECISION, atol=0)
    return label == stored


class _ItemFinder:
    """Goes by an entry's key, since rows may have moved, and a spreadsheet makes 7 of 007."""

    def __init__(self, store: Store, entries: list[Entry]) -> None:
        self._items = dict(store.items())
        self._by_text = {str(id): id for id in self._items}
        self._rows_have_moved = store.generation() > 0
        self._by_key = self._match_by_key(entries)
        self._shown = Shown(store)

    def find(self, entry: Entry) -> Id:
        other_key = self._shown.other_key(entry.key.lower(), entry.cells)
        if other_key is not None:
            raise DataError(
                "It shows another item than its sample_key stands for. Were only some columns sorted? "
                f"If the label is for the item that is shown, make the sample_key {other_key}."
            )
        id = self._named(entry)
        if id is None:
            id = self._by_key.get((entry.key.lower(), entry.id))
        if id is None:
            raise DataError(f"{entry.id!r} is not an item that this run asked. Is the file from another run?")
        if not entry.key and isinstance(id, int) and self._rows_have_moved:
            raise DataError(
                f"The data's rows have moved, so {id} may mean another item now. "
                "Keep the sample_key column that `alloop export` writes."
            )
        return id

    def _named(self, entry: Entry) -> Id | None:
        """The item of the entry's id, unless its key tells otherwise."""
        id = self._by_text.get(entry.id, self._by_text.get(unguarded(entry.id)))
        if id is not None and entry.key.lower() in ("", sample_key(self._items[id])):
            return id
        return None

    def _match_by_key(self, entries: list[Entry]) -> dict[tuple[str, str], Id]:
        """An item for each other (key, id) in the file. Of copies, the latest to be asked are taken."""
        named = {self._named(entry) for entry in entries}
        free: dict[str, list[Id]] = defaultdict(list)
        for id, item in self._items.items():
            if id not in named:
                free[sample_key(item)].append(id)
        matched = {}
        for entry in reversed(entries):
            key = entry.key.lower()
            if self._named(entry) is None and (key, entry.id) not in matched and free[key]:
                matched[key, entry.id] = free[key].pop()
        return matched
