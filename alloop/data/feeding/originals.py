"""A DataModule's inputs as they were before its dataset's transform, for an oracle to look at."""

import copy
import os
from functools import cached_property
from typing import Any, NamedTuple

from PIL import Image

from alloop.data import trees
from alloop.data.feeding.rows import Rows, content, probed_rows
from alloop.data.feeding.unaugmented import takes_batches, transforms_in, with_transform
from alloop.data.trees import Path


class _Reading(NamedTuple):
    """A row, with what its transform was given and returned in each call."""

    input: Any
    label: Any
    given: list[Any]
    results: list[Any]


class Originals:
    """For a pool whose dataset has one transform."""

    def __init__(self, pool: Rows) -> None:
        self._pool = pool

    def __getitem__(self, row: int) -> Any:
        reading = self._read(row)
        if not reading.given:  # the dataset keeps what it has transformed
            return reading.input
        if trees.fields(reading.given[0]) is not None:
            return self._of_whole_row(reading)
        input = reading.input
        for given, result in zip(reading.given, reading.results, strict=True):
            place = next((path for path, part in trees.walk(input) if part is result), None)
            if place is None:  # the dataset has gone on to change it
                return reading.given[0] if len(reading.given) == 1 else tuple(reading.given)
            input = trees.put(input, place, given)
        return input

    def _read(self, row: int) -> _Reading:
        source = self._pool.source
        ((_, _, function),) = transforms_in(source)
        given = []
        results = []

        def watch(*args: Any, **kwargs: Any) -> Any:
            first = copy.deepcopy([*args, *kwargs.values()][0])  # a transform may work in place
            if takes_batches(source):
                first = {name: column[0] for name, column in first.items()}
            given.append(first)
            results.append(function(*args, **kwargs))
            return results[-1]

        input, label = Rows(with_transform(source, watch), self._pool.slot).pair(row)
        return _Reading(input, label, given, results)

    def _of_whole_row(self, reading: _Reading) -> Any:
        """Such a row has the label too, perhaps in several forms, so only what is surely input is kept."""
        fields = trees.leaves(reading.given[0])
        kept = {path: fields[path] for path in self._input_paths if path in fields}
        if not kept:
            return reading.input
        if len(kept) == 1:
            return next(iter(kept.values()))
        return {" ".join(map(str, path)): value for path, value in kept.items()}

    @cached_property
    def _input_paths(self) -> list[Path]:
        """What the model gets too, pictures, and texts that differ between rows of the same label."""
        readings = [self._read(row) for row in probed_rows(len(self._pool))]
        readings = [reading for reading in readings if reading.given]
        labels = [content(reading.label) for reading in readings]
        by_row = [trees.leaves(reading.given[0]) for reading in readings]

        def is_input(path: Path) -> bool:
            value = by_row[0][path]
            if isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1:
                return True
            if isinstance(path[-1], str) and path in trees.leaves(readings[0].input):
                return True
            if not isinstance(value, str | os.PathLike):
                return False
            pairs = {(label, str(fields.get(path))) for label, fields in zip(labels, by_row, strict=True)}
            is_measured = isinstance(readings[0].label, float)  # such labels don't recur, and are no text
            return is_measured or len(pairs) > len(set(labels))

        return [path for fields in by_row[:1] for path in fields if is_input(path)]
