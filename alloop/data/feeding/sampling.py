"""A loader's sampler, which was made for the whole pool, applied to the rows that are labelled."""

import copy
import inspect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils import data

from alloop.errors import DataError, cause, counted
from alloop.seeds import seeded

Epoch = list[np.ndarray]  # batches of positions among the labelled rows

_POWERS = (1.0, 0.5, 0.75, 0.25)
_MOST_EMPTY_EPOCHS = 1000


@dataclass(frozen=True, eq=False)
class Sampling:
    """By default each epoch has every labelled row once, shuffled.

    Attributes:
        share: The rows drawn in an epoch, as a multiple of those that there are.
        weights: One for each row of the pool.
        balancing: A row's weight is the size of its class to minus this power, so 1 draws all classes equally.
        sampler: One of the user's own kind, over `dataset`. It gives whole batches if `gives_batches`.
    """

    shuffles: bool = True
    drops_last: bool = False
    replacement: bool = False
    share: float = 1.0
    weights: np.ndarray | None = None
    balancing: float = 0.0
    sampler: Any = None
    dataset: Any = None
    gives_batches: bool = False

    @classmethod
    def of(cls, loader: data.DataLoader[Any], labels: list[Any] | None, notes: list[str]) -> "Sampling":
        batch_sampler: Any = loader.batch_sampler
        if type(batch_sampler) is not data.BatchSampler:
            return cls(sampler=batch_sampler, dataset=loader.dataset, gives_batches=True)
        sampler: Any = batch_sampler.sampler
        drops_last = batch_sampler.drop_last
        if type(sampler) in (data.SequentialSampler, list, range):
            return cls(shuffles=False)  # dropping the same rows in each epoch would waste their labels
        if type(sampler) in (data.SubsetRandomSampler, data.DistributedSampler):
            return cls(drops_last=drops_last)
        if type(sampler) not in (data.RandomSampler, data.WeightedRandomSampler):
            return cls(drops_last=drops_last, sampler=sampler, dataset=loader.dataset)
        count = len(loader.dataset)  # type: ignore[arg-type]
        drawn = {"drops_last": drops_last, "replacement": sampler.replacement, "share": len(sampler) / count}
        if type(sampler) is data.RandomSampler:
            return cls(**drawn)
        weights = sampler.weights.numpy()
        if len(weights) != count:
            raise DataError(
                f"The training loader's sampler has {counted(len(weights), 'weight')} for {counted(count, 'row')}."
            )
        balancing = 0.0 if labels is None else _balancing(weights, labels, notes)
        if balancing:  # the weights themselves would tell the pool's class counts
            return cls(balancing=balancing, **drawn)
        return cls(weights=weights, **drawn)

    def epochs(
        self, rows: np.ndarray, targets: Tensor, size: int, rng: np.random.Generator
    ) -> Iterator[Epoch]:
        """Endless. `size` is that of a batch."""
        if self.sampler is None:
            orders = (self._draw(rows, targets, rng) for _ in itertools.count())
            return (self._cut(order, size) for order in orders)
        return self._own_epochs(rows, size, int(rng.integers(2**32)))

    def _draw(self, rows: np.ndarray, targets: Tensor, rng: np.random.Generator) -> np.ndarray:
        if not self.shuffles:
            return np.argsort(rows, kind="stable")
        weights = np.ones(len(rows))
        if self.balancing:
            _, classes, counts = np.unique(targets.numpy(), axis=0, return_inverse=True, return_counts=True)
            weights = counts[classes.reshape(-1)].astype(float) ** -self.balancing
        elif self.weights is not None and self.weights[rows].any():
            weights = self.weights[rows]
        # A sampler that takes a part of a large pool in each epoch would leave next to nothing of a few rows.
        count = math.ceil(max(1.0, self.share) * len(rows))
        if not self.replacement:
            count = int(np.count_nonzero(weights))
        return rng.choice(len(rows), count, self.replacement, weights / weights.sum())

    def _cut(self, order: np.ndarray, size: int) -> Epoch:
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        if self.drops_last and len(batches) > 1 and len(batches[-1]) < size:
            batches.pop()
        if batches and len(batches[-1]) == 1 < size:  # batch normalisation needs two rows
            batches[-1] = np.append(batches[-1], order[0])
        return batches

    def _own_epochs(self, rows: np.ndarray, size: int, seed: int) -> Iterator[Epoch]:
        places = {position: [position] for position in range(len(rows))}
        with seeded(seed, "sampler"):
            sampler = _remade(self.sampler, self.dataset, rows, self.gives_batches)
        if sampler is None:  # it goes through the whole pool, and rows without a label are passed over
            sampler = copy.deepcopy(self.sampler, {id(self.dataset): self.dataset})
            places = defaultdict(list)
            for position, row in enumerate(rows.tolist()):
                places[row].append(position)
        last_filled = 0
        for number in itertools.count():
            epoch = self._own_epoch(sampler, number, places, size, seed)
            if epoch:
                last_filled = number
                yield epoch
            elif number - last_filled > _MOST_EMPTY_EPOCHS:
                raise DataError("The training loader's sampler never draws any of the labelled rows.")

    def _own_epoch(
        self, sampler: Any, number: int, places: dict[int, list[int]], size: int, seed: int
    ) -> Epoch:
        def labelled(indices: Iterable[Any]) -> np.ndarray:
            return np.array([position for index in indices for position in places.get(int(index), ())], int)

        try:
            with seeded(seed, number):
                if hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(number)
                if not self.gives_batches:
                    return self._cut(labelled(sampler), size)
                batches = [labelled(batch) for batch in sampler]
        except Exception as error:
            raise DataError(f"The training loader's sampler failed ({cause(error)}).") from error
        return [np.resize(batch, max(2, len(batch))) for batch in batches if len(batch)]


def _balancing(weights: np.ndarray, labels: list[Any], notes: list[str]) -> float:
    """The power by which each row's weight follows from the size of its class; 0 if none does."""
    _, first_rows, classes, counts = np.unique(
        list(map(str, labels)), return_index=True, return_inverse=True, return_counts=True
    )
    by_class = weights[first_rows]
    if not 1 < len(counts) < len(labels) or not np.allclose(weights, by_class[classes], atol=0):
        return 0.0
    for power in _POWERS:
        scaled = by_class * counts**power
        if np.allclose(scaled, scaled[0], rtol=1e-3, atol=0):
            return power
    if by_class.min() < by_class.max() and counts.min() < counts.max():
        notes.append(
            "The training loader's sampler has one weight for each class, and those are kept. If they were "
            "computed from the whole training set, its hidden labels help the model for free."
        )
    return 0.0


def _remade(sampler: Any, dataset: Any, rows: np.ndarray, gives_batches: bool) -> Any:
    """The same kind of sampler for these rows alone, if it keeps its arguments as attributes and draws them all."""
    with suppress(Exception):
        remade = _made_for(sampler, dataset, rows)
        trial = _made_for(sampler, dataset, rows)
        drawn = {int(index) for index in (itertools.chain(*trial) if gives_batches else trial)}
        if drawn and drawn <= set(range(len(rows))):
            return remade
    return None


def _made_for(value: Any, dataset: Any, rows: np.ndarray) -> Any:
    if isinstance(value, data.Dataset) or value is dataset:
        return data.Subset(value, rows.tolist())
    is_sequence = isinstance(value, list | tuple | np.ndarray | Tensor)
    if is_sequence and np.ndim(value[:1]) and len(value) == len(dataset):
        return value[rows] if hasattr(value, "shape") else [value[row] for row in rows]
    if type(value) is int and value == len(dataset):
        return len(rows)
    if not hasattr(value, "__iter__") or not hasattr(value, "__dict__"):
        return copy.deepcopy(value)
    names = inspect.signature(type(value)).parameters
    return type(value)(**{name: _made_for(getattr(value, name), dataset, rows) for name in names})
