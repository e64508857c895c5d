"""For the tester: inputs in files, as a trained model sees them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from alloop.data.notes import ClassDoubt
from alloop.errors import ModelError, SettingsError, listing
from alloop.models import saved, weights
from alloop.models.base import Model
from alloop.models.neural.functions import build
from alloop.models.registry import task_for_trained, wrap_trained
from alloop.readers.load import read
from alloop.readers.output_columns import has_columns
from alloop.readers.reading import Reading
from alloop.readers.sources import is_table
from alloop.references import imported
from alloop.studies.tester import InputSet
from alloop.tasks.base import Task, Trait
from alloop.tasks.registry import DEFAULT_TASK


def from_run(
    run: Path, function: str | None, sources: Sequence[str], encoding: str | None = None, **layout: Any
) -> tuple[Model, list[Reading]]:
    """A run's latest model, and the sources read as its training file was."""
    stored = saved.read_model(run, function)
    return stored.model, _read_alike(
        partial(stored.read, labelled=True), sources, encoding=encoding, **layout
    )


def from_code(
    name: str | None,
    weights_file: Path | None,
    task: Task,
    sources: Sequence[str],
    encoding: str | None = None,
    which_output: int | str | None = None,
    **layout: Any,
) -> tuple[Model, list[Reading]]:
    """The model that "module:name" is, or builds for these weights, and the sources."""
    trained = _trained(name, weights_file, task)
    task = task_for_trained(trained, task)
    reader = partial(read, classes=task.output_names or None, task=task.name)
    readings = _read_alike(reader, sources, encoding=encoding, **layout)
    named_task = None if task.name == DEFAULT_TASK.name else task.name  # the default gives way to the model's
    outputs = "probabilities" if task.probabilities else "logits"
    names = task.names
    if names is None and Trait.NUMBERS in task.traits and readings[0].classes:
        names = list(readings[0].classes)
    try:
        model = wrap_trained(trained, readings[0].inputs, named_task, names, outputs, which_output)
    except ModelError as error:
        if readings[0].table:
            columns = listing(readings[0].options["inputs"], 20)
            error.add_note(
                f"It was given {columns}. Name the inputs with --inputs, or the labels with --label."
            )
        raise
    return model, readings


def _read_alike(reader: Callable[..., Reading], sources: Sequence[str], **options: Any) -> list[Reading]:
    """The inputs, and any reference with the same input columns. Only one of two tables need have `label`."""
    source, *references = sources
    if not references or not all(map(is_table, sources)):
        return _test_split_first([reader(one, **options) for one in sources])
    label = options.get("label")
    if label:
        options |= {"label": None, "usual_label": label}
    first = reader(source, **options)
    if first.inputs.kind == "table":
        options["inputs"] = first.options["inputs"]
    if label == "":  # which is said of the new inputs
        options["label"] = None
    readings = [first, reader(references[0], **options)]
    if label and not any(reading.table and has_columns(reading.table, label) for reading in readings):
        raise SettingsError(f"Neither {source} nor {references[0]} has the column {label!r} for --label.")
    return readings


def notes_on(reading: Reading) -> list[str]:
    return [note for note in reading.notes if not isinstance(note, ClassDoubt)]


def input_sets(model: Model, readings: Sequence[Reading], precision: str | None) -> list[InputSet]:
    if torch.cuda.is_available():
        model.move_to("cuda")
    return [
        InputSet(
            source=model.signals(reading.inputs, precision=precision),
            ids=reading.ids_or_row_numbers,
            labels=reading.labels,
            notes=notes_on(reading),
            inputs=reading.inputs,
        )
        for reading in readings
    ]


def _trained(name: str | None, weights_file: Path | None, task: Task) -> Any:
    if name is not None and weights_file is not None:
        return weights.load_weights(build(name, task), weights_file)
    if name is not None and ":" in name:
        found = imported(name)
        if not inspect.isroutine(found) and not inspect.isclass(found):
            return found
    raise SettingsError("Name the model with --model and --weights, or with --run. Or give --saved outputs.")


def _test_split_first(readings: list[Reading]) -> list[Reading]:
    """Of a source with two splits, the test split is ranked and the other is the default reference."""
    whole, *reference = readings
    if whole.test is None:
        return readings
    notes = [*whole.notes, "The inputs have a training and a test split; the test split is ranked."]
    return [replace(whole.test, notes=notes), *(reference or [whole])]
