"""Finding a model's learner, calling a user's function, and taking a trained module back."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import LightningModule
from sklearn.feature_extraction.text import HashingVectorizer
from torch import nn

import alloop
from alloop.data.convert import as_inputs
from alloop.data.inputs import Joined, Subset
from alloop.errors import AlloopWarning, SettingsError
from alloop.models import preprocess, registry
from alloop.models.base import LearnerSettings, TrainingSet
from alloop.models.neural.functions import build
from alloop.models.preprocess import ngrams
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.tasks.registry import make_task, task_kind
from tests.support import BRIEF, net, points, small_loop
from tests.tasks.samples import SAMPLES

TASK = make_task("classification", "abcd")
TEXTS = [f"{animal} number {row}" for row in range(15) for animal in ("cat", "dog")]


def test_a_later_learner_gets_its_turn_before_lightning(monkeypatch):
    class Toy:
        form = None

        @staticmethod
        def accepts(model):
            return model in ("toy", "toy:big", len)

    monkeypatch.setitem(registry.LEARNERS, "toy", Toy)
    task = task_kind("classification")
    for model, resolved in [("toy", "toy"), ("toy:big", "toy:big"), (len, len), ("builtins:len", len)]:
        assert registry.learner_kind(model, task) == (Toy, resolved)
    assert registry.learner_kind("tests.support:net", task) == (registry.DEFAULT_LEARNER, net)


class Head(nn.Linear):
    def __init__(self, n_classes):
        super().__init__(6, n_classes)


@pytest.mark.parametrize(
    ("function", "width"),
    [
        (lambda k: nn.Linear(6, k), 4),
        (lambda k, /: nn.Linear(6, k), 4),
        (lambda *, task: nn.Linear(6, len(task.classes)), 4),
        (lambda task, outputs: nn.Linear(6, task.width + outputs), 8),
        (Head, 4),
        (partial(nn.Linear, 6), 4),
        (partial(Head, n_classes=3), 3),
        (lambda outputs=3: nn.Linear(6, outputs), 3),
        (lambda *args, **kwargs: nn.Linear(6, 1 + len(args) + len(kwargs)), 1),
    ],
)
def test_a_function_is_told_only_what_it_requires(function, width):
    assert build(function, TASK).out_features == width


def test_a_function_cannot_be_told_an_unknown_number_of_classes():
    with pytest.raises(SettingsError, match="classes are not known"):
        build(Head, make_task("classification"))


def test_a_further_class_changes_the_outputs_but_not_the_description():
    pool = as_inputs(points()[0])
    wider = replace(TASK, classes=tuple("abcde"))
    before, after = (
        registry.make_learner(LearnerSettings(model=Head, training=BRIEF), pool, t) for t in (TASK, wider)
    )
    assert before.describe(TASK) == after.describe(wider)
    model = before.fit(wider, TrainingSet(pool, np.arange(5), torch.arange(5)), (0,))
    assert model.outputs(pool).shape == (120, 5)


def test_a_function_that_takes_the_outputs_is_still_known_by_its_other_sizes():
    pool = as_inputs(points()[0])
    told = set()

    def described(hidden):
        def model(outputs):
            told.add(outputs)
            return nn.Sequential(nn.Linear(6, hidden), nn.Linear(hidden, outputs))

        return registry.make_learner(LearnerSettings(model=model), pool, TASK).describe(TASK)

    assert described(4) == described(4) != described(5)
    assert told == {4}


def test_a_lightning_module_gets_sets_of_classes_as_floats():
    seen = set()

    class Own(LightningModule):
        def __init__(self, outputs):
            super().__init__()
            self.head = nn.Linear(6, outputs)

        def forward(self, x):
            return self.head(x)

        def training_step(self, batch, batch_idx):
            seen.add((batch[1].dtype, batch[1].shape))
            return nn.functional.binary_cross_entropy_with_logits(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    small_loop(SAMPLES["multilabel"].data(), "random", Own, budget=6).run()
    assert seen == {(torch.float32, (6, 3)), (torch.float32, (3, 3))}  # a rehearsal has three rows


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_only_single_classes_are_spread(task):
    with pytest.raises(SettingsError, match=f"does not apply to {task}"):
        small_loop(SAMPLES[task].data(), "random", semi_supervised=True)


@pytest.mark.parametrize("ensemble", [1, 2])
def test_the_loops_module_finds_its_preprocessing(ensemble):
    X, y = points()
    frame = pd.DataFrame(1000 + 50 * X)
    loop = small_loop(alloop.Data(frame, y, test=(frame, y)), ensemble=ensemble, initial=14)
    accuracy = loop.run().accuracy.iloc[-1]
    assert accuracy > 0.6
    assert (alloop.prioritize(loop.model, frame).predictions == y).mean() == accuracy
    with pytest.warns(AlloopWarning, match="preprocessed already"):
        alloop.prioritize(loop.model, frame.to_numpy())


def test_a_study_of_the_loops_module_preprocesses_as_the_loop_did():
    X, y = points()
    frame = pd.DataFrame(1000 + 50 * X)
    data = alloop.Data(frame, y, test=(frame, y))
    loop = small_loop(data, initial=14)
    accuracy = loop.run().accuracy.iloc[-1]
    study = alloop.study_prioritization(data, loop.model, ["deepgini"], seeds=1)
    assert study.curves.faults.tolist() == [round(len(y) * (1 - accuracy))]


def test_a_text_module_takes_texts_or_vectors_that_are_ready():
    loop = small_loop(alloop.Data(TEXTS, [0, 1] * 15), initial=14, training={})
    loop.run()
    vectors = ngrams.encode(ngrams.Ngrams(TEXTS), ngrams.fit_idf(ngrams.Ngrams(TEXTS))).matrix.toarray()
    from_texts = alloop.prioritize(loop.model, TEXTS)
    assert from_texts.predictions.tolist() == [0, 1] * 15
    assert alloop.prioritize(loop.model, vectors).scores == pytest.approx(from_texts.scores)


def test_a_module_remembers_its_task_and_others_are_classifiers():
    sample = SAMPLES["multilabel"]
    loop = small_loop(sample.data(), "random", lambda outputs: net(6, outputs), budget=6)
    loop.run()
    inputs = as_inputs(sample.inputs(4, 0))
    assert registry.wrap_trained(loop.model, inputs).task == make_task("multilabel", range(3))
    assert registry.wrap_trained([net(), net()], inputs).task == make_task("classification", range(3))


def test_kept_inputs_are_preprocessed_once(monkeypatch):
    pool, test = as_inputs(TEXTS), as_inputs(TEXTS[:4])
    preprocessor = Preprocessor(preprocess.fit_vectors(pool))
    sizes = []
    apply = preprocess.apply
    monkeypatch.setattr(
        preprocess, "apply", lambda state, inputs: sizes.append(len(inputs)) or apply(state, inputs)
    )
    preprocessor.keep(Joined(pool, test))
    for inputs in (pool, Subset(pool, np.arange(3)), Subset(Joined(pool, test), np.arange(31)), test):
        preprocessor(inputs)
    assert sizes == [30, 4]


def test_idf_weights_follow_the_smoothed_formula():
    weights = ngrams.fit_idf(ngrams.Ngrams(["cat", "cat dog", "cat"]))
    cat, dog, eel = HashingVectorizer(n_features=2**13).transform(["cat", "dog", "eel"]).indices
    assert [weights[cat], weights[dog], weights[eel]] == [1, 1.693, 2.386]  # 1 + ln(4 / (1 + texts with it))


def test_loading_and_wrapping_import_no_lightning(data, tmp_path):
    small_loop(data, budget=6, directory=tmp_path).run()
    program = (
        "import sys, alloop, torch\n"
        "saved = alloop.load_model(sys.argv[1])\n"
        "alloop.prioritize(saved.module, torch.rand(4, 6))\n"
        "assert 'lightning' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
