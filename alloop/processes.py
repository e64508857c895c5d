"""Child processes that need no main guard in the user's script, and that never outlive their parent."""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

# loky would take the data that a process holds for a leak, and start a new process after every job.
_NO_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60)}
_START = "import sys; from alloop.processes import serve; serve(int(sys.argv[1]))"


def own_process(environment: Mapping[str, str] | None = None) -> Any:
    """An Executor with one process, which has these further environment variables."""
    import loky

    variables = {**(environment or {}), **_NO_LEAK_CHECK}
    return loky.ProcessPoolExecutor(1, initializer=_exit_with, initargs=(os.getpid(),), env=variables)


def _exit_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Channel:
    """Pickles between a process and its child. Both methods raise EOFError once the other has gone."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._sending = threading.Lock()

    def send(self, message: Any) -> None:
        try:
            with self._sending:
                pickle.dump(message, self._outgoing, protocol=5)
                self._outgoing.flush()
        except OSError as error:
            raise EOFError from error

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except pickle.UnpicklingError as error:  # it was cut short
            raise EOFError from error

    def close(self) -> None:
        for stream in (self._incoming, self._outgoing):
            with suppress(OSError):
                stream.close()


class SilentChild:
    """A process that calls `main` with its end of `channel`.

    Unlike an executor's, it is cut off from the terminal from its first moment: it gets no Ctrl-C, and
    what it prints is dropped. However its parent ends, it and its own children are killed at once. On
    Windows it ends only when it next uses the channel.
    """

    def __init__(self, main: Callable[[Channel], None], environment: Mapping[str, str]) -> None:
        self._process, self._lifeline = _launch(environment)
        self.channel = Channel(self._process.stdout, self._process.stdin)
        with suppress(EOFError):  # the next use of the channel says so
            self.channel.send(main)

    def kill(self) -> None:
        """Any thread may call this, also while another waits on the channel."""
        if self._process.returncode is not None:
            return
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> int:
        """Kill it if it lives. Returns its exit status, which is negative for a signal."""
        self.kill()
        status = self._process.wait()
        self.channel.close()
        self._lifeline.close()
        return status


def _launch(environment: Mapping[str, str]) -> tuple[Any, IO[bytes]]:
    """The process, and a pipe that it watches. Nothing is written there: it closes when this process dies."""
    watched, lifeline = os.pipe()
    options: dict[str, Any]
    if sys.platform == "win32":
        options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        options = {"process_group": 0, "pass_fds": [watched]}
    with os.fdopen(watched, "rb"):
        held = os.fdopen(lifeline, "wb")
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(watched)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            **options,
        )
    return process, held


def serve(watched: int) -> None:
    """What a SilentChild runs."""
    if sys.platform != "win32" and os.fork() == 0:
        _guard(watched)
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    with suppress(EOFError):
        main = channel.receive()
        main(channel)


def _guard(watched: int) -> None:
    """Kills its group once the child or its parent has gone. A thread could not, while C code holds the GIL."""
    try:
        os.close(0)
        os.close(1)
        child = os.getpgrp()
        while os.getppid() == child and not select.select([watched], [], [], 0.5)[0]:
            pass
    finally:
        os.killpg(0, signal.SIGKILL)
