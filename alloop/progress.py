"""One progress display: a bar on a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_SHOWING: ContextVar[bool] = ContextVar("showing", default=False)
_LOG_EVERY = 15.0  # seconds


@contextmanager
def hidden() -> Iterator[None]:
    """Keep inner work from showing a display of its own."""
    token = _SHOWING.set(True)
    try:
        yield
    finally:
        _SHOWING.reset(token)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done."""
    if _SHOWING.get() or total <= 0:
        yield lambda amount: None
        return
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, TextColumn("{task.fields[left]}"), console=console, transient=True)
    task = bar.add_task(title, total=total, left="")
    start = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done, now = min(total, done + amount), time.monotonic()
        if done <= 0:
            return
        left = f"{timedelta(seconds=round((now - start) * (total - done) / done))} remaining"
        bar.update(task, completed=done, left=left)
        if not live and now - logged > _LOG_EVERY:
            logged = now
            console.print(f"{title}: {done / total:.0%}, {left}", highlight=False)

    if live:
        bar.start()
    try:
        with hidden():
            yield advance
    finally:
        if live:
            bar.stop()
