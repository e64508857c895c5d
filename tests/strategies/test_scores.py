"""Scores against worked examples and independent implementations."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from dnn_tip import surprise as tip
from dnn_tip.apfd import apfd_from_order
from scipy import special, stats
from torch import nn

import alloop
from alloop import AlloopError, prioritize
from alloop.strategies import dropout
from tests.support import points, trained_net

SURPRISES = ["dsa", "lsa", "mdsa", "mlsa", "mmdsa"]
CONFIDENCE = ["deepgini", "entropy", "least-confidence", "margin"]


@pytest.mark.parametrize(("name", "expected"), list(zip(CONFIDENCE, [0.46, 0.801819, 0.3, 0.5], strict=True)))
def test_confidence_by_hand(name, expected):
    p = np.array([[0.2, 0.7, 0.1]])
    assert prioritize(nn.Identity(), np.log(p) + 5, name).scores == pytest.approx([expected], abs=1e-6)
    assert prioritize(nn.Identity(), p, name, outputs="probabilities").scores == pytest.approx(
        [expected], abs=1e-6
    )


@pytest.mark.parametrize("name", CONFIDENCE)
def test_very_confident_inputs_keep_their_order(name):
    logits = np.array([[gap, 0.0, 0.0] for gap in (300, 40, 120, 60)])
    assert prioritize(nn.Identity(), logits, name).order.tolist() == [1, 3, 2, 0]


def test_one_logit_is_a_binary_classifier():
    ranking = prioritize(nn.Identity(), np.array([[-2.0], [0.1], [3.0]]), "least-confidence")
    assert ranking.scores == pytest.approx(special.expit([-2, -0.1, -3]))
    assert ranking.predictions.tolist() == [0, 1, 1]


def test_probabilities_taken_for_logits_give_a_warning():
    with pytest.warns(UserWarning, match="look like probabilities"):
        prioritize(nn.Softmax(1), points(5)[0])


def test_sampled_scores_by_hand():
    p = np.array([[[0.9, 0.1], [0.1, 0.9], [0.8, 0.2]], [[0.6, 0.4]] * 3])
    log_p = torch.tensor(p).log()
    total = stats.entropy(p.mean(1), axis=1)
    assert dropout.mean_entropy(log_p).numpy() == pytest.approx(total)
    assert dropout.mutual_information(log_p.split(3, 1)).numpy() == pytest.approx(
        total - stats.entropy(p, axis=2).mean(1)
    )
    assert dropout.variation_ratio(log_p.argmax(2)).numpy() == pytest.approx([1 / 3, 0])


def linear_head(size=6):
    head = nn.Linear(size, 3, bias=False)
    head.weight.data = torch.eye(3, size)
    return nn.Sequential(head)


def test_dsa_lsa_and_mdsa_agree_with_dnn_tip():
    train, inputs = points(600)[0], points(80, seed=1)[0]
    groups, predicted = train[:, :3].argmax(1), inputs[:, :3].argmax(1)

    def by_class(kind):
        return tip.MultiModalSA.build_by_class(train.astype(float), groups, lambda x, _: kind(x))

    for name, theirs in {
        "dsa": tip.DSA(train, groups),
        "lsa": by_class(tip.LSA),
        "mdsa": by_class(tip.MDSA),
    }.items():
        ours = prioritize(linear_head(), inputs, name, reference=train).scores
        assert ours == pytest.approx(theirs(inputs, predicted), rel=1e-4)


@pytest.mark.parametrize("name", SURPRISES)
def test_surprise_stays_useful_with_dead_neurons_and_fewer_points_than_features(name):
    def padded(count, seed):
        return np.hstack([points(count, seed, size=40)[0], np.zeros((count, 10), np.float32)])

    usual, odd = padded(40, 1), padded(40, 2)
    odd[:, 3:40] += 1.5
    scores = prioritize(linear_head(50), np.vstack([usual, odd]), name, reference=padded(30, 0)).scores
    assert stats.mannwhitneyu(scores[40:], scores[:40]).statistic / 1600 > 0.9


@pytest.mark.parametrize("name", SURPRISES[:-1])
def test_a_class_missing_from_the_reference_is_the_most_surprising(name):
    X = points()[0]
    missing = X[:, :3].argmax(1) == 2
    scores = prioritize(linear_head(), X + 0.01, name, reference=X[~missing]).scores
    assert scores[~missing].max() < scores[missing].min() < 1e6


def test_ties_are_broken_by_the_seed():
    orders = [prioritize(nn.Identity(), np.zeros((20, 3)), seed=seed).order.tolist() for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]


def test_apfd():
    faults = np.array([False, True, False, True, False])
    assert alloop.apfd([1, 0, 3, 2, 4], faults) == pytest.approx(1 - (1 + 3) / (2 * 5) + 1 / 10)
    order = np.random.default_rng(0).permutation(5)
    assert alloop.apfd(order, faults) == pytest.approx(apfd_from_order(faults, order))
    with pytest.raises(AlloopError, match="undefined without a fault"):
        alloop.apfd(order, np.zeros(5, bool))
    with pytest.raises(AlloopError, match="each position"):
        alloop.apfd([0, 0, 1, 2, 3], faults)


def test_a_users_strategy_in_three_lines():
    @alloop.acquisition
    def doubt(signals):
        return 1 - signals.probs.amax(dim=1)

    module, X, _ = trained_net()
    assert prioritize(module, X, doubt).scores == pytest.approx(
        prioritize(module, X, "least-confidence").scores
    )


def test_a_named_layer_is_read_before_an_in_place_layer_changes_it():
    module, X = nn.Sequential(nn.Linear(6, 3), nn.ReLU(inplace=True)), points()[0]
    lowest = alloop.acquisition(lambda signals: signals.layers["0"].amin(1), layer="0")
    assert np.allclose(prioritize(module, X, lowest).scores, module[0](torch.tensor(X)).amin(1).detach())


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("deepgin", "Did you mean 'deepgini'"),
        ("bald(pases=3)", "Did you mean 'passes'"),
        ("bald(passes=1)", "greater than or equal to 2"),
        ("dsa(layer=nine)", "Unknown layer 'nine'.*'0', '1', '2', '3'"),
        (lambda signals: signals.probs, "one score for each"),
        (lambda signals: signals.probs[:, 0] * np.nan, "NaN for row 0"),
        (lambda signals: signals.samples, "passes=20"),
    ],
)
def test_a_bad_strategy_is_explained(strategy, message):
    module, X, y = trained_net(30)
    with pytest.raises(AlloopError, match=message):
        prioritize(module, X, strategy, reference=(X, y))


def test_a_missing_reference_is_explained():
    with pytest.raises(AlloopError, match="needs a reference"):
        prioritize(linear_head(), points()[0], "dsa")


def test_help_imports_no_torch_and_prioritizing_no_lightning():
    program = """
import sys, alloop.cli.main
alloop.cli.main.app(["--help"], standalone_mode=False)
assert "torch" not in sys.modules
import torch
alloop.prioritize(torch.nn.Linear(2, 2), torch.ones(3, 2))
assert "lightning" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
