"""The two orders of coverage testing, over profiles packed as bits."""

import heapq
from typing import Literal

import numpy as np

from alloop.strategies.base import Layered, Selection, by_score


class Ordered(Layered):
    order: Literal["total", "additional"] = "total"

    def measure(self) -> object:
        return self.model_copy(update={"order": "total"})


def pack(covered: np.ndarray) -> np.ndarray:
    """Booleans (n, targets) as bytes, padded to whole 64-bit words."""
    packed = np.packbits(covered, axis=1)
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))


def sizes(profiles: np.ndarray) -> np.ndarray:
    return np.bitwise_count(profiles.view(np.uint64)).sum(1, dtype=np.int64)


def additional(profiles: np.ndarray, scores: np.ndarray, count: int, tiebreak: np.ndarray) -> Selection:
    """Greedily, most new targets first; when nothing new can be covered, the rest by score.

    A pick's reported score is the number of targets it added. The rest keep theirs, scaled to
    below 1, so that scores fall along the order.
    """
    words = profiles.view(np.uint64)
    uncovered = np.bitwise_or.reduce(words)
    left = int(np.bitwise_count(uncovered).sum())
    # A gain can only shrink, so one that is still the largest after an update is the largest.
    heap = list(zip((-sizes(profiles)).tolist(), tiebreak.tolist(), range(len(words)), strict=True))
    heapq.heapify(heap)
    reported = 0.5 * (scores - scores.min()) / (np.ptp(scores) or 1)
    picks: list[int] = []
    while left and len(picks) < count:
        stale, tie, row = heap[0]
        gain = int(np.bitwise_count(words[row] & uncovered).sum())
        if gain != -stale:
            heapq.heapreplace(heap, (-gain, tie, row))
            continue
        heapq.heappop(heap)
        picks.append(row)
        uncovered &= ~words[row]
        reported[row], left = gain, left - gain
    rest = by_score(scores, tiebreak)
    return Selection(np.concatenate([picks, rest[~np.isin(rest, picks)]]).astype(int)[:count], reported)
