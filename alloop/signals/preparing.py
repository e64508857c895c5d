"""From a batch of inputs to what a module is called with, alike in training and in scoring.

Both cast the batch to the module's types, and then pass it through a LightningModule's own batch hooks.
In training the Trainer calls those. Here they are called in its order, on a batch of the same form.
A batch of the user's own collate function has its form already, and also passes through a DataModule's hooks.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alloop.data import trees
from alloop.data.feeding.collation import Collated
from alloop.data.feeding.hooks import own_hooks, through_hooks
from alloop.data.inputs import Inputs
from alloop.errors import cause, warn
from alloop.signals.arguments import LABEL_KEYS
from alloop.signals.calling import ModuleAdapter, copied, device_of, same_tensors
from alloop.tasks.base import Task


@dataclass(frozen=True)
class BatchForm:
    """How inputs and targets make one batch for a LightningModule.

    Attributes:
        label_key: Where the targets go if the inputs are a mapping.
        pair: What holds the two otherwise.
        column: Whether targets (n,) become (n, 1).
        flat: Whether several inputs stand side by side with the targets, as (a, b, y).
    """

    label_key: str
    pair: type = tuple
    column: bool = False
    flat: bool = False

    def join(self, inputs: Any, targets: Tensor) -> Any:
        if isinstance(inputs, Collated):  # it has them already
            return inputs.value
        if self.column and targets.ndim == 1:
            targets = targets[:, None]
        if isinstance(inputs, Mapping):
            return {**inputs, self.label_key: targets}
        if self.flat:
            return self.pair((*inputs, targets))
        return self.pair((inputs, targets))


def batch_forms(inputs: Any, label_key: str | None, column: bool) -> list[BatchForm]:
    """The form of the user's dataset, and then those that a module's usual loader would have made of it."""
    own_key = label_key or "labels"
    if isinstance(inputs, Collated):
        return [BatchForm(own_key)]
    if isinstance(inputs, Mapping):  # the collators of transformers rename "label" to "labels"
        return [BatchForm(key, column=column) for key in dict.fromkeys([own_key, *LABEL_KEYS])]
    forms = [BatchForm(own_key, pair, column) for pair in (tuple, list)]
    if isinstance(inputs, list) and not trees.is_run(inputs):
        forms.append(BatchForm(own_key, list, column, flat=True))
    return forms


def lightning_base(module: nn.Module) -> type | None:
    """The LightningModule class, of either package, that a module derives from."""
    for base in reversed(type(module).__mro__):
        if base.__name__ == "LightningModule":
            return base
    return None


def overrides(module: nn.Module, method: str) -> bool:
    """Whether this is a LightningModule with such a method of its own."""
    base = lightning_base(module)
    if base is None:
        return False
    return getattr(getattr(module, method), "__func__", None) is not getattr(base, method)


class BatchPreparer:
    """Prepares the batches of these inputs for one module."""

    def __init__(self, adapter: ModuleAdapter, task: Task, inputs: Inputs | None = None) -> None:
        self._adapter = adapter
        self._task = task
        self._label_key = getattr(inputs, "label_key", None)
        feed = getattr(inputs, "feed", None)
        self._transfer = partial(through_hooks, datamodule=getattr(feed, "datamodule", None))
        self._hooks = own_hooks(adapter.module) if lightning_base(adapter.module) else []
        self._is_tried = False
        self._form: BatchForm | None = None  # None: the hooks take the inputs alone

    def for_training(self, batch: Any, device: torch.device) -> Any:
        """What the Trainer is handed. A module's own hooks expect it on the CPU."""
        if self._hooks:
            device = torch.device("cpu")
        return self._adapter.fit(batch, device)

    def for_scoring(self, batch: Any, device: torch.device | None = None) -> Any:
        """What `forward` is called with, by default on the module's device."""
        device = device or device_of(self._adapter.module)
        if isinstance(batch, Collated):
            return self._as_authored(batch, device)
        if self._hooks and not self._is_tried:
            self._find_form(self.for_training(batch, device), device)
        batch = self.for_training(batch, device)
        if not self._hooks:
            return batch
        return self._through_hooks(batch, self._form, device)

    def for_plain_module(self, batch: Collated, device: torch.device, training: bool) -> Any:
        """The arguments of a module that has no hooks, and whose training step is alloop's."""
        value = (batch.transfer or self._transfer)(batch.value, device, training=training)
        arguments = self._adapter.arguments(batch._replace(value=self._adapter.fit_floats(value)))
        if isinstance(arguments, Tensor) and not lightning_base(self._adapter.module):
            return self._adapter.fit(arguments)
        return arguments

    def _as_authored(self, batch: Collated, device: torch.device) -> Any:
        if self._adapter.takes_any_batch:
            return batch._replace(transfer=self._transfer)
        if self._hooks and not self._is_tried:
            self._find_form(batch, device)
        if not self._hooks:
            return self.for_plain_module(batch, device, training=False)
        value = self._adapter.fit_floats(self._through_hooks(batch, None, device))
        return self._adapter.arguments(batch._replace(value=value))

    def _find_form(self, batch: Any, device: torch.device) -> None:
        self._is_tried = True
        names = " and ".join(self._hooks)
        errors = []
        forms = [form for column in (False, True) for form in batch_forms(batch, self._label_key, column)]
        for form in (*forms, None):
            try:
                once, twice = (self._through_hooks(copied(batch), form, device) for _ in range(2))
            except Exception as error:
                errors.append(error)
                continue
            self._form = form
            if not same_tensors(once, twice):
                warn(
                    f"The module's {names} changes a batch at random outside training too, so scores and "
                    "accuracy are noisy. Augment only `if self.trainer.training`."
                )
            return
        self._hooks = []
        warn(
            f"The module's {names} fails outside training ({cause(errors[0])}), so inputs are scored without "
            "it. Scores and accuracy are wrong if the model needs it."
        )

    def _through_hooks(self, inputs: Any, form: BatchForm | None, device: torch.device) -> Any:
        module: Any = self._adapter.module
        if isinstance(inputs, Collated):
            return (inputs.transfer or self._transfer)(inputs.value, device, module)
        batch = inputs
        if form is not None:
            batch = form.join(inputs, self._blank_targets(_count(inputs)))
        batch = through_hooks(batch, device, module)
        if form is None:
            return batch
        return _inputs_in(batch, form, isinstance(inputs, Tensor))

    def _blank_targets(self, count: int) -> Tensor:
        """Hooks are written for batches that have labels. No true one is ever scored."""
        return self._task.predict(torch.zeros(count, max(1, self._task.width)))


def _count(inputs: Any) -> int:
    if isinstance(inputs, Mapping):
        return _count(next(iter(inputs.values())))
    if isinstance(inputs, list | tuple) and isinstance(inputs[0], Tensor):
        return len(inputs[0])
    return len(inputs)


def _inputs_in(batch: Any, form: BatchForm, were_one_tensor: bool) -> Any:
    """The inputs in what the hooks returned, which may have another form than they were given."""
    if isinstance(batch, list | tuple):
        return list(batch[:-1]) if form.flat else batch[0]
    if not isinstance(batch, Mapping):
        return batch
    inputs = {key: value for key, value in batch.items() if key not in (form.label_key, *LABEL_KEYS)}
    if were_one_tensor:
        return next(iter(inputs.values()))
    return inputs
