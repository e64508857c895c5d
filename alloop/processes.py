"""Child processes that need no main guard in the user's script, and that never outlive their parent."""

import os
import threading
import time
from collections.abc import Mapping
from typing import Any

# loky would take the data that a process holds for a leak, and start a new process after every job.
_NO_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60)}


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
