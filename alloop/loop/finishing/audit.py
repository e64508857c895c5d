"""The frozen model's labels and the uniform sample that judges them. Reading an audit needs no model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from alloop.data.dataset import Id
from alloop.loop.finishing.bound import Promise
from alloop.store.run import Store
from alloop.tasks.base import Label

_TERMS = "audit"
_CONTENTS = "audit contents"
_CONFIDENCES = "audit confidences"
_LABELS = "audit labels"
_ITEMS = "audit items"
_WORTH_A_SECOND = 7  # rows left to people, for each audited one


@dataclass(frozen=True)
class Ranking:
    """The model's label for each distinct unlabelled input, the most confident first."""

    contents: np.ndarray
    labels: Sequence[Label]
    confidences: np.ndarray

    def places(self, digests: np.ndarray) -> np.ndarray:
        """Of each of these inputs; the ranking's length for one that it lacks."""
        if not len(self.contents):
            return np.zeros(len(digests), int)
        by_content = np.argsort(self.contents)
        found = np.searchsorted(self.contents, digests, sorter=by_content).clip(max=len(by_content) - 1)
        places = by_content[found]
        return np.where(self.contents[places] == digests, places, len(by_content))


@dataclass(frozen=True)
class Terms:
    """But for the last, they are settled before the first audited label is seen."""

    max_error: float
    confidence: float
    risk: float  # this audit's part of 1 - confidence
    is_second: bool
    population: int  # the rows that were unlabelled
    size: int
    tolerated: int  # mistakes among the accepted labels that were audited
    round: int  # of its query
    basis: str
    forecast: Sequence[int]  # the low, likely and high count of labels, from its first item to the end
    is_abandoned: bool | None = None  # for a second audit; None until that is decided

    @property
    def promise(self) -> Promise:
        return Promise(max_error=self.max_error, confidence=self.confidence)


def basis(store: Store) -> str:
    """It changes with the rows and the meaning of the classes, but not with the rows' order or a class's name."""
    return f"{store.pool_mark()}/{store.class_list().regrouped_at}/{len(store.class_list().ids)}"


def record(store: Store, terms: Terms, ranking: Ranking, ids: Sequence[Id]) -> None:
    """Hold the transaction that adds its query."""
    store.put(_TERMS, asdict(terms))
    items = store.items()
    store.put(_ITEMS, [items[id].key for id in ids])
    store.put(_CONTENTS, ranking.contents.astype("<u8").tobytes())
    store.put(_CONFIDENCES, ranking.confidences.astype("<f4").tobytes())
    store.put(_LABELS, [store.format_label(label) for label in ranking.labels])


def last_promise(store: Store) -> dict[str, float]:
    """The settings of the latest audit, even if that was of other rows."""
    return {name: value for name, value in store.get(_TERMS, {}).items() if name in Promise.model_fields}


class Audit:
    """As the answers stand when it is first asked. Rows are those of the store's pool."""

    def __init__(self, store: Store, terms: Terms, ids: list[Id]) -> None:
        self._store = store
        self.terms = terms
        self.ids = ids  # of the audited items

    @classmethod
    def read(cls, store: Store) -> Self | None:
        """The latest, unless rows or classes have changed since."""
        with store.state() as state, store.decoding("its audit"):
            stored = store.get(_TERMS)
            keys = store.get(_ITEMS)
            if stored is None or stored["basis"] != basis(store) or not state.item_ids.keys() >= set(keys):
                return None
            return cls(store, Terms(**stored), [state.item_ids[key] for key in keys])

    @classmethod
    def for_promise(cls, store: Store, promise: Promise) -> Self | None:
        """The latest, if it is to prove this promise, or has proved a stricter one."""
        audit = cls.read(store)
        if audit is None or audit.terms.promise == promise:
            return audit
        if audit.terms.promise.implies(promise) and audit.is_complete:
            return audit
        return None

    @property
    def has_failed(self) -> bool:
        """Whether it leaves so much to people that more training and a second audit should cost less."""
        terms = self.terms
        if terms.is_abandoned is not None:
            return terms.is_abandoned
        return not terms.is_second and not self.unanswered and len(self.rest()) > _WORTH_A_SECOND * terms.size

    def settle(self, is_abandoned: bool) -> None:
        self._store.put(_TERMS, asdict(replace(self.terms, is_abandoned=is_abandoned)))

    @cached_property
    def ranking(self) -> Ranking:
        store = self._store
        with store.decoding("its audit"):
            labels = list(map(cache(store.parse_label), store.get(_LABELS)))
            contents = np.frombuffer(store.get(_CONTENTS), "<u8")
            return Ranking(contents, labels, np.frombuffer(store.get(_CONFIDENCES), "<f4"))

    @cached_property
    def unanswered(self) -> list[Id]:
        answers = self._store.answers()
        return [id for id in self.ids if id not in answers]

    @cached_property
    def verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each audited item's place in the ranking, and whether it counts as a mistake."""
        with self._store.state() as state:
            places = self.ranking.places(np.array([state.items[id].content for id in self.ids], np.uint64))
            is_mistake = []
            for id, place in zip(self.ids, places.tolist(), strict=True):
                given = [None]  # as a skip is
                if id in state.answers:
                    # People correct the answers that the model disputes, and not those where both are wrong.
                    first = min((own[0] for own in state.ballots[id].given.values()), key=lambda one: one.seq)
                    given = [first.label, state.answers[id].label]
                is_mistake.append(any(label != self.ranking.labels[place] for label in given))
        return places, np.array(is_mistake, bool)

    @cached_property
    def accepted(self) -> int:
        """How much of the ranking is accepted."""
        places, is_mistake = self.verdicts
        mistakes = np.sort(places[is_mistake])
        if len(mistakes) <= self.terms.tolerated:
            return len(self.ranking.contents)
        return int(mistakes[self.terms.tolerated])

    @cached_property
    def _open_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Those without an answer, and their places. One whose label was taken back may have had none."""
        ids = self._store.pool_ids()
        with self._store.state() as state:
            rows = np.array([row for row, id in enumerate(ids) if id not in state.answers], int)
            was_answered = np.array([ids[row] in state.latest for row in rows.tolist()], bool)
        places = self.ranking.places(self._store.pool_digests()[rows])
        places[was_answered] = len(self.ranking.contents)
        return rows, places

    def rest(self) -> np.ndarray:
        """The rows that people have yet to label, the most doubtful first."""
        rows, places = self._open_rows
        order = np.argsort(-places, kind="stable")
        return rows[order][places[order] >= self.accepted]

    def model_labels(self) -> dict[int, tuple[Label, float]]:
        """The accepted label of each row that no person has answered, with the model's confidence."""
        rows, places = self._open_rows
        return {
            row: (self.ranking.labels[place], float(self.ranking.confidences[place]))
            for row, place in zip(rows.tolist(), places.tolist(), strict=True)
            if place < self.accepted
        }

    @property
    def is_complete(self) -> bool:
        return not self.terms.is_abandoned and not self.unanswered and not len(self.rest())
