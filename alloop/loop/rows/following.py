"""Brings a run's items up to date with its data, and says what became of them."""

from dataclasses import dataclass, field

import numpy as np

from alloop.data.dataset import Dataset, Id
from alloop.data.inputs import digest
from alloop.errors import MismatchError, counted, listing, warn
from alloop.loop.desk import stored_views
from alloop.loop.outdated import note_outdated_figure
from alloop.loop.rows.locating import Locations
from alloop.loop.rows.pools import has_row_numbers
from alloop.store import class_changes, edits
from alloop.store.records import Source, StoredItem
from alloop.store.run import Store
from alloop.store.state import RunState

_FEWEST_LOST = 5  # labels, before data is doubted that has most of its other rows
_MOST_NAMED = 20


@dataclass
class _Changes:
    """Each list is of items as they were."""

    placed: list[StoredItem] = field(default_factory=list)  # but these are as they are now
    gone: dict[int, Id | None] = field(default_factory=dict)  # former ids, by key
    moved: list[StoredItem] = field(default_factory=list)
    edited: list[StoredItem] = field(default_factory=list)  # of those with a label
    removed: list[StoredItem] = field(default_factory=list)  # the same
    with_own_label: int = 0  # of the removed ones, those that only the data had labelled
    unasked: int = 0  # removed before they had a label
    returned: int = 0  # labels


def follow_rows(store: Store, dataset: Dataset) -> str:
    """Call it in a transaction, before the pool is recorded. Returns what to say, if anything.

    Raises:
        MismatchError: If most labelled rows are lost, unless the user has insisted on this very data.
    """
    with store.state() as state:
        if _is_unchanged(store, state, dataset):
            return ""
        locations = Locations(store, state, dataset)
        changes = _changes(state, dataset, locations)
        _refuse_other_data(store, dataset, locations, changes)
    if not changes.placed and not changes.gone:
        return ""
    edits.place(store, changes.placed, changes.gone)
    if store.task().input_kind == "text":
        _keep_edited_texts(store, dataset)
    class_changes.ask_again(store)
    if changes.edited or changes.removed or changes.returned:
        store.start_revision()
        note_outdated_figure(store)
    return _in_words(changes, locations.pools.has_ids)


def _keep_edited_texts(store: Store, dataset: Dataset) -> None:
    """Spans are read as they apply to an item's stored text, so that must be there before they are."""
    with store.state() as state:
        ids = edits.lacking_views(store, state.edits)
    edits.put_views(store, stored_views(store, dataset, ids) or {})
    store.start_generation()


def keep_views(store: Store, dataset: Dataset) -> None:
    """Store the texts that are lacking, as after an edit or in an older run."""
    with store.state() as state:
        known = {id for id, answer in state.answers.items() if answer.source == Source.KNOWN}
        ids = edits.lacking_views(store, [id for id in state.items if id in state.asked or id not in known])
    if ids:
        edits.put_views(store, stored_views(store, dataset, ids) or {})


def warn_of_rows(store: Store, said: str) -> None:
    """One warning: what has just happened, and which edited rows still wait."""
    ids = list(edits.awaiting_review(store))
    if ids:
        rows = counted(
            len(ids),
            "row was edited after it was labelled, and keeps its label",
            "rows were edited after they were labelled, and keep their labels",
        )
        said += (
            f" {rows} until someone looks "
            f"again: ids {listing(ids, _MOST_NAMED)}. `alloop edited {store.directory}` lists and confirms them; "
            "so does the page's review. In Python, tell each one's label again."
        )
        if store.task().input_kind == "text":
            said += " Spans have moved with their words, and are left out where those were not found again."
    if said:
        warn(said.strip())


def count_lost(store: Store, dataset: Dataset) -> int:
    """How many items' contents the data lacks."""
    contents = np.array([item.content for item in store.items().values()], np.uint64)
    return int((~np.isin(contents, dataset.inputs.digests)).sum())


def _is_unchanged(store: Store, state: RunState, dataset: Dataset) -> bool:
    digests = dataset.inputs.digests
    if digests.astype("<u8").tobytes() != store.get("digests"):
        return False
    if list(dataset.ids) != list(store.pool_ids()):
        return False
    # A loop that was open during the last change may have added items since.
    rows = {item: dataset.find(item.id) for item in state.items.values()}
    return all(row is not None and int(digests[row]) == item.content for item, row in rows.items())


def _changes(state: RunState, dataset: Dataset, locations: Locations) -> _Changes:
    changes = _Changes()

    def now(key: int) -> StoredItem:
        row = locations.rows[key]
        return StoredItem(key, int(dataset.inputs.digests[row]), dataset.ids[row])

    def former(id: Id | None) -> Id | None:
        if has_row_numbers(dataset) or dataset.find(id) is not None:
            return None
        return id

    for item in state.items.values():
        has_label = _has_label(state, item.id)
        if item.key not in locations.rows:
            changes.gone[item.key] = former(item.id) if locations.pools.has_ids else None
            if has_label:
                changes.removed.append(item)
                changes.with_own_label += state.answers[item.id].source == Source.KNOWN
            changes.unasked += item.id in state.unanswered
        elif now(item.key) != item:
            changes.placed.append(now(item.key))
            if now(item.key).id != item.id:
                changes.moved.append(item)
            if now(item.key).content != item.content and has_label:
                changes.edited.append(item)
    for key, id in state.former_ids.items():
        if key in locations.rows:
            changes.placed.append(now(key))
            changes.returned += _has_label(state.removed, key)
        elif former(id) != id:
            changes.gone[key] = None
    return changes


def _has_label(state: RunState, id: Id) -> bool:
    return id in state.answers and state.answers[id].label is not None


def _refuse_other_data(store: Store, dataset: Dataset, locations: Locations, changes: _Changes) -> None:
    labelled = store.labelled()
    half = (labelled + changes.returned) / 2
    if len(changes.removed) + len(changes.edited) <= half:
        return
    doubtful = locations.doubtful(changes.edited)
    lost = len(changes.removed) + len(doubtful)
    if lost <= half or (lost < _FEWEST_LOST and locations.pools.surviving_share() > 0.5):
        return
    assert store.directory is not None
    # Named after the data, so that it cannot let a later mistake through.
    consent = store.directory / f"accept-{digest(dataset.inputs.digests.astype('<u8').tobytes()) >> 32:08x}"
    if consent.exists():
        return
    outcomes = []
    if changes.removed:
        labels = counted(len(changes.removed), "label is", "labels are")
        outcomes.append(f"{labels} then set aside until the rows come back")
    if doubtful:
        labels = counted(len(doubtful), "label then passes", "labels then pass")
        outcomes.append(f"{labels} to the new contents of the ids, for review")
    ids = [item.id for item in (*changes.removed, *doubtful)]
    verb = "is" if lost == 1 else "are"
    raise MismatchError(
        f"This does not look like the data of {store.directory}: {lost:,} of its {counted(labelled, 'labelled row')} "
        f"{verb} gone or changed (ids {listing(ids, 5)}). Nothing was changed. Give the "
        "right data and inputs, or use a new directory. To go on with this data all the same, create the "
        f"empty file {consent} and try again: {', and '.join(outcomes)}."
    )


def _in_words(changes: _Changes, has_ids: bool) -> str:
    sentences = []
    if changes.moved:
        rows = counted(len(changes.moved), "asked or labelled row has", "asked or labelled rows have")
        sentences.append(f"{rows} moved. Labels follow their rows to the new ids.")
    if changes.removed:
        which = "ids" if has_ids else "formerly rows"
        ids = listing([item.id for item in changes.removed], _MOST_NAMED)
        rows = counted(len(changes.removed), "labelled row is", "labelled rows are")
        sentences.append(
            f"{rows} gone, or changed past recognition ({which} {ids}). Such "
            "labels no longer train the model, but are kept, and come back if the rows do."
        )
    if changes.with_own_label:
        sentences.append(
            f"The data itself had labelled {changes.with_own_label:,} of them. If such a row was only edited, "
            "it trains the model as a new row, with the label that it has now."
        )
    if changes.returned:
        sentences.append(
            counted(
                changes.returned,
                "row has come back, with its label.",
                "rows have come back, with their labels.",
            )
        )
    if changes.unasked:
        rows = counted(changes.unasked, "unanswered row is gone, and is", "unanswered rows are gone, and are")
        sentences.append(f"{rows} no longer asked.")
    if not sentences:
        return ""
    return " ".join(["The data has changed.", *sentences])
