"""The trained models of one study, as the originals of another.

A seed's model depends only on the data and the settings, so taking it over changes no result.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from alloop.errors import MismatchError, SettingsError, warn
from alloop.files import PathLike
from alloop.loop.setup import MODEL_KEYS
from alloop.models import checkpoint
from alloop.references import describe, differences
from alloop.studies import job_files
from alloop.studies.directory import Record, StudyDirectory, is_study
from alloop.studies.job_files import MODEL_FILE
from alloop.studies.trained import ModelUnderTest, with_weights

_OF_THE_ORIGINAL = {"data", "task", "weights", *MODEL_KEYS} - {"warm_start"}


def find_originals(directory: PathLike, tested: ModelUnderTest, seeds: Iterable[int]) -> dict[int, Path]:
    """The model file of each seed that the study in `directory` has trained. Nothing there is changed."""
    root = Path(directory).expanduser()
    if tested.has_weights:
        raise SettingsError(
            "The original model is given with its weights, so originals would have no effect."
        )
    record = _record(root)
    changes = _changes(record, tested)
    if changes:
        raise MismatchError(
            f"The models in {root} were trained with other data or settings: {'; '.join(changes)}. "
            "Use the same ones, or leave out originals."
        )
    paths = {seed: root / f"seed-{seed}" / MODEL_FILE for seed in seeds}
    found = {seed: path for seed, path in paths.items() if checkpoint.intact(path) is not None}
    if not found:
        warn(
            f"{root} has no model for any of these seeds, so originals has no effect: they are trained here."
        )
    return found


def take_over(original: Path, folder: Path) -> None:
    """Copy a model into a job's folder, unless that has its own."""
    if checkpoint.intact(folder / MODEL_FILE) is None:
        job_files.write(folder / MODEL_FILE, original.read_bytes())


def _record(root: Path) -> Record:
    record = Record()
    if is_study(root):
        with closing(StudyDirectory(root, read_only=True)) as directory:
            record = directory.read()
    if record.kind not in ("prioritization", "retraining"):
        raise SettingsError(
            f"originals must be the directory of a prioritization or retraining study, and {root} holds neither."
        )
    return record


def _changes(record: Record, tested: ModelUnderTest) -> list[str]:
    stored = tested.setup.with_new_defaults(with_weights(record.settings))
    now = describe(tested.description())
    changes = differences(
        {name: value for name, value in stored.items() if name in _OF_THE_ORIGINAL},
        {name: value for name, value in now.items() if name in _OF_THE_ORIGINAL},
    )
    if record.revision("learner") != tested.setup.learner.revision:
        changes.append("another revision of alloop's learner")
    return changes
