"""Packs what a worker needs, so that it reads nothing from the coordinator's disk.

Pickles pass only between the processes of one running study. None is stored.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from alloop import files
from alloop.data.images import ImageInputs
from alloop.errors import AlloopError, cause

Files = dict[str, bytes]


class _Local(cloudpickle.Pickler):
    """For processes on this machine, which map a large file themselves rather than get a copy each."""

    def reducer_override(self, value: Any) -> Any:
        # A slice has the offset of the map that it was cut from, so only a whole map can be reopened.
        if isinstance(value, np.memmap) and value.mode == "r" and not isinstance(value.base, np.ndarray):
            order = "F" if np.isfortran(value) else "C"
            if value.filename and Path(value.filename).exists():
                return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)
        return super().reducer_override(value)


class _Remote(cloudpickle.Pickler):
    """Files go by their content."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._read = cache(Path.read_bytes)  # the same object again is pickled as a reference

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ImageInputs):
            sources = [self._read(one) if isinstance(one, Path) else one for one in value.sources]
            return ImageInputs, (sources, value.shape), {"digests": value.digests}
        if (tables := sys.modules.get("datasets.table")) and isinstance(value, tables.Table):
            return tables.InMemoryTable, (value.table,)
        return super().reducer_override(value)


def _own_modules() -> list[ModuleType]:
    """The user's, beside their script or in the working directory. A worker cannot import them."""
    homes = [Path.cwd(), Path(sys.path[0]).resolve()]
    installed = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    found = []
    for name, module in list(sys.modules.items()):
        about = getattr(module, "__dict__", {})
        file = about.get("__file__") or next(iter(about.get("__path__", ())), None)  # a folder has no file
        if isinstance(file, str) and Path(file).suffix in (".py", "") and name == about.get("__name__"):
            path, top = Path(file), name.partition(".")[0]
            beside = any(path.is_relative_to(home / top) or path == home / f"{top}.py" for home in homes)
            if beside and top != "alloop" and not any(map(path.is_relative_to, installed)):
                found.append(module)
    return found


@contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    added = [one for one in modules if one.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def pack_work(work: Any, local: bool) -> bytes:
    buffer = io.BytesIO()
    try:
        with _by_value([] if local else _own_modules()):
            (_Local if local else _Remote)(buffer).dump(work)
    except Exception as error:
        raise AlloopError(
            f"The data, model or strategies cannot be sent to workers ({cause(error)})."
        ) from error
    return buffer.getvalue()


def pack_files(root: Path, *folders: str) -> Files:
    paths = [path for folder in folders for path in (root / folder).rglob("[!.]*") if path.is_file()]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def unpack_files(state: Files, root: Path, folder: str) -> None:
    """Write the files, and remove whatever else `folder` holds."""
    for name in pack_files(root, folder).keys() - state.keys():
        (root / name).unlink()
    # JSON files say that a job is done, so they come last.
    for name in sorted(state, key=lambda name: name.endswith(".json")):
        files.write(root / name, state[name])
