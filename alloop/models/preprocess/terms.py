"""Texts as TF-IDF vectors of the pool's own words and pairs. Unlike with hashing, a rare one has its own column."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from alloop.data.inputs import Inputs
from alloop.models.preprocess.computed import ComputedInputs
from alloop.seeds import stream

# Of a vector's squared length, beside the hashed n-grams. Chosen on eleven of Cohen's drug reviews.
_SHARE = 0.7
_TERMS_A_BUCKET = 4  # at most, so that they too are fewer where the classes are many
_MOST_TEXTS = 20_000  # from which the terms are taken
_MOST_HELD = 2**25  # characters of text, each of which takes about ten bytes; a search has very many rounds


def _counter(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(ngram_range=(1, 2), dtype=np.float32, **options)


def fit(texts: Sequence[str], buckets: int) -> dict[str, float]:
    """The commonest terms that at least two texts have, each with its smoothed inverse document frequency."""
    sample = [texts[row] for row in stream("terms").permutation(len(texts))[:_MOST_TEXTS]]
    analyse = _counter().build_analyzer()
    frequencies = Counter(term for text in sample for term in set(analyse(text)))
    shared = sorted(
        (term for term, count in frequencies.items() if count > 1),
        key=lambda term: (-frequencies[term], term),
    )
    kept = shared[: _TERMS_A_BUCKET * buckets]
    return {term: round(math.log((len(sample) + 1) / (frequencies[term] + 1)) + 1, 3) for term in kept}


def encode(texts: Sequence[str], idf: dict[str, float], hashed: Inputs) -> Inputs:
    """Vectors of about unit length: the terms, and then these texts' `hashed` vectors."""
    if not idf:
        return hashed
    weights = np.fromiter(idf.values(), np.float32)
    compute = partial(_vectors, texts, _counter(vocabulary=list(idf)), weights, hashed)
    return ComputedInputs(len(texts), compute).held_if_small(sum(map(len, texts)), _MOST_HELD)


def _vectors(
    texts: Sequence[str], counter: Any, idf: np.ndarray, hashed: Inputs, rows: np.ndarray
) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    weights = counter.transform([texts[row] for row in rows.tolist()])
    weights.data = (1 + np.log(weights.data)) * idf[weights.indices]
    parts = [math.sqrt(_SHARE) * normalize(weights), math.sqrt(1 - _SHARE) * hashed.native(rows)]
    return sparse.hstack(parts, "csr", np.float32)
