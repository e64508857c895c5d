"""Several annotators, through Python."""

import time

import pytest

import alloop
from tests.support import points, small_loop

X, Y = points()


def team_loop(**options):
    return small_loop(alloop.Data(X, classes=[0, 1, 2]), **{"budget": None, "holdout": 0} | options)


def ids(items):
    return [item.id for item in items]


def answer(loop, annotator, label=None):
    items = loop.ask(annotator=annotator)
    loop.tell({id: Y[id] if label is None else label for id in ids(items or [])}, annotator=annotator)
    return items


def standing(loop):
    return dict(loop.labels()[["id", "label"]].values.tolist())


def test_each_person_keeps_items_of_their_own(tmp_path):
    loop = team_loop(directory=tmp_path)
    held = {name: ids(loop.ask(annotator=name)) for name in "abcdefg"}
    assert len({id for own in held.values() for id in own}) == 7 * 6
    loop.tell({held["a"][0]: 0}, annotator="a")
    assert ids(team_loop(directory=tmp_path).ask(annotator="a")) == held["a"][1:]
    assert not set(ids(loop.ask())) & {id for own in held.values() for id in own}


def test_a_lease_lapses_and_a_late_answer_is_kept(monkeypatch):
    loop = team_loop(lease=60)
    first = ids(loop.ask(annotator="a"))
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert ids(loop.ask(annotator="b")) == first
    assert not set(ids(loop.ask(annotator="a"))) & set(first)
    loop.tell({first[0]: 1}, annotator="b")
    loop.tell({first[0]: 2}, annotator="a")
    assert loop.annotations()[["label", "annotator"]].values.tolist() == [[1, "b"], [2, "a"]]


def test_one_named_person_is_asked_what_an_unnamed_one_is():
    alone, named = team_loop(budget=14), team_loop(budget=14)
    while answer(alone, None):
        assert answer(named, "a")
    assert named.ask(annotator="a") is None
    assert named.history().ids.tolist() == alone.history().ids.tolist()


def test_the_budget_counts_what_others_hold():
    loop = team_loop(budget=8)
    first, second = ids(loop.ask(annotator="a")), ids(loop.ask(annotator="b"))
    assert (len(first), len(second), loop.ask(annotator="c")) == (6, 2, [])
    answer(loop, "a")
    answer(loop, "b")
    assert loop.ask(annotator="c") is None and loop.history().stopped.iloc[-1] == "budget"


def test_training_does_not_wait_for_someone_who_has_left():
    loop = team_loop()
    loop.ask(annotator="gone")
    for _ in range(3):
        answer(loop, "a")
    assert loop.history().labels.tolist() == [6, 10]


def test_the_share_that_overlaps_and_its_cost():
    loop = team_loop(overlap=0.25, budget=100, query_size=10)
    while any([answer(loop, name) for name in "abc"]):
        pass
    votes = loop.annotations()
    people = votes.groupby("id").annotator.nunique()
    assert len(votes) == people.sum() == loop.history().labels.iloc[-1] == 100
    assert people.max() == 2 and (people == 2).mean() == pytest.approx(0.25, abs=0.03)


def test_a_third_person_is_asked_only_where_two_differ():
    loop = team_loop(overlap=1.0)
    shared = ids(answer(loop, "a", 0))
    assert ids(loop.ask(annotator="b"))[:4] == shared[:4]
    loop.tell({id: int(id == shared[1]) for id in shared}, annotator="b")
    assert set(ids(loop.ask(annotator="c"))) & set(shared) == {shared[1]}


def test_raising_the_overlap_leaves_earlier_items_alone(tmp_path):
    earlier = ids(answer(team_loop(directory=tmp_path), "a"))
    loop = team_loop(directory=tmp_path, overlap=1.0)
    later = ids(answer(loop, "b"))
    assert not set(earlier) & set(later) and ids(loop.ask(annotator="a")) == later


def test_votes_stand_side_by_side_until_the_owner_rules():
    loop = team_loop()
    id = loop.ask()[0].id
    for annotator, label, expected in [
        ("a", 0, 0),
        ("b", None, 0),
        ("b", 1, 0),
        ("c", 1, 1),
        ("c", 0, 0),
        (None, 2, 2),
        ("d", 0, 2),
    ]:
        loop.tell({id: label}, annotator=annotator)
        assert standing(loop) == {id: expected}
    votes = loop.annotations()
    assert votes.label.tolist() == [0, None, 1, 1, 0, 2, 0]
    assert votes.current.tolist() == [True, False, True, False, True, True, True]
    assert votes.source.tolist()[-2:] == ["ruling", "person"]


def test_held_out_items_keep_their_share_among_the_spares():
    X, _ = points(600)
    loop = small_loop(alloop.Data(X, classes=[0, 1, 2]), budget=None, holdout=0.25, initial=20)
    for name in "abcde":
        loop.ask(annotator=name)
    asked = list(loop._run.store.asked().values())
    assert len(asked) == 100 and 23 <= sum(item.holdout for item in asked) <= 27
    assert all(item.prediction is None for item in asked if item.holdout)


@pytest.mark.parametrize("name", ["", " ", "a\x1b[2J", "x" * 81, ["a"]])
def test_a_name_that_is_none_is_refused(name):
    with pytest.raises(alloop.AlloopError, match="annotator"):
        team_loop().ask(annotator=name)


def test_overlap_says_that_one_oracle_cannot_give_it():
    with pytest.warns(alloop.AlloopWarning, match="overlap=0.5 has no effect"):
        team_loop(overlap=0.5, budget=6).run(lambda item: 0)
