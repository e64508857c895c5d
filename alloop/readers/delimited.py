"""CSV and TSV as people really save them: any common separator, and untidy quotes."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from alloop.errors import DataError
from alloop.readers.cells import MAX_CELL
from alloop.readers.wide import wide_lines

Row = tuple[int, Sequence[str]]  # its number as a spreadsheet shows it, and its cells
_STATED_SEPARATOR = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n')  # Excel's way to name it
_SAMPLE_CHARACTERS = 2**19
_SAMPLE_ROWS = 200


def split_rows(
    text: str, path: Path, separator: str | None = None, exact: bool = False
) -> tuple[list[Row], str]:
    """The rows of a file's text, and the separator: the given one, the file's stated one, or a guess.

    With `exact`, a cell keeps the spaces that it begins with, unless the header has one after a separator too.
    """
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    stated = _STATED_SEPARATOR.match(text)
    if stated:
        separator = separator or stated[1]
        text = text[stated.end() :]
    separator = separator or _guess_separator(text, path)

    if wide := wide_lines(text, separator):
        return list(enumerate(wide, 1)), separator
    skips_spaces = not exact or f"{separator} " in text[: text.find("\n")]
    rows, problem = _parse(text, separator, skips_spaces)
    if problem:
        rows, problem = _parse(_without_spaces_after_quotes(text, separator), separator, skips_spaces)
    if not problem:
        return rows, separator
    if "field limit" in problem:
        raise DataError(
            f"Row {len(rows) + 1} of {path} has a cell of over {MAX_CELL:,} characters, or an unclosed quote."
        )
    if separator == "\t":  # tab-separated files often leave quotes as they are
        lines = [line.split("\t") for line in text.split("\n")]
        if len({len(cells) for cells in lines if any(cells)}) == 1:
            return list(enumerate(lines, 1)), separator
    raise DataError(
        f"Row {len(rows) + 1} of {path} has a quote that is never closed, or text after a closing quote. "
        'Inside a quoted cell, write a quote as "".'
    )


def _reader(text: str, separator: str, strict: bool, skips_spaces: bool = True) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=skips_spaces, strict=strict)


def _parse(text: str, separator: str, skips_spaces: bool) -> tuple[list[Row], str | None]:
    """The rows up to the first problem, and that problem."""
    rows: list[Row] = []
    try:
        rows.extend(enumerate(_reader(text, separator, strict=True, skips_spaces=skips_spaces), 1))
    except csv.Error as error:
        return rows, str(error)
    return rows, None


def _without_spaces_after_quotes(text: str, separator: str) -> str:
    """Spaces between a closing quote and the separator are harmless, but strict parsing refuses them."""
    escaped = re.escape(separator)
    return re.sub(rf'(^|{escaped}) *("(?:[^"]|"")*+") +(?={escaped}|$)', r"\1\2", text, flags=re.M)


def _guess_separator(text: str, path: Path) -> str:
    """Unlike general sniffers, this leaves a single column of prose whole, whatever marks it holds."""
    candidates = ",\t;|"  # the first wins a tie
    if path.suffix.lower() in (".tsv", ".tab"):
        candidates = "\t;,|"
    sample = text[:_SAMPLE_CHARACTERS]
    if not any(separator in sample for separator in candidates[1:]):
        return candidates[0]
    return max(candidates, key=lambda separator: _regularity(sample, separator))


def _regularity(sample: str, separator: str) -> float:
    """How well a separator cuts the first rows into equally many cells."""
    if separator not in sample:
        return 0
    rows = itertools.islice(_reader(sample, separator, strict=False), _SAMPLE_ROWS)
    try:
        widths = [len(row) for row in rows if any(row)]
    except csv.Error:
        return 0
    tally = Counter(width for width in widths if width > 1)
    if not tally:
        return 0
    usual_width, count = tally.most_common(1)[0]
    share = count / len(widths)
    # The header has to split too, though rows may lack their last, blank cells.
    if share <= 0.5 and widths[0] != max(widths):
        return 0
    if widths[0] == usual_width:
        return share + 1
    return share
