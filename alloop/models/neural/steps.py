"""LightningModules that train a plain nn.Module."""

import itertools
import math
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from alloop.data.trees import map_tensors
from alloop.models.losses import Criterion
from alloop.models.neural.batches import Batches
from alloop.models.neural.training import Training
from alloop.signals.calling import ModuleAdapter
from alloop.signals.outputs import within_unit
from alloop.tasks.base import Trait

_BURST = 50  # optimizer steps


class Steps(LightningModule):
    """One optimizer step a batch, so that every Trainer option and callback means what it usually does."""

    def __init__(self, module: nn.Module, criterion: Criterion, settings: Training) -> None:
        super().__init__()
        self.module = module
        self._adapter = ModuleAdapter(module, keeps_axes=Trait.DENSE in criterion.task.traits)
        self.criterion = criterion
        self._task = criterion.task
        self._settings = settings
        self._validated: list[tuple[Tensor, Tensor]] = []
        self._training_task = criterion.task

    def forward(self, inputs: Any) -> Tensor:
        outputs = self._adapter(inputs)
        if not self.training:
            return self._task.read(outputs)
        # Some modules give probabilities in evaluation mode only, and logits for the loss.
        if self._training_task.probabilities and not within_unit(outputs):
            self._training_task = replace(self._task, probabilities=False)
        return self._training_task.read(outputs)

    def _loss(self, inputs: Any, targets: Tensor) -> Tensor:
        outputs = self(inputs)
        return self.criterion(outputs, targets, self._training_task.probabilities)

    def _optimizer(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        # Lightning cannot clip gradients for a fused optimizer under mixed precision.
        fused = self.device.type in ("cpu", "cuda") and "mixed" not in self.trainer.precision
        return torch.optim.AdamW(
            trainable, self._settings.lr, weight_decay=self._settings.weight_decay, fused=fused
        )

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        inputs, targets = batch
        loss = self._loss(inputs, targets)
        self.log("train_loss", loss, batch_size=len(targets))
        return loss

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        inputs, targets = batch
        outputs = self(inputs)
        loss = self.criterion(outputs, targets, self._training_task.probabilities)
        self.log("val_loss", loss, batch_size=len(targets))
        self._validated.append((outputs.cpu(), targets.cpu()))

    def on_validation_epoch_end(self) -> None:
        """Of all batches together, since an F1 or a root is no mean of theirs."""
        metrics = self._task.metrics_of_parts(self._validated)
        self._validated.clear()
        for name, value in metrics.items():
            if name != "loss":
                self.log(f"val_{name}", value)

    def configure_optimizers(self) -> Any:
        optimizer = self._optimizer()
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:  # no end is set, so there is none to slow down for
            return optimizer
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: self._settings.rate(step, int(steps))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_fit_end(self) -> None:
        """A Trainer refers to itself, so what it holds stays until the next full garbage collection."""
        self.zero_grad()
        for optimizer in self.trainer.optimizers:
            optimizer.state.clear()


class Bursts(Steps):
    """The same training in bursts of steps, for when nothing watches single ones.

    Lightning's hooks cost more than a small network's arithmetic; here they run once a burst.

    Attributes:
        bursts: What the Trainer iterates, for one epoch, in place of batches.
    """

    def __init__(self, module: nn.Module, criterion: Criterion, settings: Training, batches: Batches) -> None:
        super().__init__(module, criterion, settings)
        self.automatic_optimization = False
        self._steps = settings.steps(len(batches))
        self._endless_batches = itertools.chain.from_iterable(itertools.repeat(batches))
        self.bursts = range(math.ceil(self._steps / _BURST))

    def configure_optimizers(self) -> Any:
        return self._optimizer()

    def training_step(self, batch: Any, batch_idx: int) -> None:
        optimizer = self.trainer.optimizers[0]
        (group,) = optimizer.param_groups
        device = self.device
        first_step = batch_idx * _BURST
        for step in range(first_step, min(first_step + _BURST, self._steps)):
            group["lr"] = self._settings.lr * self._settings.rate(step, self._steps)
            inputs, targets = map_tensors(next(self._endless_batches), lambda tensor: tensor.to(device))
            loss = self._loss(inputs, targets)
            for parameter in group["params"]:  # optimizer.zero_grad, without its overhead
                parameter.grad = None
            loss.backward()
            optimizer.step()
