"""A training dataset that augments its rows, as it would read them for evaluation.

The user's datasets are never changed: shallow copies get the settings of a dataset that is for evaluation.
"""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import ConcatDataset, Dataset, Subset

from alloop.data.feeding.rows import Rows, content, probed_rows
from alloop.data.feeding.slots import Slot
from alloop.data.feeding.transforms import sketch
from alloop.errors import DataError

Changes = dict[type, dict[str, Any]]  # new values of attributes, for the datasets of each class

_TRANSFORM = re.compile(r"(?!.*(target|label)).*(transform|aug|tfm|preprocess|(\b|_)tfs?\b)", re.IGNORECASE)
_TRAINING = re.compile("train|aug", re.IGNORECASE)


def _is_hugging_face(value: Any) -> bool:
    return hasattr(value, "with_transform") and hasattr(value, "format")


def _attributes(dataset: Any) -> dict[str, Any]:
    if _is_hugging_face(dataset):
        return {"transform": dataset.format["format_kwargs"].get("transform")}
    return getattr(dataset, "__dict__", {})


def _is_dataset(value: Any) -> bool:
    if isinstance(value, Dataset) or _is_hugging_face(value):
        return True
    return not callable(value) and hasattr(value, "__getitem__") and "transform" in _attributes(value)


def _inner(dataset: Any) -> list[Any]:
    if isinstance(dataset, ConcatDataset):
        return list(dataset.datasets)
    return [value for value in _attributes(dataset).values() if _is_dataset(value)]


def _layers(dataset: Any) -> Iterator[Any]:
    """A dataset and those that it wraps, but for torch's own wrappers."""
    if type(dataset) not in (Subset, ConcatDataset):
        yield dataset
    for inner in _inner(dataset):
        yield from _layers(inner)


def transforms_in(dataset: Any) -> list[tuple[type, str, Any]]:
    """Each transform that is set, with the class and the attribute that hold it."""
    found = {}
    for layer in _layers(dataset):
        attributes = _attributes(layer)
        for name, value in attributes.items():
            is_copy = name == "transforms" and attributes.get("transform")  # torchvision keeps both
            if callable(value) and _TRANSFORM.match(name) and not is_copy:
                found[type(layer), name] = value
    return [(kind, name, value) for (kind, name), value in found.items()]


def takes_batches(dataset: Any) -> bool:
    """Whether its transform gets lists of values by column, as one of Hugging Face does."""
    return any(_is_hugging_face(layer) and _attributes(layer)["transform"] for layer in _layers(dataset))


def with_changes(dataset: Any, changes: Changes, without: type | None = None) -> Any:
    """A copy of the dataset and those within it. The wrappers of class `without` are left out."""
    own = changes.get(type(dataset), {})
    if _is_hugging_face(dataset):
        return dataset.with_transform(own["transform"]) if own.get("transform") else dataset
    if type(dataset) is without:
        return with_changes(_inner(dataset)[0], changes)
    if not own and not _inner(dataset):
        return dataset
    other = copy.copy(dataset)
    if isinstance(dataset, ConcatDataset):
        other.datasets = [with_changes(inner, changes, without) for inner in dataset.datasets]
    for name, value in _attributes(dataset).items():
        if _is_dataset(value):
            vars(other)[name] = with_changes(value, changes, without)
    vars(other).update(own)
    return other


def with_transform(dataset: Any, function: Callable[[Any], Any]) -> Any:
    """With this in place of its one transform. None if it has not exactly one."""
    found = transforms_in(dataset)
    if len(found) != 1:
        return None
    kind, name, _ = found[0]
    return with_changes(dataset, {kind: {name: function}})


def unaugmented(dataset: Any, slot: Slot | None, others: Sequence[Any]) -> Any:
    """The same rows as the `others` read theirs. It is `dataset` itself if that is so already, and None if
    every way that was tried is random.
    """
    for other in others:
        changes = _differences(dataset, other, lambda name: bool(_TRANSFORM.match(name)))
        if any(changes.values()) and _serves(with_changes(dataset, changes), dataset, slot):
            return with_changes(dataset, changes)
    if not Rows(dataset, slot).is_random():
        return dataset
    for other in others:
        like = sketch(Rows(other, slot).item(0))
        for candidate in _like(dataset, other):
            if candidate is not None and _serves(candidate, dataset, slot, like):
                return candidate
    switched = with_changes(dataset, _switches(dataset))
    return switched if _serves(switched, dataset, slot) else None


def _differences(dataset: Any, other: Any, is_wanted: Callable[[str], bool]) -> Changes:
    """The settings in which the other differs, if it is built of the same classes."""
    layers = {type(layer): layer for layer in _layers(dataset)}
    other_layers = {type(layer): layer for layer in _layers(other)}
    if layers.keys() != other_layers.keys():
        return {}
    changes: Changes = {}
    for kind, layer in layers.items():
        own = _attributes(layer)
        theirs = _attributes(other_layers[kind])
        names = [name for name in own if name in theirs and is_wanted(name) and _is_setting(theirs[name])]
        changes[kind] = {name: theirs[name] for name in names if theirs[name] is not own[name]}
    return changes


def _is_setting(value: Any) -> bool:
    if isinstance(value, list | tuple):  # steps that the dataset applies in turn
        return all(map(callable, value))
    is_bound_to_dataset = _is_dataset(getattr(value, "__self__", None))
    return (
        value is None or isinstance(value, int | float | str) or (callable(value) and not is_bound_to_dataset)
    )


def _like(dataset: Any, other: Any) -> Iterator[Any]:
    """Ways to make a dataset like another, the least presuming first."""
    transforms = _differences(dataset, other, lambda name: bool(_TRANSFORM.match(name)))
    settings = _differences(dataset, other, lambda name: True)
    for kind, values in settings.items():
        for name, value in values.items():
            yield with_changes(dataset, {**transforms, kind: {**transforms[kind], name: value}})
    if settings:
        # Whole numbers are more often a size, an offset or a seed, which choose the rows.
        for values in settings.values():
            for name in [name for name, value in values.items() if type(value) is int]:
                del values[name]
        yield with_changes(dataset, settings)
        return
    theirs = transforms_in(other)
    if len(theirs) <= 1:
        yield with_transform(dataset, theirs[0][2] if theirs else _unchanged)
    their_classes = {type(layer) for layer in _layers(other)}
    for layer in _layers(dataset):
        if type(layer) not in their_classes and len(_inner(layer)) == 1:
            yield with_changes(dataset, {}, without=type(layer))


def _unchanged(input: Any) -> Any:
    return input


def _switches(dataset: Any) -> Changes:
    """Such as train=True or augment=True, switched off."""
    return {
        type(layer): {
            name: False
            for name, value in _attributes(layer).items()
            if value is True and _TRAINING.search(name)
        }
        for layer in _layers(dataset)
    }


def _serves(candidate: Any, dataset: Any, slot: Slot | None, like: str | None = None) -> bool:
    """Whether it is steady, and still the same rows: a setting may also choose the split."""
    changed = Rows(candidate, slot)
    original = Rows(dataset, slot)
    try:
        if len(changed) != len(original) or changed.is_random():
            return False
        if like is not None and _types(sketch(changed.item(0))) != _types(like):
            return False
        return all(
            content(changed.pair(row)[1]) == content(original.pair(row)[1])
            for row in probed_rows(len(original))
        )
    except (DataError, TypeError):
        return False


def _types(sketched: str) -> str:
    """Lengths may differ from row to row."""
    return re.sub(r"\d+", "", sketched)
