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
from alloop.errors import DataError, SettingsError, counted, listing, warn
from alloop.labeling.exchange import mask_pictures
from alloop.labeling.exchange.judging import Judge, Outcome
from alloop.labeling.exchange.meanings import Meanings
from alloop.loop import answers
from alloop.loop.loop import Loop, run_of
from alloop.readers.folders import IMAGE_SUFFIXES, OWN_MARK, visible_files
from alloop.readers.sheets import write_table
from alloop.store.keys import sample_key
from alloop.store.records import Asked, Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Task
from alloop.tasks.segmentation.task import Segmentation

_LONGEST_NAME = 60  # characters of an id in a file's name
# What a folder is for, as its mark says. None serves two of these, so people's masks never mix with a model's.
_QUERY = "pictures to paint"
_LABELS = "masks that people gave"
_PREDICTIONS = "predicted masks"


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
    _claim(folder, task, _QUERY)
    for item in items:
        name = _file_name(store, item.id)
        picture = as_unstretched_image(dataset.inputs.shown(dataset.row(item.id)))
        if not (folder / "images" / name).exists():  # someone may have painted on it
            _write_png(folder / "images" / name, picture)
        if not (folder / "masks" / name).exists():
            blank = np.full((picture.height, picture.width), task.ignore)
            _write_png(folder / "masks" / name, mask_pictures.as_picture(task, blank))
        if suggest and item.prediction is not None:
            _write_mask(folder / "suggestions" / name, task, item.prediction)


def write_predictions(task: Task, masks: Iterable[tuple[Id, Label]], folder: Path) -> int:
    """Each under the name of its picture, as `load_data` reads them."""
    segmentation = _segmentation(task)
    _claim(folder, segmentation, _PREDICTIONS)
    taken: set[str] = set()
    for id, label in masks:
        _write_mask(folder / _own_name(id, taken), segmentation, label)
    return len(taken)


def write_labels(store: Store, folder: Path, overwrite: bool) -> int:
    """The same for people's masks. They can be corrected there, and imported again."""
    task = _segmentation(store.task())
    _claim(folder, task, _LABELS)
    labels = store.labels()
    paths = {id: folder / name for name, id in _names_of_labels(store).items()}
    changed = [path.name for id, path in paths.items() if _holds_another(path, task, labels[id])]
    if changed and not overwrite:
        raise SettingsError(
            f"{folder} has other masks than the run for {listing(changed, 5)}. If they are corrections, "
            "import the folder with --overwrite first. To replace them, export with --overwrite."
        )
    for id, path in paths.items():
        _write_mask(path, task, labels[id])
    return len(paths)


def _holds_another(path: Path, task: Segmentation, label: Label) -> bool:
    try:
        return path.exists() and mask_pictures.read_picture(task, path) != task.check(label)
    except DataError:
        return True


def _names_of_labels(store: Store) -> dict[str, Id]:
    taken: set[str] = set()
    return {_own_name(id, taken): id for id in store.labels()}


def _own_name(id: Id, taken: set[str]) -> str:
    """The picture's own name, unless that is `taken`. It is added there."""
    *parents, name = (_safe(part) for part in str(id).split("/"))
    stem = "/".join([*parents, re.sub(r"\.[A-Za-z]{3,4}$", "", name)])
    while stem.casefold() in taken:
        stem += "_"
    taken.add(stem.casefold())
    return f"{stem}.png"


def _write_mask(path: Path, task: Segmentation, label: Label) -> None:
    _write_png(path, mask_pictures.as_picture(task, task.handed_out(label)))


def _purpose(folder: Path) -> str | None:
    if not (folder / OWN_MARK).is_file():
        return None
    return (folder / OWN_MARK).read_text("utf-8", errors="replace") or _QUERY


def _claim(folder: Path, task: Segmentation, purpose: str) -> None:
    held = _purpose(folder)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and held is None):
        raise SettingsError(
            f"{folder} holds files that alloop did not write. Name a new folder for the masks."
        )
    if held not in (None, purpose):
        raise SettingsError(f"{folder} holds {held}. Name another folder for {purpose}.")
    files.make_directory(folder)
    files.write(folder / OWN_MARK, purpose.encode())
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
    folder = _folder_of_answers(folder)
    own_names = _correctable(store) if _purpose(folder) == _LABELS else {}
    outcome = Outcome()
    given: dict[Id, list[Label | None]] = {}
    for path in _picture_files(folder, outcome.notes):
        try:
            id = own_names.get(path.as_posix()) or _id_of(store, path)
            label = mask_pictures.read_picture(task, folder / path)
            task.placed(label, outlines.outline(dataset.inputs, dataset.row(id)))
        except DataError as error:
            outcome.refuse(f"{folder / path}: {error}")
            continue
        if task.classes_in(label):
            given.setdefault(id, []).append(label)
        else:
            outcome.blank += 1
    with store.transaction():
        judge = Judge(store, Meanings(store), name, overwrite, outcome, is_query=not own_names)
        for id, labels in given.items():
            judge.answer(id, labels)
        answers.tell(store, outcome.new, Source.IMPORT, name, outcome.as_votes)
    if outcome.blank and not given:
        outcome.notes.append(f"{counted(outcome.blank, 'mask is', 'masks are')} still blank in {folder}.")
    return outcome


def _folder_of_answers(folder: Path) -> Path:
    if _purpose(folder) == _PREDICTIONS:
        raise DataError(
            f"{folder} holds the model's masks, which are no labels. To start from those, export with --suggest."
        )
    if _purpose(folder) != _LABELS and (folder / "masks").is_dir():
        return _folder_of_answers(folder / "masks")
    if not folder.is_dir() or (_purpose(folder.parent) == _QUERY and folder.name != "masks"):
        raise DataError(f"{folder} is no folder of masks. Name the one that was exported.")
    return folder


def _correctable(store: Store) -> dict[str, Id]:
    """Exported labels by their files' names. Row numbers may since have moved, so they do not serve."""
    return {name: id for name, id in _names_of_labels(store).items() if isinstance(id, str)}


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
        raise DataError("No picture of this run has that name. Keep the names that were exported.")
    return min(ids, key=lambda id: _file_name(store, id) != path.name)
