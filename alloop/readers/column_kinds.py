"""Decides which columns of a table are inputs, and of what kind each is."""

import itertools
import re
from collections.abc import Mapping, Sequence

from alloop.data.frames import is_prose
from alloop.data.leaks import is_result
from alloop.errors import DataError, SettingsError, listing, unknown
from alloop.readers.cells import TEXT_NAMES, Table
from alloop.readers.dates import are_dates
from alloop.readers.folders import IMAGE_SUFFIXES
from alloop.readers.id_column import is_id_name
from alloop.tasks.placeholders import is_error_cell
from alloop.text import MISSING, fold, looks_numeric

KINDS = ("text", "number", "category", "image", "vector")
_SOLE_KINDS = ("image", "vector")  # a column of these must be the only input
_SAMPLE = 5000  # cells
_NAME_BREAK = re.compile(r"[\s_.-]")
Columns = str | Sequence[str] | Mapping[str, str]


def guess_inputs(table: Table, label_columns: Sequence[str], id_column: str) -> dict[str, str]:
    """The kind of each input column. Those left out are noted."""
    taken = (*map(table.find, label_columns), table.find(id_column))
    others = [name for name in _columns_and_fields(table) if name not in taken]
    usable = [name for name in others if not _is_bookkeeping(table, name)]
    dates = [name for name in usable if _holds_dates(table, name)]
    if dates:
        usable = [name for name in usable if name not in dates]
    for label_column in label_columns:
        usable = _without_giveaways(table, usable, label_column)
    kinds = {}
    for name in usable:
        kind = _guess_kind(table, name)
        if kind:
            kinds[name] = kind
    without_remarks = {name: kind for name, kind in kinds.items() if not _is_remark(table, name, kind)}
    kinds = _without_metadata(table, without_remarks or kinds)
    if len(usable) == 1 and not dates and kinds.get(usable[0]) in (None, "category"):
        kinds = {usable[0]: "text"}
    kinds = _sole_column(table, kinds) or kinds
    if not kinds:
        raise DataError(
            f"Found no input column among {listing(table.columns)} in {table.path}. Name them as inputs."
        )
    unused = [name for name in others if name not in kinds]
    if unused:
        note = f"Columns not used as inputs: {listing(unused)}. Name the inputs (--inputs) to change that."
        if dates:
            note += (
                f" Dates are left out, since a model meets later ones than it learns from: {listing(dates)}."
            )
        table.notes.append(note)
    return kinds


def _columns_and_fields(table: Table) -> list[str]:
    """A column of records gives way to its fields."""
    parents = {parent for parent, _ in table.fields.values()}
    return [*(name for name in table.columns if name not in parents), *table.fields]


def _without_metadata(table: Table, kinds: dict[str, str]) -> dict[str, str]:
    """Beside a text, nested fields say where it came from."""
    texts = [name for name, kind in kinds.items() if kind == "text"]
    named_texts = [name for name in texts if _own_name(table, name) in TEXT_NAMES]
    if not texts:
        return kinds
    kept_fields = named_texts or texts
    return {name: kind for name, kind in kinds.items() if name not in table.fields or name in kept_fields}


def _own_name(table: Table, name: str) -> str:
    """Folded, and of a field without the way to it."""
    if name in table.fields:
        _, keys = table.fields[name]
        return fold(keys[-1])
    return fold(name)


def named_inputs(table: Table, inputs: Columns, label_columns: Sequence[str]) -> dict[str, str]:
    """The kind of each column that the user named, as "name", "name:kind" or {name: kind}."""
    if isinstance(inputs, str):
        inputs = [inputs]
    if isinstance(inputs, Mapping):
        kinds = dict(inputs)
    else:
        kinds = dict(_name_and_kind(table, given) for given in inputs)
    if not kinds:
        raise SettingsError("inputs must name at least one column.")
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise unknown("kind of column", kind, KINDS)
        if fold(name) in map(fold, label_columns):
            raise SettingsError(f"{name!r} holds the labels, so it cannot be an input.")
        if kind in _SOLE_KINDS and len(kinds) > 1:
            raise SettingsError(f"The {kind} column {name!r} must be the only input.")
    return kinds


def possible_names(inputs: Columns | None) -> list[str]:
    """Each named input both with and without what may be a ":kind", since only the table can tell."""
    if isinstance(inputs, str):
        inputs = [inputs]
    names = [str(given) for given in inputs or ()]
    if isinstance(inputs, Mapping):
        return names
    return names + [_split_kind(given)[0] for given in names if ":" in given]


def _split_kind(given: str) -> tuple[str, str]:
    name, _, kind = given.rpartition(":")
    return name, kind


def _name_and_kind(table: Table, given: str) -> tuple[str, str]:
    name = given
    kind = ""
    if ":" in given and not table.find(given):
        name, kind = _split_kind(given)
    if kind:
        return name, kind
    kind = _guess_kind(table, table.column(name)) or "text"
    if _holds_dates(table, table.column(name)):
        table.notes.append(
            f"{name!r} holds dates, which are read as {kind}, so their order is lost. Give a column of numbers, "
            f"such as days since the first, or confirm with '{name}:{kind}'."
        )
    return name, kind


def _guess_kind(table: Table, name: str) -> str | None:
    """None for a column that nothing can be learned from."""
    if table.stored_kind(name):
        if any(table.head(name)) or any(table.cells(name)):
            return table.stored_kind(name)
        return None
    if name in table.plain and _own_name(table, name) not in TEXT_NAMES:
        return "number"
    filled = [cell for cell in table.cells(name) if cell]
    if not filled:
        return None
    if sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in filled) > 0.8 * len(filled):
        return "image"
    if _own_name(table, name) in TEXT_NAMES:
        return "text"
    if looks_numeric(list(itertools.islice(itertools.filterfalse(is_error_cell, filled), _SAMPLE))):
        return "number"
    if re.fullmatch(r"\[[-\d.,eE+\s]+\]", filled[0]):
        return "vector"
    if is_prose(filled):
        return "text"
    if len(set(filled)) <= max(10, len(filled) / 2):
        return "category"
    return None


def _holds_dates(table: Table, name: str) -> bool:
    if name in table.plain or table.stored_kind(name) or _own_name(table, name) in TEXT_NAMES:
        return False
    filled = (cell for cell in table.cells(name) if cell.lower() not in MISSING and not is_error_cell(cell))
    return are_dates(list(itertools.islice(filled, _SAMPLE)))


def _is_bookkeeping(table: Table, name: str) -> bool:
    parent, _ = table.fields.get(name, (name, ()))
    if parent in table.bookkeeping or is_result(name):
        return True
    return is_id_name(name) or name.startswith(("Unnamed: ", "__index"))


def _without_giveaways(table: Table, names: list[str], label_column: str) -> list[str]:
    """Such as label_text beside label, or a copy of it."""
    label_words = ("label", fold(label_column))

    def gives_away(name: str) -> bool:
        spellings = {fold(name), _own_name(table, name)} if name in table.fields else {fold(name)}
        if any(_NAME_BREAK.split(spelling, 1)[0] in label_words for spelling in spellings):
            return True
        return table.same(name, label_column)

    return [name for name in names if not gives_away(name)]


def _is_remark(table: Table, name: str, kind: str) -> bool:
    """Mostly blank words are remarks, which people go on editing."""
    if kind == "number" or table.stored_kind(name):
        return False
    return table.cells(name).count("") > len(table) / 2


def _sole_column(table: Table, kinds: dict[str, str]) -> dict[str, str] | None:
    """The column of images, or else of vectors, if there is one."""
    for sole_kind in _SOLE_KINDS:
        names = [name for name, kind in kinds.items() if kind == sole_kind]
        if len(names) > 1:
            raise DataError(
                f"{table.path} has {sole_kind}s in {listing(names)}. Name one as inputs (--inputs)."
            )
        if names:
            return {names[0]: sole_kind}
    return None
