"""Makes inputs, labels and ids of a table's columns."""

from collections.abc import Sequence
from typing import Any

from alloop.errors import SettingsError, unknown
from alloop.readers import numbers, own_results
from alloop.readers.cells import Table
from alloop.readers.column_doubts import note_bytes, note_guessed_inputs
from alloop.readers.column_inputs import read_inputs
from alloop.readers.column_kinds import Columns, guess_inputs, named_inputs
from alloop.readers.id_column import guess_id_column, read_ids
from alloop.readers.label_cells import guess_task, parse_labels
from alloop.readers.label_column import guess_label_column
from alloop.readers.output_columns import LabelColumns, has_columns, kind_for, output_cells, parse_outputs
from alloop.readers.reading import Reading, task_option
from alloop.tasks.base import Trait
from alloop.tasks.classes import ClassName, LabelsWithClasses
from alloop.tasks.registry import DEFAULT_TASK, task_kind

__all__ = ["Columns", "LabelColumns", "from_table"]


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
    set_aside = [table.column(guesses)] if guesses else []
    if isinstance(label, str) and table.find(label) in set_aside:
        raise SettingsError(
            f"{guesses!r} cannot hold both labels and a machine's guesses. For no labels, pass label=''."
        )
    if inputs is None and table.usual_inputs:
        inputs = table.usual_inputs
    is_plain = usual_label != own_results.LABEL  # that column may hold nothing but predictions
    if label is None and usual_label and is_plain and has_columns(table, usual_label):
        label = usual_label
    outputs = output_cells(table, label, classes, task)
    if not isinstance(label, str | None):
        label = next(iter(label), "")
    holds_answers = own_results.is_wanted(table, label)
    label_column = label or ""
    if not outputs and (label is None or holds_answers):
        label_column = guess_label_column(table, classes, inputs, task, set_aside)
    label_columns = [own_results.column_of(table, name) for name in outputs]
    if label_column and not outputs:
        label_columns = [label_column]
    if id is None:
        id = guess_id_column(table, label_columns)
    if inputs is None:
        input_kinds = own_results.without_results(
            table, guess_inputs(table, [*label_columns, *set_aside], id)
        )
    else:
        input_kinds = named_inputs(table, inputs, label_columns)

    cells: list[str] = []
    if holds_answers and not outputs:
        cells = own_results.answers(table, label_column)
        label_columns = [own_results.LABEL]
    elif len(label_columns) == 1:
        cells = table.cells(label_column)

    kind = DEFAULT_TASK
    if outputs:
        kind = kind_for(outputs, task)
    elif task:
        kind = task_kind(task)
    elif label_columns:
        kind = guess_task(table, label_columns[0], classes)

    number_inputs = [name for name in input_kinds if input_kinds[name] == "number"]
    number_columns = list(number_inputs)
    if Trait.NUMBERS in kind.traits:
        number_columns += label_columns
    mark = decimal or numbers.decimal_mark(table, number_columns, usual_decimal)

    labels: list[Any] = [None] * len(table)
    found: LabelColumns | None = label  # "none found" is not remembered, so a column can be added later
    if outputs:
        labels = LabelsWithClasses(parse_outputs(table, outputs, kind, mark), outputs)
        found = own_results.LABEL if holds_answers else label_columns
    elif label_columns:
        found = label_columns[0]
        labels = parse_labels(table, found, cells, kind, classes, mark, task_was_named=bool(task))
    if inputs is None:
        note_guessed_inputs(table, input_kinds, labels)
    note_bytes(table, [*label_columns, id, *input_kinds])
    pool, rows = read_inputs(table, input_kinds, mark)
    options = {
        "label": found,
        "id": id,
        "inputs": input_kinds,
        "decimal": decimal,
        "usual_decimal": mark if number_inputs else None,
        "task": task_option(kind, task),
    }
    if guesses:
        options["guesses"] = guesses
    return Reading(
        pool,
        [labels[row] for row in rows],
        read_ids(table, id, rows),
        classes=getattr(labels, "classes", None) or None,
        table=table,
        table_rows=rows,
        options=options,
        notes=table.notes,
        guesses=[table.cells(guesses)[row] for row in rows] if guesses else None,
    )
