"""Training one module. The labels flow one way: split, spread, batched, and on to the Trainer."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import nn

from alloop.errors import ModelError
from alloop.models.base import PseudoLabels, Seed, TrainingSet
from alloop.models.losses import Criterion, Loss
from alloop.models.neural.augmentation import jitter
from alloop.models.neural.batches import Batches, Transform
from alloop.models.neural.fed_batches import FedBatches, Loading
from alloop.models.neural.training import Training
from alloop.models.propagation import Graph
from alloop.seeds import seeded, stream
from alloop.signals.calling import ModuleAdapter, channels_last
from alloop.signals.preparing import BatchForm, BatchPreparer, batch_forms
from alloop.tasks.base import Task, Trait

if TYPE_CHECKING:
    from alloop.models.neural.trainer import TrainerOptions

_TRUST = 10  # a given label counts as this many pseudo-labels
_LONGER = 3  # times the steps, where there are pseudo-labels to learn from


@dataclass(frozen=True)
class Fitting:
    """How a round's modules are trained.

    Attributes:
        graph: Spreads the labels over the pool, for semi-supervised training.
        channels_last: Whether batches are put in the faster layout for pictures.
        form: That of a LightningModule's batches; None for a plain module.
        loss: The user's, for a plain module.
        start: Sets a module's first weights from the labels that it is trained on.
        loading: How much of the user's own loader is followed, where there is one.
    """

    task: Task
    training: Training
    trainer: "TrainerOptions"
    graph: Graph | None = None
    channels_last: bool = False
    form: BatchForm | None = None
    loss: Loss | None = None
    start: Callable[[nn.Module, TrainingSet], None] | None = None
    loading: Loading = field(default_factory=Loading)

    def for_rehearsal(self, form: BatchForm, batches: int | None) -> Self:
        """The same without anything of the user's that has a state. It stops after `batches`, if any."""
        training = self.training.model_copy(update={"augment": False})
        trainer = self.trainer.for_rehearsal(batches)
        loading = self.loading._replace(uses_workers=False)
        return replace(self, training=training, trainer=trainer, graph=None, form=form, loading=loading)

    def train(self, module: nn.Module, labelled: TrainingSet, seed: Seed) -> dict[str, float]:
        """Train `module` in place on preprocessed inputs. Returns the last value of everything logged."""
        training = self.training
        labelled, held_out = _split(labelled, training.validation, seed, self.task)
        if self.start is not None:
            with seeded(*seed, "start"):
                self.start(module, labelled)
        pseudo = labelled.pseudo
        if pseudo is None and self.graph is not None:
            pseudo = PseudoLabels(*self.graph.pseudo_labels(labelled.rows, labelled.targets))
        if pseudo is not None:
            training = _lengthened(training, len(labelled.rows))
            labelled = _with_pseudo_labels(labelled, pseudo)

        batches = self._batches(module, labelled, stream(*seed, "batches"), self._transforms())
        validation = None
        if held_out is not None:
            validation = self._batches(module, held_out)

        with seeded(*seed, "training"), closing(batches):
            criterion = self.criterion(labelled)
            logged = self.trainer.fit(module, criterion, training, batches, validation, self.form, seed)
        check_finite(module)
        return logged

    def _batches(
        self,
        module: nn.Module,
        labelled: TrainingSet,
        rng: np.random.Generator | None = None,
        transforms: Sequence[Transform] = (),
    ) -> Batches:
        size = self.training.batch_size
        device = self.trainer.batch_device
        if labelled.inputs.feed is not None:
            return FedBatches(labelled, size, module, self.task, device, rng, transforms, self.loading)
        preparer = BatchPreparer(ModuleAdapter(module), self.task)
        return Batches(labelled, size, partial(preparer.for_training, device=device), rng, transforms)

    def criterion(self, labelled: TrainingSet) -> Criterion:
        if self.loss is None:
            return Criterion(self.task, self.task.scales(labelled.targets))
        return self.loss.criterion(self.task, labelled.targets)

    def _transforms(self) -> list[Transform]:
        transforms: list[Transform] = []
        if callable(self.training.augment):
            transforms.append(self.training.augment)
        elif self.training.augment:
            transforms.append(jitter)
        if self.channels_last:
            transforms.append(channels_last)
        return transforms


def usual_forms(labelled: TrainingSet) -> list[BatchForm]:
    """Those in which a LightningModule may expect these labels, the likeliest first."""
    inputs = labelled.inputs
    return batch_forms(inputs.batch(labelled.rows[:1].repeat(2)), inputs.label_key, labelled.column_labels)


def check_finite(module: nn.Module) -> None:
    if not all(torch.isfinite(parameter).all() for parameter in module.parameters()):
        raise ModelError(
            "The model diverged: its weights are NaN or infinite after training. Stored labels are kept. "
            "Lower the learning rate, or scale the inputs."
        )


def _split(
    labelled: TrainingSet, share: float, seed: Seed, task: Task
) -> tuple[TrainingSet, TrainingSet | None]:
    """The labels to train on, and those held out for validation."""
    count = len(labelled.rows)
    if not share:
        return labelled, None
    if count < 2:  # a monitor must still find its metric
        return labelled, labelled
    held_count = min(count - 1, max(1, round(share * count)))
    order = stream(*seed, "validation").permutation(count)
    if Trait.ONE_CLASS in task.traits:
        order = _sparing_rare_classes(order, labelled.targets.numpy()[order], held_count)
    return _part(labelled, order[held_count:]), _part(labelled, order[:held_count])


def _sparing_rare_classes(order: np.ndarray, classes: np.ndarray, held_count: int) -> np.ndarray:
    """If the first `held_count` hold all labels of some class, each class's last label moves to the end."""
    if np.isin(classes[:held_count], classes[held_count:]).all():
        return order
    _, from_end = np.unique(classes[::-1], return_index=True)
    is_last = np.isin(np.arange(len(order))[::-1], from_end)
    return order[np.argsort(is_last, kind="stable")]


def _part(labelled: TrainingSet, positions: np.ndarray) -> TrainingSet:
    return replace(labelled, rows=labelled.rows[positions], targets=labelled.targets[positions])


def _lengthened(training: Training, labels: int) -> Training:
    usual_steps = training.steps(math.ceil(labels / training.batch_size))
    steps = min(training.max_steps, _LONGER * usual_steps)
    return training.model_copy(update={"min_steps": steps, "max_steps": steps})


def _with_pseudo_labels(labelled: TrainingSet, pseudo: PseudoLabels) -> TrainingSet:
    rows = np.concatenate([np.tile(labelled.rows, _TRUST), pseudo.rows])
    targets = torch.cat([labelled.targets.repeat(_TRUST), pseudo.targets])
    return replace(labelled, rows=rows, targets=targets, pseudo=None)
