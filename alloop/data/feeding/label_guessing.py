"""Guesses which field of a dataset's rows is the label: by a collate function, a usual place, or its values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
from PIL import Image

from alloop.data import trees
from alloop.data.feeding.slots import Slot, single
from alloop.data.notes import Aside
from alloop.data.trees import Path
from alloop.errors import SettingsError, listing
from alloop.numerics import to_numpy
from alloop.tasks.base import Trait
from alloop.tasks.registry import TASKS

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
_LEAST_TO_RECUR = 10  # rows, from which on a value that never recurs is an id rather than a class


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
    values = [single(leaves[path]) for leaves in by_row]
    given = [value for value in values if value is not None]
    if not all(isinstance(value, int | float | str) for value in given):
        return _Look.MARKS if _are_marks(given, task_name) else _Look.INPUT
    distinct = set(given)
    if len(distinct) < 2:
        return _Look.CONSTANT
    if any(isinstance(value, float) and not value.is_integer() for value in given):
        return _Look.CLASSES if _has_trait(task_name, Trait.NUMBERS) else _Look.NUMBERS
    if isinstance(given[0], str):
        recurs = len(distinct) < len(given) or (len(given) < _LEAST_TO_RECUR and " " not in given[0])
        return _Look.CLASSES if recurs else _Look.INPUT
    if len(distinct) == len(given) >= _LEAST_TO_RECUR or _are_lengths(values, by_row):
        return _Look.BOOKKEEPING
    return _Look.NUMBERS if _has_trait(task_name, Trait.NUMBERS) else _Look.CLASSES


def _has_trait(task_name: str | None, trait: Trait) -> bool:
    """False for a name that is no task's, which is refused later."""
    return any(name == task_name and trait in kind.traits for name, kind in TASKS.items())


def _are_marks(values: list[Any], task_name: str | None) -> bool:
    if all(isinstance(value, list | tuple) for value in values) and _has_trait(task_name, Trait.CLASS_SET):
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
