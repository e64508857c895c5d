"""Labelling in a terminal: what each key does."""

import os
import time
from collections.abc import Callable

from prompt_toolkit.keys import Keys

from alloop.errors import AlloopError, SettingsError, StoreError
from alloop.labeling.choices import FEW, Draft, begins_a_name, completions, keys_have_moved, shortcuts
from alloop.labeling.own_answers import Conflict
from alloop.labeling.session import Session, Shown, in_words
from alloop.labeling.terminal.keyboard import Keyboard
from alloop.labeling.terminal.place import Place, Question
from alloop.labeling.terminal.screen import Screen
from alloop.store.flags import MAX_NOTE
from alloop.store.leases import Seat
from alloop.store.records import Annotator
from alloop.tasks.classes import Spelling
from alloop.text import fold

# These are commands only while no name is being typed: letters among few classes, and signs for a person.
_LETTERS = {"s": Keys.Tab, "u": Keys.ControlB, "q": Keys.ControlD}
_SIGNS = {"?": Keys.ControlG, "!": Keys.ControlF, " ": Keys.PageDown}
_ENTER = (Keys.Enter, Keys.ControlJ)
_DOUBLE_TAP = 0.25  # seconds; nobody reads an item in less
_POLL = 0.2  # seconds
_WAITING = {
    "model": "Training the model and choosing the next items...",
    "others": "Other people have the last items, or owe second opinions. Ctrl-C stops waiting.",
}
_MOVED = "The classes were changed elsewhere"


class Terminal:
    def __init__(self, session: Session, suggest: bool, annotator: Annotator = None) -> None:
        if os.name == "nt":
            raise SettingsError("Labelling in the terminal needs Linux or macOS. Add --web.")
        self._session = session
        self._place = Place(session, Seat(annotator, session.terminal_tab), suggest)
        self._screen = Screen(session, self._place)
        self._keyboard = Keyboard()
        self._classes = session.class_names()  # as the screen shows them
        self._have_keys_moved = False  # and no answer has been refused for it yet
        self._last_key: str | None = None  # if it answered an item
        self._last_key_at = 0.0
        self._message = ""
        self._question = Question("")
        self._draft = Draft()

    def run(self) -> None:
        """Until the person quits, or nothing is left to ask."""
        try:
            with self._keyboard.raw(), self._screen.alternate():
                self._keyboard.discard()
                self._take_keys()
        finally:
            self._place.leave()

    def _take_keys(self) -> None:
        while self._find_question():
            key = self._next_key()
            if key == Keys.ControlD:
                return
            try:
                if self._draft.note is not None:
                    self._edit_note(self._draft.note, key)
                elif self._screen.shows_guide:
                    self._read_guide(key)
                elif self._begins_a_name(key):
                    self._draft.retype(key)
                elif (key := self._command(key)) == Keys.ControlD:
                    return
                else:
                    self._press(key)
            except AlloopError as error:
                self._message = f"Not saved: {error}"
                self._draft.retype("")

    # Between keys

    def _find_question(self) -> bool:
        notice = None
        while (question := self._place.find_question()) is None:
            awaited = self._session.awaited()
            is_over = awaited is None or self._session.error is not None
            if is_over and self._keyboard.is_live and self._place.edited_count:
                self._place.toggle_edited()
                continue
            if is_over or (awaited == "others" and not self._keyboard.is_live):
                return False
            if awaited is not None and awaited != notice:
                notice = awaited
                self._screen.draw_notice(f"{self._message} {_WAITING[awaited]}".strip())
            time.sleep(_POLL)
            if Keys.ControlD in self._keyboard.discard():
                return False
        if notice is not None:
            self._keyboard.discard()
        if question != self._question:
            self._question = question
            self._draft = Draft()
            self._screen.turn_to_start()
        return True

    def _next_key(self) -> str:
        """Meanwhile the lease is renewed, and the screen is drawn again if what it says has changed."""
        drawn = None
        key = None
        while key is None:
            self._follow_classes()
            try:
                self._place.renew()
            except StoreError as error:
                self._message = str(error)
            news = (self._classes, self._message, self._screen.news())
            if news != drawn:
                drawn = news
                self._screen.draw(self._question, self._classes, self._keys(), self._draft, self._message)
            key = self._keyboard.read(_POLL)
        self._place.note_key()
        self._follow_classes()
        return key

    def _follow_classes(self) -> None:
        before = self._classes
        self._classes = self._session.class_names()
        if not keys_have_moved(before, self._classes):
            return
        if not self._keyboard.is_live:
            raise Conflict(f"{_MOVED}, so the remaining keys were not used. The answers so far are stored.")
        self._have_keys_moved = True
        self._draft.chosen = None
        self._message = f"{_MOVED}. Check their keys."

    # What a key means

    def _begins_a_name(self, key: str) -> bool:
        """A key that is also a command or a shortcut must not act while a class's name is being typed."""
        if self._draft.typed or not begins_a_name(key, self._classes):
            return False
        if self._keyboard.is_live:
            return True
        # A script means the command, unless a whole name follows.
        text = fold(key + self._keyboard.upcoming(max(map(len, self._classes))))
        return any(text.startswith(fold(name)) for name in self._classes if not name.isdecimal())

    def _command(self, key: str) -> str:
        if self._draft.typed:
            return key
        if len(self._classes) <= FEW:
            key = _LETTERS.get(key, key)
        if self._keyboard.is_live:
            key = _SIGNS.get(key, key)
        return key

    def _keys(self) -> dict[str, str]:
        """Among many classes, a script's digits are part of a name."""
        if self._draft.typed or (len(self._classes) > FEW and not self._keyboard.is_live):
            return {}
        return shortcuts(self._classes)

    def _is_double_tap(self, key: str) -> bool:
        now = time.monotonic()
        is_repeated = key == self._last_key and now < self._last_key_at + _DOUBLE_TAP
        self._last_key_at = now
        if not is_repeated:
            self._last_key = None
        return is_repeated and self._keyboard.is_live

    def _press(self, key: str) -> None:
        draft = self._draft
        keys = self._keys()
        starts_a_set = self._session.multiple and not draft.typed
        is_searching = bool(draft.typed) or len(self._classes) > FEW
        if self._is_double_tap(key):
            self._message = "Ignored a double tap. This item is not answered yet."
        elif self._have_keys_moved and (key in keys or key in _ENTER):
            self._have_keys_moved = False
            self._message = f"Not saved: {_MOVED}. Check their keys, and answer again."
        elif key in keys:
            self._choose(keys[key])
            if not self._session.multiple:
                self._last_key = key
        elif key == Keys.Tab:
            self._save(None)
            self._last_key = key
        elif key in _ENTER:
            self._enter(key)
        elif key == "-" and starts_a_set:
            draft.toggle_none()
        elif key == "=" and starts_a_set and isinstance(proposed := self._proposed(), list):
            draft.chosen = proposed
        elif key in (actions := self._actions()):
            actions[key]()
        elif key == "+" or is_searching or (self._keyboard.is_live and key.isalpha()):
            self._edit_search(key)

    def _actions(self) -> dict[str, Callable[[], None]]:
        return {
            Keys.ControlB: self._undo,
            Keys.ControlE: self._place.toggle_edited,
            Keys.ControlF: self._begin_note,
            Keys.ControlG: self._screen.toggle_guide,
            Keys.PageDown: self._screen.turn_forward,
            Keys.PageUp: self._screen.turn_back,
        }

    def _proposed(self) -> Shown:
        if self._question.before is not None:
            return self._place.standing(self._question)
        return self._place.suggestion(self._question)

    def _edit_search(self, key: str) -> None:
        draft = self._draft
        if key == Keys.Down:
            draft.moves += 1
        elif key == Keys.Up:
            draft.moves -= 1
        elif (text := _edited(draft.typed, key)) is not None:
            draft.retype(text)
        elif key == Keys.Escape:
            draft.retype("")

    def _enter(self, key: str) -> None:
        draft = self._draft
        named = Spelling(self._classes)(draft.typed)
        if named is not None and not draft.moves:
            self._choose(str(named))
        elif draft.typed == "-" and self._session.multiple:  # where a class's name begins so
            draft.toggle_none()
            draft.retype("")
        elif draft.typed.startswith("+"):
            self._add_class(draft.typed[1:])
        elif draft.typed or draft.moves:
            name = draft.highlighted(completions(self._classes, draft.typed))
            if name is not None:
                self._choose(name)
        elif draft.chosen is not None:
            self._save(draft.chosen)
        elif (standing := self._place.standing(self._question)) is not None:
            self._save(standing)
        elif self._session.multiple:
            self._message = "Nothing is chosen. If no class applies, press - and then Enter."
        if self._place.question is None and self._question.before is not None:
            self._last_key = key  # another Enter would confirm the next edited row

    def _read_guide(self, key: str) -> None:
        """A key that closes it does nothing else, since the item was out of sight."""
        if key in (" ", Keys.PageDown):
            self._screen.turn_forward()
        elif key == Keys.PageUp:
            self._screen.turn_back()
        else:
            self._screen.toggle_guide()

    # What is stored

    def _choose(self, name: str) -> None:
        if self._session.multiple:
            self._draft.toggle(name)
            self._draft.retype("")
        else:
            self._save(name)

    def _save(self, label: Shown) -> None:
        self._place.save(self._question, label)
        self._draft = Draft()
        self._message = "Skipped." if label is None else f"Saved {in_words(label)}."

    def _undo(self) -> None:
        self._draft.retype("")
        if not self._place.can_undo():
            self._message = "Nothing to undo."
            return
        try:
            self._place.undo()
            self._message = "Undone."
        except Conflict as conflict:
            self._message = str(conflict)

    def _add_class(self, name: str) -> None:
        self._message = self._session.add_class(name, may_move_keys=not self._keyboard.is_live)
        self._classes = self._session.class_names()
        self._draft.retype("")

    def _begin_note(self) -> None:
        self._draft.note = self._place.note(self._question) or ""

    def _edit_note(self, note: str, key: str) -> None:
        if key in _ENTER:
            is_taken_away = not note.strip() and self._place.note(self._question) is not None
            self._place.flag(self._question, None if is_taken_away else note)
            self._draft.note = None
            self._message = "The flag is taken away." if is_taken_away else "Flagged."
        elif key == Keys.Escape:
            self._draft.note = None
        elif (text := _edited(note, key)) is not None:
            self._draft.note = text[:MAX_NOTE]


def _edited(text: str, key: str) -> str | None:
    """None if the key does not type."""
    if key == Keys.Backspace:
        return text[:-1]
    if not isinstance(key, Keys) and key.isprintable():
        return text + key
    return None
