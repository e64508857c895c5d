"""Times and weighs each side of a case in a process of its own."""

import ctypes
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from threadpoolctl import threadpool_limits

import alloop
import alloop.models.neural.trainer

THREADS = torch.get_num_threads()
torch.set_num_threads(1)  # a process that has started OpenMP's threads cannot be forked
_ = alloop.compare, alloop.prioritize  # every side starts with the imports done


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the process's own memory over its start; mapped files are not its own
    result: Any


def memory(process: int | str = "self") -> float:
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def apart(
    work: Callable[[], Any], threads: int = THREADS, clock: Callable[[], float] = time.perf_counter
) -> Run:
    def child() -> None:
        torch.set_num_threads(threads)
        threadpool_limits(threads)
        start = clock()
        result = work()
        sender.send((clock() - start, result))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    ctypes.CDLL(None).malloc_trim(0)  # or the child would reuse freed memory unseen
    before = peak = memory()
    process.start()
    sender.close()
    while not receiver.poll(0.05):
        peak = max(peak, memory(process.pid or 0))
    seconds, result = receiver.recv()
    process.join()
    return Run(seconds, peak - before, result)


def on_one_thread(work: Callable[[], Any]) -> Run:
    """In processor seconds, which other work on the machine hardly changes."""
    return apart(work, threads=1, clock=time.process_time)


def contest(
    sides: dict[str, Callable[[], Any]], repeats: int = 3, run: Callable[..., Run] = apart
) -> dict[str, Run]:
    """Medians. Sides take turns, so that a busy moment falls on all; one that takes a minute runs once."""
    runs: dict[str, list[Run]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, work in sides.items():
            if not runs[name] or runs[name][0].seconds < 60:
                runs[name].append(run(work))
    medians = {}
    for name, its in runs.items():
        seconds, megabytes = statistics.median(r.seconds for r in its), max(r.megabytes for r in its)
        medians[name] = Run(seconds, megabytes, its[0].result)
        print(f"  {name:44}{seconds:8.2f} s {megabytes:6.0f} MB  median of {len(its)}", flush=True)
    return medians


def require(agreed: bool, what: str) -> None:
    print(f"  {what}", flush=True)
    if not agreed:
        raise SystemExit("The sides disagree, so their times cannot be compared.")


def banking77() -> alloop.Data:
    folder = Path(os.environ["ALLOOP_BANKING77"])
    return alloop.load_data(folder / "train.csv", test=folder / "test.csv")
