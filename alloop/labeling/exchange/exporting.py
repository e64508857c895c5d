"""Writes a run's open query, for answers that take days."""

import base64
import itertools
import json
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from alloop import files
from alloop.data import views
from alloop.data.dataset import Dataset, Id
from alloop.errors import BusyError, SettingsError, counted, listing, warn
from alloop.labeling.exchange import label_studio, masks, shown
from alloop.labeling.exchange.answer_files import HANDED_TO, RESERVED_COLUMNS, SKIP, SUGGESTION
from alloop.labeling.exchange.exported_labels import rescue, write_labels
from alloop.labeling.exchange.handout import Handout
from alloop.labeling.exchange.replacing import replacing
from alloop.labeling.origin import MissingData
from alloop.labeling.project import Project
from alloop.loop.settings import NeedsCode
from alloop.readers import conll
from alloop.readers.folders import OWN_MARK
from alloop.readers.sheets import write_table
from alloop.reports.label_files import apart_from, as_column
from alloop.reports.runs import is_writable, output_folder
from alloop.store import ownership
from alloop.store.database import DamagedStore
from alloop.store.keys import sample_key
from alloop.store.records import FINISHED, UNFINISHED, Asked
from alloop.store.run import Store
from alloop.tasks.base import Trait

_QUERY_COLUMNS = (*RESERVED_COLUMNS, SUGGESTION)


def export_query(
    directory: Path,
    path: Path | None,
    location: str | None,
    suggest: bool,
    overwrite: bool,
    annotator: str | None = None,
    lease: float | None = None,
) -> list[str]:
    """Write the open query, or the next one; where neither can be had here, the labels. Returns what to say.

    A .json path gives Label Studio tasks and their config; any other, a spreadsheet.
    """
    try:
        store = Store.existing(directory, read_only=True)
        handout = Handout(store, annotator, lease)
        exporter = _Exporter(directory, store, None, path, overwrite, suggest, handout)
        if store.is_estimate():
            return _export_sample(exporter, location)
        try:
            project = Project.read(directory, location)
        except MissingData as missing:
            return _export_without_data(exporter, missing)
        project.log_notes()
        exporter.store = project.store()
        exporter.dataset = project.dataset
        if exporter.store.read_only and is_writable(directory):
            return _export_beside_a_sitting(exporter, project.dataset)
        return _export_next(exporter, project)
    except DamagedStore:
        return ["No query can be made here.", *rescue(directory, path)]


def _export_next(exporter: "_Exporter", project: Project) -> list[str]:
    handout = exporter.handout
    is_leased = handout.is_shared and is_writable(exporter.directory)
    if exporter.store.unanswered() and not is_leased:
        return exporter.write_query(handout.from_store(exporter.store))
    if not is_writable(exporter.directory):
        return exporter.write_labels_instead(
            f"{exporter.directory} is read-only. To go on, copy it elsewhere."
        )
    try:
        run = project.open_run()
    except NeedsCode as error:
        items = handout.from_desk(exporter.store, project.dataset) if is_leased else []
        if items or exporter.store.waiting():
            return exporter.write_query(items)
        return exporter.write_labels_instead(str(error))
    exporter.store = run.store
    return exporter.write_query(handout.from_run(run))


def _export_beside_a_sitting(exporter: "_Exporter", dataset: Dataset) -> list[str]:
    """Whoever holds the directory trains and selects, so the file gets items that are chosen already."""
    served = Store.existing(exporter.directory)
    if any(served.get(key) != exporter.store.get(key) for key in ("digests", "ids")):
        if exporter.handout.is_shared:
            raise BusyError(
                f"The data has changed since labelling began in {exporter.directory}. Stop `alloop label` and "
                "start it again, then export."
            )
        return exporter.write_query(exporter.handout.from_store(exporter.store))
    exporter.store = served
    exporter.handout.is_shared = True
    return exporter.write_query(exporter.handout.from_desk(served, dataset))


def _export_sample(exporter: "_Exporter", location: str | None) -> list[str]:
    """The unanswered items of an estimate."""
    if exporter.suggest:
        raise SettingsError("--suggest would sway the very answers that judge the model. Leave it out.")
    if location is not None:
        warn("--data has no effect on an estimate, which keeps its items itself.")
    if not exporter.store.waiting():
        return ["There is nothing more to ask.", *exporter.write_labels()]
    return [
        *exporter.write_query(exporter.handout.from_store(exporter.store)),
        "Go from the top down: a row left blank in between widens the interval.",
    ]


def _export_without_data(exporter: "_Exporter", missing: MissingData) -> list[str]:
    store = exporter.store
    waiting = exporter.store.waiting()
    # A read-only run that has lost its file takes no answers, and what is wanted of it is its labels.
    is_archived = store.get("origin") and not is_writable(exporter.directory)
    if waiting and not is_archived and all(store.view(item.id) is not None for item in waiting):
        if store.get("origin"):
            warn(f"The items are written as they were when asked. {missing}")
        return exporter.write_query(exporter.handout.from_store(store))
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
    suggest: bool
    handout: Handout

    def write_query(self, items: list[Asked]) -> list[str]:
        if not items:
            return self._why_nothing()
        path = self.path or output_folder(self.directory) / self._usual_name()
        if self.suggest and all(item.prediction is None for item in items):
            warn("--suggest has nothing to show: no model chose these items.")
        write = self._write_tasks if path.suffix.lower() == ".json" else self._write_spreadsheet
        if Trait.MASK in self.store.task().traits:
            write = self._write_pictures
        with self.handout.leasing(self.store, items) as said:
            return [write(path, items), *said]

    def _usual_name(self) -> str:
        suffix = {"text": ".jsonl", "image": ""}.get(self.store.task().input_kind, ".csv")
        if self.handout.annotator is None:
            return f"query{suffix}"
        name = re.sub(r"[^\w.@-]", "_", self.handout.annotator)
        return f"query-{name}{suffix}"

    def _write_pictures(self, path: Path, items: list[Asked]) -> str:
        if self.dataset is None:
            raise MissingData(
                "Masks are painted on the pictures themselves. Use --data, or alloop.export_masks."
            )
        masks.write_query(self.store, self.dataset, items, path, self.suggest)
        return (
            f"Wrote {counted(len(items), 'picture')} to {path / 'images'}. Paint each one's file in {path / 'masks'}, "
            f"in the colours of {path / 'classes.csv'}."
        )

    def _why_nothing(self) -> list[str]:
        held = self.handout.held_by_others(self.store)
        if held and self.store.stopped() in UNFINISHED:
            return [f"No item is free, so no file was written. {held}"]
        if self.store.stopped() in UNFINISHED and self.store.has_room():
            return ["The next items are being chosen, so no file was written. Try again shortly."]
        reason = self.store.get("stopped") or "budget"
        if reason == FINISHED:
            return [
                f"There is nothing more to ask. For the table and its statement: alloop finish {self.directory}"
            ]
        return [
            f"There is nothing more to ask ({reason}), so no file was written.",
            f"For each item's label or prediction: alloop predict {self.directory}",
            f"For the labels, add --labels: alloop export {self.directory} labels.csv --labels",
        ]

    def write_labels_instead(self, reason: str) -> list[str]:
        why = f"No query can be made here. {reason}"
        if self.store.stopped() not in UNFINISHED:
            why = f"There is nothing more to ask ({self.store.stopped()})."
        if self.handout.annotator is not None:  # others' labels are not for that person's file
            return [why, "No file was written."]
        return [why, *self.write_labels()]

    def write_labels(self) -> list[str]:
        return write_labels(self.directory, self.store, self.dataset, self.path, self.overwrite)

    def _replacing(self, path: Path, columns: Iterable[str] = ()) -> AbstractContextManager[None]:
        return replacing(self.directory, self.store, path, self.overwrite, columns)

    def _marks(self, id: Id) -> dict[str, str]:
        """What an import knows the row by."""
        marks = {"sample_id": str(id), "sample_key": sample_key(self.store.items()[id])}
        if self.handout.annotator is not None:
            marks[HANDED_TO] = self.handout.annotator
        return marks

    def _view(self, id: Id) -> dict[str, Any]:
        if self.dataset is not None:
            return views.view(self.dataset, id)
        return self.store.view(id) or {"fields": {}}

    def _write_spreadsheet(self, path: Path, items: list[Asked]) -> str:
        if path.suffix.lower() == conll.SUFFIX:
            raise SettingsError(
                "CoNLL has no place for ids, so it could not be imported. Choose .jsonl or .json."
            )
        task = self.store.task()
        rows = []
        inputs = {}
        label_columns = task.columns("label")
        for item in items:
            marks = self._marks(item.id)
            key = marks["sample_key"]
            view = self._view(item.id)
            inputs[key] = apart_from((*_QUERY_COLUMNS, *label_columns), view["fields"])
            if "picture" in view:
                inputs[key]["file"] = _write_picture(view["picture"], key, path)
            row = marks | inputs[key]
            if self.suggest:
                row[SUGGESTION] = "" if item.prediction is None else task.format_cell(item.prediction)
                if item.prediction is not None and Trait.SPANS in task.traits:
                    [row[SUGGESTION]] = as_column(task, [item.prediction], path)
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
        said = f"Wrote {counted(len(rows), 'item')} to {path}. Fill in {to_fill}; {SKIP} leaves an item out."
        return f"{said} {task.cell_help}".strip()

    def _write_tasks(self, path: Path, items: list[Asked]) -> str:
        task = self.store.task()
        label_studio.check_task(task)
        tasks = []
        for rank, item in enumerate(items, 1):
            subject, content = _subject(self._view(item.id))
            data = {
                subject: content,
                **self._marks(item.id),
                "round": item.round,
                "rank": rank,
                "acquisition": item.score,
            }
            exported: dict[str, Any] = {"data": data}
            if self.suggest and item.prediction is not None:
                exported["predictions"] = [
                    label_studio.prediction(task, subject, content, item.prediction, item.confidence)
                ]
            tasks.append(exported)
        config_path = path.with_suffix(".xml")
        with self._replacing(path):
            files.write(path, json.dumps(tasks, indent=1, ensure_ascii=False))
        ownership.write(config_path, label_studio.config(task, subject))
        return f"Wrote {counted(len(tasks), 'task')} to {path}, and their labeling config to {config_path}."


def _subject(view: dict[str, Any]) -> tuple[str, str]:
    """What kind of thing Label Studio is to show, and the thing."""
    if "picture" in view:
        return "image", view["picture"]
    return "text", views.as_one_text(view["fields"])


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
