"""Turns names and guesses into pseudo-labels, which any learner can train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from alloop.errors import SettingsError
from alloop.models.base import Learner, PseudoLabels, TrainingSet
from alloop.models.preprocess import encoded
from alloop.models.priors.balancing import Shortlists
from alloop.models.priors.guesses import NO_GUESS, Guesses, Trust
from alloop.models.priors.names import Names, fading
from alloop.models.propagation import DOUBTFUL, surest
from alloop.seeds import stream
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName

_DOUBTFUL_GUESSES = 0.1  # of each class's corrected guesses are left to the model
_STAND_INS = 10
_INTEREST = 0.3  # chosen on HWU64 and CLINC150


_Found = TypeVar("_Found")


class Coverage(NamedTuple):
    """What the names mean to a strategy that covers the pool."""

    covered: np.ndarray  # the rows that are as good as labelled
    interest: np.ndarray  # (pool,) from 0 to 1, by how unsure the names leave each row


class _Verdict(NamedTuple):
    weights: np.ndarray  # (classes,) of the names
    found: Shortlists  # for the graph's nodes


class Prior:
    """It is asked about one set of labels after another, and its answers depend on those alone.

    Attributes:
        descriptions: Of the classes that have one. They may change between rounds.
    """

    def __init__(
        self, learner: Learner, task: Task, uses_names: bool, guesses: Sequence[Label | None] | None
    ) -> None:
        what = "zero_shot" if uses_names else "guesses"
        pool = learner.pool
        if Trait.ONE_CLASS not in task.traits:
            raise SettingsError(f"{what} needs one class a row, so it does not apply to {task.name}.")
        if uses_names and not encoded.holds_text(pool):
            raise SettingsError(
                "zero_shot compares texts with the names of the classes, and these inputs hold none."
            )
        if learner.embedding is None:
            raise SettingsError(
                f"{what} needs neighbours among numbers, pictures, texts or tables, not these inputs."
            )
        self._learner = learner
        self._uses_names = uses_names
        self._guesses = guesses
        self._latest: tuple[object, Any] | None = None
        self.descriptions: Mapping[ClassName, str] = {}

    def extend(self, task: Task, labelled: TrainingSet) -> TrainingSet:
        """With pseudo-labels for other rows, unless the labels have made the prior needless."""
        if self._guesses is not None:
            pseudo = self._from_guesses(task, labelled)
        else:
            pseudo = self._from_names(task, labelled)
        if len(labelled.rows):
            return replace(labelled, pseudo=pseudo)
        assert pseudo is not None
        # Every learner needs something that it can take for labels.
        chosen = stream("stand-ins").permutation(len(pseudo.rows))[:_STAND_INS]
        return replace(labelled, rows=pseudo.rows[chosen], targets=pseudo.targets[chosen], pseudo=pseudo)

    def informed(self, task: Task, labelled: TrainingSet, rows: np.ndarray, outputs: Tensor) -> Tensor:
        """A model's outputs for these rows of the pool, once each row's own guess is heard too."""
        if self._guesses is None or not len(rows):
            return outputs
        return outputs + torch.from_numpy(self._trust(task, labelled).evidence(rows)).to(outputs)

    def suspicions(self, task: Task, labelled: TrainingSet, rows: np.ndarray) -> np.ndarray | None:
        """(n,) the probability that each unlabelled row's guess is wrong or missing. None without guesses."""
        if self._guesses is None:
            return None
        classes = self._guessed_classes(task)
        chances = []
        for part, log_probs in self._trust(task, labelled).log_probs(rows):
            is_right = np.exp(log_probs[np.arange(len(part)), classes[part]]) * (classes[part] != NO_GUESS)
            chances.append(1 - is_right)
        return np.concatenate(chances)

    def coverage(self, task: Task, labelled: TrainingSet, count: int) -> Coverage | None:
        """None unless names are all that there is to go by, and will count in full after `count` more labels."""
        if self._guesses is not None or fading(len(labelled.rows) + count + 1, task.width) < 1:
            return None
        verdict = self._verdict(task, labelled)
        if verdict is None:
            return None
        second, first = np.sort(verdict.found.probs())[:, -2:].T
        interest = np.ones(len(self._learner.pool))
        interest[self._learner.graph.rows] = (second / first) ** (_INTEREST * verdict.weights.mean())
        return Coverage(self._names.anchors(verdict.weights), interest)

    def _verdict(self, task: Task, labelled: TrainingSet) -> _Verdict | None:
        def by_names() -> _Verdict | None:
            names = self._names_of(task)
            weights = names.weights(labelled.rows, labelled.targets.numpy())
            if not weights.any():
                return None
            return _Verdict(weights, names.spread(labelled.rows, labelled.targets.numpy(), weights))

        return self._remembered(task, labelled, by_names)

    def _from_names(self, task: Task, labelled: TrainingSet) -> PseudoLabels | None:
        verdict = self._verdict(task, labelled)
        if verdict is None:
            return None
        nodes = self._learner.graph.rows
        classes = verdict.found.best()
        is_kept = surest(classes, verdict.found.probs().max(1), DOUBTFUL) & ~np.isin(nodes, labelled.rows)
        if not self._learner.settings.semi_supervised:  # so the pool's part fades with the names
            is_kept &= stream("fading").random(len(nodes)) < verdict.weights.mean()
        if not is_kept.any():
            return None
        return PseudoLabels(nodes[is_kept], torch.from_numpy(classes[is_kept]))

    def _from_guesses(self, task: Task, labelled: TrainingSet) -> PseudoLabels | None:
        rows = np.setdiff1d(self._learner.graph.rows, labelled.rows)
        if not len(rows):
            return None
        parts = [
            (log_probs.argmax(1), log_probs.max(1))
            for _, log_probs in self._trust(task, labelled).log_probs(rows)
        ]
        classes, confidence = map(np.concatenate, zip(*parts, strict=True))
        is_kept = surest(classes, confidence, _DOUBTFUL_GUESSES)
        return PseudoLabels(rows[is_kept], torch.from_numpy(classes[is_kept]))

    def _trust(self, task: Task, labelled: TrainingSet) -> Trust:
        labels = labelled.targets.numpy()
        return self._remembered(
            task, labelled, lambda: Trust(self._as_guesses(task, labels), labelled.rows, labels)
        )

    def _remembered(self, task: Task, labelled: TrainingSet, work_out: Callable[[], _Found]) -> _Found:
        """A round asks about the same labels for its fit, for its query and for its suggestions."""
        grounds = (
            task.classes,
            dict(self.descriptions),
            labelled.rows.tobytes(),
            labelled.targets.numpy().tobytes(),
        )
        latest = self._latest
        if latest is None or latest[0] != grounds:
            latest = self._latest = (grounds, work_out())
        return latest[1]

    def _as_guesses(self, task: Task, labels: np.ndarray) -> Guesses:
        learner = self._learner
        assert learner.embedding is not None
        names = None
        if self._uses_names:
            names = self._names_of(task).probabilities(labels)
        return Guesses(self._guessed_classes(task), task.width, learner.embedding, learner.graph, names)

    def _guessed_classes(self, task: Task) -> np.ndarray:
        """A guess of a class that has since been removed is none."""
        assert self._guesses is not None
        present = {name: task.carried_over(name) for name in set(self._guesses) - {None}}
        places: dict[Label, int] = {name: place for place, name in enumerate(task.classes)}
        return np.array([places.get(present.get(name), NO_GUESS) for name in self._guesses])

    def _names_of(self, task: Task) -> Names:
        self._names.follow(task.classes, self.descriptions)
        return self._names

    @cached_property
    def _names(self) -> Names:
        return Names(self._learner)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_latest": None}
