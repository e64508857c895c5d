"""Folders of images or of text files: flat, or with one subfolder a class."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from alloop.data.images import ImageInputs, check_image
from alloop.data.inputs import Inputs, TextInputs
from alloop.data.notes import Aside
from alloop.errors import DataError, counted, listing, unknown
from alloop.progress import progress
from alloop.readers.column_doubts import is_split_name
from alloop.readers.documents import is_document, note_left_out, read_documents
from alloop.readers.reading import Reading
from alloop.tasks.base import Label, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import DEFAULT_TASK, task_kind
from alloop.text import clean, fold

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".pgm",
    ".ppm",
    ".heic",
    ".heif",
)
OWN_MARK = ".alloop"  # in a folder of exported pictures, so that they never join a pool
_MAY_HAVE_FRAMES = (".gif", ".png", ".tif", ".tiff", ".webp")
_TEXTS_AN_IMAGE = 10
_UNLABELLED = ("", "unlabelled", "unlabeled")
_SYSTEM = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def readable(paths: Sequence[Path], notes: list[str]) -> list[int]:
    """The positions of the images that open. The others are noted in `notes`."""
    positions = []
    problems = []
    with progress("Checking images", len(paths)) as advance:
        for position, path in enumerate(paths):
            try:
                check_image(path)
            except DataError as error:
                problems.append(str(error))
            else:
                positions.append(position)
            advance(1)
    if not positions:
        raise DataError(f"Found {counted(len(paths), 'image')}, but none can be read. {problems[0]}")
    note_left_out("an image", problems, notes)
    stacks = [paths[position].name for position in positions if _has_frames(paths[position])]
    if stacks:
        notes.append(
            f"{counted(len(stacks), 'image has', 'images have')} several pages or frames, of which only the "
            f"first is read: {listing(stacks, 5)}. To use the others, save each as a file."
        )
    return positions


def _has_frames(path: Path) -> bool:
    if path.suffix.lower() not in _MAY_HAVE_FRAMES:
        return False
    try:
        with Image.open(path) as image:
            return getattr(image, "is_animated", False)
    except Exception:  # each decoder has its own, and damage past the first frame does no harm
        return False


def from_folder(
    folder: Path, classes: Sequence[ClassName] | None, task: str | None = None, encoding: str | None = None
) -> Reading:
    """The images or text files at any depth. Subfolders called train and test are the two splits."""
    if not ((folder / "train").is_dir() and (folder / "test").is_dir()):
        return _read_files(folder, classes, task, encoding)
    pool = from_folder(folder / "train", classes, task, encoding)
    pool.test = from_folder(folder / "test", classes, task, encoding)
    pool.notes += pool.test.notes
    beside = {path.name for path in folder.iterdir() if _is_visible(path.name)} - {"train", "test"}
    if beside:
        pool.notes.append(f"Left out what lies beside train and test: {listing(sorted(beside), 10)}.")
    return pool


def _read_files(
    folder: Path, classes: Sequence[ClassName] | None, task: str | None, encoding: str | None
) -> Reading:
    notes: list[str] = []
    found = sorted(visible_files(folder, notes))
    images = [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]
    documents = [path for path in found if is_document(path)]
    hidden = sorted(path.name for path in folder.glob(".*") if path.is_dir())
    if hidden:
        notes.append(
            Aside(f"Left out the hidden folders {listing(hidden, 5)}. Rename one that holds a class.")
        )
    inputs: Inputs
    # Pictures often have a text file each beside them, and a table has one or two.
    if len(documents) > max(1, _TEXTS_AN_IMAGE * len(images), len(found) / 2):
        _note_others(found, documents, "texts", notes)
        texts = read_documents([folder / path for path in documents], encoding, notes)
        paths = [documents[position] for position in texts]
        inputs = TextInputs(list(texts.values()))
    elif images:
        _note_others(found, images, "images", notes)
        if encoding:
            notes.append(f"The encoding {encoding!r} is not used for {folder.name}, which holds images.")
        kept = readable([folder / path for path in images], notes)
        paths = [images[position] for position in kept]
        inputs = ImageInputs([folder / path for path in paths])
    else:
        suffixes = Counter(path.suffix.lower() for path in found)
        held = listing((suffix for suffix, _ in suffixes.most_common()), 5) or "no"
        raise DataError(
            f"Found no images, IDX files or saved data set in {folder}, nor mostly .txt or .md files. It holds "
            f"{held} files. For a table, name its file."
        )

    subfolders = [_subfolder(path) for path in paths]
    labels = _subfolder_labels(subfolders, classes, task, notes)
    if labels and classes is None:
        _note_subfolders(paths, notes)
    return Reading(
        inputs,
        [labels.get(name) for name in subfolders],
        [os.fsencode(path.as_posix()).decode(errors="backslashreplace") for path in paths],
        options={"task": task, "encoding": encoding},
        notes=notes,
    )


def _note_subfolders(paths: list[Path], notes: list[str]) -> None:
    """Say that the top subfolders are the classes: as a warning if they may be splits or batches."""
    names = sorted({_subfolder(path) for path in paths} - {""})
    places = {path.parts[:2] for path in paths if len(path.parts) > 2}
    recurring = [name for name, count in Counter(inner for _, inner in places).items() if count > 1]
    note = f"Took the subfolders {listing(names, 5)} for the labels."
    remedy = "List the classes (--classes) to confirm or change that."
    if any(map(is_split_name, names)) and (recurring or all(map(is_split_name, names))):
        notes.append(
            f"{note} If they are splits, name one as the source and another as test, or call them train and test."
        )
    elif len(recurring) > 1:
        notes.append(
            f"{note} The classes may be those within them, {listing(sorted(recurring), 5)}. {remedy}"
        )
    elif len(names) == 1 and len(places) > 1:
        notes.append(f"{note} If the classes are the folders within it, name it as the source.")
    else:
        notes.append(Aside(f"{note} {remedy}"))


def _note_others(found: list[Path], used: list[Path], what: str, notes: list[str]) -> None:
    others = sorted(path.as_posix() for path in set(found) - set(used))
    if others:
        notes.append(f"Left out {counted(len(others), 'file')} other than {what}: {listing(others, 5)}.")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM


def _is_own_output(file_names: list[str]) -> bool:
    is_run = ".lock" in file_names and any(name.endswith(".sqlite") for name in file_names)
    return is_run or OWN_MARK in file_names


def visible_files(folder: Path, notes: list[str]) -> list[Path]:
    """Relative to the folder. Links are followed, but no folder is entered twice."""
    found: list[Path] = []
    visited: dict[str, str] = {}
    problems: list[str] = []

    def note_error(error: OSError) -> None:
        problems.append(f"Cannot open {error.filename}: {error.strerror}.")

    for parent, subfolders, names in os.walk(folder, onerror=note_error, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited and not Path(parent).is_relative_to(visited[real_path]):
            problems.append(f"{parent} is the same folder as {visited[real_path]}.")
        if real_path in visited or (parent != str(folder) and _is_own_output(names)):
            subfolders.clear()
            continue
        visited[real_path] = parent
        subfolders[:] = sorted(filter(_is_visible, subfolders))  # os.walk enters only these
        found += [Path(parent, name).relative_to(folder) for name in names if _is_visible(name)]
    note_left_out("a folder", problems, notes)
    return found


def _subfolder(path: Path) -> str:
    if len(path.parts) == 1:
        return ""
    return clean(path.parts[0])


def _subfolder_labels(
    subfolders: list[str], classes: Sequence[ClassName] | None, task: str | None, notes: list[str]
) -> dict[str, Label]:
    """A subfolder's name is read as a cell of a table is."""
    kind = DEFAULT_TASK
    if task and Trait.CLASSES in task_kind(task).traits:
        kind = task_kind(task)
    names = sorted(name for name in set(subfolders) if fold(name) not in _UNLABELLED)
    parser = kind.from_cells(names, classes)
    labels = {}
    strangers = []
    for name in names:
        try:
            labels[name] = parser.parse_cell(name)
        except DataError:
            strangers.append(name)
    respelt = [name for name, label in labels.items() if isinstance(label, str) and label != name]
    if respelt:
        notes.append(f"Took the subfolder {respelt[0]!r} for the class {labels[respelt[0]]!r}.")
    if strangers and labels:
        problem = unknown("class for a subfolder", strangers[0], parser.classes)
        raise DataError(f"{problem} Or name it 'unlabelled'.")
    if strangers:
        notes.append("No subfolder is named after a class, so all files count as unlabelled.")
    return labels
