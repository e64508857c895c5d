"""Who answers: the data's hidden labels, or a person behind a function."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from alloop.data.dataset import Dataset, Id
from alloop.seeds import stream
from alloop.tasks.base import Label


class Pause(Exception):
    """Raise this in an oracle to end `Loop.run` with every answer kept."""


@dataclass(frozen=True, eq=False)
class Item:
    """One input to label.

    Attributes:
        id: Its id in the data, by which it is answered.
        input: The text, picture, array or named values.
        prediction: The model's label for it; None before there is a model.
        score: The strategy's score for it, if it has one.
    """

    id: Id
    input: Any
    prediction: Label | None
    score: float | None


Oracle = Callable[[Item], Label | None]
BatchOracle = Callable[[list[Item]], Mapping[Any, Label | None] | Iterable[tuple[Any, Label | None]]]


def simulated_label(dataset: Dataset, id: Id, noise: float, seed: int) -> Label:
    """The hidden label, or with probability `noise` a wrong one: the same whenever it is asked."""
    assert dataset.hidden is not None
    label = dataset.task.check(dataset.hidden[dataset.row(id)])
    if not noise:
        return label
    rng = stream(seed, "noise", id)
    if rng.random() < noise:
        return dataset.task.mistake(label, rng)
    return label
