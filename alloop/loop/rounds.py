"""Trains and measures a round's model, and brings it back after a restart."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from alloop import files
from alloop.data.task import Task
from alloop.loop import holdout
from alloop.loop.bench import Bench
from alloop.loop.plan import Plan
from alloop.loop.store import Round, Store
from alloop.models import checkpoint
from alloop.models.learner import Fitted
from alloop.signals.scorer import Scorer


class Rounds:
    def __init__(self, bench: Bench, store: Store, plan: Plan, directory: Path | None, prefix: str) -> None:
        self._bench, self._store, self._plan, self._prefix = bench, store, plan, prefix
        self._folder = directory / "checkpoints" if directory else None
        self._held: tuple[object, nn.Module] | None = None

    def labelled(self, task: Task, upto: int, held_out: bool = False) -> tuple[np.ndarray, Tensor]:
        """Rows and targets, in pool order so that the order of answering changes nothing."""
        asked, row = self._store.asked(), self._bench.data._row
        labels = {
            row(id): label
            for id, label in self._store.labels(upto).items()
            if (id in asked and asked[id].holdout) == held_out
        }
        rows = sorted(labels)
        return np.array(rows, dtype=int), task.encode(labels[row] for row in rows)

    def train(self, task: Task, number: int) -> Round:
        """Train on the answers so far. The round is recorded only once all of it is done."""
        upto = self._store.last_answer()
        rows, targets = self.labelled(task, upto)
        metrics: dict[str, Any] = {
            "labels": len(self._store.labels(upto)),
            **dict.fromkeys(task.metric_names),
        }
        metrics |= {"class_counts": task.counts(self._store.labels(upto).values()), "train_seconds": 0.0}
        record, logged = Round(number, upto, None, metrics), {}
        if len(rows):
            key = (self._plan.seed, number, task, rows.tobytes(), targets.numpy().tobytes())
            if (first := self._bench.first) and first[0] == key:
                _, fitted, measured = first
            else:
                start = time.perf_counter()
                fitted = self._fit(task, record)
                measured = {
                    "train_seconds": time.perf_counter() - start,
                    **self._evaluate(fitted.module, task),
                }
                self._bench.first = (key, fitted, measured) if number == 0 else first
            metrics |= measured | self._estimate(fitted.module, task, upto)
            record.checkpoint, logged = self._save(fitted.module, task, record), fitted.logged
            self._held = self._key(task, record), fitted.module
        self._store.add_round(record)
        for stale in self._folder.glob("*") if self._folder else ():
            if stale.name != record.checkpoint:
                stale.unlink(missing_ok=True)
        for logger in self._bench.learner.trainer.loggers:
            numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
            values = {**logged, "round": number, **numbers}
            logger.log_metrics(
                {self._prefix + name: value for name, value in values.items()}, metrics["labels"]
            )
            logger.save()
        return record

    def _fit(self, task: Task, record: Round) -> Fitted:
        earlier = (
            [r for r in self._store.rounds() if r.number < record.number] if self._plan.warm_start else []
        )
        module = self._recall(task, earlier[-1]) if earlier else None
        if module is None:  # a lost warm start is rebuilt from the first round on
            for step in earlier:
                module = self._fit_from(module, task, step).module if step.checkpoint else module
        return self._fit_from(module, task, record)

    def _fit_from(self, start: nn.Module | None, task: Task, record: Round) -> Fitted:
        rows, targets = self.labelled(task, record.answers)
        weights = None if start is None else start.state_dict()
        return self._bench.learner.fit(task, rows, targets, (self._plan.seed, record.number), weights)

    def _evaluate(self, module: nn.Module, task: Task) -> Mapping[str, float]:
        test, inputs = self._bench.data._test, self._bench.test
        if test is None or inputs is None:
            return {}
        return task.metrics(Scorer(module, inputs, task).outputs(), task.encode(test.labels))

    def _estimate(self, module: nn.Module, task: Task, upto: int) -> dict[str, Any]:
        if self._bench.test is not None or not self._plan.holdout:
            return {}
        rows, targets = self.labelled(task, upto, held_out=True)
        scorer = Scorer(module, self._bench.learner.inputs, task)
        return {
            "holdout_labels": len(rows),
            **(holdout.estimate(task, scorer.outputs(rows), targets) if len(rows) else {}),
        }

    def _about(self, task: Task) -> dict[str, Any]:
        return {"classes": list(task.classes), "pool": self._bench.pool_digest}

    def _key(self, task: Task, record: Round) -> object:
        return record.number, record.answers, task

    def dump(self, module: nn.Module, task: Task) -> bytes:
        """A checkpoint is a whole saved model."""
        return checkpoint.dump(module, {**self._bench.about, **self._about(task)})

    def _save(self, module: nn.Module, task: Task, record: Round) -> str:
        name = f"round-{record.number}-{record.answers}.safetensors"
        if self._folder:
            files.write(self._folder / name, self.dump(module, task))
        return name

    def module(self, task: Task, record: Round) -> nn.Module | None:
        """A round's model. It depends only on settings, labels and seed, so a lost one is trained again."""
        if record.checkpoint is None:
            return None
        module = self._recall(task, record)
        module = self._fit(task, record).module if module is None else module
        self._held = self._key(task, record), module
        return module

    def _recall(self, task: Task, record: Round) -> nn.Module | None:
        if self._held and self._held[0] == self._key(task, record):
            return self._held[1]
        if self._folder is None or record.checkpoint is None:
            return None
        if (weights := checkpoint.intact(self._folder / record.checkpoint, self._about(task))) is None:
            return None
        module = self._bench.learner.build(task, self._plan.seed, record.number)
        return self._bench.learner.place(checkpoint.restore(module, weights))
