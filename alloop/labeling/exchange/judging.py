"""Sets one person's answers from a file beside what is stored: each is new, unchanged or a conflict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from alloop.data.dataset import Id
from alloop.errors import counted, listing
from alloop.labeling.exchange.meanings import Meanings
from alloop.store import leases
from alloop.store.ballots import Ballot
from alloop.store.leases import Seat
from alloop.store.records import Annotation, Annotator
from alloop.store.run import Store
from alloop.tasks.base import Label

FILE_TAB = "file"  # of the seat that holds an exported query


@dataclass
class Outcome:
    # None is a skip.
    by_annotator: dict[Annotator, dict[Id, Label | None]] = field(default_factory=lambda: defaultdict(dict))
    unchanged: int = 0
    blank: int = 0
    refused: int = 0
    untouched: int | None = None  # rows of a completed table that are as they were written
    still_labelled: list[Id] = field(default_factory=list)  # skipped in the file; among the unchanged
    overruled: list[Id] = field(default_factory=list)  # where the owner's label goes before others' votes
    as_votes: set[Id] = field(default_factory=set)  # where it is one opinion among theirs
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def new(self) -> dict[Id, Label | None]:
        """Whoever gave them."""
        return {id: label for labels in self.by_annotator.values() for id, label in labels.items()}

    def refuse(self, problem: str, count: int = 1) -> None:
        self.problems.append(problem)
        self.refused += count

    def summary(self) -> str:
        given = [label for labels in self.by_annotator.values() for label in labels.values()]
        skips = sum(label is None for label in given)
        others = f"{self.blank} blank"
        if self.untouched is not None:
            others = f"{counted(self.untouched, 'row')} not changed"
        return (
            f"Stored {counted(len(given) - skips, 'label')} and {counted(skips, 'skip')}; "
            f"{self.unchanged} stored already, {others}, and {self.refused} could not be stored."
        )


class Judge:
    """An annotator's answer can only replace their own. The owner's replaces what stands.

    But where the owner answers a query that asked for a second opinion, it is a vote like any other.
    """

    def __init__(
        self,
        store: Store,
        meanings: Meanings,
        annotator: Annotator,
        overwrite: bool,
        outcome: Outcome,
        is_query: bool,
    ) -> None:
        self.store = store
        self.meanings = meanings
        self.annotator = annotator
        self.outcome = outcome
        self._overwrite = overwrite
        self._held = set(leases.held_by(store, Seat(annotator, FILE_TAB))) if is_query else set()

    def ballot(self, id: Id) -> Ballot:
        with self.store.state() as state:
            return state.ballot(id)

    def current(self, id: Id) -> Annotation | None:
        """What this person's answer would replace."""
        if self._rules(id):
            return self.store.answers().get(id)
        return self.ballot(id).latest(self.annotator)

    def _rules(self, id: Id) -> bool:
        return self.annotator is None and id not in self._held

    def answer(self, id: Id, labels: Sequence[Label | None]) -> None:
        """What a file of answers says of one item, in one row or several."""
        own = self.ballot(id).latest(self.annotator)
        if own is not None and all(self.meanings.is_same(label, own.label) for label in labels):
            self.outcome.unchanged += 1  # though it may be outvoted
        else:
            self.correct(id, labels, is_plain=False)

    def correct(self, id: Id, labels: Sequence[Label | None], is_plain: bool, where: str = "") -> None:
        """With `is_plain`, the person knew the stored label, so theirs replaces it."""
        outcome = self.outcome
        cell = self.meanings.task.format_cell
        in_words = self.meanings.task.in_words
        distinct = list({cell(label): label for label in labels if label is not None}.values())
        label = distinct[0] if distinct else None
        current = self.current(id)
        conflict = f"{where}: Conflict:" if where else "Conflict:"
        if len(distinct) > 1:
            outcome.refuse(
                f"{conflict} the file gives {id!r} the labels {listing(map(in_words, distinct))}. Keep one."
            )
        elif current is not None and self.meanings.is_same(label, current.label):
            outcome.unchanged += 1
        elif current is not None and label is None:
            outcome.unchanged += 1
            outcome.still_labelled.append(id)
        elif current is not None and current.label is not None and not (is_plain or self._overwrite):
            outcome.refuse(
                f"{conflict} {id!r} is stored as {in_words(current.label)!r}, but the file says "
                f"{in_words(label)!r}. {self._remedy(id)}"
            )
        else:
            outcome.by_annotator[self.annotator][id] = label
            if self._overrules(id):
                outcome.overruled.append(id)
            elif self.annotator is None and id in self._held:
                outcome.as_votes.add(id)

    def _overrules(self, id: Id) -> bool:
        return self._rules(id) and any(voter is not None for voter in self.ballot(id).votes())

    def _remedy(self, id: Id) -> str:
        if self._overrules(id):
            return "Pass --annotator NAME to store it as that person's vote, or --overwrite to overrule the others."
        return "Pass --overwrite to take the file's."
