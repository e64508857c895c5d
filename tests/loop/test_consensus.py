"""Weighing several people's votes, through Python."""

import shutil
import threading

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression, LogisticRegression

import alloop
from alloop import locks
from alloop.loop import answers, classes, holdout
from alloop.loop.crowd import consensus, weighing
from alloop.loop.crowd.votes import Poll, Voter
from alloop.models.estimators.learner import EstimatorLearner
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.classification import Classification
from tests.support import BRIEF, points

X, Y = points(240)
IDS = range(len(X))
DISPUTED = range(0, len(X), 4)


def asked_loop(inputs=X, model=None, task=None, names=(0, 1, 2), **options):
    data = alloop.Data(inputs, classes=names, task=task)
    options = {"initial": len(inputs), "holdout": 0} | options
    loop = alloop.Loop(data, model or LogisticRegression(), "random", **options)
    loop.ask()
    return loop


def vote_in_turns(loop):
    """Two people who are wrong equally often, so that only the model can choose between them."""
    for annotator, turn in [("a", 0), ("b", 4)]:
        loop.tell({id: (Y[id] + (id % 8 == turn)) % 3 for id in IDS}, annotator=annotator)
    return loop


def standing(loop):
    return loop.labels().set_index("id").label


def right_share(loop, ids):
    return (standing(loop)[list(ids)] == Y[list(ids)]).mean()


@pytest.fixture
def fits(monkeypatch):
    """The rows of each fit for a consensus."""
    seen = []
    fit = EstimatorLearner.fit

    def record(learner, task, training_set, *args):
        if training_set.occasion.part.startswith("consensus"):
            seen.append(set(training_set.rows.tolist()))
        return fit(learner, task, training_set, *args)

    monkeypatch.setattr(EstimatorLearner, "fit", record)
    return seen


@pytest.mark.parametrize("options", [{}, {"model": "mlp", "training": BRIEF | {"min_steps": 60}}])
def test_the_model_breaks_ties_right_after_the_last_tell(options):
    loop = vote_in_turns(asked_loop(**options))
    assert right_share(loop, DISPUTED) > 0.8
    assert right_share(loop, set(IDS) - set(DISPUTED)) == 1
    assert len(loop.annotations()) == 2 * len(X)
    votes = loop.annotations().groupby("id").label.agg(set)
    assert all(label in votes[id] for id, label in standing(loop).items())


def test_confidence_orders_the_disputes_and_is_a_share_until_they_are_weighed():
    loop = vote_in_turns(asked_loop())
    store = loop._run.store
    assert weighing.confidences(store) == dict.fromkeys(DISPUTED, 0.5)
    loop.labels()
    confidences = weighing.confidences(store)
    clarity = [abs(X[id, Y[id]] - X[id, (Y[id] + 1) % 3]) for id in confidences]
    assert spearmanr(clarity, list(confidences.values())).statistic > 0.8
    loop.tell({0: Y[0]}, annotator="c")
    loop.tell({4: 0})
    del confidences[4]
    assert weighing.confidences(store) == confidences | {0: 2 / 3}


def test_the_model_judges_neither_what_it_trained_on_nor_a_copy(fits):
    loop = vote_in_turns(asked_loop(np.concatenate([X, X[:8]])))
    loop.tell({len(X) + id: Y[id] for id in range(8)}, annotator="a")
    loop.labels()
    [rows] = fits
    assert len(rows) > 100 and not rows & {*DISPUTED, len(X), len(X) + 4}


def test_folds_serve_where_most_items_are_disputed(fits):
    loop = asked_loop()
    loop.tell({id: (Y[id] + (id % 5 < 2)) % 3 for id in IDS}, annotator="a")
    loop.tell({id: (Y[id] + 2 * (id % 5 == 2)) % 3 for id in IDS}, annotator="b")
    assert right_share(loop, IDS) > 0.85
    assert all(sum(id in rows for rows in fits) == 2 for id in IDS)


def test_the_model_neither_learns_from_held_out_items_nor_has_a_say_on_them(fits):
    informed = vote_in_turns(asked_loop(holdout=0.3))
    held_out = [item.id for item in informed._run.store.asked().values() if item.holdout]
    labels = standing(informed)
    assert len(set(held_out) & set(DISPUTED)) > 10 and not fits[0] & set(held_out)
    blind = vote_in_turns(asked_loop(model=LogisticRegression(C=1e-9), holdout=0.3))
    assert labels[held_out].equals(standing(blind)[held_out])
    assert not labels.equals(standing(blind))


def test_the_model_does_not_outvote_a_class_that_it_has_never_seen():
    loop = vote_in_turns(asked_loop(names=(0, 1, 2, 3)))
    id = int(X[:, 0].argmax())
    for annotator, label in [("a", 3), ("b", 3), ("c", 0)]:
        loop.tell({id: label}, annotator=annotator)
    assert standing(loop)[id] == 3


def test_one_careful_person_outweighs_two_careless_ones():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=400)
    polls = []
    for id, label in enumerate(truth.tolist()):
        skills = {"a": 0.97, "b": 0.45, "c": 0.45} | ({"d": 0.97} if id % 2 else {})
        votes = {name: label + (rng.random() > skill) * rng.integers(1, 3) for name, skill in skills.items()}
        polls.append(Poll(id, {Voter(name): int(vote % 3) for name, vote in votes.items()}))
    verdicts = consensus.decide(Classification((0, 1, 2)), polls, {})
    outvoted = [poll for poll in polls[::2] if poll.labels[0] != poll.labels[1] == poll.labels[2]]
    assert len(outvoted) > 20 and all(verdicts[poll.id].label == poll.labels[0] for poll in outvoted)


@pytest.mark.parametrize(("width", "people", "items"), [(77, 3, 30), (2, 700, 1000)])
def test_with_little_to_go_on_it_keeps_to_the_majority(width, people, items):
    rng = np.random.default_rng(0)
    polls = []
    for id in range(items):
        labels = np.where(rng.random(3) < 0.75, rng.integers(width), rng.integers(width, size=3))
        voters = map(Voter, rng.choice(people, 3, replace=False).tolist())
        polls.append(Poll(id, dict(zip(voters, labels.tolist(), strict=True))))
    verdicts = consensus.decide(Classification(tuple(range(width))), polls, {})
    kept = [verdicts[poll.id].label == poll.plurality() for poll in polls if len(set(poll.labels)) == 2]
    assert len(kept) > 5 and np.mean(kept) > 0.98


def test_rulings_stand_and_show_whom_to_trust():
    loop = asked_loop(np.random.default_rng(0).normal(size=X.shape))
    loop.tell({id: (Y[id] + (id in DISPUTED)) % 3 for id in IDS}, annotator="a")
    loop.tell({id: Y[id] for id in IDS}, annotator="b")
    loop.tell({id: Y[id] for id in DISPUTED[:20]} | {1: 0})
    assert right_share(loop, DISPUTED) == 1 and standing(loop)[1] == 0 != Y[1]


def test_sets_are_weighed_class_by_class_and_one_that_was_voted_for_stands():
    truth = [np.flatnonzero(row[:3] > 1).tolist() for row in X]
    loop = asked_loop(task="multilabel")
    votes = {}
    for annotator, turn in [("a", 0), ("b", 4)]:
        votes[annotator] = {
            id: sorted(set(truth[id]) ^ ({id % 3} if id % 8 == turn else set())) for id in IDS
        }
        loop.tell(votes[annotator], annotator=annotator)
    labels = standing(loop)
    assert np.mean([labels[id] == truth[id] for id in DISPUTED]) > 0.8  # a count of votes has half
    assert all(labels[id] in (votes["a"][id], votes["b"][id]) for id in IDS)


@pytest.mark.parametrize("outputs", [None, ["x", "y"]])
def test_numbers_lean_to_the_steadier_person_and_stay_within_the_votes(outputs):
    truth = X[:, :2] * [1, 1000] if outputs else X[:, 0].astype(float)
    rng = np.random.default_rng(0)
    votes = [truth + truth.std(0) * noise * rng.normal(size=truth.shape) for noise in (0.5, 0.1)]
    votes[1][7] += 100 * truth.std(0)  # a slip
    loop = asked_loop(model=LinearRegression(), task="regression", names=outputs)
    for annotator, own in zip("ab", votes, strict=True):
        loop.tell(dict(enumerate(own.tolist())), annotator=annotator)
    labels = np.array(standing(loop).sort_index().tolist())
    errors = np.abs(labels - truth) / truth.std(0)
    assert errors.mean() < 0.13 and errors[7].max() < 2  # the plain mean has 0.4 and 50
    assert (np.minimum(*votes) <= labels).all() and (labels <= np.maximum(*votes)).all()


def test_any_other_task_counts_votes():
    class Other(Classification):
        traits = frozenset()

    poll = Poll(0, {Voter("a"): {"end": 1}, Voter("b"): {"end": 2}, Voter("c"): {"end": 2}})
    assert consensus.decide(Other(), [poll], {}) == {0: ({"end": 2}, 2 / 3)}


def test_weighing_happens_once_and_not_without_a_dispute(fits):
    loop = asked_loop()
    for annotator in "ab":
        loop.tell({id: Y[id] for id in IDS}, annotator=annotator)
    assert len(loop.labels()) == len(X) and not fits
    vote_in_turns(loop)
    assert loop.ask() is None and right_share(loop, DISPUTED) > 0.8
    assert loop.ask() is None and len(fits) == 1 and not loop._run.is_training_due()


def test_a_failed_fit_leaves_the_annotators_to_be_weighed(monkeypatch):
    loop = asked_loop()
    for annotator, wrong in [("a", IDS[:120:2]), ("b", ()), ("c", ())]:
        ids = IDS[20:] if annotator == "c" else IDS
        loop.tell({id: (Y[id] + (id in wrong)) % 3 for id in ids}, annotator=annotator)
    monkeypatch.setattr(EstimatorLearner, "fit", lambda *args: 1 / 0)
    with pytest.warns(alloop.AlloopWarning, match="annotators alone. ZeroDivisionError"):
        assert right_share(loop, IDS) == 1


def test_what_is_answered_during_the_fit_is_not_overwritten(tmp_path, monkeypatch):
    loop = vote_in_turns(asked_loop(directory=tmp_path))
    fit = EstimatorLearner.fit
    wrong = {id: (Y[id] + 1) % 3 for id in DISPUTED[:20:2]}

    def interrupted(*args):
        answers.tell(Store.existing(tmp_path), wrong, Source.PERSON, "b")
        return fit(*args)

    monkeypatch.setattr(EstimatorLearner, "fit", interrupted)
    assert standing(loop)[list(wrong)].to_dict() == wrong
    assert weighing.is_due(loop._run.store)
    assert right_share(loop, DISPUTED[20:]) > 0.8 and not weighing.is_due(loop._run.store)


def test_labels_are_still_given_where_they_cannot_be_weighed(tmp_path, monkeypatch):
    loop = vote_in_turns(asked_loop(directory=tmp_path / "run"))
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    monkeypatch.setattr(locks, "_MOMENT", 0.01)
    shares = []
    with loop._run.locked(), pytest.warns(alloop.AlloopWarning, match="not yet weighed.*busy"):
        thread = threading.Thread(target=lambda: shares.append(right_share(loop, DISPUTED)))
        thread.start()
        thread.join()
    for module in ("loop.run", "store.database"):
        monkeypatch.setattr(f"alloop.{module}.is_writable", lambda path: False)
    read_only = alloop.Loop(
        alloop.Data(X, classes=[0, 1, 2]), LogisticRegression(), directory=tmp_path / "copy"
    )
    assert [*shares, right_share(read_only, DISPUTED)] == [0.5, 0.5]


def test_the_accuracy_note_tells_an_open_item_from_a_skip_and_allows_for_a_vote():
    loop = asked_loop(holdout=0.2)
    run = loop._run
    first, second, third, *_ = [item.id for item in run.store.asked().values() if item.holdout]

    def measured():
        run.train_if_due()
        return run.store.latest_round().metrics

    loop.tell({id: Y[id] for id in IDS if id not in (first, second)}, annotator="a")
    waiting = measured()
    assert "that had no answer yet," in waiting[holdout.NOTE] and "holdout_skipped" not in waiting
    loop.tell({first: None}, annotator="a")
    skipped = measured()
    assert "were skipped or had no answer yet" in skipped[holdout.NOTE] and skipped["holdout_skipped"] == 1
    assert skipped["accuracy_low"] == waiting["accuracy_low"]
    for annotator in "bc":
        loop.tell({third: (Y[third] + 1) % 3}, annotator=annotator)
    assert "outvoted or corrected 1 of these labels" in measured()[holdout.NOTE]


@pytest.mark.parametrize(
    "change", [lambda store: classes.merge(store, "2", "1"), lambda store: classes.remove(store, "2")]
)
def test_votes_are_weighed_again_when_the_classes_change(change, fits):
    loop = vote_in_turns(asked_loop())
    loop.labels()
    change(loop._run.store)
    labels = standing(loop)
    votes = loop.annotations().groupby("id").label.agg(set)
    assert len(fits) == 2 and set(labels) == {0, 1}
    assert all(label in votes[id] for id, label in labels.items())
