"""Which rows of a result have a label that people gave: their own, or that of a row with the same input."""

from dataclasses import dataclass, field

import numpy as np

from alloop.readers.reading import Reading
from alloop.store.run import Store
from alloop.tasks.base import Label


@dataclass
class GivenRows:
    """Each is by position among the inputs that were read."""

    labels: dict[int, Label] = field(default_factory=dict)
    copies: dict[int, Label] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)
    disputed: int = 0  # rows whose labelled copies disagree

    def notes(self) -> list[str]:
        notes = []
        if self.copies:
            notes.append(
                f"{len(self.copies):,} rows repeat a labelled row. They have its label, and the note 'copy'."
            )
        if self.disputed:
            notes.append(
                f"{self.disputed:,} rows repeat rows that were labelled differently from one another, "
                "so they are predicted."
            )
        return notes


def given_rows(store: Store, reading: Reading) -> GivenRows:
    """For the run's own data."""
    answers = store.answers()
    given = GivenRows()
    for row, id in enumerate(reading.ids or range(len(reading.inputs))):
        if id not in answers:
            continue
        label = answers[id].label
        if label is None:
            given.skipped.append(row)
        else:
            given.labels[row] = label
    _add_copies(given, store, reading)
    return given


def copied_rows(store: Store, reading: Reading) -> GivenRows:
    """For new data, whose ids mean nothing to the run."""
    given = GivenRows()
    _add_copies(given, store, reading)
    return given


def _add_copies(given: GivenRows, store: Store, reading: Reading) -> None:
    items = store.items()
    by_content: dict[int, list[Label]] = {}  # the distinct labels
    for id, label in store.labels().items():
        labels = by_content.setdefault(items[id].content, [])
        if label not in labels:
            labels.append(label)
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
