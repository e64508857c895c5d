"""Chooses which columns of a table hold the labels, the ids and the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from alloop.errors import SettingsError
from alloop.readers import own_results
from alloop.readers.cells import Table
from alloop.readers.column_kinds import Columns, guess_inputs, named_inputs
from alloop.readers.id_column import guess_id_column
from alloop.readers.label_column import guess_label_column
from alloop.readers.output_columns import LabelColumns, has_columns, output_cells
from alloop.tasks.classes import ClassName


@dataclass(frozen=True)
class Roles:
    """What a table's columns are for.

    Attributes:
        named_label: The column that was named for the labels. None if it was left to a guess.
        label_columns: Those that hold the labels: none, one, or one for each output.
        outputs: The cells of each output, where a label is several numbers.
        holds_answers: Whether the labels are the answers in a table that alloop completed.
        id_column: "" for none.
        input_kinds: The kind of each input column.
        inputs_are_guessed: Whether nothing named them.
    """

    named_label: str | None
    label_columns: list[str]
    outputs: dict[str, list[str]]
    holds_answers: bool
    id_column: str
    input_kinds: dict[str, str]
    inputs_are_guessed: bool


def choose_roles(
    table: Table,
    label: LabelColumns | None,
    id: str | None,
    inputs: Columns | None,
    classes: Sequence[ClassName] | None,
    task: str | None,
    usual_label: LabelColumns | None,
    guesses: str | None,
) -> Roles:
    """The arguments are those of `from_table`."""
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
    return Roles(
        named_label=label,
        label_columns=label_columns,
        outputs=outputs,
        holds_answers=holds_answers,
        id_column=id,
        input_kinds=input_kinds,
        inputs_are_guessed=inputs is None,
    )
