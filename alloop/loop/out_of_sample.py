"""What the run's model says of labelled rows, from fits that saw neither them nor their copies."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from alloop.loop.setup import Setup
from alloop.models.base import Occasion, TrainingSet
from alloop.progress import progress
from alloop.seeds import stream
from alloop.tasks.base import Task, Trait


def cross_validate(
    setup: Setup, task: Task, labelled: TrainingSet, count: int, is_trusted: np.ndarray | None = None
) -> tuple[np.ndarray, Tensor]:
    """The rows that could be judged, and their outputs. Only rows that are trusted train, if those are given."""
    seed = setup.settings.seed
    folds = _folds(task, labelled, count, seed)
    rows = [labelled.rows[:0]]
    outputs = [torch.zeros(0, task.width)]
    with progress("Cross-validating", count) as advance:
        for fold in np.unique(folds).tolist():
            trains = folds != fold
            if is_trusted is not None:
                trains &= is_trusted
            if trains.any():
                occasion = Occasion(setup.run_name, labels=len(labelled.rows), part=f"fold-{fold}")
                part = replace(
                    labelled, rows=labelled.rows[trains], targets=labelled.targets[trains], occasion=occasion
                )
                rows.append(labelled.rows[folds == fold])
                outputs.append(setup.fit(task, part, (seed, "fold", fold)).outputs(labelled.inputs, rows[-1]))
            advance(1)
    return np.concatenate(rows), torch.cat(outputs)


def _folds(task: Task, labelled: TrainingSet, count: int, seed: int) -> np.ndarray:
    """Copies share one, and each class is spread evenly."""
    digests = labelled.inputs.digests[labelled.rows]
    _, firsts, contents = np.unique(digests, return_index=True, return_inverse=True)
    order = stream(seed, "folds").permutation(len(firsts))
    if Trait.ONE_CLASS in task.traits:
        order = order[np.argsort(labelled.targets.numpy()[firsts][order], kind="stable")]
    return (np.argsort(order) % count)[contents]
