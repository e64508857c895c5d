"""Labelled rows in the batches that the user's own sampler, transforms, collate function and workers make."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data import trees
from alloop.data.feeding.collation import Collated
from alloop.data.feeding.sampling import Epoch, Sampling
from alloop.data.feeding.workers import Workers
from alloop.errors import SettingsError
from alloop.models.base import TrainingSet
from alloop.models.neural.batches import Batches, Transform
from alloop.seeds import seeded
from alloop.signals.arguments import Arguments
from alloop.signals.calling import ModuleAdapter
from alloop.signals.preparing import BatchPreparer, lightning_base
from alloop.tasks.base import Task


class Loading(NamedTuple):
    """Trials do without workers, which would not pay for a few batches, and some without augmentation."""

    uses_workers: bool = True
    augments: bool = True


class FedBatches(Batches):
    """Batches for inputs that have a Feed. Call `close` after the fit, to end its workers.

    One stream of batches serves all epochs, since starting workers takes longer than an epoch of few labels.
    Each batch has its own seed, so the number of workers changes nothing.

    Args:
        rng: Without it the batches are for validation: in order, and not augmented.
    """

    def __init__(
        self,
        labelled: TrainingSet,
        batch_size: int,
        module: nn.Module,
        task: Task,
        device: torch.device,
        rng: np.random.Generator | None = None,
        transforms: Sequence[Transform] = (),
        loading: Loading = Loading(),  # noqa: B008
    ) -> None:
        feed = labelled.inputs.feed
        assert feed is not None
        self.labelled = labelled
        self._feed = feed
        self.batch_size = batch_size
        self._task = task
        self._device = device
        self._transforms = transforms
        self._is_training = rng is not None
        self._is_augmented = loading.augments and self._is_training
        self._has_own_steps = lightning_base(module) is not None
        self._sampling = Sampling(shuffles=False)
        self._workers = Workers()
        self._seed = 0
        if rng is not None:
            self._sampling = feed.sampling or Sampling()
            self._seed = int(rng.integers(2**32))
            self._workers = feed.workers if loading.uses_workers else Workers()
        self._preparer = BatchPreparer(ModuleAdapter(module), task, labelled.inputs)
        self._streams: dict[int, Iterator[Any]] = {}  # by the number of processes; copies share it
        self._count = len(next(self._epochs()))
        if not self._has_own_steps:
            self._check_plain_module()

    def _check_plain_module(self) -> None:
        collation = self._feed.training_collation
        if (
            self._is_augmented
            and collation is not None
            and collation.mixes
            and collation is not self._feed.collation
        ):
            raise SettingsError(
                "The training loader's collate function mixes the labels of several rows, which only a "
                "LightningModule's own training_step can learn from."
            )
        # Finds how the module is called, before a Trainer moves or casts it.
        self._preparer.for_scoring(self.labelled.inputs.batch(np.resize(self.labelled.rows, 2)))

    def divided(self, processes: int) -> Self:
        divided = copy.copy(self)
        vars(divided).update(_processes=processes)
        vars(divided).update(_count=len(next(divided._epochs())))  # noqa: SLF001
        return divided

    def close(self) -> None:
        self._streams.clear()

    def __iter__(self) -> Iterator[tuple[Any, Tensor]]:
        if self._processes not in self._streams or not self._is_training:
            dataset = getattr(getattr(self.labelled.inputs, "augmented", None), "source", None)
            fetch = partial(_fetch, self.labelled, self._task, self._has_own_steps, self._is_augmented)
            self._streams[self._processes] = self._workers.map(fetch, self._jobs(), dataset)
        for _ in range(self._count):
            batch, positions = next(self._streams[self._processes])
            yield self._prepared(batch), self.labelled.targets[positions]

    def _epochs(self) -> Iterator[Epoch]:
        rng = np.random.default_rng(self._seed)
        size = self.batch_size * self._processes
        return self._sampling.epochs(self.labelled.rows, self.labelled.targets, size, rng)

    def _jobs(self) -> Iterator[tuple[Any, np.ndarray]]:
        for number, positions in enumerate(itertools.chain.from_iterable(self._epochs())):
            own = self._own_part(torch.from_numpy(positions)).numpy()
            yield (self._seed, self.rank, number), own

    def _prepared(self, batch: Any) -> Any:
        if not isinstance(batch, Collated):
            batch = self._preparer.for_training(batch, self._device)
        elif not self._has_own_steps:  # else the Trainer calls the hooks
            batch = self._preparer.for_plain_module(batch, self._device, self._is_augmented)
        for transform in self._transforms:
            batch = _applied(transform, batch)
        return batch


def _fetch(
    labelled: TrainingSet, task: Task, with_labels: bool, augmented: bool, job: tuple[Any, np.ndarray]
) -> tuple[Any, np.ndarray]:
    """A batch, and the position of each of its rows among the labelled ones."""
    seed, positions = job
    feed = labelled.inputs.feed
    assert feed is not None
    labels = None
    if with_labels and feed.collation is not None:
        labels = feed.collation.form.values(task, labelled.targets[positions])
    with seeded(*seed):
        batch, order = feed.training_batch(labelled.inputs, labelled.rows[positions], labels, augmented)
    if order is not None:
        positions = positions[order]
    return batch, positions


def _applied(transform: Transform, batch: Any) -> Any:
    """Of a batch that holds more than inputs, the first tensor with several values a row is transformed."""
    if not isinstance(batch, Collated | Arguments):
        return transform(batch)
    for path, part in trees.leaves(batch).items():
        if isinstance(part, Tensor) and part.ndim > 1:
            return trees.put(batch, path, transform(part))
    return batch
