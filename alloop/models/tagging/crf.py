"""A linear-chain conditional random field over rows of pieces, without padding.

Lafferty, McCallum and Pereira 2001, "Conditional Random Fields: Probabilistic Models for Segmenting and Labeling
Sequence Data".
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from alloop.numerics import in_double

LONGEST_CHAIN = 200  # pieces. A longer text is several chains, which are worked out side by side
_FORBIDDEN = -30.0
_FLOOR = -50.0  # below a piece's best score, so that no product rounds to zero


class Posterior(NamedTuple):
    log_partition: Tensor  # summed over the chains
    marginals: Tensor  # (p, tags) the probability of each tag
    transitions: Tensor  # (tags, tags) how often each is expected


class Chains:
    """`places` (p,) are the positions of pieces in their texts.

    Attributes:
        owners: (p,) the number of each one's chain.
    """

    def __init__(self, places: np.ndarray) -> None:
        steps = places % LONGEST_CHAIN
        starts = np.flatnonzero(steps == 0)
        self.owners = (steps == 0).cumsum() - 1
        lengths = np.diff(starts, append=len(places))
        longest_first = np.argsort(-lengths, kind="stable")
        # The pieces at each step. The chains that go on are always the first of those before.
        self._steps = [
            torch.from_numpy(starts[longest_first[: (lengths > step).sum()]] + step)
            for step in range(lengths.max(initial=0))
        ]
        self._following = torch.from_numpy(np.flatnonzero(steps > 0))

    def posterior(self, scores: Tensor, transitions: Tensor) -> Posterior:
        """The forward-backward algorithm, for scores (p, tags) and learnt transitions (tags, tags). No gradient."""
        scores = in_double(scores.detach()).cpu()
        moves = _constrained(in_double(transitions.detach()).cpu()).exp()
        best = scores.amax(1, keepdim=True)
        weights = (scores - best).clamp_min_(_FLOOR).exp_()

        forward = weights.clone()
        sums = torch.ones(len(scores), 1, dtype=scores.dtype)
        for number, pieces in enumerate(self._steps):
            reached = forward[pieces]
            if number:
                reached *= forward[pieces - 1] @ moves
            sums[pieces] = reached.sum(1, keepdim=True)
            forward[pieces] = reached / sums[pieces]

        weights /= sums
        backward = torch.ones_like(forward)
        for pieces in reversed(self._steps[1:]):
            backward[pieces - 1] = (weights[pieces] * backward[pieces]) @ moves.T

        later = self._following
        expected = moves * (forward[later - 1].T @ (weights[later] * backward[later]))
        return Posterior(sums.log().sum() + best.sum(), forward.mul_(backward), expected)

    def loss(self, scores: Tensor, transitions: Tensor, tags: Tensor) -> Tensor:
        """The negative log-likelihood of tags (p,), with its gradient."""
        posterior = self.posterior(scores, transitions)
        # The log-partition's gradient is the expected counts, so it need not be traced.
        slope = (scores * posterior.marginals.to(scores)).sum()
        slope = slope + (transitions * posterior.transitions.to(transitions)).sum()
        later = self._following
        right = scores.gather(1, tags[:, None]).sum() + transitions[tags[later - 1], tags[later]].sum()
        return (slope - right) + (float(posterior.log_partition) - slope.detach())


def _constrained(transitions: Tensor) -> Tensor:
    """A span goes on only after a tag of its own class."""
    tags = torch.arange(len(transitions))
    classes = (tags + 1) // 2
    goes_on = (tags > 0) & (tags % 2 == 0)
    return transitions + _FORBIDDEN * (goes_on & (classes[:, None] != classes))
