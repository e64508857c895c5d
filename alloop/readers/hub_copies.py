"""Which Parquet files of a hub repository's copy belong to which configuration and split.

Configurations often hold the same rows, split in other ways. Merged, one's test rows would be another's pool.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from alloop.data.notes import Aside
from alloop.errors import DataError, cause, listing, unknown

Splits = dict[str, list[Path]]

_SPLITS = ("train", "test", "validation")
_SHARD = re.compile(r"(?P<split>.+?)-\d{5}-of-\d{5}")


def split_files(folder: Path, configuration: str | None, notes: list[str]) -> Splits:
    """The files of one configuration. Empty for a folder of another format."""
    card = _card_configurations(folder)
    try:
        stated = {entry["config_name"]: _stated_files(folder, entry) for entry in card}
    except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
        raise DataError(f"Cannot read the data_files in {folder / 'README.md'} ({cause(error)}).") from error
    found = _with_training_files(stated)
    if not found:
        found = _with_training_files(_by_folder(folder))
    if configuration is not None:
        if configuration not in found:
            raise unknown(f"configuration of {folder}", configuration, found, DataError)
        return found[configuration]
    if len(found) <= 1:
        return next(iter(found.values()), {})
    defaults = [entry["config_name"] for entry in card if entry.get("default")] + ["default"]
    spelling = f"hf:{folder}:NAME"
    if card and defaults[0] in found:
        notes.append(Aside(f"Read the default configuration, {defaults[0]!r}. To name another: {spelling}."))
        return found[defaults[0]]
    raise DataError(
        f"{folder} holds the configurations {listing(found)}, which may share rows. Name one: {spelling}."
    )


def _with_training_files(configurations: dict[str, Splits]) -> dict[str, Splits]:
    usual = {name: _usual_splits(splits) for name, splits in configurations.items()}
    return {name: splits for name, splits in usual.items() if "train" in splits}


def _usual_splits(splits: Splits) -> Splits:
    """A split such as "train_sft" stands for "train" if it is the only one of its kind."""
    usual = {}
    for name in _SPLITS:
        alike = [split for split, files in splits.items() if files and split.startswith(name)]
        if name in alike:
            usual[name] = splits[name]
        elif len(alike) == 1:
            usual[name] = splits[alike[0]]
        elif alike and name == "train":
            raise DataError(f"There are several training splits, {listing(alike)}. Name one's file instead.")
    if "test" not in usual:  # in a copy, it only stands in for a test split whose labels are withheld
        usual.pop("validation", None)
    return usual


def _card_configurations(folder: Path) -> list[dict[str, Any]]:
    from huggingface_hub import DatasetCard

    card = folder / "README.md"
    if not card.is_file() or not card.read_bytes().startswith(b"---"):
        return []
    try:
        entries = DatasetCard.load(card).data.get("configs") or []
        return [{**entry, "config_name": str(entry["config_name"])} for entry in entries]
    except Exception as error:
        raise DataError(f"Cannot read the configurations in {card} ({cause(error)}).") from error


def _stated_files(folder: Path, entry: dict[str, Any]) -> Splits:
    from datasets.data_files import sanitize_patterns

    if "data_files" not in entry:
        return _by_folder(folder / entry.get("data_dir", "")).get("default", {})
    base = folder / entry.get("data_dir", "")
    splits = {}
    for split, patterns in sanitize_patterns(entry["data_files"]).items():
        files = {file for pattern in patterns for file in base.glob(pattern)}
        splits[str(split)] = sorted(file for file in files if file.suffix == ".parquet")
    return splits


def _by_folder(folder: Path) -> dict[str, Splits]:
    """Without a card, each folder is a configuration, unless it is named after a split."""
    found: dict[str, Splits] = defaultdict(lambda: defaultdict(list))
    for file in sorted(folder.glob("**/*.parquet")):
        shard = _SHARD.match(file.name)
        split = next((name for name in _SPLITS if file.name.startswith(name)), None)
        if split is None:
            continue
        if shard:
            split = shard["split"]
        folders = [part for part in file.parent.relative_to(folder).parts if part not in _SPLITS]
        if len(folders) > 1 and folders[0] == "data":
            folders = folders[1:]
        found["-".join(folders) or "default"][split].append(file)
    return found
