"""A pretrained encoder under a new head."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.fx
from torch import Tensor, nn

from alloop.models.finetuning.backbones import Backbone
from alloop.models.networks import Scale
from alloop.tasks.base import Task, Trait

_DROPOUT = 0.1


class Features(nn.Module):
    """The backbone's vectors, scaled to about 1 in each unit. A table's other columns stand beside them."""

    def __init__(self, backbone: Backbone, units: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.scale = Scale(units)
        self.units = units

    def forward(self, inputs: Any) -> Tensor:
        if not isinstance(inputs, Mapping):
            return self.scale(self.backbone(inputs))
        vectors = self.scale(self.backbone(inputs["texts"]))
        return torch.cat([vectors, math.sqrt(self.units) * inputs["columns"]], 1)


@torch.fx.wrap
def _in_one_step(features: Features, inputs: Any) -> Tensor:
    """Tracing does not look inside. So a backbone without dropout runs once for all of BALD's passes."""
    return features(inputs)


class FineTuned(nn.Module):
    """Features, dropout and a linear head. It takes a list of texts, or processed pictures.

    Args:
        units: The width of the backbone's vectors.
        columns: The number of values beside them.
    """

    has_started: Tensor

    def __init__(self, backbone: Backbone, units: int, columns: int, task: Task) -> None:
        super().__init__()
        self.features = Features(backbone, units)
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Linear(units + columns, task.width)
        self.unscale = Scale(task.width) if Trait.NUMBERS in task.traits else None
        self.register_buffer("has_started", torch.tensor(False))

    def forward(self, inputs: Any) -> Tensor:
        outputs = self.head(self.dropout(_in_one_step(self.features, inputs)))
        if self.unscale is None:
            return outputs
        return self.unscale(outputs)
