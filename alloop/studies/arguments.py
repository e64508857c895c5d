"""A study's arguments. What is given beats what its directory stores, which beats the default."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset
from alloop.errors import MismatchError, SettingsError
from alloop.files import PathLike
from alloop.loop.former_data import best_reading, match_hashes, match_test_set
from alloop.loop.settings import Default, NeedsCode, resolve_settings, resume_strategy
from alloop.loop.setup import Setup
from alloop.readers.load import other_readings
from alloop.strategies import registry
from alloop.strategies.base import Strategy
from alloop.studies.curves import BASELINE
from alloop.studies.directory import Record, StudyDirectory, is_study
from alloop.validation import plain


def check_kind(directory: Path, record: Record, kind: str) -> None:
    if record.kind not in (None, kind):
        raise MismatchError(
            f"{directory} holds a {record.kind} study, not a {kind} study. Use a new directory."
        )


class ArgumentResolver:
    """Completes the arguments of one call from its directory, which is only read.

    Attributes:
        stored: The description of the study's settings. It is empty where the study is new, or has only
            failed: leaving out the setting that made it fail is then a way to mend it.
        request: What the last call asked for.
    """

    def __init__(self, kind: str, directory: PathLike | None) -> None:
        self._directory = directory
        self._record = Record()
        self._mendable: set[str] = set()
        if directory is not None and is_study(Path(directory).expanduser()):
            found = StudyDirectory(Path(directory).expanduser(), read_only=True)
            self._record = found.read()
            self._mendable = found.mendable(self._record)
            check_kind(found.root, self._record, kind)
        self.request = self._record.request
        self.stored = self._record.settings
        if self._mendable == self._record.strategies.keys():
            self.stored = {}

    def dataset(self, given: Dataset, fingerprint: Callable[[Dataset], str]) -> Dataset:
        """The data as the study first read it. `fingerprint` is how this kind of study knows its pool."""
        if not self.stored:
            return given

        def count_misfits(dataset: Dataset) -> int:
            fits = [
                match_hashes(dataset.inputs, partial(fingerprint, dataset), self.stored["data"]),
                match_test_set(dataset, self.stored.get("test set")),
            ]
            return int(not all(fits))

        return self.as_first_read(given, count_misfits)

    def as_first_read(self, given: Dataset, count_misfits: Callable[[Dataset], int]) -> Dataset:
        """Of the ways to read some data's source, the one that fits the study best."""
        others = other_readings(given, {}, of_first_release=self._record.first_format == 1)
        return best_reading([lambda: given, *others], count_misfits, self._directory)

    def setup(self, dataset: Dataset, given: Mapping[str, Any], strategies: Mapping[str, Strategy]) -> Setup:
        """For any of the fields of Settings, checked against all of the strategies."""
        given = {**given, "strategy": BASELINE}
        settings = resolve_settings(given, dataset, self.stored, self._record.unfitted_model)
        setup = Setup(dataset, settings, stored=self.stored)
        setup.check_strategies(*strategies.values())
        return setup

    def seeds(self, given: Any) -> list[int]:
        seeds = plain(self._requested("seeds", given))
        listed = []
        if type(seeds) is int:
            listed = list(range(seeds))
        elif isinstance(seeds, Iterable):
            listed = [plain(seed) for seed in seeds]
        if not _are_integers(listed) or len(set(listed)) < len(listed):
            raise SettingsError(f"'seeds' must be a count of 1 or more, or distinct integers, not {seeds!r}.")
        return listed

    def sizes(self, given: Any) -> list[int]:
        sizes = plain(self._requested("sizes", given))
        listed = [sizes]
        if isinstance(sizes, Iterable):
            listed = [plain(size) for size in sizes]
        if not _are_integers(listed) or min(listed) < 1:
            raise SettingsError(f"'sizes' must be one or more positive whole numbers, not {sizes!r}.")
        return sorted(set(listed))

    def strategies(self, given: Any) -> dict[str, Strategy]:
        """By label. A built-in one keeps the stored value of each setting that is not given."""
        if isinstance(given, Default) and self.request:
            return {label: self._stored_strategy(label) for label in self.request["strategies"]}
        chosen = registry.resolve_all(self._requested("strategies", given))
        strategies = {}
        for label, strategy in chosen.items():
            if label not in self._record.strategies:
                label = self._earlier_label(strategy, taken=chosen) or label
            elif label not in self._mendable:
                strategy = resume_strategy(strategy, self._record.strategies[label])
            strategies[label] = strategy
        return strategies

    def _requested(self, name: str, given: Any) -> Any:
        if isinstance(given, Default):
            return self.request.get(name, given.value)
        return given

    def _stored_strategy(self, label: str) -> Strategy:
        description = self._record.strategies[label]
        if description["name"] not in registry.STRATEGIES or "function" in description:
            raise NeedsCode(
                f"The strategy {label!r} of this study was defined in Python, which is not stored. "
                "Pass the strategies again."
            )
        return registry.resolve(description)

    def _earlier_label(self, strategy: Strategy, taken: Iterable[str]) -> str | None:
        """A label shows the settings that are not at their default, so it can change when a default does."""
        description = registry.recorded(strategy)
        for label, stored in self._record.strategies.items():
            if stored == description and label not in taken:
                return label
        return None


def _are_integers(values: list[Any]) -> bool:
    return bool(values) and all(type(value) is int for value in values)
