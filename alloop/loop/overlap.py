"""Which items go to several people, and how many more votes each one wants."""

import math

from alloop.data.dataset import Id
from alloop.store.records import Annotator
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.tasks.base import Trait

# Its multiples spread evenly from 0 to 1, so that even a short run has nearly the right share.
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_PEOPLE = 2  # and one more where they name different classes


class Overlap:
    """Follows the log. Call `catch_up` first, and keep the store's state meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._restart(RunState())

    def _restart(self, state: RunState) -> None:
        self._state = state
        self._shares: dict[int, float] = {}  # by round
        self._open: dict[Id, None] = {}  # labelled, and wanting more votes; the oldest first
        self._last_annotation = 0
        self._share = 0.0
        self._breaks_ties = False

    def catch_up(self) -> None:
        store = self._store
        with store.state() as state:
            share = store.get("settings").get("overlap", 0.0)
            if state is not self._state or share != self._share:
                self._restart(state)
                self._share = share
                self._breaks_ties = Trait.CLASSES in store.task().traits
            if not share:
                return
            for query in store.queries(first=len(self._shares)):
                self._shares[query.number] = query.settings.get("overlap", 0.0)
            for annotation in store.annotations(after=self._last_annotation):
                if annotation.id in state.answers and self.votes_wanted(annotation.id):
                    self._open[annotation.id] = None
                else:
                    self._open.pop(annotation.id, None)
            self._last_annotation = state.last_annotation

    def second_opinions(self) -> list[Id]:
        return list(self._open)

    def heard_once(self) -> set[Id]:
        """Those that await a second person. A third cannot be counted on, since the team may have two."""
        return {id for id in self._open if len(self._state.ballots[id].given) < _PEOPLE}

    def has_answered(self, annotator: Annotator, id: Id) -> bool:
        return id in self._state.answers and annotator in self._state.ballots[id].given

    def votes_wanted(self, id: Id) -> int:
        """Beyond those that it has. A skipped item wants none."""
        answer = self._state.answers.get(id)
        if not self._is_shared(id):
            return int(answer is None)
        if answer is None:
            return _PEOPLE
        ballot = self._state.ballots[id]
        if answer.label is None or ballot.ruling():
            return 0
        people = _PEOPLE
        if self._breaks_ties and ballot.is_disputed():
            people += 1
        return max(0, people - len(ballot.votes()))

    def _is_shared(self, id: Id) -> bool:
        """A share that is raised applies to later queries only, so that old work does not flood the team."""
        asked = self._state.asked.get(id)
        if asked is None:
            return False
        share = min(self._share, self._shares.get(asked.round, 0.0))
        return self._state.items[id].key * _GOLDEN_RATIO % 1 < share
