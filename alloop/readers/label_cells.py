"""Reads a table's column of labels. What a cell means is for the task to say."""

from collections import Counter
from collections.abc import Sequence

from alloop.data.labels import without_placeholders
from alloop.data.notes import Aside, ClassDoubt
from alloop.errors import DataError, counted
from alloop.readers.cells import Table
from alloop.readers.column_doubts import RECORD, note_units
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, LabelsWithClasses
from alloop.tasks.placeholders import is_word_placeholder
from alloop.tasks.registry import DEFAULT_TASK, advice_on_task, guess_from_cells
from alloop.text import fold

_MOST_STRAYS = 3
_LEAST_USUAL = 8  # rows of every other class


def guess_task(table: Table, name: str, classes: Sequence[ClassName] | None) -> type[Task]:
    """The task that the column calls for. Any but the default is noted."""
    cells = table.cells(name)
    marks = set(filter(is_word_placeholder, set(cells) - {""}))
    cells = [cell for cell in cells if cell not in marks]
    kind = guess_from_cells(cells, classes)
    if kind is DEFAULT_TASK:
        return kind
    example = next(filter(None, cells), "")
    note = (
        f"Took the task to be {kind.name}, since {name!r} has cells such as {example!r:.80}. "
        "Confirm or change that with task= (--task)."
    )
    if Trait.NUMBERS in kind.traits:  # fractions leave little doubt
        note = Aside(note)
    table.notes.append(note)
    return kind


def parse_labels(
    table: Table,
    name: str,
    cells: list[str],
    kind: type[Task],
    classes: Sequence[ClassName] | None,
    mark: str,
    task_was_named: bool,
) -> list[Label | None]:
    """A label for each row, or None where its cell is blank.

    `cells` are those of the column `name` that count, and `mark` is the file's decimal mark.
    """
    kept = without_placeholders([cell or None for cell in cells], kind, classes, repr(name), table.notes)
    cells = [cell or "" for cell in kept]
    task = kind.from_cells(cells, classes)
    if Trait.NUMBERS in kind.traits:
        return LabelsWithClasses(_parse_numbers(table, name, cells, task, mark), task.output_names)

    advice = ""
    if not task_was_named and kind is DEFAULT_TASK:
        advice = advice_on_task(cells, classes)
    tally = Counter(filter(None, cells))
    labels = {}
    for cell in tally:
        try:
            labels[cell] = task.parse_cell(cell)
        except DataError as error:
            raise DataError(f"{table.where(cells.index(cell))}: {error} {advice}".rstrip()) from None
    if advice:
        table.notes.append(f"Took each cell of {name!r} for one class. {advice}")

    respelt = [cell for cell, label in labels.items() if _is_respelt(task, cell, label)]
    if respelt:
        count = sum(tally[cell] for cell in respelt)
        table.notes.append(
            f"Respelt {counted(count, 'label')}, such as {respelt[0]!r} as {labels[respelt[0]]!r}."
        )
    parsed = [labels.get(cell) for cell in cells]
    if classes is None and Trait.ONE_CLASS in kind.traits:
        _note_records(table, name, list(tally))
        _note_strays(table, parsed)
    return parsed


def _note_records(table: Table, name: str, cells: list[str]) -> None:
    record = next(filter(RECORD.match, cells), None)
    if record:
        table.notes.append(
            f"{name!r} holds records or nested lists, such as {record!r:.80}, and each was taken whole for a class. "
            f"Name a field with label= (--label), as in '{name}.name', or list the classes (--classes)."
        )


def _note_strays(table: Table, labels: list[Label | None]) -> None:
    """A class of one row beside common ones may be a slip, a second header, or a summary below the table."""
    tally = Counter(label for label in labels if label is not None and not is_word_placeholder(label))
    strays = [label for label, count in tally.items() if count == 1]
    usual = [count for count in tally.values() if count > 1]
    if not 0 < len(strays) <= _MOST_STRAYS or len(usual) < 2 or min(usual) < _LEAST_USUAL:
        return
    places = ", ".join(f"{label!r:.40} (row {table.numbers[labels.index(label)]})" for label in strays)
    remedy = "If that is a slip or no data, correct the row; otherwise list the classes (--classes)."
    table.notes.append(ClassDoubt(f"Took for a class what only one row has: {places}. {remedy}"))


def _parse_numbers(table: Table, name: str, cells: list[str], task: Task, mark: str) -> list[Label | None]:
    labels: list[Label | None] = [None] * len(table)
    marks = table.decimal_marks(name, mark)
    note_units(table, name)
    for row, cell in enumerate(cells):
        if not cell:
            continue
        try:
            labels[row] = task.parse_cell(cell, marks[row])
        except DataError as error:
            raise DataError(f"{table.where(row)}: {error} The decimal mark here is {mark!r}.") from None
    return labels


def _is_respelt(task: Task, cell: str, label: Label) -> bool:
    if Trait.ONE_CLASS in task.traits:
        return task.format_cell(label) != cell
    # Order, brackets and separators are no spelling.
    names = map(str, task.classes_in(label))
    return any(name not in cell and fold(name) in fold(cell) for name in names)
