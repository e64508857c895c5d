"""A folder of pictures, with a PNG mask of the same name for any of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from alloop.data.images import ON_ITS_SIDE, ImageInputs, orientation
from alloop.data.notes import Aside
from alloop.errors import DataError, counted, listing
from alloop.readers.folders import IMAGE_SUFFIXES, readable, visible_files
from alloop.readers.reading import Reading
from alloop.tasks.base import Label, Task
from alloop.tasks.segmentation.forms import colour_palette, open_mask

# In lower case, as names are compared.
_PICTURE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentationclass")
_MASK_ENDINGS = ("annot", "_masks", "-masks", "_labels", "-labels")  # of a folder beside that of the pictures
_MASK_MARK = "_mask"  # at the end of a file's name
_SPLITS = ("train", "test")


def from_masked_folder(folder: Path, kind: type[Task]) -> Reading:
    """Subfolders called train and test are the two splits, around those of pictures and masks or inside them."""
    folder = folder.resolve()
    if _has_splits(folder):
        splits = [_folders((folder / name).resolve()) for name in _SPLITS]
    else:
        pictures, masks = _folders(folder)
        if not _has_splits(pictures):
            return _read_split(pictures, masks, kind)
        splits = [(pictures / name, _subfolder(masks, name)) for name in _SPLITS]
    pool, test = (_read_split(*split, kind) for split in splits)
    return replace(pool, test=test, notes=pool.notes + test.notes)


def _has_splits(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in _SPLITS)


def _subfolder(folder: Path | None, name: str) -> Path | None:
    if folder is None or not (folder / name).is_dir():
        return None
    return folder / name


def _read_split(pictures: Path, masks: Path | None, kind: type[Task]) -> Reading:
    notes: list[str] = []
    paths = _pictures_in(pictures, notes)
    if masks is None:
        mask_paths = _masks_among(paths)
        masks = pictures
        paths = sorted(set(paths) - set(mask_paths))
    else:
        mask_paths = _pictures_in(masks, notes)
        paths = [path for path in paths if not (pictures / path).is_relative_to(masks)]
    if not paths:
        raise DataError(f"Found no pictures in {pictures}.")
    _refuse_masks_as_pictures(pictures, paths)
    paths = [paths[position] for position in readable([pictures / path for path in paths], notes)]
    inputs = ImageInputs([pictures / path for path in paths])
    labels: list[Label | None] = [None] * len(paths)
    if mask_paths:
        files = _paired(paths, mask_paths, masks, notes)
        labels = _read_masks(inputs, files, kind)
        _note_turned(inputs, files, notes)
    else:
        notes.append(Aside(f"Found no folder of masks for {pictures}, so its pictures are unlabelled."))
    return Reading(
        inputs, labels, [path.as_posix() for path in paths], options={"task": kind.name}, notes=notes
    )


def _folders(folder: Path) -> tuple[Path, Path | None]:
    """That of the pictures, and that of their masks if there is one."""
    pictures = next(iter(_named(folder, _PICTURE_FOLDERS)), folder)
    beside = [folder.name.lower() + ending for ending in _MASK_ENDINGS]
    if folder.name.lower() in _PICTURE_FOLDERS:
        beside += _MASK_FOLDERS
    places = _named(folder, _MASK_FOLDERS) + _named(folder.parent, beside)
    found = [place for place in places if _pictures_in(place, [])]  # Pascal VOC's Annotations hold only XML
    if len(found) > 1:
        raise DataError(
            f"Each of {listing(map(str, found))} could hold the masks of {pictures}. Keep one there."
        )
    return pictures, next(iter(found), None)


def _named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The subfolders with these names in any case, in the order of the names."""
    found = [path for path in sorted(folder.glob("*/")) if path.name.lower() in names]
    return sorted(found, key=lambda path: names.index(path.name.lower()))


def _pictures_in(folder: Path, notes: list[str]) -> list[Path]:
    return sorted(path for path in visible_files(folder, notes) if path.suffix.lower() in IMAGE_SUFFIXES)


def _stem(path: Path) -> str:
    """Of a.jpg, a.png, a_mask.png and a.jpg.png alike."""
    stem = path.with_name(path.stem.removesuffix(_MASK_MARK) or path.stem)
    if stem.suffix.lower() in IMAGE_SUFFIXES:
        stem = stem.with_suffix("")
    return stem.as_posix()


def _masks_among(paths: list[Path]) -> list[Path]:
    """Those that lie beside their pictures."""
    stems = {_stem(path) for path in paths if not path.stem.endswith(_MASK_MARK)}
    return [path for path in paths if path.stem.endswith(_MASK_MARK) and _stem(path) in stems]


def _refuse_masks_as_pictures(folder: Path, paths: list[Path]) -> None:
    """As in a folder of several splits that are not called train and test."""
    suspects = {path for path in paths if any(map(_is_for_masks, path.parent.parts))}
    names = {_stem(Path(path.name)) for path in paths if path not in suspects}
    for path in sorted(suspects):
        if _stem(Path(path.name)) in names:
            raise DataError(
                f"{folder / path} looks like a mask, but lies among the pictures. Name the folder of one split, "
                "which holds images and masks, and another as test= (--test)."
            )


def _is_for_masks(name: str) -> bool:
    return name.lower() in _MASK_FOLDERS or name.lower().endswith(_MASK_ENDINGS)


def _paired(paths: list[Path], mask_paths: list[Path], folder: Path, notes: list[str]) -> dict[int, Path]:
    """The mask's file, for each row that has one."""
    files = _by_stem(mask_paths, folder)
    stems = _by_stem(paths, folder)
    strays = sorted(str(path) for stem, path in files.items() if stem not in stems)
    if strays:
        notes.append(
            f"Left out {counted(len(strays), 'mask')} that no picture has the name of: {listing(strays, 5)}."
        )
    return {row: folder / files[stem] for row, stem in enumerate(stems) if stem in files}


def _by_stem(paths: list[Path], masks: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        other = found.setdefault(_stem(path), path)
        if other != path:
            raise DataError(
                f"{other} and {path} have one name, so the masks in {masks} cannot be told apart."
            )
    return found


def _read_masks(inputs: ImageInputs, files: dict[int, Path], kind: type[Task]) -> list[Label | None]:
    labels: list[Label | None] = [None] * len(inputs)
    first_uses: dict[bytes, tuple[int, Path]] = {}
    for row, path in files.items():
        try:
            mask = open_mask(path)
            _check_palette(mask, path, first_uses)
            labels[row] = kind.placed(mask, inputs.upright_size(row))
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    return labels


def _check_palette(mask: Image.Image, path: Path, first_uses: dict[bytes, tuple[int, Path]]) -> None:
    """Editors and optimisers renumber a palette, which swaps classes though the mask looks the same."""
    palette = colour_palette(mask)
    if not palette:
        return
    for index, (colour, pixels) in enumerate(zip(palette, mask.histogram(), strict=False)):
        if not pixels:
            continue
        first_index, first_path = first_uses.setdefault(colour, (index, path))
        if palette[first_index : first_index + 1] != [colour]:
            raise DataError(
                f"Its colour #{colour.hex()} has the value {index}, but in {first_path.name} it has {first_index}. "
                "Save all masks with one palette, or as grey PNGs of the classes' numbers."
            )


def _note_turned(inputs: ImageInputs, files: dict[int, Path], notes: list[str]) -> None:
    """Where the sizes cannot show whether a mask was painted on the turned picture."""
    doubtful = []
    for row, path in files.items():
        tag = orientation(inputs.sources[row])
        if tag == 1 or tag == orientation(path):
            continue
        height, width = inputs.upright_size(row)
        if tag not in ON_ITS_SIDE or height == width:
            doubtful.append(path.name)
    if doubtful:
        notes.append(
            f"An EXIF tag turns or mirrors the pictures of {listing(doubtful, 5)}. Took the masks to fit them as "
            "they are shown. If the painting tool ignored that tag, remove it from the pictures."
        )
