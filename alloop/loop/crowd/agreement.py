"""Krippendorff's alpha, with an interval from a bootstrap over items.

Each label becomes a point, so that its distance from another is their squared distance: the same for any
two classes, the number of classes in which two sets differ, or the squared difference of two numbers.
"""

from typing import Any

import numpy as np

from alloop.loop.crowd.votes import Estimate, Votes, as_numbers, numbered, spreads
from alloop.seeds import stream
from alloop.tasks.base import Label, Task, Trait

_MOST_DRAWS = 1000
_FEWEST_DRAWS = 200
_WEIGHTS = 2_000_000  # that are drawn in all, between those limits


def alpha(task: Task, votes: Votes) -> Estimate | None:
    """Of items with two votes or more. None where all votes are one label, so that chance would agree too."""
    from scipy import sparse

    frequencies = np.bincount(numbered(votes.labels)) / len(votes.labels)
    if len(frequencies) < 2:
        return None
    points = _points(task, votes.labels)
    sizes = np.bincount(votes.item)
    members = sparse.csr_array((np.ones(len(votes.item)), (votes.item, np.arange(len(votes.item)))))
    totals = members @ points
    squares = votes.by_item((points * points).sum(1))
    within = np.maximum(0, squares - (totals * totals).sum(1) / sizes) * sizes / (sizes - 1)

    def observed_and_expected(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two sums of disagreement, for each column of weights (items, draws)."""
        count = sizes @ weights
        scatter = squares @ weights - ((totals.T @ weights) ** 2).sum(0) / count
        return within @ weights, scatter * count / (count - 1)

    [observed], [expected] = observed_and_expected(np.ones((len(sizes), 1)))
    if not expected > 0:
        return None
    value = float(1 - observed / expected)
    typical_distance = 2 * expected / sizes.sum() / (1 - frequencies @ frequencies)

    # Rubin's Bayesian bootstrap. Each end allows for one more item that goes its way, as Clopper and Pearson's
    # does, or a team that has not disagreed yet would be given an interval from 1 to 1.
    draws = int(np.clip(_WEIGHTS // len(sizes), _FEWEST_DRAWS, _MOST_DRAWS))
    rng = stream("agreement")
    observed, expected = observed_and_expected(rng.standard_exponential((len(sizes), draws)))
    unseen = typical_distance * rng.standard_exponential(draws)
    low = np.quantile(1 - (observed + unseen) / (expected + unseen), 0.025)
    high = np.quantile(1 - observed / (expected + 2 * unseen), 0.975)
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def _points(task: Task, labels: list[Label]) -> Any:
    """A sparse array with a row for each label."""
    from scipy import sparse

    if Trait.NUMBERS in task.traits:
        values = as_numbers(labels)
        return sparse.csr_array((values - values.mean(0)) / spreads(values))
    parts = [[label] for label in labels]
    if Trait.CLASS_SET in task.traits:
        parts = labels
    rows = np.repeat(np.arange(len(parts)), [len(names) for names in parts])
    columns = numbered(name for names in parts for name in names)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(parts), columns.max() + 1))
