"""One versioned SQLite file with a table of named JSON values."""

import json
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alloop import files
from alloop.errors import (
    FORMAT,
    BusyError,
    DataError,
    SettingsError,
    StoreError,
    cause,
    check_format,
    printable,
    warn,
)
from alloop.store import ownership, traces

# What reading a damaged value raises.
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, DataError, SettingsError)

_APPLICATION_ID = int.from_bytes(b"alop")
_META_TABLE = "CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL)"
_WAIT_SECONDS = 30  # for another connection's transaction
_DISK_FAULTS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
)


class DamagedStore(StoreError):
    """A store is damaged, emptied or deleted."""


@dataclass(frozen=True)
class Schema:
    statements: Sequence[str]  # they create the current format's tables
    migrations: Mapping[int, Callable[["Database"], None]]  # from each older format to the next
    traces: Callable[[Path], Iterator[Path]]  # the files which show that this store once held something
    remedy: str  # for damage; {} stands for the directory


def is_writable(path: Path) -> bool:
    """Whether SQLite could change this file, for which it needs to write a journal beside it."""
    effective_ids = os.access in os.supports_effective_ids
    existing = [place for place in (path, path.parent) if place.exists()]
    return all(os.access(place, os.W_OK, effective_ids=effective_ids) for place in existing)


def journal(path: Path) -> Path:
    """Where SQLite keeps what it needs to undo an unfinished transaction."""
    return path.with_name(f"{path.name}-journal")


@contextmanager
def rolled_back_copy(path: Path) -> Iterator[Path]:
    """A temporary copy of a database, less any transaction that a kill left unfinished."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        shutil.copyfile(path, copy)
        with suppress(FileNotFoundError):
            shutil.copyfile(journal(path), journal(copy))
        with closing(sqlite3.connect(copy)) as connection, suppress(sqlite3.DatabaseError, UnicodeError):
            connection.execute("PRAGMA schema_version")
        yield copy


def refuse_if_deleted(path: Path, schema: Schema) -> None:
    trace = next(schema.traces(path), None)
    if trace is not None and not path.exists():
        raise _lost(path, trace, "missing")


def _lost(path: Path, trace: Path, state: str) -> DamagedStore:
    return DamagedStore(
        f"{path} is {state}, though {trace} shows that work was begun here. Nothing was changed. Restore "
        f"{path.name} from a backup, or start again in a new directory."
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the upper bits only give detail


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)


def _load(path: Path, memory: sqlite3.Connection) -> None:
    with closing(_connect(path)) as file:
        # The read lock is taken first, since `backup` would wait for it without end.
        file.execute("BEGIN")
        file.execute("PRAGMA schema_version")
        file.backup(memory)


class Database:
    """Safe to share between threads. With no path it lives in memory.

    With `read_only`, or on a disk that cannot be written, it is a copy in memory, and the file is left
    as it is, whatever its format.
    """

    def __init__(self, path: Path | None, schema: Schema, read_only: bool = False) -> None:
        self.path = path
        self.read_only = path is not None and (read_only or not is_writable(path))
        self._schema = schema
        self._lock = threading.RLock()
        self._is_marked = False
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the file. Windows can neither remove nor replace it before."""
        if hasattr(self, "_connection"):
            with self._lock:
                self._connection.close()

    def _open(self) -> None:
        path = self.path
        # Looked for first: a run that another process begins meanwhile then shows in the store too.
        trace = path and next(self._schema.traces(path), None)
        if path is not None and not path.exists():
            if trace is not None:
                raise _lost(path, trace, "missing")
            with suppress(OSError):
                traces.mark(path).unlink()
                warn(
                    f"{path} was deleted, with any answers that it held. The work begins again from nothing."
                )
        with self._translated_errors():
            self._connect()
        # EXTRA also syncs the removal of the journal, which is what commits. macOS needs fullfsync.
        self.execute("PRAGMA synchronous = EXTRA")
        self.execute("PRAGMA fullfsync = ON")
        version = self._version()
        verdict = self.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self.damaged(verdict.splitlines()[-1])
        if path and trace and (version == 0 or self.get("settings") is None):
            raise _lost(path, trace, "empty")
        if version != FORMAT:
            with self.transaction():
                self._upgrade()

    def _connect(self) -> None:
        if self.path is not None and not self.read_only:
            self._connection = _connect(self.path)
            return
        self._connection = _connect(":memory:")
        if self.path is None or not self.path.exists():
            return
        try:
            _load(self.path, self._connection)
        except sqlite3.OperationalError as error:
            if is_writable(self.path) or _code(error) not in _DISK_FAULTS:
                raise
            self._load_copy(self.path)

    def _load_copy(self, path: Path) -> None:
        """SQLite cannot undo a journal where it cannot write, nor open a file below a folder that is closed."""
        try:
            with rolled_back_copy(path) as copy:
                _load(copy, self._connection)
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error.strerror}.") from error

    def _version(self) -> int:
        """The file's format; 0 where it is new."""
        if not self.execute("SELECT 1 FROM sqlite_master LIMIT 1"):
            return 0
        version = self.value("PRAGMA user_version")
        if self.value("PRAGMA application_id") != _APPLICATION_ID or version < 1:
            raise DamagedStore(f"{self.path} was not written by alloop, or its header is damaged.")
        check_format(version, self.path)
        return version

    def _upgrade(self) -> None:
        version = self._version()  # again, since another process may have got there first
        if version == 0:
            for statement in (_META_TABLE, *self._schema.statements):
                self.execute(statement)
            self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        elif version < FORMAT:
            self._keep_copy(version)
            self._migrate(version)
        self.execute(f"PRAGMA user_version = {FORMAT}")

    def _keep_copy(self, version: int) -> None:
        if self.path is None or self.read_only:
            return
        # Through SQLite: opening and closing the file ourselves would drop this process's locks on it.
        content = self._connection.serialize()
        copy = self.path.with_stem(f"{self.path.stem}.format-{version}")
        with ownership.keeping(copy, is_replaceable=False):
            files.write(copy, content)

    def _migrate(self, version: int) -> None:
        with self.decoding(f"its record in format {version}"):
            for step in range(version, FORMAT):
                self._schema.migrations[step](self)

    def damaged(self, what: object) -> DamagedStore:
        directory = self.path and self.path.parent
        return DamagedStore(f"{self.path} is damaged: {what}. {self._schema.remedy.format(directory)}")

    @contextmanager
    def decoding(self, what: str) -> Iterator[None]:
        """Put this around the reading of stored values. One that makes no sense is damage."""
        try:
            yield
        except UNREADABLE as error:
            raise self.damaged(f"{what} cannot be read ({cause(error)})") from error

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> StoreError:
        code = _code(error)
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return BusyError(
                f"{self.path} is busy: another program has kept it locked for {_WAIT_SECONDS} seconds. "
                "Close that one, such as a database browser, and try again. Answers stored earlier are safe."
            )
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY_DBMOVED:
            return StoreError(
                f"{self.path} was moved, replaced or deleted while it was open, so this change is not stored. "
                "Open the run again where it is now."
            )
        if code in _DISK_FAULTS:
            return StoreError(
                f"Cannot use {self.path}: {error}. Is the disk full or read-only? "
                "Answers stored earlier are safe."
            )
        if code == sqlite3.SQLITE_CONSTRAINT:
            return StoreError(f"{self.path} refused a change that contradicts what it holds: {error}.")
        return self.damaged(printable(error))

    def execute(self, sql: str, *values: Any) -> list[Any]:
        with self._lock, self._translated_errors():
            return self._connection.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._lock, self._translated_errors():
            self._connection.executemany(sql, rows)

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row; None if there is no row."""
        rows = self.execute(sql, *values)
        if not rows:
            return None
        return rows[0][0]

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk when it returns. An inner one joins the outer."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            changes = self._connection.total_changes
            try:
                self.execute("BEGIN IMMEDIATE")
                yield
                needs_mark = self._needs_mark()  # asked now, since nothing may fail after the commit
                self.execute("COMMIT")
            except BaseException:
                if self._connection.in_transaction:
                    self._connection.rollback()
                if self._connection.total_changes != changes:
                    self._rolled_back()
                raise
            if needs_mark and self.path is not None:
                traces.leave_mark(self.path)
                self._is_marked = True

    def _needs_mark(self) -> bool:
        if self._is_marked or self.path is None or self.read_only:
            return False
        return bool(self.value("SELECT 1 FROM meta WHERE key = 'settings'"))

    def _rolled_back(self) -> None:
        """For subclasses: drop whatever was cached during a transaction that failed."""

    def require_writable(self) -> None:
        """Call this before a change that must not be lost."""
        if self.read_only:
            raise StoreError(f"{self.path} is read-only. To go on with it, copy its directory elsewhere.")

    def get(self, key: str, default: Any = None) -> Any:
        stored = self.value("SELECT value FROM meta WHERE key = ?", key)
        if stored is None:
            return default
        if isinstance(stored, bytes):
            return stored
        with self.decoding(f"its entry {key!r}"):
            return json.loads(stored)

    def put(self, key: str, value: Any) -> None:
        """Store bytes or JSON. The same value again does not touch the disk."""
        if not isinstance(value, bytes):
            value = json.dumps(value)
        if self.value("SELECT value FROM meta WHERE key = ?", key) != value:
            self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)
