"""Reads labels that lie in several columns of a table, one for each output."""

import csv
from collections.abc import Sequence

from alloop.errors import DataError, SettingsError, counted, listing
from alloop.readers import own_results
from alloop.readers.cells import Table
from alloop.readers.label_cells import parse_labels
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.number_rows import checked_names, names_outputs
from alloop.tasks.registry import TASKS, task_kind
from alloop.text import fold

LabelColumns = str | Sequence[str]


def listed(label: LabelColumns | None) -> list[str]:
    """The names in a list, or in a text with commas. A name that has one goes in double quotes."""
    if label is None or isinstance(label, str):
        cells = next(csv.reader([(label or "").replace("\n", " ")], skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return list(map(str, label))


def has_columns(table: Table, label: LabelColumns) -> bool:
    if isinstance(label, str) and table.find(label):
        return True
    return all(map(table.find, listed(label)))


def output_cells(
    table: Table, label: LabelColumns | None, classes: Sequence[ClassName] | None, task: str | None
) -> dict[str, list[str]]:
    """Each output's cells by its name. Empty unless the labels are in several columns."""
    if isinstance(label, str | None) and own_results.is_wanted(table, label):
        return own_results.answers_by_output(table)
    names = listed(label)
    if isinstance(label, str) and table.find(label):
        names = [label]
    named_outputs = list(map(str, classes or ()))
    takes_numbers = task is not None and Trait.NUMBERS in task_kind(task).traits
    if takes_numbers and names_outputs(classes):
        if label is None and any(map(table.find, named_outputs)):
            names = named_outputs
        if len(names) == 1 and fold(names[0]) in map(fold, named_outputs):
            raise SettingsError(
                f"The outputs are {listing(named_outputs)}, so label (--label) must name them all."
            )
    if len(names) < 2:
        return {}
    if set(map(fold, names)) == set(map(fold, named_outputs)):  # whose order is the model's
        names = named_outputs
    return {name: table.cells(name) for name in checked_names(map(table.column, names))}


def kind_for(cells: dict[str, list[str]], task: str | None) -> type[Task]:
    """The task of labels in several columns."""
    kind = next(kind for kind in TASKS.values() if Trait.NUMBERS in kind.traits)
    if task and Trait.NUMBERS in task_kind(task).traits:
        return task_kind(task)
    if task:
        raise SettingsError(
            f"Several label columns hold the outputs of {kind.name}. For {task}, put the labels in one column."
        )
    if {cell for column in cells.values() for cell in column} - {""} == {"0", "1"}:
        raise DataError(
            f"{listing(cells)} hold only 0 and 1. If those are classes, list them in one column, as in a|b. "
            f"If they are numbers, pass task={kind.name!r} (--task {kind.name})."
        )
    return kind


def parse_outputs(
    table: Table, cells: dict[str, list[str]], kind: type[Task], mark: str
) -> list[Label | None]:
    """A list of numbers for each row, or None where it lacks any."""
    columns = [
        parse_labels(table, own_results.column_of(table, name), column, kind, None, mark, task_was_named=True)
        for name, column in cells.items()
    ]
    rows = list(map(list, zip(*columns, strict=True)))
    partial = [table.numbers[row] for row, values in enumerate(rows) if 0 < values.count(None) < len(values)]
    if partial:
        table.notes.append(
            f"{counted(len(partial), 'row has', 'rows have')} a number for only some of {listing(cells, 10)}, "
            f"which counts as unlabelled: rows {listing(partial, 10)}. Fill in the rest to use them."
        )
    return [None if None in values else values for values in rows]
