"""How much work a promise will take, and the size of audit that makes it least. The bound rests on none of this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, log_expit, logit

from alloop.errors import counted
from alloop.loop.finishing.bound import tolerated_mistakes
from alloop.seeds import stream

# The logit of a mistake is a straight line in that of the model's doubt. Before any evidence, its height at
# _USUAL_DOUBT and its slope are these, give or take. Chosen on HWU64, ATIS, digits and three tables.
_USUAL_DOUBT = -1.0
_LINE = np.array([-1.1, 0.9])
_LINE_SPREAD = np.array([1.5, 0.25])
_DOUBT_RANGE = (-9.0, 5.0)
_SCENARIOS = 60
_SURE = 0.6  # the chance with which a doubtful row will have to be labelled
_SIZES_TRIED = 90
_MOST_STEPS = 2000  # at which the expected mistakes are added up


@dataclass(frozen=True)
class Forecast:
    """The labels that people have yet to give.

    Attributes:
        labels: About how many, the audit included.
        low: The lower end of the likely range, if the model stays as it is and errs as its labels so far suggest.
        high: The upper end of that range.
        audit: How many of them are for the audit.
    """

    labels: int
    low: int
    high: int
    audit: int

    def __str__(self) -> str:
        if not self.high:
            return "No more labels are needed."
        needed = counted(self.labels, "more label is needed", "more labels are needed")
        if self.low == self.high and not self.audit:
            return f"{needed}."
        text = f"About {needed}"
        if self.low < self.high:
            text += f" (likely {self.low:,} to {self.high:,})"
        if self.audit:
            return f"{text}, {self.audit:,} of them for the audit. Until that is done, this can be far out."
        return f"{text}."


class Evidence(NamedTuple):
    """Predictions that were made without sight of the label: their confidence, and which were wrong."""

    confidences: np.ndarray
    is_wrong: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Plan:
    forecast: Forecast
    tolerated: int
    doubtful: int  # the rows at the end of the ranking that people will probably have to label


def plan(confidences: np.ndarray, lines: np.ndarray, allowed: int, risk: float) -> Plan:
    """For the unlabelled rows, whose `confidences` fall. `allowed` wrong labels may remain."""
    population = len(confidences)
    if population <= allowed:
        return Plan(Forecast(0, 0, 0, 0), 0, 0)
    steps = np.unique(np.linspace(0, population, _MOST_STEPS).astype(int))
    middles = (steps[:-1] + steps[1:]) // 2
    chances = chances_of_mistake(confidences[middles], lines)
    mistakes = np.pad((chances * np.diff(steps)).cumsum(1), [(0, 0), (1, 0)])

    best: tuple[float, Plan] | None = None
    for size in np.unique(np.geomspace(1, population, _SIZES_TRIED).round().astype(int)).tolist():
        if best is not None and size >= best[0]:
            break
        tolerated = tolerated_mistakes(population, size, allowed, risk)
        if tolerated is None:
            continue
        # Mistakes that pass before the audit meets one too many, in each scenario.
        passing = stream("forecast").gamma(tolerated + 1, population / size, _SCENARIOS)
        accepted = np.array(
            [np.interp(count, curve, steps) for count, curve in zip(passing, mistakes, strict=True)]
        )
        work = size + (population - accepted) * (1 - size / population)
        if best is None or work.mean() < best[0]:
            low, typical, high = np.quantile(work, [0.1, 0.5, 0.9]).round().astype(int).tolist()
            doubtful = population - round(np.quantile(accepted, _SURE))
            best = (work.mean(), Plan(Forecast(typical, low, high, size), tolerated, doubtful))
    assert best is not None  # an audit of every row always serves
    return best[1]


def chances_of_mistake(confidences: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(scenarios, n), by what `plausible_lines` gave."""
    return expit(lines @ _terms(confidences).T)


def _terms(confidences: np.ndarray) -> np.ndarray:
    doubts = logit(1 - confidences.astype(float).clip(0, 1)).clip(*_DOUBT_RANGE)
    return np.column_stack([np.ones(len(doubts)), doubts - _USUAL_DOUBT])


def plausible_lines(evidence: Sequence[Evidence]) -> np.ndarray:
    """(scenarios, 2), drawn from Laplace's approximation to the posterior."""
    confidences, is_wrong, weights = map(np.concatenate, zip(*evidence, strict=True))
    terms = _terms(confidences)
    signs = np.where(is_wrong, 1, -1)

    def loss(line: np.ndarray) -> float:
        penalty = np.square((line - _LINE) / _LINE_SPREAD).sum() / 2
        log_likelihood = weights @ log_expit(signs * (terms @ line))
        return penalty - log_likelihood

    line = optimize.minimize(loss, _LINE).x
    chances = expit(terms @ line)
    precision = (terms.T * weights * chances * (1 - chances)) @ terms + np.diag(_LINE_SPREAD**-2)
    return stream("lines").multivariate_normal(line, np.linalg.inv(precision), _SCENARIOS)
