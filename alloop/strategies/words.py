"""For spans: the texts that settle most of the pool's doubt about its words, for the least reading."""

import heapq

import numpy as np
import torch
from pydantic import PositiveInt
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from alloop.signals.batch import Signals
from alloop.strategies.base import MOST_CANDIDATES, Strategy
from alloop.strategies.batches import Picks
from alloop.strategies.confidence import margin
from alloop.strategies.context import Context
from alloop.strategies.ranking import Selection
from alloop.tasks.base import Trait

_WORDS = 64  # of each text, the most doubted
_SETTLED = 0.8  # the share of the doubt about a word that a label is taken to remove
_KEYS = 2**52  # that double precision tells apart


def cover_words(doubts: sparse.csr_array, costs: np.ndarray, count: int) -> Picks:
    """Greedily, by gain for cost. `doubts` are (texts, words). Among equals the first row wins.

    A word is worth the doubt about it in all texts. A text gains that as far as the word is doubted there, since
    that is how much its label would teach.
    """
    worth = doubts.sum(0)
    teaching = doubts.minimum(1).tocsr()
    heap = [(-gain, row) for row, gain in enumerate((teaching @ worth / costs).tolist())]
    heapq.heapify(heap)
    picks: list[int] = []
    gains = []
    while len(picks) < count:
        _, row = heapq.heappop(heap)
        own = slice(teaching.indptr[row], teaching.indptr[row + 1])
        words = teaching.indices[own]
        gain = float(teaching.data[own] @ worth[words] / costs[row])
        # A gain can only shrink, so one that beats every older figure is the largest.
        if heap and (-gain, row) > heap[0]:
            heapq.heappush(heap, (-gain, row))
            continue
        picks.append(row)
        gains.append(gain)
        worth[words] *= 1 - _SETTLED * teaching.data[own]
    return picks, gains


class WordCoverage(Strategy):
    """Spans: short texts whose doubtful words are common in the pool, and differ. It is what auto does there.

    A feature-based submodular selection under a cost, after Kirchhoff and Bilmes 2014, "Submodularity for Data
    Selection in Machine Translation", with the model's margin as the weight.
    """

    name = "word-coverage"
    requires = (Trait.SPANS,)

    candidates: PositiveInt = MOST_CANDIDATES

    def most_candidates(self) -> int:
        return self.candidates

    def reduce(self, signals: Signals) -> Tensor:
        """(n, 1 + 2 * _WORDS): a text's cost, and its most doubted words' doubts and keys."""
        room = (0, max(0, _WORDS - signals.words.shape[1]))
        words = F.pad(signals.words, room)
        doubts = F.pad(margin(signals.choices), room) * (words != 0)
        kept = doubts.argsort(dim=1, descending=True, stable=True)[:, :_WORDS]
        kept_doubts = doubts.gather(1, kept)
        # Of a long text, the words that are kept pay for their share of its doubt.
        shares = (kept_doubts.sum(1) / doubts.sum(1)).nan_to_num(1)
        costs = shares * (words != 0).sum(1).clamp_min(1)
        return torch.cat([costs[:, None], kept_doubts, (words.gather(1, kept) % _KEYS).double()], 1)

    def select(self, values: Tensor, count: int, context: Context) -> Selection:
        sample = context.sample(self.candidates)
        costs, doubts, keys = (part.numpy() for part in values.cpu()[sample].split([1, _WORDS, _WORDS], 1))
        rows, places = np.nonzero(doubts)
        distinct, columns = np.unique(keys[rows, places], return_inverse=True)
        matrix = sparse.csr_array((doubts[rows, places], (rows, columns)), (len(sample), len(distinct)))
        picks, gains = cover_words(matrix, costs[:, 0], min(count, len(sample)))
        mean_doubts = values[:, 1 : 1 + _WORDS].sum(1) / values[:, 0]
        return Selection.from_picks(sample[picks], gains, mean_doubts, count, context.tiebreak)
