"""Lets an export take the place of a file only where no answer, and nothing else of the user's, is lost."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from alloop.errors import AlloopError, DataError
from alloop.labeling.exchange.answer_files import (
    RESERVED_COLUMNS,
    SUGGESTION,
    AnswerFile,
    has_comments,
    read_answers,
)
from alloop.labeling.exchange.importing import holds_nothing_new
from alloop.labeling.origin import own_files
from alloop.readers.sheets import refuse_overwriting
from alloop.reports.label_files import LABELS_FILE, OPTIONAL_COLUMNS
from alloop.store import ownership
from alloop.store.run import Store


def replacing(
    directory: Path, store: Store, path: Path, overwrite: bool, columns: Iterable[str] = ()
) -> AbstractContextManager[None]:
    """Refuses to lose answers. A file that holds more than the new `columns`, or all labels, is kept as a copy."""
    refuse_overwriting(path, *own_files(directory))
    if path == directory / LABELS_FILE:  # alloop's own, which `report` writes too
        return ownership.replacing(path, importing=directory)
    if overwrite or not path.exists():
        return nullcontext()
    found = _imported(store, path)
    usual = {*columns, *RESERVED_COLUMNS, *OPTIONAL_COLUMNS, SUGGESTION, "file"}
    has_additions = found.has_other_sheets or has_comments(path) or not usual.issuperset(found.columns)
    return ownership.keeping(path, is_replaceable=not has_additions)


def _imported(store: Store, path: Path) -> AnswerFile:
    task = store.task()
    with suppress(AlloopError):
        found = read_answers(path, task)
        if holds_nothing_new(store, found):
            return found
    raise DataError(
        f"{path} holds answers that are not imported, or other data. Import it and mend the rows that "
        "the import names, or pass --overwrite."
    )
