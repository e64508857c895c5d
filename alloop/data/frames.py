"""Inputs with named columns."""

import datetime
import re
from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import torch

from alloop.data.inputs import ArrayInputs, Inputs, not_finite
from alloop.errors import DataError, listing, warn
from alloop.text import looks_numeric

# Two words, or four characters of a script that is written without spaces.
_WORDS = re.compile(r"[^\W\d]{2}\W*\s+\S*[^\W\d]|[\u2e80-\ud7af]{4}")
_SAMPLE = 100  # values


def from_frame(frame: pd.DataFrame, prose: list[str] | None = None) -> Inputs:
    """A DataFrame's rows. `prose` names its columns of free text, which are otherwise guessed."""
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"Column {repeated!r} appears twice.")
    if not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        table = TableInputs(frame, prose)
        if prose is None:
            table.guesses = _doubtful_categories(frame)
        return table
    if (frame.dtypes == np.float32).all():
        array = frame.to_numpy(np.float32)
    else:
        array = frame.to_numpy(np.float64, na_value=np.nan)
    return NumberTable(array, [str(name) for name in frame], frame)


def _doubtful_categories(frame: pd.DataFrame) -> list[str]:
    """A note for each kind of value that loses its meaning as a category."""
    names: dict[str, list[Any]] = {}
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column) and column.dtype != "category":
            names.setdefault(_kind_of_values(column.dropna().iloc[:_SAMPLE].tolist()), []).append(name)
    return [
        f"The {kind} in {listing(columns, 10)} are categories to a built-in model. Convert them to columns "
        "with a numeric dtype, leave them out, or confirm that with .astype('category')."
        for kind, columns in names.items()
        if kind
    ]


def _kind_of_values(values: list[Any]) -> str:
    """ "" for values that may well be categories or texts."""
    if not values:
        return ""
    if all(isinstance(value, datetime.date | datetime.timedelta | pd.Period) for value in values):
        return "dates or durations"
    if all(isinstance(value, Number) and not isinstance(value, bool) for value in values):
        return "numbers of dtype object"
    if all(isinstance(value, list | np.ndarray) for value in values):
        return "lists"
    if all(isinstance(value, str) for value in values) and _are_measurements(values):
        return "numbers written as text"
    return ""


def _are_measurements(cells: list[str]) -> bool:
    """Whole numbers may be codes."""
    return looks_numeric(cells) and any("." in cell or "," in cell for cell in cells)


def match_columns(pool: "NumberTable", test: "NumberTable") -> None:
    """Put a test set's columns in the order of the pool's, since a module knows them only by position."""
    if test.names == pool.names:
        return
    if set(test.names) == set(pool.names):
        test.order_columns(pool.names)
        return
    lacking = [name for name in pool.names if name not in test.names]
    warn(f"The test set lacks the pool's columns {listing(lacking, 10)}. Give both the same names.")


class NumberTable(ArrayInputs):
    """Columns of numbers, NaN where missing, as one array or memory map.

    Attributes:
        names: The columns' names.
        missing: How many numbers each column lacks.
    """

    kind = "table"

    def __init__(self, array: np.ndarray, names: list[str], original: pd.DataFrame | None = None) -> None:
        super().__init__(array)
        self.names = names
        self._original = original
        self.missing = np.zeros(len(names), int)
        for start, block in self._flat_blocks():
            infinite = np.argwhere(np.isinf(block))
            if len(infinite):
                row, column = infinite[0]
                raise not_finite(f"column {names[column]!r}", start + row)
            self.missing += np.isnan(block).sum(0)

    def order_columns(self, names: list[str]) -> None:
        """Rearrange the columns. The rows keep their hashes, by which stored runs know them."""
        self.digests = self.digests
        positions = pd.Index(self.names).get_indexer(pd.Index(names))
        self.array = self.array[:, positions]
        self.missing = self.missing[positions]
        self.names = list(names)
        if self._original is not None:
            self._original = self._original.iloc[:, positions]

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """The rows of the user's DataFrame, or of one made from the array."""
        if self._original is not None:
            return self._original.iloc[rows]
        return pd.DataFrame(self.array[rows], columns=self.names)

    def take(self, rows: np.ndarray) -> torch.Tensor:
        batch = super().take(rows)
        if self.missing.any():
            with_gaps = batch.isnan().any(1).nonzero()
            if len(with_gaps):
                raise not_finite("the table", rows[int(with_gaps[0])])
        return batch

    def native(self, rows: np.ndarray) -> pd.DataFrame:
        return self.frame(rows)

    def item(self, row: int) -> Any:
        return self.frame(np.array([row])).to_dict("records")[0]

    def _contents(self) -> Iterator[Any]:
        # The same bytes whatever the file format: doubles, one kind of NaN, and no negative zero.
        for _, block in self._flat_blocks():
            yield from np.where(np.isnan(block), np.nan, block.astype(float) + 0.0)


class TableInputs(Inputs):
    """Mixed columns.

    Attributes:
        original: The DataFrame as it was given.
        frame: Its numbers as floats, NaN where missing, and the rest as strings, "" where missing.
        names: The columns' names.
        numeric: Those that hold numbers.
        prose: Those that hold free text.
    """

    kind = "table"

    def __init__(self, frame: pd.DataFrame, prose: list[str] | None = None) -> None:
        self.original = frame
        self.numeric: list[str] = []
        columns = {}
        for name, column in frame.reset_index(drop=True).items():
            if pd.api.types.is_numeric_dtype(column):
                self.numeric.append(str(name))
                columns[str(name)] = _as_floats(column)
            else:
                columns[str(name)] = column.astype(object).where(column.notna(), "").map(str)
        self.frame = pd.DataFrame(columns)
        self.names = list(columns)
        if prose is None:
            worded = [name for name in self.names if name not in self.numeric]
            prose = [name for name in worded if is_prose(columns[name].tolist())]
        self.prose = prose

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        return self.frame.iloc[rows]

    def native(self, rows: np.ndarray) -> pd.DataFrame:
        return self.original.iloc[rows]

    def item(self, row: int) -> dict[str, Any]:
        return self.original.iloc[[row]].to_dict("records")[0]

    def _contents(self) -> Iterator[bytes]:
        return (ascii(row).encode() for row in self.frame.itertuples(index=False, name=None))


def _as_floats(column: pd.Series) -> pd.Series:
    floats = column.astype("float64")
    infinite = np.flatnonzero(np.isinf(floats))
    if infinite.size:
        raise not_finite(f"column {column.name!r}", infinite[0])
    return floats


def is_prose(cells: list[str]) -> bool:
    """Whether strings are free text rather than categories, codes or dates."""
    filled = [cell for cell in cells if cell]
    if len(set(filled)) <= len(filled) / 2:
        return False
    wordy = sum(bool(_WORDS.search(cell[:500])) for cell in filled)
    return wordy > len(filled) / 2
