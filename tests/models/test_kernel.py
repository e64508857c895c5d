"""The built-in "kernel", and when it is the default."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise_distances

import alloop
from alloop.data.convert import as_inputs
from alloop.errors import SettingsError
from alloop.models.catalog import default_model
from alloop.models.kernel import regression
from alloop.models.kernel.network import Kernel
from alloop.models.networks import MLP
from alloop.signals.batch import EMBEDDING, Needs
from alloop.signals.outputs import look_like_probabilities
from alloop.tasks.registry import make_task

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
DATA = alloop.Data(X[:200], Y[:200], test=(X[200:], Y[200:]))
SIZES = {"initial": 30, "query_size": 10, "budget": 40}
BRIEF = {"max_steps": 5}


def fitted(inputs, labels, count, **options):
    """The last row of the history of a fit to the first rows, measured on the others."""
    data = alloop.Data(inputs[:count], labels[:count], test=(inputs[count:], labels[count:]), **options)
    return alloop.Loop(data, strategy="random", initial=count, budget=count).run().iloc[-1]


def kernel_of(points, centres, smoothness):
    return np.exp(smoothness - np.hypot(pairwise_distances(points, centres), smoothness))


@pytest.mark.parametrize("tuned_on", [40, 25])
def test_weights_and_held_out_errors_are_those_of_scikit_learn_refitted_without_each_row(tuned_on):
    points = torch.from_numpy(X[:40]) / 6
    targets = torch.from_numpy(np.sin(X[:40, :2]) + X[40:80, :2] / 2)
    tuned = regression.best_solution(points[:tuned_on], targets[:tuned_on])
    solution = regression.solution_like(tuned, points, targets)
    kernel = kernel_of(points.double(), points.double(), float(solution.smoothness))
    reference = KernelRidge(alpha=solution.penalty, kernel="precomputed")
    assert solution.weights.numpy() == pytest.approx(reference.fit(kernel, targets).dual_coef_, abs=5e-3)
    for row in (0, 17, 39):
        others = np.delete(np.arange(40), row)
        predicted = reference.fit(kernel[others][:, others], targets[others]).predict(
            kernel[[row]][:, others]
        )
        assert solution.errors[row].numpy() == pytest.approx(targets[row].numpy() - predicted[0], abs=1e-3)


def test_with_more_labels_than_centres_every_label_counts(monkeypatch):
    monkeypatch.setattr(regression, "MOST_CENTRES", 20)
    points = torch.from_numpy(X).double() / 6
    targets = torch.from_numpy(np.sin(X[:, :1])).double()
    tuned = regression.Solution(torch.tensor(0.02), 0.1, torch.zeros(10, 1), torch.zeros(10, 1))
    solution = regression.solution_like(tuned, points, targets)
    kernel = kernel_of(points, points[:20], 0.02)

    def weights(rows):
        system = kernel[rows].T @ kernel[rows] + 0.1 * kernel[:20]
        return np.linalg.solve(system, kernel[rows].T @ targets[rows].numpy())

    assert solution.weights.numpy() == pytest.approx(weights(slice(None)), abs=0.02)
    held_out = targets[-1].numpy() - kernel[-1] @ weights(slice(-1))
    assert solution.errors[-1].numpy() == pytest.approx(held_out, abs=1e-3)


def test_columns_of_noise_and_skewed_columns_do_little_harm():
    noise = np.random.default_rng(1).normal(size=(300, 30))
    assert fitted(np.hstack([np.exp(3 * X), noise]), Y, 150).accuracy > 0.85


def test_numbers_come_back_in_their_own_range():
    assert fitted(X, 1e4 + 100 * np.sin(X[:, 0] + X[:, 1]), 150, task="regression").rmse < 15


@pytest.mark.parametrize(
    "inputs",
    [np.ones((60, 3)), np.repeat(X[:2], 30, 0), X[:60, :1], X[:60] * 1e-20, X[:60].astype(float) * 1e30],
    ids=["constant", "copies", "one column", "tiny", "huge"],
)
def test_degenerate_inputs_give_finite_outputs(inputs):
    assert np.isfinite(fitted(inputs, Y[:60], 40).loss)


@pytest.mark.parametrize(
    ("inputs", "task", "expected"),
    [
        (X, make_task("classification", [0, 1]), "kernel"),
        (pd.DataFrame({"a": ["x", "y"], "b": [1, None]}), make_task("regression", ()), "kernel"),
        (np.zeros((4, 300)), make_task("classification", [0, 1]), "mlp"),
        (np.zeros((4, 5, 3)), make_task("classification", [0, 1]), "cnn"),
        (pd.DataFrame(np.arange(1200).reshape(200, 6)).map(hex), make_task("regression", ()), "mlp"),
        (X, make_task("classification", list(range(300))), "mlp"),
        (X, make_task("multilabel", [0, 1]), "mlp"),
    ],
)
def test_it_is_the_default_for_short_rows_and_few_classes(inputs, task, expected):
    assert default_model(task, as_inputs(inputs)) == expected


@pytest.mark.parametrize(
    "setting",
    [
        {"training": BRIEF},
        {"training": {"weight_decay": 0}},
        {"trainer": {"max_steps": 5}},
        {"ensemble": 2},
        {"warm_start": True},
        {"semi_supervised": True},
        {"loss": torch.nn.functional.cross_entropy},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_for_trained_networks_makes_mlp_the_default_and_is_refused_by_name(setting):
    assert alloop.Loop(DATA, **setting)._run.setup.description["model"] == "mlp"
    with pytest.raises(SettingsError, match=f"{next(iter(setting))} has no effect.*model='mlp'"):
        alloop.Loop(DATA, "kernel", **setting)


def test_a_run_keeps_its_model_until_a_person_asks_for_training(tmp_path):
    data = alloop.Data(X, classes=range(3), known=dict(enumerate(Y[:30])))

    def model(directory, *name, **settings):
        loop = alloop.Loop(data, *name, directory=tmp_path / directory, **settings)
        loop.tell({item.id: Y[item.id] for item in loop.ask()})
        loop.ask()
        return type(loop.model)

    assert model("new") is Kernel
    assert model("new") is Kernel
    assert model("new", training=BRIEF) is MLP
    assert model("new") is MLP


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    loop = alloop.Loop(DATA, strategy="bald", **SIZES, directory=directory)
    loop.run()
    return loop, directory


@pytest.mark.filterwarnings("ignore:.*torch.jit.")
def test_the_module_is_like_any_other(finished):
    loop, directory = finished
    batch = torch.from_numpy(X[200:])
    outputs = loop.model(batch)
    assert alloop.load_model(directory).predict(X[200:]).prediction.tolist() == outputs.argmax(1).tolist()
    assert torch.allclose(torch.jit.trace(loop.model, batch[:3])(batch), outputs, atol=1e-4)
    assert torch.allclose(torch.jit.script(loop.model)(batch), outputs, atol=1e-4)
    (gradient,) = torch.autograd.grad(loop.model(batch.requires_grad_())[:, 0].sum(), batch)
    assert gradient.isfinite().all()
    assert gradient.any()
    halved = alloop.prioritize(loop.model, X[200:], "margin", precision="bf16-mixed")
    assert (np.array(halved.predictions) == outputs.argmax(1).numpy()).mean() > 0.95


def test_dropout_and_surprise_put_its_mistakes_first():
    strategies = ["bald", "variation-ratio", "dsa", alloop.strategy("dsa", layer="features.1")]
    noisy = np.random.default_rng(2).normal(size=(900, 5)).astype(np.float32)
    labels = (noisy[:, 0] * noisy[:, 1] > 0).astype(int) + (noisy[:, 2] > 0.5)
    data = alloop.Data(noisy[:200], labels[:200], test=(noisy[200:], labels[200:]))
    result = alloop.study_prioritization(data, strategies=strategies, seeds=1)
    assert (result.curves.query("strategy != 'random'").apfd > 0.65).all()


def test_studies_find_which_default_some_weights_are_from(finished):
    loop, directory = finished
    older = alloop.Loop(DATA, **SIZES, training=BRIEF)
    older.run()
    for trained, weights in [(loop, max(directory.glob("checkpoints/*"))), (older, older.model.state_dict())]:
        options = {"strategies": ["random"], "seeds": 1, "sizes": 5}
        expected = alloop.study_retraining(DATA, trained.model, warm_start=True, training=BRIEF, **options)
        for settings in ({}, {"warm_start": True, "retraining": BRIEF}):
            result = alloop.study_retraining(DATA, weights=weights, **settings, **options)
            assert result.curves.original.tolist() == expected.curves.original.tolist()


def test_retraining_settings_make_mlp_the_default(tmp_path):
    for _ in range(2):
        result = alloop.study_retraining(
            DATA, strategies=["random"], seeds=1, sizes=5, retraining=BRIEF, directory=tmp_path
        )
        assert len(result.curves) == 2


@pytest.mark.parametrize(("labels", "by_embedding"), [(8, True), (9, False)])
def test_below_three_labels_a_class_inputs_are_compared_by_the_pools_embedding(labels, by_embedding):
    X = np.random.default_rng(0).normal(size=(30, 4))
    loop = alloop.Loop(alloop.Data(X, np.arange(30) % 3), "kernel", "random", initial=labels, budget=labels)
    loop.run()
    learner = loop._run.setup.learner
    seen = []
    learner.pool_signals(loop._run.model()).scan(np.arange(5), Needs(layers=(EMBEDDING,)), 0, seen.append)
    assert torch.equal(seen[0].layers[EMBEDDING], learner.embedding(np.arange(5))) == by_embedding


def test_labels_that_say_nothing_give_outputs_that_are_not_taken_for_probabilities():
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(1200, 20)).astype(np.float32)
    loop = alloop.Loop(alloop.Data(inputs, rng.integers(2, size=1200)), "kernel", initial=1000, budget=1000)
    loop.run()
    assert not look_like_probabilities(loop.model(torch.from_numpy(inputs[:3])).detach())
