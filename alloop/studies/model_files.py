"""For the tester: inputs in files, as a trained model sees them."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from alloop.errors import SettingsError
from alloop.models import saved, weights
from alloop.models.base import Model
from alloop.models.neural.functions import build
from alloop.models.registry import wrap_trained
from alloop.readers.load import read
from alloop.readers.reading import Reading
from alloop.references import imported
from alloop.studies.tester import InputSet
from alloop.tasks.base import Task, Trait
from alloop.tasks.registry import DEFAULT_TASK


def from_run(
    run: Path, function: str | None, sources: Sequence[str], encoding: str | None = None, **layout: Any
) -> tuple[Model, list[Reading]]:
    """A run's latest model, and the sources read as its training file was."""
    stored = saved.read_model(run, function)
    readings = [stored.read(source, labelled=True, encoding=encoding, **layout) for source in sources]
    return stored.model, _test_split_first(readings)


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
    readings = _test_split_first(
        [
            read(source, None, task.output_names or None, task=task.name, encoding=encoding, **layout)
            for source in sources
        ]
    )
    named_task = None if task.name == DEFAULT_TASK.name else task.name  # the default gives way to the model's
    outputs = "probabilities" if task.probabilities else "logits"
    names = task.names
    if names is None and Trait.NUMBERS in task.traits and readings[0].classes:
        names = list(readings[0].classes)
    model = wrap_trained(trained, readings[0].inputs, named_task, names, outputs, which_output)
    return model, readings


def input_sets(model: Model, readings: Sequence[Reading], precision: str | None) -> list[InputSet]:
    if torch.cuda.is_available():
        model.move_to("cuda")
    return [
        InputSet(
            source=model.signals(reading.inputs, precision=precision),
            ids=reading.ids or range(len(reading.inputs)),
            labels=reading.labels,
            notes=reading.notes,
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
