"""The first inputs of a ranking, in groups that share a confusion, with excerpts to show them by."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from alloop.data.excerpts import Excerpt, Excerpts, shortened
from alloop.errors import printable
from alloop.tasks.base import Confusion, Label, Task, Tolerance

Outcome = Literal["fault", "right", "unlabelled"]

_FEWEST = 10
_MOST = 100
_LONGEST_NAME = 200  # of an id, a class or a whole label
_OUTCOMES: tuple[Outcome, ...] = ("fault", "right", "unlabelled")


class Suspect(BaseModel):
    rank: int  # from 1
    id: str
    prediction: str
    confidence: float | None
    label: str | None = None
    excerpt: Excerpt | None = None


class Group(BaseModel):
    """`count` suspects share the confusion. Some of those are shown here, unless another group shows them."""

    outcome: Outcome
    confusion: Confusion
    count: int
    shown: list[Suspect]


class Gallery(BaseModel):
    """The top suspects among so many `inputs`. Groups stand by outcome, and then largest first."""

    inputs: int
    counts: dict[Outcome, int]
    groups: list[Group]

    @property
    def size(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Top:
    """The first m inputs of a ranking, most urgent first.

    Attributes:
        rows: (m,) where the excerpts have them.
        outputs: (m, width).
        predictions: (m, ...).
        labels: The true ones, with None where there is none.
        inputs: How many were ranked.
    """

    task: Task
    rows: np.ndarray
    ids: Sequence[Any]
    outputs: Tensor
    predictions: Tensor
    labels: Sequence[Label | None]
    inputs: int


def top_of(order: np.ndarray) -> np.ndarray:
    """The first hundred, or the first quarter of a small set."""
    return order[: np.clip(math.ceil(len(order) / 4), _FEWEST, _MOST)]


def gallery(
    top: Top,
    excerpts: Excerpts | None,
    tolerance: Tolerance | None,
    most_groups: int = _MOST,
    most_in_group: int = _MOST,
) -> Gallery:
    """All of `top` are counted. Each is shown at most once, and of each outcome only `most_groups` show any."""
    members = _members(top, tolerance)
    groups = []
    counts = {}
    for outcome in _OUTCOMES:
        by_confusion = members[outcome]
        counts[outcome] = len(set().union(*by_confusion.values()))
        seen: set[int] = set()
        showing = 0
        # The sort is stable, so of equal groups the one with the more urgent input comes first.
        for confusion, positions in sorted(by_confusion.items(), key=lambda entry: -len(entry[1])):
            fresh = []
            if showing < most_groups:
                fresh = [position for position in positions if position not in seen][:most_in_group]
            seen.update(fresh)
            showing += bool(fresh)
            shown = [_suspect(top, position, confusion, excerpts) for position in fresh]
            words = tuple(map(_name, confusion))
            groups.append(Group(outcome=outcome, confusion=words, count=len(positions), shown=shown))
    return Gallery(inputs=top.inputs, counts=counts, groups=groups)


def _members(top: Top, tolerance: Tolerance | None) -> dict[Outcome, dict[Confusion, list[int]]]:
    """The positions in `top` that have each outcome and confusion."""
    task = top.task
    members: dict[Outcome, dict[Confusion, list[int]]] = {outcome: defaultdict(list) for outcome in _OUTCOMES}
    labelled = [position for position, label in enumerate(top.labels) if label is not None]
    if labelled:
        targets = task.encode([top.labels[position] for position in labelled])
        confusions = task.confusions(top.predictions[labelled], targets, tolerance)
        for position, found in zip(labelled, confusions, strict=True):
            for confusion in found:
                members["fault"][confusion].append(position)
            if not found:
                members["right"][()].append(position)
    for position, doubt in enumerate(task.doubts(top.predictions, top.outputs)):
        if top.labels[position] is None:
            members["unlabelled"][doubt].append(position)
    return members


def _suspect(top: Top, position: int, confusion: Confusion, excerpts: Excerpts | None) -> Suspect:
    task = top.task
    [prediction] = task.decode(top.predictions[[position]])
    [confidence] = task.confidences(top.outputs[[position]])
    suspect = Suspect(
        rank=position + 1,
        id=_name(top.ids[position]),
        prediction=_name(task.caption(prediction, confusion)),
        confidence=confidence,
    )
    if top.labels[position] is not None:
        suspect.label = _name(task.caption(top.labels[position], confusion))
    if excerpts is not None:
        suspect.excerpt = excerpts[int(top.rows[position])]
    return suspect


def _name(value: Any) -> str:
    return shortened(printable(value), _LONGEST_NAME)
