"""Reads any source, and adds the notes that hold for all of them: on labels, ids and the task."""

from pathlib import Path
from typing import Any

from alloop.data.hugging_face import LABEL_NAMES
from alloop.data.labels import Classes, note_doubtful_labels, note_task, task_aside, without_placeholders
from alloop.data.notes import Aside
from alloop.errors import listing
from alloop.files import PathLike
from alloop.readers import own_results, sources
from alloop.readers.reading import Reading
from alloop.tasks.registry import DEFAULT_TASK
from alloop.text import fold


def read(source: PathLike, copy: PathLike | None = None, classes: Classes = None, **options: Any) -> Reading:
    """What a name, file or folder holds. The arguments are those of `sources.read`."""
    reading = sources.read(source, copy, classes, **options)
    if source in sources.NAMES:  # nothing about these is a guess
        return reading
    classes = classes or reading.classes
    kind = reading.task_kind
    notes = reading.notes
    where = Path(source).name
    if reading.labels is not None and not reading.table:  # a table's placeholders went with its cells
        reading.labels = without_placeholders(reading.labels, kind, classes, where, notes)
    note_doubtful_labels(reading.known_labels(), kind, classes, where, notes)
    notes += reading.inputs.notes
    if reading.table:
        _note_columns(reading, options)
    if options.get("task"):
        return reading
    if not reading.table:
        note_task(reading.known_labels(), kind, classes, notes)
    elif kind is DEFAULT_TASK:  # any other was noted with its reason
        notes.append(task_aside(kind))
    return reading


def _rivals(label: str | None, kinds: dict[str, str]) -> list[str]:
    """The inputs that could be the labels instead. A column called category is as often an input."""
    if not label:
        return []
    if fold(label) == "category":
        return [name for name, kind in kinds.items() if kind in ("category", "number")]
    return [name for name in kinds if fold(name) in LABEL_NAMES and fold(name) != "category"]


def _note_columns(reading: Reading, given: dict[str, Any]) -> None:
    label = reading.options["label"]
    if given.get("label") is None and isinstance(label, list):
        reading.notes.append(Aside(f"Took the columns {listing(label)} for the labels."))
    elif given.get("label") is None and label != own_results.LABEL:
        found = f"Took the column {label!r} for the labels." if label else "Found no column of labels."
        remedy = "Name one with label= (--label), or none with ''."
        rivals = _rivals(label, reading.options["inputs"])
        if rivals and given.get("inputs") is None:
            reading.notes.append(f"{found} They may as well be in {listing(rivals, 5)}. {remedy}")
        else:
            reading.notes.append(Aside(f"{found} {remedy}"))
    id = reading.options["id"]
    if given.get("id") is None:
        found = f"Took the column {id!r} for the ids." if id else "Ids are row numbers from 0."
        reading.notes.append(Aside(f"{found} Name a column with id= (--id), or row numbers with ''."))
