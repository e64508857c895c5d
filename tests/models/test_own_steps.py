"""A LightningModule whose steps and forward disagree is named; one whose steps only do more is not."""

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import alloop
from alloop import AlloopWarning
from alloop.models import extra_state
from tests.models.test_own_modules import Lit, X, Y
from tests.support import net, small_loop

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")


def test_a_module_without_a_forward_is_refused(data):
    with pytest.raises(alloop.ModelError, match="Stepping has no forward"):
        small_loop(data, model=type("Stepping", (Lit,), {"forward": pl.LightningModule.forward}))


def test_a_trainer_itself_is_pointed_to_its_arguments(data):
    with pytest.raises(alloop.SettingsError, match=r"dict\(...\) in place of Trainer"):
        small_loop(data, trainer=pl.Trainer(logger=False))


@pytest.mark.parametrize("model", [lambda hidden_dim: net(), lambda size, num_classes=3: net()])
def test_a_required_parameter_that_hardly_means_the_outputs_is_named(model, data):
    with pytest.warns(AlloopWarning, match=r"(hidden_dim|size)=3\), since"):
        small_loop(data, model=model)
    small_loop(data, model=lambda width: net(classes=width))


def with_head(loss, frozen=False):
    class Headed(Lit):
        def __init__(self):
            super().__init__()
            self.net.requires_grad_(not frozen)
            self.head = nn.Linear(3, 3)

        def training_step(self, batch, batch_idx):
            outputs = self(batch[0])
            return loss(outputs, self.head(outputs.relu()), batch[1])

    return Headed


@pytest.mark.parametrize("frozen", [False, True])
def test_a_head_that_only_the_step_applies_is_named(frozen, data):
    with pytest.warns(AlloopWarning, match="fits 'head' to the labels, and forward ends at 'net.3'"):
        small_loop(data, model=with_head(lambda own, other, y: F.cross_entropy(other, y), frozen))


def test_a_forward_that_returns_features_is_pointed_to_the_head(data):
    with pytest.raises(alloop.ModelError, match=r"16 outputs.*adds a head"):
        small_loop(data, model=type("Embedding", (Lit,), {"forward": lambda self, x: self.net[:3](x)}))


def test_an_auxiliary_head_is_fine(data):
    small_loop(
        data, model=with_head(lambda own, other, y: F.cross_entropy(own, y) + F.cross_entropy(other, y))
    )


def regressor(scale, restore=lambda outputs: outputs):
    class Regressor(Lit):
        def __init__(self):
            super().__init__(0.03)
            self.net = net(classes=1)

        def forward(self, x):
            return restore(self.net(x))

        def training_step(self, batch, batch_idx):
            return F.huber_loss(self.net(batch[0])[:, 0], scale(batch[1]))

    return Regressor


def fit_prices(model, steps=100):
    prices = 500 + 50 * X.sum(1)
    data = alloop.Data(X, prices, test=(X, prices), task="regression")
    small_loop(data, "random", model, initial=30, budget=30, training={"min_steps": steps}).run()


@pytest.mark.parametrize("scale", [lambda y: (y - 500) / 100, lambda y: y / 1000, torch.log1p])
def test_targets_that_only_the_step_rescales_are_named(scale):
    with pytest.warns(AlloopWarning, match="rescales the labels"):
        fit_prices(regressor(scale))


def test_a_forward_that_undoes_the_scale_is_fine_however_badly_it_fits():
    fit_prices(regressor(lambda y: y), 1)
    fit_prices(regressor(lambda y: y / 1000, lambda outputs: outputs * 1000), 1)


def test_extra_state_is_saved(data, tmp_path):
    class Calibrated(Lit):
        def __init__(self):
            super().__init__()
            self.state = {"temperature": 1.0}

        def forward(self, x):
            return self.net(x) / self.state["temperature"]

        def on_train_end(self):
            self.state = {"temperature": 3.0}

        def get_extra_state(self):
            return self.state

        def set_extra_state(self, state):
            self.state = state

    loop = small_loop(data, model=Calibrated, budget=6, ensemble=2, directory=tmp_path)
    loop.run()
    inputs = torch.tensor(X)
    assert torch.equal(alloop.load_model(tmp_path, Calibrated).module(inputs), loop.model(inputs))


def test_class_weights_that_a_hook_sets_are_no_obstacle_to_loading(data, tmp_path):
    class Weighting(Lit):
        def __init__(self):
            super().__init__()
            self.criterion = nn.CrossEntropyLoss()

        def on_fit_start(self):
            self.criterion.weight = torch.tensor([1.0, 2, 3])

    small_loop(data, model=Weighting, warm_start=True, directory=tmp_path).run()
    assert alloop.load_model(tmp_path, Weighting).module.criterion.weight.tolist() == [1, 2, 3]


def test_extra_state_keeps_its_types():
    state = {1: (None, "a", [float("inf")], {2}), "list": torch.ones(2, 1).half(), "y": Y[:3].astype(np.int8)}
    assert repr(extra_state.decode(extra_state.encode(state))) == repr(state)
    with pytest.raises(TypeError):
        extra_state.encode({"f": print})
