"""What a team is asked while the model trains. Here the work is done between answers, so that it repeats."""

import shutil

import numpy as np
import pytest
from scipy import stats

import alloop
from alloop.loop.loop import run_of
from alloop.loop.query import QuerySelector
from alloop.loop.reserve import reserved
from alloop.loop.supply import Supply
from alloop.store import spares
from alloop.store.leases import Seat
from tests.support import BRIEF, blobs, points

X, Y = points(300)


class Team:
    """Three people, who each keep an item before them."""

    def __init__(self, data=None, truth=Y, **settings):
        data = data or alloop.Data(X, classes=[0, 1, 2])
        usual = {"model": "kernel", "strategy": "margin", "initial": 10, "query_size": 10}
        self.run = run_of(alloop.Loop(data, **usual | settings))
        self.store = self.run.store
        self.truth = truth
        self.supply = Supply(self.run)
        self.supply.begin()
        self.seats = [Seat(name) for name in "abc"]

    def answer(self, count):
        """Returns how many found an item."""
        answered = 0
        for _ in range(count):
            self.seats.append(seat := self.seats.pop(0))
            for item in self.supply.desk.take(seat, 1):
                self.run.tell({item.id: self.truth[item.id]}, annotator=seat.annotator)
                self.supply.desk.take(seat, 1)
                answered += 1
        return answered

    def work(self):
        for _ in range(3):
            if not self.supply.has_work():
                return
            self.supply.work()
            self.supply.keep_in_stock()
        pytest.fail("The work does not end.")

    def finish(self, between=7):
        self.work()
        while self.answer(between):
            self.work()
        return self.store.stopped()

    def sizes(self):
        return [record.metrics["labels"] for record in self.store.rounds()]


def test_it_trains_once_for_each_querys_worth_of_answers():
    team = Team(budget=45)
    assert team.finish(between=1) == "budget"
    assert team.sizes() == [10, 20, 30, 40, 45]
    assert team.store.value("SELECT count(*) FROM rounds") == 5 and not spares.count(team.store)


@pytest.mark.parametrize("between", [7, 70])
def test_the_whole_pool_is_asked_and_copies_come_last(between):
    rows = np.arange(150) % 120
    team = Team(alloop.Data(X[rows], classes=[0, 1, 2]), Y[rows])
    assert team.finish(between) == "empty pool" and team.store.labelled() == 150
    rounds_of = [
        [item.round for id, item in team.store.asked().items() if rows[id] == row] for row in range(120)
    ]
    assert max(rounds[0] for rounds in rounds_of) <= min(rounds[1] for rounds in rounds_of[:30])


@pytest.mark.parametrize(("rule", "reason"), [({"target": 0.5}, "target"), ({"plateau": 1}, "plateau")])
def test_a_stop_drops_the_spares_and_what_was_asked_is_finished(rule, reason):
    team = Team(blobs(300), **rule)
    assert team.finish() == reason and not team.store.unanswered() and not spares.count(team.store)
    assert team.store.labelled() < 150


def test_spares_are_dropped_if_the_target_was_reached_between_sittings(tmp_path):
    team = Team(blobs(300), directory=tmp_path, target=0.5)
    team.answer(30)
    team.run.train_if_due()  # as on leaving
    assert spares.count(team.store)
    assert not spares.count(Team(blobs(300), directory=tmp_path).store)


def test_known_labels_train_at_once_and_are_not_asked():
    known = {id: int(Y[id]) for id in range(30)}
    team = Team(alloop.Data(X, classes=[0, 1, 2], known=known), budget=60)
    assert not team.store.rounds() and team.answer(3) == 3
    assert team.finish() == "budget" and team.sizes()[0] == 33
    assert not any(id in known and not item.holdout for id, item in team.store.asked().items())


@pytest.mark.parametrize(
    ("change", "trains"),
    [
        ({}, False),
        ({"strategy": "entropy"}, False),
        ({"query_size": 3}, True),
        ({"query_size": 50}, False),
        ({"model": "linear", "training": BRIEF}, True),
    ],
)
def test_a_change_between_sittings_trains_only_if_it_must(change, trains, tmp_path):
    team = Team(directory=tmp_path, budget=80)
    team.answer(10)
    team.work()
    team.answer(4)
    team = Team(directory=tmp_path, **change)
    assert team.supply.has_work() == (trains or "strategy" in change)
    team.work()
    assert team.sizes() == [10, 14][: 1 + trains]
    assert team.finish(between=30) == "budget" and team.store.spent() == 80


def test_a_budget_can_be_raised_and_lowered(tmp_path):
    assert Team(directory=tmp_path, budget=15).finish() == "budget"
    team = Team(directory=tmp_path, budget=100)
    assert team.answer(20) == 20  # before any training
    team = Team(directory=tmp_path, budget=20)
    assert team.finish() == "budget" and team.sizes()[-1] == team.store.spent() == 35


def test_a_lost_warm_started_model_is_fitted_again_once(tmp_path):
    settings = {"directory": tmp_path, "model": "mlp", "training": BRIEF, "warm_start": True}
    team = Team(**settings)
    for _ in range(2):
        team.answer(15)
        team.work()
    [before] = (tmp_path / "checkpoints").glob("round-1-*")
    content = before.read_bytes()
    shutil.rmtree(tmp_path / "checkpoints")
    team = Team(**settings, strategy="entropy")
    team.work()
    assert before.read_bytes() == content and team.sizes() == [15, 30]


def test_spares_keep_away_from_what_is_asked_but_not_answered():
    corners = 20 * np.eye(20, dtype=np.float32)
    inputs = corners.repeat(10, 0) + np.random.default_rng(0).normal(size=(200, 20)).astype(np.float32)
    team = Team(
        alloop.Data(inputs, classes=[0, 1]), strategy=alloop.strategy("coreset", first_query=True), holdout=0
    )
    first = [*team.store.asked(), *spares.ids(team.store)[:10]]
    assert len({id // 10 for id in first}) == 20


def test_held_out_spares_are_a_random_sample_of_the_reserve():
    """Whatever the strategy takes, each reserved row is drawn as often as any other."""
    team = Team(holdout=0.25)
    setup = team.run.setup
    reserve = np.flatnonzero(reserved(setup.dataset.inputs.digests, 0.25, 0))
    draws = []
    for _ in range(12):
        team.answer(11)
        team.work()
        undrawn = [id for id in reserve.tolist() if id not in team.store.asked()]
        drawn = [id for id in spares.ids(team.store) if id in undrawn]
        assert sorted(drawn) == undrawn
        draws += [(undrawn.index(id) + 0.5) / len(undrawn) for id in drawn[:8]]
    assert stats.kstest(draws, "uniform").pvalue > 0.01
    asked = team.store.asked()
    assert [id in reserve for id in asked] == [item.holdout for item in asked.values()]
    assert np.mean([item.holdout for item in asked.values()]) == pytest.approx(0.25, abs=0.02)
    assert team.store.latest_round().metrics["holdout_labels"] >= 28


def test_a_query_keeps_away_from_the_spares_that_go_out_while_it_is_chosen(monkeypatch):
    """Of 60 tight clusters, herding takes one point each, unless it cannot see what others are handed."""
    rng = np.random.default_rng(0)
    clusters = np.arange(600) % 60
    inputs = (rng.normal(size=(60, 40))[clusters] + 0.01 * rng.normal(size=(600, 40))).astype(np.float32)
    team = Team(
        alloop.Data(inputs, classes=[0, 1, 2]),
        clusters % 3,
        strategy="maxherding",
        holdout=0,
        initial=5,
        query_size=5,
    )
    select = QuerySelector.select
    repeats = []

    def select_while_people_answer(selector, *counts):
        items = select(selector, *counts)
        before = set(team.store.asked())
        team.answer(5)
        meanwhile = clusters[list(team.store.asked().keys() - before)]
        repeats.append(np.isin(clusters[[item.id for item in items]], meanwhile).sum())
        return items

    monkeypatch.setattr(QuerySelector, "select", select_while_people_answer)
    for _ in range(3):
        team.answer(5)
        team.supply.work()
    assert len(repeats) >= 3 and not any(repeats[1:]), repeats  # the first time, their pace is not known
