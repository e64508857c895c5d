"""Keys from standard input, which may be a terminal, a pipe or a file."""

import io
import select
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from itertools import islice, takewhile

from prompt_toolkit.input import create_input
from prompt_toolkit.keys import Keys

_SEQUENCE_GAP = 0.02  # seconds after which an escape stands alone


class Keyboard:
    """A key is a character, or a member of prompt_toolkit's `Keys`. Ctrl-C raises KeyboardInterrupt."""

    def __init__(self) -> None:
        with redirect_stderr(io.StringIO()):  # prompt_toolkit warns of a pipe, which is no mistake here
            self._input = create_input()
        self._pending: deque[str] = deque()
        self.is_live = sys.stdin.isatty()  # a person types, rather than a pipe or a file

    @contextmanager
    def raw(self) -> Iterator[None]:
        with self._input.raw_mode():
            yield
            self.discard()  # or the shell would get them

    def read(self, seconds: float) -> str | None:
        """The next key, if one comes in time. The end of the input is Ctrl-D."""
        if not self._pending and not self._input.closed:
            self._receive(seconds)
        if not self._pending:
            return Keys.ControlD if self._input.closed else None
        key = self._pending.popleft()
        if key == Keys.Escape and self._pending:
            self._drop_sequence()
            return Keys.Ignore
        return key

    def upcoming(self, count: int) -> str:
        """The next characters that have arrived already, up to the first special key. They stay to be read."""
        while len(self._pending) < count and self._is_ready(0) and not self._input.closed:
            self._receive(0)
        keys = islice(self._pending, count)
        return "".join(takewhile(lambda key: not isinstance(key, Keys), keys))

    def discard(self) -> list[str]:
        """Drop and return what was typed while no item was shown. A pipe's keys were all meant, and are kept."""
        if not self.is_live:
            return []
        while self._is_ready(0) and not self._input.closed:
            self._receive(0)
        dropped = list(self._pending)
        self._pending.clear()
        return dropped

    def _is_ready(self, seconds: float) -> bool:
        readable, _, _ = select.select([self._input.fileno()], [], [], seconds)
        return bool(readable)

    def _receive(self, seconds: float) -> None:
        if not self._is_ready(seconds):
            return
        presses = self._input.read_keys()
        if not self._is_ready(_SEQUENCE_GAP):
            presses += self._input.flush_keys()
        keys = [press.key for press in presses]
        if Keys.ControlC in keys:
            raise KeyboardInterrupt
        self._pending.extend(keys)

    def _drop_sequence(self) -> None:
        """Alt with a key, or a sequence that prompt_toolkit does not know: its digits are no labels."""
        if self._pending.popleft() not in ("[", "O"):
            return
        while self._pending:
            if "@" <= self._pending.popleft() <= "~":
                return
