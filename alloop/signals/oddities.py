"""Probes of a user's module for what would make its scores wrong without any error."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from alloop.data.inputs import Inputs
from alloop.errors import warn
from alloop.numerics import spaced_rows
from alloop.seeds import seeded
from alloop.signals.calling import ModuleAdapter, OutputKey, copied, evaluating, same_tensors
from alloop.signals.outputs import warn_of_unread_probabilities, within_unit
from alloop.signals.preparing import BatchPreparer
from alloop.tasks.base import Task, Trait

_SHARE_OF_SPREAD = 0.05  # between inputs; a smaller change, as from quantization, hardly moves a ranking
_SIGMOIDS = (torch.sigmoid, torch.sigmoid_, Tensor.sigmoid, Tensor.sigmoid_, torch.special.expit)


def warn_of_odd_outputs(
    module: nn.Module, inputs: Inputs, task: Task, which_output: OutputKey | None = None
) -> None:
    """Run a few inputs. Warn if the outputs are random, depend on the batch, or are a sigmoid's."""
    adapter = ModuleAdapter(module, which_output)
    preparer = BatchPreparer(adapter, task, inputs)
    rows = spaced_rows(len(inputs), 5)
    with evaluating(module), seeded("probe"):
        try:
            batch, again, other = (
                preparer.for_scoring(inputs.batch(rows[part])) for part in ([0, 2, 1], [0, 2, 1], [4, 2, 3])
            )
            outputs = adapter(copied(batch))
            repeated = adapter(copied(batch))
            among_others = adapter(copied(other))
            reads_logits = Trait.CLASSES in task.traits and not task.probabilities
            is_misread = reads_logits and within_unit(outputs) and _ends_in_sigmoid(adapter, batch)
        except Warning:  # one that the user has made an error
            raise
        except Exception:  # scoring explains it
            return
    if not outputs.shape == repeated.shape == among_others.shape or len(outputs) != 3:
        return
    if is_misread:
        warn_of_unread_probabilities()
    tolerance = _tolerance(module, torch.cat([outputs, among_others]))
    if (outputs - repeated).abs().max() > tolerance:
        warn(
            "The model gives random outputs in evaluation mode, so scores and accuracy are noisy. Pass "
            "training=self.training to F.dropout, and do not trace a module in training mode."
        )
    elif inputs.feed is not None and inputs.feed.collation is not None and inputs.feed.collation.reorders:
        return  # the row that both batches have is not in the same place
    elif same_tensors(batch, again) and (outputs[1] - among_others[1]).abs().max() > tolerance:
        warn(
            "The model's output for an input depends on the others in its batch, so scores and accuracy do too. "
            "Look for a missing batch_first=True or padding mask, or a softmax or mean over axis 0."
        )


def _tolerance(module: nn.Module, outputs: Tensor) -> float:
    """The largest difference between outputs that is rounding, or too small to matter."""
    dtypes = {parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()}
    rounding = max([1e-3, *(4 * torch.finfo(dtype).eps for dtype in dtypes)])
    spread = (outputs.amax(0) - outputs.amin(0)).max()
    return max(rounding * float(outputs.abs().max()), _SHARE_OF_SPREAD * float(spread))


def _ends_in_sigmoid(adapter: ModuleAdapter, batch: Any) -> bool:
    """A few values alone do not tell a sigmoid's from small logits."""
    with _SigmoidWatch() as watch:
        outputs = adapter(copied(batch))
    return watch.latest is not None and torch.equal(watch.latest.flatten().to(outputs), outputs.flatten())


class _SigmoidWatch(TorchFunctionMode):
    """Keeps the result of the latest sigmoid."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SIGMOIDS:
            self.latest = result
        return result
