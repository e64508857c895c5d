"""Finds the rows that are most like an item. It needs no label and no model."""

import signal
import threading
from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np

from alloop import progress
from alloop.errors import AlloopError, DataError, ModelError, cause
from alloop.models import embedding
from alloop.models.base import Learner
from alloop.processes import own_process
from alloop.studies import shipping

# Starting a process takes seconds. But for a larger pool, a thread would slow everyone's next item.
_MOST_ROWS_IN_A_THREAD = 20_000
_PATIENCE = 20.0  # seconds for which a search waits for the vectors


class Likeness:
    """The pool is embedded on the first search, and kept."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._process: Any = None
        self._is_closed = False
        self._vectors: np.ndarray | None = None  # (n, units), of length 1
        self._failure: AlloopError | None = None

    def nearest(self, row: int) -> np.ndarray | None:
        """Every row, the most alike first. None if the pool is still being embedded."""
        with self._lock:
            if self._worker is None or (self._vectors is None and not self._worker.is_alive()):
                self._failure = None
                self._worker = threading.Thread(target=self._prepare, daemon=True)
                self._worker.start()
            worker = self._worker
        worker.join(_PATIENCE)
        if (failure := self._failure) is not None:
            raise failure
        if self._vectors is None:
            return None
        return np.argsort(-(self._vectors @ self._vectors[row]), kind="stable")

    def close(self) -> None:
        self._is_closed = True
        self._stop_process()

    def _stop_process(self) -> None:
        with self._lock:
            if self._process is not None:
                self._process.shutdown(kill_workers=True)
                self._process = None

    def _prepare(self) -> None:
        try:
            if len(self._learner.pool) <= _MOST_ROWS_IN_A_THREAD:
                self._vectors = _vectors(self._learner)
            else:
                self._vectors = self._from_process()
        except AlloopError as error:
            self._failure = error
        except BrokenExecutor:
            self._failure = ModelError("The process that compares items died, perhaps for lack of memory.")
        except Exception as error:
            self._failure = ModelError(f"The items could not be compared ({cause(error)}).")
        finally:
            self._stop_process()

    def _from_process(self) -> np.ndarray:
        parcel = shipping.pack(self._learner, same_machine=True)
        with self._lock:
            if self._is_closed:  # a process that began now would hold up the exit
                raise ModelError("Labelling has stopped.")
            self._process = own_process({"OMP_NUM_THREADS": "1"})
            future = self._process.submit(_vectors_in_process, parcel)
        return future.result()


def _vectors(learner: Learner) -> np.ndarray:
    with progress.hidden():
        embed = learner.embedding or embedding.of_pool(learner.pool)
        if embed is None:
            raise DataError(
                "Only the model can read these inputs, so they cannot be compared. Search by words."
            )
        return embed(learner.pool.rows).float().cpu().numpy()


def _vectors_in_process(parcel: shipping.Parcel) -> np.ndarray:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process
    return _vectors(parcel.content)
