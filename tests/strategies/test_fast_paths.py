"""What makes surprise and coverage fast, against plain computations."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from torch import nn

import alloop
from alloop.signals.batch import FEATURES
from alloop.signals.recorded import Recorded
from alloop.signals.reference import Reference, ReferenceSet
from alloop.strategies import bulk, coverage, gaussians, orders
from alloop.strategies.engine import Engine
from alloop.strategies.registry import resolve
from alloop.strategies.synthetic import SyntheticSource
from alloop.tasks.registry import make_task
from tests.support import points

TASK = make_task("classification", range(3))


def one_class(size):
    head = nn.Linear(size, 2)
    head.weight.data.zero_()
    return nn.Sequential(head)


def test_lsa_is_exact_where_every_kernel_underflows():
    rng = np.random.default_rng(0)
    reference = (3 + 0.01 * rng.normal(size=(500, 100))).astype(np.float32)
    inputs = (3 + np.linspace(0.01, 0.06, 60)[:, None] * rng.normal(size=(60, 100))).astype(np.float32)
    kernel = stats.multivariate_normal(cov=np.cov(reference.T) * 500 ** (-2 / 104))
    log_kernels = kernel.logpdf(inputs[:, None].astype(float) - reference)
    exact = np.log(500) - special.logsumexp(log_kernels, 1)
    # Out of log space these are lost, though the density itself is well within the range of a double.
    exponents = log_kernels.max(1) - kernel.logpdf(np.zeros(100))
    assert ((np.exp(exponents) == 0) & (exact < 700)).sum() > 5
    scores = alloop.prioritize(one_class(100), inputs, "lsa", reference=reference).scores
    assert scores == pytest.approx(exact, abs=5e-3)


def shrunk(covariance, count):
    """Oracle approximating shrinkage, with alloop's floors."""
    size = len(covariance)
    trace, squares = np.trace(covariance), np.square(covariance).sum()
    weight = 1.0
    if trace:
        weight = np.clip((squares + trace**2) / ((count + 1) * (squares - trace**2 / size)), 0.01, 1)
    return (1 - weight) * covariance + weight * max(trace / size, 0.01) * np.eye(size)


def assert_is_gaussian_of(values, covariance):
    queries = np.random.default_rng(1).normal(size=(4, values.shape[1]))
    expected = cdist(queries, values.mean(0, keepdims=True), "mahalanobis", VI=np.linalg.inv(covariance))
    gaussian = gaussians.fit_gaussian(torch.from_numpy(values), 1.0)
    assert gaussian.whiten(torch.from_numpy(queries)).norm(dim=1).numpy() == pytest.approx(expected[:, 0])
    assert 2 * gaussian.log_norm == pytest.approx(np.linalg.slogdet(2 * np.pi * covariance)[1])
    return gaussian


@pytest.mark.parametrize(("count", "columns"), [(1, 1), (2, 2), (5, 5), (9, 12)])
def test_a_small_class_keeps_few_axes_and_has_the_shrunk_covariance(count, columns):
    values = np.random.default_rng(0).normal(size=(count, 12))
    gaussian = assert_is_gaussian_of(values, shrunk(np.cov(values.T, ddof=0), count))
    assert gaussian.factor.shape == (12, columns)


@pytest.mark.parametrize("least", [0, 0.9e-6, 1.1e-6, 1e-3])
def test_a_covariance_is_shrunk_only_past_a_condition_number_of_a_million(least):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 110))
    white = np.linalg.qr(noise - noise.mean(0))[0] * np.sqrt(400)
    values = 5 + white * np.sqrt(np.linspace(least, 1, 110)) @ np.linalg.qr(noise[:110])[0]
    covariance = np.cov(values.T, ddof=0)
    assert_is_gaussian_of(values, covariance if least > 1e-6 else shrunk(covariance, 400))


@pytest.mark.parametrize("size", [2, 120])  # with shared points, and with hardly any
def test_a_mixture_is_scikit_learns(size):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, size)) * rng.choice([1, 2], (600, 1)) + rng.integers(3, size=(600, 1))
    theirs = GaussianMixture(3, reg_covar=0.01, tol=1e-4, random_state=0).fit(values)
    clusters = torch.from_numpy(KMeans(3, random_state=0).fit(values).labels_)
    ours = gaussians.fit_mixture(torch.from_numpy(values), clusters, 0.01, 1e-4)
    scores = ours.log_joint(torch.from_numpy(values + 0.5)).logsumexp(1)
    assert scores.numpy() == pytest.approx(theirs.score_samples(values + 0.5))


@pytest.mark.parametrize("name", ["dsa", "lsa", "mmdsa"])
@pytest.mark.parametrize("batch_size", [7, 50])
def test_saving_up_batches_keeps_each_score_with_its_row(name, batch_size, monkeypatch):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(6, 3))
    inputs, reference = points(80, seed=1)[0], points(300)[0]
    at_once = alloop.prioritize(module, inputs, name, reference=reference).scores
    monkeypatch.setattr(bulk, "_MOST_WAITING", 9 * 17)
    in_parts = alloop.prioritize(module, inputs, name, reference=reference, batch_size=batch_size).scores
    assert in_parts == pytest.approx(at_once, rel=1e-4)


@pytest.mark.parametrize("most_listed", [0, 300, 10**6])
@pytest.mark.parametrize("density", [0, 0.01, 0.3])
def test_the_additional_order_is_the_plain_greedy_one(most_listed, density, monkeypatch):
    monkeypatch.setattr(orders, "_MOST_LISTED", most_listed)
    monkeypatch.setattr(orders, "_MOST_COUNTED", 50)
    rng = np.random.default_rng(0)
    covered = rng.random((150, 333)) < density * rng.random(333) ** 2 * 3
    tiebreak = rng.permutation(150)
    picks, gains, left = [], [], covered.copy()
    while left.any():
        picks.append(np.lexsort((tiebreak, -left.sum(1)))[0])
        gains.append(left[picks[-1]].sum())
        left &= ~covered[picks[-1]]
    rest = [row for row in np.lexsort((tiebreak, -covered.sum(1))) if row not in picks]
    selection = orders.additional(orders.pack(covered), covered.sum(1), 150, tiebreak)
    assert selection.order.tolist() == picks + rest
    assert selection.scores[picks].tolist() == gains


@pytest.mark.parametrize("k", [1, 3])
def test_the_highest_units_of_a_wide_layer_are_topks_also_among_ties(k):
    values = torch.randn(300, 1003, generator=torch.Generator().manual_seed(0))
    values[:100] = values[:100].mul(3).round()
    values[100:110, -2] = 9  # beyond the last whole fold
    assert torch.equal(coverage._highest(values, k).sort().values, values.topk(k).indices.sort().values)


@pytest.mark.parametrize(("rows", "is_shared"), [([2, 3, 4], True), ([2, 4, 3, 5], False)])
def test_saved_activations_are_the_reference_without_a_copy(rows, is_shared):
    saved = points(9)[0]
    reference = Reference(TASK, ReferenceSet(Recorded(TASK, saved[:, :3], saved), np.array(rows), None))
    kept = reference.activations((FEATURES,)).numpy()
    assert np.array_equal(kept, saved[rows])
    assert np.shares_memory(kept, saved) == is_shared
    assert reference.groups.tolist() == saved[rows, :3].argmax(1).tolist()


def test_only_a_strategy_that_samples_is_charged_for_sampling(monkeypatch):
    model, clock = SyntheticSource.random(TASK, 30, 0), [0]

    def scan(rows, needs, seed, consume):
        clock[0] += 1 + needs.passes
        model.scan(rows, needs, seed, consume)

    monkeypatch.setattr("alloop.strategies.engine.time", SimpleNamespace(perf_counter=lambda: clock[0]))
    source = SimpleNamespace(task=TASK, scan=scan)
    names = ["random", "deepgini", "margin", "bald(passes=5)"]
    engine = Engine([resolve(name) for name in names], source, None, 0)
    assert engine.measure(source, np.arange(30)).seconds == [0, 1, 1, 6]
    assert clock == [7]
