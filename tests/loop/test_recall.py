"""A search for one class, and its stop."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import alloop
from alloop.loop import classes, recall
from alloop.loop.loop import run_of
from alloop.loop.recall import Sample
from alloop.models import encoders
from alloop.store import draws
from tests.models.tiny_encoder import save_bag_of_words
from tests.support import outcome
from tests.topics import messages

RELEVANCE = alloop.strategy("relevance", wanted="rare")


def haystack(hidden=0, count=800, wanted=80):
    """The first rows are wanted, and the very first look the least so."""
    X = np.random.default_rng(0).normal(size=(count, 2))
    X[hidden:wanted, 0] += 8
    X[:hidden, 0] -= 3
    return X, np.where(np.arange(count) < wanted, "rare", "usual")


def search(data, **settings):
    return alloop.Loop(data, LogisticRegression(), RELEVANCE, **{"recall": 0.95, "query_size": 40} | settings)


def found(loop):
    return int((loop.labels().label == "rare").sum())


def in_order(is_wanted, found_before, population):
    return Sample(
        is_wanted, population - np.arange(len(is_wanted)), found_before + is_wanted.cumsum() - is_wanted
    )


def test_the_likelihood_is_hypergeometric():
    misses = in_order(np.zeros(300, bool), 100, 1000)
    assert np.exp(recall.log_likelihood(misses, 106)) == pytest.approx(hypergeom.pmf(0, 1000, 6, 300))
    one_find = in_order(np.arange(300) == 17, 100, 1000)
    assert 300 * np.exp(recall.log_likelihood(one_find, 106)) == pytest.approx(hypergeom.pmf(1, 1000, 6, 300))


def test_looking_after_every_draw_rules_out_the_truth_in_under_5_percent():
    rng = np.random.default_rng(0)
    refuted = 0
    for _ in range(400):
        order = rng.permutation(200) < 6
        refuted += any(
            recall.rules_out(in_order(order[:count], 100, 200), 106) for count in range(10, 200, 5)
        )
    assert 0 < refuted <= 20
    assert recall.rules_out(in_order(np.zeros(100, bool), 100, 200), 106)


def test_finds_come_first_and_the_run_stops_well_before_the_end(tmp_path):
    X, y = haystack()
    loop = search(alloop.Data(X, y), directory=tmp_path)
    history = loop.run()
    assert history.stopped.iloc[-1] == "recall" and found(loop) == 80 and history.labels.iloc[-1] < 600
    first_find = history.ids.map(lambda ids: min(ids) < 80).idxmax()
    assert set(range(80)) <= set(history.ids[: first_find + 3].explode())
    assert loop.advice().stop and "at least 95% of all" in str(loop.advice())
    search(alloop.Data(X, y), directory=tmp_path / "part", budget=340).run()
    assert outcome(search(alloop.Data(X, y), directory=tmp_path / "part", budget=None).run()) == outcome(
        history
    )


def test_wanted_rows_that_the_ranking_puts_last_are_not_left_behind():
    X, y = haystack(hidden=10)
    for seed in range(8):
        loop = search(alloop.Data(X, y), seed=seed)
        loop.run()
        assert found(loop) >= 76


def test_the_draws_know_what_had_been_found_before_each():
    X, y = haystack(hidden=10)
    loop = search(alloop.Data(X, y, known={79: "rare", 80: "usual"}))
    loop.run()
    store = run_of(loop).store
    order = [79, 80, *store.asked()]
    sample = recall.search(store).sample
    places = [order.index(draw.id) for draw in draws.read(store)]
    assert sample.is_wanted.any() and sample.is_wanted.tolist() == [order[place] < 80 for place in places]
    assert sample.found_before.tolist() == [sum(id < 80 for id in order[:place]) for place in places]
    assert sample.populations.tolist() == [800 - place for place in places]


def answered(loop, y, until):
    while (items := loop.ask()) and not until():
        loop.tell({item.id: y[item.id] for item in items})
    return items


def test_a_draw_that_is_put_off_ends_the_sample_and_new_rows_start_it_anew(tmp_path):
    X, y = haystack()
    loop = search(alloop.Data(X, classes=["rare", "usual"]), directory=tmp_path)
    store = run_of(loop).store
    items = answered(loop, y, lambda: draws.read(store))
    assert loop.settings()["holdout"] == 0 and all(item.prediction is None for item in items)
    loop.tell({item.id: y[item.id] for item in items if item is not items[5]})
    assert len(recall.search(store).sample.is_wanted) == 5
    assert answered(loop, y, lambda: False) is None
    grown = search(alloop.Data(np.concatenate([X, X + 0.1]), classes=["rare", "usual"]), directory=tmp_path)
    assert not draws.read(run_of(grown).store) and grown.ask()


def test_draws_say_nothing_while_someone_holds_earlier_items():
    X, y = haystack(hidden=30)
    loop = search(alloop.Data(X, classes=["rare", "usual"]))
    store = run_of(loop).store
    held = loop.ask(annotator="b")
    while not draws.read(store) or draws.read(store)[0].id not in store.answers():
        loop.tell({item.id: y[item.id] for item in loop.ask(annotator="a")}, annotator="a")
    assert not len(recall.search(store).sample.is_wanted) and not loop.advice().stop
    loop.tell({item.id: y[item.id] for item in held}, annotator="b")
    assert len(recall.search(store).sample.is_wanted)


def test_a_class_that_was_wanted_by_its_name_stays_wanted(tmp_path):
    data = alloop.Data(haystack()[0], classes=["include", "exclude"])
    store = run_of(alloop.Loop(data, strategy="relevance", recall=0.95, directory=tmp_path)).store
    classes.rename(store, "include", "keep")
    classes.add(store, "maybe")
    assert "of the class keep" in str(alloop.Loop(data, strategy="relevance", directory=tmp_path).advice())


def test_the_wanted_class_may_be_renamed(tmp_path):
    X, y = haystack()
    loop = search(alloop.Data(X, classes=["rare", "usual"]), directory=tmp_path)
    classes.rename(run_of(loop).store, "rare", "scarce")
    answered(loop, y, lambda: False)
    assert "80 of the class scarce are found" in str(loop.advice())


def test_settings_that_cannot_work_are_refused():
    data = alloop.Data(*haystack())
    with pytest.raises(alloop.SettingsError, match="recall is that of a search"):
        alloop.Loop(data, recall=0.95)
    with pytest.raises(alloop.SettingsError, match="cannot look for 'rair'"):
        alloop.Loop(data, strategy=alloop.strategy("relevance", wanted="rair"))
    with pytest.raises(alloop.SettingsError, match="of which class the recall is"):
        alloop.Loop(data, strategy="relevance", recall=0.95)
    with pytest.raises(alloop.SettingsError, match="recall"):
        search(data, recall=95)
    with pytest.warns(alloop.AlloopWarning, match="looks for 'usual', the last class"):
        alloop.Loop(data, strategy="relevance")


def papers():
    texts, labels = messages(300, shares=[0.1, 0.3, 0.3, 0.3])
    frame = pd.DataFrame(
        {"title": [f"a study of case {row} in general" for row in range(300)], "abstract": texts}
    )
    return frame, ["include" if label == "refund" else "exclude" for label in labels]


def test_texts_get_the_svm_which_reads_title_and_abstract(monkeypatch, tmp_path):
    monkeypatch.setattr(encoders, "available", lambda: False)
    frame, labels = papers()
    loop = alloop.Loop(
        alloop.Data(frame, labels), strategy="relevance", query_size=10, budget=70, directory=tmp_path
    )
    loop.run()
    assert loop.settings()["model"] == "svm" and (loop.labels().label == "include").sum() == labels.count(
        "include"
    )
    assert alloop.load_model(tmp_path).predict(frame).equals(loop.predict(frame))


@pytest.mark.usefixtures("own_cache")
def test_a_frozen_encoder_gets_that_head_too_and_resumes_under_its_own_name(tmp_path):
    encoder = save_bag_of_words(tmp_path / "encoder")
    data = alloop.Data(*papers())
    for budget in (20, 70):
        loop = alloop.Loop(
            data, encoder, "relevance", query_size=10, budget=budget, directory=tmp_path / "run"
        )
        loop.run()
    assert loop.settings()["model"] == encoder.replace("hf:", "svm:")
    assert (loop.labels().label == "include").sum() >= papers()[1].count("include") - 1


def test_the_svm_is_scikit_learns_with_the_rarer_class_weighted_ten_to_one():
    frame, labels = papers()
    texts = frame.abstract.tolist()
    loop = alloop.Loop(alloop.Data(texts, labels), "svm", "random", initial=300)
    loop.run()
    run = run_of(loop)
    vectors = run.model().preprocessor(run.dataset.inputs).native(np.arange(300))
    is_included = np.array(labels) == "include"
    weights = {True: 10 / 11 / is_included.mean(), False: 1 / 11 / (~is_included).mean()}
    expected = LinearSVC(C=0.1, class_weight=weights).fit(vectors, is_included).decision_function(vectors)
    assert run.model().outputs(run.dataset.inputs).diff()[:, 0].numpy() == pytest.approx(
        4 * expected, abs=0.02
    )
