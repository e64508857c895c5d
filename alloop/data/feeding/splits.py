"""Sets a LightningDataModule up as a Trainer would, and finds the rows behind its loaders."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, Subset, SubsetRandomSampler

from alloop.data import trees
from alloop.data.feeding.hooks import attached, stage
from alloop.data.feeding.rows import Rows, content, probed_rows
from alloop.data.rows import read_row
from alloop.errors import DataError, cause
from alloop.seeds import seeded
from alloop.validation import is_indexable, plain

_NAMES = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True, eq=False)
class Split:
    """A loader, and the rows that it draws from."""

    name: str
    loader: DataLoader[Any]
    dataset: Any


def set_up(datamodule: Any, notes: list[str]) -> list[Split]:
    """The training set, and then the test and validation sets that there are."""
    if isinstance(datamodule, type) or not _has_loader(datamodule, "train"):
        raise DataError(
            f"Expected a LightningDataModule with a train_dataloader, not {datamodule!r:.80}. For a dataset, "
            "use Data(dataset, collate=, transform=, eval_transform=)."
        )
    # Seeded, or a random_split would give a resumed run another pool.
    with attached(datamodule, stage(True, datamodule)), seeded("datamodule"):
        earlier = _training_split(datamodule)
        _call(datamodule, "prepare_data")
        with _keeping(earlier, datamodule):
            _call(datamodule, "setup", stage="fit")
        training = _split(datamodule, "train", notes)
        validation = _optional_split(datamodule, "val", notes)
        test = None
        if _has_loader(datamodule, "test"):
            with _keeping(earlier, datamodule):
                _call(datamodule, "setup", stage="test")
            test = _optional_split(datamodule, "test", notes)
        if test is not None and _is_split_anew(datamodule, training, test):
            training = _split(datamodule, "train", [])
            validation = _optional_split(datamodule, "val", [])
    return [split for split in (training, test, validation) if split is not None]


def _training_split(datamodule: Any) -> Split | None:
    with suppress(DataError), seeded("datamodule"):
        return _split(datamodule, "train", [])
    return None


@contextmanager
def _keeping(earlier: Split | None, datamodule: Any) -> Iterator[None]:
    """A user who has called setup may have trained on that split, so another random one must not replace it."""
    attributes = dict(vars(datamodule))
    yield
    now = None if earlier is None else _training_split(datamodule)
    with suppress(DataError):
        if earlier is not None and now is not None and _is_redrawn(earlier.dataset, now.dataset):
            vars(datamodule).update(attributes)


def _is_redrawn(before: Any, now: Any) -> bool:
    """Whether these are other rows in the same form. Rows that setup only scaled or recoded are the same."""
    if type(before) is not type(now) or len(before) != len(now):
        return False
    if isinstance(before, Subset):
        return list(before.indices) != list(now.indices)
    with seeded("datamodule"):
        pairs = {(_codes(before, row), _codes(now, row)) for row in probed_rows(len(before))}
    return len(pairs) > len({codes for codes, _ in pairs})


def _codes(dataset: Any, row: int) -> Any:
    """The last whole number or word of a row, which is usually its label."""
    values = map(plain, trees.leaves(read_row(dataset, row)).values())
    codes = [value for value in values if isinstance(value, int | str)]
    return tuple(codes[-1:])


def _is_split_anew(datamodule: Any, training: Split, test: Split) -> bool:
    """A setup that ignores its stage makes all sets again, and only the new ones go together."""
    again = _training_split(datamodule)
    if again is None or len(again.dataset) != len(training.dataset):
        return False
    # Or it keeps the rows of whichever stage in one attribute.
    return len(again.dataset) != len(test.dataset) or _first_row(again) != _first_row(test)


def _first_row(split: Split) -> bytes:
    with seeded("datamodule"):
        return content(Rows(split.dataset, None).item(0))


def _has_loader(datamodule: Any, stage_name: str) -> bool:
    method = getattr(datamodule, f"{stage_name}_dataloader", None)
    return callable(method) and not getattr(method, "__qualname__", "").startswith("DataHooks.")


def _call(datamodule: Any, method: str, **arguments: Any) -> Any:
    if not hasattr(datamodule, method):
        return None
    try:
        return getattr(datamodule, method)(**arguments)
    except Exception as error:
        given = ", ".join(map(repr, arguments.values()))
        raise DataError(f"The DataModule's {method}({given}) failed ({cause(error)}).") from error


def _optional_split(datamodule: Any, stage_name: str, notes: list[str]) -> Split | None:
    if not _has_loader(datamodule, stage_name):
        return None
    try:
        return _split(datamodule, stage_name, notes)
    except DataError as error:
        notes.append(f"{error} Its {_NAMES[stage_name]} set is left out.")
        return None


def _split(datamodule: Any, stage_name: str, notes: list[str]) -> Split:
    method = f"{stage_name}_dataloader"
    given = _call(datamodule, method)
    loaders = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(loaders, list | tuple):
        loaders = [given]
    if len(loaders) > 1 and stage_name == "train":
        raise DataError(f"The DataModule's {method} gives {len(loaders)} loaders, but a pool is one dataset.")
    if len(loaders) > 1:
        notes.append(
            f"Of the {len(loaders)} loaders that the DataModule's {method} gives, only the first is read."
        )
    loader = next(iter(loaders), None)
    if not isinstance(loader, DataLoader):
        raise DataError(f"The DataModule's {method} must give a DataLoader, not a {type(loader).__name__}.")
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset) or not is_indexable(dataset) or loader.batch_sampler is None:
        raise DataError(
            f"The DataModule's {method} must make batches of a dataset that has a length and gives one row by "
            "position, since rows are chosen one by one. Collect a stream's rows in a list."
        )
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    if type(sampler) in (SubsetRandomSampler, list, range):  # the classic way to split one dataset
        dataset = Subset(dataset, [int(index) for index in getattr(sampler, "indices", sampler)])
    if not len(dataset):
        raise DataError(f"The DataModule's {method} has no rows.")
    return Split(_NAMES[stage_name], loader, dataset)
