"""The order in which inputs are asked. However early it is broken off, what was asked is a stratified sample.

No answer has a say in it. So the estimate is exactly unbiased, and a correction or a larger budget changes
nothing that was asked.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

# Each of the first questions after the very first splits the inputs before one more stratum.
_SPLITS = (4, 2, 6, 1, 3, 5, 7)
_STRATA = len(_SPLITS) + 1
# Faults that the model was sure of may hide wherever labels are sparse, and the interval must allow for them.
# So labels are at first spread evenly, and the even share then falls: halfway to its least at this many labels.
_EVEN_LABELS = 60
_LEAST_EVEN_SHARE = 0.5
_EVEN_SHARE_OF_BOUNDS = 0.6


@dataclass(frozen=True)
class Strata:
    """What the model's doubts alone decide.

    Attributes:
        of_rows: (n,) each input's stratum, from the surest to the most doubtful.
        originals: (n,) for each input, the first row that it is a copy of, or its own.
        turns: The stratum of each question, after every stratum has had one.
    """

    of_rows: np.ndarray
    originals: np.ndarray
    turns: np.ndarray

    @classmethod
    def by_doubt(cls, doubts: np.ndarray, tiebreak: np.ndarray, originals: np.ndarray) -> Self:
        """`doubts` (n,) are the supposed chances of a fault. They need not be calibrated, or even sensible."""
        needs = _needs(doubts[originals])
        distinct = np.unique(originals)
        distinct = distinct[np.lexsort((tiebreak[distinct], doubts[distinct]))]
        weights = _EVEN_SHARE_OF_BOUNDS + (1 - _EVEN_SHARE_OF_BOUNDS) * needs
        masses = np.bincount(originals, weights)[distinct]
        middles = (masses.cumsum() - masses / 2) / masses.sum()
        _, numbers = np.unique((middles * _STRATA).astype(int), return_inverse=True)
        of_originals = np.zeros(len(doubts), int)
        of_originals[distinct] = numbers
        of_rows = of_originals[originals]
        return cls(of_rows, originals, _turns(of_rows, needs, np.bincount(numbers)))


def _needs(doubts: np.ndarray) -> np.ndarray:
    """How many labels each input deserves, with a mean of 1.

    Half is Neyman's allocation if the doubts are calibrated. Half goes by their rank, in case they are not.
    """
    chances = doubts.clip(np.finfo(float).tiny, 0.5)
    deviations = np.sqrt(chances * (1 - chances))
    by_rank = rankdata(doubts) ** 3.0
    return (deviations / deviations.mean() + by_rank / by_rank.mean()) / 2


def _turns(of_rows: np.ndarray, needs: np.ndarray, distinct_counts: np.ndarray) -> np.ndarray:
    """Huntington and Hill's apportionment, to shares that change with the number of labels."""
    total = len(of_rows)
    labels = np.geomspace(1, 2 * total / _LEAST_EVEN_SHARE, 500)
    even = _LEAST_EVEN_SHARE + (1 - _LEAST_EVEN_SHARE) * _EVEN_LABELS / (_EVEN_LABELS + labels)
    due = []
    for stratum, count in enumerate(distinct_counts):
        own = needs[of_rows == stratum]
        deserved = labels * (even * len(own) + (1 - even) * own.sum()) / total
        had = np.arange(1.0, count)
        due.append(np.interp(np.sqrt(had * (had + 1)), deserved, labels))
    strata = np.repeat(np.arange(len(distinct_counts)), distinct_counts - 1)
    return strata[np.argsort(np.concatenate(due), kind="stable")]


@dataclass(frozen=True)
class Cell:
    """A part of the inputs, and a uniform sample of it.

    Attributes:
        size: How many inputs it has.
        questions: For each sampled input, the position of the question that answers it.
    """

    size: int
    questions: np.ndarray


@dataclass(frozen=True)
class Sample:
    """The n inputs in a random order, and when each is asked.

    Attributes:
        rows: (n,) in that order.
        strata: (n,) the stratum of each.
        questions: (n,) the position of the question that answers each. Copies share one.
    """

    rows: np.ndarray
    strata: np.ndarray
    questions: np.ndarray

    @classmethod
    def draw(cls, strata: Strata, rng: np.random.Generator) -> Self:
        return cls.in_order(strata, rng.permutation(len(strata.of_rows)))

    @classmethod
    def in_order(cls, strata: Strata, rows: np.ndarray) -> Self:
        """Within a stratum, inputs are asked in the order of `rows`."""
        of_rows = strata.of_rows[rows]
        originals = strata.originals[rows]
        firsts = np.sort(np.unique(originals, return_index=True)[1])
        _, heads = np.unique(of_rows, return_index=True)
        opening = _opening(heads)
        rest = np.setdiff1d(firsts, heads)
        questions = np.zeros(len(rows), int)  # by original
        questions[originals[opening]] = np.arange(len(opening))
        by_stratum = rest[np.argsort(of_rows[rest], kind="stable")]
        questions[originals[by_stratum]] = len(opening) + np.argsort(strata.turns, kind="stable")
        return cls(rows, of_rows, questions[originals])

    def asked_rows(self) -> np.ndarray:
        """The row of every question, in the order of asking."""
        _, firsts = np.unique(self.questions, return_index=True)
        return self.rows[firsts]

    def cells(self, asked: int) -> list[Cell]:
        """After this many questions, which is one or more."""
        of_rows = _merged(self.strata, asked)
        cells = []
        for number in range(of_rows.max() + 1):
            questions = self.questions[of_rows == number]
            # Copies count up to the first input that was not asked. That keeps the mean unbiased (Pathak 1976).
            is_sampled = np.logical_and.accumulate(questions < asked)
            cells.append(Cell(len(questions), questions[is_sampled]))
        return cells


def _merged(strata: np.ndarray, count: int) -> np.ndarray:
    """Neighbouring strata joined into `count` cells, where there are more strata than that."""
    last = strata.max()
    splits = [split for split in _SPLITS if split <= last]
    return np.searchsorted(sorted(splits[: count - 1]), strata, side="right")


def _opening(heads: np.ndarray) -> list[int]:
    """The place of each stratum's first input, ordered so that any first few are the first of as many cells."""
    strata = np.arange(len(heads))
    opening: list[int] = []
    for count in range(1, len(heads) + 1):
        cells = _merged(strata, count)
        firsts = {int(heads[cells == cell].min()) for cell in range(count)}
        opening += firsts.difference(opening)
    return opening
