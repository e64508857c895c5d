"""Awkward models that users really write give the right result, or a message."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

import alloop
from alloop import AlloopWarning, SettingsError
from tests.models.test_own_modules import Lit
from tests.support import net, points, small_loop, trained_net

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

X, Y = points()
NAMES = ["z", "a", "m"]
FRAME = pd.DataFrame(X.astype(float), columns=list("abcdef"))
REVERSED = FRAME[list("fedcba")]


def trained(data, model=net, **options):
    loop = small_loop(data, model=model, budget=6, **options)
    loop.run()
    return loop.model


def test_a_module_knows_the_order_of_its_classes():
    labels = np.array(NAMES)[Y]
    module = trained(alloop.Data(X, labels, classes=NAMES))
    positions = alloop.prioritize(module, X).predictions
    for names in (NAMES, ["zed", "a", "em"]):
        predictions = alloop.prioritize(module, X, classes=names).predictions
        assert predictions.tolist() == [names[position] for position in positions]
    with pytest.raises(SettingsError, match=r"\['z', 'a', 'm'\], in that order"):
        alloop.prioritize(module, X, classes=sorted(NAMES))
    in_sorted_order = alloop.Data(X, labels, test=(X + 1, labels))
    with pytest.raises(SettingsError, match="in that order"):
        alloop.study_prioritization(in_sorted_order, module, ["deepgini"], seeds=1)
    with pytest.raises(SettingsError, match="order their classes differently"):
        alloop.prioritize([module, trained(in_sorted_order)], X)


def test_positions_that_would_pass_for_numbered_classes_are_named():
    module = trained(alloop.Data(X, Y + 1))
    with pytest.warns(AlloopWarning, match=r"\[1, 2, 3\].*positions from 0"):
        positions = alloop.prioritize(module, X).predictions
    assert (alloop.prioritize(module, X, classes=[1, 2, 3]).predictions == positions + 1).all()


def test_a_users_module_gets_columns_in_the_order_that_it_learnt(tmp_path):
    module = trained(alloop.Data(FRAME, Y), directory=tmp_path)
    saved = alloop.load_model(tmp_path, net)
    assert saved.predict(REVERSED).equals(saved.predict(FRAME))
    for model in (module, [net(), module]):
        expected = alloop.prioritize(model, X).scores
        assert alloop.prioritize(model, REVERSED).scores == pytest.approx(expected, abs=1e-6)
    with pytest.raises(SettingsError, match="different orders"):
        alloop.prioritize([module, trained(alloop.Data(REVERSED, Y))], FRAME)


@pytest.mark.parametrize("model", [net, LogisticRegression()])
def test_the_order_of_a_test_sets_columns_does_not_matter(model):
    options = {} if model is net else {"training": None}
    losses = [
        small_loop(alloop.Data(FRAME, Y, test=(test + 1, Y)), model=model, budget=6, **options).run().loss[0]
        for test in (FRAME, REVERSED)
    ]
    assert losses[0] == pytest.approx(losses[1])


class SoftWhenScoring(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = net()

    def forward(self, x):
        logits = self.net(x)
        return logits if self.training else logits.softmax(1)


def test_probabilities_in_evaluation_mode_alone_are_trained_as_logits(data):
    soft = trained(data, SoftWhenScoring, outputs="probabilities")
    torch.testing.assert_close(soft.net.state_dict(), trained(data).state_dict())


class Switching(nn.Linear):
    sign = 1

    def train(self, mode=True):
        self.sign = 1 if mode else -1
        return super().train(mode)

    def forward(self, x):
        return self.sign * super().forward(x)


class WithOwnLoop(nn.Linear):
    def train(self, loader):
        raise AssertionError


def test_a_module_is_scored_as_after_its_own_eval():
    module = nn.Sequential(Switching(6, 3))
    predictions = alloop.prioritize(module, X).predictions
    assert module.training
    assert module[0].sign == 1
    assert predictions.tolist() == module.eval()(torch.tensor(X)).argmax(1).tolist()
    assert len(alloop.prioritize(WithOwnLoop(6, 3), X).order) == len(X)


class TwoHeads(nn.Module):
    def __init__(self, single):
        super().__init__()
        self.single = single
        self.other = nn.Sequential(nn.Linear(6, 2), nn.Linear(2, 5))

    def forward(self, x):
        return self.single(x), self.other(x)


def test_features_are_those_of_the_head_that_is_read():
    single, _, _ = trained_net()
    rank = partial(alloop.prioritize, inputs=X + 1, strategy="dsa", reference=X)
    assert rank(TwoHeads(single), which_output=0).scores == pytest.approx(rank(single).scores)


class Auxiliary(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first = first
        self.head = nn.Linear(6, 3)
        self.other = nn.Linear(6, 3)

    def forward(self, x):
        if self.training:
            return getattr(self, self.first)(x), self.other(x)
        return self.head(x)


def test_a_head_that_is_scored_but_never_trained_is_named(data):
    with pytest.warns(AlloopWarning, match="'head.bias'.*never trained"):
        small_loop(data, model=partial(Auxiliary, "other"))
    small_loop(data, model=partial(Auxiliary, "head"))


class Projected(nn.Linear):
    def __init__(self, is_buffer):
        super().__init__(6, 3)
        if is_buffer:
            self.register_buffer("projection", torch.randn(6, 6))
        else:
            self.projection = torch.randn(6, 6)

    def forward(self, x):
        return super().forward(x @ self.projection)


class Calibrated(Lit):
    temperature = 1.0

    def on_train_end(self):
        self.temperature = 2.0

    def forward(self, x):
        return self.net(x) / self.temperature


def test_state_that_saving_would_lose_is_named(data):
    for model in (partial(Projected, False), Calibrated):
        with pytest.warns(AlloopWarning, match="more than the tensors in its state_dict"):
            trained(data, model)
    trained(data, partial(Projected, True))


def predicting(step, classes=3):
    class Predicting(Lit):
        def __init__(self):
            super().__init__(0.01)
            self.net = net(classes=classes)

        def training_step(self, batch, batch_idx):
            return (self(batch[0])[:, 0] - batch[1]).square().mean()

        def predict_step(self, batch, batch_idx):
            return step(self(batch[0]))

    return Predicting


def test_a_predict_step_that_differs_from_forward_is_named(data):
    numbers = alloop.Data(X, X.sum(1), task="regression")
    for given, model in ((numbers, predicting(lambda y: 100 * y, 1)), (data, predicting(torch.neg))):
        with pytest.warns(AlloopWarning, match="predict_step"):
            small_loop(given, "random", model)
    small_loop(numbers, "random", predicting(torch.squeeze, 1))
    small_loop(data, "random", predicting(lambda logits: logits.softmax(1)))


class WithoutClasses(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (KMeans(3), None, "unsupervised"),
        (WithoutClasses(), Y, "no classes_"),
        (RandomForestClassifier(2), np.stack([Y % 2, Y], 1), "output 1 has the classes 0, 1, 2"),
    ],
)
def test_a_fitted_estimator_is_not_taken_for_one_of_another_task(estimator, labels, message):
    with pytest.raises(SettingsError, match=message):
        alloop.prioritize(estimator.fit(X, labels), X, reference=(X, Y))


def test_scores_of_pairs_are_noticed_within_a_search():
    def scores(shape):
        pipeline = make_pipeline(StandardScaler(), SVC(decision_function_shape=shape))
        return alloop.prioritize(GridSearchCV(pipeline, {"svc__C": [1]}, cv=2).fit(X, Y), X).scores

    assert scores("ovo") == pytest.approx(scores("ovr"))


def test_a_step_that_works_in_place_leaves_the_users_table_alone():
    table = FRAME.copy()
    pipeline = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(FRAME.copy(), Y)
    alloop.prioritize(pipeline, table)
    assert table.equals(FRAME)


def test_inputs_that_a_fitted_estimator_cannot_take_are_explained():
    with pytest.raises(alloop.ModelError, match=r"(?s)same order.*form that it was fitted on"):
        alloop.prioritize(LogisticRegression().fit(FRAME, Y), REVERSED)
