"""What an exported spreadsheet showed beside each key, so that an import can tell if its columns came apart."""

import json
import zlib
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from alloop.readers.sheets import unguarded
from alloop.store.run import Store
from alloop.text import clean

_COLUMNS = "shown_columns"
_MARKS = "shown_marks"  # by sample_key


def record(directory: Path, inputs: Mapping[str, Mapping[str, str]]) -> None:
    """`inputs` holds each row's cells that show its item, by sample_key."""
    columns = list(next(iter(inputs.values())))
    with closing(Store.existing(directory)) as store, store.transaction():
        marks = store.get(_MARKS, {})
        for key, cells in inputs.items():
            marks[key] = _mark(cells.get(column, "") for column in columns)
        store.put(_COLUMNS, columns)
        store.put(_MARKS, marks)


class Shown:
    def __init__(self, store: Store) -> None:
        self._columns: list[str] = store.get(_COLUMNS, [])
        self._marks: dict[str, int] = store.get(_MARKS, {})
        self._keys = {mark: key for key, mark in self._marks.items()}

    def other_key(self, key: str, cells: Mapping[str, str]) -> str | None:
        """The key of the item that a row shows, if that is not its own. An edited row shows none."""
        if key not in self._marks or not cells.keys() >= set(self._columns):
            return None
        mark = _mark(cells[column] for column in self._columns)
        if mark == self._marks[key]:
            return None
        return self._keys.get(mark)


def _mark(cells: Iterable[str]) -> int:
    return zlib.crc32(json.dumps([clean(unguarded(cell)) for cell in cells]).encode())
