"""Reads any table file into cells of text, exactly as typed. Nothing here guesses a type."""

import datetime
import json
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alloop.data.convert import LABEL_NAMES
from alloop.data.delimited import MAX_CELL, Row, read_delimited, read_text
from alloop.errors import AlloopError, cause, listing, unknown

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".parquet")
_TOTALS = ("total", "totals", "grand total", "sum")
MAX_BYTES = 2**30
TEXT_NAMES = (
    "text",
    "texts",
    "message",
    "sentence",
    "review",
    "comment",
    "body",
    "content",
    "tweet",
    "question",
)


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", str(cell)).strip().strip("\u200b\ufeff").strip()


def fold(cell: str) -> str:
    """Equal for names that differ only in spaces and letter case."""
    return " ".join(unicodedata.normalize("NFKC", clean(cell)).split()).casefold()


@dataclass
class Table:
    path: Path
    columns: dict[str, list[str]]
    numbers: list[int]  # of the rows, as a spreadsheet shows them
    separator: str  # "" where the format has real numbers
    notes: list[str]

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, name: str) -> str | None:
        return next((column for column in self.columns if fold(column) == fold(name)), None)

    def cells(self, name: str) -> list[str]:
        if (column := self.find(name)) is None:
            raise unknown(f"column in {self.path.name}", name, self.columns)
        return [clean(cell) for cell in self.columns[column]]

    def where(self, row: int) -> str:
        return f"Row {self.numbers[row]} of {self.path}"


def read_table(path: Path, headerless: bool = False) -> Table:
    """With `headerless`, a first row of numbers is data, and the columns are numbered."""
    suffix, separator = path.suffix.lower(), ""
    notes: list[str] = []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AlloopError(
                f"{path} is over the limit of {MAX_BYTES >> 30} GiB. Split it, or use a .npy file."
            )
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _from_records(path, _records(read_json(path, notes), path), notes)
        if suffix == ".parquet":
            return _from_records(path, _parquet(path), notes)
        if (
            suffix == ".txt"
            and "\t" not in (text := read_text(path, []))
            and not _has_known_name(re.split("[,;|]", text.partition("\n")[0]))
        ):
            notes.append("Read as one text a line, with no header.")
            rows = [(0, ["text"]), *((number, [line]) for number, line in enumerate(text.split("\n"), 1))]
        elif suffix in (".xlsx", ".xlsm"):
            rows = _excel(path, notes)
        else:
            rows, separator = read_delimited(path, notes)
    except OSError as error:
        raise AlloopError(f"Cannot read {path}: {error.strerror or error}.") from error
    return _checked(_from_rows(path, rows, separator, notes, headerless))


def _checked(table: Table) -> Table:
    if not table.numbers:
        raise AlloopError(f"{table.path} has no rows of data.")
    name, times = Counter(map(fold, table.columns)).most_common(1)[0]
    if times > 1:
        raise AlloopError(f"{table.path} has {times} columns named {name!r}. Rename all but one.")
    for cells in table.columns.values():
        if len(longest := max(cells, key=len)) > MAX_CELL:
            raise AlloopError(
                f"{table.where(cells.index(longest))} has a cell of over {MAX_CELL:,} characters."
            )
    return table


def _from_rows(path: Path, rows: list[Row], separator: str, notes: list[str], headerless: bool) -> Table:
    rows = [(number, cells) for number, cells in rows if any(map(clean, cells))]
    if not rows:
        raise AlloopError(f"{path} is empty.")
    start = _header_position(rows)
    (number, header), body = rows[start], rows[start + 1 :]
    header = [clean(cell) for cell in header]
    sentence = not _has_known_name(header) and any(len(cell.split()) > 3 for cell in header)
    if start and sentence and len(rows[0][1]) == 1 and rows[1][0] == rows[0][0] + 1:
        raise AlloopError(
            f"Row {number} of {path} has {len(header)} cells, but row {rows[0][0]} has one, and neither is clearly "
            f"the header. Put a cell that contains {separator!r} in quotes, or remove the title."
        )
    if start:
        notes.append(
            f"Took row {number} for the header, and what is above it for a title: {rows[0][1][0]!r:.60}."
        )
    elif sentence:
        notes.append(f"Took row {number} for the header, though it reads like data: {listing(header):.80}.")
    if _are_numbers(header) and not _are_numbered_names(header, body):
        if not headerless:
            raise AlloopError(f"Row {number} of {path} holds numbers, not names. Add a header row.")
        header, body = [str(at) for at in range(len(header))], rows[start:]
    names = [fold(name) for name in header]
    if repeats := {n for n, cells in body if len(header) > 1 and [fold(cell) for cell in cells] == names}:
        notes.append(f"Left out rows that repeat the header: {listing(sorted(repeats), 5)}.")
        body = [row for row in body if row[0] not in repeats]
    last = [fold(cell) for cell in body[-1][1] if clean(cell)] if body else [""]
    if last == ["```"] or (
        last[0].rstrip(":") in _TOTALS and len(last) > 1 and any(c.isdigit() for c in last[1])
    ):
        notes.append(f"Left out the last row, {body[-1][0]}, which starts with {last[0]!r} and is no data.")
        body = body[:-1]
    for number, cells in body:
        if any(map(clean, cells[len(header) :])):
            raise AlloopError(
                f"Row {number} of {path} has {len(cells)} cells, but the header has {len(header)}. "
                f"Put a cell that contains {separator!r} in quotes."
            )
    if short := [number for number, cells in body if len(cells) < len(header) and any(header[len(cells) :])]:
        notes.append(
            f"{len(short):,} rows end early, such as row {short[0]}; their last cells count as blank."
        )
    columns: dict[str, list[str]] = {}
    for at, name in enumerate(header):
        values = [cells[at] if at < len(cells) else "" for _, cells in body]
        if name in columns:
            raise AlloopError(f"{path} has two columns named {name!r}. Rename one.")
        if name or any(map(clean, values)):
            columns[name or f"Unnamed: {at}"] = values
    return Table(path, columns, [number for number, _ in body], separator, notes)


def _has_known_name(cells: list[str]) -> bool:
    return any(fold(cell) in (*TEXT_NAMES, *LABEL_NAMES, "id") for cell in cells)


def _are_numbers(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)?|-?inf|nan", cell, re.I) for cell in cells)


def _are_numbered_names(header: list[str], body: list[Row]) -> bool:
    """pandas numbers its columns from 0, and classes may be numbers too."""
    if len(header) < 2 or not all(map(str.isdecimal, header)) or len(set(header)) < len(header):
        return False
    fractions = all(re.search("[.,e]", cell) for _, cells in body[:20] for cell in cells)
    return fractions or header == [str(at) for at in range(len(header))]


def _header_position(rows: list[Row]) -> int:
    """Rows above the header are titles: they fill fewer cells than it does."""
    filled = [[at for at, cell in enumerate(cells) if clean(cell)] for _, cells in rows[:200]]
    width = max(Counter(map(len, filled)).most_common(1)[0][0], min(2, max(map(len, filled[:10]))))
    for position, (_, cells) in enumerate(rows[:10]):
        if _has_known_name(cells) and all(len(above) < len(filled[position]) for above in filled[:position]):
            return position
    for position, columns in enumerate(filled[:10]):
        set_off = rows[position + 1 :] and rows[position + 1][0] > rows[position][0] + 1
        if set_off and len(filled[position + 1]) > len(columns) and columns[0] == 0:
            continue
        first = fold(rows[position][1][columns[0]])
        indexed = columns == [1] and len(rows[position][1]) == 2  # pandas leaves its index unnamed
        if (len(columns) == 1 and first in TEXT_NAMES) or indexed:
            return position
        if width > 1 and len(columns) > max(1, width / 2) and not first.startswith("# "):
            return position
    return 0


class Typed(str):
    """The text of a number or a date that remembers its value, to be written back as it came."""

    value: Any


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return as_text(value)
    cell = Typed(as_text(value))
    cell.value = value
    return cell


def as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = (
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, list | dict | bool)
        else str(value)
    )
    return (
        text if text.isascii() else text.encode(errors="replace").decode()
    )  # JSON can hold half a character


def _excel(path: Path, notes: list[str]) -> list[Row]:
    import openpyxl

    def text(cell: Any) -> str:
        padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format or "")  # 7, shown as 007
        return str(cell.value).zfill(len(cell.number_format)) if padded else _cell(cell.value)

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > 2 * MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 29} GiB")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                rows = [[text(cell) for cell in row] for row in sheet.iter_rows()]
                if sheet.sheet_state == "visible" and any(map(any, rows)):
                    sheets[sheet.title] = rows
    except Exception as error:
        raise AlloopError(f"Cannot read {path} as an Excel workbook ({cause(error)}).") from error
    if not sheets:
        return []
    title = max(sheets, key=lambda name: len(sheets[name]))
    if len(sheets) > 1:
        notes.append(f"Read the longest sheet, {title!r}. Left out the others of {listing(sheets)}.")
    width = max(map(len, sheets[title]))
    return [(number, row + [""] * (width - len(row))) for number, row in enumerate(sheets[title], 1)]


def read_json(path: Path, notes: list[str]) -> Any:
    """One JSON value, or a list of those on each line."""
    text, decoder, values, at = read_text(path, notes), json.JSONDecoder(), [], 0
    try:
        while start := re.compile(r"\S").search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise AlloopError(f"{path} is not valid JSON: {error}.") from None
    return (
        values[0]
        if len(values) == 1 and (path.suffix.lower() == ".json" or isinstance(values[0], list))
        else values
    )


def _records(value: Any, path: Path) -> list[Any]:
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        nested = [item for item in lists if item and isinstance(item[0], dict)]
        if len(nested) == 1:  # {"data": [...]}
            return nested[0]
        inner = [key for item in value.values() if isinstance(item, dict) for key in item]
        if all(isinstance(item, dict) for item in value.values()) and not all(map(str.isdecimal, inner)):
            if _has_known_name(list(value)) and not _has_known_name(inner):  # columns, each by id
                return [
                    {"id": id, **{name: item.get(id) for name, item in value.items()}}
                    for id in dict.fromkeys(inner)
                ]
            return [{"id": id, **record} for id, record in value.items()]
        columns = [list(item.values()) if isinstance(item, dict) else item for item in value.values()]
        same_keys = len({tuple(item) for item in value.values() if isinstance(item, dict)}) <= 1
        if (
            all(isinstance(column, list) for column in columns)
            and len(set(map(len, columns))) == 1
            and same_keys
        ):
            return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if not isinstance(value, list):
        raise AlloopError(f'{path} must hold a list of records, such as [{{"text": "..."}}].')
    return [{"text": item} if isinstance(item, str) else item for item in value]


def _parquet(path: Path) -> list[Any]:
    from pyarrow import parquet

    try:
        return parquet.read_table(path).to_pylist()
    except Exception as error:
        raise AlloopError(f"Cannot read {path} as Parquet ({cause(error)}).") from error


def _from_records(path: Path, records: Iterable[Any], notes: list[str]) -> Table:
    rows, names = [], dict[str, str]()
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise AlloopError(f"Row {number} of {path} is not a record of named values.")
        rows.append(
            {names.setdefault(fold(key), as_text(clean(key))): _cell(value) for key, value in record.items()}
        )
        if len(rows[-1]) < len(record):
            raise AlloopError(f"Row {number} of {path} has names that differ only in spaces or letter case.")
    columns = {name: [row.get(name, "") for row in rows] for name in names.values()}
    return _checked(Table(path, columns, list(range(1, len(rows) + 1)) if columns else [], "", notes))
