"""How far a share that was measured on a few items may be from the truth."""

import math
from collections.abc import Sequence

import numpy as np


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of Wilson (1927). Unlike the usual one, it holds at small counts and at 100%."""
    from scipy import stats

    interval = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def f1_interval(f1: float, items: int) -> tuple[float, float]:
    """A 95% interval for a micro-F1, to which so many items have contributed."""
    if not items:
        return 0.0, 1.0
    # F1 is 2J / (1 + J) for Jaccard's index J, which is a share. The parts of an item's label are not
    # independent, so each item counts as one trial. That errs on the wide side.
    jaccard = f1 / (2 - f1)
    low = wilson(math.floor(jaccard * items), items)[0]
    high = wilson(min(items, math.ceil(jaccard * items)), items)[1]
    return 2 * low / (1 + low), 2 * high / (1 + high)


def jackknife(share: float, without_each: Sequence[float]) -> tuple[float, float]:
    """A 95% interval around any share, from its values as each item is left out in turn."""
    from scipy import stats

    items = len(without_each)
    if items < 2:
        return 0.0, 1.0
    error = math.sqrt((items - 1) * np.var(without_each))
    reach = float(stats.t.ppf(0.975, items - 1)) * error
    return max(0.0, share - reach), min(1.0, share + reach)
