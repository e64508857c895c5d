import numpy as np
import pytest
from modAL import batch, uncertainty
from modAL.models import ActiveLearner
from sklearn.linear_model import LogisticRegression

import alloop
from tests.support import points, small_loop

X, Y = points()
CLASSIFIER = LogisticRegression().fit(X[:30], Y[:30])
PAIRS = {
    "entropy": (uncertainty.entropy_sampling, uncertainty.classifier_entropy(CLASSIFIER, X)),
    "least-confidence": (uncertainty.uncertainty_sampling, uncertainty.classifier_uncertainty(CLASSIFIER, X)),
    "margin": (uncertainty.margin_sampling, 1 - uncertainty.classifier_margin(CLASSIFIER, X)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_our_scores_are_a_query_strategy_with_modals_values(name):
    expected = PAIRS[name][1]
    indices, scores = alloop.modal_query(name)(CLASSIFIER, X, n_instances=len(X))
    assert scores == pytest.approx(expected[indices], abs=1e-6)
    learner = ActiveLearner(CLASSIFIER, query_strategy=alloop.modal_query(name))
    assert learner.query(X, n_instances=5)[0].tolist() == np.argsort(-expected)[:5].tolist()


@pytest.mark.parametrize("name", PAIRS)
def test_modals_functions_choose_what_ours_do(name, data):
    theirs, ours = (small_loop(data, strategy).run().ids.map(set) for strategy in (PAIRS[name][0], name))
    assert theirs.tolist() == ours.tolist()


def test_ranked_batches_and_a_function_that_picks_one_at_a_time(data):
    def surest(classifier, pool):
        return classifier.predict_proba(pool).max(1).argmax()

    for function in (batch.uncertainty_batch_sampling, surest):
        assert small_loop(data, function).run().labels.tolist() == [6, 10, 14]
