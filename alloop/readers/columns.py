"""Makes inputs, labels and ids of a table's columns."""

from collections.abc import Sequence
from typing import Any

from alloop.errors import unknown
from alloop.readers import numbers, own_results
from alloop.readers.cells import Table
from alloop.readers.column_doubts import note_bytes, note_guessed_inputs
from alloop.readers.column_inputs import read_inputs
from alloop.readers.column_kinds import Columns
from alloop.readers.column_roles import Roles, choose_roles
from alloop.readers.id_column import read_ids
from alloop.readers.label_cells import guess_task, parse_labels
from alloop.readers.output_columns import LabelColumns, kind_for, parse_outputs
from alloop.readers.reading import Reading, task_option
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName, LabelsWithClasses
from alloop.tasks.registry import DEFAULT_TASK, task_kind


def from_table(
    table: Table,
    label: LabelColumns | None = None,
    id: str | None = None,
    inputs: Columns | None = None,
    decimal: str | None = None,
    classes: Sequence[ClassName] | None = None,
    task: str | None = None,
    usual_decimal: str | None = None,
    usual_label: LabelColumns | None = None,
    guesses: str | None = None,
) -> Reading:
    """The arguments are those of `load_data`. For `label` and `id`, None means guess and "" means none.

    `usual_decimal` is the mark of an earlier file, and serves where this one leaves it open.
    `usual_label` takes the place of a guess, if the table has it.
    """
    if decimal not in (None, ".", ","):
        raise unknown("decimal mark", decimal, ".,")
    roles = choose_roles(table, label, id, inputs, classes, task, usual_label, guesses)
    label_columns, cells = _label_cells(table, roles)
    kind = _task_of(table, roles, label_columns, classes, task)

    number_inputs = [name for name in roles.input_kinds if roles.input_kinds[name] == "number"]
    number_columns = list(number_inputs)
    if Trait.NUMBERS in kind.traits:
        number_columns += label_columns
    mark = decimal or numbers.decimal_mark(table, number_columns, usual_decimal)

    labels: list[Any] = [None] * len(table)
    # "None found" is not remembered, so a column can be added later.
    found: LabelColumns | None = roles.named_label
    if roles.outputs:
        labels = LabelsWithClasses(parse_outputs(table, roles.outputs, kind, mark), roles.outputs)
        found = own_results.LABEL if roles.holds_answers else label_columns
    elif label_columns:
        found = label_columns[0]
        labels = parse_labels(table, found, cells, kind, classes, mark, task_was_named=bool(task))
    if roles.inputs_are_guessed:
        note_guessed_inputs(table, roles.input_kinds, labels)
    note_bytes(table, [*label_columns, roles.id_column, *roles.input_kinds])
    pool, rows = read_inputs(table, roles.input_kinds, mark)
    options = {
        "label": found,
        "id": roles.id_column,
        "inputs": roles.input_kinds,
        "decimal": decimal,
        "usual_decimal": mark if number_inputs else None,
        "task": task_option(kind, task),
    }
    if guesses:
        options["guesses"] = guesses
    return Reading(
        pool,
        [labels[row] for row in rows],
        read_ids(table, roles.id_column, rows),
        classes=getattr(labels, "classes", None) or None,
        table=table,
        table_rows=rows,
        options=options,
        notes=table.notes,
        guesses=[table.cells(guesses)[row] for row in rows] if guesses else None,
    )


def _label_cells(table: Table, roles: Roles) -> tuple[list[str], list[str]]:
    """The columns that the labels are read from, and the cells if that is one column."""
    if roles.holds_answers and not roles.outputs:
        own_column = next(iter(roles.label_columns), "")
        return [own_results.LABEL], own_results.answers(table, own_column)
    if len(roles.label_columns) == 1 and not roles.outputs:
        return roles.label_columns, table.cells(roles.label_columns[0])
    return roles.label_columns, []


def _task_of(
    table: Table,
    roles: Roles,
    label_columns: list[str],
    classes: Sequence[ClassName] | None,
    task: str | None,
) -> type[Task]:
    if roles.outputs:
        return kind_for(roles.outputs, task)
    if task:
        return task_kind(task)
    if label_columns:
        return guess_task(table, label_columns[0], classes)
    return DEFAULT_TASK
