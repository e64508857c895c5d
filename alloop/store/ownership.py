"""Which outputs are alloop's own. Any other file that stands in an output's way is kept beside it.

The record of an output is its hash, in a hidden folder beside it. A lost record costs only a needless copy.
"""

import hashlib
import itertools
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from alloop import files
from alloop.errors import StoreError, warn

RECORDS = ".alloop"
KEPT = ".kept-"  # in the name of a copy
_SUFFIX = ".sha256"


def is_own(path: Path) -> bool:
    """Whether alloop wrote this output, and nobody has changed it since."""
    try:
        return _record(path).read_bytes() == _digest(path)
    except OSError:
        return False


def outputs(folder: Path) -> list[Path]:
    """The files that alloop wrote in a folder and that are still there, changed or not."""
    recorded = sorted(folder / record.stem for record in (folder / RECORDS).glob(f"*{_SUFFIX}"))
    return [path for path in recorded if path.is_file()]


@contextmanager
def replacing(path: Path, importing: Path | None = None) -> Iterator[None]:
    """Put this around the atomic writing of a file whose name alloop chose."""
    with keeping(path, is_own(path), importing):
        yield
        with suppress(OSError):
            _record(path).parent.mkdir(exist_ok=True)
            _record(path).write_bytes(_digest(path))


def write(path: Path, content: bytes | str) -> None:
    """Write a file whose name alloop chose, whole or not at all."""
    with replacing(path):
        files.write(path, content)


@contextmanager
def keeping(path: Path, is_replaceable: bool, importing: Path | None = None) -> Iterator[None]:
    """Unless the file is replaceable, keep a copy of it if it changes meanwhile, and say so.

    `importing` is the run that can read corrections from such a file.
    """
    if is_replaceable or not path.is_file():
        yield
        return
    copy = _copy_beside(path)
    try:
        yield
    finally:
        if path.is_file() and _digest(path) == _digest(copy):
            with suppress(OSError):
                copy.unlink()
        else:
            said = f"{path} was edited, or is not recorded as alloop's own. What it held is kept as {copy}."
            if importing is not None:
                command = shlex.join(["alloop", "import", str(importing), str(copy)])
                said += f" To store any corrections in it: {command}"
            warn(said)


def _copy_beside(path: Path) -> Path:
    try:
        with path.open("rb") as original:
            copy = _free_name(path)
            with files.writing(copy) as file:
                shutil.copyfileobj(original, file)
    except OSError as error:
        raise StoreError(
            f"Cannot keep a copy of {path} ({error.strerror}), so it is left as it is. Close it if another "
            "program has it open, or move it, and run again."
        ) from error
    with suppress(OSError):
        shutil.copystat(path, copy)
    return copy


def _free_name(path: Path) -> Path:
    """It tells when the file was last changed."""
    changed = time.strftime("%Y%m%d-%H%M%S", time.localtime(path.stat().st_mtime))
    stem = f"{path.stem}{KEPT}{changed}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in map(path.with_stem, stems) if not name.exists())


def _record(path: Path) -> Path:
    return path.parent / RECORDS / f"{path.name}{_SUFFIX}"


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
