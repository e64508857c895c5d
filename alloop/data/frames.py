"""Inputs with named columns."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from alloop.data.inputs import ArrayInputs, Inputs, Subset, not_finite
from alloop.errors import AlloopError


def from_frame(frame: pd.DataFrame, prose: list[str] | None = None) -> Inputs:
    if not frame.columns.is_unique:
        raise AlloopError(f"Column {frame.columns[frame.columns.duplicated()][0]!r} appears twice.")
    if not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        return TableInputs(frame, prose)
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    return NumberTable(frame.to_numpy(dtype), [str(name) for name in frame], frame)


class NumberTable(ArrayInputs):
    """Columns of numbers, NaN where missing, as one array or memory map."""

    def __init__(self, array: np.ndarray, names: list[str], original: pd.DataFrame | None = None) -> None:
        super().__init__(array)
        self.kind, self.names, self._original = "table", names, original
        self.missing = np.zeros(len(names), int)
        for start, block in self._blocks():
            if len(infinite := np.argwhere(np.isinf(block))):
                raise not_finite(f"column {names[infinite[0, 1]]!r}", start + infinite[0, 0])
            self.missing += np.isnan(block).sum(0)

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        if self._original is not None:
            return self._original.iloc[rows]
        return pd.DataFrame(self.array[rows], columns=self.names)

    def take(self, rows: np.ndarray) -> torch.Tensor:
        batch = super().take(rows)
        if self.missing.any() and len(missing := batch.isnan().any(1).nonzero()):
            raise not_finite("the table", rows[int(missing[0])])
        return batch

    def item(self, row: int) -> Any:
        return self.frame(np.array([row])).to_dict("records")[0]

    def _contents(self) -> Iterator[Any]:
        for _, block in self._blocks():  # the same bytes whatever the file format
            yield from np.where(np.isnan(block), np.nan, block.astype(float) + 0.0)


class TableInputs(Inputs):
    """Mixed columns: numbers (floats, NaN where missing) and words (strings, "" where missing)."""

    kind = "table"

    def __init__(self, frame: pd.DataFrame, prose: list[str] | None = None) -> None:
        self.original = frame
        columns = {}
        self.numeric: list[str] = []
        for name, column in frame.reset_index(drop=True).items():
            if pd.api.types.is_numeric_dtype(column):
                self.numeric.append(str(name))
                columns[str(name)] = column.astype("float64")
                if (infinite := np.flatnonzero(np.isinf(columns[str(name)]))).size:
                    raise not_finite(f"column {name!r}", infinite[0])
            else:
                columns[str(name)] = column.astype(object).where(column.notna(), "").map(str)
        self.frame, self.names = pd.DataFrame(columns), list(columns)
        worded = (name for name in columns if name not in self.numeric)
        self.prose = [name for name in worded if is_prose(columns[name].tolist())] if prose is None else prose

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> Any:
        return self.frame.iloc[rows]

    def item(self, row: int) -> dict[str, Any]:
        return self.original.iloc[[row]].to_dict("records")[0]

    def _contents(self) -> Iterator[bytes]:
        return (ascii(row).encode() for row in self.frame.itertuples(index=False, name=None))


def is_prose(cells: list[str]) -> bool:
    """Whether strings are free text rather than categories, codes or dates."""
    filled = [cell for cell in cells if cell]
    wordy = sum(
        bool(re.search(r"[^\W\d]{2}\W*\s+\S*[^\W\d]|[\u2e80-\ud7af]{4}", cell[:500])) for cell in filled
    )
    return len(set(filled)) > 0.5 * len(filled) and wordy > 0.5 * len(filled)


def unsampled(inputs: Inputs) -> tuple[Any, np.ndarray]:
    """What a subset was taken from, and which rows."""
    if not isinstance(inputs, Subset):
        return inputs, inputs.rows
    whole, rows = unsampled(inputs.whole)
    return whole, rows[inputs.chosen]
