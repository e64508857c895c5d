"""Joins data and settings to a run's store, and refuses those that would make its record untrue."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from alloop.data.dataset import Dataset, Id
from alloop.errors import MismatchError, listing, warn
from alloop.loop import holdout, reserve
from alloop.loop.former_data import best_reading, match_test_set
from alloop.loop.oracles import simulated_label
from alloop.loop.settings import MEASURING, RECORDING, STOPPING
from alloop.loop.setup import Setup
from alloop.readers.load import other_readings
from alloop.store import edits, spares
from alloop.store.migrations import FIRST_FORMAT
from alloop.store.records import Source, StoredItem
from alloop.store.run import Store
from alloop.strategies.auto import revision_for
from alloop.tasks.base import Trait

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
        if stored is not None:
            refuse(store.directory, _data_differences(store, dataset) + _forbidden_changes(store, setup))
            _follow_moved_items(store, dataset)
            _note_changes(store, setup)
            _note_added_classes(store, dataset)
        else:
            for note in dataset.notes:
                _logger.info(note)
        store.put("settings", setup.description)
        store.put("simulated", dataset.hidden is not None)
        store.add_classes(dataset.task.classes, "data")
        refuse(store.directory, _hidden_label_differences(store, setup))
        _merge_known(store, dataset)
        record_pool(store, dataset)
        store.put("notes", dataset.notes)
        note_origin(store, dataset)
        if store.directory is not None and is_new_model:
            store.put("unfitted_model", setup.learner.save_unfitted())


def check_data(store: Store, dataset: Dataset) -> None:
    dataset.match_stored(np.frombuffer(store.get("digests"), "<u8"))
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
    digests = np.frombuffer(store.get("digests"), "<u8")
    fits = [
        np.array_equal(dataset.inputs.digests[: len(digests)], digests),
        store.get("simulated") == (dataset.hidden is not None),
        match_test_set(dataset, store.get("settings").get("test set")),
    ]
    return fits.count(False)


def attach(store: Store, dataset: Dataset) -> None:
    """Make the store's ids those of this data, for a command that needs no model."""
    with store.transaction():
        check_data(store, dataset)
        _follow_moved_items(store, dataset)
        record_pool(store, dataset)
        note_origin(store, dataset)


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


def _record_reserve(store: Store, dataset: Dataset) -> None:
    """Rows that come with a label are no part of what is measured."""
    items = store.items()
    asked = store.asked()
    given = [items[id].content for id in store.answers() if id not in asked]
    labelled = np.array([*given, *dataset.contents(dataset.known).values()], np.uint64)
    drawn = np.array([items[id].content for id, item in asked.items() if item.holdout], np.uint64)
    labelled = np.setdiff1d(labelled, drawn)
    if not len(drawn):
        reserve.forget(store)
    elif not reserve.is_recorded(store):  # format 1 has only the pool
        reserve.enrol(store, np.frombuffer(store.get("digests"), "<u8"), labelled)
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


def _note_added_classes(store: Store, dataset: Dataset) -> None:
    stored = store.classes()
    added = [name for name in dataset.task.classes if name not in stored]
    if added and store.labelled() and Trait.CLASS_SET in dataset.task.traits:
        warn(
            f"The {store.labelled():,} labels so far count as not having the new classes {listing(added)}. "
            "Correct those that do."
        )


def _data_differences(store: Store, dataset: Dataset) -> list[str]:
    """Where a person answers, rows may move, come and go, and classes may come. In an experiment, none."""
    stored_task = store.get("settings")["task"]
    if stored_task != dataset.task.name:
        return [f"the labels were for {stored_task} and are now for {dataset.task.name}"]
    stored_outputs = store.task().output_names
    if stored_outputs != dataset.task.output_names:
        before = listing(stored_outputs) or "one number"
        return [f"the outputs were {before} and are now {listing(dataset.task.output_names) or 'one number'}"]
    stored_classes = store.classes("data")
    classes = list(dataset.task.classes)
    if dataset.hidden is not None and is_experiment(store, dataset):
        differences = pool_differences(store, dataset)
        classes_agree = stored_classes == classes
    else:
        differences = _lost_items(store, dataset)
        classes_agree = set(stored_classes) <= set(classes)
    if not classes_agree:
        differences.append(f"the classes were {listing(stored_classes)} and are now {listing(classes)}")
    return differences


def pool_differences(store: Store, dataset: Dataset) -> list[str]:
    digests = np.frombuffer(store.get("digests"), "<u8")
    ids = store.get("ids") or range(len(digests))
    if len(dataset) != len(ids):
        return [f"the data had {len(ids):,} inputs and now has {len(dataset):,}"]
    rows = np.arange(len(ids))
    if ids != dataset.ids:
        missing = [id for id in ids if dataset.find(id) is None]
        if missing:
            return [f"the data has lost the ids {listing(missing, 5)}"]
        rows = np.array([dataset.row(id) for id in ids])
    changed = [ids[at] for at in np.flatnonzero(dataset.inputs.digests[rows] != digests)]
    if changed:
        return [f"the data's inputs differ at ids {listing(changed, 5)}"]
    return []


def _lost_items(store: Store, dataset: Dataset) -> list[str]:
    lost = [item.id for item, id in _locate_moved_items(store, dataset).items() if id is None]
    if not lost:
        return []
    return [
        f"the data's inputs differ at ids {listing(lost, 5)} (rows that were asked or labelled can be moved, "
        "but not edited or removed)"
    ]


def _locate_moved_items(store: Store, dataset: Dataset) -> dict[StoredItem, Id | None]:
    """The present id of each item whose content is not at its old id; None where it is nowhere."""
    digests = dataset.inputs.digests
    taken = np.zeros(len(dataset), bool)
    moved = []
    for item in store.items().values():
        row = dataset.find(item.id)
        if row is not None and int(digests[row]) == item.content:
            taken[row] = True
        else:
            moved.append(item)
    if not moved:
        return {}
    wanted = np.array([item.content for item in moved], np.uint64)
    free_ids: dict[int, list[Id]] = defaultdict(list)  # several, where an input has copies
    for row in np.flatnonzero(np.isin(digests, wanted) & ~taken).tolist():
        free_ids[int(digests[row])].append(dataset.ids[row])
    located: dict[StoredItem, Id | None] = dict.fromkeys(moved)
    for item in moved:
        if free_ids[item.content]:
            located[item] = free_ids[item.content].pop(0)
    return located


def _follow_moved_items(store: Store, dataset: Dataset) -> None:
    located = _locate_moved_items(store, dataset)
    new_ids = {item.key: id for item, id in located.items() if id is not None}
    if new_ids:
        contents = {item.key: item.content for item in located}
        edits.place(store, [StoredItem(key, contents[key], id) for key, id in new_ids.items()], {})
        warn(
            f"{len(new_ids):,} asked or labelled rows have moved. Their labels follow them to their new ids."
        )


def _hidden_label_differences(store: Store, setup: Setup) -> list[str]:
    dataset = setup.dataset
    if dataset.hidden is None:
        return []
    task = store.task()
    changed = []
    for id, label in store.last_labels_from(Source.SIMULATED).items():
        if label != task.check(simulated_label(dataset, id, setup.settings.noise, setup.settings.seed)):
            changed.append(id)
    if changed:
        return [f"the data's labels differ at ids {listing(changed, 5)}"]
    return []


def _merge_known(store: Store, dataset: Dataset) -> None:
    """Take what is new or changed in the data's own labels, but never over an answer that was given."""
    task = store.task()
    known = {id: task.check(label) for id, label in dataset.known.items()}
    before = store.last_labels_from(Source.KNOWN)
    standing = store.answers()
    new = {}
    conflicts = []
    for id, label in known.items():
        if before.get(id) == label:
            continue
        answer = standing.get(id)
        if answer and answer.source != Source.KNOWN and answer.label not in (None, label):
            conflicts.append(id)
        else:
            new[id] = label
    if conflicts:
        warn(
            f"The data's labels contradict the stored answers for ids {listing(conflicts, 10)}. The answers "
            "stand; to change them, correct them or use `alloop import --overwrite`."
        )
    gone = [id for id in before if id not in known]
    if gone:
        warn(f"The data no longer labels the ids {listing(gone, 10)}. Their labels are kept.")
    store.add_items(dataset.contents(new))
    store.add_annotations(new, Source.KNOWN)
