"""Bench: the data and its learner, which all runs of a study share."""

from functools import cached_property
from typing import Any

import numpy as np

from alloop.data.core import Data
from alloop.data.inputs import Inputs, digest
from alloop.data.task import Task
from alloop.errors import FORMAT
from alloop.models.learner import Fitted, Learner
from alloop.models.networks import Network
from alloop.seeds import seeded
from alloop.signals.batch import Needs
from alloop.signals.scorer import Scorer
from alloop.strategies.base import Strategy
from alloop.strategies.registry import check_applies


class Bench:
    def __init__(self, data: Data, learner: Learner, task: Task) -> None:
        self.data, self.learner, self.task = data, learner, task
        # The latest first round. Strategies that start from the same labels train it once.
        self.first: tuple[object, Fitted, dict[str, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "first": None}

    @cached_property
    def test(self) -> Inputs | None:
        return self.learner.prepare(self.data._test.inputs) if self.data._test else None

    @cached_property
    def pool_digest(self) -> int:
        return digest(self.data._inputs.digests.tobytes())

    @cached_property
    def about(self) -> dict[str, Any]:
        """What a saved model needs to read new inputs as these were read."""
        built_in = isinstance(self.learner.model, str)
        return {
            "format": FORMAT,
            "task": self.task.name,
            "outputs": "probabilities" if getattr(self.task, "probabilities", False) else "logits",
            "model": self.learner.model if built_in else None,
            "shape": self.learner.shape if built_in else None,
            "preprocessing": self.learner.state,
            "columns": self.data._origin["options"].get("inputs") if self.data._origin else None,
        }

    @cached_property
    def recorded(self) -> dict[str, Any]:
        test = self.data._test.fingerprint() if self.data._test else None
        return {
            "task": self.task.name,
            "outputs": self.about["outputs"],
            "test set": test,
            **self.learner.recorded(self.task),
        }

    def check(self, *strategies: Strategy) -> None:
        """Try an untrained model on a few rows, so that a mismatch shows before any label is spent."""
        for strategy in strategies:
            check_applies(strategy, self.task)
        module = self.learner.place(self.learner.build(self.task, "check"))
        if isinstance(module, Network):
            with seeded("check"):
                module.head.reset_parameters()  # a head that starts at zero would hide its dropout
        needs = Needs.union(strategy.needs() for strategy in strategies)
        rows = np.arange(min(len(self.data), 3))
        scorer = Scorer(module, self.learner.inputs, self.task)
        scorer.scan(rows, Needs(passes=min(2, needs.passes), layers=needs.layers), 0, lambda signals: None)
