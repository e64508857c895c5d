"""Where a background trainer's rounds run: in a process of their own or, failing that, in a thread."""

import logging
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout

from alloop import progress
from alloop.errors import AlloopError, AlloopWarning, BusyError, ModelError, SettingsError, cause
from alloop.loop.run import Run
from alloop.loop.setup import Setup
from alloop.loop.supply import Supply
from alloop.models.checkpoint import ROUNDS_FOLDER
from alloop.processes import Channel, SilentChild
from alloop.studies import shipping

_LOCK_FILE = ".training"
_PATIENCE = 60.0  # seconds, for the training process of an earlier sitting to end
_KILLED = -9
_PARTIAL_FILES = f".{'[0-9a-f]' * 32}.partial"  # as files.writing names them


class CannotBeSent(SettingsError):
    """The data, the model or the strategy exists only in this process."""


class Notice(NamedTuple):
    """What the training process logged or, with no logger, warned of."""

    text: str
    logger: str | None = None
    level: int = logging.WARNING

    def repeat(self) -> None:
        if self.logger is None:
            warnings.warn(self.text, AlloopWarning, stacklevel=1)
        else:
            logging.getLogger(self.logger).log(self.level, "%s", self.text)


class ThisProcess:
    """Works on a Run of its own, for a sitting that holds the directory."""

    def __init__(self, setup: Setup, directory: Path) -> None:
        self._setup = setup
        self._directory = directory
        self._supply: Supply | None = None
        self._generation = 0

    def work(self) -> None:
        """Do what is due. Raises ModelError."""
        try:
            with progress.hidden():
                while not self._try():
                    pass
        except AlloopError as error:
            raise ModelError(" ".join([str(error), *getattr(error, "__notes__", ())])) from error
        except MemoryError as error:
            raise ModelError("Training ran out of memory.") from error
        except (Exception, SystemExit) as error:  # the user's model may raise anything
            raise ModelError(cause(error)) from error

    def _try(self) -> bool:
        """False if it failed because the classes or the rows changed under it."""
        if self._supply is None or self._supply.store.generation() != self._generation:
            self._supply = Supply(Run(self._setup, self._directory, joins=True))
            self._generation = self._supply.store.generation()
        store = self._supply.store
        classes = store.class_revision()
        try:
            self._supply.work()
        except Exception:
            if store.generation() == self._generation and store.class_revision() == classes:
                raise
            return False
        return True

    def stop(self) -> None:
        """A thread cannot be stopped, so its round is finished."""


class OwnProcess:
    """It starts when there is first work, and anew after a failure, which may have left it in any state."""

    def __init__(self, setup: Setup, directory: Path, on_notice: Callable[[Notice], None]) -> None:
        """Raises CannotBeSent."""
        try:
            # Now, before other threads use the setup and so change it.
            self._parcel = shipping.pack(setup, same_machine=True)
        except SettingsError as error:
            raise CannotBeSent(cause(error.__cause__ or error)) from error
        self._directory = directory
        self._on_notice = on_notice
        self._lock = threading.Lock()
        self._child: SilentChild | None = None
        self._is_stopped = False
        self._is_working = False

    def work(self) -> None:
        """Do what is due. Raises ModelError or CannotBeSent."""
        with self._lock:
            if self._is_stopped:
                return
            is_new = self._child is None
            if self._child is None:
                threads = str(max(1, torch.get_num_threads() - 1))  # one core is left for the people
                self._child = SilentChild(_main, {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads})
            channel = self._child.channel
            self._is_working = True
        try:
            outcome = self._outcome(channel, is_new)
        except EOFError:
            outcome = _death(self._end_child())
        with self._lock:
            self._is_working = False
        if outcome is not None or self._is_stopped:
            self._end_child()
        if outcome is not None:
            raise outcome

    def _outcome(self, channel: Channel, is_new: bool) -> AlloopError | None:
        if is_new:
            channel.send((self._parcel, self._directory))
        else:
            channel.send("again")
        while isinstance(message := channel.receive(), Notice):
            self._on_notice(message)
        return message

    def stop(self) -> None:
        """For good. A round counts only once it is whole, so nothing is lost."""
        with self._lock:
            self._is_stopped = True
            if self._is_working and self._child is not None:
                self._child.kill()  # `work` then tidies up
                return
        self._end_child()

    def _end_child(self) -> int | None:
        with self._lock:
            if self._child is None:
                return None
            status = self._child.close()
            self._child = None
        _remove_partial_files(self._directory)
        return status


def _death(status: int | None) -> ModelError:
    if status == _KILLED:
        return ModelError("The training process was killed, perhaps for lack of memory.")
    return ModelError(f"The training process died, with exit status {status}.")


def take_over(directory: Path) -> None:
    """Wait for the training process of a sitting that was killed, and clear up after it."""
    if not (directory / _LOCK_FILE).exists():
        return
    try:
        with FileLock(directory / _LOCK_FILE, timeout=_PATIENCE):
            _remove_partial_files(directory)
    except Timeout:
        raise BusyError(
            f"{directory} is busy: an earlier training process is still at work. Wait for it, or end it."
        ) from None


def _remove_partial_files(directory: Path) -> None:
    for path in (directory / ROUNDS_FOLDER).glob(_PARTIAL_FILES):
        with suppress(OSError):
            path.unlink()


# In the training process


def _main(channel: Channel) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # if memory runs out, the system is to kill this process and not the server
            Path("/proc/self/oom_score_adj").write_text("1000")
    parcel, directory = channel.receive()
    try:
        setup = parcel.content
    except Exception as error:
        channel.send(CannotBeSent(cause(error)))
        return
    _forward_notices(channel)
    place = ThisProcess(setup, directory)
    with FileLock(directory / _LOCK_FILE):
        while True:
            try:
                place.work()
            except ModelError as error:
                channel.send(error)
                return
            channel.send(None)
            channel.receive()


class _Forwarder(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send(Notice(record.getMessage(), record.name, record.levelno))


def _forward_notices(channel: Channel) -> None:
    def forward_warning(message: Warning | str, *details: Any, **more: Any) -> None:
        channel.send(Notice(str(message)))

    warnings.showwarning = forward_warning
    logger = logging.getLogger("alloop")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Forwarder(channel)]
