"""Joins data and settings to a run's store, and refuses those that would make its record untrue."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from alloop.data.dataset import Dataset
from alloop.errors import MismatchError, counted, listing, warn
from alloop.loop import holdout, reserve
from alloop.loop.class_names import record_test_set
from alloop.loop.finishing import mode
from alloop.loop.former_data import best_reading, match_test_set
from alloop.loop.known import merge_known
from alloop.loop.oracles import simulated_label
from alloop.loop.rows.following import count_lost, follow_rows, keep_views, warn_of_rows
from alloop.loop.settings import MEASURING, RECORDING, STOPPING
from alloop.loop.setup import Setup
from alloop.readers.load import other_readings
from alloop.store import edits, spares
from alloop.store.migrations import FIRST_FORMAT
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.strategies.auto import revision_for
from alloop.tasks.base import Trait
from alloop.tasks.classes import ClassName

_logger = logging.getLogger(__name__)


def refuse(directory: object, differences: Sequence[str]) -> None:
    if differences:
        raise MismatchError(
            f"{directory} was started with other data or settings: {'; '.join(differences)}. "
            "Nothing was changed, and `alloop report` still writes out its labels. "
            "Use the same ones, or a new directory."
        )


def refuse_estimate(store: Store) -> None:
    if store.is_estimate():
        raise MismatchError(
            f"{store.directory} holds an estimate of accuracy, not a labelling run. Go on with it by `alloop "
            "estimate` or estimate_accuracy, or use a new directory."
        )


def is_experiment(store: Store, dataset: Dataset) -> bool:
    """Whether the run is a simulation, whose curve stands for one strategy and one model throughout."""
    sources = store.sources()
    if Source.SIMULATED in sources:
        return True
    return dataset.hidden is not None and sources <= {Source.KNOWN}


def register(store: Store, setup: Setup) -> None:
    """Record the data, its known labels and the settings, after checking them against any record."""
    dataset = setup.dataset
    with store.transaction():
        stored = store.get("settings")
        is_new_model = stored is None or not setup.has_same_model(stored)
        said = ""
        if stored is not None:
            refuse(store.directory, _data_differences(store, dataset) + _forbidden_changes(store, setup))
            said = follow_rows(store, dataset)
            _note_changes(store, setup)
            _note_added_classes(store, dataset)
        else:
            for note in dataset.notes:
                _logger.info(note)
        store.put("settings", setup.description)
        store.put("simulated", dataset.hidden is not None)
        store.add_classes(_classes_of(store, dataset), "data")
        store.describe_from_data(dataset.descriptions)
        refuse(store.directory, _hidden_label_differences(store, setup))
        merge_known(store, dataset)
        record_pool(store, dataset)
        if not is_experiment(store, dataset):
            keep_views(store, dataset)
            record_test_set(store, dataset.test)
        store.put("notes", dataset.notes)
        note_origin(store, dataset)
        if store.directory is not None and is_new_model:
            store.put("unfitted_model", setup.learner.save_unfitted())
    warn_of_rows(store, said)


def check_data(store: Store, dataset: Dataset) -> None:
    dataset.match_stored(store.pool_digests())
    refuse(store.directory, _data_differences(store, dataset))


def matching_data(store: Store, dataset: Dataset) -> Dataset:
    """The data; or its source as the run first read it, where today's guesses differ."""
    options = store.get("origin", {}).get("options", {})
    others = other_readings(dataset, options, is_of_first_release(store))
    return best_reading([lambda: dataset, *others], partial(count_misfits, store), store.directory)


def is_of_first_release(store: Store) -> bool:
    return store.get(FIRST_FORMAT) == 1


def count_misfits(store: Store, dataset: Dataset) -> int:
    """In how many ways data is not as the run last saw it, though `check_data` lets it pass."""
    check_data(store, dataset)
    digests = store.pool_digests()
    fits = [
        np.array_equal(dataset.inputs.digests[: len(digests)], digests),
        store.get("simulated") == (dataset.hidden is not None),
        match_test_set(dataset, store.get("settings").get("test set")),
    ]
    return fits.count(False) + count_lost(store, dataset)


def attach(store: Store, dataset: Dataset) -> None:
    """Make the store's ids those of this data, for a command that needs no model."""
    with store.transaction():
        check_data(store, dataset)
        said = follow_rows(store, dataset)
        record_pool(store, dataset)
        keep_views(store, dataset)
        note_origin(store, dataset)
    warn_of_rows(store, said)


def note_origin(store: Store, dataset: Dataset) -> None:
    if dataset.origin and store.directory:
        store.put("origin", {**dataset.origin, "directory": str(store.directory.resolve())})


def record_pool(store: Store, dataset: Dataset) -> None:
    if store.get("settings").get("holdout"):
        _record_reserve(store, dataset)
    digests = dataset.inputs.digests.astype("<u8").tobytes()
    ids = None if isinstance(dataset.ids, range) else list(dataset.ids)
    if digests != store.get("digests") or ids != store.get("ids"):
        spares.clear(store)  # they are known by their ids alone
    store.put("digests", digests)
    store.put("ids", ids)
    mode.follow_changes(store)


def _record_reserve(store: Store, dataset: Dataset) -> None:
    """Rows that come with a label are no part of what is measured, nor are those edited after they were asked."""
    items = store.items()
    asked = store.asked()
    # Not those that people picked out, as by correcting predictions: without them the rest would look too easy.
    given = [items[id].content for id in store.last_labels_from(Source.KNOWN) if id not in asked]
    labelled = np.array([*given, *dataset.contents(dataset.known).values()], np.uint64)
    drawn = np.array([items[id].content for id, item in asked.items() if item.holdout], np.uint64)
    with store.state() as state:
        edited = np.array([items[id].content for id in edits.changed_ids(state)], np.uint64)
    labelled = np.union1d(np.setdiff1d(labelled, drawn), edited)
    if not len(drawn):
        reserve.forget(store)
    elif not reserve.is_recorded(store):  # format 1 has only the pool
        reserve.enrol(store, store.pool_digests(), labelled)
    if reserve.enrol(store, dataset.inputs.digests, labelled):
        holdout.withdraw(store)


# Settings


def _forbidden_changes(store: Store, setup: Setup) -> list[str]:
    stored = store.get("settings")
    if is_experiment(store, setup.dataset):
        return setup.changes_since(stored, frozenset({*stored, *setup.description} - STOPPING - RECORDING))
    return setup.changes_since(stored, MEASURING)


def _note_changes(store: Store, setup: Setup) -> None:
    for change in setup.changes_since(store.get("settings")):
        _logger.info("From here on, %s.", change)
    if not is_experiment(store, setup.dataset):
        return
    revised = []
    revision = revision_for(setup.settings.strategy, setup.task)
    if any(query.strategy_revision != revision for query in store.queries()[-1:]):
        revised.append("strategy")
    if any(record.learner_revision != setup.learner.revision for record in store.rounds(last=1)):
        revised.append("learner")
    if revised:
        warn(
            f"The earlier rounds in {store.directory} were made by another revision of the "
            f"{' and the '.join(revised)}. For a curve of one method, use a new directory."
        )


# Data


def _classes_of(store: Store, dataset: Dataset) -> list[ClassName]:
    return store.class_list().carried_over(dataset.task.classes)


def _note_added_classes(store: Store, dataset: Dataset) -> None:
    stored = store.classes()
    added = [name for name in _classes_of(store, dataset) if name not in stored]
    if added and store.labelled() and Trait.ONE_CLASS not in dataset.task.traits:
        labels = counted(store.labelled(), "label so far counts", "labels so far count")
        warn(f"The {labels} as not having the new classes {listing(added)}. Correct those that do.")


def _data_differences(store: Store, dataset: Dataset) -> list[str]:
    """Where a person answers, rows may change in any way, and classes may come. In an experiment, neither."""
    stored_task = store.get("settings")["task"]
    if stored_task != dataset.task.name:
        return [f"the labels were for {stored_task} and are now for {dataset.task.name}"]
    stored_outputs = store.task().output_names
    if stored_outputs != dataset.task.output_names:
        before = listing(stored_outputs) or "one number"
        return [f"the outputs were {before} and are now {listing(dataset.task.output_names) or 'one number'}"]
    stored_classes = store.classes("data")
    classes = _classes_of(store, dataset)
    differences = []
    advice = ""
    if dataset.hidden is not None and is_experiment(store, dataset):
        differences = pool_differences(store, dataset)
        classes_agree = stored_classes == classes
    else:
        advice = " (list them all in classes=, or first rename, merge or remove some with `alloop classes`)"
        classes_agree = set(stored_classes) <= set(classes)
        if Trait.MASK in dataset.task.traits:
            advice = " (masks know them by number, so a new one must come last)"
            classes_agree = classes[: len(stored_classes)] == stored_classes
    if not classes_agree:
        differences.append(
            f"the classes were {listing(stored_classes)} and are now {listing(classes)}{advice}"
        )
    return differences


def pool_differences(store: Store, dataset: Dataset) -> list[str]:
    digests = store.pool_digests()
    ids = store.pool_ids()
    if len(dataset) != len(ids):
        return [f"the data had {counted(len(ids), 'input')} and now has {len(dataset):,}"]
    rows = np.arange(len(ids))
    if ids != dataset.ids:
        missing = [id for id in ids if dataset.find(id) is None]
        if missing:
            return [f"the data has lost the ids {listing(missing, 5)}"]
        rows = np.array([dataset.row(id) for id in ids])
    changed = [ids[at] for at in np.flatnonzero(dataset.inputs.digests[rows] != digests).tolist()]
    if changed:
        return [f"the data's inputs differ at ids {listing(changed, 5)}"]
    return []


def _hidden_label_differences(store: Store, setup: Setup) -> list[str]:
    dataset = setup.dataset
    if dataset.hidden is None:
        return []
    task = store.task()
    changed = []
    for id, label in store.last_labels_from(Source.SIMULATED).items():
        if label != task.carried_over(
            simulated_label(dataset, id, setup.settings.noise, setup.settings.seed)
        ):
            changed.append(id)
    if changed:
        return [f"the data's labels differ at ids {listing(changed, 5)}"]
    return []
