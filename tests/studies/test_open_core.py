"""Studies with scikit-learn estimators, users' selection functions, and sets of classes."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import alloop
from alloop.errors import MismatchError, SettingsError
from alloop.seeds import derive
from alloop.studies import halves as halved
from tests.support import BRIEF, outcome, points

SIZES = {"seeds": 2, "initial": 9, "query_size": 4, "budget": 17}
TOPICS = ["card", "fee", "loan"]


def tagged(count, seed):
    """Each of three features switches on one class, with some noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5)).astype(np.float32)
    return X, (X[:, :3] + rng.normal(0, 0.4, (count, 3)) > 0.2).astype(int)


def messages(count, seed):
    _, present = tagged(count, seed)
    labels = [[topic for topic, has in zip(TOPICS, row, strict=True) if has] for row in present]
    return [f"note {number} about my {' and '.join(label)}" for number, label in enumerate(labels)], labels


@pytest.fixture
def multilabel():
    return alloop.Data(*tagged(120, 0), test=tagged(60, 1), task="multilabel")


def farthest_function():
    @alloop.selection
    def farthest(pool, count):
        return torch.cdist(pool.features, pool.labelled_features).amin(dim=1).topk(count).indices

    return farthest


def test_a_comparison_of_an_estimator_measures_what_scikit_learn_does(data):
    (X, y), (X_test, y_test) = points(), points(60, seed=1)
    curves = alloop.compare(data, LogisticRegression(), ["random", "margin"], **SIZES).curves
    for _, run in curves.groupby(["strategy", "seed"]):
        rows = sorted(id for ids in run.ids for id in ids)
        assert len(rows) == 17
        assert run.accuracy.iloc[-1] == LogisticRegression().fit(X[rows], y[rows]).score(X_test, y_test)


def test_workers_take_an_estimator_and_a_selection_function(data, tmp_path):
    def compare(**options):
        forest = RandomForestClassifier(5)
        return alloop.compare(data, forest, ["bald", farthest_function()], **SIZES | options)

    compare(jobs=2, budget=13, directory=tmp_path)
    extended = compare(directory=tmp_path)  # here, from the files that the workers sent back
    assert not extended.failures
    assert outcome(extended.curves) == outcome(compare().curves)


def test_an_estimator_is_stored_and_another_is_refused(data, tmp_path):
    alloop.compare(data, LogisticRegression(C=0.1), ["margin"], **SIZES | {"seeds": 1}, directory=tmp_path)
    extended = alloop.compare(data, seeds=2, directory=tmp_path)
    whole = alloop.compare(data, LogisticRegression(C=0.1), ["margin"], **SIZES)
    assert outcome(extended.curves) == outcome(whole.curves)
    with pytest.raises(MismatchError, match=r"C.*0\.1"):
        alloop.compare(data, LogisticRegression(C=5), directory=tmp_path)


@pytest.mark.parametrize("study", [alloop.compare, alloop.study_prioritization])
def test_a_strategy_that_the_estimator_cannot_feed_is_refused_before_any_work(study, data, tmp_path):
    with pytest.raises(SettingsError, match=r"cannot feed the strategy 'bald'.*'margin'"):
        study(data, LogisticRegression(), ["random", "bald"], directory=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_studies_of_an_estimator_import_no_lightning(tmp_path):
    program = """
import sys, alloop
from sklearn.linear_model import LogisticRegression
data = alloop.load_data("iris")
alloop.compare(data, LogisticRegression(), seeds=1, budget=25, directory="compared")
alloop.study_prioritization(data, LogisticRegression(), seeds=1)
alloop.study_retraining(data, LogisticRegression(), sizes=3, seeds=1)
assert "lightning" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("strategy", ["deepgini", "dsa", "second-opinion", farthest_function()], ids=str)
def test_a_prioritization_study_of_an_estimator_equals_prioritize(strategy, data, tmp_path):
    (X, y), (X_test, y_test) = points(), points(60, seed=1)
    alloop.study_prioritization(data, LogisticRegression(), ["random"], seeds=1, directory=tmp_path)
    result = alloop.study_prioritization(data, strategies=[strategy], directory=tmp_path)
    fitted = LogisticRegression().fit(X, y)
    ranking = alloop.prioritize(fitted, X_test, strategy, reference=(X, y), seed=derive(0, "ranking"))
    assert result.curves.apfd.item() == pytest.approx(
        alloop.apfd(ranking.order, fitted.predict(X_test) != y_test)
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_retraining_an_estimator_equals_doing_it_by_hand(form):
    (X, y), (X_test, y_test) = points(30), points(60, seed=1)
    data = alloop.Data(form(X), y, test=(form(X_test), y_test))
    result = alloop.study_retraining(data, LogisticRegression(), ["least-confidence"], sizes=12, seeds=1)

    halves = halved.halves(halved.TestSet(slice(60), np.arange(60)), 0)
    original = LogisticRegression().fit(X, y)
    added = halves["observed"][original.predict_proba(X_test[halves["observed"]]).max(1).argsort()[:12]]
    retrained = LogisticRegression().fit(np.r_[X, X_test[added]], np.r_[y, y_test[added]])
    for row in result.curves.itertuples():
        half = X_test[halves[row.half]], y_test[halves[row.half]]
        assert (row.original, row.retrained) == (original.score(*half), retrained.score(*half))


@pytest.mark.parametrize("option", [{"warm_start": True}, {"retraining": {"lr": 0.1}}, {"weights": {}}])
def test_a_networks_options_are_refused_for_an_estimator(option, data):
    with pytest.raises(SettingsError, match=next(iter(option))):
        alloop.study_retraining(data, LogisticRegression(), sizes=3, **option)


def test_a_multilabel_comparison_reports_micro_f1(multilabel, tmp_path):
    strategies = ["random", "entropy", farthest_function()]
    result = alloop.compare(multilabel, "mlp", strategies, **SIZES, training=BRIEF, directory=tmp_path)
    run = result.curves.query("strategy == 'entropy'").pivot_table("micro_f1", "seed", "labels")
    area = (run[9] + 2 * run[13] + run[17]) / 4
    assert result.summary.set_index("strategy").mean_micro_f1["entropy"] == pytest.approx(area.mean())
    assert "Mean micro-F1" in (tmp_path / "report.html").read_text()
    assert result.plot().axes[0].get_ylabel() == "Test micro-F1"


def test_a_multilabel_fault_is_any_wrong_class(multilabel):
    X_test, Y_test = tagged(60, 1)
    model = OneVsRestClassifier(LogisticRegression())
    (row,) = alloop.study_prioritization(multilabel, model, ["entropy"], seeds=1).curves.itertuples()
    predicted = model.fit(*tagged(120, 0)).predict(X_test)
    assert row.faults == (predicted != Y_test).any(1).sum()
    assert row.micro_f1 == pytest.approx(f1_score(Y_test, predicted, average="micro"))
    assert row.apfd > 0.55


@pytest.mark.parametrize(
    "model", [None, make_pipeline(TfidfVectorizer(), LogisticRegression())], ids=["", "own"]
)
def test_multilabel_texts_go_through_every_study_twice(model, tmp_path):
    data = alloop.Data(*messages(60, 0), test=messages(30, 1))
    studies = {
        alloop.compare: {"initial": 9, "budget": 13},
        alloop.study_prioritization: {"shifted": 3},
        alloop.study_retraining: {"shifted": 3, "sizes": 4},
    }
    for study, options in studies.items():
        directory = tmp_path / study.__name__
        study(data, model, ["random", "margin"], seeds=1, directory=directory, **options)
        result = study(data, seeds=2, directory=directory)
        assert not result.failures and set(result.summary.seeds) == {2}
