"""Reads any source, and adds the notes that hold for all of them: on labels, ids and the task."""

from pathlib import Path
from typing import Any

from alloop.data.labels import Classes, note_doubtful_labels, note_task, task_aside, without_placeholders
from alloop.files import PathLike
from alloop.readers import own_results, sources
from alloop.readers.reading import Aside, Reading
from alloop.tasks.registry import DEFAULT_TASK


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


def _note_columns(reading: Reading, given: dict[str, Any]) -> None:
    label = reading.options["label"]
    if given.get("label") is None and label != own_results.LABEL:
        found = f"Took the column {label!r} for the labels." if label else "Found no column of labels."
        reading.notes.append(Aside(f"{found} Name one with label= (--label), or none with ''."))
    id = reading.options["id"]
    if given.get("id") is None:
        found = f"Took the column {id!r} for the ids." if id else "Ids are row numbers from 0."
        reading.notes.append(Aside(f"{found} Name a column with id= (--id), or row numbers with ''."))
