"""Runs a study's jobs, here or in worker processes. A job's whole state is the files in its folder."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from alloop import files
from alloop.errors import AlloopError, cause
from alloop.progress import hidden, progress

Advance = Callable[[float], None]
Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    name: str  # for messages
    folder: str  # under the study's directory
    args: tuple[Any, ...]
    size: float  # the work left, for the progress display


# Called with a job's folder, a function that takes the work just done, and the job's arguments.
Work = Callable[..., None]
_work: Work  # in a worker process


def run_jobs(title: str, work: Work, todo: Sequence[Job], root: Path, processes: int) -> dict[str, str]:
    """Returns what went wrong in each job that failed. One failure does not stop the others."""
    failures = {}
    with progress(title, sum(job.size for job in todo)) as advance:
        if processes > 1 and len(todo) > 1:
            return _run_in_workers(work, todo, root, min(processes, len(todo)), advance)
        for job in todo:
            try:
                work(root / job.folder, advance, *job.args)
            except AlloopError as error:
                failures[job.name] = str(error)
    return failures


def _run_in_workers(
    work: Work, todo: Sequence[Job], root: Path, processes: int, advance: Advance
) -> dict[str, str]:
    import loky

    threads = str(max(1, torch.get_num_threads() // processes))
    environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    executor = loky.ProcessPoolExecutor(
        processes, initializer=_start_worker, initargs=(cloudpickle.dumps(work), os.getpid()), env=environment
    )
    failures, futures = {}, {}
    try:
        for job in todo:
            futures[executor.submit(_run_away, job.args, _pack(root / job.folder))] = job
        for future in as_completed(futures):
            job = futures.pop(future)
            if error := future.exception():
                failures[job.name] = str(error) if isinstance(error, AlloopError) else cause(error)
            else:
                _unpack(future.result(), root / job.folder)
            advance(job.size)
    finally:
        executor.shutdown(kill_workers=bool(futures))
    return failures


def _start_worker(payload: bytes, coordinator: int) -> None:
    def follow() -> None:
        while os.getppid() == coordinator:
            time.sleep(1)
        os._exit(1)

    global _work
    threading.Thread(target=follow, daemon=True).start()  # a killed coordinator leaves no worker behind
    _work = cloudpickle.loads(payload)


def _run_away(args: tuple[Any, ...], state: Files) -> Files:
    with tempfile.TemporaryDirectory() as folder, hidden():
        _unpack(state, Path(folder))
        _work(Path(folder), lambda amount: None, *args)
        return _pack(Path(folder))


def _pack(folder: Path) -> Files:
    paths = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(state: Files, folder: Path) -> None:
    for name in _pack(folder).keys() - state.keys():
        (folder / name).unlink()
    # JSON files say that a job is done, so they come last.
    for name in sorted(state, key=lambda name: name.endswith(".json")):
        files.write(folder / name, state[name])
