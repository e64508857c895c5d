"""Labelled inputs, served a whole batch at a time. A DataLoader would fetch and stack them row by row."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs, Subset
from alloop.models.base import TrainingSet
from alloop.models.preprocess.computed import ComputedInputs
from alloop.signals.calling import ModuleAdapter, evaluating
from alloop.signals.preparing import BatchForm, BatchPreparer
from alloop.tasks.base import Task, Trait

Transform = Callable[[Any], Any]  # of a batch of inputs

_MOST_HELD = 2**28  # bytes of training inputs kept as one tensor
_MANY_COLUMNS = 2048  # from which on sparse rows are made dense only a batch at a time


class Batches:
    """Iterates one epoch of (inputs, targets).

    Args:
        labelled: The rows to serve, with their inputs preprocessed.
        convert: Gives a batch the module's types and device.
        rng: Shuffles each epoch anew. Without it, the rows keep their order.
        transforms: Applied in turn to each batch.

    Attributes:
        rank: Whose part of each batch is served, once they are `divided`.
    """

    rank = 0
    _processes = 1

    def __init__(
        self,
        labelled: TrainingSet,
        batch_size: int,
        convert: Transform,
        rng: np.random.Generator | None = None,
        transforms: Sequence[Transform] = (),
    ) -> None:
        self.labelled = labelled
        self.batch_size = batch_size
        self._convert = convert
        self._rng = rng
        self._transforms = transforms
        self._rows = labelled.rows
        self._targets = labelled.targets
        # Batch normalisation needs two rows in each batch.
        if len(self._rows) == 1:
            self._rows = self._rows.repeat(2)
            self._targets = self._targets.repeat_interleave(2, dim=0)
        self._count = min(math.ceil(len(self._rows) / batch_size), len(self._rows) // 2)

        self._on_device: Tensor | None = None
        self._inputs: Inputs = Subset(labelled.inputs, self._rows)
        self._hold_inputs()

    def _hold_inputs(self) -> None:
        """Prepare them once, where they are few enough."""
        labelled = self.labelled
        first = labelled.inputs.take(self._rows[:1])
        if labelled.inputs.kind == "sparse" and first.numel() >= _MANY_COLUMNS:
            if isinstance(labelled.inputs, ComputedInputs):
                self._inputs = labelled.inputs.part(self._rows)
        elif isinstance(first, Tensor) and first.nbytes * len(self._rows) <= _MOST_HELD:
            held = self._convert(labelled.inputs.take(self._rows))
            self._on_device = held
            self._targets = self._targets.to(held.device)

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        """The fit is over."""

    def divided(self, processes: int) -> Self:
        """For DDP, where each process takes a batch of the usual size at each step."""
        divided = copy.copy(self)
        count = min(self._count, math.ceil(len(self._rows) / (processes * self.batch_size)))
        vars(divided).update(_processes=processes, _count=count)
        return divided

    def __iter__(self) -> Iterator[tuple[Any, Tensor]]:
        for chosen in self._epoch():
            batch = self._take(chosen)
            for transform in self._transforms:
                batch = transform(batch)
            yield batch, self._targets.index_select(0, chosen)

    def _epoch(self) -> Iterator[Tensor]:
        """The positions in each batch."""
        if self._rng is None:
            order = np.arange(len(self._rows))
        else:
            order = self._rng.permutation(len(self._rows))
        positions = torch.from_numpy(order).to(self._targets.device)
        for chosen in positions.tensor_split(self._count):  # even sizes, so the last is no stub
            yield self._own_part(chosen)

    def _own_part(self, positions: Tensor) -> Tensor:
        """Some are repeated, as by a DistributedSampler, so that each process has as many, and two at least."""
        if self._processes == 1:
            return positions
        size = max(2, math.ceil(len(positions) / self._processes))
        own = torch.arange(size, device=positions.device) * self._processes + self.rank
        return positions[own % len(positions)]

    def _take(self, positions: Tensor) -> Any:
        if self._on_device is not None:
            return self._on_device.index_select(0, positions)
        return self._convert(self._inputs.take(positions.numpy()))


class OwnStepBatches:
    """Batches as a LightningModule's own steps expect them: in the form of the user's dataset."""

    def __init__(self, batches: Batches, task: Task, returned_width: int, form: BatchForm) -> None:
        self._form = form
        self._batches = batches
        self._task = task
        self._returned_width = returned_width

    def __len__(self) -> int:
        return len(self._batches)

    @property
    def dataset(self) -> "LabelledRows":
        """Modules and callbacks read this and `batch_size` of a Trainer's loaders, as of a DataLoader."""
        return LabelledRows(self._batches.labelled, self._task)

    @property
    def batch_size(self) -> int:
        return self._batches.batch_size

    def __iter__(self) -> Iterator[Any]:
        for batch, encoded in self._batches:
            yield self._form.join(batch, self._task.step_targets(encoded, self._returned_width))


class LabelledRows:
    """A dataset of the labelled rows alone, without augmentation."""

    def __init__(self, labelled: TrainingSet, task: Task) -> None:
        self._labelled = labelled
        self._task = task
        self.targets = labelled.targets

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, position: int) -> Any:
        inputs = self._labelled.inputs
        sample = inputs.sample(int(self._labelled.rows[position]))
        collation = getattr(inputs.feed, "collation", None)
        if collation is None:
            return sample, self.targets[position]
        (label,) = collation.form.values(self._task, self.targets[position][None])
        return collation.slot.fill(sample, label)


def returned_width(module: nn.Module, task: Task, labelled: TrainingSet) -> int:
    """How many values the module returns for an input. One may stand for two outputs, and for no other number."""
    if task.width != 2 or Trait.DENSE in task.traits:
        return task.width
    with evaluating(module):
        return trial_outputs(module, task, labelled.inputs).shape[1]


def trial_outputs(module: nn.Module, task: Task, inputs: Inputs) -> Tensor:
    """What the module returns for a few copies of the first input."""
    adapter = ModuleAdapter(module)
    preparer = BatchPreparer(adapter, task, inputs)
    return adapter(preparer.for_scoring(inputs.batch(np.zeros(3, int))))
