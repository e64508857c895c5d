"""Where jobs run: local processes, a Dask cluster, or any executor that a user brings."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from alloop.errors import AlloopError, cause, missing_extra

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def environments(count: int, share_gpus: bool) -> list[dict[str, str]]:
    """For each of `count` processes: an equal share of the threads, and the GPUs in turn."""
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(1, torch.get_num_threads() // count)))
    gpus = [str(number) for number in range(torch.cuda.device_count() if share_gpus else 0)]
    if gpus and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        gpus = visible.split(",")[: len(gpus)]
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} if gpus else {}) for at in range(count)]


class Processes(ThreadPoolExecutor):
    """Local processes, each in a pool of its own, so that one that dies costs only its own job."""

    def __init__(self, count: int, share_gpus: bool) -> None:
        super().__init__(count)
        self._environments = environments(count, share_gpus)
        self._pools = [self._pool(at) for at in range(count)]
        self._idle = queue.LifoQueue[int]()  # a process that is running already goes first
        for at in range(count):
            self._idle.put(at)

    def _pool(self, at: int) -> Any:
        import loky

        # loky would take the study's data for a leak, and start a new process after every job.
        environment = self._environments[at] | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60)}
        return loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=environment)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def run() -> Any:
            at = self._idle.get()
            try:
                return self._pools[at].submit(function, *args, **kwargs).result()
            except BrokenExecutor:
                self._pools[at] = self._pool(at)
                raise AlloopError("Its process died. If memory ran out, use fewer jobs at a time.") from None
            finally:
                self._idle.put(at)

        return super().submit(run)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for pool in self._pools:
            pool.shutdown(kill_workers=self._idle.qsize() < len(self._pools))


def _follow(coordinator: int) -> None:
    """A killed coordinator leaves no worker behind."""

    def watch() -> None:
        while os.getppid() == coordinator:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Cluster(Executor):
    """A Dask client. Unlike a plain executor, it can hand data to one particular worker."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(function, *args, **kwargs)

    def call(self, worker: str, function: Callable[..., Any], *args: Any) -> bool:
        try:
            self._client.run(function, *args, workers=[worker])
        except Exception:  # it may have died since it asked
            return False
        return True

    @staticmethod
    def worker() -> str:
        from distributed import get_worker

        return get_worker().address


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("A cluster", "cluster") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AlloopError(f"Cannot reach a Dask scheduler at {address!r} ({cause(error)}).") from error
    with client:
        yield client


@contextmanager
def executing(jobs: int, executor: Any, share_gpus: bool) -> Iterator[Executor | None]:
    """None stands for this process. A user's executor is left running."""
    if executor is not None:
        yield Cluster(executor) if hasattr(executor, "get_executor") else executor
    elif jobs > 1:
        with Processes(jobs, share_gpus) as processes:
            yield processes
    else:
        yield None


def check(jobs: Any, executor: Any) -> None:
    if type(jobs) is not int or jobs < 1:
        raise AlloopError(f"jobs must be a number of processes, 1 or more, not {jobs!r}.")
    if executor is not None and not hasattr(executor, "submit"):
        raise AlloopError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not a {type(executor).__name__}."
        )
    if executor is not None and jobs > 1:
        raise AlloopError("jobs starts local processes. Leave it out when you give an executor or a cluster.")
