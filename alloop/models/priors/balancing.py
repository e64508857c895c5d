"""Class probabilities that are drawn towards the share which each class probably has of the pool."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

_STEPS = 10
_CONCENTRATIONS = np.geomspace(0.1, 30, 20)  # from a few classes that hold nearly all, to classes of one size


class Shortlists(NamedTuple):
    """For each of n rows, its k likeliest classes (n, k) and their logits."""

    classes: np.ndarray
    logits: np.ndarray

    def probs(self) -> np.ndarray:
        return softmax(self.logits, axis=1)

    def best(self) -> np.ndarray:
        return self.classes[np.arange(len(self.classes)), self.logits.argmax(1)]

    def shifted(self, offsets: np.ndarray) -> Self:
        return self._replace(logits=self.logits + offsets[self.classes])

    def matrix(self, width: int) -> sparse.csr_matrix:
        """(n, classes) the probabilities."""
        row_starts = np.arange(len(self.classes) + 1) * self.classes.shape[1]
        return sparse.csr_matrix(
            (self.probs().ravel(), self.classes.ravel(), row_starts), (len(self.classes), width)
        )


def likely_shares(labels: np.ndarray, width: int) -> np.ndarray:
    """(classes,) equal ones, until the labels show that classes differ in size. Their prior is Dirichlet."""
    counts = np.bincount(labels, minlength=width)
    each = _CONCENTRATIONS[:, None]
    total = _CONCENTRATIONS * width
    evidence = gammaln(total) - gammaln(total + len(labels)) + (gammaln(counts + each) - gammaln(each)).sum(1)
    return softmax(evidence) @ ((counts + each) / (len(labels) + total[:, None]))


def offsets_towards(shortlists: Shortlists, shares: np.ndarray, strength: float) -> np.ndarray:
    """(classes,) logits, by a damped Sinkhorn iteration. A strength of 1 would meet the shares exactly."""
    offsets = np.zeros(len(shares))
    for _ in range(_STEPS):
        probs = shortlists.shifted(offsets).probs()
        found = np.bincount(shortlists.classes.ravel(), probs.ravel(), len(shares)) / len(probs)
        offsets = strength * (offsets + np.log(shares / found.clip(1e-9)))
    return offsets


def balanced(shortlists: Shortlists, shares: np.ndarray, strength: float) -> Shortlists:
    return shortlists.shifted(offsets_towards(shortlists, shares, strength))
