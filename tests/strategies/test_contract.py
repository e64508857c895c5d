"""What every registered strategy must do."""

import numpy as np
import pytest

import alloop
from alloop.strategies.registry import STRATEGIES
from tests.support import outcome, points, small_loop, trained_net

CASES = [
    *("random", "deepgini", "entropy", "least-confidence", "margin"),
    *("bald", "mc-entropy", "variation-ratio"),
    *("dsa", "surprise", "lsa"),
]
each = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def rank():
    module, X, y = trained_net()

    def ranked(name, inputs=None, reference=(X, y), **options):
        inputs = points(50, seed=2)[0] if inputs is None else inputs
        return alloop.prioritize(module, inputs, name, reference=reference, **options)

    return ranked


def test_no_strategy_is_left_out():
    assert {case.split("(")[0] for case in CASES} == set(STRATEGIES)


@each
def test_ranks_every_input_once_with_finite_scores(name, rank):
    ranking = rank(name)
    assert sorted(ranking.order) == list(range(50))
    assert np.isfinite(ranking.scores).all()
    assert (np.diff(ranking.scores[ranking.order]) <= 0).all()
    assert len(set(ranking.scores)) > 1


@each
def test_depends_on_the_seed_but_not_on_the_batch_size(name, rank):
    first = rank(name, seed=3)
    assert np.array_equal(first.order, rank(name, seed=3).order)
    assert np.allclose(first.scores, rank(name, seed=3, batch_size=7).scores, rtol=1e-3, atol=1e-5)


@each
def test_survives_one_input_equal_inputs_and_a_tiny_reference(name, rank):
    X, y = points(2)
    assert rank(name, X[:1]).order.tolist() == [0]
    assert np.isfinite(rank(name, np.zeros((5, 6))).scores).all()
    assert np.isfinite(rank(name, reference=(X[:1], y[:1])).scores).all()
    assert np.isfinite(rank(name, reference=(np.zeros((4, 6)), [0, 1, 2, 0])).scores).all()


@each
def test_in_the_loop_it_spends_the_budget_and_cannot_see_hidden_labels(name):
    X, y = points()
    loop = small_loop(alloop.Data(X, y), name, budget=12)
    history, asked = loop.run(), loop.labels().id
    assert asked.nunique() == 12
    others = (y + 1) % 3
    others[asked] = y[asked]
    assert outcome(small_loop(alloop.Data(X, others), name, budget=12).run()) == outcome(history)
