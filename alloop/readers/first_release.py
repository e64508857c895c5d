"""Reads a source with the guesses of release 0.1.0, for the runs and studies which that release began.

They know their data by its hashes, so better guesses would lock them. These rules therefore never change.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alloop.data.convert import unpack
from alloop.data.frames import is_prose
from alloop.data.inputs import Subset
from alloop.data.labels import Classes
from alloop.errors import DataError, cause
from alloop.files import PathLike
from alloop.readers import hub, named, sources, tables
from alloop.readers.cells import Table, has_known_name
from alloop.readers.columns import from_table
from alloop.readers.decoding import decode
from alloop.readers.delimited import split_rows
from alloop.readers.folders import IMAGE_SUFFIXES
from alloop.readers.id_column import guess_id_column, is_id_name
from alloop.readers.label_column import guess_label_column
from alloop.readers.layout import OPTIONS
from alloop.readers.reading import Reading
from alloop.tasks.registry import DEFAULT_TASK
from alloop.text import clean, fold, looks_numeric

_RESULT_COLUMNS = ("alloop_label", "alloop_source", "alloop_confidence")
_TEXT_NAMES = "text texts message sentence review comment body content tweet question".split()  # noqa: SIM905
_MOST_NUMBERED_CLASSES = 20


def read(source: PathLike, copy: PathLike | None = None, classes: Classes = None, **options: Any) -> Reading:
    """The arguments are those of `sources.read`."""
    if str(source) in hub.ON_HUB:
        copy = copy or hub.local_copy(str(source))
    path = Path(source).expanduser()
    if copy and source != named.ROTATED:
        path = Path(copy).expanduser()
    if path.is_file() and sources.is_table(path):
        return _read_table(path, classes, options)
    reading = sources.read(source, copy, classes, **options)
    if reading.test and isinstance(reading.test.inputs, Subset):  # the labelled part of a hub's split
        reading.test = None
    if any(path.glob("train*.parquet")) or any(path.glob("*/train*.parquet")):
        reading.test = _parquet_test_set(path, options.get("label"))
    return reading


def _parquet_test_set(folder: Path, label: str | None) -> Reading | None:
    """Of a hub set's copy. A validation split did not stand in for it."""
    import datasets

    files = sorted(map(str, folder.glob("**/test*.parquet")))
    if not files:
        return None
    try:
        split = datasets.Dataset.from_parquet(files)
    except Exception as error:
        raise DataError(f"Cannot read the data set in {folder} ({cause(error)}).") from error
    inputs, labels = unpack(split, str(folder), label)
    if labels is None or None in labels:
        return None
    return Reading(inputs, labels)


def _read_table(path: Path, classes: Classes, options: dict[str, Any]) -> Reading:
    layout: dict[str, Any] = {name: options.get(name) for name in OPTIONS}
    if layout["separator"] is None and path.suffix.lower() == ".txt":
        layout["separator"] = _separator_of_lines(path, layout["encoding"])
    table = tables.read_table(path, **layout)
    if layout["header"] is None and table.find("column1") and table.layout.get("header") == "no header":
        layout["header"] = table.numbers[0]  # every table had one
        table = tables.read_table(path, **layout)
    if table.bookkeeping and table.find("label"):  # Prodigy's rejected labels counted
        table.replace_cells("label", [clean(cell) for cell in table.columns[table.column("label")]])

    inputs = options.get("inputs")
    label = options.get("label")
    if label is None:
        label = guess_label_column(table, classes, inputs, DEFAULT_TASK.name)
    id = options.get("id")
    if id is None:
        id = guess_id_column(table, [label])
    if inputs is None:
        inputs = _guess_inputs(table, label, id)
    elif not isinstance(inputs, Mapping):
        inputs = _named_inputs(table, inputs)
    task = options.get("task") or _guess_task(table, label, classes)
    decimal = options.get("decimal")
    reading = from_table(table, label, id, inputs, decimal, classes, task, options.get("usual_decimal"))
    reading.options |= layout
    reading.options["label"] = label or options.get("label")
    return reading


def _separator_of_lines(path: Path, encoding: str | None) -> str:
    text = decode(path, encoding).text
    first_line = text.partition("\n")[0]
    if "\t" not in text and not has_known_name(re.split("[,;|]", first_line)):
        return ""
    _, separator = split_rows(text, path)
    return separator


def _guess_task(table: Table, label: str, classes: Classes) -> str:
    if not label or classes is not None:
        return DEFAULT_TASK.name
    cells = table.cells(label)
    has_fractions = any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
    if has_fractions and len(set(cells)) > _MOST_NUMBERED_CLASSES and looks_numeric(cells):
        return "regression"
    return DEFAULT_TASK.name


def _named_inputs(table: Table, inputs: Any) -> dict[str, str]:
    kinds = {}
    for given in [inputs] if isinstance(inputs, str) else inputs:
        name = given
        kind = ""
        if ":" in given and not table.find(given):
            name, _, kind = given.rpartition(":")
        kinds[name] = kind or _guess_kind(table, name) or "text"
    return kinds


def _guess_inputs(table: Table, label: str, id: str) -> dict[str, str]:
    usable = [name for name in table.columns if _is_usable(table, name, label, id)]
    kinds = {name: kind for name in usable if (kind := _guess_kind(table, name))}
    kinds = {name: kind for name, kind in kinds.items() if not _is_remark(table, name, kind)} or kinds
    if len(usable) == 1 and kinds.get(usable[0]) in (None, "category"):
        return {usable[0]: "text"}
    for sole_kind in ("image", "vector"):
        if sole_kind in kinds.values():
            return {name: kind for name, kind in kinds.items() if kind == sole_kind}
    return kinds


def _is_usable(table: Table, name: str, label: str, id: str) -> bool:
    if fold(name) in (fold(label), fold(id)) or name in _RESULT_COLUMNS:
        return False
    if is_id_name(name) or name.startswith(("Unnamed: ", "__index")):
        return False
    if not label:
        return True
    first_word = re.split(r"[\s_.-]", fold(name))[0]
    return first_word not in ("label", fold(label)) and not table.same(name, label)


def _is_remark(table: Table, name: str, kind: str) -> bool:
    if kind in ("number", table.stored_kind(name)):
        return False
    return table.cells(name).count("") > len(table) / 2


def _guess_kind(table: Table, name: str) -> str | None:
    if table.stored_kind(name) and any(table.head(name)):
        return table.stored_kind(name)
    filled = [cell for cell in table.cells(name) if cell]
    if not filled:
        return None
    if table.stored_kind(name):
        return table.stored_kind(name)
    if sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in filled) > 0.8 * len(filled):
        return "image"
    if fold(name) in _TEXT_NAMES:
        return "text"
    if looks_numeric(filled):
        return "number"
    if re.fullmatch(r"\[[-\d.,eE+\s]+\]", filled[0]):
        return "vector"
    if is_prose(filled):
        return "text"
    if len(set(filled)) <= max(10, len(filled) / 2):
        return "category"
    return None
