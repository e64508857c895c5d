"""A model that cannot train, or would be scored wrongly, is named before any label is spent."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional as F

import alloop
from alloop import AlloopWarning
from tests.models.test_own_modules import Lit, NoGradient, NoLabel, NoLoss
from tests.support import net, outcome, points, small_loop

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

X, Y = points()
UNLABELLED = alloop.Data(X, classes=[0, 1, 2])


class Calling(nn.Module):
    """A net whose result passes through a function."""

    def __init__(self, function, classes=3):
        super().__init__()
        self.net = net(classes=classes)
        self.function = function

    def forward(self, x):
        return self.function(self.net(x))


class Failing(Lit):
    def training_step(self, batch, batch_idx):
        return F.cross_entropy(self(batch["x"]), batch["y"])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NoLoss, "changed no weight"),
        (NoLabel, "labels do not reach the loss"),
        (Failing, "Training failed"),
        (lambda: NoGradient(6, 3), "changed no weight"),
        (lambda: net().requires_grad_(False), "no weight to train"),
        (lambda: Calling(torch.detach), "Training failed"),
    ],
)
def test_no_label_is_asked_for_a_module_that_cannot_train(model, message):
    with pytest.raises(alloop.ModelError, match=message):
        small_loop(UNLABELLED, model=model).ask()


def test_the_directory_of_a_refused_module_takes_the_mended_one(data, tmp_path):
    with pytest.raises(alloop.ModelError):
        small_loop(data, model=NoLoss, directory=tmp_path)
    mended = small_loop(data, model=Lit, budget=6, directory=tmp_path)
    assert outcome(mended.run()) == outcome(small_loop(data, model=Lit, budget=6).run())


def test_beside_a_callback_a_plain_module_gets_a_warning():
    with pytest.warns(AlloopWarning, match="changed no weight.*without callbacks"):
        small_loop(UNLABELLED, model=lambda: NoGradient(6, 3), trainer={"callbacks": [LambdaCallback()]})


def test_made_up_numbers_never_refuse_a_loss_that_real_ones_suit():
    class Counts(Lit):
        def __init__(self):
            super().__init__(0.01)
            self.net = net(classes=1)

        def training_step(self, batch, batch_idx):
            return -torch.distributions.Poisson(self(batch[0])[:, 0].exp()).log_prob(batch[1]).mean()

    with pytest.warns(AlloopWarning, match="made-up labels"):
        loop = small_loop(alloop.Data(X, Y, task="regression"), "random", Counts, budget=6)
    assert loop.run().labels.tolist() == [6]


def stepping_on(change):
    class Stepping(Lit):
        def training_step(self, batch, batch_idx):
            return super().training_step((change(batch[0]), batch[1]), batch_idx)

    return Stepping


@pytest.mark.parametrize("change", [lambda x: x / 255, lambda x: x.flip(1)])
def test_preprocessing_that_only_training_step_does_is_named(change):
    with pytest.warns(AlloopWarning, match="training_step changes the inputs before they reach 'net.0'"):
        small_loop(UNLABELLED, model=stepping_on(change))


class ScaledByHook(Lit):
    scale = 1.0

    def on_train_start(self):
        self.scale = 0.5

    def forward(self, x):
        return self.net(x * self.scale)


@pytest.mark.parametrize(
    "model",
    [
        stepping_on(lambda x: x + torch.randn_like(x)),
        stepping_on(lambda x: x.flip(1) if torch.rand(()) < 0.7 else x),
        ScaledByHook,
    ],
)
def test_augmentation_is_not_taken_for_preprocessing(model):
    assert len(small_loop(UNLABELLED, model=model).ask()) == 6


class TimeFirst(nn.Module):
    def __init__(self, batch_first=False):
        super().__init__()
        self.recurrent = nn.GRU(1, 8, batch_first=batch_first)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.recurrent(x[..., None])[0][:, -1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: Calling(F.dropout), "random outputs"),
        (TimeFirst, "others in its batch"),
        (lambda: nn.Sequential(net(), nn.LogSoftmax(0)), "others in its batch"),
        (lambda: Calling(torch.sigmoid), "outputs='probabilities'"),
    ],
)
def test_outputs_that_cannot_be_trusted_are_named(model, message):
    torch.manual_seed(0)
    with pytest.warns(AlloopWarning, match=message):
        small_loop(UNLABELLED, model=model)
    with pytest.warns(AlloopWarning, match=message):
        alloop.prioritize(model(), X)


def test_a_sigmoid_that_never_nears_one_is_noticed_and_small_logits_are_not():
    rare = Calling(lambda logits: (logits - 4).sigmoid().squeeze(), classes=1)
    with pytest.warns(AlloopWarning, match="outputs='probabilities'"):
        alloop.prioritize(rare, X)
    assert not alloop.prioritize(rare, X, outputs="probabilities").predictions.any()
    assert alloop.prioritize(Calling(lambda logits: logits.sigmoid() / 2, classes=1), X).predictions.all()
    alloop.prioritize(TimeFirst(batch_first=True).bfloat16(), X)


class Listed(nn.Linear):
    def __init__(self, trains):
        super().__init__(6, 3)
        self.before = [nn.Linear(6, 6).requires_grad_(trains)]

    def forward(self, x):
        return super().forward(self.before[0](x))


def test_layers_in_a_plain_list_are_named_unless_they_are_frozen():
    with pytest.warns(AlloopWarning, match="'before'.*nn.ModuleList"):
        small_loop(UNLABELLED, model=partial(Listed, True))
    small_loop(UNLABELLED, model=partial(Listed, False))


class Late(Lit):
    def __init__(self):
        super(Lit, self).__init__()
        self.rate = 0.1
        self.net = None

    def build(self, stage=None):
        if self.net is None:
            self.net = net()


def test_layers_may_be_built_in_configure_model_but_not_with_a_trainers_help(data):
    configured = type("Configured", (Late,), {"configure_model": Late.build})
    histories = [small_loop(data, model=model, budget=10).run() for model in (configured, Lit)]
    assert outcome(histories[0]) == outcome(histories[1])
    with pytest.raises(alloop.ModelError, match="setup does not run"):
        small_loop(
            data, model=type("SetUp", (Late,), {"setup": lambda self, stage: self.build(self.trainer)})
        )


def test_an_unsupervised_estimator_is_refused():
    with pytest.raises(alloop.SettingsError, match="unsupervised"):
        alloop.Loop(UNLABELLED, GaussianMixture(3))


def test_scores_of_pairs_are_not_read_as_scores_of_classes():
    pairs, each = (SVC(decision_function_shape=shape).fit(X, Y) for shape in ("ovo", "ovr"))
    assert alloop.prioritize(pairs, X).scores == pytest.approx(alloop.prioritize(each, X).scores)
    assert pairs.decision_function_shape == "ovo"


@pytest.mark.parametrize("strategy", ["dsa", "auto"])
def test_an_estimator_that_reads_categories_is_said_to_have_no_features(strategy):
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.array(list("abc"))[Y])})
    model = HistGradientBoostingClassifier(max_iter=2).fit(frame, Y)
    with pytest.raises(alloop.SettingsError, match="not all numbers"):
        alloop.prioritize(model, frame, strategy, reference=(frame, Y))


def test_regression_is_ranked_without_naming_a_strategy():
    targets = X[:, 0] + X[:, 1] ** 2
    rank = partial(alloop.prioritize, LinearRegression().fit(X, targets), X, reference=(X, targets))
    assert rank().scores == pytest.approx(rank("bayesian-head").scores)
    rank = partial(alloop.prioritize, net(classes=1), X, task="regression")
    assert rank().scores == pytest.approx(rank("mc-variance").scores)
    with pytest.raises(alloop.SettingsError, match="does not apply"):
        rank("deepgini")
