"""What an estimate needs, from files that were read as for ranking."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset, Id
from alloop.data.inputs import TextInputs
from alloop.errors import DataError, counted
from alloop.readers.reading import Reading
from alloop.signals.reference import ReferenceSet
from alloop.store.run import Store
from alloop.studies import model_files
from alloop.studies.estimation.judged import Judged
from alloop.studies.estimation.survey import USUAL_BUDGET, Request
from alloop.studies.tester import LABEL_IT, InputSet
from alloop.tasks.base import Task


def beside(saved: InputSet, reading: Reading) -> InputSet:
    """Saved outputs together with the inputs that they are for, so that a person can see those."""
    ids = reading.ids_or_row_numbers
    if len(ids) != len(saved.ids):
        raise DataError(f"Found {counted(len(ids), 'input')}, but saved outputs for {len(saved.ids):,}.")
    if not isinstance(saved.ids, range) and list(saved.ids) != list(map(str, ids)):
        raise DataError("The ids of the inputs and of the saved outputs differ, or are in another order.")
    notes = [*model_files.notes_on(reading), *saved.notes]
    return replace(saved, ids=ids, labels=reading.labels, notes=notes, inputs=reading.inputs)


def judged(read: InputSet) -> Judged:
    inputs = read.inputs
    if inputs is None:  # the outputs would show the model's guess
        inputs = TextInputs([str(id) for id in read.ids])
    return Judged.run(Dataset(inputs, read.ids, read.source.task), read.source)


def labels(read: InputSet) -> dict[Id, Any]:
    """Those that the files give, as labels or as cells."""
    given = zip(read.ids, read.label_list(), strict=False)
    return {id: label for id, label in given if label is not None and label != ""}


def reference_set(training: InputSet) -> ReferenceSet:
    rows, targets = training.labelled()
    if not len(rows):
        raise DataError(f"The reference has no labels. {LABEL_IT}")
    return ReferenceSet(training.source, rows, targets)


def request(directory: Path, task: Task, given: dict[str, Any]) -> Request:
    """What is not given is as the directory stores it."""
    values = {"budget": USUAL_BUDGET, "seed": 0, "tolerance": None}
    store = Store.started(directory, read_only=True)
    if store is not None and store.is_estimate():
        values = {name: store.get("settings")[name] for name in values}
    values |= given
    return Request.of(values | {"tolerance": task.checked_tolerance(values["tolerance"])})
