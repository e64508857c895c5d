"""What a cell means to a run, and whether two cells mean the same after a spreadsheet has had them."""

import decimal
import math

import numpy as np

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.labeling.exchange.answer_files import SKIP
from alloop.labeling.exchange.label_studio import Answer
from alloop.readers.sheets import unguarded
from alloop.store import edits, keys
from alloop.store.run import Store
from alloop.tasks.base import Label, Trait
from alloop.text import fold, parse_number

_SPREADSHEET_PRECISION = 1e-14  # it keeps 15 digits of a number
_SAVED_PRECISION = 1e-6  # and writes fewer to a text file


class Meanings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.task = store.task()
        self._has_numbers = Trait.NUMBERS in self.task.traits
        self._placed: list[tuple[Label, str]] = []  # labels that mark texts, each with its own

    def label(self, answer: Answer) -> Label | None:
        """What a filled cell, or the ticks of an annotation, mean. None is a skip. Raises DataError."""
        task = self.task
        if answer is None:
            return None
        if isinstance(answer, list):
            return task.check({name for cell in answer for name in task.classes_in(task.parse_cell(cell))})
        try:
            label = task.parse_cell(answer)
        except DataError:  # so a class that is spelt like a skip, or with an apostrophe, comes first
            if fold(answer) == SKIP:
                return None
            label = task.parse_cell(unguarded(answer))
        if label is None:
            raise DataError(f"{answer!r} is no label. Leave the cell blank, or write {SKIP}.")
        return label

    def placed(self, id: Id, label: Label | None, key: str, text: str | None = None) -> Label | None:
        """A label that marks a text, checked against the one that the file was written with, as it applies now.

        Args:
            id: Of the item.
            label: As the file has it.
            key: The row's sample_key, which tells the versions of an edited text apart.
            text: What to check it against, if the item's text is not stored.
        """
        task = self.task
        if label is None or task.input_kind != "text":
            return label
        now, then = self._texts(id, key)
        marked = then or text
        if marked is None:
            return task.check(label)
        label = task.check(task.placed(label, marked))
        if now is not None:
            label = task.moved(label, marked, now)
        self._placed.append((label, now or marked))
        return label

    def refuse_other_text(self, id: Id, label: Label | None, key: str, cell: str | None) -> None:
        """Offsets that were counted in a text that someone changed in the file would mark other words."""
        if not label or not cell or self.task.input_kind != "text":
            return
        _, text = self._texts(id, key)
        if text is None or fold(text) in (fold(cell), fold(unguarded(cell))):  # as spreadsheets return it
            return
        places = [slice(span["start"], span["end"]) for span in label if "text" not in span]
        if any(cell[place] != text[place] for place in places):
            raise DataError(
                "Its text was changed in the file, so its spans would mark other words of the item. Put the text "
                "back, or make the change in the data and export again."
            )

    def _texts(self, id: Id, key: str) -> tuple[str | None, str | None]:
        """An item's text now, and when it had this key; None where that is not stored."""
        if id not in self._store.items():
            return None, None
        item = self._store.items()[id]
        now = edits.fields(self._store, item.key).get("text")
        for content, fields in edits.former_fields(self._store, id).items():
            if keys.content_key(content) == key and content != item.content:
                return now, fields.get("text")
        return now, now

    def doubt(self) -> str | None:
        """A warning, if the labels that were placed look like a mistake."""
        labels = [label for label, _ in self._placed]
        return self.task.doubt_of_labels(labels, lambda place: self._placed[place][1])

    def is_same(self, label: Label | None, other: Label | None) -> bool:
        if self._has_numbers and label is not None and other is not None:
            return np.allclose(label, other, rtol=_SPREADSHEET_PRECISION, atol=0)
        return label == other

    def is_unchanged(self, cell: str, written: str) -> bool:
        """Whether a cell holds what alloop wrote there, however it is spelt now."""
        if cell == written or unguarded(cell) == written:
            return True
        if not written:
            return False
        if self._has_numbers:
            return all(self._rounded(cell, written, _SAVED_PRECISION))
        if _is_same_number(cell, written):  # a class such as 007 or 1.50
            return True
        try:
            return self.label(cell) == self.label(written)
        except DataError:
            return fold(unguarded(cell)) == fold(written)

    def rounded(self, cell: str, written: str) -> list[bool]:
        """For each number of a label, whether it may be the written one with fewer digits."""
        if not self._has_numbers or not written:
            return [False]
        return self._rounded(cell, written, math.inf)

    def _rounded(self, cell: str, written: str, precision: float) -> list[bool]:
        best = [False]
        for before in self._numbers(written):
            for now in self._numbers(cell):
                pairs = zip(now, before, strict=True)
                found = [_is_rounded(*pair, precision, "e" in cell.lower()) for pair in pairs]
                best = max(best, found, key=sum)
        return best

    def _numbers(self, cell: str) -> list[list[float]]:
        """Its readings with either decimal mark."""
        readings = []
        for mark in ".,":
            try:
                label = self.task.parse_cell(unguarded(cell), mark)
            except DataError:
                continue
            if label is not None:
                readings.append(self.task.split_label(label))
        return readings


def _is_rounded(number: float, exact: float, precision: float, is_scientific: bool) -> bool:
    gap = abs(number - exact)
    if gap <= _SPREADSHEET_PRECISION * abs(exact):
        return True
    last_place = int(decimal.Decimal(repr(number)).normalize().as_tuple().exponent)
    if not is_scientific:  # the zeros of 1200 are digits too
        last_place = min(0, last_place)
    return gap <= 0.5000001 * 10.0**last_place and gap <= precision * abs(exact)


def _is_same_number(cell: str, written: str) -> bool:
    """Only where a spreadsheet would have dropped zeros. One that was typed with more is another class."""
    number = parse_number(written, ".")
    if number is None or len(cell) > len(written):
        return False
    return number in (parse_number(cell, "."), parse_number(cell, ","))
