"""A machine's guesses as a prior. The labels show how far, and where, they can be trusted.

Several witnesses speak for each class of a row, and a conditional logit model weighs them. It is fitted on the
labelled rows, each of which is judged as if its own label were unknown.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse
from scipy.special import log_softmax

from alloop.data.inputs import chunks
from alloop.models import nearness
from alloop.models.base import Embed
from alloop.models.propagation import Graph
from alloop.seeds import stream

NO_GUESS = -1

# Each witness's weight before any label, and the standard deviation of that. Chosen on HWU64, digits and
# breast cancer, with guesses that were wrong in five ways.
_WITNESSES = {
    "its guess": (2.0, 2.0),
    "corrections of like guesses": (2.0, 3.0),
    "its neighbours' guesses": (1.0, 1.0),
    "labels nearby": (2.0, 5.0),
    "corrections nearby": (2.0, 4.0),
    "the names": (0.7, 0.7),
}
_OF_OWN_GUESS = 2  # so many of them come first
_FLOOR = 0.03  # of a share, before its logarithm
_NOISE = 0.1  # of the kernel regression of labels
_CORRECTION_NOISE = 0.3
_ANYWHERE = 0.15  # of a correction, which holds for the same guess however far away
_MOST_LABELS = 2000  # a sample stands for more
_MOST_CELLS = 2**21  # rows times classes, at one time

Shares = Callable[[np.ndarray], sparse.csr_matrix]  # rows (n,) to (n, classes)


@dataclass(frozen=True)
class Guesses:
    """The guesses (pool,) as positions in the class list, and what a row is compared by."""

    classes: np.ndarray
    width: int
    embedding: Embed
    graph: Graph
    names: Shares | None

    def one_hot(self, rows: np.ndarray) -> sparse.csr_matrix:
        return _one_hot(self.classes[rows], self.width)


class Trust:
    """What these labelled rows show of the guesses."""

    def __init__(self, guesses: Guesses, rows: np.ndarray, labels: np.ndarray) -> None:
        most = min(_MOST_LABELS, _MOST_CELLS // guesses.width)
        sample = np.sort(stream("trust").permutation(len(rows))[:most])
        self._guesses = guesses
        self._rows = rows[sample]
        self._around = guesses.graph.neighbourhood(guesses.one_hot(guesses.graph.rows))
        self._weights, spreads = np.array(list(_WITNESSES.values())).T
        if len(rows):
            testimony = self._fit_regressions(labels[sample])
            self._weights = _fitted_weights(testimony, labels[sample], self._weights, spreads)

    def log_probs(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Unlabelled rows a part at a time, with the log-probability (part, classes) of each class."""
        for part in self._parts(rows):
            yield part, log_softmax(self._testimony(part) @ self._weights, axis=1)

    def evidence(self, rows: np.ndarray) -> np.ndarray:
        """(n, classes) logits: what each row's own guess adds to a model that sees only its input."""
        weights = self._weights[:_OF_OWN_GUESS]
        return np.concatenate(
            [self._testimony(part)[..., :_OF_OWN_GUESS] @ weights for part in self._parts(rows)]
        )

    def _parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return chunks(rows, _MOST_CELLS // max(self._guesses.width, len(self._rows)))

    def _fit_regressions(self, labels: np.ndarray) -> np.ndarray:
        """Returns the testimony on the labelled rows, each without its own label."""
        guesses = self._guesses
        rows = self._rows
        self._points = guesses.embedding(rows).cpu().numpy()
        self._kernel_width = nearness.typical_distance(guesses.embedding(guesses.graph.rows).cpu().numpy())
        near, alike = self._kernels(rows)
        truth = _one_hot(labels, guesses.width).toarray()
        corrections = [truth, truth - self._around(rows)]
        self._near_weights, nearby = nearness.regress(near, np.hstack(corrections), _NOISE)
        self._alike_weights, of_like = nearness.regress(
            alike, truth - guesses.one_hot(rows).toarray(), _CORRECTION_NOISE
        )
        return self._stacked(rows, nearby, of_like)

    def _kernels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, labelled) twice: nearness, and nearness among rows with the same guess."""
        points = self._guesses.embedding(rows).cpu().numpy()
        near = nearness.kernel(points, self._points, self._kernel_width)
        own = self._guesses.classes[rows, None]
        is_alike = (own == self._guesses.classes[self._rows]) & (own != NO_GUESS)
        return near, is_alike * (_ANYWHERE + (1 - _ANYWHERE) * near)

    def _testimony(self, rows: np.ndarray) -> np.ndarray:
        if not len(self._rows):
            nothing = np.zeros((len(rows), self._guesses.width), np.float32)
            return self._stacked(rows, np.hstack([nothing, nothing]), nothing)
        near, alike = self._kernels(rows)
        return self._stacked(rows, near @ self._near_weights, alike @ self._alike_weights)

    def _stacked(self, rows: np.ndarray, nearby: np.ndarray, of_like: np.ndarray) -> np.ndarray:
        """(n, classes, witnesses), in the order of _WITNESSES."""
        guesses = self._guesses
        by_names = np.zeros_like(of_like)
        if guesses.names is not None:
            by_names = np.log(guesses.names(rows).toarray() + _FLOOR)
        by_neighbours = np.log(self._around(rows) + _FLOOR)
        witnesses = [guesses.one_hot(rows).toarray(), of_like, by_neighbours, *np.hsplit(nearby, 2), by_names]
        return np.stack(witnesses, axis=2)


def _one_hot(classes: np.ndarray, width: int) -> sparse.csr_matrix:
    rows = np.flatnonzero(classes != NO_GUESS)
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, classes[rows])), (len(classes), width))


def _fitted_weights(
    testimony: np.ndarray, labels: np.ndarray, usual: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """The most probable ones, under a normal prior."""
    rows = np.arange(len(labels))
    for_labels = testimony[rows, labels].sum(0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = log_softmax(testimony @ weights, axis=1)
        surprise = (weights - usual) / spreads
        expected = np.tensordot(np.exp(log_probs), testimony, 2)
        value = surprise @ surprise / 2 - log_probs[rows, labels].sum()
        gradient = expected - for_labels + surprise / spreads
        return value, gradient

    return optimize.minimize(loss, usual, jac=True, method="L-BFGS-B").x
