"""Writes a run's open query, for answers that take days, or all of its labels."""

import base64
import itertools
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from alloop import files
from alloop.data import views
from alloop.data.dataset import Dataset, Id
from alloop.errors import AlloopError, DataError, SettingsError, listing, warn
from alloop.labeling import label_studio, shown
from alloop.labeling.answer_files import (
    RESERVED_COLUMNS,
    SKIP,
    SUGGESTION,
    AnswerFile,
    has_comments,
    read_answers,
)
from alloop.labeling.importing import holds_nothing_new, sample_key
from alloop.labeling.origin import MissingData, own_files
from alloop.labeling.project import Project
from alloop.loop.settings import NeedsCode
from alloop.readers.folders import OWN_MARK
from alloop.readers.sheets import refuse_overwriting, write_table
from alloop.reports.runs import LABELS_FILE, as_column, is_writable, output_folder, write_rescued
from alloop.store import ownership
from alloop.store.database import DamagedStore
from alloop.store.records import UNFINISHED
from alloop.store.run import Store
from alloop.store.tables import label_table
from alloop.tasks.base import Trait
from alloop.text import fold

_QUERY_FILE = "query.csv"
_QUERY_COLUMNS = (*RESERVED_COLUMNS, SUGGESTION)
_LABEL_COLUMNS = (*RESERVED_COLUMNS, "id", "round")


def export_query(
    directory: Path, path: Path | None, location: str | None, suggest: bool, overwrite: bool
) -> list[str]:
    """Write the open query, or the next one; where neither can be had here, the labels. Returns what to say.

    A .json path gives Label Studio tasks and their config; any other, a spreadsheet.
    """
    try:
        return _export_query(directory, path, location, suggest, overwrite)
    except DamagedStore:
        return ["No query can be made here.", *_rescue(directory, path)]


def export_labels(directory: Path, path: Path | None, location: str | None, overwrite: bool) -> list[str]:
    """Write every label, whatever became of the data or the store. Returns what to say."""
    try:
        return _export_labels(directory, path, location, overwrite)
    except DamagedStore:
        return _rescue(directory, path)


def _rescue(directory: Path, path: Path | None) -> list[str]:
    return write_rescued(directory, path or output_folder(directory) / LABELS_FILE)


def _export_query(
    directory: Path, path: Path | None, location: str | None, suggest: bool, overwrite: bool
) -> list[str]:
    store = Store.existing(directory, read_only=True)
    if store.is_estimate():
        return _export_sample(_Exporter(directory, store, None, path, overwrite), location, suggest)
    try:
        project = Project.read(directory, location)
    except MissingData as missing:
        return _export_without_data(_Exporter(directory, store, None, path, overwrite), suggest, missing)

    project.log_notes()
    exporter = _Exporter(directory, project.store(), project.dataset, path, overwrite)
    if not exporter.store.unanswered():
        if not is_writable(directory):
            return exporter.write_labels_instead(f"{directory} is read-only. To go on, copy it elsewhere.")
        try:
            run = project.open_run()
        except NeedsCode as error:
            return exporter.write_labels_instead(str(error))
        with run.turn():
            run.ask()
        exporter.store = run.store
    if not exporter.store.waiting():
        reason = exporter.store.get("stopped") or "budget"
        return [
            f"There is nothing more to ask ({reason}), so no file was written.",
            f"For the labels, add --labels: alloop export {directory} labels.csv --labels",
        ]
    return exporter.write_query(suggest)


def _export_labels(directory: Path, path: Path | None, location: str | None, overwrite: bool) -> list[str]:
    store = Store.existing(directory, read_only=True)
    dataset = None
    try:
        project = Project.read(directory, location)
        project.log_notes()
        store = project.store()
        dataset = project.dataset
    except DamagedStore:
        raise
    except AlloopError as error:
        if location is not None:
            raise
        if store.get("origin"):
            warn(f"The labels are written without their inputs. {error}")
    return _Exporter(directory, store, dataset, path, overwrite).write_labels()


def _export_sample(exporter: "_Exporter", location: str | None, suggest: bool) -> list[str]:
    """The unanswered items of an estimate."""
    if suggest:
        raise SettingsError("--suggest would sway the very answers that judge the model. Leave it out.")
    if location is not None:
        warn("--data has no effect on an estimate, which keeps its items itself.")
    if not exporter.store.waiting():
        return ["There is nothing more to ask.", *exporter.write_labels()]
    return [
        *exporter.write_query(suggest),
        "Go from the top down: a row left blank in between widens the interval.",
    ]


def _export_without_data(exporter: "_Exporter", suggest: bool, missing: MissingData) -> list[str]:
    store = exporter.store
    waiting = exporter.store.waiting()
    if waiting and all(store.view(item.id) is not None for item in waiting):
        return exporter.write_query(suggest)
    if not store.get("origin"):
        return exporter.write_labels_instead(
            "Its data was in memory: go on in Python, or name a file with --data."
        )
    if waiting and is_writable(exporter.directory):
        raise MissingData(f"{missing} Or add --labels for the labels alone.")
    return exporter.write_labels_instead(str(missing))


@dataclass
class _Exporter:
    directory: Path
    store: Store
    dataset: Dataset | None  # without it, items are shown as the store saw them
    path: Path | None
    overwrite: bool

    def write_query(self, suggest: bool) -> list[str]:
        path = self.path or output_folder(self.directory) / _QUERY_FILE
        if suggest and all(item.prediction is None for item in self.store.waiting()):
            warn("--suggest has nothing to show: no model chose these items.")
        if path.suffix.lower() == ".json":
            return self._write_tasks(path, suggest)
        return self._write_spreadsheet(path, suggest)

    def write_labels_instead(self, reason: str) -> list[str]:
        why = f"No query can be made here. {reason}"
        if self.store.stopped() not in UNFINISHED:
            why = f"There is nothing more to ask ({self.store.stopped()})."
        return [why, *self.write_labels()]

    def write_labels(self) -> list[str]:
        path = self.path or output_folder(self.directory) / LABELS_FILE
        table = label_table(self.store)
        if table.empty:
            return ["There are no labels yet, so no file was written."]
        ids = table["id"].tolist()
        table["label"] = as_column(self.store.task(), table["label"].tolist(), path)
        table["sample_key"] = [self._key(id) for id in ids]
        reserved = (*_LABEL_COLUMNS, *self.store.task().columns("label"))
        inputs = pd.DataFrame([_apart_from(reserved, self._fields(id)) for id in ids])
        with self._replacing(path, [*inputs.columns, *_LABEL_COLUMNS]):
            write_table(path, table.join(inputs))
        said = f"Wrote {len(table):,} labels to {path}."
        skipped = len(self.store.answers()) - len(table)
        if skipped:
            said += f" {skipped:,} skipped items are not among them."
        return [said]

    def _replacing(self, path: Path, columns: Iterable[str] = ()) -> AbstractContextManager[None]:
        """Refuses to lose answers. A file that holds anything else, or all labels, is kept as a copy."""
        refuse_overwriting(path, *own_files(self.directory))
        if path == self.directory / LABELS_FILE:  # alloop's own, which `report` writes too
            return ownership.replacing(path)
        if self.overwrite or not path.exists():
            return nullcontext()
        found = self._imported(path)
        usual = {*columns, *_QUERY_COLUMNS, "file"}
        has_additions = found.has_other_sheets or has_comments(path) or not usual.issuperset(found.columns)
        return ownership.keeping(path, is_replaceable=not has_additions)

    def _imported(self, path: Path) -> AnswerFile:
        task = self.store.task()
        with suppress(AlloopError):
            found = read_answers(path, task)
            if holds_nothing_new(self.store, found):
                return found
        raise DataError(
            f"{path} holds answers that are not imported, or other data. Import it and mend the rows that "
            "the import names, or pass --overwrite."
        )

    def _key(self, id: Id) -> str:
        return sample_key(self.store.items()[id])

    def _view(self, id: Id) -> dict[str, Any]:
        if self.dataset is not None:
            return views.view(self.dataset, id)
        return self.store.view(id) or {"fields": {}}

    def _fields(self, id: Id) -> dict[str, str]:
        if self.dataset is not None:
            return views.fields(self.dataset, id)  # which opens no picture
        return self._view(id)["fields"]

    def _write_spreadsheet(self, path: Path, suggest: bool) -> list[str]:
        task = self.store.task()
        rows = []
        inputs = {}
        label_columns = task.columns("label")
        for item in self.store.waiting():
            key = self._key(item.id)
            view = self._view(item.id)
            inputs[key] = _apart_from((*_QUERY_COLUMNS, *label_columns), view["fields"])
            if "picture" in view:
                inputs[key]["file"] = _write_picture(view["picture"], key, path)
            row = {"sample_id": str(item.id), "sample_key": key, **inputs[key]}
            if suggest:
                row[SUGGESTION] = "" if item.prediction is None else task.format_cell(item.prediction)
            rows.append(row | dict.fromkeys(label_columns, ""))
        drop_down = []
        if Trait.ONE_CLASS in task.traits:
            drop_down = [*map(str, task.classes), SKIP]
        table = pd.DataFrame(rows)
        with self._replacing(path, table.columns):
            write_table(path, table, drop_down)
        if is_writable(self.directory):
            shown.record(self.directory, inputs)
        to_fill = "the label column" if len(label_columns) == 1 else listing(label_columns, 10)
        said = f"Wrote {len(rows)} items to {path}. Fill in {to_fill}; {SKIP} leaves an item out."
        return [f"{said} {task.cell_help}".strip()]

    def _write_tasks(self, path: Path, suggest: bool) -> list[str]:
        task = self.store.task()
        label_studio.check_task(task)
        tasks = []
        for rank, item in enumerate(self.store.waiting(), 1):
            subject, content = _subject(self._view(item.id))
            data = {
                subject: content,
                "sample_id": str(item.id),
                "sample_key": self._key(item.id),
                "round": item.round,
                "rank": rank,
                "acquisition": item.score,
            }
            exported: dict[str, Any] = {"data": data}
            if suggest and item.prediction is not None:
                exported["predictions"] = [
                    label_studio.prediction(task, subject, item.prediction, item.confidence)
                ]
            tasks.append(exported)
        config_path = path.with_suffix(".xml")
        with self._replacing(path):
            files.write(path, json.dumps(tasks, indent=1, ensure_ascii=False))
        ownership.write(config_path, label_studio.config(task, subject))
        return [f"Wrote {len(tasks)} tasks to {path}, and their labeling config to {config_path}."]


def _subject(view: dict[str, Any]) -> tuple[str, str]:
    """What kind of thing Label Studio is to show, and the thing."""
    if "picture" in view:
        return "image", view["picture"]
    return "text", views.as_one_text(view["fields"])


def _apart_from(columns: tuple[str, ...], fields: dict[str, str]) -> dict[str, str]:
    """An input's fields, renamed where they would clash with these columns."""
    renamed = {}
    for name, value in fields.items():
        if fold(name) in columns:
            name = f"input {name}"
        renamed[name] = value
    return renamed


def _write_picture(data_url: str, stem: str, beside: Path) -> str:
    """Returns the file's path from the spreadsheet's folder."""
    header, _, content = data_url.partition(",")
    suffix = "png" if "image/png" in header else "jpeg"
    folder = _picture_folder(beside)
    files.make_directory(folder)
    (folder / OWN_MARK).touch()
    files.write(folder / f"{stem}.{suffix}", base64.b64decode(content))
    return f"{folder.name}/{stem}.{suffix}"


def _picture_folder(beside: Path) -> Path:
    """Never a folder of the user's, which may be the pool itself."""
    first = f"{beside.stem}-images"
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    folders = map(beside.with_name, names)
    return next(folder for folder in folders if (folder / OWN_MARK).is_file() or not folder.exists())
