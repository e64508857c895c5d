"""Class names as a prior: each text is taken to be of the classes whose names it resembles."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from alloop.data.inputs import Subset, TextInputs, chunks
from alloop.models.base import Learner
from alloop.models.preprocess import encoded, ngrams
from alloop.models.priors.balancing import Shortlists, balanced, likely_shares, offsets_towards
from alloop.tasks.classes import ClassName

# Chosen on HWU64, CLINC150, ATIS and Snips.
_TEMPERATURE = 0.05
_CENTRE_TEMPERATURE = 0.15
_NAME_BALANCE = 0.85
_FINAL_BALANCE = 0.9
_LABEL_IN_CENTRE = 10  # unlabelled rows
_LABELS_WORTH = 2.5  # of each class, for a name that is trusted in full
_LAST_LABELS = 20  # of each class on average, by when the names have faded away
_TRUSTED = 0.5  # a weight
_LEAST_AGREEMENT = 0.15  # with the labels, as Cohen's kappa; below it the names are dropped
_FULL_AGREEMENT = 0.5
_BENEFIT_OF_DOUBT = 4  # labels' worth of belief in full agreement

_NEAREST = 10  # names that are kept for each text
_ROWS_AT_ONCE = 1024


def wording(name: ClassName, description: str | None) -> str:
    """A name such as card_arrival or CardArrival in words, and then its description."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).replace("_", " ").strip()
    if not description:
        return words
    if not any(map(str.isalpha, words)):
        return description
    return f"{words}: {description}"


def are_worded(classes: Sequence[ClassName], descriptions: Mapping[ClassName, str]) -> bool:
    """Whether some class has a name or a description with a word in it."""
    return any(re.search(r"[^\W\d_]{2}", wording(name, descriptions.get(name))) for name in classes)


def fading(labels: int, width: int) -> float:
    """From 1 to 0: what is left of the names' weight, with so many labels of so many classes."""
    return float(np.clip(2 - 2 * labels / (_LAST_LABELS * width), 0, 1))


class Names:
    """Compares the pool's texts with the names, by the model's own encoder or else by their n-grams."""

    def __init__(self, learner: Learner) -> None:
        assert learner.embedding is not None
        self._pool = learner.pool
        self._encoder = learner.encoder
        self._embedding = learner.embedding
        self._graph = learner.graph
        self._wordings: list[str] = []

    def follow(self, classes: Sequence[ClassName], descriptions: Mapping[ClassName, str]) -> None:
        """Call it first, and whenever the classes may have changed."""
        wordings = [wording(name, descriptions.get(name)) for name in classes]
        if wordings != self._wordings:
            self._names = self._vectors(wordings)
            self._of_nodes = self._compare(self._graph.rows)
            self._wordings = wordings

    def probabilities(self, labels: np.ndarray) -> Callable[[np.ndarray], sparse.csr_matrix]:
        """What maps rows (n,) to (n, classes), by the names and by how common these labels show each to be."""
        width = len(self._wordings)
        offsets = offsets_towards(self._of_nodes, likely_shares(labels, width), _NAME_BALANCE)
        return partial(self._probabilities, offsets)

    def _probabilities(self, offsets: np.ndarray, rows: np.ndarray) -> sparse.csr_matrix:
        return self._nearest(rows).shifted(offsets).matrix(len(offsets))

    def weights(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(classes,) from 0 to 1: how much each name still counts beside these labels."""
        width = len(self._wordings)
        if not len(rows):
            return np.ones(width)
        strength = fading(len(rows), width)
        if not strength:
            return np.zeros(width)
        named = np.asarray(self.probabilities(labels)(rows).argmax(1)).ravel()
        return strength * _trust(named, labels, width)

    def spread(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Shortlists:
        """For the graph's nodes. The names enter it as labels that lie thinly on the texts that resemble them."""
        nodes = self._graph.rows
        width = len(weights)
        closeness = self._of_nodes.logits.max(1, keepdims=True).clip(1e-3)
        sources = self.probabilities(labels)(nodes).multiply(closeness / closeness.sum())
        sources = sources.multiply(_LABELS_WORTH * width * weights).astype(np.float32).tocsc()
        classes, scores = self._graph.leading_classes(rows, labels, _NEAREST, sources)
        shares = likely_shares(labels, width)
        found = balanced(Shortlists(classes, np.log(scores.clip(1e-30))), shares, _FINAL_BALANCE)

        # The graph sees only near neighbours, so each class's centre has a say too.
        points = self._embedding(nodes).cpu().numpy()
        centres = found.matrix(width).T @ points
        if len(rows):
            np.add.at(centres, labels, _LABEL_IN_CENTRE * self._embedding(rows).cpu().numpy())
        centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
        similarities = np.column_stack([(points * centres[column]).sum(1) for column in classes.T])
        found = found._replace(logits=found.logits + similarities / _CENTRE_TEMPERATURE)
        return balanced(found, shares, _FINAL_BALANCE)

    def anchors(self, weights: np.ndarray) -> np.ndarray:
        """For each name that is trusted, the row that resembles it most."""
        by_closeness = np.argsort(-self._of_nodes.logits.max(1), kind="stable")
        classes, firsts = np.unique(self._of_nodes.best()[by_closeness], return_index=True)
        return self._graph.rows[by_closeness[firsts[weights[classes] > _TRUSTED]]]

    def _nearest(self, rows: np.ndarray) -> Shortlists:
        nodes = self._graph.rows
        if not np.isin(rows, nodes).all():
            return self._compare(rows)
        places = np.searchsorted(nodes, rows)
        return Shortlists(self._of_nodes.classes[places], self._of_nodes.logits[places])

    def _compare(self, rows: np.ndarray) -> Shortlists:
        vectors = self._vectors(self._texts(rows))
        nearest = []
        similarities = []
        for part in chunks(np.arange(len(rows)), _ROWS_AT_ONCE):
            products = vectors[part] @ self._names.T
            if sparse.issparse(products):
                products = products.toarray()
            nearest.append(np.argsort(-products, kind="stable")[:, :_NEAREST])
            similarities.append(np.take_along_axis(products, nearest[-1], 1))
        return Shortlists(np.concatenate(nearest), np.concatenate(similarities) / _TEMPERATURE)

    def _texts(self, rows: np.ndarray) -> Sequence[str]:
        texts = encoded.readable(Subset(self._pool, rows), (self._encoder or {}).get("prose"))
        return texts.take(texts.rows)

    def _vectors(self, texts: Sequence[str]) -> np.ndarray | sparse.csr_matrix:
        from sklearn.preprocessing import normalize

        if self._encoder is not None:
            return normalize(encoded.vectors(self._encoder, TextInputs(list(texts))))
        return ngrams.encode(ngrams.Ngrams(texts), self._idf).native(np.arange(len(texts)))

    @cached_property
    def _idf(self) -> list[float]:
        return ngrams.fit_idf(ngrams.Ngrams(self._texts(self._graph.rows)))


def _trust(named: np.ndarray, labels: np.ndarray, width: int) -> np.ndarray:
    """(classes,) by how often the rows that each name claims have its label. All 0 if they do by mere chance."""
    claims = np.bincount(named, minlength=width)
    hits = np.bincount(named[named == labels], minlength=width)
    by_chance = claims @ np.bincount(labels, minlength=width) / len(labels)
    beyond_chance = hits.sum() - by_chance + _BENEFIT_OF_DOUBT * _FULL_AGREEMENT
    agreement = beyond_chance / (len(labels) - by_chance + _BENEFIT_OF_DOUBT)
    if agreement < _LEAST_AGREEMENT:
        return np.zeros(width)
    # One name may mislead among good ones. A few labels say little of it, so it leans on the others.
    precision = (hits + 2 * agreement) / (claims + 2)
    return np.minimum(1, precision / _FULL_AGREEMENT) ** 2
