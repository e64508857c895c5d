"""Trains while people label. In a process of its own, it neither slows their answers nor takes them down."""

import logging
import logging.handlers
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import torch

from alloop.errors import AlloopError, ModelError, cause
from alloop.loop.run import Run
from alloop.loop.supply import Supply
from alloop.processes import own_process
from alloop.studies import shipping

_RANDOM_SPARES = 1000  # asked last, if training is slow or failing
_FIRST_RETRY = 2.0  # seconds after a failure; each further one doubles it
_LONGEST_RETRY = 60.0
_NICENESS = 10


class Trainer:
    """Trains only when there is nothing left to ask, and makes its caller wait. So its runs repeat exactly.

    Attributes:
        failure: Why the last attempt failed, until one succeeds.
    """

    def __init__(self, run: Run) -> None:
        self.supply = Supply(run)
        self.failure: AlloopError | None = None

    @property
    def is_training(self) -> bool:
        return False

    @property
    def keeps_spares(self) -> bool:
        return False

    def poke(self, is_dry: bool) -> None:
        """Do what is due. `is_dry` says that someone has no item."""
        if is_dry:
            self.supply.refresh()

    def wait(self, seconds: float | None = None) -> None:
        """For the work that is under way."""

    def close(self) -> None:
        """Drop the work that is under way. A round counts only once it is whole, so nothing is lost."""


class BackgroundTrainer(Trainer):
    """Its caller holds the run's directory."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._run = run
        self._lock = threading.Lock()
        self._waiter: threading.Thread | None = None
        self._process: Any = None
        self._retry_at = 0.0
        self._retry_after = _FIRST_RETRY
        self._is_closed = False
        if run.store.latest_round() is None:  # the first items come sooner than a process can start
            _do_what_is_due(self.supply)

    @property
    def is_training(self) -> bool:
        return self._waiter is not None and self._waiter.is_alive()

    @property
    def keeps_spares(self) -> bool:
        return True

    def poke(self, is_dry: bool) -> None:
        with self._lock:
            if self._is_closed or self.is_training or time.monotonic() < self._retry_at:
                return
            if self.supply.is_due() or self.supply.lacks_spares():
                self._waiter = threading.Thread(target=self._attempt, daemon=True)
                self._waiter.start()

    def wait(self, seconds: float | None = None) -> None:
        if self._waiter is not None:
            self._waiter.join(seconds)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stop_process()
        self.wait()

    def _attempt(self) -> None:
        try:
            for record in self._call_process():
                _repeat(record)
        except BrokenExecutor:
            with self._lock:
                self._stop_process()
            self._fail(ModelError("The training process died, perhaps for lack of memory."))
        except AlloopError as error:
            self._fail(error)
        except Exception as error:
            self._fail(ModelError(cause(error)))
        else:
            self.failure = None
            self._retry_after = _FIRST_RETRY

    def _call_process(self) -> list[Any]:
        parcel = None
        if self._process is None:
            parcel = shipping.pack(self._run.setup, same_machine=True)
        with self._lock:
            if self._is_closed:
                return []
            if self._process is None:
                self._process = own_process({"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() - 1))})
                self._process.submit(_begin, parcel, self._run.store.directory)
            future = self._process.submit(_work)
        return future.result()

    def _stop_process(self) -> None:
        if self._process is not None:
            self._process.shutdown(kill_workers=True)
            self._process = None

    def _fail(self, error: AlloopError) -> None:
        if self._is_closed:
            return
        self.failure = error
        self._retry_at = time.monotonic() + self._retry_after
        self._retry_after = min(_LONGEST_RETRY, 2 * self._retry_after)


def _do_what_is_due(supply: Supply) -> None:
    supply.refresh()
    if supply.lacks_spares():
        supply.add_spares(_RANDOM_SPARES)


def _repeat(record: Any) -> None:
    if isinstance(record, logging.LogRecord):
        logger = logging.getLogger(record.name)
        if logger.isEnabledFor(record.levelno):
            logger.handle(record)
    else:
        warnings.warn(record, stacklevel=1)


# In the training process

_given: dict[str, Any] = {}


def _begin(parcel: shipping.Parcel, directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process
    if sys.platform != "win32":
        os.nice(_NICENESS)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    _given.update(parcel=parcel, directory=directory)


def _work() -> list[Any]:
    """Returns what was logged and warned of."""
    logger = logging.getLogger("alloop")
    logger.setLevel(logging.INFO)
    handler = logging.handlers.BufferingHandler(sys.maxsize)
    logger.handlers = [handler]
    with warnings.catch_warnings(record=True) as warned:
        if "supply" not in _given:
            _given["supply"] = Supply(Run(_given["parcel"].content, _given["directory"], joins=True))
        _do_what_is_due(_given["supply"])
    return [*handler.buffer, *(warning.message for warning in warned)]
