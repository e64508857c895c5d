"""One person's place in a terminal: the item before them, its lease, and what they can undo."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.labeling.session import Session, Shown
from alloop.store import flags
from alloop.store.leases import Seat

_LONGEST_READING = 3600.0  # seconds without a key, after which the reader is taken to have left


@dataclass(frozen=True)
class Question:
    id: Id
    before: dict[str, str] | None = None  # an edited row's fields when it was labelled; empty if unknown


class _Given(NamedTuple):
    question: Question
    annotation: int


class Place:
    """What one person has before them.

    Attributes:
        question: It stays until it is answered here, whatever happens elsewhere.
        is_lost: Whether its item has meanwhile been answered elsewhere, or handed to someone else.
        edited_count: The rows that were edited since they were labelled, and that have not been passed over.
    """

    def __init__(self, session: Session, seat: Seat, suggest: bool) -> None:
        self._session = session
        self._seat = seat
        self._suggest = suggest
        self._given: list[_Given] = []
        self._passed: set[Id] = set()
        self._is_reviewing = False
        self._renewed_at = self._active_at = time.monotonic()
        self.question: Question | None = None
        self.is_lost = False
        self.edited_count = len(self._edited())

    def find_question(self) -> Question | None:
        if self.question is None:
            self.question = self._next_edited() or self._next_item()
            self.is_lost = False
            self._renewed_at = self._active_at = time.monotonic()
        return self.question

    def _next_item(self) -> Question | None:
        item = self._session.current(self._seat)
        return Question(item.id) if item else None

    def _next_edited(self) -> Question | None:
        if not self._is_reviewing:
            return None
        edited = self._edited()
        self.edited_count = len(edited)
        self._is_reviewing = bool(edited)
        return next((Question(id, before) for id, before in edited.items()), None)

    def _edited(self) -> dict[Id, dict[str, str]]:
        """They show others' labels, so they are the owner's to confirm."""
        if self._seat.annotator is not None:
            return {}
        return {id: before for id, before in self._session.edited().items() if id not in self._passed}

    def toggle_edited(self) -> None:
        """Turn to the edited rows, or back."""
        if not self.edited_count:
            return
        self._is_reviewing = not self._is_reviewing
        self.question = None
        self.leave()

    def suggestion(self, question: Question) -> Shown:
        asked = self._session.store.asked().get(question.id)
        if not self._suggest or asked is None or question.before is not None:
            return None
        return self._session.shown(asked.id, asked.prediction)

    def standing(self, question: Question) -> Shown:
        """An edited row's label."""
        answer = self._session.store.answers().get(question.id)
        if answer is None or question.before is None:
            return None
        return self._session.shown(answer.id, answer.label)

    # The lease

    def note_key(self) -> None:
        self._active_at = time.monotonic()

    def renew(self) -> None:
        """Call it often while the question is on the screen."""
        now = time.monotonic()
        seconds = self._session.desk.lease_seconds()
        is_due = now > self._renewed_at + seconds / 3 and now < self._active_at + _LONGEST_READING
        if is_due and self.question is not None and self.question.before is None:
            self._renewed_at = now
            self.is_lost = not self._session.renew(self._seat, self.question.id)

    def leave(self) -> None:
        self._session.desk.leave(self._seat)

    # Answers

    def save(self, question: Question, label: Shown) -> None:
        """Skipping an edited row leaves it for another time."""
        self.question = None
        is_edited = question.before is not None
        if is_edited and label is None:
            self._passed.add(question.id)
            return
        annotation = self._session.answer(self._seat, question.id, label, correcting=is_edited)
        if annotation is not None:
            self._given.append(_Given(question, annotation))

    def can_undo(self) -> bool:
        return bool(self._given)

    def undo(self) -> None:
        question, annotation = self._given[-1]
        self.question = None
        try:
            self._session.undo(self._seat, question.id, annotation)
        except DataError:
            self._given.pop()
            raise
        self._given.pop()
        self._is_reviewing = question.before is not None

    def note(self, question: Question) -> str | None:
        """Of one's own flag."""
        standing = flags.standing(self._session.store).get(question.id, [])
        return next((flag.note for flag in standing if flag.annotator == self._seat.annotator), None)

    def flag(self, question: Question, note: str | None) -> None:
        if note is not None:
            self._session.flag(self._seat.annotator, question.id, note)
        else:  # the owner's None would clear everyone's
            flags.put(self._session.store, question.id, self._seat.annotator, None)
