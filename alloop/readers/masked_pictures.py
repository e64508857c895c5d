"""A folder of pictures, with a PNG mask of the same name for any of them in another folder."""

from dataclasses import replace
from pathlib import Path

from alloop.data.images import ImageInputs
from alloop.data.notes import Aside
from alloop.errors import DataError, counted, listing
from alloop.readers.folders import IMAGE_SUFFIXES, readable, visible_files
from alloop.readers.reading import Reading
from alloop.tasks.base import Label, Task

_PICTURE_FOLDERS = ("images", "imgs", "img", "JPEGImages")
_MASK_FOLDERS = ("masks", "labels", "annotations", "SegmentationClass")
_MASK_ENDINGS = ("annot", "_masks", "-masks", "_labels", "-labels")  # of a folder beside that of the pictures


def from_masked_folder(folder: Path, kind: type[Task]) -> Reading:
    """Subfolders called train and test are the two splits."""
    if not ((folder / "train").is_dir() and (folder / "test").is_dir()):
        return _read_split(folder, kind)
    pool = _read_split(folder / "train", kind)
    test = _read_split(folder / "test", kind)
    return replace(pool, test=test, notes=pool.notes + test.notes)


def _read_split(folder: Path, kind: type[Task]) -> Reading:
    notes: list[str] = []
    pictures, masks = _folders(folder.resolve())
    paths = _pictures_in(pictures, notes)
    if masks is not None:
        paths = [path for path in paths if not (pictures / path).is_relative_to(masks)]
    if not paths:
        raise DataError(f"Found no pictures in {pictures}.")
    paths = [paths[position] for position in readable([pictures / path for path in paths], notes)]
    inputs = ImageInputs([pictures / path for path in paths])
    labels: list[Label | None] = [None] * len(paths)
    if masks is None:
        notes.append(Aside(f"Found no folder of masks for {pictures}, so its pictures are unlabelled."))
    else:
        labels = _masks_for(inputs, paths, masks, kind, notes)
    return Reading(
        inputs, labels, [path.as_posix() for path in paths], options={"task": kind.name}, notes=notes
    )


def _folders(folder: Path) -> tuple[Path, Path | None]:
    """That of the pictures, and that of their masks if there is one."""
    pictures = next((folder / name for name in _PICTURE_FOLDERS if (folder / name).is_dir()), folder)
    places = [folder / name for name in _MASK_FOLDERS]
    places += [folder.parent / f"{folder.name}{ending}" for ending in _MASK_ENDINGS]
    if folder.name in _PICTURE_FOLDERS:
        places += [folder.parent / name for name in _MASK_FOLDERS]
    found = [place for place in places if place.is_dir()]
    if len(found) > 1:
        raise DataError(
            f"Each of {listing(map(str, found))} could hold the masks of {pictures}. Keep one there."
        )
    return pictures, next(iter(found), None)


def _pictures_in(folder: Path, notes: list[str]) -> list[Path]:
    return sorted(path for path in visible_files(folder, notes) if path.suffix.lower() in IMAGE_SUFFIXES)


def _stem(path: Path) -> str:
    return path.with_suffix("").as_posix().removesuffix("_mask")


def _masks_for(
    inputs: ImageInputs, paths: list[Path], folder: Path, kind: type[Task], notes: list[str]
) -> list[Label | None]:
    files = _by_stem(_pictures_in(folder, notes), folder)
    stems = _by_stem(paths, folder)
    strays = sorted(str(path) for stem, path in files.items() if stem not in stems)
    if strays:
        notes.append(
            f"Left out {counted(len(strays), 'mask')} that no picture has the name of: {listing(strays, 5)}."
        )
    labels: list[Label | None] = [None] * len(paths)
    for row, stem in enumerate(stems):
        if stem in files:
            try:
                labels[row] = kind.placed(folder / files[stem], inputs.upright_size(row))
            except DataError as error:
                raise DataError(f"{folder / files[stem]}: {error}") from None
    return labels


def _by_stem(paths: list[Path], masks: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        other = found.setdefault(_stem(path), path)
        if other != path:
            raise DataError(
                f"{other} and {path} have one name, so the masks in {masks} cannot be told apart."
            )
    return found
