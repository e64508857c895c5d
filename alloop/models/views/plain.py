"""The views that need no pretrained model."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional as F

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, Subset
from alloop.data.pictures import as_pictures, as_unstretched_image, picture_shape
from alloop.errors import AlloopWarning, DataError, StrategyError, counted
from alloop.models.edges import contrast_histograms
from alloop.models.preprocess import tables
from alloop.models.views.base import Vectors, View, underlying
from alloop.numerics import spaced_rows, to_numpy

_LONGEST_SIDE = 32
_BUCKETS = 2**19
_SAMPLED_TEXTS = 200
_FEW_WORDS = 80


class Gradients(View):
    about = "gradient histograms"
    has_one_scale = True

    def __init__(self, like: Inputs) -> None:
        super().__init__(like)
        self._channels, height, width = picture_shape(like.take(np.arange(1)).shape[1:])
        self._size = (min(height, _LONGEST_SIDE), min(width, _LONGEST_SIDE))

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        batch = inputs.take(rows).float().cpu()
        pictures = F.adaptive_avg_pool2d(as_pictures(batch, batch.shape[1:]), self._size)
        if pictures.shape[1] != self._channels:  # one folder may be all grey, and another not
            pictures = pictures.mean(1, keepdim=True).expand(-1, self._channels, -1, -1)
        return contrast_histograms(pictures).numpy()


class Ngrams(View):
    """Words and their pairs. Texts of few words, or without spaces, also give their character n-grams."""

    about = "n-grams"
    most_labels = 50_000

    def __init__(self, like: Inputs) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer

        super().__init__(like)
        counting = {"n_features": _BUCKETS, "norm": None, "alternate_sign": False, "dtype": np.float32}
        self._hashers = [HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **counting)]
        sample = like.take(spaced_rows(len(like), _SAMPLED_TEXTS))
        if np.median([len(text.split()) for text in sample]) < _FEW_WORDS:
            self._hashers.append(HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **counting))

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        from sklearn.preprocessing import normalize

        texts = [text.encode(errors="replace").decode() for text in inputs.take(rows)]
        parts = []
        for hasher in self._hashers:
            counts = hasher.transform(texts)
            counts.data = 1 + np.log(counts.data)
            parts.append(normalize(counts))
        return sparse.hstack(parts, "csr")


class Numbers(View):
    """An array's or a sparse matrix's own columns."""

    about = "their columns"
    most_labels = 20_000
    has_raw_columns = True

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        if inputs.kind == "sparse":
            return inputs.native(rows)
        return inputs.take(rows).flatten(1).float().cpu().numpy()


class Columns(Numbers):
    """A table's columns: numbers filled in, categories one-hot, and prose as n-grams."""

    def __init__(self, like: Inputs) -> None:
        super().__init__(like)
        self._columns = tables.fit_columns(like)
        self._has_prose = any("idf" in column for column in self._columns.values())

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        # A few rows may well have only categories that the reference lacks.
        with warnings.catch_warnings(action="ignore", category=AlloopWarning):
            encoded = tables.encode(Subset(inputs, rows), self._columns)
        if self._has_prose:
            return encoded.native(encoded.rows)
        return encoded.take(encoded.rows).numpy()


class OwnView(View):
    """The user's function of a batch."""

    about = "your view"

    def __init__(self, like: Inputs, function: Callable[[Any], Any]) -> None:
        super().__init__(like)
        self._function = function
        self._reads_images = isinstance(underlying(like), ImageInputs) and like.feed is None
        self._units: int | None = None

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        with torch.no_grad():
            returned = self._function(self._argument(inputs, rows))
        vectors = _as_vectors(returned)
        if vectors.ndim != 2 or vectors.shape[0] != len(rows) or not vectors.shape[1]:
            raise StrategyError(
                f"A view must return a row of numbers for each of {counted(len(rows), 'input')}, not shape "
                f"{vectors.shape}."
            )
        if self._units not in (None, vectors.shape[1]):
            raise StrategyError(
                f"The view returned {counted(self._units, 'column')} for one batch and {vectors.shape[1]} for another. "
                "Fit what it needs beforehand, so that it describes each input on its own."
            )
        self._units = vectors.shape[1]
        if not np.isfinite(vectors.data if sparse.issparse(vectors) else vectors).all():
            raise DataError("The view returned NaN or infinity. Fill those values in.")
        return vectors

    def _argument(self, inputs: Inputs, rows: np.ndarray) -> Any:
        if self._reads_images:
            return [as_unstretched_image(inputs.item(row)) for row in rows.tolist()]
        if inputs.kind == "collated":
            return [inputs.item(row) for row in rows.tolist()]
        return inputs.native(rows)


def _as_vectors(returned: Any) -> Vectors:
    if sparse.issparse(returned):
        return sparse.csr_matrix(returned, dtype=np.float32)
    try:
        return to_numpy(returned).astype(np.float32)
    except (TypeError, ValueError):
        raise StrategyError(
            "A view must return numbers: an array, a tensor, a DataFrame or a sparse matrix, with a row for "
            f"each input. This {type(returned).__name__} holds something else."
        ) from None
