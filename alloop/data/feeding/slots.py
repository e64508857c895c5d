"""Where a row keeps its label. Taking the label out leaves the input, and another label can be put in."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from PIL import Image

from alloop.data import trees
from alloop.data.notes import Aside
from alloop.data.trees import Path
from alloop.errors import SettingsError, listing
from alloop.numerics import to_numpy
from alloop.validation import plain

LabelPlace = int | str | Path | list[str]  # a list is of columns, one for each output
Trace = dict[Path, list[Path]]  # for each field of a batch, in its order, the row's fields that it is made of
Follow = Callable[[Sequence[Any], list[Path]], Trace | None]  # those fields of those rows

_NAMES = (
    "label",
    "labels",
    "target",
    "targets",
    "y",
    "label_id",
    "label_ids",
    "class",
    "class_id",
    "category",
)
_LABEL_LIKE = re.compile(r"(^|_)(labels?|targets?|class|category|y|one_?hot)($|_)", re.IGNORECASE)
_LEAST_TO_RECUR = 10  # rows, from which on a value that never recurs is an id rather than a class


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
                key: by_label.get(_single(label), next(iter(by_label.values())))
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
        or not isinstance(_single(slot.label(first)), int | str)
    ):
        return slot
    keys = [key for key in first if (key,) != slot.path and _LABEL_LIKE.search(str(key))]
    if not keys:
        return slot
    echoes: dict[Any, dict[Any, Any]] = {key: {} for key in keys}
    for row in rows:
        for key in list(echoes):
            value = echoes[key].setdefault(_single(slot.label(row)), row[key])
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


class _Look(IntEnum):
    """How much a field's values look like labels, the likeliest first."""

    CLASSES = 0
    NUMBERS = 1
    CONSTANT = 2
    MARKS = 3  # a set of classes, or a mask
    BOOKKEEPING = 4  # a row number or a length
    INPUT = 5


def find_slot(
    rows: Sequence[Any],
    notes: list[str],
    task_name: str | None = None,
    follow: Follow | None = None,
    is_label_kept: bool = False,
) -> Slot | None:
    """From a sample of rows that are expected to hold labels: by their batch, a usual place, or their values.

    Args:
        follow: Through the user's collate function, if there is one.
        is_label_kept: Whether that function is known to pass the label on, as a DataModule's does.
    """
    first = rows[0]
    by_row = [trees.leaves(row) for row in rows]
    looks = {path: _look(path, by_row, task_name) for path in reversed(_paths(by_row))}  # of equals, the last
    ranked = sorted((path for path in looks if looks[path] < _Look.INPUT), key=looks.__getitem__)
    trace: Trace = {}
    if follow is not None and ranked and not _is_pair(first):
        trace = follow(rows, ranked) or {}
    named = _named_in_batch(trace, list(looks))
    if named is not None:
        _note_guess(named, [], notes, is_usual=True)
        return Slot.at(named, first)
    usual = usual_slot(rows, notes, task_name)
    if usual is not None:
        return usual
    is_by_position = isinstance(first, tuple | list)
    kept = [path for sources in trace.values() for path in sources]
    if is_label_kept and kept:
        ranked = [path for path in ranked if path in kept]
        if all(type(place[-1]) is int for place, sources in trace.items() if place and sources):
            is_by_position = True
            ranked = sorted(dict.fromkeys(reversed(kept)), key=looks.__getitem__)
    if _is_pair(first) and not any(looks[path] < _Look.MARKS for path in ranked):
        return Slot.at((1,), first) if task_name or (1,) in ranked else None
    if not ranked:
        return None
    best = ranked[0]
    rivals = [path for path in ranked[1:] if looks[path] <= _Look.NUMBERS]
    if _is_pair(first):  # as in (label, text), where texts may recur too
        best = min([best, *rivals], key=lambda path: len({str(leaves[path]) for leaves in by_row}))
        rivals = []
    equals = [path for path in rivals if looks[path] == looks[best]]
    if equals and not is_by_position:  # a label usually ends a tuple, but the order of keys tells nothing
        raise SettingsError(
            f"Each of {', '.join(map(trees.spelt, [*reversed(equals), best]))} in the rows could be the label. "
            "Name it with label=."
        )
    _note_guess(best, rivals, notes, is_usual=is_by_position and looks[best] != _Look.BOOKKEEPING)
    return Slot.at(best, first)


def _named_in_batch(trace: Trace, paths: list[Path]) -> Path | None:
    """The one field that a batch has under a name for labels, unless a row has as good a name itself."""
    place = min(trace, key=_rank_of_name, default=())
    if _rank_of_name(place) >= min(map(_rank_of_name, paths), default=0) or len(trace[place]) != 1:
        return None
    return trace[place][0]


def _rank_of_name(path: Path) -> int:
    if path and path[-1] in _NAMES:
        return _NAMES.index(path[-1])
    return len(_NAMES)


def usual_slot(rows: Sequence[Any], notes: list[str], task_name: str | None = None) -> Slot | None:
    """A field with a usual name, or the second of a pair."""
    first = rows[0]
    by_row = [trees.leaves(row) for row in rows]
    paths = _paths(by_row)
    named = [path for path in paths if path[-1] in _NAMES]
    if named:
        best = min(named, key=_rank_of_name)
        _note_guess(best, [], notes, is_usual=True)
        return Slot.at(best, first)
    if not _is_pair(first) or (1,) not in paths or _look((1,), by_row, task_name) >= _Look.MARKS:
        return None
    if isinstance(first[1], str) and (0,) in paths and _look((0,), by_row, task_name) == _Look.CLASSES:
        return None  # it may be (label, text)
    return Slot.at((1,), first)


def slot_holding(rows: Sequence[Any], labels: Sequence[Any]) -> Slot | None:
    """The field that repeats labels which were also given apart."""
    by_row = [trees.leaves(row) for row in rows]
    for path in reversed(_paths(by_row)):
        pairs = zip(by_row, labels, strict=True)
        if all(_are_equal(leaves[path], label) for leaves, label in pairs):
            return Slot.at(path, rows[0])
    return None


def _are_equal(value: Any, label: Any) -> bool:
    if isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1:
        return False
    with suppress(TypeError, ValueError):
        return np.array_equal(to_numpy(value), to_numpy(label))
    return False


def _paths(by_row: list[dict[Path, Any]]) -> list[Path]:
    """The fields that every row has. A lone one is the input."""
    if len(by_row[0]) < 2:
        return []
    return [path for path in by_row[0] if all(path in leaves for leaves in by_row)]


def _is_pair(row: Any) -> bool:
    return type(row) in (tuple, list) and len(row) == 2 and not (type(row) is list and trees.is_run(row))


def _note_guess(path: Path, rivals: list[Path], notes: list[str], is_usual: bool) -> None:
    note = f"Took {trees.spelt(path)} in each row for its label. Name another place with label=."
    if rivals:
        others = listing(rival[0] if len(rival) == 1 else rival for rival in rivals)
        notes.append(f"{note} It could also be {others}, which now counts as input.")
    elif is_usual:
        notes.append(Aside(note))
    else:
        notes.append(note)


def _look(path: Path, by_row: list[dict[Path, Any]], task_name: str | None) -> _Look:
    values = [_single(leaves[path]) for leaves in by_row]
    given = [value for value in values if value is not None]
    if not all(isinstance(value, int | float | str) for value in given):
        return _Look.MARKS if _are_marks(given, task_name) else _Look.INPUT
    distinct = set(given)
    if len(distinct) < 2:
        return _Look.CONSTANT
    if any(isinstance(value, float) and not value.is_integer() for value in given):
        return _Look.CLASSES if task_name == "regression" else _Look.NUMBERS
    if isinstance(given[0], str):
        recurs = len(distinct) < len(given) or (len(given) < _LEAST_TO_RECUR and " " not in given[0])
        return _Look.CLASSES if recurs else _Look.INPUT
    if len(distinct) == len(given) >= _LEAST_TO_RECUR or _are_lengths(values, by_row):
        return _Look.BOOKKEEPING
    return _Look.NUMBERS if task_name == "regression" else _Look.CLASSES


def _single(value: Any) -> Any:
    if getattr(value, "shape", None) == (1,):
        value = value[0]
    return plain(value)


def _are_marks(values: list[Any], task_name: str | None) -> bool:
    if all(isinstance(value, list | tuple) for value in values) and task_name == "multilabel":
        return True
    with suppress(ValueError, TypeError):
        matrix = np.stack([to_numpy(value) for value in values])
        return matrix.ndim == 2 and matrix.dtype.kind in "biuf" and bool(np.isin(matrix, (0, 1)).all())
    return False


def _are_lengths(values: list[Any], by_row: list[dict[Path, Any]]) -> bool:
    """Whether each is the length of another field of its row, with or without its padding."""
    return all(value in _lengths_in(leaves) for value, leaves in zip(values, by_row, strict=True))


def _lengths_in(leaves: dict[Path, Any]) -> set[int]:
    lengths: set[int] = set()
    for value in leaves.values():
        if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
            lengths.update(getattr(value, "shape", None) or [len(value)])
        if getattr(value, "ndim", 0) == 1:
            lengths.add(int(np.count_nonzero(to_numpy(value))))
    return lengths
