"""For the tester: outputs and activations that another program saved, in place of its model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from alloop.errors import DataError, counted
from alloop.readers.outputs import Matrix, read_matrix
from alloop.signals.outputs import look_like_probabilities
from alloop.signals.recorded import Recorded
from alloop.studies.tester import InputSet
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import Spelling
from alloop.tasks.number_rows import numbered


@dataclass(frozen=True)
class SavedFiles:
    """Each has a row for each input."""

    outputs: Path
    activations: Path | None


def input_sets(
    saved: list[SavedFiles], task: Task, outputs_declared: bool, decimal: str | None
) -> list[InputSet]:
    """For the inputs, and then for the reference if there is one.

    Where `task` has no classes they are taken from the inputs' file. So is whether the outputs are
    probabilities, unless that is `outputs_declared`.
    """
    matrices = [_read(files, decimal) for files in saved]
    first_outputs, first_activations = matrices[0]
    notes = []
    if Trait.CLASSES in task.traits:
        if not outputs_declared and _are_probabilities(first_outputs.values, task):
            task = replace(task, probabilities=True)
            notes.append("The saved outputs look like probabilities and were read as such (see --outputs).")
        elif not outputs_declared:
            _refuse_doubtful_logits(first_outputs.values, saved[0].outputs)
            notes.append("The saved outputs were read as logits (see --outputs).")
        task = replace(task, classes=task.classes or _classes(first_outputs, task))
    elif not task.output_names:
        task = task.with_outputs(first_outputs.names or numbered(first_outputs.values.shape[1]))

    sets = []
    for files, (outputs, activations) in zip(saved, matrices, strict=True):
        _check_width("outputs", files.outputs, outputs, first_outputs)
        _check_width("activations", files.activations, activations, first_activations)
        activation_values = None if activations is None else activations.values
        source = Recorded(task, _in_class_order(outputs, task), activation_values)
        sets.append(InputSet(source, outputs.ids or range(len(outputs.values)), notes=notes))
    return sets


def _read(files: SavedFiles, decimal: str | None) -> tuple[Matrix, Matrix | None]:
    outputs = read_matrix(files.outputs, decimal)
    if files.activations is None:
        return outputs, None
    activations = read_matrix(files.activations, decimal)
    if len(activations.values) != len(outputs.values):
        raise DataError(
            f"{files.outputs} has {counted(len(outputs.values), 'row')}, "
            f"but {files.activations} has {len(activations.values):,}."
        )
    if outputs.ids and activations.ids and outputs.ids != activations.ids:
        raise DataError(
            f"The ids of {files.outputs} and {files.activations} differ, or are in another order."
        )
    return outputs, activations


def _check_width(what: str, path: Path | None, matrix: Matrix | None, of_inputs: Matrix | None) -> None:
    if matrix is None or of_inputs is None:
        return
    width = matrix.values.shape[1]
    expected = of_inputs.values.shape[1]
    if width != expected:
        raise DataError(f"{path} has {counted(width, 'column')}, but the inputs' {what} have {expected:,}.")


def _are_probabilities(values: np.ndarray, task: Task) -> bool:
    if Trait.ONE_CLASS in task.traits and values.shape[1] > 1:
        return look_like_probabilities(torch.from_numpy(values.astype(float)))
    return bool(values.min() >= 0 and values.max() <= 1)  # each is a yes or no of its own


def _refuse_doubtful_logits(values: np.ndarray, path: Path) -> None:
    """Percentages, or a score for each class, would rank quite differently as logits."""
    if values.min() < 0:
        return
    are_percentages = values.shape[1] > 1 and np.allclose(values.sum(1), 100, atol=2)
    if are_percentages or values.max() <= 1:
        raise DataError(
            f"{path} holds neither probabilities, whose rows sum to 1, nor what looks like logits. Divide each "
            "row by its sum, or pass --outputs logits."
        )


def _classes(outputs: Matrix, task: Task) -> tuple[int | str, ...]:
    """The header's names, unless they merely count the columns, as p0 and p1 do. Otherwise numbers."""
    names = outputs.names or []
    count_columns = any(name[-1].isdigit() and not name.isdecimal() for name in names)
    if len(names) > 1 and not count_columns:
        return tuple(names)
    width = task.read(torch.from_numpy(outputs.values[:1].astype(float))).shape[1]
    return tuple(range(width))


def _in_class_order(outputs: Matrix, task: Task) -> np.ndarray:
    """Columns that are named after the classes are matched by name, whatever their order."""
    wanted = task.names or []
    named = list(map(Spelling(wanted), outputs.names or []))
    if not named or set(named) != set(wanted):
        return outputs.values
    return outputs.values[:, [named.index(name) for name in wanted]]
