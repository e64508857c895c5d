"""Finds which row of which edition each row of a completed table is, and which item that is today."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.labeling.exchange import editions
from alloop.labeling.exchange.editions import CONFIDENCE_STEPS, Edition, Editions
from alloop.labeling.project import Project
from alloop.readers.cells import Table
from alloop.readers.own_results import CONFIDENCE, KEY
from alloop.readers.reading import Reading
from alloop.readers.sheets import unguarded
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.text import fold, parse_number

_FEWEST_CONFIDENCES = 5  # different ones, by which an edition is known
_MOST_COMPARED = 50  # columns


class Place(NamedTuple):
    edition: Edition
    row: int


@dataclass
class Placing:
    """By position in the table. A row has several places where it may be any of some copies, and none if new."""

    places: list[list[Place]]
    has_keys: bool = False
    astray: set[int] = field(default_factory=set)  # they show another row than their key stands for


def place_rows(directory: Path, store: Store, table: Table) -> Placing:
    placing = _by_keys(Editions(directory), table)
    if any(placing.places):
        return placing
    return _by_inputs(directory, store, table)


def _by_keys(records: Editions, table: Table) -> Placing:
    placing = Placing([[] for _ in range(len(table))], has_keys=True)
    if not table.find(KEY):
        return placing
    keys = [editions.parse_key(cell) for cell in table.cells(KEY)]
    times = Counter(keys)
    named = {name: records.get(name) for name in {key[0] for key in times if key}}
    marks = {name: _marks(table, edition) for name, edition in named.items() if edition}
    for position, key in enumerate(keys):
        if key is None:
            continue
        name, row = key
        edition = named[name]
        if edition is None or row >= len(edition.items):
            continue
        if marks[name] and marks[name][position] != edition.rows.marks[row]:
            if marks[name][position] in edition.rows.every_mark:
                placing.astray.add(position)
            elif times[key] > 1:  # a row that was copied, to make a new one
                continue
        placing.places[position] = [Place(edition, row)]
    return placing


def _marks(table: Table, edition: Edition) -> list[int]:
    if not all(map(table.find, edition.rows.shown_columns)):
        return []
    return editions.row_marks(table, edition.rows.shown_columns)


# Without keys


def _by_inputs(directory: Path, store: Store, table: Table) -> Placing:
    """The data tells the rows, and the confidences the edition. A row whose confidence differs is of none."""
    reading = Project.read(directory, None).reading
    unknown = _unknown_edition(store, reading)
    matches = _matching_rows(table, reading, rows_have_moved=store.generation() > 0)
    placing = Placing([[Place(unknown, row) for row in rows] for rows in matches])
    confidences = _confidences(table)
    if not any(confidences):
        return placing
    stated = sum(confidence is not None for confidence in confidences)
    fitting = []
    for edition in Editions(directory):
        agreeing = _agreeing(edition, placing, confidences)
        seen = [confidences[position] for position in agreeing if confidences[position] is not None]
        if len(set(seen)) >= _FEWEST_CONFIDENCES and len(seen) > stated / 2:
            fitting.append(agreeing)
    if len(fitting) == 1:
        for position, places in fitting[0].items():
            placing.places[position] = places
    return placing


def _unknown_edition(store: Store, reading: Reading) -> Edition:
    rows = editions.rows_of(reading, store.task())
    with store.state() as state:
        answered = {state.items[id].content for id in state.latest}
    is_label = [content in answered for content in rows.contents]
    return Edition(rows, [0] * len(is_label), is_label, None, [None] * len(is_label), None)


def _agreeing(edition: Edition, placing: Placing, confidences: list[int | None]) -> dict[int, list[Place]]:
    """The places in this edition of the rows that have its confidence."""
    by_content = defaultdict(list)
    for row, pair in enumerate(zip(edition.rows.contents, edition.confidences, strict=True)):
        by_content[pair].append(row)
    agreeing = {}
    for position, places in enumerate(placing.places):
        if not places:
            continue
        present, row = places[0]
        rows = by_content.get((present.rows.contents[row], confidences[position]), [])
        if len(places) == 1:
            rows = [other for other in rows if edition.rows.ids[other] == present.rows.ids[row]] or rows
        if rows:
            agreeing[position] = [Place(edition, other) for other in rows]
    return agreeing


def _confidences(table: Table) -> list[int | None]:
    if not table.find(CONFIDENCE):
        return []
    numbers = (parse_number(cell.replace(",", "."), ".") for cell in table.cells(CONFIDENCE))
    return [
        None if number is None or not math.isfinite(number) else round(number * CONFIDENCE_STEPS)
        for number in numbers
    ]


def _matching_rows(table: Table, reading: Reading, rows_have_moved: bool) -> list[list[int]]:
    """For each row of the table, those of the data with its id and inputs, or else with its inputs."""
    source = reading.table
    if source is None:
        ids = list(reading.ids_or_row_numbers)
        if not table.find("id") or (rows_have_moved and isinstance(ids[0], int)):
            raise DataError(f"{table.path} has no {KEY!r} of this run, and its rows cannot be told without.")
        rows = {str(id): [row] for row, id in enumerate(ids)}
        return [rows.get(unguarded(cell), []) for cell in table.cells("id")]
    inputs = list(reading.options["inputs"])[:_MOST_COMPARED]
    id_column = reading.options["id"]
    choices = [inputs]
    if id_column:
        choices = [[id_column, *inputs], inputs, [id_column]]
    choices = [columns for columns in choices if all(map(table.find, columns))]
    if not choices:
        raise DataError(
            f"{table.path} has neither an {KEY!r} of this run nor the data's ids or inputs, so its rows "
            "cannot be told. Import a copy that has one of them."
        )
    matches: list[list[int]] = [[] for _ in range(len(table))]
    for columns in choices[:2]:  # an id alone only where the inputs are not there to contradict it
        if all(matches):
            break
        known = _row_texts(source, columns)
        found = defaultdict(list)
        for row, place in enumerate(reading.table_rows):
            found[known[place]].append(row)
        for position, texts in enumerate(_row_texts(table, columns)):
            matches[position] = matches[position] or found.get(texts, [])
    contents = reading.inputs.digests
    return [rows if len(rows) < 2 or len(set(contents[rows])) == 1 else [] for rows in matches]


def _row_texts(table: Table, columns: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*([_plain(cell) for cell in table.cells(name)] for name in columns), strict=True))


def _plain(cell: str) -> str:
    """The same before and after a spreadsheet has saved it."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return fold(unguarded(cell))
    if number.is_integer():
        return str(int(number))
    return f"{number:.6g}"


# From an edition to the run as it is


class Pool:
    """The data as the store last saw it. Hold the store's state while this is in use."""

    def __init__(self, store: Store, places: Sequence[Place]) -> None:
        self._store = store
        digests = store.pool_digests()
        ids = store.pool_ids()
        wanted = np.array([edition.rows.contents[row] for edition, row in places], np.uint64)
        self._copies: dict[int, list[Id]] = defaultdict(list)
        for row in np.flatnonzero(np.isin(digests, wanted)).tolist():
            self._copies[int(digests[row])].append(ids[row])
        self._rows: dict[tuple[int, int], list[int]] = defaultdict(list)  # by edition and content
        for key, edition in {id(edition): edition for edition, _ in places}.items():
            for row in np.flatnonzero(np.isin(np.array(edition.rows.contents, np.uint64), wanted)).tolist():
                self._rows[key, edition.rows.contents[row]].append(row)

    def find(self, place: Place) -> Id:
        """Of copies that were no items then, the first stays the first. Raises DataError."""
        edition, row = place
        content = edition.rows.contents[row]
        copies = self._copies[content]
        then_id = edition.rows.ids[row]
        if isinstance(then_id, str) and then_id in copies:
            return then_id
        then_rows = self._rows[id(edition), content]
        with self._store.state() as state:
            own = state.item_ids.get(edition.items[row])
            if own is not None and content in self._contents_of(state, own):
                return own
            taken = {state.item_ids.get(edition.items[other]) for other in then_rows}
        free = [copy for copy in copies if copy not in taken]
        others = [other for other in then_rows if not edition.items[other]]
        if row in others[: len(free)]:
            return free[others.index(row)]
        raise DataError(
            "That row has been removed or edited since the table was written. If it is still in the data, "
            "write the table again with `alloop predict`, and correct it there."
        )

    @staticmethod
    def _contents_of(state: RunState, id: Id) -> list[int]:
        return [state.items[id].content, *(edit.content for edit in state.edits.get(id, []))]
