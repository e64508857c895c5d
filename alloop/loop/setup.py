"""Setup: data, settings and a learner that are known to go together. Many runs can share one."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from torch import Tensor

from alloop.data.dataset import Dataset
from alloop.data.inputs import digest
from alloop.errors import DataError, SettingsError, counted, warn
from alloop.loop.class_names import class_weights, keep_names_in_batches
from alloop.loop.metrics import direction, measured, own_metrics
from alloop.loop.settings import RECORDING, Settings, scheduled_size
from alloop.models import losses
from alloop.models.base import LearnerSettings, Model, Seed, TrainingSet
from alloop.models.priors.names import are_worded
from alloop.models.priors.prior import Prior
from alloop.models.registry import make_learner
from alloop.references import closure_values, describe, differences
from alloop.store.class_list import ClassList
from alloop.strategies import registry
from alloop.strategies.base import Strategy
from alloop.strategies.cross_check import CrossCheck
from alloop.strategies.relevance import Relevance
from alloop.strategies.requirements import trial_needs
from alloop.tasks.base import Task, Trait
from alloop.tasks.registry import stored_task

_PRIOR_KEYS = ("zero_shot", "descriptions", "guesses")
# The keys of a description that say which model is fitted.
MODEL_KEYS = frozenset(
    {"learner", "model_fingerprint", "encoder", "batches", *_PRIOR_KEYS, *LearnerSettings.model_fields}
)


class Setup:
    """Making one raises whatever mistake can be found before a label is spent.

    `settings` come from `resolve_settings`. `classes` are those of a run that has begun, which
    keep their places, and `stored` is its description. It is None only for a new single run, whose
    training is then rehearsed: a study spends no labels, and may train nothing.
    """

    run_name = ""  # among a study's runs

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        classes: ClassList | None = None,
        stored: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset = dataset
        class_list = classes or ClassList({})
        if class_list.former:
            settings = settings.model_copy(update={"loss": class_weights(settings.loss, class_list)})
            keep_names_in_batches(dataset)
        self.settings = settings
        every_class = list(dict.fromkeys([*class_list.ids, *class_list.carried_over(dataset.task.classes)]))
        task = stored_task(dataset.task.describe(), every_class, settings.outputs)
        self.task = replace(task, former_names=class_list.former)
        self._relabelled_by = class_list.relabelled_by
        self._check_settings()
        self.learner = make_learner(settings, dataset.inputs, self.task, resumed=classes is not None)
        if stored:
            self.learner.resume(stored)
        # Described here, since a worker has no source of the user's functions.
        self._model_description = self.learner.describe(self.task)
        if self.learner.loss is not None:
            self._model_description["loss"] = self.learner.loss.describe()
        self._note_feed()
        self.prior = self._make_prior(stored is None)
        self.strategy_description = registry.recorded(settings.strategy)
        self._test_targets: dict[Task, tuple[np.ndarray, Tensor]] = {}
        self.metrics = own_metrics(settings.metrics, self.task)
        self.measured_metrics = self._described_metrics()
        self._metrics_description = (stored or {}).get("metrics", {}) | self.measured_metrics
        self.check_strategies(settings.strategy)
        if stored is None:
            self.learner.rehearse(
                self.task, settings.initial or Settings.of({}).initial, dataset.column_labels
            )
        self.test_fingerprint = None
        if dataset.test is not None:
            self.test_fingerprint = dataset.test.fingerprint()
            self.learner.prepare(dataset.test.inputs)

    def _check_settings(self) -> None:
        settings = self.settings
        if (settings.target is not None or settings.plateau) and self.dataset.test is None:
            raise SettingsError("target and plateau are judged on a test set. Give the data one with test=.")
        if settings.target is not None and self.task.metric_is_share and settings.target > 1:
            raise SettingsError(
                f"target is a value of {self.task.metric_title} between 0 and 1, not {settings.target}."
            )
        if settings.recall is not None and not isinstance(settings.strategy, Relevance):
            raise SettingsError(
                "recall is that of a search. Name the class to find, as the wanted of 'relevance' (--wanted)."
            )
        if settings.min_gain is not None:
            self.task.require_whole_labels("min_gain")
        if settings.min_gain is not None and Trait.CLASSES not in self.task.traits:
            raise SettingsError(
                f"min_gain goes by the classes predicted, so it does not apply to {self.task.name}."
            )
        if settings.overlap and Trait.MASK in self.task.traits:
            raise SettingsError(
                "overlap looks for labels that differ, and two people's masks always do. Leave it out."
            )
        if settings.holdout and self.dataset.test is not None:
            warn(
                f"holdout={settings.holdout} keeps labels out of training, but the test set is what measures "
                "the model. In a new run, leave it out."
            )
        if settings.noise and Trait.CLASSES not in self.task.traits:
            raise SettingsError(
                f"noise swaps one class for another, so it does not apply to {self.task.name}."
            )

    def _make_prior(self, is_new: bool) -> Prior | None:
        settings = self.settings
        dataset = self.dataset
        self._model_description["zero_shot"] = settings.zero_shot
        if not settings.zero_shot and dataset.guesses is None:
            for name in ("initial", "budget"):
                if getattr(settings, name) == 0:
                    raise SettingsError(
                        f"{name}=0 needs something to start from: zero_shot=True, or guesses."
                    )
            return None
        prior = Prior(self.learner, self.task, settings.zero_shot, dataset.guesses)
        if is_new and settings.zero_shot and not are_worded(self.task.classes, dataset.descriptions):
            warn("zero_shot has no words to go by. Describe the classes: classes={name: description}.")
        # An experiment stands for one set of descriptions and guesses. A person's may change with their rows.
        is_experiment = dataset.hidden is not None
        if is_experiment and settings.zero_shot and dataset.descriptions:
            self._model_description["descriptions"] = _mark(list(dataset.descriptions.items()))
        if dataset.guesses is not None:
            self._model_description["guesses"] = _mark(dataset.guesses) if is_experiment else True
        return prior

    def _note_feed(self) -> None:
        feed = self.dataset.inputs.feed
        if feed is None:
            return
        self._model_description["batches"] = feed.description
        if feed.augments and not self.learner.follows_feed:
            warn(
                "The data's augmentation has no effect on this model, which reads each input once, as for "
                "scoring. Use a network that is trained on the inputs themselves."
            )

    def _described_metrics(self) -> dict[str, Any]:
        """Each is tried here, so that a broken one costs no label."""
        if self.settings.metrics and self.dataset.test is None:
            raise SettingsError("metrics are measured on a test set. Give the data one with test=.")
        described = {}
        for name, metric in self.metrics.items():
            sign = direction(name, metric, self.task, self.test_targets(self.task))
            described[name] = {"metric": metric.description, "sign": sign}
        return described

    def check_strategies(self, *strategies: Strategy) -> None:
        """Refuse those that do not apply to the task, or that the model cannot feed."""
        for strategy in strategies:
            registry.check_fed(strategy, self.task, partial(self.learner.lacks, self.task))
            if isinstance(strategy, Relevance):
                strategy.pinned(self.task, self.settings.recall is not None)  # for its doubts, in a study
            if isinstance(strategy, CrossCheck):
                strategy.check_pool(self.dataset.inputs, self.settings.model)
        self.learner.check(self.task, trial_needs(strategies))

    def size_of_query(self, number: int) -> int:
        return scheduled_size(self.description, number)

    def fit(self, task: Task, labelled: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        """From these labels, and from the prior if there is one."""
        if self.prior is not None:
            labelled = self.prior.extend(task, labelled)
        return self.learner.fit(task, labelled, seed, start)

    def variant(self, **changes: Any) -> Self:
        """The same data and learner with another seed, budget or checked Strategy."""
        other = copy.copy(self)
        vars(other).pop("description", None)
        other.settings = self.settings.model_copy(update=changes)
        if "strategy" in changes:
            other.strategy_description = registry.recorded(changes["strategy"])
        return other

    @cached_property
    def description(self) -> dict[str, Any]:
        """The settings as a run stores them."""
        plain_values = Settings.model_fields.keys() - MODEL_KEYS - RECORDING - {"strategy"}
        return {
            **self.task.describe(),
            "outputs": self.settings.outputs,
            "test set": self.test_fingerprint,
            "learner": self.learner.name,
            **self._model_description,
            "strategy": self.strategy_description,
            **_strategy_values(self.settings.strategy),
            "warm_start": self.settings.warm_start,
            **self.settings.model_dump(include=plain_values),
            **self.settings.model_dump(include={"keep", "overlap", "lease"}, exclude_defaults=True),
            **({"metrics": self._metrics_description} if self._metrics_description else {}),
        }

    def changes_since(self, stored: dict[str, Any], keys: frozenset[str] | None = None) -> list[str]:
        """A phrase for each way in which a stored description differs: in all settings, or in these."""
        now = self.description
        before = self.with_new_defaults(stored)
        if keys is None:
            return differences(before, now)
        return differences(_only(before, keys), _only(now, keys))

    def with_new_defaults(self, stored: dict[str, Any]) -> dict[str, Any]:
        """A stored description, with the default of each setting that did not exist when it was made."""
        defaults = {name: field.default for name, field in Settings.model_fields.items()}
        defaults |= {"descriptions": None, "guesses": None}
        completed = self.description | _only(defaults, frozenset(self.description)) | stored
        if stored.get("training"):
            completed["training"] = self.learner.training_defaults() | stored["training"]
        if "strategy" in stored:
            completed["strategy"] = with_strategy_defaults(stored["strategy"], self.settings.strategy)
        return completed

    def has_same_model(self, stored: dict[str, Any]) -> bool:
        return not self.changes_since(stored, MODEL_KEYS)

    @cached_property
    def pool_digest(self) -> int:
        return digest(self.dataset.inputs.digests.tobytes())

    def follow_classes(self, classes: ClassList) -> None:
        """Call it before a fit, since another process may have changed the classes."""
        if classes.relabelled_by == self._relabelled_by:
            return
        self._relabelled_by = classes.relabelled_by
        self._test_targets.clear()
        keep_names_in_batches(self.dataset)
        if isinstance(self.settings.loss, Mapping):
            task = replace(self.task, classes=tuple(classes.ids))
            self.learner.loss = losses.resolve(class_weights(self.settings.loss, classes), task)

    def test_targets(self, task: Task) -> Tensor:
        return self._test_rows(task)[1]

    def test_metrics(self, model: Model) -> dict[str, float]:
        """The task's metrics and the user's own."""
        assert self.dataset.test is not None
        inputs = self.dataset.test.inputs
        rows, targets = self._test_rows(model.task)
        if len(rows) == len(inputs):
            found = model.metrics(inputs, targets)
        else:
            found = model.task.metrics(model.outputs(inputs, rows), targets)
        return found | self.own_test_metrics(model, self.metrics)

    def own_test_metrics(self, model: Model, metrics: Mapping[str, Any]) -> dict[str, float]:
        assert self.dataset.test is not None
        if not metrics:
            return {}
        rows, targets = self._test_rows(model.task)
        inputs = self.dataset.test.inputs
        if Trait.DENSE in model.task.traits:
            return measured(metrics, model.task, model.predict(inputs, rows)[0], targets)
        return measured(metrics, model.task, model.outputs(inputs, rows), targets)

    def _test_rows(self, task: Task) -> tuple[np.ndarray, Tensor]:
        """The rows of the test set whose class has not been removed, and their targets."""
        assert self.dataset.test is not None
        if task not in self._test_targets:
            labels = self.dataset.test.labels
            if task.former_names:
                labels = [task.carried_over(label) for label in labels]
            rows = np.flatnonzero([label is not None for label in labels])
            if not len(rows):
                raise DataError("Every row of the test set is of a class that was removed. Undo a removal.")
            if len(rows) < len(labels):
                warn(
                    f"Left out {counted(len(labels) - len(rows), 'row')} of the test set, for classes that "
                    "were removed."
                )
            self._test_targets[task] = rows, task.encode([labels[row] for row in rows.tolist()])
        return self._test_targets[task]


def with_strategy_defaults(stored: dict[str, Any], strategy: Strategy) -> dict[str, Any]:
    """A strategy's stored description, with the default of each setting that it has gained since."""
    if stored["name"] != strategy.name:
        return stored
    fields = type(strategy).model_fields
    return {
        name: describe(field.default) for name, field in fields.items() if not field.is_required()
    } | stored


def strategy_closure(strategy: Strategy) -> dict[str, Any]:
    """What a user's function holds in its closure, which its source does not show."""
    return closure_values(getattr(strategy, "function", None))


def _strategy_values(strategy: Strategy) -> dict[str, Any]:
    values = strategy_closure(strategy)
    if not values:
        return {}
    return {"strategy_values": values}


def _mark(values: list[Any]) -> str:
    return f"#{digest(ascii(values).encode()):016x}"


def _only(description: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in description.items() if key in keys}
