import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.models.neural.learner import LightningLearner
from tests.support import blobs, outcome, points, small_loop

X, y = points()
X_TEST, Y_TEST = points(60, seed=1)


def kept_rounds(directory):
    return sorted(int(path.name.split("-")[1]) for path in (directory / "checkpoints").iterdir())


def test_history_is_what_run_returned_also_after_reopening(tmp_path):
    loop = small_loop(blobs(), directory=tmp_path)
    assert loop.history().empty
    history = loop.run()
    pd.testing.assert_frame_equal(loop.history(), history)
    pd.testing.assert_frame_equal(alloop.Loop(blobs(), directory=tmp_path).history(), history)


@pytest.mark.filterwarnings("error::alloop.AlloopWarning")
@pytest.mark.parametrize("options", [{}, {"keep": "all"}, {"warm_start": True}])
def test_each_round_predicts_as_its_history_says_whether_kept_or_fitted_again(options, tmp_path):
    history = small_loop(blobs(), directory=tmp_path, **options).run()
    loop = alloop.Loop(blobs(), directory=tmp_path)
    tables = [loop.predict(X_TEST, round=number) for number in history["round"]]
    assert [(table.prediction == Y_TEST).mean() for table in tables] == history.accuracy.tolist()
    assert not tables[0].confidence.equals(tables[1].confidence)
    pd.testing.assert_frame_equal(loop.predict(X_TEST), tables[-1])
    assert outcome(loop.history()) == outcome(history)


@pytest.mark.parametrize("has_directory", [True, False])
def test_kept_models_are_not_fitted_again(has_directory, tmp_path, monkeypatch):
    loop = small_loop(blobs(), keep="all", directory=tmp_path if has_directory else None)
    history = loop.run()
    monkeypatch.delattr(LightningLearner, "fit")
    assert (loop.predict(X_TEST, round=0).prediction == Y_TEST).mean() == history.accuracy[0]


def test_keep_says_which_files_stay_and_is_remembered(tmp_path):
    def run(**options):
        alloop.Loop(
            blobs(), LogisticRegression(), initial=6, query_size=2, directory=tmp_path, **options
        ).run()
        return kept_rounds(tmp_path)

    assert run(budget=10, keep="all") == [0, 1, 2]
    assert run(budget=12) == [0, 1, 2, 3]
    assert run(budget=14, keep=[1]) == [1, 4]
    assert run(budget=16, keep="last") == [5]


def test_a_model_that_cannot_be_had_again_is_not_passed_off_as_the_original():
    class Wayward(LogisticRegression):
        fits = 0

        def fit(self, X, y):
            Wayward.fits += 1
            return super().fit(X * Wayward.fits**2, y)

    loop = alloop.Loop(blobs(), Wayward(), "random", initial=10, query_size=10, budget=30)
    loop.run()
    with pytest.warns(alloop.AlloopWarning, match="round 0 was not kept"):
        loop.predict(X_TEST, round=0)


@pytest.mark.parametrize("strategy", ["margin", "bald", "badge", "random"])
def test_a_rounds_scores_begin_with_the_next_query(strategy):
    loop = small_loop(blobs(), strategy)
    history = loop.run()
    for number in (0, 1):
        scores = loop.scores(round=number)
        asked = set(np.concatenate(history.ids[: number + 1]))
        assert sorted(scores.id) == sorted(set(range(120)) - asked)
        assert scores.id[:4].tolist() == history.ids[number + 1]
        assert scores.score[:4].tolist() == pytest.approx(history.scores[number + 1])
        assert np.isfinite(scores.score).all()


def test_scores_are_the_strategys_own_and_leave_out_what_was_answered_since():
    data = alloop.Data(X, classes=[0, 1, 2], ids=[f"row {row}" for row in range(120)])
    loop = alloop.Loop(data, LogisticRegression(), "deepgini", initial=12, holdout=0)
    loop.tell({item.id: y[int(item.id[4:])] for item in loop.ask()})
    scores = loop.scores()
    rows = [int(id[4:]) for id in scores.id]
    expected = 1 - (loop.model.predict_proba(X[rows]) ** 2).sum(1)
    assert len(scores) == 108 and scores.score.to_numpy() == pytest.approx(expected, abs=1e-5)
    first = loop.ask()[0]
    loop.tell({first.id: 0})
    assert loop.scores().id.tolist() == scores.id[1:].tolist()


@pytest.mark.filterwarnings("error::alloop.AlloopWarning")
def test_an_earlier_round_has_the_classes_of_its_time(tmp_path):
    def opened(classes, budget):
        data = alloop.Data(X, classes=classes)
        return small_loop(data, budget=budget, holdout=0, directory=tmp_path)

    loop = opened([0, 1], 6)
    loop.run(lambda item: y[item.id] % 2)
    before = loop.predict(X_TEST)
    loop = opened([0, 1, 2], 14)
    loop.run(lambda item: y[item.id])
    pd.testing.assert_frame_equal(loop.predict(X_TEST, round=0), before)


def test_a_round_that_has_no_model_is_named(tmp_path):
    data = alloop.Data(X, classes=[0, 1, 2])
    loop = small_loop(data, directory=tmp_path)
    with pytest.raises(alloop.SettingsError, match="no model yet"):
        loop.predict(X_TEST)
    loop.run(lambda item: y[item.id])
    with pytest.raises(alloop.DataError, match="put it in a list"):
        loop.predict("where is my card? " * 50)
    for number in (9, -1, "0", True):
        with pytest.raises(alloop.SettingsError, match="There is no round"):
            loop.scores(round=number)
    with pytest.raises(alloop.SettingsError, match="other model settings"):
        alloop.Loop(data, "linear", directory=tmp_path).predict(X_TEST, round=0)


def test_a_schedule_of_query_sizes_repeats_its_last(tmp_path):
    alloop.Loop(
        blobs(), LogisticRegression(), initial=6, query_size=(1, 2, 5), budget=9, directory=tmp_path
    ).run()
    history = alloop.Loop(blobs(), budget=21, directory=tmp_path).run()
    assert history.labels.tolist() == [6, 7, 9, 14, 19, 21]


@pytest.mark.parametrize("options", [{"query_size": []}, {"query_size": [5, 0]}, {"keep": "best"}])
def test_a_wrong_schedule_or_keep_is_refused(options):
    with pytest.raises(alloop.SettingsError, match=next(iter(options))):
        small_loop(blobs(), **options)
