"""Fits and measures a round's model, and brings it back after a restart."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset
from alloop.data.inputs import digest
from alloop.errors import ModelError, SettingsError, warn
from alloop.loop import holdout, stability
from alloop.loop.checkpoints import Checkpoints, checkpoint_name, write_model
from alloop.loop.labelled import LabelledPool, LogReader
from alloop.loop.outdated import noting_lost_labels
from alloop.loop.setup import Setup
from alloop.models import checkpoint
from alloop.models.base import Model, Occasion, Seed, TrainingSet
from alloop.store.records import Round
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.tasks.base import Task

_logger = logging.getLogger(__name__)


@dataclass
class _KeptModel:
    checkpoint: str | None  # its round's
    model: Model
    is_saved: bool
    revision: int  # its round's. A change of classes or rows has the same checkpoint fitted again


class Rounds:
    """Args:
    log_prefix: Put before the names of metrics for the user's logger; with None, nothing is logged.
    first_model_file: A file through which the runs of one seed share their first round's model.
    """

    def __init__(
        self,
        setup: Setup,
        store: Store,
        log: LogReader,
        log_prefix: str | None,
        first_model_file: Path | None,
    ) -> None:
        self._setup = setup
        self._store = store
        self._log = log
        self._log_prefix = log_prefix
        self._first_model_file = first_model_file
        self._checkpoints = None
        if store.directory is not None:
            self._checkpoints = Checkpoints(setup, store.directory, store)
        self._latest: _KeptModel | None = None
        self._before: _KeptModel | None = None  # the one that the latest was warm-started from
        self._final: _KeptModel | None = None
        self._earlier: dict[int, _KeptModel] = {}  # by round, what `keep` asks for and no directory holds

    @property
    def task(self) -> Task:
        """With every class so far, and with what this run's model returns."""
        stored = self._store.task()
        self._setup.follow_classes(self._store.class_list())
        if self._setup.prior is not None:
            self._setup.prior.descriptions = self._store.class_descriptions()
        if self._setup.task.probabilities:
            return replace(stored, probabilities=True)
        return stored

    def train(self, number: int) -> None:
        """Fit and measure a model on the answers so far. The round is recorded only once all of it is done."""
        revision = None
        while revision != self._store.revision():  # the classes may change as the labels are read
            revision = self._store.revision()
            with self._store.state() as state:
                last_annotation = state.last_annotation
                spent = state.spent
                cost = _cost(self._setup.dataset, state)
            task = self.task  # read after the answers, so that it has each one's class
            pool = self._log.pool_after(last_annotation)
        metrics = _unmeasured(task, pool, {"labels": spent, **cost})
        logged: dict[str, float] = {}
        name = None
        if self._can_fit(pool):
            model, measured = self._fit_and_test(task, number, pool)
            metrics |= measured | self._estimate(model, pool)
            if stability.is_tracked(self._setup):
                metrics |= stability.measure(self._setup, self._store, model, number, spent)
            logged = model.logged
            name = checkpoint_name(number, last_annotation)
            self._latest = _KeptModel(name, model, False, revision)
            if self._setup.learner.saves_quickly:
                self.save_latest()
            self._keep_if_wanted(number, self._latest)
        learner = self._setup.learner
        self._store.add_round(
            Round(number, last_annotation, name, metrics, self._setup.description, learner.revision, revision)
        )
        if self._checkpoints and not self._store.read_only:
            self._checkpoints.remove_all_but(name, *self._wanted_checkpoints())
        _logger.info(
            "Round %d: %d labels, %s %s.", number, metrics["labels"], task.metric, metrics[task.metric]
        )
        if self._log_prefix is not None:
            learner.log(self._log_prefix, {**logged, "round": number, **metrics})

    def model(self, record: Round) -> Model | None:
        """A round's model. It depends only on settings, labels and seed, so a lost one is fitted again."""
        if record.checkpoint is None:
            return None
        task = self.task
        model = self.recall(task, record)
        if model is None:
            pool = self._pool_of(record)
            if not self._can_fit(pool):  # their rows or their classes have been removed since
                return None
            model = self._fit(task, record.number, pool)
            is_current = self._setup.has_same_model(record.settings)
            self._latest = _KeptModel(record.checkpoint, model, not is_current, record.revision)
        elif self._latest is None or self._latest.model is not model:
            self._latest = _KeptModel(record.checkpoint, model, True, record.revision)
        return model

    def refit(self, task: Task, record: Round) -> Model:
        """An earlier round's model, from its labels."""
        pool = self._pool_of(record)
        if not self._can_fit(pool):
            raise SettingsError(
                f"Round {record.number} has no model: its labels' rows or classes were removed."
            )
        before = self._before
        model = self._fit(task, record.number, pool)
        self._before = before
        self._keep_if_wanted(record.number, _KeptModel(record.checkpoint, model, False, record.revision))
        return model

    def final_model(self, record: Round) -> Model | None:
        """The model of a round's every label. It is not the one that the held-out labels measured."""
        pool = self._pool_of(record)
        if len(pool.training_rows) == len(pool.labels):
            return self.model(record)
        task = self.task
        name = checkpoint_name(record.number, record.last_annotation).replace(".", f"{checkpoint.FINAL}.")
        model = self.recall(task, replace(record, checkpoint=name))
        if model is None:
            start = self._start(task, record.number)
            labelled = self._named(pool.whole_set(task), record.number, pool, "final")
            model = self._setup.fit(task, labelled, self._seed(record.number), start)
            is_current = self._setup.has_same_model(record.settings)
            self._final = _KeptModel(name, model, not is_current, record.revision)
            self._save(self._final)
        return model

    def renew_estimate(self, record: Round) -> None:
        """Measure a round's model again, if rows that were added have withdrawn its estimate."""
        if not holdout.is_withdrawn(record):
            return
        model = self.model(record)
        if model is not None:
            metrics = holdout.without_estimate(model.task, record.metrics)
            metrics |= self._estimate(model, self._pool_of(record))
            self._store.add_round(replace(record, metrics=metrics))

    def save_latest(self) -> None:
        """Write the latest model's checkpoint, unless it is written."""
        if self._latest is not None:
            self._save(self._latest)

    def _keep_if_wanted(self, number: int, kept: _KeptModel) -> None:
        if not self._setup.settings.keeps(number):
            return
        if self._checkpoints is None:
            self._earlier[number] = kept
        self._save(kept)

    def _wanted_checkpoints(self) -> list[str | None]:
        """Besides the latest."""
        settings = self._setup.settings
        names = []
        if settings.keep != "last":
            names += [record.checkpoint for record in self._store.rounds() if settings.keeps(record.number)]
        # A correction fits the latest round again, and with warm_start that begins from the one before.
        if self._before is not None:
            names.append(self._before.checkpoint)
        return names

    def _save(self, kept: _KeptModel) -> None:
        if kept.is_saved or kept.checkpoint is None:
            return
        if self._checkpoints and not self._store.read_only:
            try:
                self._checkpoints.save(kept.checkpoint, kept.model)
            except ModelError as error:
                warn(f"{error} The run goes on, and fits its model again when it is reopened.")
        kept.is_saved = True

    def _can_fit(self, pool: LabelledPool) -> bool:
        return len(pool.training_rows) > 0 or self._setup.prior is not None

    def _pool_of(self, record: Round) -> LabelledPool:
        return self._log.pool_after(record.last_annotation, record.number)

    def recall(self, task: Task, record: Round) -> Model | None:
        """A round's model for this task, if it is in memory or on disk."""
        for kept in (self._latest, self._before, self._final, self._earlier.get(record.number)):
            if kept is None or (kept.checkpoint, kept.revision) != (record.checkpoint, record.revision):
                continue
            if kept.model.task == task:
                return kept.model
        if self._checkpoints is None or record.checkpoint is None:
            return None
        if not self._setup.has_same_model(record.settings):
            return None
        return self._checkpoints.load(record.checkpoint, task, self._seed(record.number))

    def _seed(self, number: int) -> Seed:
        return (self._setup.settings.seed, number)

    def _fit(self, task: Task, number: int, pool: LabelledPool) -> Model:
        start = self._start(task, number)
        labelled = self._named(pool.training_set(task), number, pool)
        return self._setup.fit(task, labelled, self._seed(number), start)

    def _named(self, labelled: TrainingSet, number: int, pool: LabelledPool, part: str = "") -> TrainingSet:
        return replace(labelled, occasion=Occasion(self._setup.run_name, number, len(pool.labels), part))

    def _start(self, task: Task, number: int) -> Model | None:
        if not self._setup.settings.warm_start:
            return None
        model = self._warm_start(task, number)
        if model is not None:
            [record] = self._store.rounds(last=1, before=number)
            self._before = _KeptModel(record.checkpoint, model, True, record.revision)
        return model

    def _warm_start(self, task: Task, number: int) -> Model | None:
        """The model of the round before. A lost one is rebuilt from this model's first round on."""
        for record in self._store.rounds(last=1, before=number):
            model = self.recall(task, record)
            if model is not None:
                return model
        model = None
        regrouped_at = self._store.class_list().regrouped_at
        for record in self._store.rounds(before=number):
            if record.revision < regrouped_at or not self._setup.has_same_model(record.settings):
                model = None
                continue
            pool = self._pool_of(record)
            if record.checkpoint is not None and self._can_fit(pool):
                training_set = self._named(pool.training_set(task), record.number, pool)
                model = self._setup.fit(task, training_set, self._seed(record.number), model)
        return model

    def _fit_and_test(self, task: Task, number: int, pool: LabelledPool) -> tuple[Model, dict[str, float]]:
        learner = self._setup.learner
        if number > 0 or self._first_model_file is None:
            return self._fit_and_test_here(task, number, pool)
        labelled = pool.training_set(task)
        key = {
            "labels": digest(labelled.rows.tobytes() + labelled.targets.numpy().tobytes()),
            "metrics": self._setup.measured_metrics or None,
        }
        state = checkpoint.intact(self._first_model_file, key)
        if state is not None:
            model = learner.restore(task, state, self._seed(number))
            model.logged = state.about["logged"]
            return model, state.about["measured"]
        model, measured = self._fit_and_test_here(task, number, pool)
        about = {**key, "logged": model.logged, "measured": measured}
        write_model(self._first_model_file, checkpoint.dump(model, learner.name, about))
        return model, measured

    def _fit_and_test_here(
        self, task: Task, number: int, pool: LabelledPool
    ) -> tuple[Model, dict[str, float]]:
        start = time.perf_counter()
        model = self._fit(task, number, pool)
        measured = {"train_seconds": time.perf_counter() - start}
        if self._setup.dataset.test is not None:
            measured |= self._setup.test_metrics(model)
        return model, measured

    def _estimate(self, model: Model, pool: LabelledPool) -> dict[str, Any]:
        """What the held-out labels say, where there is no test set."""
        if self._setup.dataset.test is not None or not self._setup.settings.holdout:
            return {}
        return noting_lost_labels(self._store, holdout.estimate(model, pool))


def _cost(dataset: Dataset, state: RunState) -> dict[str, int]:
    """The history's column of the work so far, where inputs differ in that. Like `labels`, it counts every vote."""
    task = dataset.task
    if not task.cost_name:
        return {}
    cost = 0
    for id, answer in state.answers.items():
        row = dataset.find(id)
        if answer.label is not None and row is not None:
            cost += max(1, len(state.ballots[id].votes())) * task.cost(dataset.inputs.item(row))
    return {task.cost_name: cost}


def _unmeasured(task: Task, pool: LabelledPool, spent: dict[str, int]) -> dict[str, Any]:
    """A round's row of the history before any model is measured."""
    tally = Counter(name for label in pool.labels.values() for name in task.classes_in(label))
    return {
        **spent,
        **dict.fromkeys(task.metric_names),
        "class_counts": [tally[name] for name in task.classes],
        "train_seconds": 0.0,
    }
