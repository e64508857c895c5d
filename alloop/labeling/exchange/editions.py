"""What each completed table said when it was written, so that a person's changes can be told from it.

The records are Parquet files in the run's directory. Tables of the same data share one that describes the rows.
"""

import hashlib
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from alloop import files
from alloop.data.dataset import Id
from alloop.data.leaks import is_result
from alloop.readers.cells import Table
from alloop.readers.reading import Reading
from alloop.readers.sheets import unguarded
from alloop.store import ownership
from alloop.tasks.base import Task

CONFIDENCE_STEPS = 10_000
_KEY = re.compile(r"(t[0-9a-f]{8})-(\d{1,9})")
_MOST_SHOWN = 8  # columns, which are enough to tell that a row is another
_UNREADABLE = (OSError, pa.ArrowException, ValueError, LookupError, TypeError)


@dataclass
class Rows:
    """The data, with an entry for each row."""

    ids: list[Id]
    contents: list[int]
    marks: list[int]  # of the cells in `shown_columns`
    own_cells: list[str]  # in `own_columns`
    shown_columns: list[str]
    own_columns: list[str]  # the user's own, for labels

    @cached_property
    def every_mark(self) -> set[int]:
        return set(self.marks)


@dataclass
class Edition:
    """One version of the completed table, with an entry for each row."""

    rows: Rows
    items: list[int]  # the store's key; 0 for a row that it did not know
    is_label: list[bool]
    cells: list[str] | None  # None stands for a table of which there is no record
    confidences: list[int | None]  # in CONFIDENCE_STEPS
    last_annotation: int | None


def rows_of(reading: Reading, task: Task) -> Rows:
    ids = list(reading.ids_or_row_numbers)
    contents = reading.inputs.digests.tolist()
    table = reading.table
    if table is None:
        marks = [_mark([str(id)]) for id in ids]
        return Rows(ids, contents, marks, [""] * len(ids), ["id"], task.columns("label"))
    named = [reading.options["id"], *reading.options["inputs"]]
    shown_columns = [name for name in named if name and table.find(name)][:_MOST_SHOWN]
    marks = row_marks(table, shown_columns)
    own_columns = _own_columns(reading, task)
    own_cells = joined_cells(table, own_columns, task)
    places = reading.table_rows
    return Rows(
        ids,
        contents,
        [marks[place] for place in places],
        [own_cells[place] for place in places],
        shown_columns,
        own_columns,
    )


def _own_columns(reading: Reading, task: Task) -> list[str]:
    """Where the data has no column of labels, the user may add one with the usual name."""
    named = reading.options["label"]
    if isinstance(named, str):
        named = [named]
    if named and not any(map(is_result, named)):
        return list(named)
    usual = task.columns("label")
    if reading.table and any(map(reading.table.find, usual)):  # it holds something else
        return []
    return usual


def joined_cells(table: Table, columns: Sequence[str], task: Task) -> list[str]:
    """The one cell of each row that a label's columns make. Blank if the table lacks any of them."""
    if not columns or not all(map(table.find, columns)):
        return [""] * len(table)
    if len(columns) == 1:
        return table.cells(columns[0])
    return [task.join_cells(cells) for cells in zip(*map(table.cells, columns), strict=True)]


def row_marks(table: Table, columns: Sequence[str]) -> list[int]:
    return [_mark(cells) for cells in zip(*map(table.cells, columns), strict=True)]


def _mark(cells: Sequence[str]) -> int:
    return zlib.crc32("\0".join(map(unguarded, cells)).encode(errors="replace"))


def parse_key(cell: str) -> tuple[str, int] | None:
    """The name of an edition, and a row of it."""
    match = _KEY.fullmatch(cell.lower())
    if match is None:
        return None
    return match[1], int(match[2])


class Editions:
    def __init__(self, directory: Path) -> None:
        self._folder = directory / ownership.RECORDS / "tables"
        self._rows: dict[str, Rows] = {}

    def add(self, edition: Edition) -> list[str]:
        """Returns the key of each row."""
        rows = edition.rows
        described = {
            "id": pa.array(map(json.dumps, rows.ids)),
            "content": pa.array(rows.contents, pa.uint64()),
            "mark": pa.array(rows.marks, pa.uint32()),
            "own": pa.array(rows.own_cells, pa.string()),
        }
        rows_name = self._write("r", described, {"shown": rows.shown_columns, "own": rows.own_columns})
        said = {
            "item": pa.array(edition.items, pa.int64()),
            "is_label": pa.array(edition.is_label, pa.bool_()),
            "cell": pa.array(edition.cells, pa.string()),
            "confidence": pa.array(edition.confidences, pa.int32()),
        }
        name = self._write("t", said, {"rows": rows_name, "last_annotation": edition.last_annotation})
        return [f"{name}-{row}" for row in range(len(rows.ids))]

    def get(self, name: str) -> Edition | None:
        """None where its record is lost or damaged, or it is another run's."""
        with suppress(*_UNREADABLE):
            said, about = self._read(name)
            rows = self._read_rows(about["rows"])
            return Edition(
                rows,
                said["item"],
                said["is_label"],
                said["cell"],
                said["confidence"],
                about["last_annotation"],
            )
        return None

    def __iter__(self) -> Iterator[Edition]:
        for path in sorted(self._folder.glob("t*.parquet")):
            edition = self.get(path.stem)
            if edition is not None:
                yield edition

    def _read_rows(self, name: str) -> Rows:
        if name not in self._rows:
            columns, about = self._read(name)
            ids = json.loads(f"[{','.join(columns['id'])}]")
            self._rows[name] = Rows(
                ids, columns["content"], columns["mark"], columns["own"], about["shown"], about["own"]
            )
        return self._rows[name]

    def _write(self, prefix: str, columns: dict[str, pa.Array], about: dict[str, Any]) -> str:
        """A record is named by its hash, so the same one again takes no room."""
        buffer = io.BytesIO()
        table = pa.table(columns, metadata={"about": json.dumps(about)})
        parquet.write_table(table, buffer, compression="zstd", use_dictionary=["cell", "confidence", "own"])
        name = prefix + _hash(buffer.getvalue())
        files.write(self._folder / f"{name}.parquet", buffer.getvalue())
        return name

    def _read(self, name: str) -> tuple[dict[str, list[Any]], dict[str, Any]]:
        content = (self._folder / f"{name}.parquet").read_bytes()
        if _hash(content) != name[1:]:
            raise ValueError(f"The record {name} is damaged.")
        table = parquet.ParquetFile(pa.BufferReader(content)).read()
        return table.to_pydict(), json.loads(table.schema.metadata[b"about"])


def _hash(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=4).hexdigest()
