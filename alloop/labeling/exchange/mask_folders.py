"""Pictures go out to a folder, and their masks come back from it as PNG files."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from alloop import files
from alloop.data import outlines
from alloop.data.dataset import Dataset, Id
from alloop.data.pictures import as_unstretched_image
from alloop.errors import DataError, SettingsError, counted, warn
from alloop.labeling.exchange import mask_pictures
from alloop.labeling.exchange.judging import Judge, Outcome
from alloop.labeling.exchange.meanings import Meanings
from alloop.loop import answers
from alloop.loop.loop import Loop, run_of
from alloop.readers.folders import OWN_MARK, visible_files
from alloop.readers.sheets import write_table
from alloop.store.keys import sample_key
from alloop.store.records import Asked, Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Task
from alloop.tasks.segmentation.task import Segmentation

_LONGEST_NAME = 60  # characters of an id in a file's name


def export_masks(loop: Loop, folder: files.PathLike, *, suggest: bool = False) -> int:
    """Write the pictures that a segmentation loop asks for, to be painted in any picture editor.

    The folder gets `images`, a blank PNG for each in `masks`, and the classes' colours in `classes.csv`. A mask
    that is there already is never replaced.

    Args:
        loop: It trains and selects first, if that is due.
        folder: A new or empty one, or that of an earlier export.
        suggest: Also write the model's masks to `suggestions`. One counts only once it is saved in `masks`.

    Returns:
        The number of pictures. It is 0 when the loop has finished.
    """
    run = run_of(loop)
    _segmentation(run.task)
    with run.turn():
        items = run.ask()
    write_query(run.store, run.dataset, items, Path(folder).expanduser(), suggest)
    return len(items)


def import_masks(loop: Loop, folder: files.PathLike, *, overwrite: bool = False) -> int:
    """Store the masks that were painted in a folder from `export_masks`, in part or again.

    A blank mask stays unanswered. Each that cannot be stored is named in a warning.

    Args:
        loop: The one that asked for them.
        folder: The exported one, or any that holds masks under their exported names.
        overwrite: Where a picture has another label already, take the file's.

    Returns:
        The number of new labels.
    """
    run = run_of(loop)
    outcome = read_answers(run.store, run.dataset, Path(folder).expanduser(), overwrite)
    for problem in [*outcome.notes, *outcome.problems]:
        warn(problem)
    return len(outcome.new)


def _segmentation(task: Task) -> Segmentation:
    if not isinstance(task, Segmentation):
        raise SettingsError(f"Masks are the labels of segmentation, and this run's task is {task.name}.")
    return task


def write_query(store: Store, dataset: Dataset, items: list[Asked], folder: Path, suggest: bool) -> None:
    task = _segmentation(store.task())
    if not items:
        return
    _claim(folder, task)
    for item in items:
        name = _file_name(store, item.id)
        picture = as_unstretched_image(dataset.inputs.shown(dataset.row(item.id)))
        _write_png(folder / "images" / name, picture)
        if not (folder / "masks" / name).exists():
            blank = np.full((picture.height, picture.width), task.ignore)
            _write_png(folder / "masks" / name, mask_pictures.as_picture(task, blank))
        if suggest and item.prediction is not None:
            suggestion = mask_pictures.as_picture(task, task.handed_out(item.prediction))
            _write_png(folder / "suggestions" / name, suggestion)


def write_masks(task: Task, masks: Iterable[tuple[Id, Label]], folder: Path) -> int:
    """Each under the name of its picture, as `load_data` reads them. The folder is for nothing else."""
    segmentation = _segmentation(task)
    if (folder / "images").is_dir():
        raise SettingsError(f"{folder} holds pictures to paint. Name another folder.")
    _claim(folder, segmentation)
    written: set[str] = set()
    for id, label in masks:
        *parents, name = (_safe(part) for part in str(id).split("/"))
        stem = "/".join([*parents, re.sub(r"\.[A-Za-z]{3,4}$", "", name)])
        while stem.casefold() in written:
            stem += "_"
        written.add(stem.casefold())
        _write_png(
            folder / f"{stem}.png", mask_pictures.as_picture(segmentation, segmentation.handed_out(label))
        )
    return len(written)


def _claim(folder: Path, task: Segmentation) -> None:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not (folder / OWN_MARK).is_file()):
        raise SettingsError(
            f"{folder} holds files that alloop did not write. Name a new folder for the masks."
        )
    files.make_directory(folder)
    (folder / OWN_MARK).touch()
    rows = [
        (value, f"#{bytes(colour).hex()}", name)
        for value, (colour, name) in mask_pictures.legend(task).items()
    ]
    write_table(folder / "classes.csv", pd.DataFrame(rows, columns=["value", "colour", "class"]))


def _safe(text: str) -> str:
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|]', "_", text) or "_"


def _file_name(store: Store, id: Id) -> str:
    """The key tells the picture, whatever becomes of the ids."""
    return f"{_safe(str(id))[-_LONGEST_NAME:].lstrip('.')}-{sample_key(store.items()[id])}.png"


def _write_png(path: Path, picture: Image.Image) -> None:
    content = io.BytesIO()
    picture.save(content, "png")
    files.make_directory(path.parent)
    files.write(path, content.getvalue())


def read_answers(
    store: Store, dataset: Dataset, folder: Path, overwrite: bool, annotator: str | None = None
) -> Outcome:
    """Store every sound mask in the folder, and report the rest."""
    task = _segmentation(store.task())
    store.require_writable()
    name = answers.known_annotator(store, annotator)
    if (folder / "masks").is_dir():
        folder = folder / "masks"
    if not folder.is_dir() or ((folder.parent / OWN_MARK).is_file() and folder.name != "masks"):
        raise DataError(f"{folder} is no folder of masks. Name the one that was exported.")
    outcome = Outcome()
    given: dict[Id, list[Label | None]] = {}
    for path in sorted(visible_files(folder, outcome.notes)):
        try:
            ids = _ids_of(store, path)
            label = mask_pictures.read_picture(task, folder / path)
            task.placed(label, outlines.outline(dataset.inputs, dataset.row(ids[0])))
        except DataError as error:
            outcome.refuse(f"{folder / path}: {error}")
            continue
        if task.classes_in(label):
            given.setdefault(ids[0], []).append(label)
        else:
            outcome.blank += 1
    with store.transaction():
        judge = Judge(store, Meanings(store), name, overwrite, outcome, is_query=True)
        for id, labels in given.items():
            judge.answer(id, labels)
        answers.tell(store, outcome.new, Source.IMPORT, name, outcome.as_votes)
    if outcome.blank and not given:
        outcome.notes.append(f"{counted(outcome.blank, 'mask is', 'masks are')} still blank in {folder}.")
    return outcome


def _ids_of(store: Store, path: Path) -> list[Id]:
    """The items whose key is in the name. Of copies, the one with that very name comes first."""
    ids = [id for id, item in store.items().items() if sample_key(item) in path.name.lower()]
    if not ids:
        raise DataError("No picture of this run has that name. Keep the names that were exported.")
    return sorted(ids, key=lambda id: _file_name(store, id) != path.name)
