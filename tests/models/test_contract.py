"""What every learner must do. To add a learner, add its cases to CASES."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import safetensors
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

import alloop
from alloop.data.convert import as_inputs
from alloop.data.inputs import Joined, Subset
from alloop.errors import AlloopError, SettingsError
from alloop.models import checkpoint
from alloop.models.base import LearnerSettings, TrainingSet
from alloop.models.registry import LEARNERS, learner_kind, make_learner
from alloop.models.saved import read_model
from alloop.signals.batch import EMBEDDING, FEATURES, Needs, Signal
from alloop.tasks.base import Trait
from tests.models.tiny_encoder import as_words, save_bag_of_words, save_piece_encoder
from tests.support import net
from tests.tasks.samples import SAMPLES

pytestmark = pytest.mark.usefixtures("own_cache")


@dataclass(frozen=True)
class Case:
    """One way to use a learner. It must be able to learn each task's sample from 100 labels."""

    learner: str
    name: str
    model: Callable[[Any, Path], Any]  # (task, a scratch folder) to what a user passes as `model`
    tasks: tuple[str, ...] = tuple(SAMPLES)
    inputs: Callable[[Any], Any] = lambda inputs: inputs  # a sample's inputs, in the form that it takes
    settings: dict[str, Any] = field(default_factory=dict)
    is_code: bool = False  # load_model must be given the model again


def as_frame(vectors):
    frame = pd.DataFrame(1000 + 50 * vectors, columns=list("abcdef"))
    return frame.assign(f=np.where(vectors[:, 5] > 0, "up", "down"))


def forest(task, folder):
    return RandomForestClassifier(10) if Trait.CLASSES in task.traits else RandomForestRegressor(10)


def pipeline(task, folder):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["f"]), remainder=StandardScaler()
    )
    return make_pipeline(columns, LinearSVC() if Trait.CLASSES in task.traits else Ridge())


ESTIMATOR_TASKS = ("classification", "multilabel", "regression", "several numbers")
QUICK = {"training": {"min_steps": 100, "epochs": 1, "lr": 0.05}}
CASES = [
    Case("lightning", "table", lambda task, folder: None, inputs=as_frame, settings=QUICK),
    Case("lightning", "kernel", lambda task, folder: "kernel", tasks=ESTIMATOR_TASKS, inputs=as_frame),
    Case("lightning", "ensemble", lambda task, folder: "linear", settings={**QUICK, "ensemble": 2}),
    Case(
        "lightning", "own", lambda task, folder: lambda outputs: net(6, outputs), settings=QUICK, is_code=True
    ),
    Case(
        "lightning",
        "no dropout or linear layer",
        lambda task, folder: lambda task: nn.Sequential(nn.Unflatten(1, (6, 1)), nn.Conv1d(6, task.width, 1)),
        settings={"training": {"min_steps": 30, "lr": 0.3}},
        is_code=True,
    ),
    Case("frozen-encoder", "texts", lambda task, folder: save_bag_of_words(folder), inputs=as_words),
    Case(
        "encoder-svm",
        "texts",
        lambda task, folder: save_bag_of_words(folder).replace("hf:", "svm:"),
        tasks=("classification",),
        inputs=as_words,
    ),
    Case(
        "finetuning",
        "texts",
        lambda task, folder: save_bag_of_words(folder).replace("hf:", "finetune:"),
        inputs=as_words,
        settings={"training": {"min_steps": 4, "epochs": 1}},
    ),
    Case("scikit-learn", "forest", forest, tasks=ESTIMATOR_TASKS),
    Case("scikit-learn", "pipeline", pipeline, tasks=ESTIMATOR_TASKS, inputs=as_frame),
]
# These have no outputs for all inputs at once, so test_dense_contract.py holds them to the same by other means.
DENSE_CASES = [
    Case("tagger", "words", lambda task, folder: None, tasks=("spans",)),
    Case("tagger", "frozen", lambda task, folder: save_piece_encoder(folder), tasks=("spans",)),
    Case(
        "tuned-tagger",
        "texts",
        lambda task, folder: save_piece_encoder(folder).replace("hf:", "finetune:"),
        tasks=("spans",),
        settings={"training": {"min_steps": 4, "epochs": 1}},
    ),
    Case(
        "segmenter",
        "unet",
        lambda task, folder: None,
        tasks=("segmentation",),
        settings={"training": {"min_steps": 40, "epochs": 1, "lr": 0.02}},
    ),
    Case(
        "segmenter",
        "own",
        lambda task, folder: lambda outputs: nn.Conv2d(3, outputs, 1),
        tasks=("segmentation",),
        settings={"training": {"min_steps": 40, "epochs": 1, "lr": 0.2}},
        is_code=True,
    ),
]
SEED = (0, 1)


class Trial:
    """A case's learner on one task's sample, with a model fitted to most of the pool."""

    def __init__(self, case, task_name, folder):
        sample = SAMPLES[task_name]
        self.case = case
        self.task = sample.task()
        inputs, labels = sample.labelled(120)
        self.pool = as_inputs(case.inputs(inputs))
        self.targets = self.task.encode(labels)
        inputs, labels = sample.labelled(60, seed=1)
        self.raw_test = case.inputs(inputs)
        self.test = as_inputs(self.raw_test)
        self.test_targets = self.task.encode(labels)
        self.given = case.model(self.task, folder)
        self.learner = self.new_learner()
        self.model = self.fit(np.arange(100))
        self.outputs = self.model.outputs(self.test)

    def new_learner(self, **settings):
        return make_learner(
            LearnerSettings(model=self.given, **self.case.settings | settings), self.pool, self.task
        )

    def fit(self, rows, seed=SEED, learner=None):
        return (learner or self.learner).fit(
            self.task, TrainingSet(self.pool, rows, self.targets[rows]), seed
        )

    def agrees(self, outputs, rows=slice(None)):
        return torch.allclose(outputs, self.outputs[rows], atol=1e-4)


@pytest.fixture(
    scope="module",
    params=[(case, task) for case in CASES for task in case.tasks],
    ids=lambda pair: f"{pair[0].learner}-{pair[0].name}-{pair[1]}",
)
def trial(request, tmp_path_factory, own_cache):
    return Trial(*request.param, tmp_path_factory.mktemp("model"))


def scan(source, needs):
    batches = []
    source.scan(np.arange(5), needs, 0, batches.append)
    (signals,) = batches
    return signals


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_has_a_case(name):
    assert any(case.learner == name and case.tasks for case in [*CASES, *DENSE_CASES])


def test_the_model_finds_its_learner(trial):
    assert learner_kind(trial.given, trial.task)[0] is LEARNERS[trial.case.learner] is type(trial.learner)


def test_it_learns_from_the_labels_and_rows_that_it_is_given(trial):
    assert trial.outputs.shape == (60, trial.task.width)
    assert trial.outputs.isfinite().all()
    right = trial.task.metrics(trial.outputs, trial.test_targets)[trial.task.metric]
    unrelated = trial.task.metrics(trial.outputs.roll(1, 0), trial.test_targets)[trial.task.metric]
    assert trial.task.sign * (right - unrelated) > 0.3 * abs(unrelated), "it should clearly beat chance"


def test_a_fit_depends_only_on_its_arguments(trial):
    learner = trial.new_learner()
    earlier = trial.fit(np.arange(100, 120), seed=(5, 5), learner=learner)
    earlier_outputs = earlier.outputs(trial.test)
    np.random.seed(123)
    state = torch.manual_seed(123).get_state()
    assert torch.equal(trial.fit(np.arange(100), learner=learner).outputs(trial.test), trial.outputs)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(earlier.outputs(trial.test), earlier_outputs)


@pytest.mark.parametrize("batch_size", [1, 7])
def test_outputs_do_not_depend_on_the_batch(batch_size, trial):
    rows = np.array([9, 3, 41, 0, 22, 8, 59, 17])
    batches = []
    trial.model.signals(trial.test, batch_size=batch_size).scan(rows, Needs(), 0, batches.append)
    assert max(len(batch) for batch in batches) == batch_size
    assert trial.agrees(torch.cat([batch.outputs for batch in batches]), rows)


@pytest.mark.parametrize("count", [1, 4])
def test_it_fits_a_single_label_and_labels_that_lack_a_class(count, trial):
    last = trial.targets[-1]
    alike = np.flatnonzero([torch.equal(target, last) for target in trial.targets])
    outputs = trial.fit(alike[:count]).outputs(trial.test)
    assert outputs.shape == (60, trial.task.width)
    assert outputs.isfinite().all()


def test_prepared_inputs_and_parts_of_them_give_the_same_outputs(trial):
    trial.learner.prepare(trial.test)
    rows = np.array([5, 2, 30])
    assert trial.agrees(trial.model.outputs(Subset(trial.test, rows)), rows)
    assert trial.agrees(trial.model.outputs(Joined(trial.pool, trial.test), len(trial.pool) + rows), rows)


def test_a_saved_model_is_the_same_model_and_holds_no_pickle(trial, tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    path.write_bytes(checkpoint.dump(trial.model, trial.learner.name, {}))
    with safetensors.safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["alloop"])["learner"] == trial.case.learner
    for module, name in [(pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")]:
        monkeypatch.setattr(module, name, None)
    code = trial.given if trial.case.is_code else None
    assert trial.agrees(read_model(path, code).model.outputs(as_inputs(trial.raw_test)))
    assert trial.agrees(
        trial.new_learner().restore(trial.task, checkpoint.parse(path), SEED).outputs(trial.test)
    )
    predicted = alloop.load_model(path, code).predict(trial.raw_test).prediction.tolist()
    assert np.allclose(trial.task.encode(predicted), trial.task.predict(trial.outputs), atol=1e-4)


def test_lacks_is_truthful_about_samples(trial):
    source = trial.learner.pool_signals(trial.model)
    if trial.learner.lacks(trial.task, Signal.SAMPLES):
        with pytest.raises(AlloopError):
            scan(source, Needs(passes=2)).first_samples(2)
        return
    trial.learner.check(trial.task, Needs(passes=2))
    samples = scan(source, Needs(passes=2)).samples
    assert (samples.shape[0], samples.shape[2]) == (5, trial.task.width)
    assert samples.std(1).max() > 0


def test_lacks_is_truthful_about_features(trial):
    source = trial.learner.pool_signals(trial.model)
    if trial.learner.lacks(trial.task, Signal.FEATURES):
        with pytest.raises(AlloopError):
            scan(source, Needs(layers=(FEATURES,))).activations((FEATURES,))
        return
    trial.learner.check(trial.task, Needs(layers=(FEATURES,)))
    assert len(scan(source, Needs(layers=(FEATURES,))).features.unique(dim=0)) == 5


def test_the_pool_can_be_compared_by_an_embedding(trial):
    trial.learner.check(trial.task, Needs(layers=(EMBEDDING,)))
    vectors = scan(trial.learner.pool_signals(trial.model), Needs(layers=(EMBEDDING,))).layers[EMBEDDING]
    assert len(vectors.unique(dim=0)) == 5


def test_the_description_is_json_and_stays_the_same(trial):
    description = trial.learner.describe(trial.task)
    assert json.loads(json.dumps(description)) == description == trial.new_learner().describe(trial.task)


def test_a_setting_that_it_does_not_read_is_refused(trial):
    changed = {"warm_start": True, "semi_supervised": True, "ensemble": 3, "training": {"epochs": 2}}
    for name in changed.keys() - trial.learner.supports:
        with pytest.raises(SettingsError, match=name):
            trial.new_learner(**{name: changed[name]})


def test_a_worker_fits_the_same_model(trial):
    trial.learner.prepare(trial.test)
    learner, test = pickle.loads(cloudpickle.dumps((trial.learner, trial.test)))
    rows = np.arange(100)
    model = learner.fit(trial.task, TrainingSet(learner.pool, rows, trial.targets[rows]), SEED)
    assert torch.equal(model.outputs(test), trial.outputs)
