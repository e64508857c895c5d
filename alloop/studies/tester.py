"""The tester's job, from files: rank inputs for a trained model, or rank its saved outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alloop.data import load, numbers
from alloop.data.outputs import Matrix, read_labels, read_matrix
from alloop.data.source import Spelling
from alloop.data.task import Task, make_task
from alloop.errors import AlloopError
from alloop.models import checkpoint, saved
from alloop.signals.recorded import Recorded
from alloop.signals.reference import Labelled
from alloop.signals.scorer import Scorer, Source, look_like_probabilities
from alloop.strategies import prioritize
from alloop.strategies.registry import resolve


@dataclass
class Subject:
    """Inputs as a model sees them."""

    source: Source
    ids: Sequence[Any]
    labels: list[Any] | None = None
    notes: list[str] = field(default_factory=list)

    def with_labels(self, path: Path | None) -> "Subject":
        return replace(self, labels=read_labels(path, [str(id) for id in self.ids])) if path else self

    def targets(self) -> Tensor | None:
        task = self.source.task
        if self.labels is None or None in self.labels:
            return None
        spelling = Spelling(task.classes)
        meant = [spelling(str(v)) if task.classes else numbers.parse(str(v), ".") for v in self.labels]
        return prioritize.encode_labels(
            task, [v if m is None else m for m, v in zip(meant, self.labels, strict=True)]
        )


def from_model(
    sources: list[str], run: Path | None, model: str | None, weights: Path | None, task: Task
) -> list[Subject]:
    if run:
        trained = saved.load_model(run, model)
        found = [trained._read(source, labelled=True) for source in sources]
        scorers = [Scorer(trained.module, trained._prepare(one.inputs), trained._task) for one in found]
    else:
        if model is None or weights is None:
            raise AlloopError(
                "Name the model with --model and --weights, or with --run. Or give --saved outputs."
            )
        module = checkpoint.restore(saved.build(model), weights).to(
            "cuda" if torch.cuda.is_available() else "cpu"
        )
        found = [load.read(source, task=task.name) for source in sources]
        task = prioritize.with_classes(task, Scorer(module, found[0].inputs, task))
        scorers = [Scorer(module, one.inputs, task) for one in found]
    return [
        Subject(s, one.ids or range(len(one.inputs)), one.labels, one.notes)
        for s, one in zip(scorers, found, strict=True)
    ]


def from_saved(
    pairs: list[tuple[Path, Path | None]], task: Task, declared: bool, decimal: str | None
) -> list[Subject]:
    """Outputs and activations of the inputs, and then of the reference if there is one."""
    subjects, notes, widths = [], [], {}
    for path, other in pairs:
        outputs, activations = read_matrix(path, decimal), read_matrix(other, decimal) if other else None
        count, width = outputs.values.shape
        if task.name == "classification":
            task = _named_by_header(task, outputs, subjects)
        if activations and len(activations.values) != count:
            raise AlloopError(f"{path} has {count:,} rows, but {other} has {len(activations.values):,}.")
        if activations and outputs.ids and activations.ids and outputs.ids != activations.ids:
            raise AlloopError(f"The ids of {path} and {other} differ, or are in another order.")
        for kind, file, matrix in (("outputs", path, outputs), ("activations", other, activations)):
            if matrix and widths.setdefault(kind, matrix.values.shape[1]) != matrix.values.shape[1]:
                raise AlloopError(
                    f"{file} has {matrix.values.shape[1]:,} columns, but the inputs' {kind} have {widths[kind]:,}."
                )
        if task.name == "classification" and not subjects:
            values = torch.from_numpy(outputs.values.astype(float))
            if not declared and look_like_probabilities(
                torch.cat([values, 1 - values], 1) if width == 1 else values
            ):
                task = make_task(task.name, task.classes, "probabilities")
                notes.append(
                    "The saved outputs look like probabilities and were read as such (see --outputs)."
                )
            task = replace(task, classes=task.classes or tuple(range(max(2, width))))  # type: ignore[call-arg]
        source = Recorded(task, outputs.values, activations.values if activations else None)
        subjects.append(Subject(source, outputs.ids or range(count), notes=notes))
    return subjects


def _named_by_header(task: Task, outputs: Matrix, earlier: list[Subject]) -> Task:
    """Columns that are named after the classes are matched by name, whatever their order."""
    if outputs.names is None or len(outputs.names) < 2:
        return task
    if not task.classes and not earlier and not any(name[-1].isdigit() for name in outputs.names):
        return replace(task, classes=tuple(outputs.names))  # type: ignore[call-arg]
    meant = [Spelling(task.classes)(name) for name in outputs.names]
    if set(meant) == set(task.classes):
        outputs.values = outputs.values[:, [meant.index(label) for label in task.classes]]
    return task


def rank(
    subject: Subject, reference: Subject | None, strategy: str, seed: int, tolerance: float | None
) -> tuple[pd.DataFrame, list[str]]:
    """The ranked table, and what can be said of it."""
    chosen, task, count, labelled = resolve(strategy), subject.source.task, len(subject.ids), None
    targets = subject.targets()
    if targets is not None:
        task.faults(targets, targets, tolerance)  # refuses a missing tolerance before the work
    if needs := chosen.reference_needs():
        if reference is None:
            raise AlloopError(
                f"{chosen.label!r} compares with the model's training set. Give it with --reference."
            )
        labelled = Labelled(
            reference.source, np.arange(len(reference.ids)), reference.targets() if needs.labels else None
        )
    ranking = prioritize.rank(chosen, subject.source, count, labelled, seed)
    table = pd.DataFrame({"id": subject.ids, "prediction": ranking.predictions, "score": ranking.scores})
    lines = [*subject.notes, f"Ranked {count:,} inputs by {chosen.label}."]
    if targets is not None:
        faults = task.faults(task.encode(ranking.predictions), targets, tolerance).numpy()
        table = table.assign(label=task.decode(targets), fault=faults)
        lines += _assessment(prioritize.fault_ranks(ranking.order, faults), count)
    lines.append(
        "The error rate of top-ranked inputs is not the model's: they were chosen for being likely mistakes."
    )
    table = table.iloc[ranking.order]
    table.insert(0, "rank", range(1, count + 1))
    return table, lines


def _assessment(ranks: np.ndarray, count: int) -> list[str]:
    if not len(ranks):
        return ["The model made no mistake on these inputs, so APFD is undefined."]
    budgets = sorted({max(1, count * percent // 100) for percent in (1, 10, 25)})
    return [
        f"{len(ranks):,} faults, which is {len(ranks) / count:.1%} of all inputs.",
        f"APFD {prioritize.apfd_of(ranks, count):.3f}; Byun's score {prioritize.byun_score(ranks, count):.1%}.",
        "Faults found: " + ", ".join(f"{(ranks <= n).sum():,} in the first {n:,}" for n in budgets) + ".",
    ]
