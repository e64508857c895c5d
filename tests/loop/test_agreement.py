"""Agreement and each annotator's reliability."""

import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import LinearRegression, LogisticRegression

import alloop
from alloop.loop.crowd import agreement, reliability
from alloop.loop.crowd.team import read_team
from alloop.loop.crowd.votes import Poll, Voter, Votes
from alloop.tasks.classification import Classification
from alloop.tasks.multilabel import MultiLabel
from alloop.tasks.regression import Regression
from tests.support import points

X, Y = points(200)
IDS = range(len(X))


def votes_of(items, rulings=()):
    """From each item's labels by voter, where None is no vote."""
    return Votes.of(
        Poll(
            id, {Voter(str(voter)): label for voter, label in enumerate(labels) if label is not None}, ruling
        )
        for id, (labels, ruling) in enumerate(itertools.zip_longest(items, rulings))
    )


def simulated(rng, skills, classes, items):
    truth = rng.integers(classes, size=(items, 1))
    shape = (items, len(skills))
    return ((truth + (rng.random(shape) > skills) * rng.integers(1, classes, shape)) % classes).tolist()


def team(votes, known=None, task=None, **options):
    data = alloop.Data(X, classes=None if task else [0, 1, 2], known=known, task=task)
    model = LinearRegression() if task else LogisticRegression()
    loop = alloop.Loop(data, model, "random", initial=len(X), holdout=0, **options)
    loop.ask()
    for annotator, labels in votes.items():
        loop.tell(labels, annotator=annotator)
    return read_team(loop._run.store)


def wrong_on(wrong, ids=IDS):
    return {id: (Y[id] + (id in wrong)) % 3 for id in ids}


@pytest.mark.parametrize(("task", "published"), [(Classification(), 0.743), (Regression(), 0.849)])
def test_krippendorffs_worked_example(task, published):
    """Four observers with missing data, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = ["123321412..", "1233224125.", ".3332342251", "12332441251"]
    items = [[None if mark == "." else int(mark) for mark in item] for item in zip(*observers, strict=True)]
    assert agreement.alpha(task, votes_of(items)).value == pytest.approx(published, abs=5e-4)


def test_alpha_of_sets_follows_the_definition():
    rng = np.random.default_rng(0)
    items = [
        [np.flatnonzero(rng.random(4) < row).tolist() for _ in range(rng.integers(2, 5))]
        for row in np.eye(4).repeat(5, 0) * 0.7 + 0.1
    ]

    def mean_distance(labels):
        return np.mean([len(set(one) ^ set(other)) for one, other in itertools.combinations(labels, 2)])

    observed = np.average(list(map(mean_distance, items)), weights=list(map(len, items)))
    expected = mean_distance([label for item in items for label in item])
    assert agreement.alpha(MultiLabel(), votes_of(items)).value == pytest.approx(1 - observed / expected)


def test_the_intervals_cover():
    rng = np.random.default_rng(0)
    skills = np.array([0.95, 0.85, 0.7])
    agreeing = np.mean([a * b + (1 - a) * (1 - b) / 2 for a, b in itertools.combinations(skills, 2)])
    alphas = []
    shares = []
    for _ in range(100):
        votes = votes_of(simulated(rng, skills, 3, 100))
        alphas.append(agreement.alpha(Classification(), votes))
        shares.append(reliability.shares_right(votes, has_two_labels=False))
    for estimates, truth in [(alphas, (agreeing - 1 / 3) / (2 / 3)), (shares, skills)]:
        _, low, high = np.moveaxis(estimates, -1, 0)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.92 and np.mean(high - low) < 0.25


def test_with_every_item_ruled_the_interval_is_about_agresti_and_coulls():
    """Theirs has 32 + 2 right of 36 + 4, and is as wide as for 40 votes."""
    votes = votes_of([[int(id < 4), 0] for id in range(36)], [0] * 36)
    margin = 1.96 * (0.85 * 0.15 / 39) ** 0.5
    assert reliability.shares_right(votes, True)[0] == pytest.approx(
        (0.85, 0.85 - margin, 0.85 + margin), abs=1e-4
    )


def test_the_slope_and_curvature_are_those_of_the_likelihood():
    items = simulated(np.random.default_rng(0), [0.9, 0.7, 0.6, 0.5], 4, 40)
    model = reliability._Mistakes(votes_of(items, [0, 1, 2, 3]), has_two_labels=False)
    logits = np.array([1.5, 1.0, 0.2, 0.0, 0.5])
    slope = approx_fprime(logits, lambda at: model.log_likelihood(at)[0], 1e-6)
    curvature = approx_fprime(logits, lambda at: model.log_likelihood(at)[1], 1e-6)
    assert model.log_likelihood(logits)[1] == pytest.approx(slope, abs=1e-3)
    assert model.information(logits) == pytest.approx(-curvature, abs=1e-3)


def test_two_people_are_told_apart_only_by_rulings():
    votes = {"a": wrong_on(IDS[::4]), "b": wrong_on(())}
    a, b = team(votes).members
    assert (
        a.reliability == pytest.approx(b.reliability, abs=1e-3)
        and "cannot be told apart" in a.reliability_text
    )
    assert a.reliability.low < 0.75 and a.reliability.high > 0.99
    _, a, b = team(votes | {None: wrong_on((), IDS[::8])}).members
    assert a.reliability.low < 0.75 < a.reliability.high < b.reliability.low
    assert a.reliability_text.endswith("on 200 shared items. The owner has overruled 25 of their labels.")


def test_numbers_have_a_typical_error_in_their_own_unit():
    rng = np.random.default_rng(0)
    errors = {"a": 10, "b": 20, "c": 60}
    votes = {
        name: dict(enumerate(100 * X[:, 0] + error * rng.normal(size=200))) for name, error in errors.items()
    }
    members = team(votes, task="regression").members
    assert all(member.reliability.low < errors[member.name] < member.reliability.high for member in members)
    assert members[1].reliability.high < members[2].reliability.low
    assert members[2].reliability_text.startswith("Typically off by")


def test_no_figure_comes_from_few_items_and_none_is_certain():
    few = team({"a": wrong_on(()), "b": wrong_on((), IDS[:19])})
    assert few.agreement is None and few.members[0].reliability is None and "has 19" in few.agreement_text
    enough = team({"a": wrong_on(()), "b": wrong_on((), IDS[:20])})
    assert (
        enough.agreement.value == 1 and enough.agreement.low < 0.8 and "understate" in enough.agreement_text
    )
    alike = team(dict.fromkeys("ab", dict.fromkeys(IDS, 0)))
    assert alike.agreement is None and "one label" in alike.agreement_text


def test_labels_that_came_with_the_data_are_nobodys_votes():
    found = team({"a": wrong_on(IDS[:5], IDS[:50])}, known=wrong_on((), IDS[:50]))
    assert [(member.name, member.shared) for member in found.members] == [("a", 0)]
    assert found.agreement is None and found.disputed == 5


def test_tie_breakers_do_not_move_the_agreement():
    votes = {"a": wrong_on(IDS[::4]), "b": wrong_on(())}
    with_third = team(votes | {"c": wrong_on((), IDS[::4])}, overlap=1.0)
    assert with_third.agreement == team(votes).agreement
