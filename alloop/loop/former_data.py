"""Finds the reading of a source that a run or study began with, where today's guesses give another."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs
from alloop.errors import AlloopError, warn

T = TypeVar("T")


def best_reading(
    readings: Sequence[Callable[[], T]], count_misfits: Callable[[T], int], directory: object
) -> T:
    """The first of those that fit the directory's record best. None is read after one that fits wholly.

    Args:
        readings: Today's, then former ones.
        count_misfits: Raises an AlloopError for a reading that is out of the question.
        directory: For the warning that today's reading was passed over.

    Raises:
        AlloopError: That of today's reading, if none is possible.
    """
    errors = []
    found: dict[int, T] = {}
    misfits: dict[int, int] = {}
    for position, read in enumerate(readings):
        try:
            found[position] = read()
            misfits[position] = count_misfits(found[position])
        except AlloopError as error:
            errors.append(error)
        if misfits.get(position) == 0:
            break
    if not misfits:
        raise errors[0]
    best = min(misfits, key=misfits.__getitem__)
    if best:
        warn(
            f"The data is read as it was when {directory} began. A new run would read it otherwise: "
            "`alloop inspect` shows how."
        )
    return found[best]


def match_hashes(inputs: Inputs, fingerprint: Callable[[], str], stored: str | None) -> bool:
    """Whether inputs have a stored fingerprint. They go back to the hashes of 0.1.0 if that takes those."""
    if fingerprint() == stored:
        return True
    present = inputs.digests
    inputs.digests = inputs.former_digests()
    if fingerprint() == stored:
        return True
    inputs.digests = present
    return False


def match_test_set(dataset: Dataset, stored: str | None) -> bool:
    """The same for the data's test set, or its lack of one."""
    if dataset.test is None:
        return stored is None
    return match_hashes(dataset.test.inputs, dataset.test.fingerprint, stored)
