"""Writes a run's labels or its votes, each beside its item, whatever became of the data or the store."""

from pathlib import Path

import pandas as pd

from alloop.data import views
from alloop.data.dataset import Dataset
from alloop.errors import AlloopError, counted, warn
from alloop.labeling.exchange import mask_labels
from alloop.labeling.exchange.answer_files import RESERVED_COLUMNS, SUGGESTION
from alloop.labeling.exchange.replacing import replacing
from alloop.labeling.origin import own_files
from alloop.labeling.project import Project
from alloop.loop import judging
from alloop.readers.sheets import refuse_overwriting, write_table
from alloop.reports import label_files
from alloop.reports.label_files import LABELS_FILE, VOTES_FILE, Answered, Listing
from alloop.reports.runs import output_folder, write_rescued
from alloop.store import edits, links, ownership
from alloop.store.database import DamagedStore
from alloop.store.run import Store
from alloop.tasks.base import Trait


def export_labels(directory: Path, path: Path | None, location: str | None, overwrite: bool) -> list[str]:
    """Returns what to say."""
    try:
        return write_labels(directory, *_opened(directory, location), path, overwrite)
    except DamagedStore:
        return rescue(directory, path)


def export_votes(directory: Path, path: Path | None, location: str | None) -> list[str]:
    """Returns what to say."""
    path = path or output_folder(directory) / VOTES_FILE
    try:
        count = _write_votes(directory, *_opened(directory, location), path)
    except DamagedStore:
        return write_rescued(directory, path, votes=True)
    if not count:
        return ["There are no answers yet, so no file was written."]
    return [f"Wrote {counted(count, 'answer')} to {path}."]


def export_suspects(directory: Path, path: Path | None, location: str | None, overwrite: bool) -> list[str]:
    """The labels that the model disputes, as rows of the file of labels. Returns what to say."""
    path = path or output_folder(directory) / "suspects.csv"
    project = Project.read(directory, location)
    project.log_notes()
    run = project.resume_run(None)
    with run.turn():
        disputed = judging.queue_suspects(run)
    if disputed.empty:
        return [f"The model disputes none of the {run.store.labelled():,} labels, so no file was written."]
    every = label_files.labels(run.store, path, with_keys=True)
    places = {item.id: place for place, item in enumerate(every.items) if not item.is_removed}
    order = [places[id] for id in disputed["id"].tolist()]
    listing = Listing(every.table.iloc[order].reset_index(drop=True), [every.items[place] for place in order])
    listing.table.insert(
        2, SUGGESTION, label_files.as_column(run.task, disputed["suggestion"].tolist(), path)
    )
    listing.table.insert(3, "alloop_score", disputed["score"].round(4).tolist())
    table = _with_inputs(listing, run.store, run.dataset)
    with replacing(directory, run.store, path, overwrite, table.columns):
        write_table(path, table)
    return [
        f"Wrote the {len(table):,} of {run.store.labelled():,} labels that the model disputes to {path}, the likeliest "
        "mistake first. Many will be right.",
        f"Change the label of each wrong one, and then: alloop import {directory} {path}",
    ]


def write_votes_of_team(directory: Path, store: Store, dataset: Dataset) -> list[str]:
    """Nothing where no annotator has a name. Returns what to say."""
    path = output_folder(directory) / VOTES_FILE
    if links.annotators(store) and _write_votes(directory, store, dataset, path):
        return [f"Every vote: {path}"]
    return []


def rescue(directory: Path, path: Path | None) -> list[str]:
    return write_rescued(directory, path or output_folder(directory) / LABELS_FILE)


def _opened(directory: Path, location: str | None) -> tuple[Store, Dataset | None]:
    store = Store.existing(directory, read_only=True)
    try:
        project = Project.read(directory, location)
        project.log_notes()
        return project.store(), project.dataset
    except DamagedStore:
        raise
    except AlloopError as error:
        if location is not None:
            raise
        if store.get("origin"):
            warn(f"Inputs are written only as far as the run has stored them. {error}")
    return store, None


def write_labels(
    directory: Path, store: Store, dataset: Dataset | None, path: Path | None, overwrite: bool
) -> list[str]:
    """Without the `dataset`, items are shown as the store saw them."""
    if Trait.MASK in store.task().traits:
        path = path or output_folder(directory) / "masks"
        count = mask_labels.write_labels(store, path, overwrite)
        return [f"Wrote {counted(count, 'mask')} to {path}."]
    path = path or output_folder(directory) / LABELS_FILE
    listing = label_files.labels(store, path, with_keys=True)
    if not listing.items:
        return ["There are no labels yet, so no file was written."]
    table = _with_inputs(listing, store, dataset)
    with replacing(directory, store, path, overwrite, table.columns):
        write_table(path, table)
    said = [f"Wrote {counted(len(table), 'label')} to {path}."]
    removed = sum(item.is_removed for item in listing.items)
    if removed:
        said.append(f"{removed:,} of them are of rows that have left the data. They have the note 'removed'.")
    skipped = len(store.answers()) - store.labelled()
    if skipped:
        said.append(
            f"{counted(skipped, 'skipped item is', 'skipped items are')} not among them; --votes lists those too."
        )
    return [" ".join(said)]


def _write_votes(directory: Path, store: Store, dataset: Dataset | None, path: Path) -> int:
    refuse_overwriting(path, *own_files(directory))
    listing = label_files.votes(store, path)
    if listing.items:
        with ownership.replacing(path):
            write_table(path, _with_inputs(listing, store, dataset))
    return len(listing.items)


def _with_inputs(listing: Listing, store: Store, dataset: Dataset | None) -> pd.DataFrame:
    def fields(item: Answered) -> dict[str, str]:
        if dataset is None or item.id is None or item.is_removed:
            return edits.fields(store, item.item.key)
        return views.fields(dataset, item.id)  # which opens no picture

    reserved = (*RESERVED_COLUMNS, *store.task().columns("label"))
    return label_files.with_inputs(listing.table, list(map(fields, listing.items)), reserved)
