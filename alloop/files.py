"""Writing files so that a kill leaves the old one or the new one."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from alloop.errors import StoreError

PathLike = str | os.PathLike[str]


def make_directory(path: Path) -> None:
    """With its parents. Raises StoreError."""
    try:
        if path.is_dir():
            return
        new = [folder for folder in (path, *path.parents) if not folder.exists()]
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot use {path} as a directory: {error.strerror}.") from error
    for folder in new:
        _sync_directory(folder.parent)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk. Raises StoreError."""
    make_directory(path.parent)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(path, partial)  # a private file stays private
            yield file
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    except OSError as error:
        remedy = "fix this"
        if isinstance(error, PermissionError):
            remedy = "close it if another program has it open, or allow writing there,"
        raise StoreError(
            f"Cannot write {path}: {error.strerror or error}. Stored labels are safe; {remedy} and run again."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
    _sync_directory(path.parent)


def write(path: Path, content: bytes | str) -> None:
    """Write a file whole or not at all; text as UTF-8."""
    if isinstance(content, str):
        content = content.encode()
    with writing(path) as file:
        file.write(content)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _sync_directory(path: Path) -> None:
    """A new name outlives a power cut only once its directory is synced. Windows and some disks cannot."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
