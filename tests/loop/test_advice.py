"""Knowing when to stop, with no test set."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.loop import classes, stability
from alloop.loop.loop import run_of
from tests.support import outcome, points

X, Y = points(1500)


def loop_on(data=None, model=None, **settings):
    usual = {"strategy": "random", "initial": 20, "query_size": 20, "budget": 900}
    return alloop.Loop(data or alloop.Data(X, Y), model or LogisticRegression(), **usual | settings)


def test_a_worked_example():
    """Of 100 predictions, half of each class, 10 change evenly: kappa is (0.9 - 0.5) / (1 - 0.5)."""
    before = np.repeat([1, 2], 50)
    now = before.copy()
    now[45:55] = now[45:55][::-1]
    found = stability.compare(100, before, 200, now)
    assert found["stability"] == pytest.approx(0.8)
    assert found["likely_gain"] == pytest.approx(0.25 * 0.1 * np.log2(1.5))
    assert 0 < found["likely_gain_low"] < found["likely_gain"] < found["likely_gain_high"] < 0.1


def test_the_rule_stops_once_labels_add_little_and_says_so(tmp_path):
    loop = loop_on(min_gain=0.003, directory=tmp_path)
    history = loop.run()
    assert history.stopped.iloc[-1] == "min_gain" and 100 < history.labels.iloc[-1] < 900
    assert history.likely_gain.iloc[-1] < 0.003 <= history.likely_gain[:-1].min()
    test = points(3000, seed=1)
    with_all = LogisticRegression().fit(X, Y).score(*test)
    assert (loop.predict(test[0]).prediction == test[1]).mean() > with_all - 0.015
    advice = loop.advice()
    assert advice.stop and str(advice).startswith("You can stop") and advice.low < advice.gain < advice.high
    assert outcome(alloop.Loop(alloop.Data(X, Y), directory=tmp_path).run()) == outcome(history)
    assert alloop.Loop(alloop.Data(X, Y), directory=tmp_path, min_gain=None).run().labels.iloc[-1] == 900


def test_early_advice_is_to_go_on():
    loop = loop_on(budget=20)
    loop.run()
    assert (loop.advice().stop, loop.advice().gain) == (False, None) and "too early" in str(loop.advice())
    loop = loop_on(budget=60)
    loop.run()
    assert not loop.advice().stop and loop.advice().gain > 0.01 and str(loop.advice()).startswith("Go on.")


def test_a_model_that_always_says_the_same_is_not_taken_for_stable():
    rare = (np.arange(1500) % 50 == 0).astype(int)
    history = loop_on(alloop.Data(X, rare), DummyClassifier(), min_gain=0.01, budget=200).run()
    assert history.stopped.iloc[-1] == "budget"


def test_the_figures_do_not_depend_on_the_size_of_a_query():
    small, large = (
        loop_on(query_size=size, initial=100, budget=400).run().likely_gain.iloc[-1] for size in (5, 100)
    )
    assert 0.4 < small / large < 2.5


def test_with_a_test_set_they_are_worked_out_only_when_asked_for():
    tested = loop_on(alloop.Data(X, Y, test=points(60, seed=1)), budget=200)
    assert "stability" not in tested.run()
    plain = loop_on(budget=200)
    plain.run()
    assert tested.advice() == plain.advice()


def test_a_resumed_run_has_the_same_figures_and_a_new_name_is_no_change(tmp_path):
    def run(loop):
        return loop.run(lambda item: int(Y[item.id]))

    data = alloop.Data(X, classes=[0, 1, 2])
    loop = loop_on(data, directory=tmp_path, budget=100)
    run(loop)
    classes.rename(run_of(loop).store, "2", "9")
    resumed = run(loop_on(data, directory=tmp_path, budget=140))
    assert resumed.stability.equals(run(loop_on(data, budget=140)).stability)


def test_classes_without_a_label_are_mentioned():
    loop = loop_on(alloop.Data(X, Y, classes=[0, 1, 2, 3]), budget=100)
    loop.run()
    assert "1 of the classes have no label yet" in str(loop.advice())


def test_it_needs_classes():
    numbers = alloop.Data(X, X.sum(1))
    with pytest.raises(alloop.SettingsError, match="does not apply to regression"):
        alloop.Loop(numbers, min_gain=0.01)
    with pytest.raises(alloop.SettingsError, match="does not apply to regression"):
        alloop.Loop(numbers).advice()
