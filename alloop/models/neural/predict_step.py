"""Whether a LightningModule's predict_step, which alloop does not call, predicts what its forward does."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.errors import warn
from alloop.numerics import spaced_rows
from alloop.seeds import seeded
from alloop.signals.calling import ModuleAdapter, copied, evaluating, matrix
from alloop.signals.preparing import BatchPreparer, batch_forms, overrides
from alloop.tasks.base import Task, Trait

_ROWS = 8


def warn_of_predict_step(spare: Any, inputs: Inputs, task: Task) -> None:
    """Nothing is said of a step that fails here, or returns another shape than forward."""
    if not overrides(spare, "predict_step"):
        return
    adapter = ModuleAdapter(spare)
    rows = spaced_rows(len(inputs), _ROWS)
    differs = False
    with suppress(Exception), evaluating(spare), seeded("probe"):
        batch = BatchPreparer(adapter, task, inputs).for_scoring(inputs.batch(rows))
        outputs = adapter(copied(batch))
        blank = task.predict(torch.zeros(_ROWS, task.width))
        labelled = batch_forms(batch, inputs.label_key, column=False)[0].join(batch, blank)
        results = (_predicted(spare, given, outputs.shape) for given in (labelled, batch))
        differs = any(result is not None and _differ(result, outputs, task) for result in results)
    if differs:
        warn(
            "The module's predict_step predicts something else than its forward. Scores, accuracy and "
            "predictions come from forward: have that return the logits, or numbers on the labels' scale."
        )


def _predicted(spare: Any, batch: Any, shape: torch.Size) -> Tensor | None:
    with suppress(Exception):
        result = spare.predict_step(copied(batch), 0)
        if result.is_floating_point() and matrix(result).shape == shape:
            return matrix(result)
    return None


def _differ(result: Tensor, outputs: Tensor, task: Task) -> bool:
    """A softmax in the step changes no prediction."""
    if Trait.NUMBERS in task.traits:
        return not torch.allclose(result, outputs.to(result), rtol=0.05, atol=1e-3)
    return Trait.ONE_CLASS in task.traits and not torch.equal(result.argmax(1), outputs.argmax(1))
