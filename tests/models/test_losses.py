"""Loop(loss=): class weights and users' own functions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from torch import nn
from torch.nn import functional as F

import alloop
from alloop import recipe
from alloop.errors import MismatchError, SettingsError
from tests.models.test_own_modules import Lit
from tests.support import net, outcome, points, small_loop

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

X, Y = points(60)
SKEWED = np.where(np.arange(60) < 30, 0, Y)
NAMES = np.array(["a", "b", "c"])
NAMED = alloop.Data(X, NAMES[SKEWED], test=(X, NAMES[SKEWED]))
BINARY = alloop.Data(X, Y % 2, test=(X, Y % 2))
NUMBERS = alloop.Data(X, X.sum(1), test=(X, X.sum(1)), task="regression")
SETS = alloop.Data(X, X[:, :3] > 1, test=(X, X[:, :3] > 1), task="multilabel")


def whole(data, model=net, **options):
    loop = small_loop(data, "random", model, initial=60, budget=60, **options)
    loop.run()
    return loop


def outputs(data, model=net, **options):
    return whole(data, model, **options).model(torch.tensor(X)).detach()


def close(one, other):
    return torch.allclose(one, other, atol=1e-4)


BALANCED = compute_class_weight("balanced", classes=np.arange(3), y=SKEWED).tolist()


@pytest.mark.parametrize(("loss", "weights"), [("balanced", BALANCED), ({"b": 5, "c": 0}, [1.0, 5, 0])])
def test_class_weights_equal_those_of_torch(loss, weights):
    weighted = outputs(NAMED, loss=loss)
    assert close(weighted, outputs(NAMED, loss=nn.CrossEntropyLoss(torch.tensor(weights))))
    assert not close(weighted, outputs(NAMED))


def test_balanced_sets_weigh_each_yes_against_the_noes():
    yes = torch.tensor((X[:, :3] > 1).sum(0))
    by_hand = partial(F.binary_cross_entropy_with_logits, pos_weight=(60 - yes) / yes)
    assert close(outputs(SETS, loss="balanced"), outputs(SETS, loss=by_hand))


@pytest.mark.parametrize(
    ("data", "model", "loss", "options"),
    [
        (NAMED, net, nn.CrossEntropyLoss(reduction="none"), {}),
        (NUMBERS, partial(net, classes=1), nn.MSELoss(), {}),
        (NUMBERS, partial(net, classes=1), lambda out, y: (out[:, 0] - y) ** 2, {}),
        (BINARY, partial(net, classes=1), nn.CrossEntropyLoss(), {}),
        (BINARY, partial(net, classes=1), nn.BCEWithLogitsLoss(), {}),
        (
            BINARY,
            partial(net, classes=1),
            lambda out, y: F.binary_cross_entropy_with_logits(out[:, 0], y),
            {},
        ),
        (BINARY, "mlp", nn.BCEWithLogitsLoss(), {}),
        (BINARY, lambda: net(classes=1).append(nn.Sigmoid()), nn.BCELoss(), {"outputs": "probabilities"}),
    ],
)
def test_the_usual_loss_in_any_form_trains_the_usual_model(data, model, loss, options):
    assert close(outputs(data, model, loss=loss, **options), outputs(data, model, **options))


def test_the_loss_column_stays_the_cross_entropy():
    loop = whole(NAMED, loss=lambda out, y: 100 * F.multi_margin_loss(out, y))
    expected = F.cross_entropy(loop.model(torch.tensor(X)), torch.tensor(SKEWED))
    assert loop.run().loss[0] == pytest.approx(expected.item(), rel=1e-4)


def test_a_loss_that_learns_starts_afresh_and_stays_as_given():
    temperatures = []

    class Tempered(nn.Module):
        def __init__(self):
            super().__init__()
            self.temperature = nn.Parameter(torch.ones(()))

        def forward(self, out, y):
            temperatures.append(self.temperature.item())
            return F.cross_entropy(out / self.temperature, y)

    loss = Tempered()
    small_loop(NAMED, loss=loss).run()
    assert temperatures[-1] != 1
    assert temperatures[-12] == 1 == loss.temperature


def focal(gamma):
    return lambda out, y: F.cross_entropy(out, y) ** gamma


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (None, "balanced"),
        ("balanced", None),
        ({"a": 2}, {"a": 3}),
        (focal(1), focal(2)),
        (nn.CrossEntropyLoss(), nn.CrossEntropyLoss(label_smoothing=0.1)),
        (nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3])), nn.CrossEntropyLoss(torch.tensor([3.0, 2, 1]))),
        tuple(partial(F.cross_entropy, weight=torch.tensor([1.0, 2, last])) for last in (3, 4)),
    ],
)
def test_another_loss_is_another_run(first, other, tmp_path):
    for _ in range(2):
        small_loop(NAMED, loss=first, directory=tmp_path)
    with pytest.raises(MismatchError, match="loss"):
        small_loop(NAMED, loss=other, directory=tmp_path)


def test_weights_are_stored_and_a_function_is_asked_for(tmp_path):
    small_loop(BINARY, loss={1: 4}, budget=6, directory=tmp_path).run()
    resumed = small_loop(BINARY, directory=tmp_path).run()
    assert outcome(resumed) == outcome(small_loop(BINARY, loss={1: 4}).run())
    small_loop(BINARY, loss=focal(2), directory=tmp_path / "own")
    with pytest.raises(SettingsError, match="loss defined in Python"):
        small_loop(BINARY, directory=tmp_path / "own")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda last: last,
        lambda last: make_pipeline(StandardScaler(), last),
        lambda last: GridSearchCV(make_pipeline(last), {}, cv=2),
    ],
)
def test_an_estimator_gets_class_weights(wrap):
    model = whole(NAMED, wrap(LogisticRegression()), loss="balanced", training=None).model
    expected = wrap(LogisticRegression(class_weight="balanced")).fit(X, SKEWED)
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-3)


@pytest.mark.parametrize(
    ("data", "model", "loss", "message"),
    [
        (NAMED, Lit, "balanced", "training_step computes its own"),
        (NAMED, KNeighborsClassifier(), "balanced", "no sample_weight"),
        (NAMED, LogisticRegression(), F.cross_entropy, "only be class weights"),
        (SETS, LogisticRegression(), "balanced", "own class_weight"),
        (alloop.Data(["a b", "b c"], [["x"], ["y"]], task="multilabel"), "ridge", "balanced", "solved"),
        (NUMBERS, "mlp", "balanced", "do not apply to regression"),
        (NAMED, "mlp", {"B": 2}, "Did you mean 'b'"),
        (NAMED, "mlp", {"b": -1}, "0 or more"),
        (NAMED, "mlp", dict.fromkeys("abc", 0), "every class"),
        (NAMED, "mlp", "focal", "must be 'balanced'"),
        (NAMED, "mlp", torch.ones(3), "must be 'balanced'"),
        (NAMED, "mlp", nn.CrossEntropyLoss, "an instance"),
        (NAMED, "mlp", nn.BCEWithLogitsLoss(), r"shapes \(5, 3\) and \(5,\)"),
        (NAMED, "mlp", lambda out, y: F.cross_entropy(out, y).item(), "must return a tensor"),
    ],
)
def test_a_loss_that_cannot_be_followed_is_refused_at_once(data, model, loss, message):
    with pytest.raises(SettingsError, match=message):
        alloop.Loop(data, model, "random", loss=loss)


@pytest.mark.parametrize(
    "loss",
    ["{0: 9}", "'torch.nn.functional:multi_margin_loss'", "{class: 'torch.nn:MultiMarginLoss'}"],
)
def test_a_recipe_takes_a_loss(loss, cli, tmp_path):
    (tmp_path / "r.yaml").write_text(
        "data: iris\nmodel: mlp\nstrategies: [random]\nseeds: 1\nbudget: 20\ntraining: {min_steps: 9}\n"
    )

    def measured(folder, *arguments):
        recipe.run(recipe.load(*arguments), tmp_path / folder)
        return pd.read_csv(tmp_path / folder / "results.csv").loss[0]

    changed = measured("changed", "r.yaml", [f"loss={loss}"])
    assert measured("again", "changed/recipe.yaml") == changed != measured("plain", "r.yaml")
