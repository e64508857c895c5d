"""Principal components of sparse rows, by the randomised SVD of Halko, Martinsson and Tropp (2011).

`torch.svd_lowrank` takes the same steps, but centres its matrix by making it dense.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_POWER_ITERATIONS = 2


def principal_axes(rows: sparse.csr_matrix, count: int) -> tuple[Tensor, Tensor]:
    """The mean (columns,) and the leading axes (columns, count) of fewer rows than columns."""
    rows = rows.astype(np.float32)
    mean = torch.from_numpy(np.asarray(rows.mean(0, dtype=float), np.float32).ravel())

    def centred_times(vectors: Tensor) -> Tensor:
        return torch.from_numpy(rows @ vectors.numpy()) - mean @ vectors

    def transposed_times(vectors: Tensor) -> Tensor:
        return torch.from_numpy(rows.T @ vectors.numpy()).addr_(mean, vectors.sum(0), alpha=-1)

    span = torch.linalg.qr(transposed_times(torch.randn(rows.shape[0], count))).Q
    for _ in range(_POWER_ITERATIONS):
        scores = torch.linalg.qr(centred_times(span)).Q
        span = torch.linalg.qr(transposed_times(scores)).Q
    rotation = torch.linalg.svd(centred_times(span).T, full_matrices=False).U
    return mean, span @ rotation
