"""One writer at a time in a directory."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from alloop.errors import BusyError, StoreError

LOCK_FILES = (".lock", ".turn")
_MOMENT = 1.0  # seconds
_LONGEST_TURN = 600.0  # seconds; a turn may include a round's training
_POLL_INTERVAL = 0.01

_logger = logging.getLogger(__name__)


class DirectoryLock:
    """Lets one thread of one process work in a directory. The system releases it when its process dies.

    It is re-entrant. Without a directory, it keeps apart only the threads that share it.
    """

    def __init__(self, directory: Path | None) -> None:
        self._place = directory or "This loop"
        self._work, self._turn = (_Lock(directory, name) for name in LOCK_FILES)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """For work that ends by itself, such as making a query. Others wait for it."""
        with ExitStack() as stack:
            self._wait_for_turn(stack)
            self._begin_work(stack)
            yield

    @contextmanager
    def held(self) -> Iterator[None]:
        """For work with no end in sight, such as a person's sitting. Others get a BusyError."""
        with ExitStack() as stack:
            with ExitStack() as waiting:
                self._wait_for_turn(waiting)
                self._begin_work(stack)
            yield

    def _wait_for_turn(self, stack: ExitStack) -> None:
        if self._turn.enter(stack, _MOMENT):
            return
        _logger.info("%s is in use. Waiting for a turn.", self._place)
        if not self._turn.enter(stack, _LONGEST_TURN):
            raise self._busy()

    def _begin_work(self, stack: ExitStack) -> None:
        """The turn is ours, so whoever is still at work is not about to finish."""
        if not self._work.enter(stack, _MOMENT):
            raise self._busy()

    def _busy(self) -> BusyError:
        return BusyError(f"{self._place} is busy: another alloop is using it. Stop that one, or wait for it.")


class _Lock:
    """A lock among threads and, where there is a directory, among processes."""

    def __init__(self, directory: Path | None, name: str) -> None:
        self._directory = directory
        self._threads = threading.RLock()
        self._file = None
        if directory is not None:
            self._file = FileLock(directory / name, thread_local=False)

    def enter(self, stack: ExitStack, seconds: float) -> bool:
        """Hold it until the stack closes. False if it was not to be had in time."""
        with ExitStack() as taken:
            if not self._threads.acquire(timeout=seconds):
                return False
            taken.callback(self._threads.release)
            if self._file is not None:
                try:
                    taken.enter_context(self._file.acquire(seconds, _POLL_INTERVAL))
                except Timeout:
                    return False
                except OSError as error:
                    raise StoreError(f"Cannot write in {self._directory}: {error.strerror}.") from error
            stack.push(taken.pop_all())
            return True
