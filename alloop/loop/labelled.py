"""The store's answers by row of the pool. Only what is new is read, so a late round costs no more."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alloop.data.dataset import Dataset, Id
from alloop.errors import MismatchError
from alloop.loop.reserve import Reserve, open_share
from alloop.models.base import TrainingSet
from alloop.store import edits
from alloop.store.records import Annotation
from alloop.store.run import Store
from alloop.tasks.base import Label, Task


@dataclass(frozen=True)
class LabelledPool:
    """The pool as it stood after one annotation."""

    dataset: Dataset
    reserve: Reserve
    used: np.ndarray  # (n,) whether each row was asked or is known
    asked: np.ndarray  # (n,)
    drawn: dict[int, int]  # by content, the first row that was asked for measuring; in the order of asking
    labels: dict[int, Label]  # by row
    first_labels: dict[int, Label]  # before any correction, other than by undo
    answered: frozenset[int]  # the rows with a label or a skip
    warm_start: bool
    holdout_share: float  # of what is asked from now on

    @property
    def rows_left(self) -> int:
        return len(self.used) - int(self.used.sum())

    @cached_property
    def training_rows(self) -> np.ndarray:
        """The labelled rows, but for held-out ones and their copies."""
        rows = self._labelled_rows()
        held_out = np.fromiter(self.drawn, np.uint64, len(self.drawn))
        if self.warm_start:  # the weights would not forget a row that is drawn later
            held_out = np.concatenate([held_out, self.reserve.contents])
        return rows[~np.isin(self.dataset.inputs.digests[rows], held_out)]

    def training_set(self, task: Task) -> TrainingSet:
        return self._labelled_set(task, self.training_rows)

    def whole_set(self, task: Task) -> TrainingSet:
        """Every label, held-out ones included."""
        return self._labelled_set(task, self._labelled_rows())

    def _labelled_rows(self) -> np.ndarray:
        # In pool order, so that the order of answering changes nothing.
        return np.sort(np.fromiter(self.labels, int, len(self.labels)))

    def _labelled_set(self, task: Task, rows: np.ndarray) -> TrainingSet:
        targets = task.encode([self.labels[row] for row in rows.tolist()])
        return TrainingSet(self.dataset.inputs, rows, targets, self.dataset.column_labels)


class LogReader:
    """Follows a store's log, and gives the pool as of any annotation."""

    def __init__(self, store: Store, dataset: Dataset) -> None:
        self._store = store
        self._dataset = dataset
        self._lock = threading.Lock()  # `Loop.model` reads the log without taking a turn
        self._warm_start = bool(store.get("settings").get("warm_start"))
        self.reserve = Reserve.read(store, dataset.inputs.digests)
        self.restart()

    def restart(self) -> None:
        self._used = np.zeros(len(self._dataset), bool)
        self._asked = np.zeros(len(self._dataset), bool)
        self._draws: list[tuple[int, int]] = []  # the round and row of each item asked for measuring
        self._labels: dict[int, Label] = {}
        self._first_labels: dict[int, Label] = {}
        self._answered: set[int] = set()
        self._asked_count = 0
        self._relabelled_by = self._store.class_list().relabelled_by
        self._withdrawals = self._store.withdrawals()
        self._last_annotation = 0

    def rows(self, ids: Iterable[Id]) -> list[int]:
        """The rows of stored items. Another loop may have stored them, from other data."""
        items = self._store.items()
        digests = self._dataset.inputs.digests
        rows = []
        for id in ids:
            row = self._dataset.find(id)
            if row is None or int(digests[row]) != items[id].content:
                raise MismatchError(
                    f"{self._store.directory} has since been opened with other data. Open it again."
                )
            rows.append(row)
        return rows

    def pool_after(self, last_annotation: int, last_round: float = np.inf) -> LabelledPool:
        """What a later round than `last_round` holds out is not yet held out, so that a refit is the same."""
        with self._lock:
            self._read_until(last_annotation)
            return self._pool(last_round)

    def _read_until(self, last_annotation: int) -> None:
        is_relabelled = self._store.class_list().relabelled_by != self._relabelled_by
        if (
            is_relabelled
            or self._store.withdrawals() != self._withdrawals
            or last_annotation < self._last_annotation
        ):
            self.restart()
        self._read_asked()
        annotations = self._store.annotations(self._last_annotation, last_annotation)
        for annotation, row in zip(annotations, self.rows(entry.id for entry in annotations), strict=True):
            self._read_annotation(annotation, row)
        self._last_annotation = last_annotation

    def _pool(self, last_round: float) -> LabelledPool:
        drawn: dict[int, int] = {}
        for number, row in self._draws:
            if number <= last_round:
                drawn.setdefault(int(self._dataset.inputs.digests[row]), row)
        return LabelledPool(
            self._dataset,
            self.reserve,
            self._used.copy(),
            self._asked.copy(),
            drawn,
            dict(self._labels),
            dict(self._first_labels),
            frozenset(self._answered),
            self._warm_start,
            open_share(self._store),
        )

    def _read_asked(self) -> None:
        items = self._store.asked_since(self._asked_count)
        with self._store.state() as state:
            edited = edits.changed_ids(state)
        for item, row in zip(items, self.rows(item.id for item in items), strict=True):
            self._used[row] = True
            self._asked[row] = True
            # An edited row is no longer what was drawn, so it trains instead. But warm weights would not
            # forget it if the edit were taken back.
            if item.holdout and (self._warm_start or item.id not in edited):
                self._draws.append((item.round, row))
        self._asked_count += len(items)

    def _read_annotation(self, annotation: Annotation, row: int) -> None:
        self._used[row] = True
        self._answered.add(row)
        if annotation.reopens:
            self._answered.remove(row)
            self._used[row] = self._asked[row]
        if annotation.label is None:
            self._labels.pop(row, None)
            self._first_labels.pop(row, None)
            return
        self._labels[row] = annotation.label
        self._first_labels.setdefault(row, annotation.label)
