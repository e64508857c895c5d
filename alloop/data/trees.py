"""Rows and batches as trees: tuples, lists, mappings, named tuples, dataclasses and like objects, however nested."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

Path = tuple[Any, ...]  # the positions, keys or attribute names that lead to a part

_MOVABLE_OF_PACKED = ("data", "sorted_indices", "unsorted_indices")  # its batch_sizes must stay on the CPU


def parts(node: Any) -> dict[Any, Any] | None:
    """What a container holds, by position or name. None for anything else."""
    if isinstance(node, Tensor | str | int | float):
        return None
    if type(node) in (list, tuple):
        return dict(enumerate(node))
    if isinstance(node, Mapping):
        return dict(node.items())
    if isinstance(node, PackedSequence):
        return {name: getattr(node, name) for name in _MOVABLE_OF_PACKED}
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node, strict=True))
    if dataclasses.is_dataclass(node) and not callable(node):
        return {field.name: getattr(node, field.name, None) for field in dataclasses.fields(node)}
    if _is_record(node):
        return dict(vars(node))
    return None


def _is_record(node: Any) -> bool:
    """An object of the user's own that serves as a dataclass would."""
    if callable(node) or hasattr(node, "shape") or not hasattr(node, "__dict__"):
        return False
    return "label" in vars(node) or any(isinstance(part, Tensor | np.ndarray) for part in vars(node).values())


def changed(node: Any, changes: Mapping[Any, Any]) -> Any:
    """A copy of a container, of the same type, with some of its parts replaced."""
    if type(node) in (list, tuple):
        return type(node)(changes.get(position, part) for position, part in enumerate(node))
    if isinstance(node, tuple):
        return node._replace(**changes)  # type: ignore[attr-defined]
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return {**node, **changes}
    other = copy.copy(node)
    for name, part in changes.items():
        if isinstance(other, MutableMapping):
            other[name] = part
        else:
            object.__setattr__(other, name, part)  # also where a dataclass is frozen
    return other


def map_leaves(node: Any, function: Callable[[Any], Any]) -> Any:
    """A copy of the containers, with the function's result for all else."""
    held = parts(node)
    if held is None:
        return function(node)
    return changed(node, {name: map_leaves(part, function) for name, part in held.items()})


def map_tensors(batch: Any, function: Callable[[Tensor], Tensor]) -> Any:
    """The batch with each tensor replaced, however it is nested."""
    if isinstance(batch, Tensor):
        return function(batch)
    held = parts(batch)
    if held is None:
        return batch
    return changed(batch, {name: map_tensors(part, function) for name, part in held.items()})


def is_run(node: Any) -> bool:
    """Whether this is a sequence of like values, such as tokens, rather than a container of fields."""
    if type(node) not in (list, tuple):
        return False
    return all(isinstance(part, int | float) for part in node) or all(isinstance(part, str) for part in node)


def fields(node: Any, path: Path = ()) -> dict[Any, Any] | None:
    """Like `parts`, but a run of values is one field, unless it is a whole row in a tuple."""
    is_whole_tuple = not path and isinstance(node, tuple)
    if isinstance(node, PackedSequence) or (is_run(node) and not is_whole_tuple):
        return None
    return parts(node)


def walk(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A value and every field within it, containers first."""
    yield path, node
    for name, part in (fields(node, path) or {}).items():
        yield from walk(part, (*path, name))


def leaves(node: Any) -> dict[Path, Any]:
    """The fields that hold no others."""
    return {path: part for path, part in walk(node) if fields(part, path) is None}


def get(node: Any, path: Path) -> Any:
    """Raises KeyError where there is no such part."""
    for name in path:
        node = (parts(node) or {})[name]
    return node


def put(node: Any, path: Path, value: Any) -> Any:
    """A copy with `value` at `path`."""
    if not path:
        return value
    name, *rest = path
    if rest:
        value = put(get(node, (name,)), tuple(rest), value)
    return changed(node, {name: value})


def spelt(path: Path) -> str:
    """A path as `label=` takes it."""
    if len(path) == 1:
        return repr(path[0])
    return repr(path)
