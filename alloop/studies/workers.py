"""Where jobs run: local processes, a Dask cluster, or any executor that a user brings."""

import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from alloop.errors import ModelError, SettingsError, cause, missing_extra
from alloop.processes import own_process

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def check(jobs: Any, executor: Any) -> None:
    """Refuse a wrong `jobs` or `executor`."""
    if type(jobs) is not int or jobs < 1:
        raise SettingsError(f"jobs must be a number of processes, 1 or more, not {jobs!r}.")
    if executor is None:
        return
    if not hasattr(executor, "submit"):
        raise SettingsError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not a {type(executor).__name__}."
        )
    if jobs > 1:
        raise SettingsError(
            "jobs starts local processes. Leave it out when you give an executor or a cluster."
        )


@contextmanager
def started(jobs: int, executor: Any, share_gpus: bool) -> Iterator[Any]:
    """The executor that these arguments ask for; None stands for this process. A user's is left running."""
    if jobs == 1:
        yield executor
        return
    with Processes(jobs, share_gpus) as processes:
        yield processes


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`, if one is given."""
    if not address:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("A cluster", "cluster") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot reach a Dask scheduler at {address!r} ({cause(error)}).") from error
    with client:
        yield client


def environments(count: int, share_gpus: bool) -> list[dict[str, str]]:
    """For each of `count` processes: an equal share of the threads, and the GPUs in turn."""
    threads = max(1, torch.get_num_threads() // count)
    shares = [dict.fromkeys(_THREAD_VARIABLES, str(threads)) for _ in range(count)]
    if share_gpus and torch.cuda.device_count():
        gpus = _visible_gpus()
        for number, share in enumerate(shares):
            share["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
    return shares


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible:
        return visible.split(",")[:count]
    return [str(number) for number in range(count)]


class Processes(Executor):
    """Local processes, each in a pool of its own, so that one that dies costs only its own job."""

    def __init__(self, count: int, share_gpus: bool) -> None:
        self._environments = environments(count, share_gpus)
        self._pools = [self._new_pool(number) for number in range(count)]
        self._waiters = ThreadPoolExecutor(count)  # a thread waits for each busy process
        self._idle = queue.LifoQueue[int]()  # a process that is running already goes first
        for number in range(count):
            self._idle.put(number)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._waiters.submit(self._run_in_idle_process, function, args, kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        any_is_busy = self._idle.qsize() < len(self._pools)
        for pool in self._pools:
            pool.shutdown(kill_workers=any_is_busy)

    def _run_in_idle_process(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        number = self._idle.get()
        try:
            return self._pools[number].submit(function, *args, **kwargs).result()
        except BrokenExecutor:
            self._pools[number] = self._new_pool(number)
            raise ModelError("Its process died. If memory ran out, use fewer jobs at a time.") from None
        finally:
            self._idle.put(number)

    def _new_pool(self, number: int) -> Any:
        return own_process(self._environments[number])
