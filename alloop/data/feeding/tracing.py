"""Follows the fields of a row through a user's collate function, which shows what the label is."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from alloop.data import trees
from alloop.data.feeding.label_guessing import Trace
from alloop.data.feeding.rows import content
from alloop.data.trees import Path
from alloop.seeds import seeded

_ROWS = 4


def trace(collate: Callable[[list[Any]], Any], rows: Sequence[Any], paths: list[Path]) -> Trace | None:
    """Where each of these fields goes. None if the function fails.

    All rows of a trial have the same values there, so it sees no row's own label.
    """
    usual = {path: trees.get(rows[0], path) for path in paths}

    def batch_with(values: dict[Path, Any]) -> dict[Path, bytes]:
        changed = list(rows[:_ROWS])
        for path, value in values.items():
            changed = [trees.put(row, path, value) for row in changed]
        with seeded("collation"):
            batch = collate([copy.deepcopy(row) for row in changed])
        return {place: content(field) for place, field in trees.leaves(batch).items()}

    with suppress(Exception):
        first = batch_with(usual)
        again = batch_with(usual)
        found: Trace = {place: [] for place in first if first[place] == again.get(place)}
        for path in paths:
            with suppress(Exception):  # such as a length that no longer fits its row
                other = batch_with({**usual, path: _another(rows, path)})
                for place, sources in found.items():
                    if other.get(place) != first[place]:
                        sources.append(path)
        return found
    return None


def _another(rows: Sequence[Any], path: Path) -> Any:
    """A value other than the first row's, also where all have -1 or None."""
    first, *others = (trees.get(row, path) for row in rows)
    for value in others:
        if content(value) != content(first):
            return value
    return 0 if first is None else first + 1
