"""One encoder's vectors on disk, by the hash of each input."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from alloop.errors import StoreError
from alloop.files import make_directory

_DTYPE = "<f4"


class VectorCache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._held: dict[int, np.ndarray] = {}
        connection.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, value BLOB NOT NULL)"
        )

    def __contains__(self, key: int) -> bool:
        return self._connection.execute("SELECT 1 FROM vectors WHERE key = ?", (key,)).fetchone() is not None

    def add(self, keys: list[int], vectors: Iterable[np.ndarray]) -> None:
        values = [vector.astype(_DTYPE).tobytes() for vector in vectors]
        with self._connection:
            self._connection.executemany(
                "INSERT OR IGNORE INTO vectors VALUES (?, ?)", zip(keys, values, strict=True)
            )

    def hold(self, keys: list[int], vectors: np.ndarray) -> None:
        """For `get` alone: these are not stored."""
        self._held.update(zip(keys, vectors, strict=True))

    def get(self, keys: list[int]) -> np.ndarray:
        vectors = np.empty((len(keys), len(self.vector(keys[0]))), np.float32)
        for row, key in enumerate(keys):
            vectors[row] = self.vector(key)
        return vectors

    def vector(self, key: int) -> np.ndarray:
        if key in self._held:
            return self._held[key]
        (value,) = self._connection.execute("SELECT value FROM vectors WHERE key = ?", (key,)).fetchone()
        return np.frombuffer(value, _DTYPE)


@contextmanager
def open_cache(identity: str) -> Iterator[VectorCache]:
    folder = _folder().expanduser()
    make_directory(folder)
    path = folder / f"{identity}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            yield VectorCache(connection)
    except sqlite3.Error as error:
        raise StoreError(f"Cannot use the cache {path}: {error}. It is safe to delete.") from error


def _folder() -> Path:
    if os.environ.get("ALLOOP_CACHE"):
        return Path(os.environ["ALLOOP_CACHE"])
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "alloop"
