"""Makes inputs, labels and ids of a table's columns."""

from collections.abc import Sequence

from alloop.errors import unknown
from alloop.readers import numbers, own_results
from alloop.readers.cells import Table
from alloop.readers.column_doubts import note_bytes, note_guessed_inputs
from alloop.readers.column_inputs import read_inputs
from alloop.readers.column_kinds import Columns, guess_inputs, named_inputs
from alloop.readers.id_column import guess_id_column, read_ids
from alloop.readers.label_cells import guess_task, parse_labels
from alloop.readers.label_column import guess_label_column
from alloop.readers.reading import Reading, task_option
from alloop.tasks.base import Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import DEFAULT_TASK, task_kind

__all__ = ["Columns", "from_table"]


def from_table(
    table: Table,
    label: str | None = None,
    id: str | None = None,
    inputs: Columns | None = None,
    decimal: str | None = None,
    classes: Sequence[ClassName] | None = None,
    task: str | None = None,
    usual_decimal: str | None = None,
) -> Reading:
    """The arguments are those of `load_data`. For `label` and `id`, None means guess and "" means none.

    `usual_decimal` is the mark of an earlier file, and serves where this one leaves it open.
    """
    if decimal not in (None, ".", ","):
        raise unknown("decimal mark", decimal, ".,")
    label_column = label
    holds_answers = own_results.is_wanted(table, label)
    if label_column is None or holds_answers:
        label_column = guess_label_column(table, classes, inputs, task)
    if id is None:
        id = guess_id_column(table, label_column)
    if inputs is None:
        input_kinds = own_results.without_results(table, guess_inputs(table, label_column, id))
    else:
        input_kinds = named_inputs(table, inputs, label_column)

    cells: list[str] = []
    if holds_answers:
        cells = own_results.answers(table, label_column)
        label_column = own_results.LABEL
    elif label_column:
        cells = table.cells(label_column)

    kind = DEFAULT_TASK
    if task:
        kind = task_kind(task)
    elif label_column:
        kind = guess_task(table, label_column, classes)

    number_inputs = [name for name in input_kinds if input_kinds[name] == "number"]
    number_columns = list(number_inputs)
    if label_column and Trait.NUMBERS in kind.traits:
        number_columns.append(label_column)
    mark = decimal or numbers.decimal_mark(table, number_columns, usual_decimal)

    labels = [None] * len(table)
    if label_column:
        labels = parse_labels(table, label_column, cells, kind, classes, mark, task_was_named=bool(task))
    if inputs is None:
        note_guessed_inputs(table, input_kinds, labels)
    note_bytes(table, [label_column, id, *input_kinds])
    pool, rows = read_inputs(table, input_kinds, mark)
    options = {
        "label": label_column or label,  # "none found" is not remembered, so a column can be added later
        "id": id,
        "inputs": input_kinds,
        "decimal": decimal,
        "usual_decimal": mark if number_inputs else None,
        "task": task_option(kind, task),
    }
    return Reading(
        pool,
        [labels[row] for row in rows],
        read_ids(table, id, rows),
        table=table,
        table_rows=rows,
        options=options,
        notes=table.notes,
    )
