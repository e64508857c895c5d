"""Tables that alloop wrote, read as new data: their answers are labels, and the rest is no input."""

from alloop.errors import DataError, counted, listing
from alloop.readers.cells import RESULT_COLUMNS, Table
from alloop.text import fold

LABEL, SOURCE, CONFIDENCE, NOTE, KEY = RESULT_COLUMNS
ANSWERED = "label"
PREDICTED = "prediction"
# The columns by which a file is known, and those in it that are results.
_OTHER_FILES = {
    ("sample_key",): ("sample_key", "suggestion", "round"),
    ("sample_key", "annotator", "current"): ("annotator", "source", "time", "current"),
    ("rank", "id", "prediction", "score"): ("rank", "prediction", "score", "fault"),
}


def is_wanted(table: Table, label: str | None) -> bool:
    """Whether the labels are to be the answers in a completed table."""
    if not table.find(LABEL) or not table.find(SOURCE):
        return False
    if label is not None:
        return fold(label) == LABEL
    return ANSWERED in map(fold, set(table.cells(SOURCE)))


def answers(table: Table, own_column: str, column: str = LABEL) -> list[str]:
    """The cells that are answers. Other rows keep what the user's own column of labels holds, if any."""
    cells = [""] * len(table)
    if own_column:
        cells = list(table.cells(own_column))
    count = 0
    replaced = 0
    for row, (cell, source) in enumerate(zip(table.cells(column), table.cells(SOURCE), strict=True)):
        if cell and fold(source) == ANSWERED:
            count += 1
            replaced += fold(cells[row]) not in ("", fold(cell))
            cells[row] = cell
    note = (
        f"{table.path.name} was written by alloop. Took its {counted(count, 'earlier answer')} for labels, and none of "
        f"its predictions: a row counts if its {SOURCE!r} is {ANSWERED!r}."
    )
    if replaced:
        note += f" In {counted(replaced, 'row')} the answer goes before another label in {own_column!r}."
    note += " Name another column with label= (--label)."
    if note not in table.notes:
        table.notes.append(note)
    return cells


def answers_by_output(table: Table) -> dict[str, list[str]]:
    """The same by the name of each output. Empty unless a label is several numbers."""
    names = [name.removeprefix(f"{LABEL}_") for name in table.columns if name.startswith(f"{LABEL}_")]
    if len(names) < 2:
        return {}
    return {name: answers(table, table.find(name) or "", f"{LABEL}_{name}") for name in names}


def column_of(table: Table, output: str) -> str:
    """The user's own column for an output, or else the one that alloop wrote."""
    return table.find(output) or table.column(f"{LABEL}_{output}")


def without_results(table: Table, kinds: dict[str, str]) -> dict[str, str]:
    """Guessed input columns, without the results in a query, a list of labels or a ranking."""
    results: list[str] = []
    for signs, names in _OTHER_FILES.items():
        if all(name in table.columns for name in signs):
            results += [name for name in names if name in kinds]
    if not results:
        return kinds
    if len(results) == len(kinds):
        raise DataError(
            f"{table.path} holds alloop's results {listing(results)} and no inputs. Read the data that they "
            "came from, or name the columns with inputs= (--inputs)."
        )
    table.notes.append(
        f"Left alloop's own results {listing(results)} out of the inputs. Change that with inputs= (--inputs)."
    )
    return {name: kind for name, kind in kinds.items() if name not in results}
