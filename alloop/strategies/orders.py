"""The two orders of coverage testing, over profiles packed as bits."""

from typing import Literal

import numpy as np

from alloop.strategies.base import Layered, Selection, by_score

_MOST_COUNTED = 2**22  # words at one time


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
    size = len(words)
    ties = size - 1 - tiebreak
    keys = sizes(profiles) * size + ties  # the gain when last counted, then the tie
    reported = 0.5 * (scores - scores.min()) / (np.ptp(scores) or 1)
    picks: list[int] = []
    while left and len(picks) < count:
        # A gain can only shrink, so a fresh count that beats every older one is the largest.
        rows, most = keys.argmax(keepdims=True), 16
        while True:
            keys[rows] = sizes(words[rows] & uncovered) * size + ties[rows]
            row = int(rows[keys[rows].argmax()])
            if not len(rows := np.flatnonzero(keys > keys[row])):
                break
            if len(rows) > most:
                rows = rows[np.argpartition(keys[rows], -most)[-most:]]
            rows, most = np.append(rows, row), min(4 * most, _MOST_COUNTED // words.shape[1] + 1)
        picks.append(row)
        uncovered &= ~words[row]
        reported[row] = gain = keys[row] // size
        left, keys[row] = left - gain, -1
    rest = by_score(scores, tiebreak)
    return Selection(np.concatenate([picks, rest[~np.isin(rest, picks)]]).astype(int)[:count], reported)
