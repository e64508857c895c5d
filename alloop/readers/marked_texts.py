"""A table of texts whose labels mark places in them. Unlike others, these texts are not trimmed or normalised."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alloop.data.hugging_face import LABEL_NAMES
from alloop.data.inputs import TextInputs
from alloop.data.leaks import is_result
from alloop.errors import DataError, SettingsError, listing
from alloop.readers import conll, own_results, sheets, tagged_tokens
from alloop.readers.cells import TEXT_NAMES, Table, as_cell
from alloop.readers.column_inputs import filled_rows
from alloop.readers.column_kinds import Columns, guess_inputs, named_inputs
from alloop.readers.decoding import Decoded, note_doubt
from alloop.readers.id_column import guess_id_column, read_ids
from alloop.readers.reading import Reading
from alloop.tasks.base import Label, Task
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import TASKS, task_kind
from alloop.text import fold

_OWN_NAMES = ("spans", "entities", "ents")  # of a column that holds nothing else
_USUAL_NAMES = (*_OWN_NAMES, "label", "labels")
_ANNOTATION_ID = "annotation_id"  # in Label Studio's CSV and JSON_MIN


def conll_table(path: Path, decoded: Decoded) -> Table:
    notes: list[str] = []
    note_doubt(decoded, notes)
    sentences = list(conll.parse(decoded.text, path))
    if not sentences:
        raise DataError(f"{path} has no rows of data.")
    numbers, texts, labels = zip(*sentences, strict=True)
    table = Table(path, {"text": list(texts), "spans": list(map(as_cell, labels))}, numbers, "", notes)
    table.layout = {"encoding": f"the encoding {decoded.encoding}"}
    return table


def marking_task(table: Table, label: Any, task: str | None) -> type[Task] | None:
    """The task, if it is one that marks texts: as it is named, or as the only column that could hold labels says."""
    kinds = [kind for kind in TASKS.values() if kind.input_kind == "text"]
    if task:
        return next((kind for kind in kinds if kind is task_kind(task)), None)
    if table.path.suffix.lower() in conll.SUFFIXES:
        return kinds[0]
    if tagged_tokens.are_labels(table, label):
        return kinds[0]
    names = [label] if isinstance(label, str) else []
    if label is None:
        names = [name for name in table.columns if fold(name) in LABEL_NAMES] or [
            *_USUAL_NAMES,
            own_results.LABEL,
        ]
    return next((kind for kind in kinds for name in names if _holds_labels(table, name, kind)), None)


def _holds_labels(table: Table, name: str, kind: type[Task]) -> bool:
    if not table.find(name) or table.column(name) in table.plain or table.stored_kind(name):
        return False
    return kind.suits_cells(table.cells(name), None)


def from_marked_table(
    table: Table,
    kind: type[Task],
    classes: Sequence[ClassName] | None,
    label: Any = None,
    id: str | None = None,
    inputs: Columns | None = None,
    **others: Any,
) -> Reading:
    """The arguments are those of `from_table`."""
    if others.get("guesses"):
        raise SettingsError(f"guesses need one class a row, so they do not apply to {kind.name}.")
    if not isinstance(label, str | None):
        raise SettingsError(f"The labels of {kind.name} are in one column. Name only that as label.")
    tags = tagged_tokens.tag_column(table)
    if tags is not None and _reads_tags(table, kind, label, tags):
        table = tagged_tokens.with_spans(table, tags)
        label = "spans"
    holds_answers = own_results.is_wanted(table, label)
    if label is None or holds_answers:
        label = _label_column(table, kind)
    cells = table.cells(label) if label else [""] * len(table)
    if holds_answers:
        cells = own_results.answers(table, label)
    elif label and table.find(_ANNOTATION_ID):  # an annotation without spans is a blank there
        annotations = table.cells(_ANNOTATION_ID)
        blanks = ["[]" if annotation else "" for annotation in annotations]
        cells = [cell or blank for cell, blank in zip(cells, blanks, strict=True)]
    if id is None:
        id = guess_id_column(table, [label])
    column = _text_column(table, inputs, label, id)
    rows = filled_rows(table, column)
    texts = table.exact_cells(column)
    if table.separator and _is_own(table):
        texts = list(map(sheets.unguarded, texts))
    if table.lost_returns and any("\n" in text for text in texts):
        table.notes.append(
            "Line breaks within texts were read as one character each, though the file has some of two. "
            "For offsets into the texts exactly as they are, save the data as JSON Lines."
        )

    labels = _labels(table, kind.from_cells(cells, classes), rows, cells, texts)
    found = own_results.LABEL if holds_answers else label or None
    options = {"label": found, "id": id, "inputs": {column: "text"}, "task": kind.name}
    pool = TextInputs([texts[row] for row in rows])
    ids = read_ids(table, id, rows)
    return Reading(pool, labels, ids, table=table, table_rows=rows, options=options, notes=table.notes)


def _reads_tags(table: Table, kind: type[Task], label: str | None, tags: str) -> bool:
    """Spans that the table has go first. A run that was read from tags remembers its column as "spans"."""
    if label is not None:
        return label in (tags, "spans")
    return not any(_holds_labels(table, name, kind) for name in _USUAL_NAMES)


def _label_column(table: Table, kind: type[Task]) -> str:
    """One whose cells are such labels, or else one with a usual name that holds none yet. "" if there is none."""
    found = [name for name in table.columns if not is_result(name) and _holds_labels(table, name, kind)]
    found = [name for name in found if fold(name) in _USUAL_NAMES] or [
        name for name in found if name != "tokens"
    ]
    if len(found) > 1:
        raise DataError(
            f"Each of {listing(found)} in {table.path} could hold the labels. Name one as label (--label)."
        )
    empty = [name for name in _USUAL_NAMES if table.find(name) and set(table.cells(name)) <= {"", "[]"}]
    # Their faults are to be named by row, rather than every label passed over.
    faulty = [name for name in _USUAL_NAMES if table.find(name) and _means_spans(table, name)]
    return next(iter(found + faulty + empty), "")


def _means_spans(table: Table, name: str) -> bool:
    cells = [cell for cell in table.cells(name) if cell not in ("", "[]")]
    if name in _OWN_NAMES:
        return bool(cells)
    return any(cell.startswith(("[[", "[{", "[(")) for cell in cells)


def _text_column(table: Table, inputs: Columns | None, label: str, id: str) -> str:
    if inputs is not None:
        names = list(named_inputs(table, inputs, [label]))
    else:
        names = [
            name for name in (*table.columns, *table.fields) if fold(name).removeprefix("data.") in TEXT_NAMES
        ]
        names = names or [
            name for name, kind in guess_inputs(table, [label] if label else [], id).items() if kind == "text"
        ]
    if len(names) != 1:
        raise DataError(
            f"Spans are in one column of text, but {table.path} has {listing(names) or 'none that looks so'}. "
            "Name it as inputs (--inputs)."
        )
    return names[0]


def _labels(
    table: Table, task: Task, rows: Sequence[int], cells: list[str], texts: list[str]
) -> list[Label | None]:
    labels: dict[int, Label] = {}
    for row in rows:
        if cells[row]:
            try:
                label = task.parse_cell(cells[row])
                _refuse_doubtful_line_breaks(table, texts[row], label)
                labels[row] = task.check(task.placed(label, texts[row]))
            except DataError as error:
                raise DataError(f"{table.where(row)}: {error}") from None
    labelled = list(labels)
    doubt = task.doubt_of_labels(list(labels.values()), lambda place: texts[labelled[place]])
    if doubt is not None:
        table.notes.append(doubt)
    return [labels.get(row) for row in rows]


def _refuse_doubtful_line_breaks(table: Table, text: str, spans: Any) -> None:
    if table.lost_returns and any("\n" in text[: span["end"]] for span in spans):
        raise DataError(
            "A span follows a line break, which in this file may count as one character or as two. "
            "Save the data as JSON Lines."
        )


def _is_own(table: Table) -> bool:
    """Whether alloop wrote it."""
    return bool(table.find("sample_key")) or any(map(is_result, table.columns))
