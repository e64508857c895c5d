"""The held-out estimate where a project leaves the plain path."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from alloop import AlloopWarning, Data, Loop, MismatchError
from alloop.loop import holdout
from alloop.loop.desk import record_items
from alloop.loop.reserve import Reserve
from alloop.models.neural.learner import LightningLearner
from alloop.models.saved import read_model
from alloop.reports import run_report
from alloop.store.run import Store
from tests.support import points, small_loop


class Recorder(ClassifierMixin, BaseEstimator):
    """Always predicts the second column, and remembers the first, which numbers the inputs."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        self.seen_ = X[:, 0].astype(int).tolist()
        return self

    def predict_proba(self, X):
        return np.eye(2)[X[:, 1].astype(int)] * 0.8 + 0.1

    def predict(self, X):
        return X[:, 1].astype(int)


def rows(count, start=0):
    numbers = np.arange(start, start + count)
    return np.stack([numbers, numbers % 2], 1).astype(float)


def loop_over(X, known=None, **options):
    options = {"initial": 100, "query_size": 100, "holdout": 0.2} | options
    return Loop(Data(X, classes=[0, 1], known=known), Recorder(), "random", **options)


def held_out(loop):
    return [item.id for item in loop._run.store.asked().values() if item.holdout]


def test_the_sample_ends_where_a_cohort_has_no_label_left():
    reserve = Reserve(np.arange(10, 17, dtype=np.uint64), np.array([0, 1, 0, 0, 1, 1, 0]), 0.0)
    assert reserve.sample([16, 10, 12]) == [16]
    assert reserve.sample([16, 10, 12, 15]) == [16, 15, 10, 12]
    assert list(reserve.draws([16, 10, 12], [13, 15, 11, 14])) == [15, 11, 14, 13]


def test_added_rows_withdraw_the_figure_until_they_are_sampled_too(tmp_path):
    def oracle(item):
        return item.id % 2 if item.id < 400 else 1 - item.id % 2  # the model is wrong on every new row

    assert loop_over(rows(400), budget=200, directory=tmp_path).run(oracle).accuracy.iloc[-1] == 1
    loop = loop_over(rows(2000), directory=tmp_path)
    store = Store.existing(tmp_path)
    assert holdout.describe(store.task(), store.latest_round().metrics).startswith("not known yet. Rows were")
    assert loop.run(oracle).holdout_labels.iloc[-1] < holdout.FEWEST_LABELS

    loop = loop_over(rows(2000), budget=600, directory=tmp_path)
    last = loop.run(oracle).iloc[-1]
    assert last.holdout_labels > 80 and last.accuracy_low < 0.2 < last.accuracy_high < 0.35


def test_copies_count_once_and_are_never_on_both_sides():
    X = rows(60).repeat(10, 0)
    loop = loop_over(X, budget=300)
    while items := loop.ask():
        drawn = {id // 10 for id in held_out(loop)}
        assert loop.model is None or not drawn & set(loop.model.seen_)
        loop.tell({item.id: item.id // 10 % 2 for item in items})
    assert loop.run(lambda item: 0).holdout_labels.iloc[-1] == len(drawn) < 25


def test_every_distinct_input_is_asked_before_any_copy():
    loop = loop_over(rows(60).repeat(10, 0), initial=20, query_size=20, budget=60)
    loop.run(lambda item: item.id // 10 % 2)
    assert sorted(loop.labels().id // 10) == list(range(60))


def test_skips_are_said_and_widen_the_interval():
    loop = loop_over(rows(1000), initial=200, budget=200)
    items = loop.ask()
    skipped = held_out(loop)[:10]
    loop.tell({item.id: None if item.id in skipped else item.id % 2 for item in items})
    loop.ask()
    metrics = loop._run.store.latest_round().metrics
    assert (metrics["holdout_labels"], metrics["holdout_skipped"], metrics["accuracy"]) == (30, 10, 1)
    # Wilson's lower ends for 30 of 30 right, and for 30 of 40 answered.
    assert metrics["accuracy_low"] == pytest.approx(0.8865 * 0.5981, abs=1e-3)
    assert "25% of random items that were skipped" in holdout.describe(loop._run.task, metrics)


def test_the_interval_holds_with_and_without_later_corrections():
    loop = loop_over(rows(1000), initial=200, budget=200)
    loop.run(lambda item: item.id // 2 % 2)  # half of these are slips
    before = loop._run.store.latest_round().metrics
    loop.tell({id: id % 2 for id in held_out(loop)})
    last = loop.run(lambda item: 0).iloc[-1]
    assert last.accuracy == 1 and last.accuracy_low == before["accuracy_low"] < 0.6
    assert "of these labels later" in last.accuracy_note


def test_mistakes_that_were_corrected_in_the_file_stay_in_the_sample(tmp_path):
    wrong = {id for id in range(2000) if id // 2 % 2 != id % 2}

    def oracle(item):
        return item.id // 2 % 2

    first = loop_over(rows(2000), initial=20, budget=20, directory=tmp_path)
    first.run(oracle)
    known = {id: id // 2 % 2 for id in wrong - set(first.labels().id)}
    loop = loop_over(rows(2000), known, budget=len(known) + 320, directory=tmp_path)
    last = loop.run(oracle).iloc[-1]
    assert last.labels == len(known) + 320
    assert last.accuracy_low < 0.5 < last.accuracy_high < 0.7


def test_rows_that_people_picked_out_before_the_first_draw_can_still_be_drawn(tmp_path):
    run = loop_over(rows(200), directory=tmp_path)._run
    reserved = run.pool().reserve.contents.tolist()
    record_items(run.store, run.dataset, range(100))
    run.tell(dict.fromkeys(range(100), 0))
    assert loop_over(rows(200), directory=tmp_path)._run.pool().reserve.contents.tolist() == reserved


def test_the_final_model_trains_on_every_label(tmp_path):
    loop = loop_over(rows(500), budget=200, directory=tmp_path)
    loop.tell({item.id: item.id % 2 for item in loop.ask()})
    loop.ask()
    assert len(loop.model.seen_) == 80
    loop.run(lambda item: item.id % 2)
    assert loop.model.seen_ == sorted(loop.labels().id)
    assert read_model(tmp_path, Recorder()).model.native.seen_ == loop.model.seen_


@pytest.mark.parametrize("reopened", [False, True])
def test_with_warm_start_a_correction_fits_one_round(tmp_path, monkeypatch, reopened):
    X, y = points()
    options = {"warm_start": True, "holdout": 0, "budget": 22, "directory": tmp_path}
    loop = small_loop(Data(X, classes=range(3)), **options)
    loop.run(lambda item: y[item.id])
    if reopened:
        loop = small_loop(Data(X, classes=range(3)), **options)
    fits = []
    fit = LightningLearner.fit
    monkeypatch.setattr(LightningLearner, "fit", lambda *args: fits.append(args[3]) or fit(*args))
    id = int(loop.labels().id[0])
    loop.tell({id: (y[id] + 1) % 3})
    loop.ask()
    assert fits == [(0, 4)]


def test_settings_without_effect_are_said():
    X, y = points()
    with pytest.warns(AlloopWarning, match="noise=0.5 has no effect"):
        small_loop(Data(X, classes=range(3)), noise=0.5).ask()
    with pytest.warns(AlloopWarning, match="test set is what measures"):
        small_loop(Data(X, y, test=(X, y)), holdout=0.2)


def answer_a_query(loop):
    loop.tell({item.id: item.id % 2 for item in loop.ask()})


def test_a_loop_over_the_smaller_pool_cannot_measure_for_the_larger_one(tmp_path):
    small = loop_over(rows(400), directory=tmp_path)
    items = small.ask()
    large = loop_over(rows(2000), directory=tmp_path)
    small.tell({item.id: item.id % 2 for item in items})
    with pytest.raises(MismatchError, match="opened with more rows"):
        small.ask()
    assert len(large.labels()) == len(large.ask()) == 100


def test_rows_that_come_back_withdraw_the_figure_too(tmp_path):
    answer_a_query(loop_over(rows(400), directory=tmp_path))
    loop_over(rows(2000), directory=tmp_path)
    loop_over(rows(400), directory=tmp_path).ask()
    store = Store.existing(tmp_path)
    assert store.latest_round().metrics["holdout_labels"] == 20
    loop_over(rows(400), directory=tmp_path)
    assert store.latest_round().metrics["accuracy"] == 1
    loop_over(rows(2000), directory=tmp_path)
    assert store.latest_round().metrics["accuracy"] is None


def test_warm_weights_never_see_a_row_that_may_be_drawn_later(tmp_path, monkeypatch):
    X, y = points(200)
    options = {"directory": tmp_path, "holdout": 0.3, "warm_start": True, "query_size": 10, "budget": None}
    first = small_loop(Data(X, classes=[0, 1, 2]), **options)
    first.tell({item.id: int(y[item.id]) for item in first.ask()})
    trained = set()
    fit = LightningLearner.fit

    def recording(self, task, labelled, *more):
        trained.update(labelled.rows.tolist())
        return fit(self, task, labelled, *more)

    monkeypatch.setattr(LightningLearner, "fit", recording)
    known = {row: int(y[row]) for row in range(150)}
    loop = small_loop(Data(X, classes=[0, 1, 2], known=known), **options)
    loop.ask()
    assert known.keys() & held_out(loop) and len(trained) > 80
    assert not trained & set(held_out(loop))


def report_of(cli, directory):
    said = " ".join(cli("report", directory)[1].split())
    return said, pd.read_csv(directory / "summary.csv").iloc[0]


def test_corrections_are_said_at_once_and_never_averaged_with_the_figure_before(tmp_path, cli):
    loop = loop_over(rows(400), directory=tmp_path)
    answer_a_query(loop)
    measuring = held_out(loop)
    items = loop.ask()
    loop.tell({id: 1 - id % 2 for id in measuring[:5]})
    assert "5 held-out answers have changed since" in " ".join(cli("status", tmp_path)[1].split())
    assert "5 held-out answers have changed since" in report_of(cli, tmp_path)[0]

    loop.tell({item.id: None for item in items})  # so the next round has no more labels
    loop.ask()
    said, summary = report_of(cli, tmp_path)
    assert "accuracy is 75%" in said and "changed since" not in said
    assert summary.final_accuracy == 15 / 20
    assert f"{summary.final_low:.0%} to {summary.final_high:.0%}" in said
    line = run_report.report(tmp_path, tmp_path).plots()["curves"].axes[0].lines[0]
    assert line.get_xydata().tolist() == [[100, 15 / 20]]


@pytest.mark.parametrize("queries", [1, 2])
def test_no_file_of_the_report_keeps_a_withdrawn_figure(tmp_path, cli, queries):
    loop = loop_over(rows(400), directory=tmp_path)
    for _ in range(queries):
        answer_a_query(loop)
    loop.ask()
    assert report_of(cli, tmp_path)[1].final_accuracy == 1
    loop_over(rows(2000), directory=tmp_path)
    said, summary = report_of(cli, tmp_path)
    assert "not known yet" in said and "accuracy is 100%" not in (tmp_path / "report.html").read_text()
    assert summary.labels == 100 * queries and summary[["mean_accuracy", "final_accuracy"]].isna().all()
