"""Labelling in a terminal: what each key does."""

import os
import time
from typing import Any

from prompt_toolkit.keys import Keys

from alloop.errors import AlloopError, SettingsError
from alloop.labeling.choices import Draft, begins_a_name, completions, shortcuts
from alloop.labeling.keyboard import Keyboard
from alloop.labeling.screen import Screen
from alloop.labeling.session import Conflict, Session, Shown, in_words
from alloop.store.leases import Seat
from alloop.store.records import Annotator
from alloop.tasks.classes import Spelling
from alloop.text import fold

# These letters are commands only while no name is being typed.
_LETTERS = {"s": Keys.Tab, "u": Keys.ControlB, "q": Keys.ControlD}
_DOUBLE_TAP = 0.25  # seconds; nobody reads an item in less
_POLL = 0.2  # seconds
_WAITING = {
    "model": "Training the model and choosing the next items...",
    "others": "Other people have the last items before them. Ctrl-C stops waiting.",
}


class Terminal:
    def __init__(self, session: Session, suggest: bool, annotator: Annotator = None) -> None:
        if os.name == "nt":
            raise SettingsError("Labelling in the terminal needs Linux or macOS. Add --web.")
        self._session = session
        self._seat = Seat(annotator, "terminal")
        self._suggest = suggest
        self._screen = Screen(session)
        self._keyboard = Keyboard()
        self._answered: list[tuple[Any, int]] = []  # this sitting's ids and annotations, for undo
        self._last_key: str | None = None  # if it answered an item
        self._last_key_at = 0.0
        self._message = ""
        self._id: Any = None
        self._is_reading = False  # whether that item is on the screen, and has had no answer here
        self._suggestion: Shown = None
        self._draft = Draft()

    def run(self) -> None:
        """Until the person quits, or nothing is left to ask."""
        try:
            self._take_keys()
        finally:
            self._session.desk.leave(self._seat)

    def _take_keys(self) -> None:
        with self._keyboard.raw(), self._screen.alternate():
            self._keyboard.discard()
            while self._find_item():
                self._screen.draw(self._id, self._suggestion, self._draft, self._message)
                key = self._keyboard.read()
                if self._begins_a_name(key):
                    self._draft.retype(key)
                    continue
                if self._shortcuts():
                    key = _LETTERS.get(key, key)
                if key == Keys.ControlD:
                    return
                if self._is_double_tap(key):
                    self._message = "Ignored a double tap. This item is not answered yet."
                    continue
                try:
                    self._press(key)
                except AlloopError as error:
                    self._message = f"Not saved: {error}"
                    self._draft.retype("")

    def _begins_a_name(self, key: str) -> bool:
        """A key that is also a command or a shortcut must not act while a class's name is being typed."""
        classes = self._session.class_names()
        if self._draft.typed or not begins_a_name(key, classes):
            return False
        if self._keyboard.is_live:
            return True
        # A script means the command, unless a whole name follows.
        text = fold(key + self._keyboard.upcoming(max(map(len, classes))))
        return any(text.startswith(fold(name)) for name in classes if not name.isdecimal())

    def _is_double_tap(self, key: str) -> bool:
        now = time.monotonic()
        is_repeated = key == self._last_key and now < self._last_key_at + _DOUBLE_TAP
        self._last_key_at = now
        if not is_repeated:
            self._last_key = None
        return is_repeated and self._keyboard.is_live

    def _find_item(self) -> bool:
        if self._is_reading:  # an answer from elsewhere must not change the item under its reader
            return True
        while (item := self._session.current(self._seat)) is None:
            awaited = self._session.awaited()
            if awaited is None or (awaited == "others" and not self._keyboard.is_live):
                return False
            self._wait_for(awaited)
        if item.id != self._id:
            self._id = item.id
            self._draft = Draft()
        if self._suggest:
            self._suggestion = self._session.shown(item.prediction)
        self._is_reading = True
        return True

    def _wait_for(self, awaited: str) -> None:
        trainer = self._session.trainer
        if trainer is not None and trainer.failure is not None:
            raise trainer.failure
        self._screen.draw_notice(f"{self._message} {_WAITING[awaited]}".strip())
        time.sleep(_POLL)
        self._keyboard.discard()

    def _shortcuts(self) -> dict[str, str]:
        if self._draft.typed:
            return {}
        return shortcuts(self._session.class_names())

    def _press(self, key: str) -> None:
        draft = self._draft
        keys = self._shortcuts()
        starts_a_set = self._session.multiple and not draft.typed
        if key in keys:
            self._choose(keys[key])
            if not self._session.multiple:
                self._last_key = key
        elif key == Keys.Tab:
            self._save(None)
            self._last_key = key
        elif key == Keys.ControlB:
            self._undo()
        elif key in (Keys.Enter, Keys.ControlJ):
            self._enter()
        elif key == "-" and starts_a_set:
            draft.toggle_none()
        elif key == "=" and starts_a_set and isinstance(self._suggestion, list):
            draft.chosen = self._suggestion
        elif key == "+" or not keys or (self._keyboard.is_live and key.isalpha()):
            self._edit_search(key)

    def _edit_search(self, key: str) -> None:
        draft = self._draft
        if key == Keys.Down:
            draft.moves += 1
        elif key == Keys.Up:
            draft.moves -= 1
        elif key == Keys.Backspace:
            draft.retype(draft.typed[:-1])
        elif key == Keys.Escape:
            draft.retype("")
        elif not isinstance(key, Keys) and key.isprintable():
            draft.retype(draft.typed + key)

    def _enter(self) -> None:
        draft = self._draft
        named = Spelling(self._session.class_names())(draft.typed)
        if named is not None and not draft.moves:
            self._choose(str(named))
        elif draft.typed == "-" and self._session.multiple:  # where a class's name begins so
            draft.toggle_none()
            draft.retype("")
        elif draft.typed.startswith("+"):
            self._add_class(draft.typed[1:])
        elif draft.typed or draft.moves:
            name = draft.highlighted(completions(self._session.class_names(), draft.typed))
            if name is not None:
                self._choose(name)
        elif draft.chosen is not None:
            self._save(draft.chosen)
        elif self._session.multiple:
            self._message = "Nothing is chosen. If no class applies, press - and then Enter."

    def _choose(self, name: str) -> None:
        if self._session.multiple:
            self._draft.toggle(name)
            self._draft.retype("")
        else:
            self._save(name)

    def _save(self, label: Shown) -> None:
        self._is_reading = False
        annotation = self._session.answer(self._seat, self._id, label)
        if annotation is not None:
            self._answered.append((self._id, annotation))
        self._draft = Draft()
        if label is None:
            self._message = "Skipped."
        else:
            self._message = f"Saved {in_words(label)}."

    def _undo(self) -> None:
        self._draft.retype("")
        if not self._answered:
            self._message = "Nothing to undo."
            return
        self._is_reading = False
        try:
            self._session.undo(self._seat, *self._answered[-1])
            self._message = "Undone."
        except Conflict as conflict:
            self._message = str(conflict)
        self._answered.pop()

    def _add_class(self, name: str) -> None:
        self._message = self._session.add_class(name)
        self._draft.retype("")
