"""A labelling project: a run's directory together with the file or folder that it labels."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from alloop.data.core import dataset_of
from alloop.data.dataset import Dataset
from alloop.errors import BusyError, DataError, SettingsError, counted, listing, warn
from alloop.labeling import defaults, own_code
from alloop.labeling.origin import MissingData, locate
from alloop.locks import DirectoryLock
from alloop.loop import identity
from alloop.loop.former_data import best_reading
from alloop.loop.run import Run
from alloop.loop.settings import NeedsCode
from alloop.models import encoders
from alloop.models import registry as learners
from alloop.readers import first_release, load
from alloop.readers.reading import Reading
from alloop.store.run import Store
from alloop.tasks.classes import ClassName, Spelling

_log = logging.getLogger(__name__)
_MOST_NAMED = 20


@dataclass
class Project:
    directory: Path
    reading: Reading
    dataset: Dataset
    left_out: Sequence[ClassName] = ()  # the run's classes that --classes no longer names

    @classmethod
    def read(
        cls, directory: Path, location: str | None, classes: list[str] | None = None, **columns: Any
    ) -> Self:
        """Read the data, and change nothing. Whatever is not given is as the directory remembers it.

        Raises:
            MissingData: If no location is given, and the run's own is unknown or gone.
        """
        store = Store.started(directory, read_only=True)
        if store is not None:
            identity.refuse_estimate(store)
        origin = store.get("origin", {}) if store else {}
        if location is None:
            location = _remembered_location(directory, origin)
        options = dict(origin.get("options", {}))
        if store is not None:
            options["task"] = store.task().name
        options |= {name: value for name, value in columns.items() if value is not None}
        today = partial(cls._read, directory, location, store, classes, options, load.read)
        if store is None:
            return today()
        readings = [today]
        if identity.is_of_first_release(store):
            readings.append(
                partial(cls._read, directory, location, store, classes, options, first_release.read)
            )
        return best_reading(
            readings, lambda project: identity.count_misfits(store, project.dataset), directory
        )

    @classmethod
    def _read(
        cls,
        directory: Path,
        location: str,
        store: Store | None,
        classes: list[str] | None,
        options: dict[str, Any],
        reader: load.Reader,
    ) -> Self:
        origin = store.get("origin", {}) if store else {}
        reading, class_list = _read_with_classes(
            lambda names: reader(location, None, names, **options), store, classes or []
        )
        test = None
        if origin.get("test"):
            test = locate(origin["test"], origin, directory)
            reading.test = load.read_test(test, reading, class_list, reader)
        if class_list and reading.labels is not None and not reading.table:
            class_list = _as_in_labels(class_list, reading.labels)
        data = load.to_data(reading, class_list, simulate=bool(store and store.get("simulated")))
        load.remember(data, location, reading, test)
        return cls(directory, reading, dataset_of(data), _left_out(store, classes))

    @property
    def notes(self) -> list[str]:
        """What was guessed of the data."""
        return list(dict.fromkeys([*self.reading.notes, *self.dataset.notes]))

    def describe_classes(self, descriptions: Mapping[str, str]) -> None:
        spelling = Spelling(self.dataset.task.classes)
        for typed, text in descriptions.items():
            name = spelling(typed)
            if text and name is not None:
                self.dataset.descriptions[name] = text

    def log_notes(self) -> None:
        for note in self.notes:
            _log.info("%s", note)

    def store(self) -> Store:
        """The run's store with this data's ids, for a command that needs no model."""
        store = Store.existing(self.directory)
        if not store.read_only:
            try:
                with DirectoryLock(self.directory).turn():
                    identity.attach(store, self.dataset)
                return store
            except BusyError:  # whoever is labelling must keep the ids that they began with
                store = Store.existing(self.directory, read_only=True)
        identity.attach(store, self.dataset)
        return store

    def open_run(self, **given: Any) -> Run:
        """Start or resume the run. A setting that is None or left out is as stored, or suits a person.

        Raises:
            NeedsCode: If the run's model or strategy is Python code that it cannot name.
        """
        settings = {name: value for name, value in given.items() if value is not None}
        model = settings.get("model")
        before = Store.started(self.directory, read_only=True)
        settings = defaults.with_aims(settings, before.get("settings") if before else {})
        if before is None or _is_another_model(model, before):
            settings = defaults.for_a_person(self.dataset, settings, is_new=before is None) | settings
        if before is not None:
            settings = own_code.recall(before) | settings
        try:
            run = Run.open(self.dataset, settings, self.directory)
        except NeedsCode as error:
            raise NeedsCode(
                f"{error} Continue the run in Python, or give `alloop label` its --model as module:name "
                "or its --strategy as module:name."
            ) from None
        own_code.remember(run.store, settings)
        if before is not None:
            added = run.store.classes()[len(before.classes()) :]
            if added:
                warn(f"Added the classes {listing(added)}.")
            self._warn_of_staying_classes(before, run.store)
        return run

    def _warn_of_staying_classes(self, before: Store, store: Store) -> None:
        """A misspelling that was mended in --classes, or in the data's label cells, is still a class."""
        counts = store.class_counts()
        emptied = [name for name, count in before.class_counts().items() if count and not counts[name]]
        staying = dict.fromkeys([*self.left_out, *emptied])
        if staying:
            described = ", ".join(
                f"{name!r} ({counted(counts[name], 'label')})" for name in list(staying)[:_MOST_NAMED]
            )
            warn(
                f"These classes are no longer named, but stay on offer: {described}. Rename, merge or remove "
                f"them with `alloop classes {self.directory}`."
            )

    def resume_run(self, model: str | None) -> Run:
        """The run as it is. `model` only names its code."""
        if _is_another_model(model, Store.existing(self.directory, read_only=True)):
            raise SettingsError(
                f"{model!r} is not the model of {self.directory}. Leave --model out, or change the run's "
                "model with `alloop label`."
            )
        return self.open_run(model=model)


def _remembered_location(directory: Path, origin: dict[str, Any]) -> str:
    if origin:
        return locate(origin["source"], origin, directory)
    Store.existing(directory, read_only=True)  # that there is no run at all is the better message
    raise MissingData(f"The run in {directory} does not know its data's file. Name it with --data.")


def _read_with_classes(
    read: Callable[[list[ClassName] | None], Reading], store: Store | None, named: list[str]
) -> tuple[Reading, list[ClassName] | None]:
    every_name = _class_list(store, named)
    try:
        return read(every_name), every_name
    except DataError:
        if store is None or not store.class_list().former:
            raise
        # Cells that mark each class with a 0 or 1 fit only the list that they were written for.
        for class_list in (store.first_classes(), store.classes()):
            with suppress(DataError):
                return read(class_list), class_list
        raise


def _class_list(store: Store | None, named: list[str]) -> list[ClassName] | None:
    """The run's classes, with the former names that label cells may still have, then any new ones."""
    stored = []
    if store is not None:
        stored = store.task().names or []
    if store is not None and store.class_list().former:
        present = Spelling(stored)
        respelt = [present(str(name)) or name for name in store.class_list().names_in_use()]
        stored = list(dict.fromkeys(respelt))
    spelling = Spelling(stored)
    return [*stored, *(name for name in named if spelling(name) is None)] or None


def _left_out(store: Store | None, named: list[str] | None) -> list[ClassName]:
    if store is None or not named:
        return []
    spelling = Spelling(_class_list(store, []) or [])
    former = store.class_list().former
    kept = {former.get(name, name) for name in map(spelling, named) if name is not None}
    return [name for name in store.classes("data") if name not in kept]


def _as_in_labels(classes: list[ClassName], labels: list[Any]) -> list[ClassName]:
    """An array holds 3 where --classes says "3"."""
    spelling = Spelling({label for label in labels if isinstance(label, ClassName)})
    found = []
    for name in classes:
        same = spelling(str(name))
        found.append(name if same is None else same)
    return found


def _is_another_model(model: str | None, store: Store) -> bool:
    settings = store.get("settings")
    if model is None or learners.is_stored_as(model, settings["model"]):
        return False
    names_code = ":" in model and not encoders.is_pretrained(model)
    was_code = learners.stored_model(settings, None, {}) is None
    return not (names_code and was_code)  # that is how a run's own code is passed again
