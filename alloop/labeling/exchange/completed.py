"""Finds what a person has changed in a completed table. A cell that is as it was written is never an answer."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from alloop.errors import DataError, counted, listing
from alloop.labeling.exchange.corrections import Correction
from alloop.labeling.exchange.editions import joined_cells
from alloop.labeling.exchange.meanings import Meanings
from alloop.labeling.exchange.placing import Place, Placing
from alloop.readers.cells import Table
from alloop.readers.own_results import ANSWERED, KEY, LABEL, PREDICTED, SOURCE
from alloop.tasks.base import Label
from alloop.text import fold

_MOST_NAMED = 10
_CONFIRM = f"set its {SOURCE} to {ANSWERED!r}"


class Change(NamedTuple):
    place: Place
    correction: Correction  # whose id is the row's at that time


@dataclass
class Changes:
    changes: list[Change] = field(default_factory=list)
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Doubt(Exception):
    """A row may hold an answer, but that is not certain. The message has places for a count and some rows."""


_UNRECORDED = (
    "The run has no record of what this table predicted for {count}. It was written by alloop 0.1.0 or "
    f"another run, or has lost its {KEY!r} column. So their {LABEL!r} was not read, whether you changed it or "
    f"not. For each row that you corrected, {_CONFIRM} and import the file again."
)
_ROUNDED = (
    "Left out {count} whose number may be a prediction that was only rounded: rows {rows}. For each "
    f"that is your answer, {_CONFIRM}."
)
_EMPTIED = "A blank cell takes no label away, so it stays in {count}: rows {rows}."
_OTHER_SOURCE = (
    f"Found {{count}} with another {SOURCE} than {ANSWERED!r} or {PREDICTED!r}, which confirms nothing: "
    "rows {rows}."
)
_FOREIGN = "Left out {count} that the run does not know: rows {rows}. New rows go in the data's own file."


class CompletedTable:
    def __init__(self, table: Table, meanings: Meanings) -> None:
        self._table = table
        self._meanings = meanings
        task = meanings.task
        # A label of several numbers stands both in one column, and in one for each.
        spellings = dict.fromkeys([(LABEL,), tuple(task.columns(LABEL))])
        self._label_cells = [
            joined_cells(table, columns, task) for columns in spellings if all(map(table.find, columns))
        ]
        self._sources = list(map(cache(fold), joined_cells(table, [SOURCE], task)))
        self._own_cells = cache(lambda columns: joined_cells(table, columns, task))
        self._is_unchanged = cache(meanings.is_unchanged)

    def changes(self, placing: Placing) -> Changes:
        found = Changes()
        doubts: dict[str, list[int]] = {}
        used = Counter[tuple[int, int]]()  # how often the first of some copies has been changed
        for position, places in enumerate(placing.places):
            number = self._table.numbers[position]
            try:
                change = self._among_copies(position, places, used)
                if change is not None and not placing.has_keys:
                    change = self._without_key(position, change)
                if change is not None and position in placing.astray:
                    raise DataError(
                        f"It shows another row than its {KEY} stands for. Were only some columns sorted? If "
                        f"each label is beside the right input, delete the {KEY} column."
                    )
            except _Doubt as doubt:
                doubts.setdefault(str(doubt), []).append(number)
            except DataError as error:
                found.problems.append(f"Row {number}: {error}")
            else:
                if change is None:
                    found.unchanged += 1
                else:
                    found.changes.append(change)
        for message, numbers in doubts.items():
            found.notes.append(
                message.format(count=counted(len(numbers), "row"), rows=listing(numbers, _MOST_NAMED))
            )
        return found

    def _without_key(self, position: int, change: Change) -> Change:
        """A labelled row has no confidence to show which edition it is from."""
        edition, row = change.place
        if edition.cells is None or not edition.is_label[row]:
            return change
        if self._sources[position] != ANSWERED:
            raise _Doubt(_UNRECORDED)
        return Change(change.place, change.correction._replace(may_be_older=True))

    def _among_copies(
        self, position: int, places: list[Place], used: Counter[tuple[int, int]]
    ) -> Change | None:
        """Where a row may be any of several, it is changed only if it is none of them as they were."""
        if not places:
            raise _Doubt(_FOREIGN)
        if len(places) == 1:
            return self._change(position, places[0])
        changes = []
        for place in places:
            change = self._change(position, place)
            if change is None:
                return None
            changes.append(change)
        first = (id(places[0].edition), places[0].row)
        used[first] += 1
        return changes[min(used[first], len(changes)) - 1]

    def _change(self, position: int, place: Place) -> Change | None:
        edition, row = place
        cells = [column[position] for column in self._label_cells if column[position]]
        source = self._sources[position]
        own = self._own_cells(tuple(edition.rows.own_columns))[position]
        if own and self._is_unchanged(own, edition.rows.own_cells[row]):
            own = ""
        if edition.cells is None:
            return self._unrecorded_change(position, place, cells, own)

        written = edition.cells[row]
        is_label = edition.is_label[row]
        is_marked = source == ANSWERED and not is_label
        typed = [cell for cell in cells if not self._is_unchanged(cell, written)]
        may_be_renamed = not self._label_cells and not is_marked  # so that `own` is alloop's column
        if own and is_label and self._is_unchanged(own, written):
            own = ""
        if own and may_be_renamed and self._agrees(own, written):
            own = ""
        if not is_label and not is_marked:
            typed = self._without_predictions(typed, written, has_other_answer=bool(own))
        answers = [*typed, own] if own else typed
        if not answers and is_marked:
            answers = cells[:1]
        if not answers:
            if is_label and self._label_cells and not cells:
                raise _Doubt(_EMPTIED)
            if source not in (ANSWERED, PREDICTED, ""):
                raise _Doubt(_OTHER_SOURCE)
            return None

        agrees = self._agrees(answers[0], written)
        correction = self._correction(position, place, answers)._replace(
            seen=edition.last_annotation,
            replaced=written if typed and not agrees else "",
            confirms=agrees and not is_label,
            may_be_rounded=agrees and is_label,
        )
        return Change(place, correction)

    def _unrecorded_change(self, position: int, place: Place, cells: list[str], own: str) -> Change | None:
        """Only what the table itself calls a label can be a person's."""
        if self._sources[position] != ANSWERED and not (own and self._label_cells):
            if cells or own:
                raise _Doubt(_UNRECORDED)
            return None
        if not cells and not own:
            return None
        is_predicted = not place.edition.is_label[place.row]
        confirms = is_predicted and (
            not own or not self._label_cells or any(self._agrees(own, cell) for cell in cells)
        )
        correction = self._correction(position, place, [own] if own else cells)
        return Change(place, correction._replace(confirms=confirms))

    def _without_predictions(self, typed: list[str], written: str, has_other_answer: bool) -> list[str]:
        kept = []
        for cell in typed:
            rounded = self._meanings.rounded(cell, written)
            if not any(rounded):
                kept.append(cell)
            elif not all(rounded):
                raise DataError(f"Some of its numbers are still the model's. If they are right, {_CONFIRM}.")
        if typed and not kept and not has_other_answer:
            raise _Doubt(_ROUNDED)
        return kept

    def _agrees(self, cell: str, written: str) -> bool:
        return self._is_unchanged(cell, written) or all(self._meanings.rounded(cell, written))

    def _correction(self, position: int, place: Place, answers: list[str]) -> Correction:
        labels: list[Label | None] = [self._meanings.label(cell) for cell in answers]
        if not all(self._meanings.is_same(label, labels[0]) for label in labels):
            raise DataError(f"Conflict: its columns give the labels {listing(answers)}. Keep one.")
        where = f"Row {self._table.numbers[position]}"
        text = self._texts[position] if self._texts else None
        return Correction(where, place.edition.rows.ids[place.row], labels[0], text=text)

    @cached_property
    def _texts(self) -> list[str]:
        """Where labels mark texts, and the table has them under their usual name."""
        if self._meanings.task.input_kind != "text" or not self._table.find("text"):
            return []
        return self._table.exact_cells("text")
