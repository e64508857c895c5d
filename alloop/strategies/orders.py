"""The two orders of coverage testing, over profiles packed as bits.

An input's profile is the set of targets that it covers. Rothermel et al. 2001, "Prioritizing Test
Cases for Regression Testing".
"""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np

from alloop.data.inputs import chunks
from alloop.strategies.base import Layered
from alloop.strategies.ranking import Selection, by_score, picks_first

_MOST_COUNTED = 2**16  # words at one time, which stay in the processor's cache
_MOST_LISTED = 2**19  # pairs of an input and a new target that it covers


class Ordered(Layered):
    order: Literal["total", "additional"] = "total"

    def reduction_key(self) -> object:
        return self.model_copy(update={"order": "total"})


def pack(covered: np.ndarray) -> np.ndarray:
    """Booleans (n, targets) as bytes, padded to whole 64-bit words."""
    packed = np.packbits(covered, axis=1)
    padding = np.zeros((len(packed), -packed.shape[1] % 8), np.uint8)
    return np.concatenate([packed, padding], axis=1)


def sizes(profiles: np.ndarray) -> np.ndarray:
    """(n,) how many targets each packed profile covers."""
    return np.bitwise_count(profiles.view(np.uint64)).sum(1, dtype=np.uint32).astype(np.int64)


def additional(profiles: np.ndarray, scores: np.ndarray, count: int, tiebreak: np.ndarray) -> Selection:
    """Greedily, most new targets first; when nothing new can be covered, the rest by score.

    A pick's reported score is the number of targets it added. The rest keep theirs, scaled to
    below 1, so that scores fall along the order.
    """
    reported = 0.5 * (scores - scores.min()) / (np.ptp(scores) or 1)
    picks = []
    for pick, gain in islice(_GreedyCoverage(profiles, tiebreak).picks(), count):
        picks.append(pick)
        reported[pick] = gain
    order = picks_first(np.array(picks, dtype=int), by_score(scores, tiebreak))
    return Selection(order[:count], reported)


class _GreedyCoverage:
    """The first picks are few and cover much, and are counted in bits. The rest are found from lists."""

    def __init__(self, profiles: np.ndarray, tiebreak: np.ndarray) -> None:
        self._words = profiles.view(np.uint64)
        self._uncovered = np.bitwise_or.reduce(self._words)
        self._rows_at_once = max(1, _MOST_COUNTED // self._words.shape[1])
        self._size = len(profiles)
        self._ties = self._size - 1 - tiebreak
        # One number that sorts by the gain when last counted, and then by the tie.
        self._priorities = sizes(profiles) * self._size + self._ties

    def picks(self) -> Iterator[tuple[int, int]]:
        """Each row that covers most new targets, and how many, until nothing new can be covered."""
        while self._priorities.sum() - self._ties.sum() > _MOST_LISTED * self._size:
            row = self._best_row()
            gain = int(self._priorities[row] // self._size)
            if not gain:
                return
            self._uncovered &= ~self._words[row]
            self._priorities[row] = self._ties[row]
            yield row, gain
        yield from self._picks_from_lists()

    def _best_row(self) -> int:
        """Lazily: a gain can only shrink, so a fresh count that beats every older one is the largest."""
        priorities = self._priorities
        rows = priorities.argmax(keepdims=True)
        most_rivals = 16
        while True:
            for part in chunks(rows, self._rows_at_once):
                priorities[part] = sizes(self._new_targets(part)) * self._size + self._ties[part]
            best = int(rows[priorities[rows].argmax()])
            rivals = np.flatnonzero(priorities > priorities[best])
            if not len(rivals):
                return best
            if len(rivals) > most_rivals:
                rivals = rivals[np.argpartition(priorities[rivals], -most_rivals)[-most_rivals:]]
            rows = np.append(rivals, best)
            most_rivals *= 8

    def _new_targets(self, rows: np.ndarray) -> np.ndarray:
        words = self._words[rows]
        words &= self._uncovered
        return words

    def _picks_from_lists(self) -> Iterator[tuple[int, int]]:
        """Covering a target takes one from the gain of each row that has it, so every gain stays exact."""
        rows, targets = self._open_pairs()
        gains = np.bincount(rows, minlength=self._size)
        priorities = gains * self._size + self._ties
        row_starts = np.append(0, gains.cumsum())
        sharers = rows[targets.argsort()]
        open_counts = np.bincount(targets)
        target_starts = open_counts.cumsum() - open_counts
        while True:
            row = int(priorities.argmax())
            gain = int(priorities[row] // self._size)
            if not gain:
                return
            own = targets[row_starts[row] : row_starts[row + 1]]
            np.subtract.at(priorities, sharers[_runs(target_starts[own], open_counts[own])], self._size)
            open_counts[own] = 0
            yield row, gain

    def _open_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the target of each bit that is still uncovered, by row."""
        rows = []
        targets = []
        for part in chunks(np.arange(self._size), self._rows_at_once):
            words = self._new_targets(part).ravel()
            filled = np.flatnonzero(words != 0)
            bits = np.flatnonzero(np.unpackbits(words[filled].view(np.uint8)).view(bool))
            positions, columns = np.divmod(64 * filled[bits // 64] + bits % 64, 64 * len(self._uncovered))
            rows.append(part[positions].astype(np.int32))
            targets.append(columns.astype(np.int32))
        return np.concatenate(rows), np.concatenate(targets)


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The consecutive positions from each start, one run after another."""
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + (starts + lengths - ends).repeat(lengths)
