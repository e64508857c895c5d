"""Where a row keeps its label. Taking the label out leaves the input, and another label can be put in."""

import copy
import re
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from alloop.data import trees
from alloop.data.trees import Path
from alloop.errors import SettingsError, listing
from alloop.validation import plain

LabelPlace = int | str | Path | list[str]  # a list is of columns, one for each output

_LABEL_LIKE = re.compile(r"(^|_)(labels?|targets?|class|category|y|one_?hot)($|_)", re.IGNORECASE)


@dataclass(frozen=True)
class Slot:
    """The place of the label in each row.

    Attributes:
        sequence: tuple or list, where the label is an element of one.
        size: The elements of that, with the label.
        echoes: Other keys of a dict that only repeat the label, such as "label_name", each with its values by label.
    """

    path: Path
    sequence: type | None = None
    size: int = 0
    echoes: dict[Any, dict[Any, Any]] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path, row: Any) -> "Slot":
        if len(path) == 1 and type(row) in (tuple, list):
            return cls(path, type(row), len(row))
        return cls(path)

    def is_in(self, row: Any) -> bool:
        """Whether a row has this form, rather than being an input alone."""
        if self.sequence and (type(row) not in (tuple, list) or len(row) != self.size):
            return False
        return self.path in dict(trees.walk(row))

    def label(self, row: Any) -> Any:
        return trees.get(row, self.path)

    def strip(self, row: Any) -> Any:
        """The input. Where the label cannot be left out, None stands in its place."""
        if self.sequence:
            rest = tuple(part for position, part in enumerate(row) if (position,) != self.path)
            return rest[0] if self.size == 2 else rest
        if len(self.path) == 1 and isinstance(row, MutableMapping):
            others = copy.copy(row)
            for key in (*self.path, *self.echoes):
                others.pop(key, None)
            return others
        return trees.put(row, self.path, None)

    def fill(self, input: Any, label: Any) -> Any:
        """The row that `strip` made this input of, with this label."""
        if self.echoes:
            repeated = {
                key: by_label.get(single(label), next(iter(by_label.values())))
                for key, by_label in self.echoes.items()
            }
            input = trees.changed(input, repeated)
        if not self.sequence:
            return trees.put(input, self.path, label)
        elements = [input] if self.size == 2 else list(input)
        elements.insert(self.path[0], label)
        return self.sequence(elements)


def with_echoes(slot: Slot, rows: Iterable[Any], first: Any, notes: list[str]) -> Slot:
    """Knows which other fields would give a hidden label away. It reads all rows only if a name suggests one."""
    if (
        len(slot.path) > 1
        or not isinstance(first, MutableMapping)
        or not isinstance(single(slot.label(first)), int | str)
    ):
        return slot
    keys = [key for key in first if (key,) != slot.path and _LABEL_LIKE.search(str(key))]
    if not keys:
        return slot
    echoes: dict[Any, dict[Any, Any]] = {key: {} for key in keys}
    for row in rows:
        for key in list(echoes):
            value = echoes[key].setdefault(single(slot.label(row)), row[key])
            if not np.array_equal(value, row[key]):
                del echoes[key]
    others = [key for key in keys if key not in echoes]
    if others:
        notes.append(
            f"Took {trees.spelt(slot.path)} in each row for its label, so {listing(others)} counts as input, which "
            "the model gets without asking. If that is the label, set label=."
        )
    return replace(slot, echoes=echoes)


def likely_slots(input: Any) -> list[Slot]:
    """Where a collate function may expect the label of a row that came without one."""
    pair = Slot((1,), tuple, 2)
    if isinstance(input, Mapping):
        return [Slot(("label",)), Slot(("labels",)), pair]
    if type(input) is tuple and len(input) > 1:
        return [Slot((len(input),), tuple, len(input) + 1), pair]
    return [pair]


def refuse_columns(named: LabelPlace | None) -> None:
    if isinstance(named, list):
        raise SettingsError(
            "label can list several columns only of a Hugging Face dataset, without collate or transforms. "
            "Keep each row's numbers in one vector, or pass them as y."
        )


def named_slot(row: Any, named: LabelPlace) -> Slot:
    """From the `label` argument: a position, a key, an attribute, or a tuple of those for a nested row."""
    refuse_columns(named)
    path: list[Any] = []
    node = row
    for name in named if isinstance(named, tuple) else (named,):
        held = trees.parts(node) or {}
        if name not in held and type(name) is int and -len(held) <= name < len(held):
            name = list(held)[name]
        if name not in held:
            choices = ", ".join(trees.spelt(path) for path in list(trees.leaves(row))[:20] if path)
            raise SettingsError(f"The dataset's rows have nothing at label={named!r}. They have: {choices}.")
        path.append(name)
        node = held[name]
    return Slot.at(tuple(path), row)


def single(value: Any) -> Any:
    """A field as a Python value, if it is a scalar or an array of one."""
    if getattr(value, "shape", None) == (1,):
        value = value[0]
    return plain(value)
