"""load_data: from a name or a path to Data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.building import build_dataset
from alloop.data.core import Data, data_of, dataset_of
from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs, Subset
from alloop.data.leaks import note_test_in_pool
from alloop.data.notes import StrayGuesses, tell
from alloop.errors import DataError, SettingsError
from alloop.files import PathLike
from alloop.readers import first_release, named, own_results
from alloop.readers.column_kinds import Columns
from alloop.readers.guesses import read
from alloop.readers.output_columns import LabelColumns
from alloop.readers.reading import Reading
from alloop.readers.sources import is_table
from alloop.seeds import stream
from alloop.tasks.base import Label, Trait
from alloop.tasks.classes import ClassName, Spelling, checked_classes, descriptions_in

Reader = Callable[..., Reading]  # with the arguments of `read`


def load_data(
    source: PathLike,
    *,
    label: LabelColumns | None = None,
    id: str | None = None,
    inputs: Columns | None = None,
    guesses: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | bool | None = None,
    separator: str | None = None,
    test: PathLike | float | None = None,
    classes: Iterable[ClassName] | None = None,
    task: str | None = None,
    ignore: int | None = None,
    path: PathLike | None = None,
    limit: int | None = None,
    test_limit: int | None = None,
) -> Data:
    """Read a known name, a file, a folder or "hf:owner/name". What is left out or doubtful is a warning.

    Args:
        source: Such as "digits", "tickets.csv" or a folder of images.
        label: A table's column of labels, where the guess is wrong. "" says that there is none.
            Several, as a list or with commas, are the outputs of a regression.
        id: Its column of ids. "" stands for the row numbers.
        inputs: Its input columns. Each may name its kind, as in "zip:category".
        guesses: Its column of a machine's guesses, as for `Data`.
        decimal: Its decimal mark, where the file leaves that open.
        encoding: Of a text file, such as "cp1251", where the guess is wrong.
        sheet: A workbook's sheet, by name or by number from 1.
        header: The number of the header's row, from 1. False says that there is none.
        separator: The character between cells, or "tab".
        test: A second source to test on, or the share of this one to set aside.
        classes: The class list, in the order of the model's outputs. A placeholder such as "?" that
            is not in this list marks an unlabelled row. It may be {name: description}.
        task: As for `Data`. With "multilabel", a cell holds a list or names such as "card|fee". With "spans", the
            source is JSON Lines, CoNLL or Label Studio's JSON. With "segmentation", it is a folder of
            `images` and `masks`.
        ignore: As for `Data`.
        path: A local copy of a named set.
        limit: Keep a fixed random sample of this many rows as the pool.
        test_limit: The same for the test set.

    Example:
        >>> import alloop
        >>> alloop.load_data("iris", limit=60)
        Data(60 inputs, classification, 3 classes)
    """
    arguments = dict(locals())
    descriptions = descriptions_in(classes)
    if classes is not None:
        classes = arguments["classes"] = checked_classes(classes, fewest=1)
    if path is not None and not named.needs_download(source):
        raise SettingsError(f"path stands in for a download, and {str(source)!r} needs none. Leave it out.")
    if any(size is not None and size < 1 for size in (limit, test_limit)):
        raise SettingsError("limit and test_limit must be 1 or more.")

    data = _load(arguments, read, tell)
    dataset_of(data).descriptions = descriptions
    return data


def _load(arguments: dict[str, Any], reader: Reader, say: Callable[[list[str]], None] | None = None) -> Data:
    """`arguments` are all those of load_data."""
    options = dict(arguments)
    source = options.pop("source")
    classes = options.pop("classes")
    test = options.pop("test")
    limit = options.pop("limit")
    test_limit = options.pop("test_limit")
    reading = reader(source, options.pop("path"), classes, **options)
    pool_rows = stream("load").permutation(len(reading.inputs))
    if isinstance(test, int | float):
        test_size = _test_size(test, len(pool_rows))
        reading.test = _sample(reading, pool_rows[:test_size])
        pool_rows = pool_rows[test_size:]
    elif test is not None:
        reading.test = read_test(test, reading, classes, reader)
        reading.notes += [note for note in reading.test.notes if note not in reading.notes]
    if reading.test and test_limit:
        test_rows = stream("test").permutation(len(reading.test.inputs))
        reading.test = _sample(reading.test, test_rows[:test_limit])
    elif test_limit:
        reading.notes.append("test_limit has no effect, since there is no test set. Name one with test=.")
    pool_rows = pool_rows[:limit]
    if len(pool_rows) < len(reading.inputs):
        reading = _sample(reading, pool_rows)

    if test is not None and reading.test:
        note_test_in_pool(reading.inputs, reading.test.inputs, reading.notes)
    if say is not None:
        say(reading.notes)
    data = to_data(reading, classes)
    if say is not None:
        say(dataset_of(data).notes[len(reading.notes) :])
    if not isinstance(test, int | float) and limit is None and test_limit is None:
        remember(data, source, reading, test)
    dataset_of(data).load_arguments = arguments
    return data


def other_readings(
    dataset: Dataset, options: Mapping[str, Any], of_first_release: bool
) -> list[Callable[[], Dataset]]:
    """Ways to read the data's source again as a run or study may once have.

    Args:
        dataset: As it was read today.
        options: Those that the run stores. They take the place of guesses, but not of arguments.
        of_first_release: Whether 0.1.0 began the run.
    """
    if of_first_release and dataset.former_reading is not None:
        return [dataset.former_reading]
    if dataset.load_arguments is None:
        return []
    arguments = dict(dataset.load_arguments)
    stored = {name: value for name, value in options.items() if arguments.get(name, "") is None}
    arguments |= stored
    readers: list[Reader] = []
    if any(value != dataset.reading_options.get(name) for name, value in stored.items()):
        readers.append(read)
    if of_first_release:
        readers.append(first_release.read)
    return [partial(_load_dataset, arguments, reader, dataset) for reader in readers]


def _load_dataset(arguments: dict[str, Any], reader: Reader, today: Dataset) -> Dataset:
    return replace(dataset_of(_load(arguments, reader)), descriptions=today.descriptions)


def read_test(
    source: PathLike, pool: Reading, classes: Sequence[ClassName] | None, reader: Reader = read
) -> Reading:
    """A second source, read as the pool was. A pool without labels takes on the task that this shows."""
    options = {**pool.options, "id": "", "sheet": None, "guesses": None}
    if options["label"] == own_results.LABEL:
        options["label"] = None
    if not is_table(source):
        options |= {"header": None, "separator": None}
        if not Path(source).expanduser().is_dir():
            options["encoding"] = None
    if classes is None and Trait.NUMBERS in pool.task_kind.traits:
        classes = pool.classes  # the outputs, in the pool's order
    test = reader(source, None, classes, **options)
    if not pool.known_labels():
        pool.options["task"] = test.options["task"]
    elif test.task_kind is not pool.task_kind:  # guessed from its own labels, but the pool decides
        test = reader(source, None, classes, **{**options, "task": pool.task_kind.name})
    if classes is None and pool.table and test.labels:
        test.labels = _spelt_as_in(pool, test.labels)
    return test


def _spelt_as_in(pool: Reading, labels: list[Label | None]) -> list[Label | None]:
    task = pool.task_kind()
    spelling = Spelling({name for label in pool.known_labels() for name in task.classes_in(label)})

    def respell(name: ClassName) -> ClassName:
        if not isinstance(name, str):
            return name
        return spelling(name) or name

    return [None if label is None else task.map_classes(label, respell) for label in labels]


def _test_size(share: float, count: int) -> int:
    if not 0 < share < 1 or not 0 < round(share * count) < count:
        raise SettingsError(f"test must be a file, or a share between 0 and 1 of the data, not {share}.")
    return round(share * count)


def _sample(reading: Reading, rows: np.ndarray) -> Reading:
    """These rows, in their first order and with the ids that they had."""
    rows = np.sort(rows)
    ids = reading.ids_or_row_numbers
    sample = replace(reading, inputs=Subset(reading.inputs, rows), ids=[ids[row] for row in rows])
    if reading.labels is not None:
        sample.labels = [reading.labels[row] for row in rows]
    if reading.guesses is not None:
        sample.guesses = [reading.guesses[row] for row in rows]
    if reading.table:
        sample.table_rows = [reading.table_rows[row] for row in rows]
    return sample


def remember(data: Data, source: PathLike, reading: Reading, test: PathLike | None = None) -> None:
    """Note where data came from, so that a run's directory can find it again."""
    dataset_of(data).origin = {"source": _place(source), "test": _place(test), "options": reading.options}


def _place(source: PathLike | None) -> PathLike | None:
    """The whole path of a file or folder; a name stays as it is."""
    if not source or not Path(source).expanduser().exists():
        return source
    return str(Path(source).expanduser().resolve())


def to_data(reading: Reading, classes: Sequence[ClassName] | None, simulate: bool = True) -> Data:
    """With `simulate`, complete labels are hidden for the simulated oracle. Otherwise they are known."""
    hidden = reading.labels
    known = None
    if hidden is not None and (None in hidden or not simulate):
        ids = reading.ids or range(len(hidden))
        known = {id: label for id, label in zip(ids, hidden, strict=True) if label is not None}
        hidden = None
    test = None
    if reading.test:
        test = _fully_labelled(reading.test, reading.task_kind.cell_help)
    task = reading.options.get("task")
    if reading.table and not (classes or reading.options["label"] or task or reading.guesses):
        raise DataError(
            f"Found no column of labels in {reading.table.path}. Name it as label (--label), or, if there is "
            "none yet, name the classes (--classes)."
        )
    classes = classes or reading.classes
    dataset = build_dataset(
        reading.inputs,
        hidden,
        test,
        classes,
        known,
        reading.ids,
        task,
        guesses=reading.guesses,
        ignore=reading.options.get("ignore"),
    )
    dataset.reading_options = reading.options
    # The reading's say the same of the labels, and name the source.
    dataset.notes = [*reading.notes, *(note for note in dataset.notes if isinstance(note, StrayGuesses))]
    return data_of(dataset)


def _fully_labelled(test: Reading, cell_help: str) -> tuple[Inputs, Any]:
    if test.labels is not None and None not in test.labels:
        return test.inputs, test.labels
    message = "Every row of the test set needs a label, but some have none."
    if test.table and test.labels:
        first_blank = test.table_rows[test.labels.index(None)]
        message += f" {test.table.where(first_blank)} is the first. {cell_help}"
    raise DataError(message.rstrip())
