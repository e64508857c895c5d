"""Parquet files, read a column at a time. Numbers and vectors never become text, so large pools fit."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from alloop import files
from alloop.errors import DataError, StoreError, cause
from alloop.readers import nested, sheets
from alloop.readers.cells import HEAD, MAX_BYTES, Table, as_cell, check_shape
from alloop.text import as_text, clean

_BATCH = 8192  # rows
_MOST_IN_MEMORY = 2**26  # bytes; a larger matrix is mapped from a temporary file


class _Columns(Mapping[str, list[str]]):
    """The file's columns as cells, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = _stamp(path)
        with self.opened() as file:
            schema = file.schema_arrow
            self.row_count = file.metadata.num_rows
            self.metadata = schema.metadata  # where pandas notes its index and types
            self.fields = {as_text(clean(field.name)): field for field in schema}
        check_shape(path, schema.names, self.row_count)

    @contextmanager
    def opened(self) -> Iterator[parquet.ParquetFile]:
        """The file. Whatever damage shows while it is open becomes a DataError."""
        try:
            if _stamp(self._path) != self._stamp:
                raise DataError(f"{self._path} has changed since it was read. Run the command again.")
            with parquet.ParquetFile(self._path, buffer_size=2**16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise DataError(f"Cannot read {self._path} as Parquet ({cause(error)}).") from error

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        stored_names = [self.fields[name].name for name in names]
        rows_read = 0
        with self.opened() as file:
            for batch in file.iter_batches(_BATCH, columns=stored_names, use_threads=False):
                rows_read += len(batch)
                if rows_read > self.row_count:
                    break
                yield batch.select(stored_names)
            if rows_read != self.row_count:
                raise ValueError(f"it should have {self.row_count:,} rows")

    def stored_values(self, name: str) -> Iterator[Any]:
        size = 0
        with self.opened():
            for batch in self.batches([name]):
                size += batch.nbytes
                if size > MAX_BYTES:
                    raise ValueError(f"the column {name!r} unpacks to over {MAX_BYTES >> 30} GiB")
                yield from batch[0].to_pylist()

    def __getitem__(self, name: str) -> list[str]:
        return [as_cell(value) for value in self.stored_values(name)]

    def __contains__(self, name: object) -> bool:
        return name in self.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)


class ParquetTable(Table):
    """A Table that reads a column only when it is asked for."""

    columns: _Columns

    def __init__(self, path: Path) -> None:
        columns = _Columns(path)
        super().__init__(path, columns, range(1, columns.row_count + 1), "", [])
        for name, field in columns.fields.items():
            if _holds_bytes(field.type):
                self.binary.add(name)
            if _is_number(field.type):
                self.typed[name] = "number"
            elif _is_list(field.type) and _is_number(field.type.value_type):
                self.typed[name] = "vector"
            else:
                self.add_fields(name, nested.keys_in_type(field.type))

    def _read_cells(self, column: str) -> list[str]:
        shared: dict[str, str] = {}  # a million labels are a few strings
        texts = (clean(as_text(value)) for value in self.columns.stored_values(column))
        return [shared.setdefault(text, text) for text in texts]

    def _read_head(self, column: str) -> list[str]:
        with self.columns.opened():
            first_batch = next(self.columns.batches([column]))
            values = first_batch[0][:HEAD].to_pylist()
        return [clean(as_text(value)) for value in values]

    def has_gaps(self, name: str) -> bool:
        if not self.stored_kind(name):
            return super().has_gaps(name)
        return any(batch[0].null_count for batch in self.columns.batches([self.column(name)]))

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        matrix = None
        start = 0
        for batch in self.columns.batches([self.column(name) for name in names]):
            if _is_list(batch[0].type):
                block = self._vectors(batch[0], start)
            else:
                block = np.stack([_floats(column) for column in batch.columns]).T
            if matrix is None:
                matrix = _empty((len(self), block.shape[1]), block.dtype)
            if block.shape[1] != matrix.shape[1]:
                raise self._other_length(start)
            matrix[start : start + len(block)] = block
            start += len(block)
        assert matrix is not None
        return matrix

    def _vectors(self, column: pa.Array, start: int) -> np.ndarray:
        lengths = compute.list_value_length(column).to_numpy()
        odd_rows = np.flatnonzero(lengths != lengths[0])
        if len(odd_rows):
            raise self._other_length(start + odd_rows[0])
        return _floats(column.flatten()).reshape(len(column), lengths[0])

    def _other_length(self, row: int) -> DataError:
        return DataError(f"{self.where(row)} has a vector of another length than the first row's.")

    def write_completed(self, path: Path, added: pd.DataFrame) -> None:
        if path.suffix.lower() == ".parquet":
            self.write_with(sheets.as_arrow(added.reindex(range(len(self)))), path)
        else:
            super().write_completed(path, added)

    def write_with(self, added: pa.Table, path: Path) -> None:
        """Copy the file a batch at a time, with these columns at its end in place of any of their names."""
        kept = [name for name in self.columns if name not in added.column_names]
        kept_fields = [self.columns.fields[name] for name in kept]
        schema = pa.schema([*kept_fields, *added.schema], self.columns.metadata)
        start = 0
        with files.writing(path) as file, parquet.ParquetWriter(file, schema) as writer:
            for batch in self.columns.batches(kept):
                added_part = added.slice(start, len(batch))
                writer.write(pa.table([*batch.columns, *added_part.columns], schema=schema))
                start += len(batch)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _is_number(stored: pa.DataType) -> bool:
    return pa.types.is_floating(stored) or pa.types.is_integer(stored)


def _holds_bytes(stored: pa.DataType) -> bool:
    if pa.types.is_struct(stored):
        return any(_holds_bytes(field.type) for field in stored)
    if pa.types.is_dictionary(stored):
        return _holds_bytes(stored.value_type)
    return (
        pa.types.is_binary(stored)
        or pa.types.is_large_binary(stored)
        or pa.types.is_fixed_size_binary(stored)
    )


def _is_list(stored: pa.DataType) -> bool:
    return isinstance(stored, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _floats(column: pa.Array) -> np.ndarray:
    if column.type != pa.float32():
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _empty(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    size = shape[0] * shape[1] * dtype.itemsize
    if size <= _MOST_IN_MEMORY:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < size:
        raise StoreError(f"There is no room in {folder} for {shape} numbers. Set TMPDIR.")
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
