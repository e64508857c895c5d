"""A study's directory: a record of its settings and of what was asked, and a folder for each job."""

import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields
from itertools import product
from pathlib import Path
from typing import Any

from alloop import files
from alloop.errors import MismatchError
from alloop.locks import DirectoryLock
from alloop.store.run import RUN_FILE
from alloop.store.study import STUDY_FILE, open_study_record
from alloop.studies import job_files
from alloop.studies.job_files import MODEL_FILE, RESULT_FILE, read_result

# The folders of the three kinds of study; {} stands for a strategy.
_RUNS = "runs/{}/seed-*"
_SHARED = ("seed-*", "first-rounds/seed-*")
_ANY_MODEL = ("", "models/*")  # a comparison has those folders for each of its models
_FIRST_REVISION = 1  # of everything in a study that records none
_SEED_FOLDER = re.compile(r"seed--?\d+")


@dataclass
class Record:
    """What study.sqlite holds. In a new directory it is empty."""

    kind: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # a description; these must stay
    strategies: dict[str, Any] = field(default_factory=dict)  # by label, all that were ever asked for
    request: dict[str, Any] = field(default_factory=dict)  # the last call's strategies, seeds and sizes
    failures: dict[str, str] = field(default_factory=dict)  # by job
    revisions: dict[str, int] = field(default_factory=dict)  # of the learner and the strategies
    unfitted_model: bytes | None = None
    source: str = ""  # the data's file or name, for reports only
    strategy_values: dict[str, Any] = field(default_factory=dict)  # by label: what a user's code holds
    first_format: int | None = None  # that it began in, if it has been migrated
    models: dict[str, Any] = field(default_factory=dict)  # by name: its folder, settings and unfitted model
    model_options: dict[str, Any] = field(default_factory=dict)  # settings that were given to all of those
    renamed: dict[str, str] = field(default_factory=dict)  # for a label, the earlier one whose runs it uses

    def revision(self, name: str) -> int:
        return self.revisions.get(name, _FIRST_REVISION)


class StudyDirectory:
    """With `read_only`, nothing is written, and an older format is left as it is."""

    def __init__(self, root: Path, read_only: bool = False) -> None:
        self.root = root
        self._database = open_study_record(root, self._job_files, read_only)

    def close(self) -> None:
        self._database.close()

    def read(self) -> Record:
        stored = {entry.name: self._database.get(entry.name) for entry in fields(Record)}
        return Record(**{name: value for name, value in stored.items() if value is not None})

    def write(self, record: Record) -> None:
        self._database.require_writable()
        with self._database.transaction():
            for name, value in vars(record).items():
                self._database.put(name, value)

    def mendable(self, record: Record) -> set[str]:
        """The strategies that failed and have no result, so that changing them falsifies nothing."""
        if not record.failures:
            return set()
        return {label for label in record.strategies if not self.has_result(record.renamed.get(label, label))}

    def mendable_models(self, record: Record) -> set[str]:
        """The same for a comparison's named models."""
        if not record.failures:
            return set()
        return {name for name, entry in record.models.items() if not self.model_has_result(entry["folder"])}

    def model_has_result(self, model_folder: str) -> bool:
        runs = self._folders(_RUNS.format("*"), within=[model_folder])
        return any(read_result(folder / RESULT_FILE) is not None for folder in runs)

    def remove_model(self, model_folder: str) -> None:
        for folder in self._folders(_RUNS.format("*"), within=[model_folder]):
            job_files.remove_all(folder)
        self.remove_shared_models(within=[model_folder])

    def remove_runs(self, label: str) -> None:
        for folder in self._folders(_RUNS.format(slug(label))):
            job_files.remove_all(folder)

    def remove_shared_models(self, within: Sequence[str] = _ANY_MODEL) -> None:
        for folder in self._folders(*_SHARED, within=within):
            if folder / MODEL_FILE in job_files.own(folder):
                job_files.remove(folder / MODEL_FILE)

    def has_result(self, label: str) -> bool:
        name = slug(label)
        paths = [folder / RESULT_FILE for folder in self._folders(_RUNS.format(name))]
        for folder in self._folders(*_SHARED):
            paths += [folder / f"{name}.json", *folder.glob(f"*[0-9]-{name}.json")]
        return any(read_result(path) is not None for path in paths)

    def _job_files(self) -> Iterator[Path]:
        for folder in self._folders(*_SHARED, _RUNS.format("*")):
            yield from job_files.own(folder)

    def _folders(self, *patterns: str, within: Sequence[str] = _ANY_MODEL) -> Iterator[Path]:
        """Not a copy that the user made of one, such as seed-0-backup."""
        for parent, pattern in product(within, patterns):
            found = self.root.glob(Path(parent, pattern).as_posix())
            yield from (path for path in found if _SEED_FOLDER.fullmatch(path.name))


def is_study(directory: Path) -> bool:
    return (directory / STUDY_FILE).is_file()


@contextmanager
def locked(directory: files.PathLike | None) -> Iterator[StudyDirectory]:
    """A study's directory, kept from other writers. With None it is a temporary one."""
    with ExitStack() as stack:
        if directory is None:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
        root = Path(directory).expanduser()
        files.make_directory(root)
        if (root / RUN_FILE).exists():
            raise MismatchError(f"{root} holds a single run, not a study. Use a new directory.")
        stack.enter_context(DirectoryLock(root).held())
        yield stack.enter_context(closing(StudyDirectory(root)))


def slug(label: str) -> str:
    """A file name for a strategy's label or a model's name, distinct even where letter case is ignored."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", label).strip("-")[:60]
    if safe == label:
        return label
    return f"{safe}-{zlib.crc32(label.encode()):08x}"
