"""The inputs that are set aside for measuring, and the order in which they make a random sample.

A fixed random part of the pool is reserved before anything is chosen. Drawing from whatever the
strategy has left would flatter the model, since the strategy takes the hard inputs out.

Rows that join the pool together form a cohort. A sample that was drawn before a cohort came knows
nothing of it, so the sample is not simply every held-out label. It follows a fixed random order of
the whole reserve: each place is filled by the next held-out label of that place's cohort, and the
sample ends where a cohort has none left. That is a simple random sample of the pool as it is now.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from alloop.seeds import derive
from alloop.store.run import Store

_CONTENTS = "reserve"
_SIZES = "reserve cohorts"
_CLOSED = "reserve closed"


def reserved(digests: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Which rows are reserved. By content, so that copies fall on one side and new rows move nothing."""
    return _lots(digests, seed) < share


def _lots(digests: np.ndarray, seed: int) -> np.ndarray:
    """A random number from 0 to 1 for each content."""
    odd_multiplier = np.uint64((derive(seed, "reserve") << 32) | derive(seed, "holdout") | 1)
    return (digests * odd_multiplier) / 2.0**64


def enrol(store: Store, digests: np.ndarray, labelled: np.ndarray) -> bool:
    """Record a pool's new reserved contents as a cohort, but for `labelled` ones.

    Says whether the reserve has gained on the stored pool's, as it also does where removed rows are back.
    """
    settings = store.get("settings")
    recorded = _recorded(store)
    new = digests[reserved(digests, settings.get("holdout") or 0.0, settings["seed"])]
    new = np.setdiff1d(new, np.concatenate([recorded, labelled]))
    if not len(new):
        return len(np.setdiff1d(np.intersect1d(recorded, digests), store.pool_digests())) > 0
    store.put(_CONTENTS, np.concatenate([recorded, new]).astype("<u8").tobytes())
    store.put(_SIZES, [*store.get(_SIZES, []), len(new)])
    return True


def _recorded(store: Store) -> np.ndarray:
    return np.frombuffer(store.get(_CONTENTS, b""), "<u8")


def close(store: Store) -> None:
    """For good, before rows are asked from the whole pool. What is then left of the reserve is no random part."""
    store.put(_CLOSED, True)


def open_share(store: Store) -> float:
    """Of the pool, which is kept from the strategy."""
    if store.get(_CLOSED):
        return 0.0
    return store.get("settings").get("holdout") or 0.0


def is_recorded(store: Store) -> bool:
    return store.get(_SIZES) is not None


def forget(store: Store) -> None:
    store.put(_CONTENTS, b"")
    store.put(_SIZES, [])


@dataclass(frozen=True)
class Reserve:
    """The reserved contents that are in the pool now, in their random order."""

    contents: np.ndarray
    cohorts: np.ndarray
    removed_share: float  # of those that were ever reserved

    @classmethod
    def read(cls, store: Store, digests: np.ndarray) -> Self:
        contents = _recorded(store)
        sizes = store.get(_SIZES, [])
        if not len(contents):
            return cls(contents, np.arange(0), 0.0)
        cohorts = np.repeat(np.arange(len(sizes)), sizes)
        order = np.argsort(_lots(contents, store.get("settings")["seed"]))
        order = order[np.isin(contents[order], digests)]
        return cls(contents[order], cohorts[order], 1 - len(order) / len(contents))

    def is_outgrown(self, store: Store) -> bool:
        """Whether another loop has since recorded reserved contents that this pool lacks."""
        recorded = _recorded(store)
        if len(recorded) <= len(self.contents):
            return False
        return bool(np.isin(np.setdiff1d(recorded, self.contents), store.pool_digests()).any())

    @cached_property
    def _cohort_of(self) -> dict[int, int]:
        return dict(zip(self.contents.tolist(), self.cohorts.tolist(), strict=True))

    def __contains__(self, content: int) -> bool:
        return content in self._cohort_of

    def sample(self, drawn: Iterable[int]) -> list[int]:
        """Of the distinct contents that were drawn, in that order, those that are a random sample."""
        queues = self._by_cohort(drawn)
        sample = []
        for cohort in self.cohorts.tolist():
            if not queues.get(cohort):
                break
            sample.append(queues[cohort].popleft())
        return sample

    def draws(self, drawn: Iterable[int], shuffled: Iterable[int]) -> Iterator[int]:
        """The `shuffled` contents, none drawn so far, in the order that lengthens the sample soonest."""
        old = self._by_cohort(drawn)
        new = self._by_cohort(shuffled)
        for cohort in self.cohorts.tolist():
            if old.get(cohort):
                old[cohort].popleft()
            elif new.get(cohort):
                yield new[cohort].popleft()

    def _by_cohort(self, contents: Iterable[int]) -> dict[int, deque[int]]:
        queues: dict[int, deque[int]] = {}
        for content in contents:
            if content in self:
                queues.setdefault(self._cohort_of[content], deque()).append(content)
        return queues
