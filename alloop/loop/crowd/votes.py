"""The ballots of some items as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from alloop.data.dataset import Id
from alloop.store.records import Annotator, Source
from alloop.store.state import RunState
from alloop.tasks.base import Label


class Voter(NamedTuple):
    annotator: Annotator
    is_data: bool = False  # its labels came with the data, so they are not the owner's


_DATA = Voter(None, is_data=True)


@cache  # there are few voters, and very many votes
def _voter(annotator: Annotator, source: str) -> Voter:
    return Voter(annotator, source == Source.KNOWN)


class Poll(NamedTuple):
    """A copy of one item's ballot, which later answers leave alone."""

    id: Id
    votes: dict[Voter, Label]  # the first to answer comes first
    ruling: Label | None = None

    @classmethod
    def read(cls, state: RunState, id: Id) -> Self:
        ballot = state.ballots[id]
        votes = {_voter(annotator, vote.source): vote.label for annotator, vote in ballot.votes().items()}
        ruling = ballot.ruling()
        return cls(id, votes, ruling.label if ruling else None)

    @property
    def labels(self) -> list[Label]:
        return list(self.votes.values())

    @property
    def is_disputed(self) -> bool:
        labels = self.labels
        return self.ruling is None and any(label != labels[0] for label in labels)

    def of_people(self) -> Self:
        if _DATA not in self.votes:
            return self
        return self._replace(votes={voter: label for voter, label in self.votes.items() if voter != _DATA})

    def first_two(self) -> Self:
        if len(self.votes) <= 2:
            return self
        return self._replace(votes=dict(list(self.votes.items())[:2]))

    def plurality(self, lot: int = 0) -> Label:
        """The ruling, or else the label with most votes. Any whole number picks among those that tie."""
        if self.ruling is not None:
            return self.ruling
        labels = self.labels
        most = max(map(labels.count, labels))
        leading = [label for label in labels if labels.count(label) == most]
        return leading[lot % len(leading)]


@dataclass(frozen=True)
class Votes:
    """An entry for each vote, item by item. Every item has at least one."""

    polls: list[Poll]
    voters: list[Voter]
    item: np.ndarray  # positions in `polls`
    voter: np.ndarray  # positions in `voters`
    labels: list[Label]

    @classmethod
    def of(cls, polls: Iterable[Poll]) -> Self:
        polls = list(polls)
        positions: dict[Voter, int] = {}
        voter = [positions.setdefault(voter, len(positions)) for poll in polls for voter in poll.votes]
        item = np.repeat(np.arange(len(polls)), [len(poll.votes) for poll in polls])
        labels = [label for poll in polls for label in poll.votes.values()]
        return cls(polls, list(positions), item, np.array(voter, int), labels)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each item's votes begin."""
        return np.searchsorted(self.item, np.arange(len(self.polls)))

    @cached_property
    def is_ruled(self) -> np.ndarray:
        return np.array([poll.ruling is not None for poll in self.polls], bool)

    @property
    def rulings(self) -> list[Label]:
        """One for each item that `is_ruled`."""
        return [poll.ruling for poll in self.polls if poll.ruling is not None]

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """A value (votes, ...) for each vote, summed over each item's."""
        return sums(self.item, values, len(self.polls))

    def by_voter(self, values: np.ndarray) -> np.ndarray:
        return sums(self.voter, values, len(self.voters))


def sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Values (n, ...) added up by their groups (n,), which are numbered below `count`."""
    from scipy import sparse

    if values.ndim == 1:
        return np.bincount(groups, values, count)
    size = len(groups)
    members = sparse.csc_array((np.ones(size, values.dtype), groups, np.arange(size + 1)), (count, size))
    return (members @ values.reshape(size, -1)).reshape(count, *values.shape[1:])


def as_numbers(labels: list[Label], outputs: int = -1) -> np.ndarray:
    """(n, outputs), for labels that are one number or several."""
    return np.array(labels, float).reshape(len(labels), outputs)


def spreads(values: np.ndarray) -> np.ndarray:
    """The unit (outputs,) of each output, so that none outweighs the others."""
    deviations = values.std(0)
    return np.where(deviations > 0, deviations, 1.0)


def numbered(labels: Iterable[Label]) -> np.ndarray:
    """A whole number for each label of any kind, the same for equal ones."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(repr(label), len(numbers)) for label in labels], int)


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float
