"""Learning from the pool: spreads the labels over a graph of nearest neighbours.

The spreading is that of Zhou et al., "Learning with Local and Global Consistency" (NeurIPS 2003). The graph
of cubed cosine similarities, and training a network on the result, follow Iscen et al., "Label Propagation
for Deep Semi-supervised Learning" (CVPR 2019).
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from alloop.data.inputs import chunks
from alloop.seeds import stream
from alloop.signals.batch import RowBuffer

MOST_NODES = 20_000  # a larger pool is represented by a fixed random sample
_NEIGHBOURS = 10
_ALPHA = 0.9  # how far labels travel
_STEPS = 25
_CLASSES_AT_ONCE = 128
DOUBTFUL = 0.25  # of each class's pseudo-labels are left to the model, and so stay worth asking


class Graph:
    """The nearest neighbours among `count` rows, which `embedding` maps to unit vectors.

    Attributes:
        rows: The rows that are its nodes.
    """

    def __init__(self, embedding: Callable[[np.ndarray], Tensor], count: int, device: torch.device) -> None:
        self._embedding = embedding
        self.rows = np.sort(stream("graph").permutation(count)[:MOST_NODES])
        self._points = embedding(self.rows).to(device)
        affinity = self._affinity(self._points, _NEIGHBOURS + 1)  # each node is its own nearest
        affinity.setdiag(0)
        affinity = affinity + affinity.T
        degrees = np.asarray(affinity.sum(1))[:, 0]
        scale = sparse.diags(np.maximum(degrees, 1e-12) ** -0.5)
        self._normalised = (scale @ affinity @ scale).astype(np.float32).tocsr()

    def _affinity(self, points: Tensor, neighbours: int) -> sparse.csr_matrix:
        """(points, nodes): the cubed similarity of each point to its nearest nodes."""
        neighbours = min(neighbours, len(self.rows))
        similarities = RowBuffer(len(points))
        nodes = RowBuffer(len(points))
        for batch in points.split(256):
            nearest = (batch.to(self._points) @ self._points.T).topk(neighbours)
            similarities.extend(nearest.values)
            nodes.extend(nearest.indices)
        weights = similarities.values.flatten().cpu().numpy().clip(0) ** 3
        columns = nodes.values.flatten().cpu().numpy()
        row_starts = np.arange(len(points) + 1) * neighbours
        return sparse.csr_matrix((weights, columns, row_starts), (len(points), len(self.rows)))

    def pseudo_labels(self, rows: np.ndarray, targets: Tensor) -> tuple[np.ndarray, Tensor]:
        """Other rows of the pool, and the classes that reach them from the labelled `rows`."""
        best = np.zeros(len(self.rows), np.float32)
        total = np.zeros_like(best)
        classes = np.zeros(len(self.rows), np.int64)
        for block, scores in self._scores(rows, targets.numpy(), None):
            classes = np.where(scores.max(1) > best, block[scores.argmax(1)], classes)
            best = np.maximum(best, scores.max(1))
            total += scores.sum(1)
        reached = np.flatnonzero((best > 0) & ~np.isin(self.rows, rows))
        kept = reached[surest(classes[reached], best[reached] / total[reached], DOUBTFUL)]
        return self.rows[kept], torch.from_numpy(classes[kept])

    def leading_classes(
        self, rows: np.ndarray, labels: np.ndarray, count: int, prior: sparse.csc_matrix
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each node, the classes (nodes, count) of which most reaches it, and how much.

        `prior` (nodes, classes) enters beside the labels, each of which counts 1.
        """
        classes = np.zeros((len(self.rows), 0), np.int64)
        scores = np.zeros((len(self.rows), 0), np.float32)
        for block, more in self._scores(rows, labels, prior):
            classes = np.hstack([classes, np.broadcast_to(block, more.shape)])
            scores = np.hstack([scores, more])
            leading = np.argsort(-scores, kind="stable")[:, :count]
            classes = np.take_along_axis(classes, leading, 1)
            scores = np.take_along_axis(scores, leading, 1)
        return classes, scores

    def _scores(
        self, rows: np.ndarray, labels: np.ndarray, prior: sparse.csc_matrix | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few classes at a time, with how much of each reaches each node."""
        entries = self._entries(rows)
        present = np.unique(labels) if prior is None else np.arange(prior.shape[1])
        for block in chunks(present, _CLASSES_AT_ONCE):
            sources = entries @ (labels[:, None] == block).astype(np.float32)
            if prior is not None:
                sources = sources + prior[:, block].toarray()
            yield block, self._spread(sources)

    def _entries(self, rows: np.ndarray) -> sparse.csc_matrix:
        """(nodes, rows). A row enters at its nearest node, which is itself unless the pool was sampled."""
        if not len(rows):
            return sparse.csc_matrix((len(self.rows), 0), dtype=np.float32)
        return self._affinity(self._embedding(rows), 1).T

    def neighbourhood(self, votes: sparse.csr_matrix) -> Callable[[np.ndarray], np.ndarray]:
        """From the nodes' votes (nodes, classes): each class's share within two steps of rows, without their own."""
        steps = self._normalised
        nearest = steps @ votes
        returning = sparse.diags(np.asarray(steps.multiply(steps).sum(1)).ravel())
        around = (nearest + steps @ nearest - returning @ votes).tocsr()

        def shares(rows: np.ndarray) -> np.ndarray:
            nodes = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
            counts = around[nodes].toarray().clip(0)
            is_outside = self.rows[nodes] != rows
            if is_outside.any():
                affinity = self._affinity(self._embedding(rows[is_outside]), _NEIGHBOURS)
                counts[is_outside] = (affinity @ (votes + nearest)).toarray()
            return counts / counts.sum(1, keepdims=True).clip(1e-6)

        return shares

    def _spread(self, sources: np.ndarray) -> np.ndarray:
        """(nodes, classes): how much of each class reaches each node, from how much enters there."""
        scores = sources
        for _ in range(_STEPS):
            scores = sources + _ALPHA * (self._normalised @ scores)
        # Classes with many labels, or in dense regions, would otherwise flood their neighbours.
        return scores / np.sqrt(scores.sum(0).clip(1e-30))


def surest(classes: np.ndarray, confidence: np.ndarray, doubtful: float) -> np.ndarray:
    """Which pseudo-labels to keep: all but the least confident share of each class."""
    is_kept = np.zeros(len(classes), bool)
    for position in np.unique(classes):
        members = classes == position
        is_kept[members] = confidence[members] >= np.quantile(confidence[members], doubtful)
    return is_kept
