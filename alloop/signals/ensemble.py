"""Several trained modules as one. Their outputs are a second source of samples, besides dropout."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from alloop.signals.calling import ModuleAdapter, OutputKey, copied
from alloop.signals.preparing import BatchPreparer
from alloop.tasks.base import Task


class Ensemble(nn.Module):
    """Gives the members' mean prediction, in the form in which they give theirs.

    Lakshminarayanan, Pritzel and Blundell 2017, "Simple and Scalable Predictive Uncertainty Estimation
    using Deep Ensembles".

    Attributes:
        adapters: One for each member.
    """

    takes_any_batch = True

    def __init__(
        self, members: Iterable[nn.Module], task: Task, which_output: OutputKey | None = None
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self._task = task
        self.adapters = [ModuleAdapter(member, which_output) for member in self.members]
        self._preparers = [BatchPreparer(adapter, task) for adapter in self.adapters]

    def batch_for(self, member: int, batch: Any) -> Any:
        """A member's own copy of a batch, after its own hooks."""
        return self._preparers[member].for_scoring(copied(batch))

    def sample(self, batch: Any, size: int = 0, digests: Any = None) -> tuple[Tensor, Tensor]:
        """The mean (n, width), and each member's outputs (n, members, width). The rest is for dropout."""
        outputs = [adapter(self.batch_for(member, batch)) for member, adapter in enumerate(self.adapters)]
        of_members = torch.stack(outputs, 1)
        return self._task.average(of_members), of_members

    def forward(self, batch: Any) -> Tensor:
        mean, _ = self.sample(batch)
        return mean
