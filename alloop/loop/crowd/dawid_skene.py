"""Which option is true, from votes and a model's opinion: Dawid and Skene (1979), made to do with few votes.

A label is one choice among all classes, or a yes or no for each. An annotator has a matrix of confusions,
which is drawn towards the team's, and that towards a single rate of error. As in CROWDLAB (Goh et al.
2022), the model counts as far as the votes bear it out.
"""

from typing import NamedTuple

import numpy as np

from alloop.loop.crowd.votes import Votes, sums

_ITERATIONS = 10
# How many votes' worth each estimate is drawn towards the coarser one.
_TEAM_PRIOR = 20.0
_SKILL_PRIOR = 10.0
_CONFUSION_PRIOR = 30.0
_DOUBT = 0.02  # the share of a belief that is given to chance, since some models answer 0 and 1
_WEIGHT_PRIOR = 1.0  # the precision of a normal prior about 0
_LARGEST_WEIGHT = 20.0  # the outputs of some models are nearly flat


class Belief(NamedTuple):
    """A model's, about items that it was not trained on."""

    items: np.ndarray  # (m,) their positions
    probabilities: np.ndarray  # (m, choices, options)
    weights: np.ndarray  # (m,) how many items each stands for


def posterior(
    votes: Votes, chosen: np.ndarray, ruled: np.ndarray, options: int, belief: Belief | None = None
) -> np.ndarray:
    """The probability (items, choices, options) that each option is the true one.

    `chosen` (votes, choices) are the votes' options, and `ruled` (rulings, choices) those of the rulings.
    """
    from scipy.special import softmax

    known = _one_hot(ruled, options)
    cast = _one_hot(chosen, options)
    truth = votes.by_item(cast)
    truth /= truth.sum(-1, keepdims=True)
    truth[votes.is_ruled] = known
    confusions = _Confusions(votes, chosen, options)
    for _ in range(_ITERATIONS):
        prior = (truth.sum(0) + 1) / (len(truth) + options)
        scores = np.log(prior) + votes.by_item(np.log(confusions.likelihoods(truth)))
        if belief is not None:
            evidence = np.log((1 - _DOUBT) * belief.probabilities / prior + _DOUBT)
            weight = _model_weight(evidence, prior, truth[belief.items], belief.weights)
            scores[belief.items] += weight * evidence
        truth = softmax(scores, -1)
        truth[votes.is_ruled] = known
    return truth


def _one_hot(chosen: np.ndarray, options: int) -> np.ndarray:
    return (chosen[..., None] == np.arange(options)).astype(np.float32)


class _Confusions:
    """Each vote is judged by other items than its own, or a rare confusion would prove itself."""

    def __init__(self, votes: Votes, chosen: np.ndarray, options: int) -> None:
        choices = chosen.shape[1]
        self._options = options
        self._count = len(votes.item)
        # From here on there is an entry for each choice of each vote.
        self._chosen = chosen.ravel()
        self._entries = np.arange(chosen.size)
        self._unit = (votes.item[:, None] * choices + np.arange(choices)).ravel()
        self._voter = votes.voter.repeat(choices)
        self._habit, _ = _numbered(self._voter * options + self._chosen)
        self._fellows = np.bincount(self._unit)[self._unit, None].astype(np.float32)
        alike, sizes = _numbered(self._unit * options + self._chosen)
        self._alike = sizes[alike, None].astype(np.float32)
        self._counts = (self._fellows[:, 0] > 1).astype(np.float32)  # a lone vote would confirm itself

    def likelihoods(self, truth: np.ndarray) -> np.ndarray:
        """The probability (votes, choices, options) of each vote, were each option true."""
        own = truth.reshape(-1, self._options)[self._unit] * self._counts[:, None]
        right = own[self._entries, self._chosen]
        accuracy = float((right.sum() + 2) / (self._counts.sum() + 3))
        team = self._of_team(own, accuracy)
        expected = self._with_skill(team, own, right, accuracy)
        same = _others(self._habit, own)
        total = _others(self._voter, own)
        likelihoods = (same + _CONFUSION_PRIOR * expected) / (total + _CONFUSION_PRIOR)
        return likelihoods.reshape(self._count, -1, self._options)

    def _of_team(self, own: np.ndarray, accuracy: float) -> np.ndarray:
        even = np.full(own.shape, (1 - accuracy) / (self._options - 1), np.float32)
        even[self._entries, self._chosen] = accuracy
        same = np.maximum(0, sums(self._chosen, own, self._options)[self._chosen] - self._alike * own)
        total = np.maximum(same, own.sum(0) - self._fellows * own)
        return (same + _TEAM_PRIOR * even) / (total + _TEAM_PRIOR)

    def _with_skill(
        self, team: np.ndarray, own: np.ndarray, right: np.ndarray, accuracy: float
    ) -> np.ndarray:
        """The team's confusions, with the odds of being right moved as far as the annotator's are."""
        skill = _others(self._voter, right) + _SKILL_PRIOR * accuracy
        skill /= _others(self._voter, self._counts) + _SKILL_PRIOR
        odds = (skill / (1 - skill) * (1 - accuracy) / accuracy).astype(np.float32)
        hits = np.bincount(self._chosen, right, self._options)
        recall = ((hits + _TEAM_PRIOR * accuracy) / (own.sum(0) + _TEAM_PRIOR)).astype(np.float32)
        moved = team / (1 + (odds[:, None] - 1) * recall)
        moved[self._entries, self._chosen] *= odds
        return moved


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number among the distinct ones, and how often each of those occurs."""
    _, numbers, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return numbers, sizes


def _others(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the sum of the others in its group."""
    return np.maximum(0, sums(groups, values, groups.max() + 1)[groups] - values)


def _model_weight(evidence: np.ndarray, prior: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The power of the model's evidence that best predicts the truth. It is 0 for a model that knows nothing."""
    from scipy.optimize import minimize_scalar

    shares = weights / weights.mean()
    support = shares @ (truth * evidence).sum((1, 2))

    def loss(weight: float) -> float:
        totals = (prior * np.exp(weight * evidence, dtype=float)).sum(-1)
        return shares @ np.log(totals).sum(1) - weight * support + _WEIGHT_PRIOR * weight**2 / 2

    return float(minimize_scalar(loss, bounds=(0, _LARGEST_WEIGHT), options={"xatol": 0.02}).x)
