"""Finds which column of a table holds the labels."""

from collections.abc import Sequence

from alloop.data.hugging_face import LABEL_NAMES
from alloop.errors import DataError, listing
from alloop.readers.cells import RESULT_COLUMNS, Table
from alloop.readers.column_kinds import Columns, possible_names
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.placeholders import find_placeholders
from alloop.tasks.registry import DEFAULT_TASK, TASKS, task_kind
from alloop.text import fold, looks_numeric

_MOST_PLACEHOLDERS = 3  # different ones in a column


def guess_label_column(
    table: Table,
    classes: Sequence[ClassName] | None,
    inputs: Columns | None,
    task: str | None,
    set_aside: Sequence[str] = (),
) -> str:
    """A column with a usual name for labels, or one that holds the given classes. "" if there is none."""
    taken = set(map(fold, possible_names(inputs))) | set(map(fold, set_aside))
    free = [name for name in table.columns if fold(name) not in taken and name not in RESULT_COLUMNS]
    found = [name for name in free if fold(name) in LABEL_NAMES]
    if classes:
        fitting = [name for name in free if _fits_classes(table, name, classes, task)]
        worded = [name for name in fitting if _holds_words(table.cells(name))]
        if not found:
            _refuse_doubtful(table, fitting, worded, inputs_named=bool(inputs))
        found = [name for name in found if name in fitting] or worded or found
        if not found:
            _note_near_miss(table, free, classes)
    found = [name for name in found if fold(name) == "label"] or found
    if not found:
        return ""
    if len(found) > 1:
        raise DataError(
            f"Each of {listing(found)} in {table.path} could hold the labels. Name one as label (--label)."
        )
    return found[0]


def _fits_classes(table: Table, name: str, classes: Sequence[ClassName], task: str | None) -> bool:
    """Whether the named task, or else any, reads each filled cell as a label of these classes."""
    if name in table.plain and not any(str(one).lstrip("-")[:1].isdigit() for one in classes):
        return False  # a column of numbers, and there may be thousands
    kinds = list(TASKS.values())
    if task and Trait.CLASSES in task_kind(task).traits:
        kinds = [task_kind(task)]
    head = table.head(name)
    parsers = [kind.from_cells([], classes) for kind in kinds if Trait.CLASSES in kind.traits]
    parsers = [parser for parser in parsers if _named_classes(parser, head) is not None]
    if not parsers:
        return False
    # A large pool may have many columns of 0 and 1, which are not all to be read as text.
    if table.stored_kind(name) and fold(name) not in LABEL_NAMES and not table.has_gaps(name):
        return False
    cells = table.cells(name)
    for parser in parsers:
        named = _named_classes(parser, cells)
        if named:
            return True
        # Nothing but empty lists could be anything, unless the task says that they are labels.
        if named is not None and (task or not any(cells)):
            return True
    return False


def _named_classes(parser: Task, cells: list[str]) -> set[ClassName] | None:
    """None if a filled cell is no label."""
    named: set[ClassName] = set()
    for cell in set(cells) - {""}:
        try:
            named.update(parser.classes_in(parser.parse_cell(cell)))
        except DataError:
            return None
    return named


def _holds_words(cells: list[str]) -> bool:
    filled = set(cells) - {""}
    return bool(filled) and not looks_numeric(list(filled))


def _refuse_doubtful(table: Table, fitting: list[str], worded: list[str], inputs_named: bool) -> None:
    """A full column of classes may as well be an input, and so may a sparse one of numbers."""
    remedy = "If those are the labels, name it as label (--label); if not, pass label='' (--label '')."
    for name in worded:
        if all(table.cells(name)):
            raise DataError(f"Every row of {name!r} in {table.path} holds a class. {remedy}")
    if worded or inputs_named:
        return
    for name in fitting:
        if len(table) / 2 < table.cells(name).count("") < len(table):
            raise DataError(f"Every filled cell of {name!r} in {table.path} holds a class. {remedy}")


def _note_near_miss(table: Table, names: list[str], classes: Sequence[ClassName]) -> None:
    """A column of classes and placeholders, such as yes, no and N/A, may be labels or an input."""
    parser = DEFAULT_TASK(tuple(classes))
    for name in names:
        if name in table.plain or table.stored_kind(name):
            continue
        values = set(table.head(name)) - {""}
        if len(values) > len(classes) + _MOST_PLACEHOLDERS:
            continue
        marks = find_placeholders(values, classes)
        others = list(values - set(marks))
        if marks and _holds_words(others) and _named_classes(parser, others):
            table.notes.append(
                f"{name!r} holds classes beside {listing(sorted(marks))}, and was not taken for the labels. "
                "If it holds them, name it with label= (--label)."
            )
