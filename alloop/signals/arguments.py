"""Which parts of a batch a module's `forward` takes, and how.

The likely ways are tried in turn until one runs. A LightningModule's own steps show how its author calls it.
"""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from alloop.data import trees
from alloop.data.feeding.hooks import attached, stage
from alloop.data.feeding.rows import content
from alloop.data.feeding.transforms import sketch
from alloop.data.trees import Path
from alloop.errors import warn

LABEL_KEYS = ("labels", "label")
_STEPS = ("predict_step", "test_step", "validation_step", "training_step")


class Arguments(NamedTuple):
    """What a module is called with."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


Route = Callable[[nn.Module, Any], Arguments]  # from a batch


@dataclass(frozen=True)
class Picks:
    """A Route that passes parts of the batch as they are.

    Attributes:
        constants: Further keywords.
        is_last_resort: Whether it leaves inputs out only since no other way ran.
    """

    args: tuple[Path, ...] = ()
    kwargs: Mapping[str, Path] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    is_last_resort: bool = False

    def __call__(self, module: nn.Module, batch: Any) -> Arguments:
        named = {name: trees.get(batch, path) for name, path in self.kwargs.items()}
        return Arguments(tuple(trees.get(batch, path) for path in self.args), {**self.constants, **named})

    def leaves_out(self, paths: Collection[Path]) -> list[Path]:
        taken = [*self.args, *self.kwargs.values()]
        return [path for path in paths if not any(path[: len(start)] == start for start in taken)]


def keywords(module: nn.Module, batch: Any) -> dict[str, Any]:
    """The part of a mapping that `forward` takes by name. Empty unless that is all it requires."""
    if not isinstance(batch, Mapping):
        return {}
    parameters = _parameters(module)
    if _takes_any_keyword(parameters):
        return dict(batch)
    if any(is_required(parameter) and name not in batch for name, parameter in parameters.items()):
        return {}
    return {key: value for key, value in batch.items() if key in parameters}


def find_route(module: nn.Module, batch: Any, label_paths: Collection[Path] | None) -> Route:
    """The first way that runs, or else the likeliest. The module must be in evaluation mode.

    Args:
        label_paths: Where a batch of the user's own collate function has its blank labels. None for inputs alone.
    """
    first = None
    for route in _routes(module, batch, label_paths):
        first = first or route
        try:
            arguments = route(module, trees.map_tensors(batch, torch.clone))
            module(*arguments.args, **arguments.kwargs)
        except Exception:
            continue
        if isinstance(route, Picks) and route.is_last_resort:
            _warn_of_unused(route, batch, label_paths or ())
        return route
    assert first is not None
    return first


def _warn_of_unused(route: Picks, batch: Any, label_paths: Collection[Path]) -> None:
    """A value a row, such as an index or a weight, is seldom meant for the model."""
    wide = [path for path, part in _inputs(batch, label_paths).items() if getattr(part, "ndim", 0) > 1]
    unused = route.leaves_out(wide)
    if unused:
        warn(
            f"Of a batch {sketch(batch)}, the model does not take {', '.join(map(trees.spelt, unused))}. "
            "If it should, give its forward an argument for each input."
        )


def _routes(module: nn.Module, batch: Any, label_paths: Collection[Path] | None) -> Iterator[Route]:
    labels = label_paths or ()
    inputs = _inputs(batch, labels)
    tensors = [path for path, part in inputs.items() if isinstance(part, Tensor | PackedSequence)]
    parameters = _parameters(module)
    by_name = _by_name(batch, parameters, labels)
    if label_paths is None:
        yield Picks(((),))
        for form in ("mapping",) if isinstance(batch, Mapping) else ("pair", "flat"):
            labelled, places = _with_labels(form, batch)
            yield from (
                partial(_beside_labels, form, route) for route in _from_steps(module, labelled, places)
            )
    else:
        if len(inputs) == 1 and list(parameters)[:1] != ["batch"] and not _takes_only_keywords(parameters):
            yield Picks(tuple(inputs))
        if by_name is not None and not by_name.leaves_out(tensors):
            yield by_name
        yield from _from_steps(module, batch, labels)
    if by_name is not None:
        yield by_name

    outer = [(name,) for name in trees.parts(batch) or () if (name,) not in labels]
    yield Picks(tuple(outer))
    if len(outer) == 1:  # as in ((a, b), y)
        yield Picks(tuple((*outer[0], name) for name in trees.fields(trees.get(batch, outer[0])) or ()))
    yield Picks(tuple(tensors))
    if label_paths is not None:
        yield partial(_as_one_tuple, outer)
        yield Picks(((),))
    for count in range(len(tensors) - 1, 0, -1):
        yield Picks(tuple(tensors[:count]), is_last_resort=True)
    for path in tensors[1:]:
        yield Picks((path,), is_last_resort=True)


def _with_labels(form: str, inputs: Any) -> tuple[Any, list[Path]]:
    """Inputs as a step gets them, with blank labels, and where those are."""
    count = next((len(part) for part in trees.leaves(inputs).values() if getattr(part, "ndim", 0) > 0), 1)
    blank = torch.zeros(count, dtype=torch.long)
    if form == "mapping":
        return {**inputs, **dict.fromkeys(LABEL_KEYS, blank)}, [(key,) for key in LABEL_KEYS]
    if form == "flat" and isinstance(inputs, list | tuple):
        return [*inputs, blank], [(len(inputs),)]
    return [inputs, blank], [(1,)]


def _beside_labels(form: str, route: Route, module: nn.Module, inputs: Any) -> Arguments:
    return route(module, _with_labels(form, inputs)[0])


def _as_one_tuple(paths: list[Path], module: nn.Module, batch: Any) -> Arguments:
    if type(batch) not in (tuple, list):
        return Arguments((batch,), {})
    return Arguments((tuple(trees.get(batch, path) for path in paths),), {})


def _inputs(batch: Any, label_paths: Collection[Path]) -> dict[Path, Any]:
    leaves = trees.leaves(batch)
    return {path: part for path, part in leaves.items() if path not in label_paths and part is not None}


def _parameters(module: nn.Module) -> Mapping[str, inspect.Parameter]:
    with suppress(ValueError):  # TorchScript may show none
        return inspect.signature(module.forward).parameters
    return {}


def _takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def _takes_only_keywords(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return len(parameters) == 1 and _takes_any_keyword(parameters)


def is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def _by_name(
    batch: Any, parameters: Mapping[str, inspect.Parameter], labels: Collection[Path]
) -> Picks | None:
    """None unless the batch has a field for each required parameter."""
    required = [name for name, parameter in parameters.items() if is_required(parameter)]
    takes_any = _takes_any_keyword(parameters)
    picked: dict[str, Path] = {}
    for path, part in trees.walk(batch):
        name = path[-1] if path else None
        if not isinstance(name, str) or (path in labels and name not in required):
            continue
        if name in parameters or (takes_any and isinstance(part, Tensor)):
            picked.setdefault(name, path)
    if not picked or not set(required) <= picked.keys():
        return None
    return Picks(kwargs=picked)


def _from_steps(module: nn.Module, batch: Any, labels: Collection[Path]) -> Iterator[Route]:
    for step in _STEPS:
        if not _has_own_step(module, step):
            continue
        call = intercept(module, step, batch, labels)
        if call is None:
            continue
        if call.picks is not None:
            yield call.picks
        elif call.is_of_forward:  # the step computes some of the arguments, so it must run for each batch
            again = intercept(module, step, batch, labels)
            if again is not None and content(again.arguments) == content(call.arguments):
                yield partial(_replayed, step, labels)


def _has_own_step(module: nn.Module, step: str) -> bool:
    name = getattr(getattr(module, step, None), "__qualname__", None)
    return name is not None and not name.startswith("LightningModule.")


def _replayed(step: str, labels: Collection[Path], module: nn.Module, batch: Any) -> Arguments:
    call = intercept(module, step, batch, labels)
    if call is None:
        raise RuntimeError(f"{step} did not call forward on this batch, as it did on others")
    return call.arguments


class Call(NamedTuple):
    """The first that a step makes of the module or of a layer with weights.

    Attributes:
        picks: How its arguments lie in the batch, if all do.
    """

    arguments: Arguments
    is_of_forward: bool
    picks: Picks | None


class _Reached(BaseException):
    """Ends a step before it can compute, log or learn anything."""


def intercept(
    module: Any, step: str, batch: Any, labels: Collection[Path], training: bool = False
) -> Call | None:
    """Runs a step up to its first call. None if it fails before."""
    batch = trees.map_tensors(batch, torch.clone)
    paths = {id(part): path for path, part in trees.walk(batch)}
    kept = list(trees.walk(batch))  # so that no id is used again, whatever the step does to the batch

    def at_forward(*args: Any, **kwargs: Any) -> None:
        raise _Reached(Arguments(args, kwargs), True)

    def at_layer(layer: nn.Module, args: Any, kwargs: Any) -> None:
        raise _Reached(Arguments(args, kwargs), False)

    method = getattr(module, step)
    further = [0] * (sum(map(is_required, inspect.signature(method).parameters.values())) - 1)
    try:
        with ExitStack() as stack:
            stack.enter_context(attached(module, stage(training)))
            stack.enter_context(patch.dict(vars(module), _scratch(module), forward=at_forward))
            for layer in list(module.modules())[1:]:
                has_weights = next(layer.parameters(), None) is not None
                if has_weights and not isinstance(layer, torch.jit.ScriptModule):
                    stack.enter_context(layer.register_forward_pre_hook(at_layer, with_kwargs=True))
            method(batch, *further)
    except _Reached as reached:
        arguments, is_of_forward = reached.args
        blank = [part for path, part in kept if path in labels]
        arguments = _without_optional(module, arguments, blank)
        return Call(arguments, is_of_forward, _picks_of(arguments, paths))
    except Exception:
        return None
    return None


def _scratch(module: nn.Module) -> dict[str, Any]:
    """Copies of the lists and dicts in which a step may keep what it has seen."""
    own = vars(module).keys() - vars(nn.Module()).keys()
    return {
        name: copy.copy(vars(module)[name])
        for name in own
        if isinstance(vars(module)[name], list | dict | set)
    }


def _without_optional(module: nn.Module, arguments: Arguments, labels: list[Any]) -> Arguments:
    """Given labels, many modules return a loss in place of their outputs."""
    parameters = _parameters(module)

    def is_spare(name: str, value: Any) -> bool:
        is_needed = name in parameters and is_required(parameters[name])
        return not is_needed and any(value is label for label in labels)

    args = arguments.args
    if 0 < len(args) <= len(parameters) and is_spare(list(parameters)[len(args) - 1], args[-1]):
        args = args[:-1]
    return Arguments(
        args, {name: value for name, value in arguments.kwargs.items() if not is_spare(name, value)}
    )


def _picks_of(arguments: Arguments, paths: Mapping[int, Path]) -> Picks | None:
    constants = {name: value for name, value in arguments.kwargs.items() if isinstance(value, bool | None)}
    others = {name: value for name, value in arguments.kwargs.items() if name not in constants}
    if not all(id(value) in paths for value in (*arguments.args, *others.values())):
        return None
    named = {name: paths[id(value)] for name, value in others.items()}
    return Picks(tuple(paths[id(value)] for value in arguments.args), named, constants)
