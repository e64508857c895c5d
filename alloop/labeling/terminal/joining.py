"""Further terminals on a run that one `alloop label` holds. That one alone trains, and writes the results."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset, Id
from alloop.errors import BusyError, MismatchError, StoreError
from alloop.labeling.context import Context
from alloop.labeling.session import Session, Shown
from alloop.locks import DirectoryLock
from alloop.loop import identity
from alloop.store.leases import Seat
from alloop.store.records import Annotator, Asked, Source
from alloop.store.run import Store

_KEY = "sitting"  # how the holder's training goes; None once it has stopped
_BEAT = 1.0  # seconds


@contextmanager
def open_to_others(store: Store) -> Iterator[None]:
    """Hold the directory around this."""
    store.put(_KEY, {})
    try:
        yield
    finally:
        with suppress(StoreError):
            store.put(_KEY, None)


@contextmanager
def telling_others(session: Session) -> Iterator[None]:
    """Let joined terminals know how training goes."""
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.wait(_BEAT):
            with suppress(StoreError):  # the next beat tries again, and whoever answers is told
                session.store.put(_KEY, {"is_training": session.is_training, "error": session.error})

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def is_open(directory: Path) -> bool:
    """Whether an `alloop label` is sitting there now."""
    store = Store.started(directory, read_only=True)
    return store is not None and _is_open(store, directory)


def _is_open(store: Store, directory: Path) -> bool:
    if store.get(_KEY) is None:
        return False
    try:
        with DirectoryLock(directory).turn():
            return False  # it was killed
    except BusyError:
        return True
    except StoreError:  # a read-only copy
        return False


class _Work:
    def __init__(self, store: Store, dataset: Dataset) -> None:
        self.store = store
        self.dataset = dataset
        self.goal = min(len(dataset), store.get("settings").get("budget") or len(dataset))

    def waiting(self) -> list[Asked]:
        return self.store.waiting()


class JoinedSession(Session):
    """It stops once the run has been opened with other rows, since its ids may then mean other items."""

    def __init__(self, store: Store, dataset: Dataset, context: Context) -> None:
        store.require_writable()
        super().__init__(_Work(store, dataset), context=context)
        self.terminal_tab = f"terminal {uuid.uuid4().hex}"
        self._checked: tuple[int, bytes] | None = None
        dataset.match_stored(store.pool_digests())
        self._check_data()

    def _check_data(self) -> None:
        pool = (self.store.generation(), self.store.get("digests"))
        if pool == self._checked:
            return
        differences = identity.pool_differences(self.store, self.dataset)
        if differences:
            raise MismatchError(
                f"{self.store.directory} is being labelled with other data than this terminal has: "
                f"{differences[0]}. Join it with the same data. If that has changed, first start the other "
                "`alloop label` again."
            )
        self._checked = pool

    @contextmanager
    def _same_data(self) -> Iterator[None]:
        with self.store.transaction():
            self._check_data()
            yield

    def current(self, seat: Seat) -> Asked | None:
        with self._same_data():
            return super().current(seat)

    def renew(self, seat: Seat, id: Id) -> bool:
        with self._same_data():
            return super().renew(seat, id)

    def answer(
        self,
        seat: Seat,
        id: Id,
        shown: Shown,
        correcting: bool = False,
        source: Source = Source.PERSON,
        own: bool = False,
    ) -> int | None:
        with self._same_data():
            return super().answer(seat, id, shown, correcting, source, own)

    def undo(self, seat: Seat, id: Id, annotation: int | None = None) -> None:
        with self._same_data():
            super().undo(seat, id, annotation)

    def flag(self, annotator: Annotator, id: Id, note: str | None) -> None:
        with self._same_data():
            super().flag(annotator, id, note)

    def awaited(self) -> str | None:
        assert self.store.directory is not None
        if self.store.stopped() is not None or not _is_open(self.store, self.store.directory):
            return None
        if not self.is_training and self.desk.awaits_others():
            return "others"
        return "model"

    @property
    def is_training(self) -> bool:
        return self._holder().get("is_training", False)

    @property
    def error(self) -> str | None:
        return self._holder().get("error")

    def _holder(self) -> dict[str, Any]:
        return self.store.get(_KEY) or {}
