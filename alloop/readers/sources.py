"""Picks the reader for a name, a file or a folder."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from alloop.data.building import split_labels
from alloop.data.labels import Classes
from alloop.data.notes import Aside
from alloop.errors import DataError, SettingsError, listing, unknown
from alloop.files import PathLike
from alloop.readers import arrays, hub, named, tables
from alloop.readers.arrays import Split
from alloop.readers.column_kinds import possible_names
from alloop.readers.columns import from_table
from alloop.readers.folders import IMAGE_SUFFIXES, from_folder
from alloop.readers.layout import OPTIONS
from alloop.readers.marked_texts import from_marked_table, marking_task
from alloop.readers.masked_pictures import from_masked_folder
from alloop.readers.output_columns import kind_for, listed
from alloop.readers.reading import Reading, task_option
from alloop.tasks.base import Task
from alloop.tasks.registry import guess_from_labels, task_kind

NAMES = (*named.BUNDLED, *hub.ON_HUB, named.ROTATED)
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst")


def read(source: PathLike, copy: PathLike | None = None, classes: Classes = None, **options: Any) -> Reading:
    """What a name, file or folder holds.

    Args:
        source: As for `load_data`.
        copy: A local copy of a named set.
        classes: The class list, if it is known.
        options: `label`, `id`, `inputs`, `guesses`, `decimal`, `task`, `ignore`, `encoding`, `sheet`, `header`
            and `separator` as for `load_data`, or the `options` of an earlier Reading.
    """
    path = Path(source).expanduser()
    ignore = options.pop("ignore", None)
    if source in NAMES or str(source).startswith(hub.HUB_PREFIX):
        reading = _read_named(str(source), copy, classes, options)
    elif not path.exists():
        if not path.suffix and len(path.parts) == 1:
            raise unknown("data set or file", str(source), NAMES, DataError)
        raise DataError(f"There is no file or folder {path}.")
    elif path.is_dir():
        reading = _read_folder(path, classes, options)
    elif is_table(path):
        reading = _read_table(path, classes, options)
    else:
        notes: list[str] = []
        reading = _from_splits(_read_arrays(path, notes), classes, options)
        reading.notes += notes
    if reading.table is None:
        _refuse_table_options(source, options, reading)
        reading.options["label"] = options.get("label")
        reading.options.setdefault("task", options.get("task"))
    if ignore is not None:
        reading.options["ignore"] = ignore
    return reading


def is_table(source: PathLike) -> bool:
    """Whether a source's name is that of a table file."""
    return tables.is_table(Path(source))


def _read_table(path: Path, classes: Classes, options: dict[str, Any]) -> Reading:
    layout: dict[str, Any] = {key: options.get(key) for key in OPTIONS}
    columns = {key: value for key, value in options.items() if key not in OPTIONS}
    read_table = partial(tables.read_table, path, wanted=_named_columns(columns), **layout)
    table = read_table(for_spans=_input_kind(options) == "text")
    marking = marking_task(table, options.get("label"), options.get("task"))
    if marking is not None and table.separator and not options.get("task"):
        table = read_table(for_spans=True)
    if marking is not None:
        reading = from_marked_table(table, marking, classes, **columns)
    elif _input_kind(options):
        raise DataError(
            f"For {options['task']}, name a folder of pictures and masks, not the table {path.name}."
        )
    else:
        reading = from_table(table, classes=classes, **columns)
    reading.options |= layout
    kinds = reading.options["inputs"]
    if options.get("inputs") is None and len(kinds) > 1:
        shown = listing((f"{name}:{kind}" for name, kind in kinds.items()), 20)
        reading.notes.append(
            Aside(f"Took {shown} for the inputs. Name the inputs (--inputs) to change that.")
        )
    if table.layout:
        flags = ", ".join(f"{key} (--{key})" for key in table.layout)
        reading.notes.append(
            Aside(
                f"Read {path.name} with {', '.join(table.layout.values())}. To change that, name the {flags}."
            )
        )
    return reading


def _input_kind(options: dict[str, Any]) -> str:
    """What the named task's labels mark, if anything."""
    if not options.get("task"):
        return ""
    return task_kind(options["task"]).input_kind


def _named_columns(options: dict[str, Any]) -> list[str]:
    label = options.get("label")
    names = [
        *listed(label),
        options.get("id"),
        options.get("guesses"),
        *possible_names(options.get("inputs")),
    ]
    if isinstance(label, str) and label not in names:
        names.append(label)
    return [str(name) for name in names if name]


def _refuse_table_options(source: PathLike, options: dict[str, Any], reading: Reading) -> None:
    # Inputs as a mapping are those remembered from a table, and nobody's mistake.
    given = [key for key in ("id", "inputs", "decimal", "guesses") if options.get(key)]
    given = [key for key in given if not isinstance(options[key], Mapping)]
    given += [key for key in OPTIONS if options.get(key) is not None and key not in reading.options]
    if given:
        raise SettingsError(f"{given[0]} applies to tables, which {source} is not. Leave it out.")


def _read_folder(folder: Path, classes: Classes, options: dict[str, Any]) -> Reading:
    if _input_kind(options) == "image":
        return from_masked_folder(folder, task_kind(options["task"]))
    if splits := arrays.read_idx_folder(folder):
        return _from_splits(splits, classes, options)
    if hub.is_hub_copy(folder):
        return _read_hub(partial(hub.from_hub_copy, folder), classes, options)
    return from_folder(folder, classes, options.get("task"), options.get("encoding"))


def _read_arrays(path: Path, notes: list[str]) -> tuple[Split, Split | None]:
    if path.suffix.lower() in arrays.NUMPY_SUFFIXES:
        return arrays.read_numpy_splits(path, notes)
    if "idx" in path.name or "ubyte" in path.name:
        return arrays.read_idx_split(path), None
    if path.suffix.lower() in _ARCHIVES:
        raise DataError(f"{path.name} is compressed. Unpack it, and name the file or folder that comes out.")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise DataError(f"{path.name} is one picture. Name the folder that holds the pictures.")
    suffixes = (*tables.SUFFIXES, *arrays.NUMPY_SUFFIXES)
    raise DataError(f"Cannot read {path.name}. Save it as one of {listing(suffixes)}.")


def _read_named(name: str, copy: PathLike | None, classes: Classes, options: dict[str, Any]) -> Reading:
    if not options.get("task"):
        options = {**options, "task": named.TASKS.get(name)}
    if name in named.BUNDLED:
        return _from_splits(named.bundled(name), classes, options)
    if name == named.ROTATED:
        upright = _read_named("fashion-mnist", copy, None, {})
        test = None
        if upright.test:
            test = named.rotated(upright.test.inputs, "test")
        return _from_splits((named.rotated(upright.inputs, "pool"), test), classes, options)
    copy = copy or hub.local_copy(name)
    configuration = hub.configuration_of(name)
    if copy and configuration:
        reader = partial(hub.from_hub_copy, Path(copy).expanduser(), configuration=configuration)
        return _read_hub(reader, classes, options)
    if copy:
        return read(Path(copy), None, classes, **options)
    return _read_hub(partial(hub.from_hub, name), classes, options)


def _read_hub(
    reader: Callable[..., tuple[Split, Split | None]], classes: Classes, options: dict[str, Any]
) -> Reading:
    notes: list[str] = []
    label = options.get("label")
    if len(listed(label)) > 1:
        label = listed(label)
        options = {**options, "task": kind_for({}, options.get("task")).name}
    reading = _from_splits(reader(label=label, notes=notes), classes, options)
    reading.notes += notes
    return reading


def _from_splits(splits: tuple[Split, Split | None], classes: Classes, options: dict[str, Any]) -> Reading:
    """Of sources whose labels are values, not cells."""
    pool, test = splits
    task = options.get("task")
    if task:
        kind = task_kind(task)
    else:
        _, labels = pool
        kind = guess_from_labels([_without_blanks(labels)], classes)
    reading = _from_split(pool, kind, classes)
    reading.options["task"] = task_option(kind, task)
    if test:
        reading.test = _from_split(test, kind, classes)
        reading.test.options["task"] = reading.options["task"]
    return reading


def _without_blanks(labels: Any) -> Any:
    if not isinstance(labels, list):
        return labels
    return [label for label in labels if label is not None]


def _from_split(split: Split, kind: type[Task], classes: Classes) -> Reading:
    inputs, given = split
    if given is None:
        return Reading(inputs)
    stated_classes = getattr(given, "classes", None)
    if isinstance(given, list):
        filled = kind.split_labels(_without_blanks(given), "the labels", classes or stated_classes)
        remaining = iter(filled)
        labels = [None if label is None else next(remaining) for label in given]
    else:
        filled = split_labels(kind, given, len(inputs), "the labels", classes)
        labels = list(filled)
    return Reading(inputs, labels, classes=stated_classes or getattr(filled, "classes", None))
