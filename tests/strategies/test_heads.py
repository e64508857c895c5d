import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import BayesianRidge
from torch import nn

import alloop
from alloop.strategies import dropout
from tests.support import points


def test_second_opinion_flags_confident_mistakes_that_deepgini_cannot():
    X, inputs = np.random.default_rng(0).normal(size=(2, 600, 2)).astype(np.float32)
    module = nn.Linear(2, 2, bias=False)
    module.weight.data = torch.tensor([[-3.0, 0], [3, 0]])

    def truth(x):  # the model knows nothing of the upper corner, where the classes swap
        return ((x[:, 0] > 0) ^ (x[:, 1] > 1)).astype(int)

    with torch.inference_mode():  # a caller's mode must not stop the head from learning
        ours = alloop.prioritize(module, inputs, "second-opinion", reference=(X, truth(X)))
    faults = ours.predictions != truth(inputs)
    assert alloop.apfd(ours.order, faults) > 0.88
    assert alloop.apfd(alloop.prioritize(module, inputs).order, faults) < 0.6


def test_the_regression_heads_variance_is_that_of_bayesian_linear_regression():
    rng = np.random.default_rng(0)
    X, inputs = rng.normal(size=(400, 5)).astype(np.float32), 2 * rng.normal(size=(50, 5)).astype(np.float32)
    y = X @ [1, -2, 0, 3, 1] + 0.5 * rng.normal(size=400)
    ours = alloop.prioritize(
        nn.Linear(5, 1), inputs, "bayesian-head(passes=4000)", reference=(X, y), task="regression"
    )
    exact = BayesianRidge().fit(X, y)
    expected = ((inputs @ exact.sigma_) * inputs).sum(1) + 1 / (400 * exact.alpha_)
    assert ours.scores == pytest.approx(expected, rel=0.25)


def test_the_classifying_head_doubts_where_the_true_posterior_does():
    (X, y), inputs = points(600), points(200, seed=1)[0]
    scores = alloop.prioritize(nn.Linear(6, 3), inputs, "bayesian-head", reference=(X, y)).scores
    exact = stats.entropy(torch.tensor(2 * inputs[:, :3]).softmax(1), axis=1)  # Bayes' rule for these blobs
    assert stats.spearmanr(scores, exact).statistic > 0.9


def test_mixtures_see_the_gap_between_two_modes():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, 2)) + rng.choice([-8, 8], (400, 1))).astype(np.float32)

    def scores(name):
        return alloop.prioritize(
            nn.Linear(2, 1), [[0.0, 0], [8, 8]], name, reference=X, task="regression"
        ).scores

    assert scores("mdsa").argmax() == 1
    assert scores("mlsa").argmax() == scores("mmdsa").argmax() == 0


def test_variance_by_hand():
    assert dropout.variance(torch.tensor([[[1.0], [3.0]], [[2.0], [2.0]]])).tolist() == [1, 0]


def test_second_opinion_needs_labels():
    with pytest.raises(alloop.AlloopError, match="reference's labels"):
        alloop.prioritize(nn.Linear(6, 3), points()[0], "second-opinion", reference=points()[0])
