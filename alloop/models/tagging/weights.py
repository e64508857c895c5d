"""The tagger's weights: how they score each tag of each piece, and how they are fitted.

A piece's scores add up those of its clues, of the words around it, and of any encoder's vector.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from alloop.models.tagging import clues
from alloop.models.tagging.crf import Chains
from alloop.models.tagging.pieces import Pieces
from alloop.tasks.spans.tags import OUTSIDE

# Chosen on a tenth of Snips' training set and on WNUT 2017's development set.
_PENALTY = 0.1
_ITERATIONS = 40
_MISSED = 3.0  # the margin by which a span's tag is to beat the outside; Gimpel and Smith 2010, "Softmax-Margin CRFs"
_TRANSITION_SIZE = 3.0
_VECTOR_SIZE = 2.5
_CONTEXT_SIZE = 2.0
_MOST_WEIGHTS = 2**22  # of each kind


@dataclass(frozen=True)
class Reading:
    """Texts as the tagger reads them.

    Attributes:
        keys: (p, clues) from `clues.keys_of`.
        vectors: (p, units) an encoder's; without one there are no units.
    """

    pieces: Pieces
    keys: np.ndarray
    vectors: Tensor

    @classmethod
    def of(cls, pieces: Pieces, vectors: Tensor | None) -> Self:
        if vectors is None:
            vectors = torch.zeros(len(pieces), 0)
        return cls(pieces, clues.keys_of(pieces), vectors.float().cpu())


@dataclass(frozen=True)
class Weights:
    clue_keys: Tensor  # (clues,) in ascending order
    word_keys: Tensor  # (words,) likewise
    of_clues: Tensor  # (clues, tags)
    of_words: Tensor  # (words, tags)
    of_vectors: Tensor  # (units, tags)
    mean_vector: Tensor  # (units,)
    transitions: Tensor  # (tags, tags)

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name).contiguous() for field in fields(self)}

    def marginals(self, reading: Reading) -> Tensor:
        """(p, tags) the probability of each tag."""
        design = _Design(reading, self.clue_keys.numpy(), self.word_keys.numpy(), self.mean_vector)
        scores = design.scores(self.of_clues, self.of_words, self.of_vectors)
        return design.chains.posterior(scores, self.transitions).marginals.float()


class _Design:
    """A reading as matrices."""

    def __init__(
        self, reading: Reading, clue_keys: np.ndarray, word_keys: np.ndarray, mean_vector: Tensor
    ) -> None:
        self.chains = Chains(reading.pieces.places)
        self._clues = clues.matrix(reading.keys, clue_keys)
        self._vectors = reading.vectors - mean_vector
        owners = self.chains.owners
        lengths = np.bincount(owners)
        members = sparse.csr_array(
            (np.ones(len(owners)), (owners, np.arange(len(owners)))), (len(lengths), len(owners))
        )
        # A word counts once in its chain, however often it occurs.
        has_word = (members @ clues.matrix(reading.keys[:, :1], word_keys)).sign()
        self._words = sparse.csr_array(
            has_word * (_CONTEXT_SIZE * lengths[:, None] ** -0.5), dtype=np.float32
        )
        self._owners = torch.from_numpy(owners)

    def scores(self, of_clues: Tensor, of_words: Tensor, of_vectors: Tensor) -> Tensor:
        around = _SparseProduct.apply(self._words, of_words)
        return _SparseProduct.apply(self._clues, of_clues) + around[self._owners] + self._vectors @ of_vectors


class _SparseProduct(torch.autograd.Function):
    """SciPy's product is several times as fast as torch's."""

    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, weights: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ weights.detach().numpy())

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ slope.contiguous().numpy())


@torch.enable_grad()
def fit(reading: Reading, tags: Tensor, width: int) -> Weights:
    """The least penalised loss for the tags (p,), as far as a fixed number of steps gets."""
    clue_keys, word_keys = clues.worth_learning(reading.keys, _MOST_WEIGHTS // width)
    mean_vector = reading.vectors.mean(0).nan_to_num()
    spread = float((reading.vectors - mean_vector).norm(dim=1).mean().nan_to_num())
    vector_size = _VECTOR_SIZE / (spread or 1.0)
    design = _Design(reading, clue_keys, word_keys, mean_vector)
    sharing = _sharing(width)
    margins = torch.zeros(len(tags), width)
    margins[tags != OUTSIDE, OUTSIDE] = _MISSED

    sizes = (len(clue_keys), len(word_keys), len(mean_vector), width)
    free = torch.zeros(sum(sizes), width, requires_grad=True)
    optimizer = torch.optim.LBFGS([free], max_iter=_ITERATIONS, history_size=5, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        of_clues, of_words, of_vectors, transitions = free.split(sizes)
        scores = design.scores(of_clues, of_words, vector_size * of_vectors) @ sharing + margins
        loss = design.chains.loss(scores, _TRANSITION_SIZE * transitions, tags)
        loss.backward()
        assert free.grad is not None
        free.grad.add_(free.detach(), alpha=_PENALTY)
        return loss.detach() + _PENALTY / 2 * free.detach().square().sum()

    optimizer.step(objective)
    of_clues, of_words, of_vectors, transitions = free.detach().split(sizes)
    return Weights(
        torch.from_numpy(clue_keys),
        torch.from_numpy(word_keys),
        of_clues @ sharing,
        of_words @ sharing,
        vector_size * of_vectors @ sharing,
        mean_vector,
        _TRANSITION_SIZE * transitions,
    )


def _sharing(width: int) -> Tensor:
    """(tags, tags) the root of the weights' prior covariance.

    What is learnt of a tag carries over to the other of its class, and to the same tag of other classes.
    """
    tags = torch.arange(width)
    classes = (tags + 1) // 2
    roles = torch.where(tags == OUTSIDE, 0, 2 - tags % 2)
    covariance = torch.eye(width) + (classes[:, None] == classes) + (roles[:, None] == roles)
    return torch.linalg.cholesky(covariance).T
