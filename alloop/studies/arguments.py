"""A study's arguments. What is given beats what its directory stores, which beats the default."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset
from alloop.errors import MismatchError, SettingsError, unknown
from alloop.files import PathLike
from alloop.loop.former_data import best_reading, match_hashes, match_test_set
from alloop.loop.settings import Default, NeedsCode, resolve_settings, resume_strategy
from alloop.loop.setup import Setup
from alloop.readers.load import other_readings
from alloop.strategies import registry
from alloop.strategies.base import Strategy
from alloop.studies.criteria import BASELINE
from alloop.studies.directory import Record, StudyDirectory, is_study
from alloop.validation import plain


def check_kind(directory: Path, record: Record, kind: str) -> None:
    if record.kind not in (None, kind):
        raise MismatchError(
            f"{directory} holds a {record.kind} study, not a {kind} study. Use a new directory."
        )


def by_name(given: Mapping[Any, Any], what: str) -> dict[str, Any]:
    """A user's mapping, with each name as text."""
    named = {str(name): value for name, value in given.items()}
    if not named:
        raise SettingsError(f"Name at least one {what}.")
    if len(named) < len(given) or not all(name.strip() for name in named):
        raise SettingsError(f"Give each {what} a name of its own, not {list(given)!r}.")
    return named


def resolve_strategies(given: Any) -> dict[str, Strategy]:
    """By label, which is the user's name for each where `given` is a mapping."""
    if not isinstance(given, Mapping):
        return registry.resolve_all(given)
    strategies = {}
    for name, strategy in by_name(given, "strategy").items():
        try:
            strategies[name] = registry.resolve(strategy)
        except SettingsError as error:
            raise SettingsError(f"strategies[{name!r}]: {error}") from error
    return strategies


def is_built_in(description: Mapping[str, Any]) -> bool:
    """Whether a strategy's description is all that defines it."""
    return description["name"] in registry.STRATEGIES and "function" not in description


class ArgumentResolver:
    """Completes the arguments of one call from its directory, which is only read.

    Attributes:
        stored: The description of the study's settings. It is empty where the study is new, or has only
            failed: leaving out the setting that made it fail is then a way to mend it.
        request: What the last call asked for.
        stored_models: The record of a comparison's named models, except for those that have only failed.
    """

    def __init__(self, kind: str, directory: PathLike | None) -> None:
        self._directory = directory
        self.record = Record()
        self._mendable: set[str] = set()
        failed_models: set[str] = set()
        if directory is not None and is_study(Path(directory).expanduser()):
            found = StudyDirectory(Path(directory).expanduser(), read_only=True)
            self.record = found.read()
            self._mendable = found.mendable(self.record)
            failed_models = found.mendable_models(self.record)
            check_kind(found.root, self.record, kind)
        self.request = self.record.request
        self.stored = self.record.settings
        if self._mendable == self.record.strategies.keys():
            self.stored = {}
        self.stored_models = {k: v for k, v in self.record.models.items() if k not in failed_models}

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
        others = other_readings(given, {}, of_first_release=self.record.first_format == 1)
        return best_reading([lambda: given, *others], count_misfits, self._directory)

    def setup(
        self,
        dataset: Dataset,
        given: Mapping[str, Any],
        strategies: Mapping[str, Strategy],
        stored: Mapping[str, Any] | None = None,
        unfitted_model: bytes | None = None,
    ) -> Setup:
        """For any of the fields of Settings, checked against all of the strategies.

        The last two arguments are those of a named model, in place of the study's.
        """
        if stored is None:
            stored = self.stored
            unfitted_model = self.record.unfitted_model
        given = {**given, "strategy": BASELINE}
        settings = resolve_settings(given, dataset, stored, unfitted_model, strategies.values())
        setup = Setup(dataset, settings, stored=stored)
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
        """By label. In a list, a built-in one keeps the stored value of each setting that is not given."""
        if isinstance(given, Default) and self.request:
            return {label: self._stored_strategy(label) for label in self.request["strategies"]}
        chosen = resolve_strategies(self._requested("strategies", given))
        if isinstance(given, Mapping):
            return chosen
        strategies = {}
        for label, strategy in chosen.items():
            if label not in self.record.strategies:
                label = self._earlier_label(strategy, taken=chosen) or label
            elif label not in self._mendable:
                strategy = resume_strategy(strategy, self.record.strategies[label])
            strategies[label] = strategy
        return strategies

    def baseline(self, given: Any, strategies: Mapping[str, Strategy]) -> str | None:
        """The label of the one that is meant. A stored choice lapses with its strategy."""
        if given is None:
            stored = self.request.get("baseline")
            return stored if stored in strategies else None
        if str(given) in strategies:
            return str(given)
        with suppress(SettingsError):
            wanted = registry.resolve(given)
            labels = [label for label, strategy in strategies.items() if strategy == wanted]
            if len(labels) == 1:
                return labels[0]
        raise unknown("baseline", given, strategies)

    def _requested(self, name: str, given: Any) -> Any:
        if isinstance(given, Default):
            return self.request.get(name, given.value)
        return given

    def _stored_strategy(self, label: str) -> Strategy:
        description = self.record.strategies[label]
        if not is_built_in(description):
            raise NeedsCode(
                f"The strategy {label!r} of this study was defined in Python, which is not stored. "
                "Pass the strategies again."
            )
        return registry.resolve(description)

    def _earlier_label(self, strategy: Strategy, taken: Iterable[str]) -> str | None:
        """A label shows the settings that are not at their default, so it can change when a default does."""
        description = registry.recorded(strategy)
        for label, stored in self.record.strategies.items():
            is_users_name = label.partition("(")[0] != strategy.name
            if stored == description and label not in taken and not is_users_name:
                return label
        return None


def _are_integers(values: list[Any]) -> bool:
    return bool(values) and all(type(value) is int for value in values)
