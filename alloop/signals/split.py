"""Cuts a traceable module in two: the part that no dropout reaches, and the rest."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, fx, nn

from alloop.seeds import seeded
from alloop.signals.masks import Masks, mask_sets


@dataclass
class Split:
    prefix: nn.Module  # maps a batch to the values that the suffix starts from
    suffix: fx.GraphModule
    last: nn.Linear | None  # set where the suffix is one dropout and then this layer


def split(module: nn.Module, batch: Tensor) -> Split:
    """Raises whatever tracing raises; the caller then takes the plain path."""
    traced = _trace(module)
    sampled = _sampled_nodes(traced, batch)
    before = [node for node in traced.graph.nodes if node not in sampled]
    after = [node for node in traced.graph.nodes if node in sampled]
    shared = [node for node in before if any(user in sampled for user in node.users)]

    prefix = fx.Graph()
    copies = _copy_nodes(before, prefix, {})
    prefix.output(tuple(copies[node] for node in shared))

    suffix = fx.Graph()
    arguments = {node: suffix.placeholder(f"shared_{number}") for number, node in enumerate(shared)}
    _copy_nodes(after, suffix, arguments)

    last = None
    if len(shared) == 1:
        last = _linear_after_dropout(traced, after)
    return Split(fx.GraphModule(traced, prefix), fx.GraphModule(traced, suffix), last)


def _copy_nodes(
    nodes: list[fx.Node], graph: fx.Graph, given: dict[fx.Node, fx.Node]
) -> dict[fx.Node, fx.Node]:
    copies = dict(given)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    return copies


def _linear_after_dropout(traced: fx.GraphModule, nodes: list[fx.Node]) -> nn.Linear | None:
    """The layer, if the nodes are only a dropout, a linear layer and the output."""
    steps = [node for node in nodes if node.op != "output"]
    if len(steps) != 2 or steps[1].op != "call_module":
        return None
    layer = traced.get_submodule(str(steps[1].target))
    if not isinstance(layer, nn.Linear):
        return None
    return layer


class _Tracer(fx.Tracer):
    """Also opens a transformer block whose attention has no dropout, so that the attention can run once."""

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if type(m) is nn.TransformerEncoderLayer and not m.self_attn.dropout and not _has_hooks(m):
            return _encoder_block(m, *args, **kwargs)
        return super().call_module(m, forward, args, kwargs)


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)  # noqa: SLF001


def _encoder_block(
    block: nn.TransformerEncoderLayer,
    src: Tensor,
    src_mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool = False,
) -> Tensor:
    """The block's forward without its checks, which cannot be traced."""

    def attend(x: Tensor) -> Tensor:
        attended = block.self_attn(
            x, x, x, src_key_padding_mask, need_weights=False, attn_mask=src_mask, is_causal=is_causal
        )
        return block.dropout1(attended[0].contiguous())

    def feed_forward(x: Tensor) -> Tensor:
        return block.dropout2(block.linear2(block.dropout(block.activation(block.linear1(x)))))

    if block.norm_first:
        x = src + attend(block.norm1(src))
        return x + feed_forward(block.norm2(x))
    x = block.norm1(src + attend(src))
    return block.norm2(x + feed_forward(x))


def _trace(module: nn.Module) -> fx.GraphModule:
    # Tracing runs forward() on stand-ins, which the module may keep, and adds constants to it.
    states = [(part, copy.copy(vars(part))) for part in module.modules()]
    try:
        with seeded("trace"), warnings.catch_warnings(action="ignore"):
            tracer = _Tracer()
            graph = tracer.trace(module)
            return fx.GraphModule(tracer.root, graph)
    finally:
        for part, state in states:
            vars(part).clear()
            vars(part).update(state)


def _sampled_nodes(traced: fx.GraphModule, batch: Tensor) -> set[fx.Node]:
    """The nodes that apply dropout, found by running them, and all that follows from those."""
    masks = Masks(0).for_pass(0, mask_sets(len(batch)))
    sampled: set[fx.Node] = set()

    class Watcher(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            calls_before = len(masks.shapes)
            result = super().run_node(node)
            applied_dropout = len(masks.shapes) > calls_before
            follows_dropout = any(source in sampled for source in node.all_input_nodes)
            if applied_dropout or follows_dropout or node.op == "output":
                sampled.add(node)
            return result

    with masks:
        Watcher(traced).run(batch)
    return sampled
