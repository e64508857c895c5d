"""Texts as TF-IDF vectors of word and character n-grams.

N-grams are hashed, so that words first seen in later rows need no new vocabulary. A text's vector is twenty
times its size, so the vectors of a large pool are put together a batch at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from alloop.data.inputs import Inputs
from alloop.errors import warn
from alloop.models.preprocess import terms
from alloop.models.preprocess.computed import ComputedInputs

_BUCKETS = 2**13  # for words, and as many again for characters
WIDTH = 2 * _BUCKETS
_MOST_WEIGHTS = 2**23 + 2**21  # of a head on n-grams; training holds up to seven times as many numbers
_MOST_BUCKETS = 4 * WIDTH  # of all columns of text together
_WORD_WEIGHT = 1.7  # in `unweighted`, where a text has many times more character n-grams
_BLOCK_CHARACTERS = 2**18
_NGRAMS_A_CHARACTER = 3


class Ngrams:
    """The n-grams of some texts. Character n-grams lie within words, so each distinct word is hashed once."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self._of_text = _hashed(texts, 0, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
        words = list({word for text in texts for word in text.lower().split()})
        of_words = _hashed(words, _BUCKETS, analyzer="char_wb", ngram_range=(2, 4), lowercase=False)
        self._of_word = dict(zip(words, of_words, strict=True))

    def counts(self, rows: np.ndarray, width: int = WIDTH) -> sparse.csr_matrix:
        """(rows, width): words in the first half, characters in the second."""
        packed = [self._packed(row) for row in rows.tolist()]
        columns = np.frombuffer(b"".join(packed), np.uint16)
        if width < WIDTH:
            half = width // 2
            columns = columns // _BUCKETS * half + columns % half
        row_starts = np.arange(len(rows) + 1) * width
        lengths = [len(buckets) // 2 for buckets in packed]
        cells, counts = np.unique(row_starts[:-1].repeat(lengths) + columns, return_counts=True)
        parts = (counts.astype(np.float32), cells % width, cells.searchsorted(row_starts))
        return sparse.csr_matrix(parts, (len(rows), width))

    def _packed(self, row: int) -> bytes:
        words = self.texts[row].lower().split()
        return self._of_text[row] + b"".join(map(self._of_word.__getitem__, words))


def _hashed(texts: Sequence[str], offset: int, **analysis: Any) -> list[bytes]:
    """For each text, the bucket of each of its n-grams, in two bytes."""
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(n_features=_BUCKETS, norm=None, alternate_sign=False, **analysis)
    packed = []
    for rows in _blocks(texts):
        matrix = hasher.transform(texts[rows[0] : rows[-1] + 1])
        counts = matrix.data.astype(int)
        buckets = (matrix.indices + offset).astype(np.uint16).repeat(counts)
        ends = np.concatenate([[0], counts.cumsum()])[matrix.indptr].tolist()
        packed += [buckets[start:end].tobytes() for start, end in pairwise(ends)]
    return packed


def _blocks(texts: Sequence[str]) -> Iterator[np.ndarray]:
    """Consecutive rows with about the same amount of text."""
    block_of_row = np.cumsum([len(text) + 1 for text in texts]) // _BLOCK_CHARACTERS
    starts = np.flatnonzero(np.diff(block_of_row)) + 1
    return (rows for rows in np.split(np.arange(len(texts)), starts) if len(rows))


_KEPT: WeakKeyDictionary[Inputs, dict[tuple[str, ...], Ngrams]] = WeakKeyDictionary()


def of_inputs(inputs: Inputs, read: Callable[[], Sequence[str]], key: tuple[str, ...] = ()) -> Ngrams:
    """The n-grams of the texts that `read` gives, hashed once for as long as `inputs` exist.

    `key` tells apart several texts of the same inputs, such as a table's columns.
    """
    kept = _KEPT.setdefault(inputs, {})
    if key not in kept:
        kept[key] = Ngrams(read())
    return kept[key]


def width_for(outputs: int, columns: int = 1) -> int:
    """The number of buckets for each column of text. It is halved until the layer that reads them is bearable."""
    width = WIDTH
    while width > 2**8 and width * columns > min(_MOST_BUCKETS, _MOST_WEIGHTS / outputs):
        width //= 2
    if width < WIDTH:
        remedy = "Join the columns into one." if columns > 1 else "model='mlp' (--model) keeps them all."
        warn(
            f"With so many classes or columns of text, n-grams get {width:,} buckets in place of {WIDTH:,}, to "
            f"bound the model's size. That can cost much accuracy. {remedy}"
        )
    return width


def fit_idf(ngrams: Ngrams, width: int = WIDTH) -> list[float]:
    """Each bucket's smoothed inverse document frequency, rounded to keep a model's header short."""
    frequencies = np.zeros(width, int)
    for rows in _blocks(ngrams.texts):
        frequencies += np.bincount(ngrams.counts(rows, width).indices, minlength=width)
    idf = np.log((len(ngrams.texts) + 1) / (frequencies + 1)) + 1
    return idf.round(3).tolist()


def encode(ngrams: Ngrams, idf: list[float]) -> Inputs:
    """Unit vectors (n, buckets), in which words and characters weigh the same."""
    return _vectors(ngrams, partial(_tf_idf, ngrams, np.asarray(idf, np.float32)))


def unweighted(ngrams: Ngrams, width: int = WIDTH) -> Inputs:
    """Vectors (n, buckets) without IDF, for a model that learns which n-grams matter.

    They are taken only halfway to unit length, so that a keyword still counts in a longer text.
    """
    return _vectors(ngrams, partial(_keywords, ngrams, width))


def keywords(ngrams: Ngrams, state: dict[str, Any]) -> Inputs:
    """The n-grams that a preprocessing's state calls for."""
    if "terms" in state:
        return terms.encode(ngrams.texts, state["terms"], encode(ngrams, state["idf"]))
    return unweighted(ngrams, state.get("width", WIDTH))


def _vectors(ngrams: Ngrams, compute: Callable[[np.ndarray], sparse.csr_matrix]) -> Inputs:
    values = _NGRAMS_A_CHARACTER * sum(map(len, ngrams.texts))
    return ComputedInputs(len(ngrams.texts), compute).held_if_small(values)


def _tf_idf(ngrams: Ngrams, idf: np.ndarray, rows: np.ndarray) -> sparse.csr_matrix:
    weights = ngrams.counts(rows, len(idf))
    values = (1 + np.log(weights.data)) * idf[weights.indices]
    is_characters = weights.indices >= len(idf) // 2
    halves = 2 * np.arange(len(rows)).repeat(np.diff(weights.indptr)) + is_characters
    lengths = np.sqrt(np.bincount(halves, values * values))
    weights.data = (values / lengths[halves]).astype(np.float32) * np.float32(0.5**0.5)
    return weights


def _keywords(ngrams: Ngrams, width: int, rows: np.ndarray) -> sparse.csr_matrix:
    weights = ngrams.counts(rows, width)
    weights.data = 1 + np.log(weights.data)
    weights.data[weights.indices < width // 2] *= _WORD_WEIGHT
    squared_lengths = np.asarray(weights.power(2).sum(1)).ravel()
    weights.data /= np.repeat(squared_lengths**0.25, np.diff(weights.indptr))
    return weights
