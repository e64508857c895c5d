"""A view of the pool that needs no label: for the first query, for coverage and for propagation."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.data.inputs import Inputs, Subset, chunks
from alloop.data.pictures import as_pictures, is_picture
from alloop.models import preprocess
from alloop.models.edges import edge_histograms
from alloop.models.principal import principal_axes
from alloop.models.scaling import scaling_sample, standardising
from alloop.seeds import derive, seeded, stream
from alloop.signals.batch import RowBuffer

_COMPONENTS = 128
_PICTURE_COMPONENTS = 64
_FEW_COLUMNS = 32
_MANY_COLUMNS = 2**13  # from which on a sparse sample is not made dense
_MOST_SPARSE_COLUMNS = 2**16
_FITTED_NUMBERS = 2**24  # the components come from a sample of about this size, within these bounds
_LEAST_FITTED_ROWS = 2000
_MOST_FITTED_ROWS = 5000
_MOST_CACHED_ROWS = 100_000
_BATCH_SIZE = 256


class Embedding:
    """Maps rows (n,) to unit vectors (n, units) along the inputs' leading principal components.

    Args:
        inputs: They give tensors.
        pictures: Whether they are described by their edges, rather than by their numbers.
        scale: The factor for each of their numbers.
    """

    def __init__(self, inputs: Inputs, pictures: bool = False, scale: Tensor | float = 1.0) -> None:
        self._inputs = inputs
        self._pictures = pictures
        self._scale = scale

        width = self._descriptors(inputs.rows[:1]).shape[1]
        count = min(_MOST_FITTED_ROWS, max(_LEAST_FITTED_ROWS, _FITTED_NUMBERS // width))
        rows = _sample_rows(inputs, count)
        components = min(_PICTURE_COMPONENTS if pictures else _COMPONENTS, len(rows))
        self._basis: Tensor | None = None
        self._constant: float | None = None
        if inputs.kind == "sparse" and width >= _MANY_COLUMNS:
            with seeded("embedding"):
                self._mean, self._basis = principal_axes(inputs.native(rows), components)
        else:
            self._fit_to_dense(_gathered(self._descriptors, rows), components)
        if self._basis is not None:
            self._projected_mean = self._mean @ self._basis

        self._cache: Tensor | None = None
        if len(inputs) <= _MOST_CACHED_ROWS:
            self._cache = self(inputs.rows)

    def _fit_to_dense(self, sample: Tensor, components: int) -> None:
        width = sample.shape[1]
        self._mean = sample.mean(0)
        sample -= self._mean
        if width > components:
            with seeded("embedding"):
                _, _, basis = torch.svd_lowrank(sample, components)
            self._basis = basis.contiguous()
        # With few columns, the distance from the centre matters, and normalising would lose it.
        # A constant coordinate keeps it.
        if width <= _FEW_COLUMNS:
            self._constant = 2 * float(sample.square().sum(1).mean().sqrt())

    def __call__(self, rows: np.ndarray) -> Tensor:
        if self._cache is not None:
            return self._cache[rows]
        points = _gathered(self._project, rows)
        if self._constant is not None:
            points = F.pad(points, (0, 1), value=self._constant)
        return F.normalize(points)

    def _project(self, rows: np.ndarray) -> Tensor:
        if self._inputs.kind == "sparse" and self._basis is not None:  # centring would fill in the zeros
            return torch.from_numpy(self._inputs.native(rows) @ self._basis.numpy()) - self._projected_mean
        centred = self._descriptors(rows) - self._mean
        if self._basis is None:
            return centred
        return centred @ self._basis

    def _descriptors(self, rows: np.ndarray) -> Tensor:
        batch = self._inputs.take(rows).float().cpu()
        if self._pictures:
            return edge_histograms(as_pictures(batch, batch.shape[1:]))
        return batch.flatten(1) * self._scale


def _gathered(compute: Callable[[np.ndarray], Tensor], rows: np.ndarray) -> Tensor:
    results = RowBuffer(len(rows))
    for batch in chunks(rows, _BATCH_SIZE):
        results.extend(compute(batch))
    return results.values


class Deferred:
    """An embedding that is fitted when it is first called. It can be pickled before or after."""

    def __init__(self, fit: Callable[..., Embedding], *arguments: object) -> None:
        self._fit = partial(fit, *arguments)

    @cached_property
    def _fitted(self) -> Embedding:
        return self._fit()

    def __call__(self, rows: np.ndarray) -> Tensor:
        return self._fitted(rows)


def of_pool(inputs: Inputs) -> Deferred | None:
    """What maps rows (n,) of these inputs to unit vectors (n, units). None if they cannot be compared."""
    if inputs.kind in ("text", "table"):
        return of_vectors(inputs, _vectorise)
    if inputs.kind == "sparse":
        return of_vectors(inputs, _TruncatedSVD)
    if inputs.kind == "collated" or not isinstance(inputs.take(np.arange(1)), Tensor):
        return None
    return Deferred(_fit_to_numbers, inputs)


def of_vectors(inputs: Inputs, vectorise: Callable[[Inputs], Inputs]) -> Deferred:
    """The same for inputs that `vectorise` turns into vectors that need no scaling."""
    return Deferred(_fit_to_vectors, inputs, vectorise)


def _fit_to_vectors(inputs: Inputs, vectorise: Callable[[Inputs], Inputs]) -> Embedding:
    return Embedding(vectorise(inputs))


def _fit_to_numbers(inputs: Inputs) -> Embedding:
    if is_picture(inputs.take(np.arange(1)).shape[1:]):
        return Embedding(inputs, pictures=True)
    factor, _ = standardising(scaling_sample(inputs))
    return Embedding(inputs, scale=factor.float())


def _vectorise(inputs: Inputs) -> Inputs:
    return preprocess.apply(preprocess.fit_vectors(inputs), inputs)


def _sample_rows(inputs: Inputs, count: int) -> np.ndarray:
    return np.sort(stream("embedding").permutation(len(inputs))[:count])


class _TruncatedSVD(Subset):
    """Sparse rows along their leading singular vectors. The rows themselves are never made dense."""

    def __init__(self, inputs: Inputs) -> None:
        from sklearn.utils.extmath import randomized_svd

        super().__init__(inputs, inputs.rows)
        self.kind = "tensor"
        sample = inputs.native(_sample_rows(inputs, _MOST_FITTED_ROWS)).astype(np.float32)
        # The basis is dense, so it spans only the columns that the sample uses most.
        used, counts = np.unique(sample.indices, return_counts=True)
        self._columns = np.sort(used[np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS]])
        if not len(self._columns):
            self._columns = np.zeros(1, int)
        sample = sample[:, self._columns]
        components = min(_COMPONENTS, *sample.shape)
        _, _, basis = randomized_svd(sample, components, random_state=derive("embedding"))
        self._basis = np.ascontiguousarray(basis.T)

    def take(self, rows: np.ndarray) -> Tensor:
        used = self.whole.native(rows)[:, self._columns]
        return torch.from_numpy(used.astype(np.float32) @ self._basis)
