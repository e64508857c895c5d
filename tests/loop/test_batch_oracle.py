import json

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.loop import consulting
from tests.support import outcome, points

X, y = points()


def opened(directory=None):
    data = alloop.Data(X, classes=[0, 1, 2])
    options = {"initial": 8, "query_size": 4, "budget": 16, "holdout": 0, "directory": directory}
    return alloop.Loop(data, LogisticRegression(), "margin", **options)


def as_dict(items):
    return {item.id: y[item.id] for item in items}


FORMS = {
    "dict": as_dict,
    "pairs": lambda items: ((item.id, y[item.id]) for item in reversed(items)),
    "list": lambda items: [(item, y[item.id]) for item in items],
    "labels in order": lambda items: y[[item.id for item in items]],
    "series": lambda items: pd.Series(as_dict(items)),
    "dicts": lambda items: (as_dict(items[start : start + 3]) for start in range(0, len(items), 3)),
    "json": lambda items: json.loads(json.dumps({item.id: int(y[item.id]) for item in items})),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_query_at_a_time_gives_the_run_of_one_item_at_a_time(form):
    sizes = []

    def oracle(items):
        sizes.append(len(items))
        return FORMS[form](items)

    loop = opened()
    history = loop.run(oracle, batch=True)
    assert sizes == [8, 4, 4]
    assert outcome(history) == outcome(opened().run(lambda item: y[item.id]))
    assert loop._run.store.sources() == {"oracle"}


@pytest.mark.parametrize(
    ("failure", "raised"), [(ConnectionError, alloop.OracleError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_answers_are_stored_as_they_are_yielded_and_never_asked_again(failure, raised, tmp_path):
    answered = []

    def failing(items):
        for item in items[:3]:
            answered.append(item.id)
            yield item.id, y[item.id]
            assert opened_elsewhere.labels().id.tolist() == answered
        raise failure

    opened_elsewhere = opened(tmp_path)
    with pytest.raises(raised):
        opened(tmp_path).run(failing, batch=True)

    def counting(items):
        answered.extend(item.id for item in items)
        return as_dict(items)

    opened(tmp_path).run(counting, batch=True)
    assert len(answered) == len(set(answered)) == 16


@pytest.mark.parametrize("wrong", [lambda id: (id, "seven"), lambda id: (999, 1), lambda id: 1])
def test_one_unusable_answer_loses_none_of_the_others(wrong):
    loop = opened()
    with pytest.raises(
        alloop.OracleError, match="1 of the oracle's answers could not be used, and 7 are kept"
    ):
        loop.run(lambda items: [wrong(items[0].id), *as_dict(items[1:]).items()], batch=True)
    assert len(loop.labels()) == 7 and len(loop.ask()) == 1


def test_items_that_are_left_out_are_asked_again_and_then_skipped():
    asked = []

    def oracle(items):
        asked.extend(item.id for item in items)
        return as_dict([item for item in items if item.id != asked[0]][:5])

    loop = opened()
    with pytest.warns(alloop.AlloopWarning, match="twice left out"):
        history = loop.run(oracle, batch=True)
    assert history.labels.iloc[-1] == 16 and history.stopped.iloc[-1] == "budget"
    assert set(asked) - set(loop.labels().id) == {asked[0]}


@pytest.mark.parametrize(
    ("oracle", "reason", "used"),
    [
        (lambda items: {item.id: None for item in items}, "skipped 20 items in a row", 20),
        (lambda items: {}, "answered none of the 8", 8),
        (lambda items: None, "answered none of the 8", 8),
    ],
)
def test_an_oracle_that_gives_no_label_ends_the_run_with_a_reason(oracle, reason, used):
    loop = opened()
    with pytest.warns(alloop.AlloopWarning, match=reason):
        history = loop.run(oracle, batch=True)
    assert history.stopped.iloc[-1] == "no answers" and history.ids.map(len).sum() == used
    history = loop.run(as_dict, batch=True)
    assert history.labels.iloc[-1] == 16 and history.stopped.iloc[-1] == "budget"


def test_an_oracle_of_single_items_is_stopped_only_if_it_never_gave_a_label(monkeypatch):
    monkeypatch.setattr(consulting, "_MOST_SINGLE_SKIPS", 10)
    with pytest.warns(alloop.AlloopWarning, match="skipped 10 items"):
        assert opened().run(lambda item: None).stopped.iloc[-1] == "no answers"
    labels = iter([1])
    assert opened().run(lambda item: next(labels, None)).stopped.iloc[-1] == "empty pool"


def test_a_pause_keeps_what_was_yielded():
    def oracle(items):
        yield items[0].id, 1
        raise alloop.Pause

    loop = opened()
    loop.run(oracle, batch=True)
    assert loop.labels().label.tolist() == [1]


def test_batch_needs_an_oracle():
    with pytest.raises(alloop.SettingsError, match="batch=True"):
        opened().run(batch=True)
