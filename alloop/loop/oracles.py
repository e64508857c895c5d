"""Who answers: the data's hidden labels, or a person behind a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from alloop.data.core import Data, Id
from alloop.data.task import Label
from alloop.seeds import stream


class Pause(Exception):
    """Raise this in an oracle to end Loop.run with every answer kept."""


@dataclass(frozen=True, eq=False)
class Item:
    """One input to label. Before a model exists, it has no prediction and no score."""

    id: Id
    input: Any
    prediction: Label | None
    score: float | None


Oracle = Callable[[Item], Label | None]


def simulated(data: Data, id: Id, noise: float, seed: int) -> Label:
    """The hidden label, or with probability `noise` another class: the same one whenever it is asked."""
    assert data._hidden is not None
    label = data._task.check(data._hidden[data._row(id)])
    if noise and (rng := stream(seed, "noise", id)).random() < noise:
        others = [other for other in data.classes if other != label]
        return others[rng.integers(len(others))]
    return label
