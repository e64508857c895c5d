"""Trains while people label. In a process of its own, it neither slows their answers nor takes them down."""

import sys
import threading
import time

from alloop.errors import AlloopError, ModelError, cause
from alloop.labeling.training import workplaces
from alloop.labeling.training.workplaces import CannotBeSent, Notice, OwnProcess, ThisProcess
from alloop.loop.run import Run
from alloop.loop.supply import Supply

_FIRST_RETRY = 2.0  # seconds after a failure; each further one doubles it
_LONGEST_RETRY = 60.0
# Seconds between two looks at what is due: while people answer, and while nobody does.
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


class Trainer:
    """Trains only when there is nothing left to ask, and makes its caller wait. So its runs repeat exactly.

    Attributes:
        failure: Why the last attempt failed, until one succeeds.
        holds_notices: Whether what training logs and warns of is kept until `close`.
    """

    def __init__(self, run: Run) -> None:
        self.supply = Supply(run)
        self.failure: AlloopError | None = None
        self.holds_notices = False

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
    """One thread watches what is due and keeps spares in stock, and another waits for each round.

    Its caller holds the run's directory.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        assert run.store.directory is not None
        self.holds_notices = sys.stderr.isatty()  # the terminal's screen would be drawn over them
        self._setup = run.setup
        self._directory = run.store.directory
        self._notices: list[Notice] = []
        self._lock = threading.Lock()
        self._poked = threading.Event()
        self._closed = threading.Event()
        self._round: threading.Thread | None = None
        self._retry_at = 0.0
        self._retry_after = _FIRST_RETRY
        workplaces.take_over(self._directory)
        self.supply.begin()
        self._place: OwnProcess | ThisProcess
        try:
            self._place = OwnProcess(run.setup, self._directory, self._tell)
        except CannotBeSent as error:
            self._fall_back(error).repeat()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_training(self) -> bool:
        return self._round is not None and self._round.is_alive()

    @property
    def keeps_spares(self) -> bool:
        return True

    def poke(self, is_dry: bool) -> None:
        self._poked.set()

    def wait(self, seconds: float | None = None) -> None:
        self._look()
        if self._round is not None:
            self._round.join(seconds)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._place.stop()
        self._poked.set()
        self.wait()
        while self._notices:
            self._notices.pop(0).repeat()

    def _watch(self) -> None:
        while not self._closed.wait(_SHORTEST_PAUSE):
            self._poked.wait(_LONGEST_PAUSE)
            self._poked.clear()
            self._look()

    def _look(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            try:
                if self._may_start() and (self.failure is not None or self.supply.has_work()):
                    attempt = threading.Thread(target=self._attempt, daemon=True)
                    attempt.start()
                    self._round = attempt
                self.supply.keep_in_stock()
            except Exception as error:  # the watch must go on
                if self.failure is None:
                    self._fail(error)

    def _may_start(self) -> bool:
        return not self.is_training and time.monotonic() >= self._retry_at

    def _attempt(self) -> None:
        try:
            self._place.work()
        except CannotBeSent as error:
            self._tell(self._fall_back(error))
            if not self._closed.is_set():
                self._attempt()
        except Exception as error:
            self._fail(error)
        else:
            self.failure = None
            self._retry_after = _FIRST_RETRY

    def _fall_back(self, error: CannotBeSent) -> Notice:
        self._place = ThisProcess(self._setup, self._directory)
        return Notice(
            f"The data, model or strategy cannot be sent to a process of its own ({error}), so training runs in "
            "this one. That may slow the next item, and stopping waits for the round."
        )

    def _fail(self, error: Exception) -> None:
        if self._closed.is_set():
            return
        if not isinstance(error, AlloopError):
            error = ModelError(cause(error))
        if str(error) != str(self.failure):
            self._tell(Notice(f"Training failed, and is tried again: {error}", __name__))
        self._retry_at = time.monotonic() + self._retry_after
        self._retry_after = min(_LONGEST_RETRY, 2 * self._retry_after)
        self.failure = error

    def _tell(self, notice: Notice) -> None:
        if self.holds_notices:
            self._notices.append(notice)
        else:
            notice.repeat()
