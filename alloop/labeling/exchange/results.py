"""What a person leaves with: their table with labels and predictions, and the model."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from alloop import files
from alloop.errors import AlloopError, counted, unknown, warn
from alloop.labeling.exchange import mask_folders
from alloop.labeling.exchange.editions import CONFIDENCE_STEPS, Edition, Editions, rows_of
from alloop.labeling.exchange.exported_labels import write_votes_of_team
from alloop.labeling.exchange.given import GivenRows, copied_rows, given_rows
from alloop.labeling.origin import own_files
from alloop.labeling.project import Project
from alloop.loop import checkpoints, holdout, recall
from alloop.loop.advice import stored_advice
from alloop.loop.finishing import mode
from alloop.loop.finishing.statement import STATEMENT_FILE, Delivery, withdraw_statement
from alloop.loop.identity import refuse_estimate
from alloop.loop.predictions import predict_rows
from alloop.loop.run import Run
from alloop.loop.setup import MODEL_KEYS
from alloop.models import checkpoint
from alloop.models.base import Model
from alloop.models.saved import StoredModel
from alloop.readers import conll, ris, sheets, workbook
from alloop.readers.cells import RESULT_COLUMNS
from alloop.readers.own_results import ANSWERED, CONFIDENCE, KEY, LABEL, NOTE, PREDICTED, SOURCE
from alloop.readers.reading import Reading
from alloop.references import differences
from alloop.reports.label_files import as_column
from alloop.reports.runs import metric_heading, output_folder
from alloop.store import ownership
from alloop.store.run import Store
from alloop.tasks.base import Label, Task, Trait

_MODEL_FILE = "model.safetensors"
_TABLE_STEM = "labelled"
_MASK_FOLDER = "predictions"


def table_name(reading: Reading, stem: str) -> str:
    """In the format of the user's own table, where that can be written."""
    if reading.table and reading.table.path.suffix.lower() in conll.SUFFIXES:
        return f"{stem}.jsonl"  # CoNLL could not tell a prediction from a label
    if reading.table and reading.table.path.suffix.lower() in sheets.SUFFIXES:
        return stem + reading.table.path.suffix.lower()
    return f"{stem}.csv"


def write_results(project: Project, run: Run, path: Path | None = None) -> list[str]:
    """Train on every answer so far, and write the table and the model. Returns what to say."""
    if Trait.MASK in run.task.traits:
        return _write_masks_of_run(project, run, path or output_folder(project.directory) / _MASK_FOLDER)
    path = path or output_folder(project.directory) / table_name(project.reading, _TABLE_STEM)
    check_output(path, project.reading, *own_files(project.directory))
    count = run.store.labelled()
    if not count and run.setup.prior is None:
        return ["There are no labels yet."]
    if not path.exists():  # in case training fails; earlier predictions stay until there are new ones
        _write_own_rows(path, project.reading, run, None)
    votes = write_votes_of_team(project.directory, run.store, project.dataset)
    if _is_behind(run.store) or not count:
        run.train_if_due()
    model = run.final_model()
    latest = run.store.latest_round()
    delivery = Delivery.read(run.store)
    statement = _statement_beside(path, project.directory)
    withdraw_statement(statement)
    given = _write_own_rows(path, project.reading, run, model, delivery)
    promised = delivery.statement() if delivery else recall.statement(run.store)
    if promised is not None:
        about = f"This is about {path.name}, where the model's labels have the {SOURCE} {PREDICTED!r}."
        ownership.write(statement, f"{promised}\n{about}\n")
    if model is None or latest is None:
        return [
            f"{counted(count, 'label is', 'labels are')} in {path}. There are too few for a model.",
            *given.notes(),
            *votes,
        ]
    lines = [f"{counted(count, 'label')}."]
    # A bound or a recall is the figure that counts, and a search holds no labels out.
    if delivery is None and recall.search(run.store) is None:
        lines[0] += f" {metric_heading(run.task)}: {holdout.describe(run.task, latest.metrics)}."
        if _has_held_out_labels(run.store):
            lines.append("The final model then trained on every label, the held-out ones too.")
    lines += [*given.notes(), *_what_next(run, delivery), f"Labels and predictions: {path}", *votes]
    if promised is not None:
        lines.append(f"Statement: {statement}")
    if not run.store.read_only:
        ownership.write(project.directory / _MODEL_FILE, checkpoints.dump(run.setup, model))
        lines.append(f"Model: {project.directory / _MODEL_FILE}")
    return lines


def _write_masks_of_run(project: Project, run: Run, folder: Path) -> list[str]:
    """Only for the pictures without a label, so that no folder mixes the model's masks with people's."""
    if run.store.labelled() and _is_behind(run.store):
        run.train_if_due()
    model = run.final_model()
    if model is None:
        return ["There are too few labels for a model."]
    rows = np.setdiff1d(run.dataset.inputs.rows, list(run.pool().labels))
    return [
        _predict_masks(model, project.reading, rows, folder),
        f"For the masks that people gave: alloop export {project.directory} --labels",
    ]


def _predict_masks(model: Model, reading: Reading, rows: np.ndarray, folder: Path) -> str:
    ids = reading.ids_or_row_numbers
    masks = ((ids[row], model.predict(reading.inputs, np.array([row]))[0][0]) for row in rows.tolist())
    count = mask_folders.write_predictions(model.task, masks, folder)
    return f"Wrote {counted(count, 'predicted mask')} to {folder}."


def _statement_beside(table: Path, directory: Path) -> Path:
    if table.parent.resolve() == directory.resolve() and table.stem == _TABLE_STEM:
        return table.with_name(STATEMENT_FILE)
    return table.with_name(f"{table.stem}-{STATEMENT_FILE}")


def _what_next(run: Run, delivery: Delivery | None) -> list[str]:
    kept = [] if delivery is None else [delivery.summary()]
    if mode.stage(run.store) is not None:
        aim = mode.latest_promise(run.store)
        return [*kept, f"The aim of {aim}, is not yet met. Go on with: alloop finish {run.store.directory}"]
    if kept:
        return kept
    advice = stored_advice(run.store)
    if advice is None:
        return []
    if recall.search(run.store) is not None:
        return [advice.text]
    return [advice.text, f"To label every row to a known bound: alloop finish {run.store.directory}"]


def write_predictions(
    run: Path, stored: StoredModel, reading: Reading, path: Path | None, source: str
) -> list[str]:
    """Predict new inputs, which were read from `source`. `run` is a directory or a model's file."""
    if Trait.MASK in stored.model.task.traits:
        return [_predict_masks(stored.model, reading, reading.inputs.rows, path or Path(_MASK_FOLDER))]
    path = path or Path(table_name(reading, "predictions"))
    check_output(path, reading, source, run, *own_files(run))
    given = GivenRows()
    store = Store.started(run, read_only=True)
    if store is not None:
        given = copied_rows(store, reading)
    with ownership.replacing(path):
        _write_rows(
            path, reading, stored.model.task, _row_results(given, stored.model.predict(reading.inputs)), []
        )
    return [*given.notes(), f"Wrote {counted(len(reading.inputs), 'prediction')} to {path}"]


def check_output(path: Path, reading: Reading, *sources: files.PathLike) -> None:
    """Refuse now what would fail only after training and predicting."""
    sheets.refuse_overwriting(path, *sources)
    suffix = path.suffix.lower()
    if suffix not in sheets.SUFFIXES:
        raise unknown("table format", suffix, sheets.SUFFIXES)
    if suffix == ris.SUFFIX:
        ris.check_columns(reading.table.columns if reading.table else ())
    if suffix == ".xlsx":
        workbook.check_size(len(reading.table or reading.inputs), len(RESULT_COLUMNS))


def train_if_behind(directory: Path, model: str | None, location: str | None = None) -> None:
    """A run's saved model is to know every answer: those imported since its last round, and held-out ones."""
    store = Store.started(directory, read_only=True)
    if store is None:
        if location is not None:
            warn(f"--data has no effect, since {directory} is no run's directory.")
        return
    refuse_estimate(store)
    if location is None and not _is_behind(store) and not _lacks_final_model(store, directory):
        return
    try:
        run = Project.read(directory, location).resume_run(model)
        run.store.require_writable()
        with run.turn():
            if _is_behind(run.store):
                run.train_if_due()
            run.final_model()
    except AlloopError as error:
        warn(f"The model may not have been trained on every answer. {error}")


def _has_held_out_labels(store: Store) -> bool:
    labels = store.labels()
    return any(item.holdout and id in labels for id, item in store.asked().items())


def _lacks_final_model(store: Store, directory: Path) -> bool:
    has_final = any(path.stem.endswith("-final") for path in checkpoint.of_rounds(directory)[-1:])
    return _has_held_out_labels(store) and not has_final


def _is_behind(store: Store) -> bool:
    """Whether answers have come, or another model was chosen, since the last round."""
    if store.has_untrained_answers():
        return True
    latest = store.latest_round()
    if latest is None:
        return False
    settings = store.get("settings")
    shared_keys = MODEL_KEYS & settings.keys() & latest.settings.keys()  # an older round lacks some
    return any(differences({key: latest.settings[key]}, {key: settings[key]}) for key in shared_keys)


class _Results(NamedTuple):
    """An entry for each row: its label where there is one, and otherwise the model's prediction."""

    values: list[Label | None]
    sources: list[str | None]
    confidences: pd.Series
    notes: dict[int, str]


_Predictions = tuple[list[Label | None], list[float | None]]  # for each row


def _row_results(given: GivenRows, predictions: _Predictions) -> _Results:
    values, confidences = predictions
    sources = [None if value is None else PREDICTED for value in values]
    # Programs filter on the two values of alloop_source, so whatever else there is to say is a note.
    notes = dict.fromkeys(given.skipped, "skipped") | given.remarks
    for row, label in given.copies.items():
        values[row] = label
        sources[row] = PREDICTED
        notes[row] = "skipped|copy" if row in notes else "copy"
        if confidences[row] is not None:
            confidences[row] = 1.0
    for row, label in given.labels.items():
        values[row] = label
        sources[row] = ANSWERED
        confidences[row] = None
    return _Results(values, sources, pd.Series(confidences, dtype=float).round(4), notes)


def _own_predictions(run: Run, model: Model | None, delivery: Delivery | None) -> _Predictions:
    """Once a run is finished they are the ones that its audit judged, whatever the model has learnt since."""
    rows = run.dataset.inputs.rows
    if delivery is not None:
        pairs = [delivery.model_labels.get(row, (None, None)) for row in rows.tolist()]
        return [label for label, _ in pairs], [confidence for _, confidence in pairs]
    if model is None:
        return [None] * len(rows), [None] * len(rows)
    return predict_rows(run.setup, model, run.pool(), rows)


def _write_own_rows(
    path: Path, reading: Reading, run: Run, model: Model | None, delivery: Delivery | None = None
) -> GivenRows:
    """What the table says is recorded first, so that no table is without its record."""
    store = run.store
    given = given_rows(store, reading)
    if delivery is not None:
        given = replace(given, copies={}, disputed=0)
    results = _row_results(given, _own_predictions(run, model, delivery))
    directory = None if store.read_only else store.directory
    keys = []
    if directory is not None:
        keys = Editions(directory).add(_edition(reading, run.task, given, results))
    with ownership.replacing(path, importing=directory):
        _write_rows(path, reading, run.task, results, keys)
    return given


def _edition(reading: Reading, task: Task, given: GivenRows, results: _Results) -> Edition:
    steps = (results.confidences * CONFIDENCE_STEPS).round().tolist()
    return Edition(
        rows_of(reading, task),
        [given.items.get(row, 0) for row in range(len(results.values))],
        [source == ANSWERED for source in results.sources],
        ["" if value is None else task.format_cell(value) for value in results.values],
        [None if math.isnan(step) else int(step) for step in steps],
        given.last_annotation,
    )


def _write_rows(path: Path, reading: Reading, task: Task, results: _Results, keys: list[str]) -> None:
    count = len(reading.inputs)
    added = pd.DataFrame(
        {
            LABEL: as_column(task, results.values, path),
            SOURCE: pd.Series(results.sources, dtype=object),
            CONFIDENCE: results.confidences,
        }
    )
    if task.output_names:
        added[task.columns(LABEL)] = pd.DataFrame(map(task.split_label, results.values), dtype=float)
    # A table that alloop had completed before must not keep its notes or keys beside other predictions.
    if results.notes or (reading.table and reading.table.find(NOTE)):
        added[NOTE] = pd.Series([results.notes.get(row) for row in range(count)], dtype=object)
    if keys or (reading.table and reading.table.find(KEY)):
        added[KEY] = pd.Series(keys or None, range(count), object)
    if reading.table is None:
        sheets.write_table(path, pd.DataFrame({"id": reading.ids_or_row_numbers}).join(added))
        return
    added.index = pd.Index(reading.table_rows)
    reading.table.write_completed(path, added)
