"""Folders of masks: what each is for, and the names of its files."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from PIL import Image

from alloop import files
from alloop.data.dataset import Id
from alloop.errors import SettingsError
from alloop.labeling.exchange import mask_pictures
from alloop.readers.folders import OWN_MARK
from alloop.readers.sheets import write_table
from alloop.tasks.base import Label, Task
from alloop.tasks.segmentation.task import Segmentation

# What a folder is for, as its mark says. None serves two of these, so people's masks never mix with a model's.
QUERY = "pictures to paint"
LABELS = "masks that people gave"
PREDICTIONS = "predicted masks"


def as_segmentation(task: Task) -> Segmentation:
    if not isinstance(task, Segmentation):
        raise SettingsError(f"Masks are the labels of segmentation, and this run's task is {task.name}.")
    return task


def purpose_of(folder: Path) -> str | None:
    if not (folder / OWN_MARK).is_file():
        return None
    return (folder / OWN_MARK).read_text("utf-8", errors="replace") or QUERY


def claim(folder: Path, task: Segmentation, purpose: str) -> None:
    held = purpose_of(folder)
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


def write_predictions(task: Task, masks: Iterable[tuple[Id, Label]], folder: Path) -> int:
    """Each under the name of its picture, as `load_data` reads them."""
    segmentation = as_segmentation(task)
    claim(folder, segmentation, PREDICTIONS)
    taken: set[str] = set()
    for id, label in masks:
        write_mask(folder / own_name(id, taken), segmentation, label)
    return len(taken)


def own_name(id: Id, taken: set[str]) -> str:
    """The picture's own name, unless that is `taken`. It is added there."""
    *parents, name = (safe_name(part) for part in str(id).split("/"))
    stem = "/".join([*parents, re.sub(r"\.[A-Za-z]{3,4}$", "", name)])
    while stem.casefold() in taken:
        stem += "_"
    taken.add(stem.casefold())
    return f"{stem}.png"


def safe_name(text: str) -> str:
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|]', "_", text) or "_"


def write_mask(path: Path, task: Segmentation, label: Label) -> None:
    write_png(path, mask_pictures.as_picture(task, task.handed_out(label)))


def write_png(path: Path, picture: Image.Image) -> None:
    content = io.BytesIO()
    picture.save(content, "png")
    files.make_directory(path.parent)
    files.write(path, content.getvalue())
