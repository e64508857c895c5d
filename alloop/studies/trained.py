"""What both studies of a trained model share: the training set, the test sets and the original model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from alloop.data.building import check_alike
from alloop.data.core import Data, data_of, dataset_of, require_labelled
from alloop.data.dataset import Dataset, LabelledSet, fingerprint
from alloop.data.inputs import Inputs, Joined, digest
from alloop.errors import ModelError, SettingsError
from alloop.loop.checkpoints import write_model
from alloop.loop.former_data import match_hashes
from alloop.loop.settings import Default, Settings
from alloop.loop.setup import MODEL_KEYS
from alloop.models import checkpoint
from alloop.models.base import Model, Occasion, SavedState, Seed, TrainingSet
from alloop.models.registry import default_for_study, model_names, split_trained
from alloop.seeds import derive
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import SignalSource
from alloop.strategies.base import Strategy
from alloop.strategies.engine import Engine
from alloop.studies.arguments import ArgumentResolver
from alloop.studies.corruptions.shift import corrupt, loaded, requested_shift, users_set
from alloop.studies.halves import TestSet, group_numbers
from alloop.studies.job_files import MODEL_FILE

_OF_QUERIES = Settings.model_fields.keys() - MODEL_KEYS  # these studies make none


def model_seed(seed: int) -> Seed:
    return (seed, "model")


def _leaves_model_open(stored: Mapping[str, Any], weights: Any) -> bool:
    """A study is new, or stores no model's name since it made a module of the weights."""
    if not stored:
        return True
    return weights is not None and stored.get("model") not in model_names()


class ModelUnderTest:
    """A model that is given or is trained on the whole pool, and the sets to test it on.

    `given` holds `model` and any other of a learner's settings, and perhaps `retraining`.

    Attributes:
        test_inputs: Those of all test sets, each once.
        test_targets: Their encoded labels.
        test_sets: "nominal", and "shifted" if there is one.
        groups_description: What identifies the groups of test inputs, if there are any.
        has_weights: Whether the original model is given, so that the study does not train it.
        was_trained: Whether the user passed a trained model, which cannot be built afresh.
    """

    def __init__(
        self,
        resolver: ArgumentResolver,
        dataset: Dataset,
        given: Mapping[str, Any],
        strategies: Mapping[str, Strategy],
        shifted: Any,
        weights: Any,
        groups: Iterable[Any] | None = None,
    ) -> None:
        dataset = resolver.dataset(dataset, _fingerprint)
        labels, test = require_labelled(dataset)
        dataset.task.require_whole_labels("Testing a model")
        given = {name: value for name, value in given.items() if not isinstance(value, Default)}
        if given.setdefault("model") is None and _leaves_model_open(resolver.stored, weights):
            given["model"], weights = default_for_study(given, weights, dataset.inputs, dataset.task)
        given.pop("retraining", None)
        trained = split_trained(given["model"])
        self.was_trained = trained is not None
        if trained is not None and weights is not None:
            raise SettingsError(
                "model is trained already, so weights would have no effect. Leave them out, or pass a function "
                "that builds the model."
            )
        if trained is not None:
            model, weights = trained
            given = {**given, "model": model}
        self.setup = resolver.setup(dataset, given, strategies)
        self.task = self.setup.task
        self.training_set = TrainingSet(
            dataset.inputs, dataset.inputs.rows, self.task.encode(labels), dataset.column_labels
        )
        self.has_weights = weights is not None
        self._given: SavedState | None = None
        if weights is not None:
            self._given = self.setup.learner.from_weights(self.task, weights).save()

        self.test_inputs: Inputs = test.inputs
        self.test_targets = self.setup.test_targets(self.task)
        origins = test.inputs.rows
        self.groups_description: str | None = None
        if groups is not None:
            origins = group_numbers(groups, len(test.inputs))
            self.groups_description = (
                f"{origins.max() + 1} groups #{digest(origins.astype('<i8').tobytes()):016x}"
            )
        self.test_sets = {"nominal": TestSet(slice(len(test.inputs)), origins)}
        self._shift_description: Any = None
        if shifted is None and requested_shift(resolver.stored.get("shifted")) is not None:
            shifted = resolver.stored["shifted"]
        if shifted is not None and shifted is not False:
            self._add_shifted_set(resolver, test, shifted)

    def _add_shifted_set(self, resolver: ArgumentResolver, test: LabelledSet, shifted: Any) -> None:
        shift = requested_shift(shifted)
        if shift is None:
            added = self._users_set(resolver, shifted)
            self.test_sets["shifted"] = TestSet(slice(len(test.inputs), None), added.inputs.rows)
            self._shift_description = added.fingerprint()
        else:
            added = LabelledSet(corrupt(test.inputs, shift), test.labels)
            self.test_sets["shifted"] = TestSet(slice(None), np.tile(self.test_sets["nominal"].origins, 2))
            self._shift_description = shifted
        check_alike(self.training_set.inputs, added.inputs)
        self.setup.learner.prepare(added.inputs)
        self.test_inputs = Joined(test.inputs, added.inputs)
        self.test_targets = torch.cat([self.test_targets, self.task.encode(added.labels)])

    def _users_set(self, resolver: ArgumentResolver, shifted: Any) -> LabelledSet:
        shifted = loaded(shifted)
        stored = resolver.stored.get("shifted")

        def count_misfits(dataset: Dataset) -> int:
            return int(fingerprint(dataset.inputs, dataset.hidden) != stored)

        if stored and isinstance(shifted, Data):
            shifted = data_of(resolver.as_first_read(dataset_of(shifted), count_misfits))
        added = users_set(shifted, self.task, self.setup.dataset.inputs)
        match_hashes(added.inputs, added.fingerprint, stored)
        return added

    def description(self) -> dict[str, Any]:
        weights = None
        if self._given is not None:
            weights = f"#{checkpoint.checksum(self._given.tensors)[:16]}"
        return {
            "data": _fingerprint(self.setup.dataset),
            **{name: value for name, value in self.setup.description.items() if name not in _OF_QUERIES},
            "weights": weights,
            "shifted": self._shift_description,
        }

    def original(self, folder: Path, seed: int) -> Model:
        """The given model, or one that is trained on the whole training set and kept in `folder`."""
        learner = self.setup.learner
        if self._given is not None:
            return learner.restore(self.task, self._given, model_seed(seed))
        # A model that cannot be stored or restored only costs another fit.
        state = checkpoint.intact(folder / MODEL_FILE)
        if state is not None:
            with suppress(ModelError):
                return learner.restore(self.task, state, model_seed(seed))
        labelled = replace(self.training_set, occasion=Occasion(folder.name))
        model = learner.fit(self.task, labelled, model_seed(seed))
        with suppress(ModelError):
            write_model(folder / MODEL_FILE, checkpoint.dump(model, learner.name))
        return model

    def engine(self, model: Model, strategies: list[Strategy], seed: int) -> tuple[Engine, SignalSource]:
        """Strategies prepared on the training set, and the source of the test inputs' signals."""
        training = self.training_set
        reference = ReferenceSet(model.signals(training.inputs), training.rows, training.targets)
        source = model.signals(self.test_inputs)
        return Engine(strategies, source, reference, derive(seed, "ranking")), source


def _fingerprint(dataset: Dataset) -> str:
    return fingerprint(dataset.inputs, [dataset.hidden, list(dataset.task.classes)])


def with_weights(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no entry for the weights where none were given."""
    return {"weights": None} | stored
