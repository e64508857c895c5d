"""Kernel ridge regression on the pool's embedding. It judges each labelled row without that row's own label."""

import numpy as np

from alloop.seeds import stream

_SAMPLE = 1000


def typical_distance(points: np.ndarray) -> float:
    """The median squared distance among unit vectors (n, units)."""
    sample = points[stream("nearness").permutation(len(points))[:_SAMPLE]]
    return max(float(np.median(2 - 2 * sample @ sample.T)), 1e-6)


def kernel(points: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """(points, centres), Gaussian."""
    return np.exp((2 * points @ centres.T - 2) / width)


def regress(among: np.ndarray, values: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """From the kernel among some rows: the dual weights, and each row's values as all the others predict them."""
    inverse = np.linalg.inv(among + noise * np.eye(len(among)))
    weights = inverse @ values
    return weights.astype(np.float32), values - weights / np.diag(inverse)[:, None]
