"""Lightning's batch hooks, called outside a Trainer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch

from alloop.data.trees import map_tensors

HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
CPU = torch.device("cpu")


def own_hooks(owner: Any) -> list[str]:
    """Those that a LightningModule or a DataModule has of its own."""
    methods = {name: getattr(owner, name, None) for name in HOOKS}
    return [name for name, method in methods.items() if method and not _is_lightnings(method)]


def _is_lightnings(method: Any) -> bool:
    return getattr(method, "__qualname__", "").startswith("DataHooks.")


def through_hooks(
    batch: Any, device: torch.device, module: Any = None, datamodule: Any = None, training: bool = False
) -> Any:
    """As a Trainer moves a batch. Where both have a hook, that of the DataModule counts."""
    owners = {name: owner for owner in (module, datamodule) for name in own_hooks(owner)}
    before, transfer, after = HOOKS
    with ExitStack() as stack:
        for owner in {id(owner): owner for owner in owners.values()}.values():
            stack.enter_context(attached(owner, stage(training, datamodule)))
        if before in owners:
            batch = owners[before].on_before_batch_transfer(batch, 0)
        if transfer in owners:
            batch = owners[transfer].transfer_batch_to_device(batch, device, 0)
        else:
            batch = map_tensors(batch, lambda tensor: tensor.to(device))
        if after in owners:
            batch = owners[after].on_after_batch_transfer(batch, 0)
    return batch


def stage(training: bool = False, datamodule: Any = None) -> SimpleNamespace:
    """Hooks ask `self.trainer` for the stage. They get one answer, whether or not there is a Trainer."""
    return SimpleNamespace(
        training=training,
        predicting=not training,
        validating=False,
        testing=False,
        evaluating=False,
        sanity_checking=False,
        current_epoch=0,
        global_step=0,
        world_size=1,
        global_rank=0,
        local_rank=0,
        is_global_zero=True,
        datamodule=datamodule,
    )


@contextmanager
def attached(owner: Any, trainer: Any) -> Iterator[None]:
    """With this as `owner.trainer`."""
    try:
        before = getattr(owner, "trainer", None)
    except RuntimeError:  # a LightningModule that has none
        before = None
    owner.trainer = trainer
    try:
        yield
    finally:
        owner.trainer = before
