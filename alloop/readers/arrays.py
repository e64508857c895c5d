"""Readers for array files: IDX, .npy and .npz."""

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.convert import as_inputs
from alloop.data.inputs import ArrayInputs, Inputs
from alloop.data.leaks import note_label_in_array
from alloop.data.notes import Aside
from alloop.errors import DataError, cause, listing

Split = tuple[Inputs, Any]  # inputs, and labels or None
NUMPY_SUFFIXES = (".npy", ".npz")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# The names that arrays of inputs go by, each with the name of its labels.
_POOL_ARRAYS = {"x_train": "y_train", "x": "y", "train_images": "train_labels", "images": "labels"}
_TEST_ARRAYS = {"x_test": "y_test", "test_images": "test_labels"}


def read_idx(path: Path) -> np.ndarray:
    """The array in an IDX file, packed or not."""
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path} ({cause(error)}).") from error
    # The header is two zero bytes, the type, the number of axes, and four bytes for each axis.
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES or not 0 < content[3] < 6:
        raise DataError(f"{path} is not an IDX file.")
    dtype = np.dtype(_IDX_TYPES[content[2]])
    header_size = 4 + 4 * content[3]
    shape = [int.from_bytes(content[start : start + 4]) for start in range(4, header_size, 4)]
    if 0 in shape or len(content) != header_size + math.prod(shape) * dtype.itemsize:
        raise DataError(f"{path} is damaged: its size does not fit its shape {tuple(shape)}.")
    return np.frombuffer(content, dtype, offset=header_size).reshape(shape).astype(dtype.newbyteorder("="))


def read_idx_folder(folder: Path) -> tuple[Split, Split | None] | None:
    """The training and test splits under MNIST's or EMNIST's names, if the folder has such files."""
    train = _idx_images(folder, "train")
    if train is None:
        return None
    test = _idx_images(folder, "t10k", "test")
    if test is None:
        return read_idx_split(train), None
    return read_idx_split(train), read_idx_split(test)


def _idx_images(folder: Path, *split_names: str) -> Path | None:
    found = sorted(path for name in split_names for path in folder.glob(f"*{name}-images?idx*"))
    found = [path for path in found if path.is_file() and not path.name.startswith(".")]
    if not found:
        return None
    names = [path.name for path in found]
    if len({name.removesuffix(".gz") for name in names}) > 1:
        raise DataError(f"{folder} holds several IDX sets ({listing(names)}). Name one.")
    return found[0]


def read_idx_split(images: Path) -> Split:
    """A file of images, with the file of labels beside it."""
    inputs = _stored_inputs(read_idx(images), images)
    name = images.name.replace("images", "labels").replace("idx3", "idx1")
    for candidate in (name, name + ".gz", name.removesuffix(".gz")):
        labels = images.with_name(candidate)
        if labels != images and labels.exists():
            return inputs, read_idx(labels)
    return inputs, None


def _are_pictures(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.ndim in (3, 4) and array.size > 0


def _stored_inputs(array: np.ndarray, path: Path) -> Inputs:
    """Bytes that form pictures become (n, channels, height, width) in [0, 1]; the rest stay as stored."""
    if not _are_pictures(array):
        return as_inputs(array, str(path))
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[1] > 4 >= array.shape[3]:  # channels last
        array = np.ascontiguousarray(array.transpose(0, 3, 1, 2))
    return ArrayInputs(array, pixels=True)


def read_numpy(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file by name; an .npy file is memory-mapped and named "x"."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"x": loaded}
        with loaded:
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except Exception as error:  # zipfile, zlib and numpy's header parser each have their own
        raise DataError(f"Cannot read {path} as NumPy arrays without pickles ({cause(error)}).") from error


def read_numpy_splits(path: Path, notes: list[str]) -> tuple[Split, Split | None]:
    """The pool and the test set, found by the names of the arrays. Any others are noted."""
    stored = read_numpy(path)
    spellings = {name.lower(): name for name in stored}

    def find_split(names: dict[str, str]) -> Split | None:
        for inputs_name, labels_name in names.items():
            if inputs_name in spellings:
                array = stored.pop(spellings[inputs_name])
                labels = None
                if labels_name in spellings:
                    labels = stored.pop(spellings[labels_name])
                if names is _POOL_ARRAYS:
                    _note_pool(array, labels, path, notes)
                return _stored_inputs(array, path), labels
        return None

    pool = find_split(_POOL_ARRAYS)
    remedy = "Name the arrays x and y, or x_train, y_train, x_test and y_test."
    if pool is None:
        raise DataError(f"{path} holds {listing(stored)}. {remedy}")
    test = find_split(_TEST_ARRAYS)
    if stored:
        notes.append(f"Left out {listing(stored, 10)} of {path.name}. {remedy}")
    return pool, test


def _note_pool(array: np.ndarray, labels: np.ndarray | None, path: Path, notes: list[str]) -> None:
    if _are_pictures(array):
        notes.append(
            Aside(f"Took the bytes in {path.name} for pictures, scaled to [0, 1]. Floats stay as they are.")
        )
    if labels is None:
        notes.append(Aside(f"Found no labels in {path.name}. Any go into an .npz file, as y beside x."))
    elif labels.shape == array.shape[:1] and labels.ndim:
        note_label_in_array(array, labels.tolist(), notes)
