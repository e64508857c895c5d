"""The tester's job, from files: rank inputs so that a model's mistakes come first, and assess the order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from alloop.data.excerpts import Excerpts
from alloop.data.inputs import Inputs
from alloop.errors import DataError, SettingsError, counted, listing
from alloop.readers.outputs import read_labels, read_matrix
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import SignalSource, collect_outputs
from alloop.strategies import prioritize
from alloop.strategies.base import Strategy
from alloop.strategies.cross_check import NO_INPUTS, CrossCheck
from alloop.strategies.faults import apfd_of, byun_score, fault_ranks
from alloop.strategies.requirements import reference_needs
from alloop.studies import suspects
from alloop.tasks.base import Label, Task, Tolerance, Trait
from alloop.tasks.placeholders import find_placeholders

_REPORTED_PERCENTAGES = (1, 10, 25)  # of the inputs, among which the faults found are counted
LABEL_IT = "Name their column with --label, or give them with --reference-labels."
CAUTION = (
    "The error rate of top-ranked inputs is not the model's: they were chosen for being likely mistakes."
)


@dataclass
class InputSet:
    """The inputs to rank, or the reference to compare them with.

    Attributes:
        labels: One for each input, as a label or as a file's cell. None and "" are unknown.
        notes: What was guessed in reading them.
        inputs: None where there are only a model's saved outputs.
    """

    source: SignalSource
    ids: Sequence[Any]
    labels: Any = None
    notes: list[str] = field(default_factory=list)
    inputs: Inputs | None = None

    def with_labels_from(self, path: Path | None) -> Self:
        """With those of the file in place of its own, if there is a file, and without placeholders."""
        labels = self.labels
        if path is not None:
            labels = self._read_labels(path)
        return replace(self, labels=labels).without_placeholders()

    def _read_labels(self, path: Path) -> Any:
        if Trait.CLASS_SET in self.source.task.traits and path.suffix.lower() in (".npy", ".npz"):
            labels: Any = read_matrix(path).values
            if len(labels) != len(self.ids):
                raise DataError(
                    f"{path} has {counted(len(labels), 'label')} for {counted(len(self.ids), 'input')}."
                )
        else:
            labels = read_labels(path, [str(id) for id in self.ids], self.source.task)
        return labels

    def without_placeholders(self) -> Self:
        """A mark such as "?" is no label, and so no mistake, unless the model has a class of that name."""
        task = self.source.task
        if Trait.CLASSES not in task.traits:
            return self
        labels = self.label_list()
        cells = [_cell(task, label) for label in labels]
        marks = find_placeholders(set(cells) - {""}, task.classes)
        if not marks:
            return self
        count = sum(cell in marks for cell in cells)
        rows = counted(count, "row")
        note = f"Took {listing(sorted(marks))} for no label in {rows}, since the model has no such class."
        kept = [None if cell in marks else label for label, cell in zip(labels, cells, strict=True)]
        return replace(self, labels=kept, notes=[*self.notes, note])

    def label_list(self) -> list[Any]:
        """Empty if there are none."""
        if self.labels is None:
            return []
        if getattr(self.labels, "ndim", 1) > 1:
            task = self.source.task
            return task.split_labels(self.labels, "the labels", task.names)
        return list(self.labels)

    def labelled(self) -> tuple[np.ndarray, Tensor]:
        """The rows that have a label, and those labels encoded."""
        task = self.source.task
        labels = {row: _understood(task, value) for row, value in enumerate(self.label_list())}
        rows = [row for row, label in labels.items() if label is not None]
        return np.array(rows, dtype=int), task.encode([labels[row] for row in rows])


def _cell(task: Task, value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else task.format_cell(value)


def _understood(task: Task, value: Any) -> Label | None:
    """By way of its cell, since the file may spell a class otherwise than the model does: "1" for 1."""
    cell = _cell(task, value)
    if not cell:
        return None
    try:
        return task.parse_cell(cell, ".")
    except DataError as error:
        if Trait.CLASSES not in task.traits:
            raise
        raise DataError(f"{error} If labels are names, give them in output order as classes.") from None


@dataclass
class Ranked:
    """`table` has a row for each input, most urgent first, and `sentences` are about it."""

    ranking: prioritize.Ranking
    table: pd.DataFrame
    sentences: list[str]


def rank(
    inputs: InputSet, reference: InputSet | None, strategy: Strategy, seed: int, tolerance: Tolerance | None
) -> Ranked:
    task = inputs.source.task
    count = len(inputs.ids)
    if isinstance(strategy, CrossCheck) and inputs.source.originals is None:
        raise SettingsError(NO_INPUTS)  # sooner than asking for a reference that would not help
    labelled_rows, targets = inputs.labelled()
    if len(labelled_rows):
        task.faults(targets, targets, tolerance)  # refuses a missing tolerance before the work
    ranking = prioritize.rank(strategy, inputs.source, count, _reference_set(reference, strategy), seed)

    table = pd.DataFrame(
        {"id": inputs.ids, "prediction": ranking.predictions.tolist(), "score": ranking.scores}
    )
    sentences = [f"Ranked {counted(count, 'input')} by {strategy.label}."]
    if len(labelled_rows):
        predictions = task.encode(ranking.predictions[labelled_rows])
        faults = task.faults(predictions, targets, tolerance).numpy()
        table["label"] = _column(task.decode(targets), labelled_rows, count)
        table["fault"] = _column(faults.tolist(), labelled_rows, count)
        sentences += _assessment(ranking.order, faults)
        by_output = task.faults_by_output(predictions, targets, tolerance)
        if by_output:
            counts = ", ".join(f"{beyond:,} in {name!r}" for name, beyond in by_output.items())
            sentences.append(f"Errors beyond the tolerance: {counts}.")
    table = table.iloc[ranking.order].reset_index(drop=True)
    table.insert(0, "rank", range(1, count + 1))
    return Ranked(ranking, table, sentences)


def top_suspects(
    inputs: InputSet, ranking: prioritize.Ranking, tolerance: Tolerance | None
) -> suspects.Gallery:
    """The model runs on these few again, since a ranking does not keep its outputs."""
    task = inputs.source.task
    rows = suspects.top_of(ranking.order)
    labelled_rows, targets = inputs.labelled()
    labels = dict(zip(labelled_rows.tolist(), task.decode(targets), strict=True))
    top = suspects.Top(
        task=task,
        rows=rows,
        ids=[_shown_id(inputs.ids[row]) for row in rows.tolist()],
        outputs=collect_outputs(inputs.source, rows),
        predictions=task.encode(ranking.predictions[rows]),
        labels=[labels.get(row) for row in rows.tolist()],
        inputs=len(inputs.ids),
    )
    excerpts = None
    if inputs.inputs is not None:
        excerpts = Excerpts(inputs.inputs, task)
    return suspects.gallery(top, excerpts, tolerance)


def _shown_id(id: Any) -> str:
    """A bare number would be lost among the others."""
    if str(id).isdecimal():
        return f"id {id}"
    return str(id)


def _column(values: list[Any], rows: np.ndarray, count: int) -> pd.Series:
    """The values at their rows, and None at the others."""
    by_row = dict(zip(rows.tolist(), values, strict=True))
    return pd.Series([by_row.get(row) for row in range(count)], dtype=object)


def _reference_set(reference: InputSet | None, strategy: Strategy) -> ReferenceSet | None:
    needs = reference_needs(strategy)
    if reference is None:
        if all(need.optional for need in needs):
            return None
        raise SettingsError(
            f"{strategy.label!r} compares with the model's training set. Give it with --reference."
        )
    if not needs:
        return None
    rows = np.arange(len(reference.ids))
    if any(need.labels for need in needs):
        labelled_rows, targets = reference.labelled()
        if isinstance(strategy, CrossCheck) and len(labelled_rows) < len(rows):
            unlabelled = len(rows) - len(labelled_rows)
            subject = counted(unlabelled, "row of the reference has", "rows of the reference have")
            raise DataError(f"{subject} no label. {LABEL_IT}")
        if len(labelled_rows) == len(rows):
            return ReferenceSet(reference.source, rows, targets)
    return ReferenceSet(reference.source, rows, None)


def _assessment(order: np.ndarray, faults: np.ndarray) -> list[str]:
    """`faults` has an entry for each labelled input."""
    count = len(order)
    if len(faults) < count:
        return [
            f"{counted(faults.sum(), 'fault')} among the {counted(len(faults), 'labelled input')}. "
            "APFD needs every label."
        ]
    ranks = fault_ranks(order, faults)
    if not len(ranks):
        return ["The model made no mistake on these inputs, so APFD is undefined."]
    sizes = sorted({max(1, count * percent // 100) for percent in _REPORTED_PERCENTAGES})
    found = ", ".join(f"{(ranks <= size).sum():,} in the first {size:,}" for size in sizes)
    return [
        f"{counted(len(ranks), 'fault')}, which is {len(ranks) / count:.1%} of all inputs.",
        f"APFD {apfd_of(ranks, count):.3f}; Byun's score {byun_score(ranks, count):.1%}.",
        f"Faults found: {found}.",
    ]
