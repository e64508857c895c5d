"""The files in a job's folder that are alloop's own. No other is read, sent to a worker, replaced or removed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from alloop import files
from alloop.errors import StoreError
from alloop.locks import LOCK_FILES
from alloop.loop.checkpoints import write_model
from alloop.models import checkpoint
from alloop.store import database, ownership, traces
from alloop.store.run import RUN_FILE
from alloop.validation import plain

MODEL_FILE = "model.safetensors"
RESULT_FILE = "result.json"  # of a comparison's run


def own(folder: Path) -> Iterator[Path]:
    """In the order in which they are made, so that a copy which stops halfway is a job that stopped halfway."""
    store = folder / RUN_FILE
    yield from filter(Path.is_file, (store, database.journal(store), *folder.glob("run.format-[0-9].sqlite")))
    yield from checkpoint.of_rounds(folder)
    if checkpoint.is_own(folder / MODEL_FILE):
        yield folder / MODEL_FILE
    yield from (path for path in sorted(folder.glob("*.json")) if _is_own_result(path))


def write(path: Path, content: bytes) -> None:
    """Any of a job's files. One in its place that is not alloop's is kept beside it."""
    if path.suffix == ".safetensors":
        write_model(path, content)
        return
    with ownership.keeping(path, path.suffix != ".json" or _is_own_result(path)):
        files.write(path, content)


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(
            f"Cannot remove {path}: {error.strerror}. Close it if another program has it open."
        ) from error


def remove_all(folder: Path) -> None:
    """The folder goes too, unless it holds something of the user's."""
    mark = traces.mark(folder / RUN_FILE)
    # The store goes last, or a kill would leave what looks like a run that has lost it.
    for path in [*(folder / name for name in LOCK_FILES), mark, *reversed(list(own(folder)))]:
        remove(path)
    for emptied in (mark.parent, folder / checkpoint.ROUNDS_FOLDER, folder):
        with suppress(OSError):
            emptied.rmdir()


def write_result(path: Path, result: Mapping[str, Any] | Sequence[Any]) -> None:
    write(path, json.dumps(result, default=plain).encode())


def read_result(path: Path) -> Any:
    """None where it is missing, damaged or not a result, so that the job is simply done again."""
    try:
        result = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    match result:
        case {"budget": int(), "rows": [{"labels": _}, *_]}:
            return result
        case [{"test_set": _, "inputs": _, "fault_ranks": _}, *_]:
            return result
        case [{"half": _, "original": _, "retrained": _}, *_]:
            return result
        case {"seed": int(), "suspects": {"nominal": _}}:
            return result
    return None


def _is_own_result(path: Path) -> bool:
    return ownership.KEPT not in path.name and read_result(path) is not None
