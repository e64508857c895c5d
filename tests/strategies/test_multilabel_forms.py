"""Multi-label forms against worked values."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import cdist
from torch import nn
from torch.nn import functional as F

import alloop
from alloop.errors import SettingsError
from tests.support import points, small_loop

PROBS = np.array([[0.5, 0.9, 0.2, 0.01], [0.99, 0.3, 0.05, 0.6]])


def rank(module, inputs, strategy, **options):
    return alloop.prioritize(module, np.float32(inputs), strategy, task="multilabel", **options)


def linear(weights):
    module = nn.Linear(*np.shape(weights)[::-1], bias=False)
    module.weight.data = torch.tensor(np.float32(weights))
    return module


def bits(p):
    return stats.bernoulli(p).entropy()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("least-confidence", [(0.5 + 0.2 + 0.1) / 3, (0.4 + 0.3 + 0.05) / 3]),
        ("margin", [(1 + 0.4 + 0.2) / 3, (0.8 + 0.6 + 0.1) / 3]),
        ("deepgini", [(0.5 + 0.32 + 0.18) / 3, (0.48 + 0.42 + 0.095) / 3]),
        ("entropy", [bits([0.5, 0.2, 0.1]).mean(), bits([0.4, 0.3, 0.05]).mean()]),
    ],
)
def test_confidence_is_the_mean_of_the_three_most_doubtful_classes(name, expected):
    assert rank(nn.Identity(), special.logit(PROBS), name).scores == pytest.approx(expected, abs=1e-6)


def test_probs_are_sigmoids():
    ranking = rank(nn.Identity(), special.logit(PROBS), lambda signals: signals.probs.sum(1))
    assert ranking.scores == pytest.approx([1.61, 1.94])


def test_sampled_scores():
    of_members = np.array([[0.9, 0.2], [0.6, 0.4], [0.3, 0.3]])
    committee = [linear(special.logit(probs)[:, None]) for probs in of_members]
    total = bits([0.6, 0.3]).mean()
    expected = {
        "mc-entropy": total,
        "bald": total - bits(of_members).mean(),
        "variation-ratio": (1 / 3 + 0) / 2,
    }
    for name, value in expected.items():
        assert rank(committee, [[1.0]], name).scores == pytest.approx([value], abs=1e-6)


def test_badge_starts_from_the_largest_gradient_of_the_binary_losses():
    torch.manual_seed(0)
    module = nn.Linear(6, 4, bias=False)
    inputs = points(30)[0]
    gradients = []
    for row in torch.tensor(inputs):
        logits = module(row)
        loss = F.binary_cross_entropy_with_logits(logits, (logits > 0).float(), reduction="sum")
        gradients.append(torch.autograd.grad(loss, module.weight)[0].flatten().numpy())
    norms = np.square(gradients).sum(1)
    ranking = rank(module, inputs, "badge")
    first, second = ranking.order[:2]
    assert first == norms.argmax()
    distance = np.square(gradients[first] - gradients[second]).sum()
    assert ranking.scores[[first, second]] == pytest.approx([norms[first], min(norms[first], distance)], 1e-4)


def test_uherding_covers_the_pooled_margin():
    torch.manual_seed(0)
    module = nn.Linear(6, 2)
    inputs = points(30)[0]
    doubt = (1 - (2 * module(torch.tensor(inputs)).sigmoid() - 1).abs()).mean(1).detach().numpy()
    unit = inputs / np.linalg.norm(inputs, axis=1, keepdims=True)
    gains = np.exp(-cdist(unit, unit, "sqeuclidean") / 0.63**2) @ doubt
    ranking = rank(module, inputs, "uherding")
    assert ranking.order[0] == gains.argmax()
    assert ranking.scores.max() == pytest.approx(gains.max(), 1e-4)


def test_balanced_takes_turns_by_the_rarest_predicted_class():
    # By score the order is 0, 1, 2, 3. They count towards a, a, b (of a and b) and c (the likeliest).
    logits = [[4, -9, -9], [3, -9, -9], [2, 1, -9], [-5, -4, -1]]
    strategy = alloop.acquisition(lambda signals: signals.outputs[:, 0], balanced=True)
    reference = (np.zeros((2, 3), np.float32), [["a", "b"], ["a"]])
    ranking = rank(linear(np.eye(3)), logits, strategy, classes=["a", "b", "c"], reference=reference)
    assert ranking.order.tolist() == [3, 2, 0, 1]


@pytest.mark.parametrize("name", ["dsa", "second-opinion", "cross-check", "batchbald", "mc-variance"])
def test_what_has_no_form_is_refused(name):
    with pytest.raises(SettingsError, match=r"does not apply to multilabel\. These do: .*'badge'"):
        rank(nn.Identity(), PROBS, name)


@pytest.mark.parametrize(
    "name", ["auto", "bald(diverse=true, balanced=true)", "badge", "bayesian-head", "lsa"]
)
def test_in_the_loop(name):
    X, _ = points()
    loop = small_loop(alloop.Data(X, (X[:, :3] > 1).astype(int), task="multilabel"), name)
    assert loop.run().labels.tolist() == [6, 10, 14]
