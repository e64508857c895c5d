"""A wider or narrower last layer for a user's module, when its run has gained or lost a class."""

import torch
from torch import nn


def head_name(module: nn.Module, width: int) -> str | None:
    """The last linear layer with this many outputs. The module's own name is the empty one."""
    names = [
        name
        for name, layer in module.named_modules()
        if type(layer) is nn.Linear and layer.out_features == width
    ]
    return names[-1] if names else None


def widen(module: nn.Module, name: str, width: int) -> None:
    """Give the linear layer of this name fresh outputs after those that it has, or drop its last ones."""
    head = module.get_submodule(name)
    if not isinstance(head, nn.Linear) or head.out_features == width:
        return
    wider = nn.Linear(head.in_features, width, head.bias is not None, head.weight.device, head.weight.dtype)
    with torch.no_grad():
        for part, parameter in wider.named_parameters():
            parameter[: head.out_features] = getattr(head, part)[:width]
            setattr(head, part, parameter)
    head.out_features = width
