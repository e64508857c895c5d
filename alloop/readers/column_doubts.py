"""Notes on input columns that are kept, though they may not mean what they are read as.

Leaving one out would change the rows of a stored run.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from alloop.data.leaks import recodes, telling_labels
from alloop.errors import counted, listing
from alloop.readers.cells import HEAD, Table
from alloop.text import fold

RECORD = re.compile(r"""\{["'].*:|\[[\[{]""")  # the start of one, or of a nested list
_COUNTER_NAME = re.compile(r"index|idx|level_\d|row[ _.]?(num(ber)?|no|nr)?|s[ .]*no\.?|no\.?|nr\.?|#")
_SPLIT_NAME = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval")
_CURRENCY = re.compile("[$€£¥]")
_MOST_STORED_COLUMNS = 50  # each is a read of the file
_SENTINELS = (-99, -999, -9999, -99999)


def is_split_name(name: str) -> bool:
    """Such as train, Test or val."""
    return bool(_SPLIT_NAME.fullmatch(fold(name)))


def note_guessed_inputs(table: Table, kinds: dict[str, str], labels: Sequence[Any]) -> None:
    """Name the inputs that look like row numbers, a split, or the labels under other names."""
    if len(kinds) < 2:
        return
    remedy = "Name the inputs (--inputs) to confirm or change that."
    for name, kind in kinds.items():
        if kind == "number" and _COUNTER_NAME.fullmatch(fold(name)) and _are_distinct(table.head(name)):
            table.notes.append(f"Took {name!r} for an input, though it seems to number the rows. {remedy}")
        if kind == "category" and all(map(is_split_name, set(table.cells(name)))):
            table.notes.append(
                f"Took {name!r} for an input, so its test rows are in the pool. To test on them, save them "
                f"apart and name that file as test. {remedy}"
            )
    copies = _recodings(table, list(kinds), labels)
    if copies:
        table.notes.append(
            f"Took {listing(copies, 5)} for an input, though each label has one value there, so a model can "
            f"read the labels off. {remedy}"
        )


def _are_distinct(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells)


def _recodings(table: Table, names: list[str], labels: Sequence[Any]) -> list[str]:
    sample = telling_labels(labels)
    first_labels = telling_labels(labels[:HEAD])

    def is_recoding(name: str) -> bool:
        if name in table.plain:
            return recodes(table.plain[name].values, sample)
        if table.stored_kind(name):  # it may be too long to read as text
            return len(names) <= _MOST_STORED_COLUMNS and recodes(table.head(name), first_labels)
        return recodes(table.cells(name), sample)

    return list(filter(is_recoding, names))


def note_units(table: Table, name: str) -> None:
    """Say if a column mixes units, since the signs beside its numbers are dropped."""
    if table.stored_kind(name) or table.column(name) in table.plain:
        return
    cells = [cell for cell in set(table.cells(name)) if re.search("[1-9]", cell)]
    currencies = sorted(set(_CURRENCY.findall("".join(cells))))
    if len(currencies) > 1:
        table.notes.append(
            f"{name!r} mixes {listing(currencies)}, which are read alike. Convert them to one."
        )
    if len({"%" in cell for cell in cells}) > 1:
        table.notes.append(
            f"Only some numbers in {name!r} have a percent sign. 5% is read as 5, not 0.05, so write all alike."
        )


def note_sentinels(table: Table, columns: Iterable[tuple[str, np.ndarray]]) -> None:
    """Name the columns whose only negative number is one such as -999."""
    found = {}
    for name, values in columns:
        lowest = np.fmin.reduce(values)
        if lowest in _SENTINELS and (values[values < 0] == lowest).all():
            found[name] = int(lowest)
    if found:
        table.notes.append(
            f"Kept {listing(sorted(set(found.values())))} as a measurement in {listing(found, 10)}, though no other "
            "number there is negative. If it stands for a missing one, leave those cells blank."
        )


def note_stored_sentinels(table: Table, names: list[str], matrix: np.ndarray) -> None:
    """The same for a matrix (rows, columns), which may be too large to walk a column at a time."""
    suspects = np.flatnonzero(np.isin(np.fmin.reduce(matrix), _SENTINELS))
    note_sentinels(table, ((names[column], matrix[:, column]) for column in suspects))


def note_bytes(table: Table, used: Iterable[str]) -> None:
    """Name the used columns that hold bytes."""
    names = [name for name in used if table.find(name) in table.binary]
    if names:
        table.notes.append(
            f"The bytes in {listing(names, 5)} are read as Python prints them, such as {table.head(names[0])[0]:.40}. "
            "Store texts as strings, and pictures as files whose paths are in a column."
        )


def note_records(table: Table, name: str) -> None:
    """Say if an input's cells are records or nested lists."""
    cells = [cell for cell in table.head(name) if cell]
    if cells and all(map(RECORD.match, cells)) and table.column(name) not in table.binary:
        table.notes.append(
            f"{name!r} holds records or nested lists, such as {cells[0]!r:.80}, and each is read whole as one "
            "input. Save one record a row, or name other inputs (--inputs)."
        )


def note_fasttext_labels(table: Table, name: str) -> None:
    """Name the texts that still hold a label of fastText's."""
    rows = [table.numbers[row] for row, cell in enumerate(table.cells(name)) if "__label__" in cell.lower()]
    if rows:
        table.notes.append(
            f"{name!r} holds fastText's __label__ in {counted(len(rows), 'text')}, where it stays part of the "
            f"text: rows {listing(rows, 10)}. It is a label only as a word of its own, in a .txt file without a header."
        )
