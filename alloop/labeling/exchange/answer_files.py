"""Reads the answers in a filled-in spreadsheet or in an export from Label Studio. Needs no run."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from alloop.errors import DataError, SettingsError, cause, listing
from alloop.labeling.exchange import label_studio
from alloop.labeling.exchange.label_studio import Answer
from alloop.readers import conll, own_results
from alloop.readers.cells import MAX_BYTES, Table
from alloop.readers.records import read_json
from alloop.readers.sheets import unguarded
from alloop.readers.tables import read_table, sheet_names
from alloop.reports.label_files import VOTE_COLUMNS
from alloop.tasks.base import Task, Trait
from alloop.text import as_text, fold

SKIP = "(skip)"
SUGGESTION = "suggestion"
HANDED_TO = "alloop_annotator"
_ANNOTATION_ID = "annotation_id"
_CANCELLED = "was_cancelled"
# These mean something in a file of answers, so an input's field must not be called so there.
RESERVED_COLUMNS = ("sample_id", "sample_key", "label", HANDED_TO, _ANNOTATION_ID)


class Entry(NamedTuple):
    """One row or annotation, as text."""

    where: str  # for messages
    id: str
    whole_key: str  # in a file of labels it has three parts; see store.keys
    answer: Answer
    cells: Mapping[str, str] = MappingProxyType({})  # a spreadsheet's whole row
    handed_to: str = ""  # the annotator for whom it was exported
    user: str = ""  # of Label Studio

    @property
    def key(self) -> str:
        return self._key_part(0)

    @property
    def answer_mark(self) -> str:
        return self._key_part(1)

    @property
    def cell_mark(self) -> str:
        return self._key_part(2)

    def _key_part(self, place: int) -> str:
        return f"{self.whole_key.lower()}--".split("-")[place]


@dataclass
class AnswerFile:
    entries: list[Entry]
    notes: list[str]  # what was guessed in reading it
    columns: tuple[str, ...] = ()
    has_other_sheets: bool = False
    omits_skips: bool = False  # as Label Studio's flat exports do
    completed: Table | None = None  # in place of entries: every row, with its label or prediction

    @property
    def has_answers(self) -> bool:
        return self.completed is not None or any(entry.answer != "" for entry in self.entries)


def read_answers(path: Path, task: Task, **options: Any) -> AnswerFile:
    """`options` are `encoding`, `sheet`, `header` and `separator`, as for a table."""
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    if path.suffix.lower() in conll.SUFFIXES:
        raise DataError(
            f"CoNLL has no place for ids, so the texts of {path} cannot be told to be this run's. Answer a query in "
            ".jsonl or .json, or give the file to `alloop label` as data."
        )
    found = _read(path, task, {name: value for name, value in options.items() if value is not None})
    if Trait.CLASS_SET not in task.traits:
        found.entries = [single for entry in found.entries for single in _one_class_each(entry)]
    return found


def has_comments(path: Path) -> bool:
    """Whether a workbook has comments on its cells, which are a part of their own in its archive."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any("comment" in name.lower() for name in archive.namelist())


def _read(path: Path, task: Task, options: dict[str, Any]) -> AnswerFile:
    if path.suffix.lower() == ".json" and path.stat().st_size <= MAX_BYTES:
        notes: list[str] = []
        content = read_json(path, notes, options.get("encoding"))
        if label_studio.is_export(content):
            unused = sorted(options.keys() - {"encoding"})
            if unused:
                raise SettingsError(f"--{unused[0]} does not apply to Label Studio's JSON. Leave it out.")
            entries = []
            for number, exported in enumerate(content, 1):
                entries += _annotation_entries(f"Task {number}", exported, task)
            return AnswerFile(entries, notes)
    names = sheet_names(path)
    if len(names) > 1 and "sheet" not in options:
        return _sheet_with_answers(path, task, names, options)
    return _from_table(read_table(path, **options), task)


def _sheet_with_answers(path: Path, task: Task, names: list[str], options: dict[str, Any]) -> AnswerFile:
    sheets = {}
    problems = []
    for name in names:
        try:
            sheets[name] = _from_table(read_table(path, sheet=name, **options), task)
        except DataError as error:  # such as a sheet of notes
            problems.append(f"Sheet {name!r} was not read: {error}")
    if not sheets:
        raise DataError(
            f"No sheet of {path} has the columns sample_id and label, or alloop_label. {' '.join(problems)}"
        )
    answered = [name for name, sheet in sheets.items() if sheet.has_answers]
    if len(answered) > 1:
        raise DataError(
            f"The sheets {listing(answered)} of {path} all have answers. Import each that you mean with --sheet."
        )
    name = (answered or list(sheets))[0]
    chosen = sheets[name]
    chosen.has_other_sheets = True
    chosen.notes += [f"Read the sheet {name!r}, of {listing(names)}. --sheet names another.", *problems]
    return chosen


def _from_table(table: Table, task: Task) -> AnswerFile:
    _refuse_retitled(table)
    if _is_completed(table, task):
        return AnswerFile([], table.notes, tuple(table.columns), completed=table)
    if _is_list_of_votes(table):
        raise DataError(
            f"{table.path} lists every vote, and is not read back. Make corrections in the completed table, or in "
            "a file from `alloop export --labels`."
        )
    entries = _row_entries(table, task)
    is_flat_export = table.find(_ANNOTATION_ID) is not None
    return AnswerFile(entries, table.notes, tuple(table.columns), omits_skips=is_flat_export)


def _is_completed(table: Table, task: Task) -> bool:
    """A query stays one where `alloop predict` has put its predictions beside it."""
    if table.find(own_results.KEY):
        return True
    is_query = table.find("sample_id") and all(map(table.find, task.columns("label")))
    signs = [*task.columns(own_results.LABEL), own_results.LABEL, own_results.SOURCE, own_results.CONFIDENCE]
    return not is_query and any(map(table.find, signs))


def _refuse_retitled(table: Table) -> None:
    for name in table.columns:
        usual = fold(name).replace(" ", "_").replace("-", "_")
        if usual in (own_results.LABEL, own_results.KEY) and not table.find(usual):
            raise DataError(f"The column {name!r} of {table.path} was renamed. Call it {usual} again.")


def _is_list_of_votes(table: Table) -> bool:
    return list(table.columns)[: len(VOTE_COLUMNS)] == list(VOTE_COLUMNS)


def _annotation_entries(where: str, exported: Any, task: Task) -> list[Entry]:
    try:
        id = as_text(exported["data"]["sample_id"])
        key = as_text(exported["data"].get("sample_key"))
        handed_to = as_text(exported["data"].get(HANDED_TO))
        answers = label_studio.task_answers(exported, task)
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{where} is not a Label Studio task that alloop exported ({cause(error)})."
        ) from None
    if not answers:
        return [Entry(where, id, key, "")]
    return [Entry(where, id, key, answer, handed_to=handed_to, user=user) for user, answer in answers]


def _row_entries(table: Table, task: Task) -> list[Entry]:
    id_column = "sample_id"
    if table.find("id") and not table.find(id_column):
        id_column = "id"
    ids = table.cells(id_column)
    keys = _cells_or_blanks(table, "sample_key")
    names = [unguarded(cell) for cell in _cells_or_blanks(table, HANDED_TO)]
    users = [""] * len(table)
    answers: Sequence[Answer]
    if table.find(_ANNOTATION_ID):
        answers = _flat_answers(table, task)
        users = [label_studio.user_name(cell) for cell in _cells_or_blanks(table, "annotator")]
    else:
        answers = _typed_answers(table, task)
    rows = zip(table.numbers, ids, keys, answers, _rows(table), names, users, strict=True)
    return [Entry(f"Row {number}", *row) for number, *row in rows]


def _typed_answers(table: Table, task: Task) -> list[str]:
    """From the column "label", or from one for each output. A skip in one of those will do."""
    names = task.columns("label")
    if table.find("label") and not any(map(table.find, set(names) - {"label"})):
        return table.cells("label")
    answers = []
    for cells in zip(*map(table.cells, names), strict=True):
        if set(map(fold, cells)) - {""} == {SKIP}:
            answers.append(SKIP)
        else:
            answers.append(task.join_cells(cells))
    return answers


def _rows(table: Table) -> list[dict[str, str]]:
    names = list(table.columns)
    return [dict(zip(names, cells, strict=True)) for cells in zip(*table.columns.values(), strict=True)]


def _flat_answers(table: Table, task: Task) -> list[Answer]:
    """Of Label Studio's CSV or JSON_MIN, which leave out a column that nobody filled."""
    columns = (_cells_or_blanks(table, name) for name in ("label", _ANNOTATION_ID, _CANCELLED))
    answers: list[Answer] = []
    for cell, annotation, cancelled in zip(*columns, strict=True):
        if fold(cancelled) == "true":
            answers.append(None)
        elif annotation:
            answers.append(label_studio.flat_answer(cell, task))
        else:
            answers.append(cell)
    return answers


def _cells_or_blanks(table: Table, column: str) -> list[str]:
    if table.find(column):
        return table.cells(column)
    return [""] * len(table)


def _one_class_each(entry: Entry) -> list[Entry]:
    """Where a label is no set, ticking nothing leaves an item unanswered, and ticking two is a conflict."""
    if not isinstance(entry.answer, list):
        return [entry]
    return [entry._replace(answer=cell) for cell in entry.answer or [""]]
