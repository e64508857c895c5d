"""Finds and reads a table's column of ids."""

import re
from collections.abc import Sequence

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.readers.cells import Table
from alloop.text import fold

_REMEDY = "Correct it, or use row numbers with id='' (--id '')."


def is_id_name(name: str) -> bool:
    """Such as ticket_id or ticketID."""
    return bool(re.search(r"(^|[\s_.-])(id|uid|uuid)$", fold(name)) or re.search(r"[a-z]I[dD]$", name))


def guess_id_column(table: Table, label_columns: Sequence[str]) -> str:
    """The column called id, or else one with a like name and unique values, or else ""."""
    if table.find("id"):
        return table.column("id")
    for name in table.columns:
        if (
            is_id_name(name)
            and name not in label_columns
            and len(set(table.cells(name)) - {""}) == len(table)
        ):
            return name
    return ""


def read_ids(table: Table, name: str, rows: Sequence[int]) -> Sequence[Id] | None:
    """The ids of these rows. None stands for all row numbers."""
    if not name:
        if len(rows) == len(table):
            return None
        return list(rows)
    ids = table.cells(name)
    first_rows: dict[str, int] = {}
    for row, id in enumerate(ids):
        if not id:
            raise DataError(f"{table.where(row)} has no id. {_REMEDY}")
        if id in first_rows:
            first = table.numbers[first_rows[id]]
            raise DataError(f"{table.where(row)} repeats the id {id!r} of row {first}. {_REMEDY}")
        first_rows[id] = row
    return [ids[row] for row in rows]
