import numpy as np
import pytest

import alloop
from alloop import AlloopError, Data
from tests.support import outcome, points, small_loop

X, Y = points()


def test_each_round_is_logged(data):
    loop = small_loop(data, budget=13)
    history = loop.run()
    assert history.labels.tolist() == [6, 10, 13]
    assert history.stopped.iloc[-1] == "budget"
    assert [id for ids in history.ids for id in ids] == loop.labels().id.tolist()
    assert history.class_counts.iloc[-1] == np.bincount(Y[loop.labels().id]).tolist()
    assert history.scores[1] == sorted(history.scores[1], reverse=True)
    measured = history[
        ["accuracy", "balanced_accuracy", "macro_f1", "loss", "train_seconds", "score_seconds"]
    ]
    assert (measured > 0).all().all()


def test_a_query_is_the_models_most_doubtful_inputs_by_permanent_id():
    ids = np.random.default_rng(0).permutation(120) + 1000
    loop = small_loop(Data(X, Y, ids=ids), "entropy")
    truth = dict(zip(ids, Y, strict=True))
    loop.tell({item.id: truth[item.id] for item in loop.ask()})
    query, ranking = loop.ask(), alloop.prioritize(loop.model, X, "entropy")
    rows = [row for row in ranking.order if ids[row] not in set(loop.labels().id)][:4]
    assert [item.id for item in query] == ids[rows].tolist()
    assert np.array_equal([item.input for item in query], X[rows])
    assert [item.prediction for item in query] == ranking.predictions[rows].tolist()


def test_the_simulated_oracle_a_callback_and_ask_tell_give_one_result(data):
    expected = outcome(small_loop(data).run())
    assert outcome(small_loop(data).run(lambda item: Y[item.id])) == expected
    loop = small_loop(data)
    while query := loop.ask():
        loop.tell({query[-1].id: Y[query[-1].id]})
    assert outcome(loop.run()) == expected


@pytest.mark.parametrize(
    ("options", "reason", "labels"),
    [
        ({"budget": 3}, "budget", 3),
        ({"budget": None, "query_size": 100}, "empty pool", 120),
        ({"budget": None, "target": 0.2}, "target", 6),
    ],
)
def test_stopping(options, reason, labels, data):
    loop = small_loop(data, **options)
    assert loop.run().iloc[-1][["stopped", "labels"]].tolist() == [reason, labels]
    assert loop.ask() is None


def test_plateau(data):
    history = small_loop(data, budget=None, plateau=2).run()
    assert history.stopped.iloc[-1] == "plateau"
    assert history.accuracy.idxmax() == len(history) - 3


def test_skips_cost_nothing_and_are_not_asked_again(data):
    asked = []
    loop = small_loop(data)
    loop.run(lambda item: asked.append(item.id) or (Y[item.id] if len(asked) > 8 else None))
    assert len(loop.labels()) == 14
    assert len(asked) == len(set(asked)) == 22


def test_known_labels_count_and_are_not_asked():
    loop = small_loop(Data(X, Y, known={3: 0, 4: 1}))
    assert len(loop.ask()) == 4
    assert loop.run().labels.tolist() == [6, 10, 14]
    assert loop.labels().id.is_unique


def test_first_labels_of_one_class_do_not_shift_the_columns():
    loop = small_loop(Data(X, classes=["a", "b", "c"], known=dict.fromkeys(range(6), "c")), "dsa")
    assert {item.prediction for item in loop.ask() if item.prediction} == {"c"}


def test_a_correction_supersedes_and_reaches_the_model(data):
    loop = small_loop(data)
    before = loop.run()
    first = loop.labels().iloc[0]
    loop.tell({first.id: (first.label + 1) % 3})
    loop.tell({first.id: None})
    after = loop.run()
    assert loop.labels().iloc[0].tolist() == [first.id, (first.label + 1) % 3, 0]
    assert after.labels.tolist() == before.labels.tolist()
    assert after.loss.iloc[-1] != before.loss.iloc[-1]


@pytest.mark.parametrize("bad", ["id", "text id", "unasked", "label", "list"])
def test_a_bad_answer_stores_nothing(bad, data):
    loop = small_loop(data)
    ids = [item.id for item in loop.ask()]
    unasked = min(set(range(120)) - set(ids))
    wrong = {
        "id": {999: 0},
        "text id": {str(ids[1]): 0},
        "unasked": {unasked: 0},
        "label": {ids[1]: 7},
        "list": {ids[1]: [0]},
    }
    with pytest.raises(AlloopError, match=r"Unknown|never asked"):
        loop.tell({ids[0]: 0, **wrong[bad]})
    assert loop.labels().empty
    assert [item.id for item in loop.ask()] == ids


@pytest.mark.parametrize("error", [alloop.Pause(), ValueError("coffee"), KeyboardInterrupt()])
def test_an_oracle_that_raises_keeps_earlier_answers(error, data, tmp_path):
    answers = iter(range(8))

    def oracle(item):
        if next(answers, None) is None:
            raise error
        return Y[item.id]

    if isinstance(error, alloop.Pause):
        assert small_loop(data, directory=tmp_path).run(oracle).stopped.tolist() == ["paused"]
    else:
        with pytest.raises(AlloopError if error.args else KeyboardInterrupt, match=r"coffee|resume"):
            small_loop(data, directory=tmp_path).run(oracle)
    assert len(small_loop(data, directory=tmp_path).labels()) == 8


def test_a_diverged_model_keeps_its_labels(data):
    loop = small_loop(data, training={"lr": 1e30, "min_steps": 20})
    with pytest.raises(AlloopError, match="diverged"):
        loop.run()
    assert len(loop.labels()) == 6


def test_copies_are_not_asked_while_other_inputs_are_left():
    loop = small_loop(Data(X[:12].repeat(10, 0), Y[:12].repeat(10)), budget=18)
    loop.run()
    originals = (loop.labels().id // 10).tolist()
    assert len(set(originals[:12])) == 12
    assert len(set(originals[10:14])) == len(set(originals[14:])) == 4


def test_noise_swaps_about_that_share_of_labels():
    X, y = points(1000)
    loop = small_loop(Data(X, y), initial=1000, budget=None, noise=0.3)
    loop.run()
    assert (loop.labels().label != y[loop.labels().id]).mean() == pytest.approx(0.3, abs=0.04)


def test_the_test_set_influences_nothing(data):
    assert small_loop(Data(X, Y)).run().ids.tolist() == small_loop(data).run().ids.tolist()
