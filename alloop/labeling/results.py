"""What a person leaves with: their table with labels and predictions, and the model."""

from pathlib import Path

import pandas as pd

from alloop import files
from alloop.errors import AlloopError, unknown, warn
from alloop.labeling.given import GivenRows, copied_rows, given_rows
from alloop.labeling.origin import own_files
from alloop.labeling.project import Project
from alloop.loop import checkpoints, holdout
from alloop.loop.identity import refuse_estimate
from alloop.loop.run import Run
from alloop.loop.setup import MODEL_KEYS
from alloop.models import checkpoint
from alloop.models.base import Model
from alloop.models.saved import StoredModel
from alloop.readers import sheets, workbook
from alloop.readers.cells import RESULT_COLUMNS
from alloop.readers.reading import Reading
from alloop.references import differences
from alloop.reports.runs import as_column, metric_heading, output_folder
from alloop.store import ownership
from alloop.store.run import Store
from alloop.tasks.base import Label, Task

_MODEL_FILE = "model.safetensors"
*_COLUMNS, _NOTE = RESULT_COLUMNS


def table_name(reading: Reading, stem: str) -> str:
    """In the format of the user's own table, where that can be written."""
    if reading.table and reading.table.path.suffix.lower() in sheets.SUFFIXES:
        return stem + reading.table.path.suffix.lower()
    return f"{stem}.csv"


def write_results(project: Project, run: Run, path: Path | None = None) -> list[str]:
    """Train on every answer so far, and write the table and the model. Returns what to say."""
    path = path or output_folder(project.directory) / table_name(project.reading, "labelled")
    check_output(path, project.reading, *own_files(project.directory))
    count = run.store.labelled()
    if not count:
        return ["There are no labels yet."]
    if not path.exists():  # in case training fails; earlier predictions stay until there are new ones
        write_rows(path, project.reading, run.task, given_rows(run.store, project.reading), None)
    if _is_behind(run.store):
        run.train_if_due()
    model = run.final_model()
    latest = run.store.latest_round()
    given = given_rows(run.store, project.reading)
    write_rows(path, project.reading, run.task, given, model)
    if model is None or latest is None:
        return [f"{count:,} labels are in {path}. There are too few for a model.", *given.notes()]
    lines = [f"{count:,} labels. {metric_heading(run.task)}: {holdout.describe(run.task, latest.metrics)}."]
    if _has_held_out_labels(run.store):
        lines.append("The final model then trained on every label, the held-out ones too.")
    lines += [*given.notes(), f"Labels and predictions: {path}"]
    if not run.store.read_only:
        ownership.write(project.directory / _MODEL_FILE, checkpoints.dump(run.setup, model))
        lines.append(f"Model: {project.directory / _MODEL_FILE}")
    return lines


def write_predictions(
    run: Path, stored: StoredModel, reading: Reading, path: Path | None, source: str
) -> list[str]:
    """Predict new inputs, which were read from `source`. `run` is a directory or a model's file."""
    path = path or Path(table_name(reading, "predictions"))
    check_output(path, reading, source, run, *own_files(run))
    given = GivenRows()
    store = Store.started(run, read_only=True)
    if store is not None:
        given = copied_rows(store, reading)
    write_rows(path, reading, stored.model.task, given, stored.model)
    return [*given.notes(), f"Wrote {len(reading.inputs):,} predictions to {path}"]


def check_output(path: Path, reading: Reading, *sources: files.PathLike) -> None:
    """Refuse now what would fail only after training and predicting."""
    sheets.refuse_overwriting(path, *sources)
    suffix = path.suffix.lower()
    if suffix not in sheets.SUFFIXES:
        raise unknown("table format", suffix, sheets.SUFFIXES)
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


def write_rows(path: Path, reading: Reading, task: Task, given: GivenRows, model: Model | None) -> None:
    """Every row that was read, with its label where there is one and otherwise the model's prediction."""
    results = _result_columns(path, reading, task, given, model)
    with ownership.replacing(path):
        if reading.table is None:
            ids = reading.ids or range(len(reading.inputs))
            sheets.write_table(path, pd.DataFrame({"id": ids}).join(results))
        else:
            reading.table.write_completed(path, results)


def _result_columns(
    path: Path, reading: Reading, task: Task, given: GivenRows, model: Model | None
) -> pd.DataFrame:
    count = len(reading.inputs)
    values: list[Label | None] = [None] * count
    sources: list[str | None] = [None] * count
    confidences: list[float | None] = [None] * count
    if model is not None:
        values, confidences = model.predict(reading.inputs)
        sources = ["prediction"] * count
    # Programs filter on the two values of alloop_source, so whatever else there is to say is a note.
    notes = dict.fromkeys(given.skipped, "skipped")
    for row, label in given.copies.items():
        values[row] = label
        sources[row] = "prediction"
        notes[row] = "copy"
        if confidences[row] is not None:
            confidences[row] = 1.0
    for row, label in given.labels.items():
        values[row] = label
        sources[row] = "label"
        confidences[row] = None
    columns = [
        as_column(task, values, path),
        pd.Series(sources, dtype=object),
        pd.Series(confidences, dtype=float).round(4),
    ]
    results = pd.concat(columns, axis=1, keys=_COLUMNS)
    if task.output_names:
        results[task.columns(_COLUMNS[0])] = pd.DataFrame(map(task.split_label, values), dtype=float)
    if notes or (reading.table and _NOTE in reading.table.columns):
        results[_NOTE] = pd.Series([notes.get(row) for row in range(count)], dtype=object)
    if reading.table_rows:
        results.index = pd.Index(reading.table_rows)
    return results
