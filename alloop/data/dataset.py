"""What lies behind Data: the pool, its ids and its labels, in the forms that the rest of alloop uses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from alloop.data import outlines
from alloop.data.inputs import Inputs, digest
from alloop.errors import DataError
from alloop.tasks.base import Label, Task
from alloop.tasks.classes import ClassName
from alloop.validation import plain

Id = int | str


def fingerprint(inputs: Inputs, labels: Any) -> str:
    """A short text that changes with any input or label."""
    content = inputs.digests.tobytes() + ascii(labels).encode()
    return f"{len(inputs)} rows #{digest(content):016x}"


@dataclass
class LabelledSet:
    """Inputs with their true labels, such as a test set."""

    inputs: Inputs
    labels: list[Label]

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.labels)


@dataclass
class Dataset:
    inputs: Inputs
    ids: Sequence[Id]  # a range where they are row numbers
    task: Task
    hidden: list[Label] | None = None  # the true labels, which only the simulated oracle may read
    known: dict[Id, Label] = field(default_factory=dict)
    guesses: list[Label | None] | None = None  # a machine's, which are never labels
    descriptions: dict[ClassName, str] = field(default_factory=dict)  # of classes
    test: LabelledSet | None = None
    column_labels: bool = False  # the user's labels had shape (n, 1)
    origin: dict[str, Any] | None = None  # the file that it was read from
    reading_options: dict[str, Any] = field(default_factory=dict)  # and how
    load_arguments: dict[str, Any] | None = None  # of the call of load_data that made it
    former_reading: Callable[[], "Dataset"] | None = None  # that of release 0.1.0, of data in memory
    notes: list[str] = field(default_factory=list)  # sentences on what was guessed or left out

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def _rows(self) -> dict[Id, int]:
        return {id: row for row, id in enumerate(self.ids)}

    def find(self, id: Any) -> int | None:
        """The row of an id, if it has one."""
        id = plain(id)
        if not isinstance(id, Id):
            return None
        if not isinstance(self.ids, range):
            return self._rows.get(id)
        if type(id) is int and id in self.ids:
            return id
        return None

    def match_stored(self, stored: np.ndarray) -> None:
        """Go back to the hashes of release 0.1.0, if a run's stored hashes of the pool are those."""
        former = self.inputs.former_digests()
        if not np.isin(former[former != self.inputs.digests], stored).any():
            return
        self.inputs.digests = former
        if self.test is not None:
            self.test.inputs.digests = self.test.inputs.former_digests()

    def contents(self, ids: Iterable[Id]) -> dict[Id, int]:
        """The hash of each one's input."""
        return {id: int(self.inputs.digests[self.row(id)]) for id in ids}

    def placed(self, id: Any, label: Any) -> Any:
        """An answer, once it is known to fit its input. Skips and unknown ids are left for the store to judge."""
        row = self.find(id)
        if row is None or label is None:
            return label
        return outlines.placed(type(self.task), self.inputs, row, label, f"The label for {id!r}")

    def row(self, id: Any) -> int:
        row = self.find(id)
        if row is None:
            raise DataError(
                f"Unknown id {id!r}. The data's ids run from {self.ids[0]!r} to {self.ids[-1]!r}."
            )
        return row
