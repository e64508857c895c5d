"""What a run's store holds. Ids are the data's present ones, and labels name their classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from alloop.data.dataset import Id
from alloop.tasks.base import Label

Annotator = str | None  # None is the owner, who has no name


class Source(StrEnum):
    """Where an annotation came from."""

    PERSON = "person"  # through tell, an oracle, the terminal or the page
    ORACLE = "oracle"  # from one that takes whole queries, which may be a machine
    IMPORT = "import"  # from a filled-in file
    KNOWN = "known"  # with the data
    SIMULATED = "simulated"
    BULK = "bulk"  # from a person who accepted a screenful at once
    RULING = "ruling"  # the owner's word on an item that others have labelled
    UNDO = "undo"  # it takes that person's last one back; without a label, it reopens the item
    CONSENSUS = "consensus"  # nobody's vote: what stands, where that is not the last vote


PAUSED = "paused"
FINISHED = "finished"
NO_ANSWERS = "no answers"
UNFINISHED = (None, PAUSED, NO_ANSWERS)  # what `stopped` says of a run that has more to ask


class StoredItem(NamedTuple):
    """An input that was asked or labelled."""

    key: int  # never changes, and is what other tables refer to
    content: int  # the input's 64-bit hash, by which it is found again
    id: Id  # changes if it is a row number and the rows move


class Edit(NamedTuple):
    """An item's input was changed in the data."""

    key: int  # of this record
    last_annotation: int  # the seq of the run's last one before it
    content: int  # the input's hash until then


class Asked(NamedTuple):
    id: Id
    round: int
    score: float | None = None
    prediction: Label | None = None
    confidence: float | None = None
    holdout: bool = False


class Annotation(NamedTuple):
    seq: int
    id: Id
    label: Label | None  # None is a skip
    annotator: Annotator
    source: str
    time: float
    round: int  # of the query that asked the item
    supersedes: int | None  # the seq of the item's annotation before this one
    removed_class: Label | None = None  # what was given, if its class is removed; `label` is then None

    @property
    def given_label(self) -> Label | None:
        """Even if its class has since been removed."""
        if self.removed_class is None:
            return self.label
        return self.removed_class

    @property
    def reopens(self) -> bool:
        """Whether it leaves the item without an answer."""
        return self.label is None and (self.source == Source.UNDO or self.removed_class is not None)


@dataclass(frozen=True)
class Query:
    number: int  # of its round
    seconds: float
    settings: dict[str, Any]
    strategy_revision: int


@dataclass(frozen=True)
class Round:
    number: int
    last_annotation: int  # the seq of the last one that its model saw
    checkpoint: str | None  # None where there was no label to train on
    metrics: dict[str, Any]
    settings: dict[str, Any]
    learner_revision: int
    revision: int = 0  # the store's, as its model saw it

    def unmeasured(self, own_metrics: Mapping[str, Any]) -> list[str]:
        """Which of the user's metrics, as the settings describe them, it lacks or has by another definition."""
        then = self.settings.get("metrics", {})
        return [
            name for name, now in own_metrics.items() if name not in self.metrics or then.get(name) != now
        ]
