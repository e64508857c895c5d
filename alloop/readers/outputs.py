"""Reads what another program saved of a model: matrices of outputs or activations, and labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alloop.data.hugging_face import LABEL_NAMES
from alloop.data.notes import tell
from alloop.errors import DataError, counted, listing, warn
from alloop.readers import numbers
from alloop.readers.arrays import NUMPY_SUFFIXES, read_numpy
from alloop.readers.cells import Table
from alloop.readers.id_column import is_id_name
from alloop.readers.tables import read_table
from alloop.tasks.base import Task
from alloop.text import as_text, fold, looks_numeric

_INDEX = "Unnamed: 0"  # as pandas writes it


@dataclass
class Matrix:
    """Finite numbers (rows, columns), with the rows' ids and the columns' names where the file has them."""

    values: np.ndarray
    ids: list[str] | None = None
    names: list[str] | None = None


def read_matrix(path: Path, decimal: str | None = None) -> Matrix:
    """A NumPy file, or a table of numbers with an optional id column."""
    if path.suffix.lower() not in NUMPY_SUFFIXES:
        return _matrix_in_table(_table(path), decimal)
    array = _single_array(path)
    if array.dtype.kind not in "biuf":
        raise DataError(f"{path} must hold numbers, not {array.dtype}.")
    values = array.reshape(len(array), -1)
    _check_finite(values, lambda row: f"Row {row} of {path}")
    return Matrix(values)


def _table(path: Path) -> Table:
    table = read_table(path, headerless=True)
    tell(f"{path.name}: {note}" for note in table.notes)
    return table


def _matrix_in_table(table: Table, decimal: str | None) -> Matrix:
    id_column = _id_column(table)
    names = [name for name in table.columns if name not in (id_column, table.find(_INDEX))]
    strays = [name for name in names if fold(name) in LABEL_NAMES or not _holds_numbers(table, name)]
    if strays:
        raise DataError(f"{table.path} must hold only an id column and numbers, but has {listing(strays)}.")
    if not names:
        raise DataError(f"{table.path} holds no numbers.")
    mark = decimal or numbers.decimal_mark(table, names)
    values = np.stack([numbers.read_numbers(table, name, mark) for name in names], 1)
    _check_finite(values, table.where)
    if id_column is None:
        return Matrix(values, None, names)
    return Matrix(values, table.cells(id_column), names)


def _holds_numbers(table: Table, name: str) -> bool:
    return name in table.plain or looks_numeric(table.cells(name))


def _check_finite(values: np.ndarray, where: Callable[[int], str]) -> None:
    finite = np.isfinite(values).all(1)
    if not finite.all():
        raise DataError(f"{where(int(finite.argmin()))} holds NaN, infinity or a blank.")


def read_labels(path: Path, ids: list[str], task: Task) -> list[str]:
    """A label for each of `ids`, as text: joined by id where the file has ids, and else in order."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        array = _single_array(path)
        if array.size != len(array) and not task.output_names:
            raise DataError(f"{path} must hold one label a row, not shape {array.shape} (one-hot?).")
        labels = [task.join_cells(list(map(as_text, row))) for row in array.reshape(len(array), -1).tolist()]
    else:
        labels = _labels_in_table(_table(path), ids, task)
    if len(labels) != len(ids):
        raise DataError(f"{path} has {counted(len(labels), 'label')} for {counted(len(ids), 'input')}.")
    return labels


def _label_columns(table: Table, outputs: Sequence[str], key: str | None) -> list[str]:
    """One, or one for each output: by name, or else in order."""
    if outputs and all(map(table.find, outputs)):
        return list(outputs)
    others = [name for name in table.columns if name not in (key, _id_column(table), table.find(_INDEX))]
    candidates = [name for name in others if fold(name) in LABEL_NAMES] or others
    if len(candidates) == 1:
        return candidates
    if len(candidates) == len(outputs) and not any(map(table.find, outputs)):
        warn(f"Took {listing(candidates)} in {table.path.name} for the outputs {listing(outputs)}, in order.")
        return candidates
    remedy = f"Name their columns {listing(outputs)}." if outputs else "Name that column 'label'."
    raise DataError(f"Cannot tell the labels among {listing(table.columns)} in {table.path}. {remedy}")


def _labels_in_table(table: Table, ids: list[str], task: Task) -> list[str]:
    key = table.find("id") or _column_of_these_ids(table, ids)
    columns = _label_columns(table, task.output_names, key)
    labels = [task.join_cells(cells) for cells in zip(*map(table.cells, columns), strict=True)]
    if key is None:
        _warn_of_other_ids(table, columns)
        return labels
    by_id: dict[str, str] = {}
    for row, id in enumerate(table.cells(key)):
        if by_id.setdefault(id, labels[row]) != labels[row]:
            raise DataError(f"{table.where(row)} gives the id {id!r} a second label. Keep one.")
    strangers = sorted(by_id.keys() - set(ids))
    if strangers:
        raise DataError(f"{table.path} has ids that the inputs lack: {listing(strangers, 5)}.")
    return [by_id.get(id, "") for id in ids]


def _column_of_these_ids(table: Table, ids: list[str]) -> str | None:
    """Such as ticket_id or filename. Numbers may match by chance, unless the column's name says what they are."""
    if ids == list(map(str, range(len(ids)))):
        return None
    known = set(ids)
    for name in table.columns:
        if (is_id_name(name) or not _holds_numbers(table, name)) and known.issuperset(table.cells(name)):
            return name
    return None


def _warn_of_other_ids(table: Table, label_columns: list[str]) -> None:
    """Of a column that tells the rows apart, unless it merely counts them."""
    countings = [list(map(str, range(start, start + len(table)))) for start in (0, 1)]
    for name in table.columns:
        if (
            name not in label_columns
            and _tells_rows_apart(table, name)
            and table.cells(name) not in countings
        ):
            warn(
                f"The labels in {table.path.name} are taken in the inputs' order, whatever {name!r} holds. "
                "To match them by id, give the inputs' ids in a column 'id'."
            )
            return


def _tells_rows_apart(table: Table, name: str) -> bool:
    """As ids do. Fractions are measurements."""
    cells = table.cells(name)
    if _holds_numbers(table, name) and not all(cell.isdecimal() for cell in cells):
        return False
    return len(set(cells)) == len(cells)


def _single_array(path: Path) -> np.ndarray:
    arrays = list(read_numpy(path).values())
    if len(arrays) != 1 or not arrays[0].ndim or not arrays[0].size:
        raise DataError(f"{path} must hold exactly one array, with a row for each input.")
    return arrays[0]


def _id_column(table: Table) -> str | None:
    """A column such as ticket_id would otherwise pass for a class's outputs."""
    alike = (name for name in table.columns if is_id_name(name) and _tells_rows_apart(table, name))
    return table.find("id") or next(alike, None) or table.find(_INDEX)
