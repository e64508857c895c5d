"""Runs a study's jobs, here or on workers. A job's whole state is the files in its folder.

A worker gets those files with the job and sends them back, so only the coordinator writes the study.
"""

import itertools
import os
import pickle
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from alloop.errors import AlloopError, cause
from alloop.progress import hidden, progress
from alloop.studies.shipping import Files, pack_files, pack_work, unpack_files
from alloop.studies.workers import Cluster, Processes

Advance = Callable[[float], None]
_MOST_HELD = 2  # studies whose data a worker keeps


@dataclass(frozen=True)
class Job:
    name: str  # for messages
    folder: str  # under the study's directory
    args: tuple[Any, ...]  # plain values, which any executor can send
    size: float  # the work left, for the progress display
    after: str | None = None  # the folder of an earlier job, which this one reads


Do = Callable[[Job, Path, Advance], None]  # given the study's directory, and told of work just done


def run_jobs(
    title: str, work: Do, todo: Sequence[Job], root: Path, executor: Executor | None
) -> Generator[tuple[Job, str | None], None, None]:
    """Each job as it ends, with what went wrong in it. One failure does not stop the others."""
    with progress(title, sum(job.size for job in todo)) as advance:
        if executor is None:
            yield from ((job, _attempt(work, root, advance, job)) for job in todo)
            return
        with closing(_Dispatch(executor, work, root)) as dispatch:
            for job, problem in dispatch.run(todo):
                advance(job.size)
                yield job, problem


def _attempt(work: Do, root: Path, advance: Advance, job: Job) -> str | None:
    try:
        work(job, root, advance)
    except Exception as error:
        return _described(error)
    return None


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, AlloopError) else cause(error)


class _Dispatch:
    """Jobs go out without the data. A worker that lacks it says so, and is then sent it."""

    def __init__(self, executor: Executor, work: Do, root: Path) -> None:
        self._executor, self._root, self._key = executor, root, uuid.uuid4().hex
        self._work = _held[self._key] = work  # threads and forked workers find it there, and need no copy
        self._running: dict[Future[Any], tuple[Job, int]] = {}
        self._turns, self._sent = itertools.count(), dict[str, int]()

    @cached_property
    def _payload(self) -> bytes:
        return pack_work(self._work, local=isinstance(self._executor, Processes))

    def run(self, todo: Sequence[Job]) -> Iterator[tuple[Job, str | None]]:
        folders = {job.folder for job in todo}
        for job in todo:
            if job.after not in folders:
                self._submit(job)
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                job, turn = self._running.pop(future)
                if future.cancelled():
                    yield job, "It was cancelled. Has the executor or the scheduler stopped?"
                elif error := future.exception():
                    yield job, _described(error)
                elif isinstance(reply := future.result(), str):
                    self._submit(job, self._supply(reply, turn))
                    continue
                else:
                    unpack_files(reply[0], self._root, job.folder)
                    yield job, reply[1]
                for later in todo:
                    if later.after == job.folder:
                        self._submit(later)

    def close(self) -> None:
        for future in self._running:
            future.cancel()
        _stop(self._key)

    def _supply(self, worker: str, turn: int) -> bytes | None:
        """The data for a job to carry, unless it is on its way to this worker already."""
        if turn < self._sent.get(worker, -1):
            return None
        self._sent[worker] = next(self._turns)
        if isinstance(self._executor, Cluster) and self._executor.call(
            worker, _hold, self._key, self._payload
        ):
            return None
        return self._payload  # the next idle worker takes it, and that is one without the data

    def _submit(self, job: Job, payload: bytes | None = None) -> None:
        state = pack_files(self._root, job.folder, *filter(None, [job.after]))
        name = Cluster.worker if isinstance(self._executor, Cluster) else _process
        try:
            future = self._executor.submit(_run_away, self._key, payload, job, state, name)
        except (BrokenExecutor, RuntimeError) as error:
            future = Future()
            future.set_exception(error)
        self._running[future] = job, next(self._turns)


# What follows runs on a worker.
_held: dict[str, Any] = {}
_stopped: set[str] = set()
_unpacking = threading.Lock()
_IMPORTED_BY = os.getpid()


def _process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _hold(key: str, payload: bytes) -> None:
    _held.setdefault(key, payload)
    for older in list(_held)[:-_MOST_HELD]:
        _held.pop(older, None)


def _stop(key: str) -> None:
    _stopped.add(key)
    _held.pop(key, None)


def _run_away(
    key: str, payload: bytes | None, job: Job, state: Files, name: Callable[[], str]
) -> tuple[Files, str | None] | str:
    """The job's files and what went wrong; or this worker's name, if it lacks the data."""

    def go_on(amount: float = 0) -> None:
        if key in _stopped:
            raise AlloopError("The study was interrupted.")

    go_on()
    if os.getpid() != _IMPORTED_BY:  # OpenMP's threads do not survive a fork, and would be waited for
        torch.set_num_threads(1)
        threadpool_limits(1)
    with _unpacking:
        if payload is not None:
            _hold(key, payload)
        if (work := _held.get(key)) is None:
            return name()
        if isinstance(work, bytes):
            work = _held[key] = pickle.loads(work)
    with tempfile.TemporaryDirectory() as folder, hidden():
        unpack_files(state, Path(folder), job.folder)
        try:
            problem = _attempt(work, Path(folder), go_on, job)
        except KeyboardInterrupt:  # jobs that the executor has queued here can no longer be cancelled
            _stop(key)
            raise
        return pack_files(Path(folder), job.folder), problem
