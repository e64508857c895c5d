"""Cuts a traceable module in two: the part that no dropout reaches, and the rest."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

from torch import Tensor, fx, nn

from alloop.seeds import seeded
from alloop.signals.masks import SharedMasks


@dataclass
class Split:
    prefix: nn.Module  # batch -> the values that the suffix starts from
    suffix: fx.GraphModule
    last: nn.Linear | None  # set where the suffix is one dropout and then this layer


def split(module: nn.Module, batch: Tensor) -> Split:
    """Raises whatever tracing raises; the caller then takes the plain path."""
    traced = _trace(module)
    sampled = _sampled_nodes(traced, batch)
    nodes = list(traced.graph.nodes)
    shared = [node for node in nodes if node not in sampled and any(user in sampled for user in node.users)]

    before, after = fx.Graph(), fx.Graph()
    copies: dict[fx.Node, Any] = {}
    for node in nodes:
        if node not in sampled:
            copies[node] = before.node_copy(node, copies.__getitem__)
    before.output(tuple(copies[node] for node in shared))
    copies = {node: after.placeholder(f"shared_{number}") for number, node in enumerate(shared)}
    for node in nodes:
        if node in sampled:
            copies[node] = after.node_copy(node, copies.__getitem__)

    steps = [node for node in nodes if node in sampled and node.op != "output"]
    layers = [traced.get_submodule(str(node.target)) if node.op == "call_module" else None for node in steps]
    foldable = len(steps) == 2 and len(shared) == 1 and isinstance(layers[1], nn.Linear)
    last = layers[1] if foldable and isinstance(layers[1], nn.Linear) else None
    return Split(fx.GraphModule(traced, before), fx.GraphModule(traced, after), last)


def _trace(module: nn.Module) -> fx.GraphModule:
    # Tracing runs forward() on stand-ins, which the module may keep, and adds constants to it.
    states = [(part, copy.copy(vars(part))) for part in module.modules()]
    try:
        with seeded("trace"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return fx.symbolic_trace(module)
    finally:
        for part, state in states:
            vars(part).clear()
            vars(part).update(state)


def _sampled_nodes(traced: fx.GraphModule, batch: Tensor) -> set[fx.Node]:
    """The nodes that apply dropout, found by running them, and all that follows from those."""
    masks = SharedMasks(0).during(0, len(batch))
    sampled: set[fx.Node] = set()

    class Watcher(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            calls = len(masks.shapes)
            result = super().run_node(node)
            follows = any(source in sampled for source in node.all_input_nodes)
            if follows or len(masks.shapes) > calls or node.op == "output":
                sampled.add(node)
            return result

    with masks:
        Watcher(traced).run(batch)
    return sampled
