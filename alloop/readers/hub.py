"""Data sets on the Hugging Face hub, and local copies of them."""

import os
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.convert import unpack
from alloop.data.hugging_face import input_columns, label_column
from alloop.data.inputs import Subset
from alloop.data.notes import Aside
from alloop.errors import DataError, cause, counted, listing
from alloop.readers import hub_copies
from alloop.readers.arrays import Split

ON_HUB = {
    "mnist": "ylecun/mnist",
    "fashion-mnist": "zalando-datasets/fashion_mnist",
    "cifar10": "uoft-cs/cifar10",
    "imdb": "stanfordnlp/imdb",
}
HUB_PREFIX = "hf:"
_WITH_CONFIGURATION = re.compile(r"hf:(?P<repository>.+):(?P<configuration>[^:/\\]+)")
_HUB_TIMEOUT = 10.0  # seconds


def variable(name: str) -> str:
    """The environment variable that may name a set's local copy."""
    return "ALLOOP_" + name.upper().replace("-", "_")


def local_copy(name: str) -> str | None:
    """The folder in a set's variable, if that is set."""
    if name not in ON_HUB:
        return None
    return os.environ.get(variable(name)) or None


def configuration_of(name: str) -> str | None:
    """The last part of "hf:owner/name:configuration"."""
    match = _WITH_CONFIGURATION.fullmatch(name)
    if match is None:
        return None
    return match["configuration"]


def from_hub(name: str, label: str | None, notes: list[str]) -> tuple[Split, Split | None]:
    """One of ON_HUB, or "hf:owner/name" with or without a configuration. Guesses are added to `notes`."""
    configuration = configuration_of(name)
    repository = ON_HUB.get(name, name.removeprefix(HUB_PREFIX))
    if configuration:
        repository = repository.removesuffix(f":{configuration}")
    folder = Path(repository).expanduser()
    if folder.is_dir() and is_hub_copy(folder):
        return from_hub_copy(folder, label, notes, configuration)
    remedy = "To use a local copy, give its folder as path (data.path=FOLDER for a recipe)"
    if name in ON_HUB:
        remedy += f" or set {variable(name)}"
    return _splits(_download(repository, configuration, remedy), repository, label, notes)


def _download(repository: str, configuration: str | None, remedy: str) -> Any:
    import datasets
    from huggingface_hub import constants

    was_offline = datasets.config.HF_HUB_OFFLINE
    problem = None
    if was_offline or constants.HF_HUB_OFFLINE:
        problem = "HF_HUB_OFFLINE or HF_DATASETS_OFFLINE is set, and it is not in the cache"
    elif not Path(repository).is_dir():
        problem = _hub_problem(repository)
    # Offline, the library goes straight to its cache rather than retrying for minutes.
    datasets.config.HF_HUB_OFFLINE = problem is not None
    try:
        return datasets.load_dataset(repository, configuration)
    except Exception as error:
        reason = (problem or cause(error)).splitlines()[0]
        if isinstance(error, ValueError) and "config" in str(error).lower():
            reason = " ".join(str(error).splitlines()[:2])  # they list the configurations
            remedy = f"Name one of its configurations: hf:{repository}:NAME"
        raise DataError(
            f"Cannot load {repository!r} from the Hugging Face hub ({reason}). {remedy}."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _hub_problem(repository: str) -> str | None:
    """Why the hub cannot serve this set, found out within seconds."""
    from huggingface_hub import HfApi

    problem: str | None = f"no answer in {_HUB_TIMEOUT:.0f} seconds"

    def probe() -> None:
        nonlocal problem
        try:
            HfApi().dataset_info(repository, timeout=_HUB_TIMEOUT)
        except Exception as error:
            problem = cause(error)
        else:
            problem = None

    thread = threading.Thread(target=probe, daemon=True)  # name look-ups ignore time-outs
    thread.start()
    thread.join(_HUB_TIMEOUT)
    return problem


def is_hub_copy(folder: Path) -> bool:
    """Whether `from_hub_copy` is the reader for this folder."""
    saved = any((folder / name).exists() for name in ("dataset_dict.json", "state.json"))
    return saved or any(folder.glob("train*.parquet")) or any(folder.glob("*/train*.parquet"))


def from_hub_copy(
    folder: Path, label: str | None, notes: list[str], configuration: str | None = None
) -> tuple[Split, Split | None]:
    """A folder written by save_to_disk, or a download of a hub repository's Parquet files."""
    import datasets

    files = hub_copies.split_files(folder, configuration, notes)
    try:
        if files:
            loaded = {split: datasets.Dataset.from_parquet(list(map(str, files[split]))) for split in files}
        else:
            loaded = datasets.load_from_disk(str(folder))
    except Exception as error:
        raise DataError(f"Cannot read the data set in {folder} ({cause(error)}).") from error
    if not isinstance(loaded, dict):
        loaded = {"train": loaded}
    return _splits(loaded, str(folder), label, notes)


def _splits(loaded: Any, what: str, label: str | None, notes: list[str]) -> tuple[Split, Split | None]:
    if "train" not in loaded:
        raise DataError(f"{what} has no 'train' split, only {sorted(loaded)}.")
    pool = unpack(loaded["train"], what, label)
    if isinstance(label, list):
        notes += _column_notes(loaded["train"].remove_columns(label[1:]), label[0])
    else:
        notes += _column_notes(loaded["train"], label)
    return pool, _test_set(loaded, what, label, pool, notes)


def _column_notes(dataset: Any, named: str | None) -> list[str]:
    label = label_column(dataset, named)
    used = {label, *input_columns(dataset, label)}
    left_out = [name for name in dataset.column_names if name not in used]
    notes: list[str] = []
    if label and not named:
        notes.append(Aside(f"The labels are in the column {label!r}. To name another, pass label (--label)."))
    if left_out:
        notes.append(Aside(f"The columns {listing(left_out, 10)} are not used as inputs."))
    return notes


def _are_class_numbers(labels: list[Any] | None) -> bool:
    """Whether they count from 0, so that -1 can only stand for no label."""
    if not labels or not all(type(value) is int for value in labels):
        return False
    return set(labels) == set(range(len(set(labels))))


def _test_set(loaded: Any, what: str, label: str | None, pool: Split, notes: list[str]) -> Split | None:
    """The first of the test and validation splits that has all its labels, or else the first that has some."""
    _, pool_labels = pool
    partly_labelled = {}
    for name in ("test", "validation"):
        if name not in loaded:
            continue
        inputs, labels = unpack(loaded[name], what, label)
        if labels and -1 in labels and _are_class_numbers(pool_labels):
            labels = [None if value == -1 else value for value in labels]
        if labels is None or labels.count(None) == len(labels):
            notes.append(Aside(f"The split {name!r} has no labels, so it is not the test set."))
        elif None in labels:
            partly_labelled[name] = (inputs, labels)
        else:
            notes.append(Aside(f"The test set is the split {name!r}. To name another, pass test."))
            return inputs, labels
    if not partly_labelled:
        return None
    name = next(iter(partly_labelled))
    inputs, labels = partly_labelled[name]
    rows = [row for row, value in enumerate(labels) if value is not None]
    notes.append(
        f"The test set is the split {name!r}, without its {counted(len(labels) - len(rows), 'unlabelled row')}. "
        "To name another, pass test."
    )
    return Subset(inputs, np.array(rows)), [labels[row] for row in rows]
