"""One progress display: a bar on a terminal or in a notebook, an occasional line in a log."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from html import escape

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

Show = Callable[[float, str], None]  # the share that is done, and the time that remains

_HIDDEN: ContextVar[bool] = ContextVar("hidden", default=False)
_LOG_EVERY = 15.0  # seconds
_TOGETHER = 1.25  # work that ends within this multiple of the first piece's time began with it
_DRAW_EVERY = 0.2  # a notebook's server limits the rate of messages

# In a notebook without ipywidgets, importing Lightning warns of bars that alloop never shows.
warnings.filterwarnings("ignore", "IProgress not found")


def in_notebook() -> bool:
    return Console().is_jupyter


@contextmanager
def hidden() -> Iterator[None]:
    """Keep inner work from showing a display of its own."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done."""
    if _HIDDEN.get() or total <= 0:
        yield lambda amount: None
        return
    pace = _Pace(total)
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done = min(total, done + amount)
        if done > 0:
            show(done / total, pace.remaining(done))

    with _display(title) as show, hidden():
        yield advance


class _Pace:
    """Estimates the time that remains. The first work includes starting up, so it gives no estimate alone."""

    def __init__(self, total: float) -> None:
        self._total = total
        self._started_at = time.monotonic()
        self._first_seconds: float | None = None
        self._warm_seconds = 0.0
        self._warm_done = 0.0

    def remaining(self, done: float) -> str:
        seconds = time.monotonic() - self._started_at
        if self._first_seconds is None:
            self._first_seconds = seconds
        if seconds <= _TOGETHER * self._first_seconds:  # each worker has a first piece
            self._warm_seconds = seconds
            self._warm_done = done
        if done == self._warm_done:
            return "time not known yet"
        since_warm = (seconds - self._warm_seconds) / (done - self._warm_done)
        # Both err on the slow side: one has the start-up, the other lacks what other workers have half done.
        seconds_left = min(seconds / done, since_warm) * (self._total - done)
        return f"{timedelta(seconds=round(seconds_left))} remaining"


def _display(title: str) -> AbstractContextManager[Show]:
    console = Console(stderr=True)
    if in_notebook():
        return _notebook_bar(title)
    if console.is_terminal:
        return _terminal_bar(title, console)
    return _log_lines(title, console)


@contextmanager
def _terminal_bar(title: str, console: Console) -> Iterator[Show]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[remaining]}"),
    )
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(title, total=1, remaining="")
        yield lambda share, remaining: bar.update(task, completed=share, remaining=remaining)


@contextmanager
def _notebook_bar(title: str) -> Iterator[Show]:
    """Plain HTML, since rich's bar needs ipywidgets."""
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(share: float, remaining: str) -> None:
        html = f'{escape(title)} <progress value="{share:.3f}"></progress> {share:.0%} {remaining}'
        handle.update({"text/html": html, "text/plain": f"{title}: {share:.0%} {remaining}"}, raw=True)

    show(0.0, "")
    try:
        yield _at_most_every(_DRAW_EVERY, show)
    finally:
        handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _log_lines(title: str, console: Console) -> Iterator[Show]:
    def show(share: float, remaining: str) -> None:
        console.print(f"{title}: {share:.0%}, {remaining}", highlight=False)

    yield _at_most_every(_LOG_EVERY, show)


def _at_most_every(seconds: float, show: Show) -> Show:
    shown_at = time.monotonic()

    def show_if_due(share: float, remaining: str) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > seconds:
            shown_at = time.monotonic()
            show(share, remaining)

    return show_if_due
