"""Pictures go out to a folder, and their masks come back from it as PNG files."""

from pathlib import Path

import numpy as np

from alloop import files
from alloop.data import outlines
from alloop.data.dataset import Dataset, Id
from alloop.data.pictures import as_unstretched_image
from alloop.errors import DataError, counted, listing, warn
from alloop.labeling.exchange import mask_labels, mask_pictures
from alloop.labeling.exchange.judging import Judge, Outcome
from alloop.labeling.exchange.mask_folders import (
    LABELS,
    PREDICTIONS,
    QUERY,
    as_segmentation,
    claim,
    purpose_of,
    safe_name,
    write_mask,
    write_png,
)
from alloop.labeling.exchange.meanings import Meanings
from alloop.loop import answers
from alloop.loop.loop import Loop, run_of
from alloop.readers.folders import IMAGE_SUFFIXES, visible_files
from alloop.store.keys import sample_key
from alloop.store.records import Asked, Source
from alloop.store.run import Store
from alloop.tasks.base import Label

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
    as_segmentation(run.task)
    with run.turn():
        items = run.ask()
    if suggest and items and all(item.prediction is None for item in items):
        warn("There are no suggestions: no model chose these pictures.")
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


def write_query(store: Store, dataset: Dataset, items: list[Asked], folder: Path, suggest: bool) -> None:
    task = as_segmentation(store.task())
    if not items:
        return
    claim(folder, task, QUERY)
    for item in items:
        name = _file_name(store, item.id)
        picture = as_unstretched_image(dataset.inputs.shown(dataset.row(item.id)))
        if not (folder / "images" / name).exists():  # someone may have painted on it
            write_png(folder / "images" / name, picture)
        if not (folder / "masks" / name).exists():
            blank = np.full((picture.height, picture.width), task.ignore)
            write_png(folder / "masks" / name, mask_pictures.as_picture(task, blank))
        if suggest and item.prediction is not None:
            write_mask(folder / "suggestions" / name, task, item.prediction)


def _file_name(store: Store, id: Id) -> str:
    """The key tells the picture, whatever becomes of the ids."""
    return f"{safe_name(str(id))[-_LONGEST_NAME:].lstrip('.')}-{sample_key(store.items()[id])}.png"


def read_answers(
    store: Store, dataset: Dataset, folder: Path, overwrite: bool, annotator: str | None = None
) -> Outcome:
    """Store every sound mask in the folder, and report the rest."""
    task = as_segmentation(store.task())
    store.require_writable()
    name = answers.known_annotator(store, annotator)
    folder = _folder_of_answers(folder)
    record = mask_labels.read_record(folder)
    outcome = Outcome()
    given: dict[Id, list[Label | None]] = {}
    for path in _picture_files(folder, outcome.notes):
        exported = record.get(path.as_posix())
        try:
            label = mask_pictures.read_picture(task, folder / path)
            if exported and exported.is_of(label):  # it must not bring back what was corrected since
                outcome.unchanged += 1
                continue
            id = exported.id_in(store) if exported else _id_of(store, path)
            task.placed(label, outlines.outline(dataset.inputs, dataset.row(id)))
        except DataError as error:
            outcome.refuse(f"{folder / path}: {error}")
            continue
        if task.classes_in(label):
            given.setdefault(id, []).append(label)
        else:
            outcome.blank += 1
    with store.transaction():
        judge = Judge(store, Meanings(store), name, overwrite, outcome, is_query=not record)
        for id, labels in given.items():
            judge.answer(id, labels)
        answers.tell(store, outcome.new, Source.IMPORT, name, outcome.as_votes)
    if outcome.blank and not given:
        outcome.notes.append(f"{counted(outcome.blank, 'mask is', 'masks are')} still blank in {folder}.")
    return outcome


def _folder_of_answers(folder: Path) -> Path:
    if purpose_of(folder) == PREDICTIONS:
        raise DataError(
            f"{folder} holds the model's masks, which are no labels. To start from those, export with --suggest."
        )
    if purpose_of(folder) != LABELS and (folder / "masks").is_dir():
        return _folder_of_answers(folder / "masks")
    if not folder.is_dir() or (purpose_of(folder.parent) == QUERY and folder.name != "masks"):
        raise DataError(f"{folder} is no folder of masks. Name the one that was exported.")
    return folder


def _picture_files(folder: Path, notes: list[str]) -> list[Path]:
    """An editor's own file beside its PNG is no problem, but one in place of it is worth a word."""
    found = sorted(set(visible_files(folder, notes)) - {Path("classes.csv")})
    pictures = [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]
    others = [str(path) for path in found if path.suffix.lower() not in IMAGE_SUFFIXES]
    if others:
        notes.append(f"Left out {listing(others, 5)}. An editor's own files count only once exported as PNG.")
    if not found:
        notes.append(f"Found no masks in {folder}.")
    return pictures


def _id_of(store: Store, path: Path) -> Id:
    """The item whose key is in the name. Of copies, the one with that very name goes first."""
    ids = [id for id, item in store.items().items() if sample_key(item) in path.name.lower()]
    if not ids:
        raise DataError("Its name has the key of no picture of this run. Keep the names that were exported.")
    return min(ids, key=lambda id: _file_name(store, id) != path.name)
