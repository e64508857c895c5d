"""Reads any table file into cells of text, exactly as typed. Nothing here guesses a type."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from alloop.errors import DataError
from alloop.readers import conll, excel, fasttext, prodigy, ris
from alloop.readers.cells import MAX_BYTES, Table, has_known_name
from alloop.readers.decoding import PACKED, decode, format_suffix, note_doubt
from alloop.readers.delimited import split_rows
from alloop.readers.headers import from_rows
from alloop.readers.layout import OPTIONS, Layout
from alloop.readers.marked_texts import conll_table
from alloop.readers.parquet import ParquetTable
from alloop.readers.records import read_records
from alloop.readers.references import ReferenceTable
from alloop.readers.stray_quotes import note_swallowed

_LINES = (".txt", ".train", ".valid", ".test")
_JSON = (".json", ".jsonl", ".ndjson")
_TEXT = (".csv", ".tsv", ".tab", *_LINES, *_JSON, *conll.SUFFIXES, ris.SUFFIX)
SUFFIXES = (*_TEXT, *excel.SUFFIXES, ".parquet")
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SAMPLE_CHARACTERS = 2**16


def is_table(path: Path) -> bool:
    """Whether a file's name is that of a table. One that is text may be compressed."""
    if path.suffix.lower() in PACKED:
        return format_suffix(path) in _TEXT
    return path.suffix.lower() in SUFFIXES


def sheet_names(path: Path) -> list[str]:
    """Those that are visible and not empty. A file that is no workbook has none."""
    if path.suffix.lower() not in excel.SUFFIXES:
        return []
    return excel.titles(path)


def read_table(
    path: Path,
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    separator: str | None = None,
    wanted: Sequence[str] = (),
    headerless: bool = False,
    for_spans: bool = False,
) -> Table:
    """The table in a file, whose suffix is its format. The other arguments are those of `Layout`.

    With `headerless`, a first row of numbers is data, and the columns are then numbered from 0.
    """
    layout = Layout(encoding, sheet, header, separator, wanted, for_spans)
    try:
        table = _read(path, layout, headerless)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    prodigy.drop_rejected(table)
    return table


def _read(path: Path, layout: Layout, headerless: bool) -> Table:
    suffix = format_suffix(path)
    if suffix == ".parquet":
        return _noting_unused(ParquetTable(path), layout, ())
    if path.stat().st_size > MAX_BYTES:
        raise DataError(
            f"{path} is over the limit of {MAX_BYTES >> 30} GiB. Split it, or save it as Parquet."
        )
    if suffix in _JSON:
        return _noting_unused(read_records(path, [], layout.encoding), layout, ("encoding",))
    if suffix == ris.SUFFIX:
        return _noting_unused(ReferenceTable(path, layout.encoding), layout, ("encoding",))
    if suffix in conll.SUFFIXES or (layout.for_spans and suffix in (*_LINES, ".tsv")):
        decoded = decode(path, layout.encoding)
        if suffix in conll.SUFFIXES or conll.looks_like(decoded.text):
            return _noting_unused(conll_table(path, decoded), layout, ("encoding",))
    if suffix in excel.SUFFIXES:
        notes: list[str] = []
        sheet = excel.read_sheet(path, layout, notes)
        table = from_rows(path, sheet.rows, "", notes, layout, headerless)
        excel.note_blank_cells(sheet, table.numbers[0], notes)
        table.layout = {"sheet": f"the sheet {sheet.title!r}", **table.layout}
        return _noting_unused(table, layout, ("sheet", "header"))
    return _noting_unused(_read_lines(path, layout, headerless), layout, ("encoding", "header", "separator"))


def _noting_unused(table: Table, layout: Layout, used: Sequence[str]) -> Table:
    for option in OPTIONS:
        value = getattr(layout, option)
        if value is not None and option not in used:
            table.notes.append(
                f"The {option} {value!r} is not used for {table.path.name}, whose format needs none."
            )
    return table


def _read_lines(path: Path, layout: Layout, headerless: bool) -> Table:
    notes: list[str] = []
    decoded = decode(path, layout.encoding, finds_quoted_returns=layout.for_spans)
    note_doubt(decoded, notes)
    text = decoded.text
    encoding = decoded.encoding
    lost_returns = decoded.had_quoted_returns
    del decoded
    is_lines = format_suffix(path) in _LINES
    may_be_fasttext = layout.separator is None and not layout.header and is_lines

    separator = ""
    if may_be_fasttext and not _has_header(text) and fasttext.is_fasttext(text):
        rows = fasttext.split_labels(text)
        cut = "fastText's __label__ marks as labels"
    elif layout.separator == "" or (layout.separator is None and is_lines and not _is_delimited(text)):
        rows = [(number, [line]) for number, line in enumerate(text.split("\n"), 1)]
        if is_lines and not layout.header:
            rows.insert(0, (0, ["text"]))
        cut = "one text a line"
    else:
        rows, separator = split_rows(text, path, layout.separator, exact=layout.for_spans)
        if '"' in text and text.count("\n", 0, -1) >= len(rows):
            note_swallowed(path, rows, separator, notes)
        cut = f"{_SEPARATOR_NAMES.get(separator, repr(separator))} between cells"
    del text  # it may be a gigabyte

    if rows and rows[0][0] == 0:  # a header of our own
        layout = replace(layout, header=True)
    table = from_rows(path, rows, separator, notes, layout, headerless)
    table.lost_returns = lost_returns
    table.layout = {"encoding": f"the encoding {encoding}", "separator": cut, **table.layout}
    return table


def _has_header(text: str) -> bool:
    first_line = text[:_SAMPLE_CHARACTERS].lstrip("\n").partition("\n")[0]
    return has_known_name(cell.strip('"') for cell in re.split("[,;|\t]", first_line))


def _is_delimited(text: str) -> bool:
    """A tab in a few of its lines does not make prose a table."""
    lines = [line for line in text[:_SAMPLE_CHARACTERS].split("\n") if line]
    with_tabs = ["\t" in line for line in lines]
    return _has_header(text) or any(with_tabs[:1]) or sum(with_tabs) > len(lines) / 2
