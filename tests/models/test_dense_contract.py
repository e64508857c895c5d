"""What every learner of words or pixels must do. Its cases are DENSE_CASES in test_contract.py."""

import pickle

import cloudpickle
import numpy as np
import pytest
import torch

import alloop
from alloop.data.convert import as_inputs
from alloop.errors import AlloopError
from alloop.models import checkpoint
from alloop.models.base import LearnerSettings, TrainingSet
from alloop.models.registry import LEARNERS, make_learner
from alloop.signals.batch import EMBEDDING, Needs, Signal
from tests.models.test_contract import (  # noqa: F401 - the two tests run on this file's trials too
    DENSE_CASES,
    SEED,
    test_a_setting_that_it_does_not_read_is_refused,
    test_the_description_is_json_and_stays_the_same,
)
from tests.tasks.samples import DENSE_SAMPLES

pytestmark = pytest.mark.usefixtures("own_cache")


class Trial:
    def __init__(self, case, folder):
        sample = DENSE_SAMPLES[case.tasks[0]]
        self.case = case
        self.task = sample.task()
        inputs, labels = sample.labelled(80)
        self.pool = as_inputs(inputs)
        self.targets = self.task.encode(labels)
        self.raw_test, labels = sample.labelled(20, seed=1)
        self.test = as_inputs(self.raw_test)
        self.test_targets = self.task.encode(labels)
        self.given = case.model(self.task, folder)
        self.learner = self.new_learner()
        self.model = self.fit(np.arange(60))
        self.outputs = self.outputs_of(self.model)

    def new_learner(self, **settings):
        settings = LearnerSettings(model=self.given, **self.case.settings | settings)
        return make_learner(settings, self.pool, self.task)

    def fit(self, rows, learner=None):
        learner = learner or self.learner
        return learner.fit(self.task, TrainingSet(learner.pool, rows, self.targets[rows]), SEED)

    def outputs_of(self, model, rows=slice(None)):
        """The sample's inputs have one size, so their outputs can be joined."""
        batches = []
        model.signals(self.test).scan(self.test.rows[rows], Needs(), 0, batches.append)
        return torch.cat([batch.outputs for batch in batches])


@pytest.fixture(scope="module", params=DENSE_CASES, ids=lambda case: f"{case.learner}-{case.name}")
def trial(request, tmp_path_factory, own_cache):
    return Trial(request.param, tmp_path_factory.mktemp("model"))


def test_it_learns_from_the_labels_that_it_is_given(trial):
    assert type(trial.learner) is LEARNERS[trial.case.learner]
    assert trial.model.metrics(trial.test, trial.test_targets)[trial.task.metric] > 0.8
    assert trial.model.metrics(trial.test, trial.test_targets.roll(1, 0))[trial.task.metric] < 0.4


def test_a_fit_depends_only_on_its_arguments_also_on_a_worker(trial):
    learner = pickle.loads(cloudpickle.dumps(trial.learner))
    trial.fit(np.arange(70, 80), learner)
    np.random.seed(123)
    state = torch.manual_seed(123).get_state()
    assert torch.equal(trial.outputs_of(trial.fit(np.arange(60), learner)), trial.outputs)
    assert torch.equal(torch.get_rng_state(), state)


def test_outputs_do_not_depend_on_the_batch(trial):
    for rows in ([9, 3, 11], [4]):
        torch.testing.assert_close(
            trial.outputs_of(trial.model, rows), trial.outputs[rows], atol=1e-3, rtol=0
        )


def test_it_fits_a_single_label(trial):
    assert trial.outputs_of(trial.fit(np.arange(1))).isfinite().all()


def test_a_saved_model_is_the_same_model_and_holds_no_pickle(trial, tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    path.write_bytes(checkpoint.dump(trial.model, trial.learner.name, {}))
    for module, name in [(pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")]:
        monkeypatch.setattr(module, name, None)
    restored = trial.new_learner().restore(trial.task, checkpoint.parse(path), SEED)
    torch.testing.assert_close(trial.outputs_of(restored), trial.outputs)
    saved = alloop.load_model(path, trial.given if trial.case.is_code else None)
    predicted = saved.predict(trial.raw_test).prediction
    assert list(map(trial.task.check, predicted)) == trial.task.decode(trial.task.predict(trial.outputs))


def test_lacks_is_truthful_about_samples(trial):
    drawn = []

    def draw():
        source = trial.learner.pool_signals(trial.model)
        source.scan(np.arange(1), Needs(passes=2), 0, lambda signals: drawn.extend(signals.sample_groups(2)))

    if trial.learner.lacks(trial.task, Signal.SAMPLES):
        with pytest.raises(AlloopError):
            draw()
        return
    draw()
    assert not torch.equal(*drawn)


def test_the_pool_can_be_compared_by_an_embedding(trial):
    batches = []
    trial.learner.pool_signals(trial.model).scan(np.arange(5), Needs(layers=(EMBEDDING,)), 0, batches.append)
    assert len(torch.cat([batch.layers[EMBEDDING] for batch in batches]).unique(dim=0)) == 5
