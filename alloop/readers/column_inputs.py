"""Makes Inputs of a table's columns, once their kinds are known."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alloop.data.convert import as_inputs
from alloop.data.frames import NumberTable, from_frame
from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, TextInputs
from alloop.errors import DataError, counted, listing
from alloop.readers.cells import Table
from alloop.readers.column_doubts import (
    note_fasttext_labels,
    note_records,
    note_sentinels,
    note_stored_sentinels,
    note_units,
)
from alloop.readers.folders import readable
from alloop.readers.numbers import read_numbers
from alloop.tasks.placeholders import is_error_cell

_MOST_NOTES = 5  # on columns that lack numbers


def read_inputs(table: Table, kinds: dict[str, str], mark: str) -> tuple[Inputs, Sequence[int]]:
    """The inputs, and the rows that have one. `mark` is the file's decimal mark."""
    every_row = range(len(table))
    names = list(kinds)
    for name, kind in kinds.items():
        if kind == "number":
            note_units(table, name)
        if kind == "text":
            note_fasttext_labels(table, name)
        if kind in ("text", "category"):
            _note_errors(table, name)
            note_records(table, name)
    if all(kinds[name] == table.stored_kind(name) == "number" for name in names):
        matrix = table.matrix(names)
        numbers = NumberTable(matrix, names)
        note_stored_sentinels(table, names, matrix)
        _note_missing(table, zip(names, numbers.missing, strict=True))
        return numbers, every_row
    if all(kind == "number" for kind in kinds.values()):
        matrix = np.array([read_numbers(table, name, mark) for name in names]).T
        numbers = NumberTable(matrix, names, pd.DataFrame(matrix, columns=names, copy=False))
        note_sentinels(table, zip(names, matrix.T, strict=True))
        if len(names) > 1 and numbers.missing.all():
            _note_blank(table, "any input", np.flatnonzero(np.isnan(matrix).all(1)))
        _note_missing(table, zip(names, numbers.missing, strict=True))
        return numbers, every_row
    name = names[0]
    kind = kinds[name]
    if len(names) > 1 or kind == "category":
        return _read_frame(table, kinds, mark), every_row
    if kind == table.stored_kind(name) == "vector" and not table.has_gaps(name):
        return as_inputs(table.matrix([name]), f"column {name!r}"), every_row

    cells = table.cells(name)
    rows = filled_rows(table, name)
    if kind == "text":
        return TextInputs([cells[row] for row in rows]), rows
    if kind == "vector":
        vectors = [_parse_vector(table, row, cells[row]) for row in rows]
        return as_inputs(vectors, f"column {name!r}"), rows
    paths = [table.path.parent / Path(cells[row].replace("\\", "/")) for row in rows]
    kept = readable(paths, table.notes)
    return ImageInputs([paths[position] for position in kept]), [rows[position] for position in kept]


def _read_frame(table: Table, kinds: dict[str, str], mark: str) -> Inputs:
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        if kind == "number":
            columns[name] = read_numbers(table, name, mark)
        else:
            columns[name] = table.cells(name)
        if kind == "text":
            _note_blank(table, repr(name), [row for row, cell in enumerate(columns[name]) if not cell])
    note_sentinels(table, ((name, columns[name]) for name, kind in kinds.items() if kind == "number"))
    frame = pd.DataFrame(columns)
    _note_missing(table, frame.isna().sum().items())
    return from_frame(frame, prose=[name for name, kind in kinds.items() if kind == "text"])


def _note_missing(table: Table, counts: Iterable[tuple[str, int]]) -> None:
    lacking = {name: count for name, count in counts if count}
    if len(lacking) > _MOST_NOTES:
        table.notes.append(
            f"{len(lacking):,} columns lack {sum(lacking.values()):,} of their numbers: {listing(lacking, 10)}. "
            "A built-in model uses a column's median for those."
        )
        return
    for name, count in lacking.items():
        note = f"{name!r} lacks {count:,} of its numbers. A built-in model uses its median for those."
        if not table.stored_kind(name) and table.column(name) not in table.plain:
            errors = sorted(filter(is_error_cell, set(table.cells(name))))
            if errors:
                note += f" Cells that show {listing(errors, 5)} count as missing."
        table.notes.append(note)


def _note_blank(table: Table, what: str, rows: Iterable[int]) -> None:
    numbers = [table.numbers[row] for row in rows]
    if numbers:
        table.notes.append(
            f"Kept {counted(len(numbers), 'row')} with nothing in {what}: rows {listing(numbers, 10)}."
        )


def _note_errors(table: Table, name: str) -> None:
    """Excel shows #NAME? for a text that starts with = or -, and saves that in its place."""
    cells = table.cells(name)
    rows = [row for row, cell in enumerate(cells) if cell.startswith("#") and is_error_cell(cell)]
    if rows:
        table.notes.append(
            f"In {counted(len(rows), 'cell')} of {name!r} is a spreadsheet's error, such as "
            f"{cells[rows[0]]!r}, which is read as those words: rows "
            f"{listing((table.numbers[row] for row in rows), 10)}."
        )


def filled_rows(table: Table, name: str) -> list[int]:
    cells = table.cells(name)
    rows = [row for row, cell in enumerate(cells) if cell]
    if not rows:
        raise DataError(f"The column {name!r} of {table.path} is empty.")
    blank = [table.numbers[row] for row, cell in enumerate(cells) if not cell]
    if blank:
        table.notes.append(
            f"Left out {counted(len(blank), 'row')} with nothing in {name!r}: rows {listing(blank, 10)}."
        )
    return rows


def _parse_vector(table: Table, row: int, cell: str) -> list[float]:
    try:
        return [float(value) for value in json.loads(cell)]
    except (ValueError, TypeError, RecursionError, OverflowError):
        raise DataError(f"{table.where(row)} does not hold a list of numbers.") from None
