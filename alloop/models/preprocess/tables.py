"""Tables as vectors: numbers are filled in and standardised, categories one-hot, and prose n-grams."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from alloop.data.frames import NumberTable, TableInputs
from alloop.data.inputs import Inputs, Subset, unsampled
from alloop.data.sparse import SparseInputs
from alloop.errors import DataError, listing, warn
from alloop.models.preprocess import ngrams
from alloop.models.preprocess.beside import side_by_side
from alloop.seeds import stream
from alloop.text import as_text, fold

Column = dict[str, Any]  # what was fitted: "median", "mean" and "std"; or "idf"; or "categories"

_MOST_CATEGORIES = 200
_MOST_FITTED = 30_000  # rows from which a table of numbers takes its medians and scales
_COLUMNS_AT_ONCE = 64
_TRUTH_VALUES = {"true": 1.0, "false": 0.0, "": np.nan}  # as a file spells a DataFrame's booleans
_BESIDE_PROSE = 0.2  # a text is a unit vector; at full size, each other column would drown it


def as_table(inputs: Inputs) -> TableInputs:
    """Any inputs of the kind "table", as one table in memory."""
    whole, rows = unsampled(inputs)
    if isinstance(whole, NumberTable):
        return TableInputs(whole.frame(rows))
    if isinstance(inputs, Subset):
        return TableInputs(whole.original.iloc[rows], whole.prose)
    return whole


def fit_columns(pool: Inputs, outputs: int = 1, without: Collection[str] = ()) -> dict[str, Column]:
    """What is fitted to each column. The columns of prose share the buckets that `outputs` allow."""
    whole, rows = unsampled(pool)
    if isinstance(whole, NumberTable):
        return _fit_number_table(whole, rows)
    table = as_table(pool)
    as_given = table.original.rename(columns=str)
    numeric = set(table.numeric)
    width = ngrams.width_for(outputs, len(set(table.prose) - set(without)))
    columns = {}
    for name in table.names:
        if name in without:
            continue
        if name in numeric:
            columns[name] = _fit_numbers(table.frame[name])
        elif name in table.prose:
            columns[name] = {"idf": ngrams.fit_idf(prose_ngrams(pool, [name]), width)}
        else:
            commonest = _folded(as_given[name]).value_counts().index[:_MOST_CATEGORIES]
            columns[name] = {"categories": commonest.tolist()}
    return columns


def encoded_width(pool: Inputs) -> int:
    """About how many numbers a row of a table without prose becomes."""
    whole, _ = unsampled(pool)
    if isinstance(whole, NumberTable):
        return len(whole.names)
    table = as_table(pool)
    categories = table.frame.drop(columns=table.numeric).nunique()
    return len(table.numeric) + int(categories.clip(upper=_MOST_CATEGORIES).sum())


def _fit_number_table(table: NumberTable, rows: np.ndarray) -> dict[str, Column]:
    if len(rows) > _MOST_FITTED:
        rows = rows[np.sort(stream("columns").choice(len(rows), _MOST_FITTED, replace=False))]
    columns = {}
    for start in range(0, len(table.names), _COLUMNS_AT_ONCE):
        block = table.array[rows, start : start + _COLUMNS_AT_ONCE]
        for name, values in zip(table.names[start : start + _COLUMNS_AT_ONCE], block.T, strict=True):
            columns[name] = _fit_numbers(pd.Series(values.astype(float)))
    return columns


def _fit_numbers(values: pd.Series) -> Column:
    median = 0.0
    if values.notna().any():
        median = float(values.median())
    filled = values.fillna(median)
    std = 1.0
    if filled.nunique() > 1:
        std = float(filled.std(ddof=0))
    return {"median": median, "mean": float(filled.mean()), "std": std}


def encode(inputs: Inputs, columns: Mapping[str, Column]) -> Inputs:
    """The fitted columns of these inputs, side by side. Columns are found by name, and others ignored."""
    whole, rows = unsampled(inputs)
    require_columns(inputs, columns)
    if isinstance(whole, NumberTable) and all("median" in column for column in columns.values()):
        return Standardised(whole, rows, columns)
    if not any("idf" in column for column in columns.values()):
        return encode_beside(inputs, columns, 1.0)
    parts = []
    for is_prose, names in groupby(columns, lambda name: "idf" in columns[name]):
        if is_prose:
            parts += [ngrams.encode(prose_ngrams(inputs, [name]), columns[name]["idf"]) for name in names]
        else:
            parts.append(encode_beside(inputs, {name: columns[name] for name in names}, _BESIDE_PROSE))
    return side_by_side(parts)


def encode_beside(inputs: Inputs, columns: Mapping[str, Column], size: float) -> Inputs:
    """Columns of numbers and categories, each at this size."""
    require_columns(inputs, columns)
    table = as_table(inputs)
    as_given = table.original.rename(columns=str)  # in `frame`, categories may have become floats
    parts = []
    for name, column in columns.items():
        if "median" in column:
            parts.append(size * _standardised(table.frame[name], column))
        else:
            parts.append(size * _one_hot(as_given[name], column["categories"]))
    return SparseInputs(sparse.hstack(parts, format="csr", dtype=np.float32))


def prose_ngrams(inputs: Inputs, names: list[str]) -> ngrams.Ngrams:
    """Of these columns together, as one text a row."""
    return ngrams.of_inputs(inputs, partial(_joined_prose, inputs, names), tuple(names))


def _joined_prose(inputs: Inputs, names: list[str]) -> list[str]:
    require_columns(inputs, names)
    as_given = as_table(inputs).original.rename(columns=str)
    return ["\n".join(row) for row in zip(*(_folded(as_given[name]) for name in names), strict=True)]


def require_columns(inputs: Inputs, names: Iterable[str]) -> None:
    whole, _ = unsampled(inputs)
    present = set(whole.names)
    missing = [name for name in names if name not in present]
    if missing:
        raise DataError(f"The model needs the columns {listing(missing)}, which these inputs lack.")


def _standardised(values: pd.Series, column: Column) -> sparse.csr_matrix:
    if not pd.api.types.is_numeric_dtype(values):
        words = values.str.lower()
        if not words.isin(_TRUTH_VALUES).all():
            raise DataError(f"Column {values.name!r} held numbers in training, but holds words here.")
        values = words.map(_TRUTH_VALUES).astype(float)
    filled = values.fillna(column["median"]).to_numpy()
    return sparse.csr_matrix((filled[:, None] - column["mean"]) / column["std"])


def _one_hot(values: pd.Series, categories: list[str]) -> sparse.csr_matrix:
    codes = pd.Index(categories).get_indexer(_folded(values))
    known = np.flatnonzero(codes >= 0)
    if len(known) < len(values) / 2 and len(categories) < _MOST_CATEGORIES:
        warn(f"Most values of {values.name!r} were not seen in training, and are ignored.")
    return sparse.csr_matrix((np.ones(len(known)), (known, codes[known])), (len(values), len(categories)))


def _folded(values: pd.Series) -> pd.Series:
    return values.map(lambda value: "" if value is pd.NA else fold(as_text(value)))


class Standardised(Subset):
    """Some rows of a table of numbers, filled in and scaled a batch at a time, so a memory map stays one."""

    whole: NumberTable

    def __init__(self, table: NumberTable, rows: np.ndarray, columns: Mapping[str, Column]) -> None:
        super().__init__(table, rows)
        self.kind = "tensor"
        positions = {name: position for position, name in enumerate(table.names)}
        self._positions = [positions[name] for name in columns]
        self._medians = np.array([column["median"] for column in columns.values()])
        self._means = np.array([column["mean"] for column in columns.values()])
        self._stds = np.array([column["std"] for column in columns.values()])

    def take(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.native(rows))

    def native(self, rows: np.ndarray) -> np.ndarray:
        block = np.asarray(self.whole.array[self.chosen[rows]]).take(self._positions, 1)
        if self.whole.missing.any():
            block = np.where(np.isnan(block), self._medians, block)
        return ((block - self._means) / self._stds).astype(np.float32)
