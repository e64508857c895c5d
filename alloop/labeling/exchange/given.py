"""Which rows of a result have a label that people gave: their own, or that of a row with the same input."""

from dataclasses import dataclass, field

import numpy as np

from alloop.errors import counted
from alloop.loop.copies import distinct_labels
from alloop.readers.reading import Reading
from alloop.store import edits
from alloop.store.run import Store
from alloop.tasks.base import Label


@dataclass
class GivenRows:
    """Each is by position among the inputs that were read."""

    labels: dict[int, Label] = field(default_factory=dict)
    copies: dict[int, Label] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)
    disputed: int = 0  # rows whose labelled copies disagree
    remarks: dict[int, str] = field(default_factory=dict)  # on labels
    removed: int = 0  # labels that have no row
    items: dict[int, int] = field(default_factory=dict)  # the store's keys
    last_annotation: int | None = None  # None for new data

    def notes(self) -> list[str]:
        notes = []
        if self.copies:
            copies = counted(len(self.copies), "row repeats", "rows repeat")
            notes.append(f"{copies} a labelled row. Each has its label, and the note 'copy'.")
        if self.disputed:
            copies = counted(self.disputed, "row repeats", "rows repeat")
            notes.append(
                f"{copies} rows that were labelled differently from one another, so each is predicted."
            )
        open_disputes = sum("disputed" in remark for remark in self.remarks.values())
        if open_disputes:
            labels = counted(open_disputes, "label is", "labels are")
            notes.append(f"{labels} a consensus of votes that differ. Each has the note 'disputed'.")
        if self.removed:
            labels = counted(self.removed, "label of a removed row is", "labels of removed rows are")
            notes.append(f"{labels} not among them; `alloop export --labels` has those.")
        return notes


def given_rows(store: Store, reading: Reading) -> GivenRows:
    """For the run's own data."""
    edited = edits.awaiting_review(store)
    with store.state() as state:
        given = GivenRows(removed=state.removed.labelled, last_annotation=state.last_annotation)
        for row, id in enumerate(reading.ids_or_row_numbers):
            if id in state.items:
                given.items[row] = state.items[id].key
            if id not in state.answers:
                continue
            label = state.answers[id].label
            if label is None:
                given.skipped.append(row)
                continue
            given.labels[row] = label
            remarks = [word for word, ids in (("disputed", state.disputed), ("edited", edited)) if id in ids]
            if remarks:
                given.remarks[row] = "|".join(remarks)
    _add_copies(given, store, reading)
    return given


def copied_rows(store: Store, reading: Reading) -> GivenRows:
    """For new data, whose ids mean nothing to the run."""
    given = GivenRows()
    _add_copies(given, store, reading)
    return given


def _add_copies(given: GivenRows, store: Store, reading: Reading) -> None:
    items = store.items()
    by_content = distinct_labels((items[id].content, label) for id, label in store.labels().items())
    digests = reading.inputs.digests
    labelled = np.fromiter(by_content, np.uint64, len(by_content))
    for row in np.flatnonzero(np.isin(digests, labelled)).tolist():
        if row in given.labels:
            continue
        labels = by_content[int(digests[row])]
        if len(labels) == 1:
            given.copies[row] = labels[0]
        else:
            given.disputed += 1
