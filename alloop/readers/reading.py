"""Reading: what was understood of a file, a folder or a name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from alloop.data.inputs import Inputs
from alloop.readers.cells import Table
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import DEFAULT_TASK, task_kind


@dataclass
class Reading:
    """A source's inputs and labels, with the guesses that were made.

    Attributes:
        inputs: The n usable rows.
        labels: One for each input, with None where it is unknown. None if the source can hold none.
        ids: One for each input, unless they are the row numbers.
        test: The source's own test split, or a second source.
        classes: Where the source states their order.
        table: The table that was read, if the source is one.
        table_rows: The table's row for each input.
        options: Read another file with these to read it alike. "task" is None for the default task,
            unless that was named.
        notes: Sentences on what was guessed, respelt or left out.
        guesses: A machine's label for each input, as its cell has it.
    """

    inputs: Inputs
    labels: Any = None
    ids: Sequence[Any] | None = None
    test: "Reading | None" = None
    classes: Sequence[ClassName] | None = None
    table: Table | None = None
    table_rows: Sequence[int] = ()
    options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    guesses: list[str] | None = None

    @property
    def ids_or_row_numbers(self) -> Sequence[Any]:
        return self.ids or range(len(self.inputs))

    @property
    def task_kind(self) -> type[Task]:
        """The task that the labels were read for."""
        if not self.options.get("task"):
            return DEFAULT_TASK
        return task_kind(self.options["task"])

    def known_labels(self) -> list[Any]:
        """The labels without the blanks."""
        return [label for label in self.labels or () if label is not None]


def task_option(kind: type[Task], named: str | None) -> str | None:
    """What a Reading's options hold as "task"."""
    if named or kind is not DEFAULT_TASK:
        return kind.name
    return None
