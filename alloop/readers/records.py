"""JSON and JSON Lines as a table, from any of the layouts in which programs write records."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from alloop.errors import DataError, listing
from alloop.readers import nested, prodigy, span_records
from alloop.readers.cells import Table, Typed, as_cell, has_known_name
from alloop.readers.decoding import decode, format_suffix, note_doubt
from alloop.readers.grid import GridTable, as_grid
from alloop.text import as_text, clean, fold

_NOT_SPACE = re.compile(r"\S")


def read_json(path: Path, notes: list[str], encoding: str | None = None) -> Any:
    """One JSON value, or a list of those on each line."""
    return _load(path, notes, encoding)[0]


def _load(path: Path, notes: list[str], encoding: str | None) -> tuple[Any, str]:
    """The content, and the encoding that it was read in."""
    decoded = decode(path, encoding)
    note_doubt(decoded, notes)
    return _parse(decoded.text, path, notes), decoded.encoding


def _parse(text: str, path: Path, notes: list[str]) -> Any:
    repeated: set[str] = set()

    def as_record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            repeated.update(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
        return record

    decoder = json.JSONDecoder(object_pairs_hook=as_record)
    values = []
    end = 0
    try:
        while start := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    if repeated:
        notes.append(
            f"{path.name} gives {listing(sorted(repeated), 5)} twice between the same braces, and only the last "
            "value was read. Remove or rename the others."
        )
    if len(values) == 1 and (format_suffix(path) == ".json" or isinstance(values[0], list)):
        return values[0]
    return values


def read_records(path: Path, notes: list[str], encoding: str | None) -> Table:
    """A column for each key that any record has."""
    content, encoding = _load(path, notes, encoding)
    records = _records(content, path)
    _note_lists_beside(content, records, notes)
    prodigy.add_chosen_labels(records)
    span_records.add_spans(records, notes)
    names: dict[str, str] = {}  # the first spelling of each folded key
    nesting = set()
    rows = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"Row {number} of {path} is not a record of named values.")
        row = {}
        for key, value in record.items():
            name = names.setdefault(fold(key), as_text(clean(key)))
            row[name] = as_cell(value)
            if isinstance(value, dict):
                nesting.add(name)
        if len(row) < len(record):
            raise DataError(f"Row {number} of {path} has names that differ only in spaces or letter case.")
        rows.append(row)
    positions = {name: position for position, name in enumerate(names.values())}
    grid = as_grid([[row.get(name, "") for name in positions] for row in rows], len(positions))
    table = GridTable(path, grid, positions, range(1, len(rows) + 1), "", notes)
    table.layout = {"encoding": f"the encoding {encoding}"}
    for name in sorted(nesting):
        values = (cell.value for cell in table.columns[name] if isinstance(cell, Typed))
        table.add_fields(name, nested.keys_in_values(values))
    return table


def _records(content: Any, path: Path) -> list[Any]:
    if isinstance(content, list):
        return [{"text": item} if isinstance(item, str) else item for item in content]
    if isinstance(content, dict):
        for layout in (_split_by_pandas, _wrapped, _keyed_by_id, _in_columns):
            records = layout(content)
            if records is not None:
                return records
    raise DataError(f'{path} must hold a list of records, such as [{{"text": "..."}}].')


def _note_lists_beside(content: Any, records: list[Any], notes: list[str]) -> None:
    """Name the lists that lie beside the records, such as their labels."""
    if not isinstance(content, dict):
        return
    lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
    if any(value is records for value in lists.values()):
        unread = [key for key, value in lists.items() if value is not records]
    elif "index" in lists and _split_by_pandas(content) and isinstance(lists["index"][0], str):
        unread = ["index"]
    else:
        return
    if unread:
        notes.append(
            f"Left out {listing(unread, 5)} beside the records. Put what belongs to a row into its record."
        )


def _split_by_pandas(content: dict[str, Any]) -> list[Any] | None:
    """{"columns": [name, ...], "data": [[value, ...], ...]}"""
    names = content.get("columns")
    rows = content.get("data")
    if not isinstance(names, list) or not isinstance(rows, list) or len(set(map(str, names))) < len(names):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _wrapped(content: dict[str, Any]) -> list[Any] | None:
    """{"data": [record, ...]}"""
    lists = [value for value in content.values() if isinstance(value, list) and value]
    record_lists = [value for value in lists if isinstance(value[0], dict)]
    if len(record_lists) != 1:
        return None
    return record_lists[0]


def _keyed_by_id(content: dict[str, Any]) -> list[Any] | None:
    """{id: record, ...} or {column: {id: value, ...}, ...}"""
    if not all(isinstance(value, dict) for value in content.values()):
        return None
    inner_keys = list(dict.fromkeys(key for value in content.values() for key in value))
    if all(map(str.isdecimal, inner_keys)):  # pandas' row numbers
        return None
    if has_known_name(inner_keys) or not has_known_name(content):
        return [{"id": id, **record} for id, record in content.items()]
    records = []
    for id in inner_keys:
        values = {name: column.get(id) for name, column in content.items()}
        records.append({"id": id, **values})
    return records


def _in_columns(content: dict[str, Any]) -> list[Any] | None:
    """{column: [value, ...], ...} or {column: {row number: value, ...}, ...}"""
    columns = []
    row_orders = set()
    for column in content.values():
        if isinstance(column, dict):
            row_orders.add(tuple(column))
            columns.append(list(column.values()))
        elif isinstance(column, list):
            columns.append(column)
        else:
            return None
    if len(row_orders) > 1 or len(set(map(len, columns))) != 1:
        return None
    return [dict(zip(content, row, strict=True)) for row in zip(*columns, strict=True)]
