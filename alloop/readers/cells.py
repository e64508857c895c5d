"""A table as cells of text, exactly as typed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alloop.data.hugging_face import LABEL_NAMES
from alloop.errors import DataError, unknown
from alloop.readers import sheets
from alloop.readers.nested import Keys, value_at
from alloop.readers.plain_numbers import PlainColumn
from alloop.text import as_text, clean, fold

MAX_BYTES = 2**30  # of a file that is read whole
MAX_CELL = 1_000_000  # characters
HEAD = 200  # rows
RESULT_COLUMNS = ("alloop_label", "alloop_source", "alloop_confidence", "alloop_note", "alloop_key")
TEXT_NAMES = (
    "text",
    "texts",
    "message",
    "sentence",
    "review",
    "comment",
    "body",
    "content",
    "tweet",
    "question",
)

_KNOWN_NAMES = frozenset((*TEXT_NAMES, *LABEL_NAMES, "id"))


class Typed(str):
    """The text of a number, a date or a list that remembers its value, to be written back as it came."""

    value: Any


def as_cell(value: Any) -> str:
    """A value from a format that has types."""
    if value is None or isinstance(value, str):
        return as_text(value)
    cell = Typed(as_text(value))
    cell.value = value
    return cell


def _stored_value(cell: str) -> Any:
    if isinstance(cell, Typed):
        return cell.value
    return cell or None


def has_known_name(cells: Iterable[str]) -> bool:
    """Whether any of the cells is a usual name for a column."""
    return not _KNOWN_NAMES.isdisjoint(map(fold, cells))


def check_shape(path: Path, names: Sequence[str], row_count: int) -> None:
    """Refuse a table that is empty, or whose columns cannot be told apart by name."""
    if not names or not row_count:
        raise DataError(f"{path} has no rows of data.")
    name, times = Counter(map(fold, names)).most_common(1)[0]
    if times > 1:
        raise DataError(f"{path} has {times} columns named {name!r}. Rename all but one.")


class Table:
    """The columns of a file. They are found by name, whatever its spaces and letter case.

    Attributes:
        path: The file.
        columns: Each column's cells, with any spaces around them.
        numbers: The number of each row, as a spreadsheet shows it.
        separator: "" where the format has real numbers.
        notes: What was guessed or left out so far.
        typed: "number" or "vector" for each column that `matrix` reads without going through text.
        plain: The values of each column of plainly written numbers.
        fields: For each field within a column of records, such as "message.text", that column and the keys
            that lead to it. Fields are found and read as columns are, but are not written back.
        bookkeeping: Columns that the program which wrote the file added for itself.
        binary: Columns that hold bytes, alone or within records.
        usual_inputs: The kind of each input column, where the format says which those are.
        lost_returns: Whether a line break within a cell may have had a carriage return.
        layout: For each of encoding, sheet, separator and header that applies, how the file was read.
    """

    def __init__(
        self,
        path: Path,
        columns: Mapping[str, list[str]],
        numbers: Sequence[int],
        separator: str,
        notes: list[str],
    ) -> None:
        self.path = path
        self.columns = columns
        self.numbers = numbers
        self.separator = separator
        self.notes = notes
        self.typed: dict[str, str] = {}
        self.plain: dict[str, PlainColumn] = {}
        self.fields: dict[str, tuple[str, Keys]] = {}
        self.bookkeeping: set[str] = set()
        self.binary: set[str] = set()
        self.usual_inputs: dict[str, str] = {}
        self.lost_returns = False
        self.layout: dict[str, str] = {}
        self._by_folded_name = {fold(name): name for name in columns}
        self._cleaned: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, name: str) -> str | None:
        """The column's name as the file spells it, if there is such a column."""
        if name in self.columns:
            return name
        return self._by_folded_name.get(fold(name))

    def add_fields(self, column: str, ways: Iterable[Keys]) -> None:
        """Make the fields of a column of records readable, but for one whose name a column has."""
        for keys in ways:
            name = as_text(".".join([column, *map(clean, keys)]))
            if not self.find(name):
                self.fields[name] = (column, keys)
                self._by_folded_name[fold(name)] = name

    def column(self, name: str) -> str:
        """The column's name as the file spells it. Raises DataError."""
        column = self.find(name)
        if column is None:
            raise unknown(f"column in {self.path.name}", name, [*self.columns, *self.fields], DataError)
        return column

    def where(self, row: int) -> str:
        """A row's place, to begin a message with."""
        return f"Row {self.numbers[row]} of {self.path}"

    def cells(self, name: str) -> list[str]:
        """A column without the spaces around its cells. The list is shared, so do not change it."""
        column = self.column(name)
        if column not in self._cleaned:
            if column in self.fields:
                cells = [clean(cell) for cell in self._as_stored(column)]
            else:
                cells = self._read_cells(column)
            self._check_lengths(cells)
            self._cleaned[column] = cells
        return self._cleaned[column]

    def exact_cells(self, name: str) -> list[str]:
        """A column with every character as it is stored."""
        return list(map(str, self._as_stored(self.column(name))))

    def _read_cells(self, column: str) -> list[str]:
        return [clean(cell) for cell in self.columns[column]]

    def _as_stored(self, column: str) -> list[str]:
        if column not in self.fields:
            return self.columns[column]
        parent, keys = self.fields[column]
        return [as_cell(value_at(_stored_value(cell), keys)) for cell in self.columns[parent]]

    def replace_cells(self, name: str, cells: list[str]) -> None:
        """Have a column read as these cells. It is still written back as it came."""
        column = self.column(name)
        self._cleaned[column] = cells
        self.plain.pop(column, None)
        self.typed.pop(column, None)

    def head(self, name: str) -> list[str]:
        """The first cells: enough to rule a column out without reading it whole."""
        column = self.column(name)
        if column in self._cleaned or column in self.fields:
            return self.cells(column)[:HEAD]
        return self._read_head(column)

    def _read_head(self, column: str) -> list[str]:
        return [clean(cell) for cell in self.columns[column][:HEAD]]

    def same(self, name: str, other: str) -> bool:
        """Whether two columns hold the same cells."""
        if name in self.plain:  # there may be thousands, which are not all to be read as text
            others = self.plain.get(self.column(other))
            if others is None or others.values[:HEAD].tobytes() != self.plain[name].values[:HEAD].tobytes():
                return False
        return self.head(name) == self.head(other) and self.cells(name) == self.cells(other)

    def has_gaps(self, name: str) -> bool:
        """Whether any row has no value in this column."""
        return not all(self.cells(name))

    def stored_kind(self, name: str) -> str | None:
        """The column's entry in `typed`, if it has one."""
        return self.typed.get(self.column(name))

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """(rows, values) from `typed` columns: several of numbers, NaN where missing, or one of vectors."""
        raise NotImplementedError(f"{self.path} has no typed columns.")

    def decimal_marks(self, name: str, mark: str) -> list[str]:
        """Each cell's decimal mark: `mark` for what a person typed, and a point for a stored number."""
        if self.stored_kind(name):
            return ["."] * len(self)
        return ["." if isinstance(cell, Typed) else mark for cell in self._as_stored(self.column(name))]

    def _check_lengths(self, cells: list[str]) -> None:
        longest = max(cells, key=len)
        if len(longest) > MAX_CELL:
            raise DataError(f"{self.where(cells.index(longest))} has a cell of over {MAX_CELL:,} characters.")

    def write_completed(self, path: Path, added: pd.DataFrame) -> None:
        """Write every row and column as it came, then the `added` columns in place of any of their names.

        Args:
            path: Its suffix is the format.
            added: Indexed by position in this table. Rows that it lacks stay blank.
        """
        columns = {name: self.columns[name] for name in self.columns if name not in added.columns}
        keeps_types = not self.separator and path.suffix.lower() not in (".csv", ".tsv")
        if keeps_types:
            columns = {name: [_stored_value(cell) for cell in cells] for name, cells in columns.items()}
        frame = pd.DataFrame(columns, dtype=object).join(added)
        sheets.write_table(path, frame, separator=";" if self.separator == ";" else ",")
