"""What a loop cannot act on is said."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from torch import nn

import alloop
from alloop import AlloopWarning, Data, Loop, StoreError
from alloop.loop import answers
from alloop.reports.runs import status
from alloop.store.run import Store

DATA = Data(np.arange(40.0).reshape(20, 2), classes=[0, 1])


def loop_in(directory, **options):
    return Loop(DATA, LogisticRegression(), "random", directory=directory, **options)


def test_a_skip_of_a_labelled_item_leaves_its_label():
    loop = loop_in(None, initial=2)
    first, second = (item.id for item in loop.ask())
    loop.tell({first: 1})
    with pytest.warns(AlloopWarning, match=f"the ids {first} keep theirs"):
        loop.tell({first: None, second: 0})
    assert loop.labels()[["id", "label"]].values.tolist() == [[first, 1], [second, 0]]


def test_initial_counts_only_until_the_first_query(tmp_path, recwarn):
    loop_in(tmp_path, initial=2)
    assert len(loop_in(tmp_path, initial=3).ask()) == 3
    assert not recwarn
    with pytest.warns(AlloopWarning, match="initial=5 has no effect"):
        assert len(loop_in(tmp_path, initial=5).ask()) == 3


def test_first_query_needs_an_embedding():
    def network():
        return nn.Sequential(nn.Embedding(40, 3), nn.Flatten(), nn.Linear(6, 2))

    def first_ids(strategy):
        tokens = Data(np.arange(40).reshape(20, 2), classes=[0, 1])
        return [item.id for item in Loop(tokens, network, strategy, initial=5).ask()]

    with pytest.warns(AlloopWarning, match="'first_query'.*no embedding"):
        chosen = first_ids(alloop.strategy("coreset", first_query=True))
    assert chosen == first_ids("random")


def test_a_store_that_is_deleted_before_any_round_is_named(tmp_path):
    loop = loop_in(tmp_path)
    items = loop.ask()
    (tmp_path / "run.sqlite").unlink()
    with pytest.raises(StoreError, match="deleted while it was open"):
        loop.tell({items[0].id: 1})
    with pytest.warns(AlloopWarning, match="begins again from nothing"):
        loop_in(tmp_path)


def test_a_run_with_more_to_ask_is_not_called_stopped(tmp_path):
    loop_in(tmp_path, initial=4, budget=4).run(lambda item: item.id % 2)
    assert status(tmp_path)["Stopped"] == "budget"
    loop = loop_in(tmp_path, budget=None)
    assert status(tmp_path)["Stopped"] == "no"
    loop.run(lambda item: item.id % 2)
    assert status(tmp_path)["Stopped"] != "no"
    answers.undo(Store.existing(tmp_path), 0)
    assert status(tmp_path)["Stopped"] == "no"
