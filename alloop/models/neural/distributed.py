"""DDP within a round. This process is rank 0, and the other ranks are helpers that only ever run fits.

Lightning's own launchers start the user's whole script again for each rank, oracle and store included.
"""

import importlib
import io
import os
import pickle
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import cloudpickle
import torch
from torch import distributed

from alloop.errors import ModelError, SettingsError, cause
from alloop.models.base import Seed
from alloop.models.neural.running import Fit
from alloop.processes import own_process
from alloop.seeds import seeded

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_NOTICE_SECONDS = 2  # in which a helper's death becomes known
_held: dict[str, Any] = {}  # in a helper: the pool, and the fit that is about to run


class _Group(NamedTuple):
    processes: int
    backend: str
    meeting: str  # the URI of the file in which the ranks find each other
    threads: int  # of each


class Helpers:
    """The processes of ranks 1 and up. They start with the first fit, and end with this object."""

    def __init__(self, processes: int, device: torch.device) -> None:
        self._device = device
        self._processes = processes
        self._executors: list[Any] = []
        self._ids: list[int] = []
        self._pool: Any = None  # which they hold

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._processes, self._device)

    def run(self, fit: Fit, silent: Fit, pool: Any, seed: Seed) -> dict[str, float]:
        """Run `fit` here and `silent`, its twin without loggers, in each helper."""
        if distributed.is_initialized():
            raise SettingsError(
                "This process is in a process group already. Start the script once, with python."
            )
        threads = max(1, torch.get_num_threads() // self._processes)
        backend = getattr(fit.options["strategy"], "process_group_backend", None)
        backend = backend or distributed.get_default_backend_for_device(self._device)
        futures: list[Future[None]] = []
        try:
            self._send(silent, pool)
            with tempfile.TemporaryDirectory() as folder:
                group = _Group(self._processes, backend, Path(folder, "ranks").as_uri(), threads)
                for rank, executor in enumerate(self._executors, 1):
                    future = executor.submit(_help, rank, group, seed)
                    future.add_done_callback(self._end_all_on_failure)
                    futures.append(future)
                logged = _run_rank(fit, 0, group)
                for future in futures:
                    future.result()
            return logged
        except BaseException as error:
            try:
                if isinstance(error, Exception):
                    ended = wait(futures, _NOTICE_SECONDS).done
                    _raise_first_cause([*(future.exception() for future in ended), error])
                raise
            finally:
                self._stop()
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()

    def _send(self, fit: Fit, pool: Any) -> None:
        """Before any rank waits for another, so that what cannot be sent is an error and no deadlock."""
        if not self._executors:
            self._executors = [own_process() for _ in range(self._processes - 1)]
        try:
            pool_content = None
            if pool is not self._pool:
                pool_content = cloudpickle.dumps(pool)
            content = io.BytesIO()
            _Pickler(content, pool).dump(fit)
            sent = [
                executor.submit(_receive, pool_content, content.getvalue()) for executor in self._executors
            ]
            self._ids = [future.result() for future in sent]
        except BrokenExecutor:
            raise
        except Exception as error:
            raise ModelError(
                f"DDP sends the module, the callbacks and the data to other processes, which failed ({cause(error)}). "
                "Have them open files and connections when first used. Stored labels are kept."
            ) from error
        self._pool = pool

    def _end_all_on_failure(self, future: Future[None]) -> None:
        """Closed connections wake the ranks that wait for the one that failed."""
        if future.exception() is not None:
            for id in self._ids:
                with suppress(OSError):
                    os.kill(id, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _stop(self) -> None:
        self._ids = []
        self._pool = None
        while self._executors:
            self._executors.pop().shutdown(kill_workers=True)


def _raise_first_cause(errors: list[BaseException | None]) -> None:
    """Rank 0 may know only that a connection was closed."""
    *of_helpers, own = errors
    for error in of_helpers:
        if error is not None and not isinstance(error, BrokenExecutor):
            raise error
    if any(isinstance(error, BrokenExecutor) for error in errors):
        raise ModelError(
            "A process of DDP died, perhaps for want of memory. Stored labels are kept."
        ) from own


class _Pickler(cloudpickle.Pickler):
    """Leaves out the pool, which is sent once and not every round."""

    def __init__(self, file: io.BytesIO, pool: Any) -> None:
        super().__init__(file)
        self._pool = pool

    def persistent_id(self, value: Any) -> str | None:
        return "pool" if value is self._pool else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, id: str) -> Any:
        return _held[id]


def _receive(pool: bytes | None, fit: bytes) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 answers Ctrl-C
    warnings.simplefilter("ignore")  # and gives each warning
    if pool is not None:
        _held["pool"] = pickle.loads(pool)
    _held["fit"] = _Unpickler(io.BytesIO(fit)).load()
    return os.getpid()


def _help(rank: int, group: _Group, seed: Seed) -> None:
    with seeded(*seed, "training", rank):
        _run_rank(_held.pop("fit"), rank, group)
    distributed.destroy_process_group()  # not on failure, so that rank 0 hears the cause first


def _run_rank(fit: Fit, rank: int, group: _Group) -> dict[str, float]:
    fit.batches.rank = rank
    with _as_launched(rank, group.threads):
        distributed.init_process_group(group.backend, group.meeting, world_size=group.processes, rank=rank)
        environments = importlib.import_module(f"{fit.package.__name__}.plugins.environments")
        # This environment, whatever the cluster.
        plugins = [*fit.options.get("plugins", ()), environments.LightningEnvironment()]
        callbacks = [_ending_alone(fit.package), *fit.options["callbacks"]]
        return replace(fit, options={**fit.options, "plugins": plugins, "callbacks": callbacks}).run()


def _ending_alone(package: Any) -> Any:
    """A rank that is stopped, or fails, must wait for no other: they know nothing of it, and wait for its gradients."""
    before = signal.getsignal(signal.SIGTERM)

    def terminate(number: int, frame: Any) -> None:
        if callable(before):
            before(number, frame)
        raise SystemExit(128 + number)

    class EndingAlone(package.Callback):
        def on_train_start(self, trainer: Any, pl_module: Any) -> None:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, terminate)  # Lightning's own handler makes a broadcast

        on_sanity_check_start = on_train_start

        def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
            """For callbacks that now save a checkpoint."""
            trainer.strategy.barrier = lambda *args, **kwargs: None
            trainer.strategy.reduce_boolean_decision = lambda decision, all=True: decision

    return EndingAlone()


@contextmanager
def _as_launched(rank: int, threads: int) -> Iterator[None]:
    """With LOCAL_RANK set, Lightning starts no process. The ranks meet in a file and talk over loopback."""
    variables = {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "OMP_NUM_THREADS": str(threads)}
    variables |= dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], _LOOPBACK)
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        # torch replaces the hook with one that names the rank.
        with patch.dict(os.environ, variables), patch.object(sys, "excepthook", sys.excepthook):
            os.environ.pop("PL_GLOBAL_SEED", None)  # DDP would seed every round with it
            yield
    finally:
        torch.set_num_threads(threads_before)
