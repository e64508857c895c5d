"""Finds the header among rows of cells, and the rows that are data."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from alloop.errors import DataError, counted, listing
from alloop.readers.cells import TEXT_NAMES, Table, has_known_name
from alloop.readers.delimited import Row
from alloop.readers.first_row import NUMBER, Verdict, judge
from alloop.readers.grid import Grid, GridTable, as_grid
from alloop.readers.layout import Layout
from alloop.text import clean, fold

_TOTALS = ("total", "totals", "grand total", "sum")
_SUMMARIES = ("average", "avg", "mean", "median", "count", "subtotal", "summe", "gesamt")
_HEADER_WITHIN = 10  # rows
_SAMPLE_CELLS = 20_000
_IF_DATA = "If it is, pass header=False (--header 0)"


def from_rows(
    path: Path, rows: list[Row], separator: str, notes: list[str], layout: Layout, headerless: bool
) -> Table:
    """With `headerless`, a first row of numbers is data, and the columns are numbered from 0."""
    rows = [(number, cells) for number, cells in rows if any(map(clean, cells))]
    if not rows:
        raise DataError(f"{path} is empty.")
    if layout.header is None:
        start, has_header = _guess_header(path, rows, separator, notes, layout, headerless)
    else:
        start = _named_position(path, rows, layout.header)
        has_header = bool(layout.header)

    body = rows[start:]
    said = "no header"
    if has_header:
        number, cells = body.pop(0)
        header = [clean(cell) for cell in cells]
        body = _without_repeated_headers(body, header, notes)
        if number:
            said = f"row {number} as the header"
    elif headerless:
        header = _numbered_names(len(body[0][1]))
    else:
        header = _made_up_names(body)
    body = _without_footer(body, notes)
    _check_widths(path, body, header, separator, notes)
    grid = as_grid([cells for _, cells in body], len(header))
    numbers = [number for number, _ in body]
    table = GridTable(path, grid, _positions(path, header, grid), numbers, separator, notes)
    table.layout = {"header": said}
    return table


def _named_position(path: Path, rows: list[Row], header: int) -> int:
    if header is True or not header:
        return 0
    for position, (number, _) in enumerate(rows):
        if number == header:
            return position
    raise DataError(f"Row {header} of {path} is empty, so it cannot be the header. Rows count from 1.")


def _guess_header(
    path: Path, rows: list[Row], separator: str, notes: list[str], layout: Layout, headerless: bool
) -> tuple[int, bool]:
    """Where the table starts, and whether that row is its header."""
    start = _header_position(rows)
    number, cells = rows[start]
    first = [clean(cell) for cell in cells]
    body = rows[start + 1 :]
    if start:
        _note_title(path, rows, start, separator, notes)
    if _are_numbered_names(first, body):
        return start, True
    # A program that names a column by a cell of this row, or by a made-up name, has settled the matter.
    is_named = layout.count_wanted(first) > 0
    if not is_named and layout.count_wanted(_made_up_names(rows[start:])):
        return start, False
    if all(map(NUMBER.fullmatch, first)):
        if headerless:
            return start, False
        raise DataError(
            f"Row {number} of {path} holds numbers, not names. Add a header row, or pass header=False "
            f"(--header 0). If those are the names, pass header={number} (--header {number})."
        )

    verdict = judge(first, body)
    shown = f"{listing(first):.80}"
    if verdict is Verdict.DATA and not is_named:
        notes.append(
            f"Found no header: row {number} reads like the rows below it ({shown}). The columns are called "
            f"column1, column2 and so on. If it is the header, pass header={number} (--header {number})."
        )
        return start, False
    if verdict is Verdict.DATA or (verdict is Verdict.DOUBTFUL and not is_named):
        notes.append(f"Took row {number} for the header, though it reads like data: {shown}. {_IF_DATA}.")
    return start, True


def _header_position(rows: list[Row]) -> int:
    """Rows above the header are titles: they fill fewer cells than it does."""
    if has_known_name(rows[0][1]):
        return 0
    widest = max(len(cells) for _, cells in rows[:_HEADER_WITHIN])
    sample = rows[: min(200, max(2 * _HEADER_WITHIN, _SAMPLE_CELLS // widest))]
    filled = [[column for column, cell in enumerate(cells) if cell.strip()] for _, cells in sample]
    counts = [len(columns) for columns in filled]
    candidates = range(min(len(rows), _HEADER_WITHIN))
    for position in candidates:
        _, cells = rows[position]
        if all(above < counts[position] for above in counts[:position]) and has_known_name(cells):
            return position

    width = Counter(counts).most_common(1)[0][0]
    if max(counts[:_HEADER_WITHIN]) > 1:
        width = max(width, 2)
    for position in candidates:
        _, cells = rows[position]
        columns = filled[position]
        if _has_gap_below(rows, position) and counts[position + 1] > len(columns) and columns[0] == 0:
            continue
        first_cell = fold(cells[columns[0]])
        if len(columns) == 1 and first_cell in TEXT_NAMES:
            return position
        if columns == [1] and len(cells) == 2:  # pandas leaves its index unnamed
            return position
        if width > 1 and len(columns) > width / 2 and not first_cell.startswith("# "):
            return position
    return 0


def _has_gap_below(rows: list[Row], position: int) -> bool:
    """Whether blank rows lie between this row and the next."""
    if position + 1 == len(rows):
        return False
    return rows[position + 1][0] > rows[position][0] + 1


def _note_title(path: Path, rows: list[Row], start: int, separator: str, notes: list[str]) -> None:
    number, cells = rows[start]
    title_number, title = rows[0]
    reads_like_data = not has_known_name(cells) and any(len(cell.split()) > 3 for cell in cells)
    if reads_like_data and len(title) == 1 and not _has_gap_below(rows, 0):
        raise DataError(
            f"Row {number} of {path} has {len(cells)} cells, but row {title_number} has one, and neither is "
            f"clearly the header. Put a cell that contains {separator!r} in quotes, or name the header's row "
            "(--header) or the separator (--separator)."
        )
    notes.append(
        f"Took what is above row {number} for a title: {next(filter(clean, title))!r:.60}. "
        "Name the header's row (--header) to confirm or change that."
    )


def _made_up_names(body: list[Row]) -> list[str]:
    """As many as most rows have cells, so that a row with a separator too many is still noticed."""
    width = Counter(len(cells) for _, cells in body[:200]).most_common(1)[0][0]
    return [f"column{number}" for number in range(1, max(width, len(body[0][1])) + 1)]


def _numbered_names(count: int) -> list[str]:
    return [str(column) for column in range(count)]


def _are_numbered_names(header: list[str], body: list[Row]) -> bool:
    """pandas numbers its columns from 0, and classes may be numbers too."""
    if len(header) < 2 or not all(map(str.isdecimal, header)) or len(set(header)) < len(header):
        return False
    above_fractions = all(re.search("[.,e]", cell) for _, cells in body[:20] for cell in cells)
    return above_fractions or header == _numbered_names(len(header))


def _without_repeated_headers(body: list[Row], header: list[str], notes: list[str]) -> list[Row]:
    if len(header) < 2:
        return body

    def is_header(cells: Sequence[str]) -> bool:
        if len(cells) != len(header):
            return False
        return all(fold(cell) == fold(name) for cell, name in zip(cells, header, strict=True))

    repeats = {number for number, cells in body if is_header(cells)}
    if not repeats:
        return body
    notes.append(f"Left out rows that repeat the header: {listing(sorted(repeats), 5)}.")
    return [(number, cells) for number, cells in body if number not in repeats]


def _without_footer(body: list[Row], notes: list[str]) -> list[Row]:
    """A last row of totals is no data, nor is the end of a Markdown code block."""
    if not body:
        return body
    number, cells = body[-1]
    first, *rest = map(fold, itertools.islice(filter(clean, cells), 2))
    if rest:
        is_footer = first.rstrip(":") in _TOTALS and any(map(str.isdigit, rest[0]))
    else:
        is_footer = first == "```"
    if not is_footer:
        if rest and first.rstrip(":") in _SUMMARIES and NUMBER.fullmatch(rest[0]):
            notes.append(
                f"Kept the last row, {number}, which starts with {first!r}. If it is no data, delete it."
            )
        return body
    notes.append(f"Left out the last row, {number}, which starts with {first!r} and is no data.")
    return body[:-1]


def _check_widths(path: Path, body: list[Row], header: list[str], separator: str, notes: list[str]) -> None:
    for number, cells in body:
        if any(map(clean, cells[len(header) :])):
            raise DataError(
                f"Row {number} of {path} has {len(cells)} cells, but the header has {len(header)}. "
                f"Put a cell that contains {separator!r} in quotes, or name the separator (--separator)."
            )
    short = [number for number, cells in body if any(header[len(cells) :])]
    if short:
        notes.append(
            f"{counted(len(short), 'row ends', 'rows end')} early, such as row {short[0]}; the missing cells "
            "count as blank."
        )


def _positions(path: Path, header: list[str], grid: Grid) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, name in enumerate(header):
        if name in positions:
            raise DataError(
                f"{path} has two columns named {name!r}. Rename one. If it has no header, pass header=False "
                "(--header 0)."
            )
        if name:
            positions[name] = position
        elif any(map(clean, grid.column(position))):
            positions[f"Unnamed: {position}"] = position
    return positions
