"""A classifier on a view of the reference, calibrated on rows that it was not trained on."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from alloop.models.views.base import Vectors, View
from alloop.numerics import log_softmax
from alloop.strategies.heads import trained_head

Classifier = Callable[[Vectors], Tensor]  # to scores (n, classes) of about the size of logits
Fit = Callable[[Vectors, np.ndarray, int, np.random.Generator], Classifier]

_FOLDS = 5
_MOST_FOLDS_USED = 3
_ENOUGH_HELD_OUT = 1000
_MOST_HELD_OUT = 2000
_MOST_REFITTED = 10_000  # with more labels, those held out are hardly missed
_HIDDEN = 256
_EPOCHS = 8
_TREES = 100
_MOST_TREE_NUMBERS = 2**24  # each node holds one for each class
_MOST_WEIGHTS = 2**23
_MOST_COLUMNS = 2**17
_MARGIN_TO_LOGIT = 4.0


class SecondModel:
    """Gives calibrated log-probabilities.

    Attributes:
        accuracy: On held-out rows. None if there were too few labels to hold any out.
        skill: Its `brier_skill` on those.
    """

    def __init__(
        self, fit: Fit, vectors: Vectors, targets: np.ndarray, classes: int, rng: np.random.Generator
    ) -> None:
        self._classes = classes
        self._slope = 1.0
        self.accuracy: float | None = None
        self.skill = 0.0
        folds = _held_out_folds(len(targets), rng)
        held_out_scores = []
        for fold in folds:
            others = np.setdiff1d(np.arange(len(targets)), fold)
            self._classifier = self._fitted(fit, vectors[others], targets[others], rng)
            held_out_scores.append(self._classifier(vectors[fold]).double())
        if len(targets) <= _MOST_REFITTED:
            self._classifier = self._fitted(fit, vectors, targets, rng)
        if folds:
            self._calibrate(torch.cat(held_out_scores), torch.from_numpy(targets[np.concatenate(folds)]))

    def _fitted(
        self, fit: Fit, vectors: Vectors, targets: np.ndarray, rng: np.random.Generator
    ) -> Classifier:
        if len(np.unique(targets)) < 2:
            return lambda batch: torch.zeros(batch.shape[0], self._classes)
        # scikit-learn warns of few labels a class, which is usual early in a loop.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return fit(vectors, targets, self._classes, rng)

    def _calibrate(self, scores: Tensor, truth: Tensor) -> None:
        slopes = torch.logspace(-1.5, 1, 51, dtype=scores.dtype)
        losses = torch.stack([F.cross_entropy(slope * scores, truth, reduction="sum") for slope in slopes])
        self._slope = float(slopes[(losses + slopes.log().square()).argmin()])  # near 1 with few labels
        self.accuracy = float((scores.argmax(1) == truth).double().mean())
        self.skill = brier_skill((self._slope * scores).softmax(1), truth)

    def log_probs(self, vectors: Vectors) -> Tensor:
        """(n, classes), in double precision."""
        return log_softmax(self._slope * self._classifier(vectors).double())


def brier_skill(probs: Tensor, truth: Tensor) -> float:
    """From 0, for probabilities (n, classes) that are no better than the classes' shares, to 1."""
    answers = F.one_hot(truth, probs.shape[1]).double()
    brier = float((probs - answers).square().sum())
    brier_of_shares = float((answers.mean(0) - answers).square().sum())
    if brier >= brier_of_shares:
        return 0.0
    return 1 - brier / brier_of_shares


def _held_out_folds(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    size = min(count // _FOLDS, _MOST_HELD_OUT)
    if not size:
        return []
    used = min(_MOST_FOLDS_USED, math.ceil(_ENOUGH_HELD_OUT / size))
    return np.split(rng.permutation(count)[: used * size], used)


def suitable_fit(vectors: Vectors, view: View) -> Fit:
    if sparse.issparse(vectors):
        return fit_linear
    if view.has_raw_columns:
        return fit_trees
    if view.has_one_scale:  # scaling each column would blow up the faint ones, which a shift upsets most
        return fit_network
    return fit_standardised_network


def fit_network(vectors: Vectors, targets: np.ndarray, classes: int, rng: np.random.Generator) -> Classifier:
    """One hidden layer."""
    head = trained_head(torch.from_numpy(vectors), torch.from_numpy(targets), classes, _HIDDEN, _EPOCHS, rng)
    return lambda batch: head(torch.from_numpy(batch))


def fit_standardised_network(
    vectors: Vectors, targets: np.ndarray, classes: int, rng: np.random.Generator
) -> Classifier:
    spread = vectors.std(0)
    spread[np.ptp(vectors, axis=0) == 0] = math.inf
    classify = fit_network(vectors / spread, targets, classes, rng)
    return lambda batch: classify(batch / spread)


def fit_trees(vectors: Vectors, targets: np.ndarray, classes: int, rng: np.random.Generator) -> Classifier:
    """Extremely randomised trees (Geurts et al. 2006)."""
    from sklearn.ensemble import ExtraTreesClassifier

    most_leaves = max(2 * classes, _MOST_TREE_NUMBERS // (2 * _TREES * classes))
    most_leaves = min(most_leaves, len(targets))  # each tree reserves memory for them all
    forest = ExtraTreesClassifier(_TREES, max_leaf_nodes=most_leaves, random_state=rng.integers(2**31))
    forest.fit(vectors, targets)

    def classify(batch: Vectors) -> Tensor:
        shares = np.zeros((len(batch), classes))
        shares[:, forest.classes_] = forest.predict_proba(batch)
        return torch.from_numpy(np.log(shares + 0.3 / _TREES))  # no vote is not quite "impossible"

    return classify


def fit_linear(vectors: Vectors, targets: np.ndarray, classes: int, rng: np.random.Generator) -> Classifier:
    """A linear support vector machine on the most used columns, with IDF weights."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    uses = np.bincount(vectors.indices, minlength=vectors.shape[1])
    count = min(_MOST_COLUMNS, _MOST_WEIGHTS // classes, max(1, np.count_nonzero(uses)))
    columns = np.sort(np.argsort(-uses, kind="stable")[:count])
    machine = LinearSVC(C=0.5, dual=True, tol=0.1, random_state=rng.integers(2**31))
    pipeline = make_pipeline(TfidfTransformer(), machine).fit(vectors[:, columns], targets)

    def classify(batch: Vectors) -> Tensor:
        found = pipeline.decision_function(batch[:, columns])
        if found.ndim == 1:
            found = np.stack([-found, found], 1) / 2
        margins = np.full((len(found), classes), -2.0)  # for a class without labels
        margins[:, machine.classes_] = found
        return _MARGIN_TO_LOGIT * torch.from_numpy(margins)

    return classify
