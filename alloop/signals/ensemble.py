"""Several trained modules as one. Their outputs are a second source of samples, besides dropout."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from alloop.data.task import Task
from alloop.signals.calling import Caller


class Ensemble(nn.Module):
    """Gives the members' mean prediction, in the form in which they give theirs."""

    def __init__(self, members: Iterable[nn.Module], task: Task) -> None:
        super().__init__()
        self.members, self._task = nn.ModuleList(members), task
        self._calls = [Caller(member) for member in self.members]

    def sample(self, batch: Any, size: int = 0) -> tuple[Tensor, Tensor]:
        """The mean (n, width), and each member's outputs (n, members, width)."""
        each = torch.stack([call(batch) for call in self._calls], 1)
        if self._task.name == "regression" or getattr(self._task, "probabilities", False):
            return each.mean(1), each
        log_probs = self._task.read(each.flatten(0, 1)).log_softmax(1).unflatten(0, each.shape[:2])
        return log_probs.logsumexp(1) - math.log(each.shape[1]), each

    def forward(self, batch: Any) -> Tensor:
        return self.sample(batch)[0]
