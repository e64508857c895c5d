"""How often each annotator is right, or how far off their numbers are, from shared items and rulings.

The model is not asked: it learns from these same people, so it would favour whoever labelled most.

As in Agresti and Coull's interval, everyone is given two right and two wrong votes, and the interval is Wald's
about the likeliest value. It comes from the curvature for all annotators together, so it stays wide where
votes cannot tell whose the mistakes are.
"""

from collections.abc import Callable

import numpy as np

from alloop.loop.crowd.votes import Estimate, Votes, as_numbers, numbered, spreads

_PRIOR = 2.0
_PRIOR_IN_WIDTH = 1.5  # less, or the intervals of two people alone would stop short of one making no mistake
_Z = 1.96
_LARGEST_LOGIT = 20.0
_NO_OTHER_MISTAKE = 1e-9

LogLikelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]  # of logits, with its gradient


def shares_right(votes: Votes, has_two_labels: bool) -> list[Estimate]:
    """For each voter. Every item has two votes or more, and a label is right only as a whole."""
    from scipy.special import expit

    model = _Mistakes(votes, has_two_labels)
    logits = _likeliest(model.log_likelihood, model.counts, np.ones(len(model.counts)))
    shares = expit(logits)
    slopes = shares * (1 - shares)
    information = model.information(logits) + np.diag(2 * _PRIOR_IN_WIDTH * slopes)
    margins = _Z * slopes * _standard_errors(information)
    estimates = np.stack([shares, shares - margins, shares + margins], 1).clip(0, 1)
    return [Estimate(*row) for row in estimates[:-1].tolist()]


class _Mistakes:
    """A vote is right with its voter's probability. The true label is one of those voted for, or another.

    Wrong votes fall together as in a Chinese restaurant process, so the number of classes does not matter.
    The last logit is that of the chance that two wrong votes differ.
    """

    def __init__(self, votes: Votes, has_two_labels: bool) -> None:
        from scipy import sparse
        from scipy.special import gammaln

        self._has_two_labels = has_two_labels
        self.counts = np.append(np.bincount(votes.voter), 0)
        count = len(votes.polls)
        codes = numbered([*votes.labels, *votes.rulings])
        ruling = np.full(count, -1)
        ruling[votes.is_ruled] = codes[len(votes.labels) :]
        codes = codes[: len(votes.labels)]

        # There is a case for each label that was voted for on an item, and then one for all votes being wrong.
        _, first, case = np.unique(votes.item * len(codes) + codes, return_index=True, return_inverse=True)
        self._item = np.concatenate([votes.item[first], np.arange(count)])
        right = np.bincount(case, minlength=len(self._item))
        self._right = sparse.csr_array(
            (np.ones(len(case)), (case, votes.voter)), (len(self._item), len(votes.voters))
        )
        self._wrong = np.bincount(votes.item)[self._item] - right
        self._wrong_labels = np.bincount(votes.item[first])[self._item] - (right > 0)
        orders = gammaln(np.maximum(1, right))
        self._constant = np.bincount(self._item, orders)[self._item] - orders

        is_upheld = codes[first] == ruling[votes.item[first]]
        none_is_upheld = np.bincount(votes.item[first], is_upheld) == 0
        is_possible = np.concatenate([is_upheld, none_is_upheld]) | ~votes.is_ruled[self._item]
        self._constant[~is_possible] = -np.inf

    def _concentration(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """That of wrong votes, and for each further one its chance of naming a new label."""
        concentration = _NO_OTHER_MISTAKE if self._has_two_labels else float(np.exp(logits[-1]))
        return concentration, concentration / (concentration + np.arange(self._wrong.max()))

    def _over_wrong_votes(self, values: np.ndarray) -> np.ndarray:
        return np.append(0, values.cumsum())[self._wrong]

    def _cases(self, logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Part of the log-likelihood, each case's probability, and its slope by the last logit."""
        concentration, novelty = self._concentration(logits)
        scores = self._right @ logits[:-1] + self._constant + self._wrong_labels * np.log(concentration)
        scores -= self._over_wrong_votes(np.log(concentration / novelty))
        peaks = np.full(self._item[-1] + 1, -np.inf)
        np.maximum.at(peaks, self._item, scores)
        chances = np.exp(scores - peaks[self._item])
        totals = np.bincount(self._item, chances)
        slopes = (self._wrong_labels - self._over_wrong_votes(novelty)) * (not self._has_two_labels)
        return float((peaks + np.log(totals)).sum()), chances / totals[self._item], slopes

    def log_likelihood(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        from scipy.special import expit, log_expit

        total, chances, slopes = self._cases(logits)
        gradient = np.append(chances @ self._right, chances @ slopes) - self.counts * expit(logits)
        return total + self.counts @ log_expit(-logits), gradient

    def information(self, logits: np.ndarray) -> np.ndarray:
        """By Louis (1982): what the true labels would tell, less what is lost by not knowing them."""
        from scipy import sparse
        from scipy.special import expit

        _, chances, slopes = self._cases(logits)
        _, novelty = self._concentration(logits)
        complete = self.counts * expit(logits) * expit(-logits)
        complete[-1] = chances @ self._over_wrong_votes(novelty * (1 - novelty))
        scores = sparse.hstack([self._right, sparse.csr_array(slopes[:, None])], format="csr")
        means = sparse.csr_array((chances, (self._item, np.arange(len(chances))))) @ scores
        missing = scores.T @ (scores * chances[:, None]) - means.T @ means
        return np.diag(complete) - missing.toarray()


def typical_errors(votes: Votes) -> list[Estimate]:
    """For each voter, the root of their mean squared error. With several outputs, in standard deviations.

    A logit here is that of the share of a voter's variance which is not error.
    """
    from scipy import sparse
    from scipy.special import expit

    values = as_numbers(votes.labels)
    scale = spreads(values)
    values = values / scale
    rulings = as_numbers(votes.rulings, len(scale)) / scale
    is_open = ~votes.is_ruled

    def residuals(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each item's precision, and each vote's share of that and standardised squared error."""
        precisions = np.exp(logits)[votes.voter]
        totals = votes.by_item(precisions)
        means = votes.by_item(precisions[:, None] * values) / totals[:, None]
        means[votes.is_ruled] = rulings
        squares = ((values - means[votes.item]) ** 2).mean(1)
        return totals, precisions * (is_open / totals)[votes.item], precisions * squares

    def log_likelihood(logits: np.ndarray) -> tuple[float, np.ndarray]:
        totals, leverages, squares = residuals(logits)
        total = logits[votes.voter].sum() - np.log(totals[is_open]).sum() - squares.sum()
        return total / 2, votes.by_voter(1 - leverages - squares) / 2

    counts = np.bincount(votes.voter)
    logits = _likeliest(log_likelihood, counts, np.zeros(len(counts)))
    _, leverages, squares = residuals(logits)
    overlaps = sparse.csr_array((leverages, (votes.item, votes.voter)))
    information = (np.diag(votes.by_voter(1 - 2 * leverages)) + (overlaps.T @ overlaps).toarray()) / 2
    # A few large slips make a variance less certain than the normal distribution has it.
    dispersion = max(
        1, (1 - leverages - squares) @ (1 - leverages - squares) / (2 * ((1 - leverages) ** 2).sum())
    )
    information = information / dispersion + np.diag(_PRIOR_IN_WIDTH * expit(logits) ** 2)
    margins = _Z * _standard_errors(information)
    factors = np.stack([np.ones_like(margins), np.maximum(0, 1 - margins), np.exp(margins)], 1)
    errors = np.sqrt(np.exp(-logits)[:, None] * factors)
    if len(scale) == 1:
        errors *= scale
    return [Estimate(*row) for row in errors.tolist()]


def _likeliest(log_likelihood: LogLikelihood, counts: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The logits, with the prior's votes added to the `counts` that bear on each."""
    from scipy.optimize import Bounds, minimize
    from scipy.special import expit, log_expit

    units = np.sqrt(counts + 2 * _PRIOR)  # in which the search is about as steep for each

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scaled / units
        value, gradient = log_likelihood(logits)
        value += _PRIOR * (log_expit(logits) + log_expit(-logits)).sum()
        gradient = gradient + _PRIOR * (1 - 2 * expit(logits))
        return -value, -gradient / units

    bounds = Bounds(-_LARGEST_LOGIT * units, _LARGEST_LOGIT * units)
    options = {"ftol": 1e-11, "maxiter": 300}
    return (
        minimize(loss, start * units, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x / units
    )


def _standard_errors(information: np.ndarray) -> np.ndarray:
    """Very large in any direction of which nothing is known."""
    curvatures, directions = np.linalg.eigh(information)
    return np.sqrt(directions**2 @ (1 / np.maximum(curvatures, 1e-4)))
