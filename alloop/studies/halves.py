"""The two halves of a test set: one to select from, and one that stands for the future."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from alloop.errors import SettingsError
from alloop.seeds import stream


@dataclass(frozen=True)
class TestSet:
    part: slice  # of all test inputs
    origins: np.ndarray  # a number for each input, which its corrupted twin and its group share


def group_numbers(groups: Iterable[Any], count: int) -> np.ndarray:
    """From the user's value for each of `count` test inputs: numbers from 0, in order of appearance."""
    values = np.asarray(groups, dtype=object)
    if values.shape != (count,):
        raise SettingsError(
            f"groups must have one value for each of the {count:,} test inputs, not the shape {values.shape}."
        )
    numbers, names = pd.factorize(values)
    if (numbers < 0).any():
        raise SettingsError(f"groups has no value for test input {np.argmin(numbers)}.")
    if len(names) < 2:
        raise SettingsError("groups must have two values or more, so that each half gets a group.")
    return np.asarray(numbers)


def halves(test_set: TestSet, seed: int) -> dict[str, np.ndarray]:
    """Positions in the test set. Inputs of one origin share a half, or the future would be seen."""
    count = test_set.origins.max() + 1
    observed_origins = stream(seed, "halves").permutation(count)[: count // 2]
    is_observed = np.isin(test_set.origins, observed_origins)
    return {"future": np.flatnonzero(~is_observed), "observed": np.flatnonzero(is_observed)}
