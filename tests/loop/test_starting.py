"""Starting from the names of the classes, and from a machine's guesses."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import alloop
from alloop.data.core import dataset_of
from alloop.loop import classes
from alloop.loop.loop import run_of
from alloop.models import encoders, propagation
from alloop.models.priors.balancing import likely_shares
from alloop.models.priors.names import wording
from tests.support import outcome, points
from tests.topics import NAMES, WORDS, messages

pytestmark = pytest.mark.filterwarnings("error::alloop.AlloopWarning")
TEXTS, LABELS = messages()
TEST_TEXTS, TEST_LABELS = messages(200, seed=1)
SHORT = {"min_steps": 30, "epochs": 2}


def topics(names=None, **options):
    """With the classes under other names, if any."""
    rename = dict(zip(NAMES, names or NAMES, strict=True)).get
    return alloop.Data(
        TEXTS, list(map(rename, LABELS)), test=(TEST_TEXTS, list(map(rename, TEST_LABELS))), **options
    )


def started(data, model="linear", **settings):
    usual = {"zero_shot": True, "initial": 8, "query_size": 4, "budget": 12}
    if model == "linear":
        usual["training"] = SHORT
    return alloop.Loop(data, model, **usual | settings)


def test_names_give_a_model_before_any_label_and_the_first_query_follows():
    history = started(topics()).run()
    assert history.labels.tolist() == [0, 8, 12]
    assert history.accuracy[0] > 0.9


@pytest.mark.parametrize(
    ("settings", "labels"),
    [({"budget": 0}, [0]), ({"initial": 0}, [0, 4, 8, 12]), ({"query_size": [1, 3]}, [0, 8, 9, 12])],
)
def test_sizes_with_a_prior(settings, labels):
    assert started(topics(), **settings).run().labels.tolist() == labels


@pytest.mark.parametrize("name", ["initial", "budget"])
def test_no_labels_at_all_needs_a_prior(name):
    with pytest.raises(alloop.SettingsError, match="zero_shot=True, or guesses"):
        started(topics(), zero_shot=False, **{name: 0})


def test_it_predicts_and_suggests_before_anything_is_asked_and_with_any_model():
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    loop = started(alloop.Data(TEXTS, classes=NAMES), pipeline, holdout=0)
    assert (loop.predict(TEST_TEXTS).prediction == TEST_LABELS).mean() > 0.9
    assert loop.labels().empty
    items = loop.ask()
    assert len(items) == 8 and sum(item.prediction == LABELS[item.id] for item in items) >= 7


def test_descriptions_speak_for_names_that_mean_nothing():
    described = dict(zip(range(4), WORDS.values(), strict=True))
    assert started(topics(range(4), classes=described), budget=0).run().accuracy[0] > 0.95
    with pytest.warns(alloop.AlloopWarning, match="no words to go by"):
        started(topics(range(4)))


def test_a_dict_of_class_numbers_is_still_a_class_list():
    data = alloop.Data(TEXTS, classes={"b": 0, "a": 1})
    assert data.classes == ["b", "a"] and not dataset_of(data).descriptions


def test_a_description_that_is_written_later_counts_from_the_next_round(tmp_path):
    data = alloop.Data(TEXTS, classes={f"class {letter}": "" for letter in "abcd"})
    loop = started(data, directory=tmp_path, holdout=0, initial=1)
    [item] = loop.ask()
    for name, words in zip(data.classes, WORDS.values(), strict=True):
        classes.describe(run_of(loop).store, name, words)
    truth = dict(zip(NAMES, data.classes, strict=True))
    loop.tell({item.id: truth[LABELS[item.id]]})
    assert (loop.predict(TEST_TEXTS).prediction == [truth[label] for label in TEST_LABELS]).mean() > 0.95


def test_a_persons_description_goes_before_the_datas(tmp_path):
    store = run_of(started(alloop.Data(TEXTS, classes=WORDS), directory=tmp_path)).store
    classes.describe(store, "refund", "")
    classes.describe(store, "delivery", "post")
    again = run_of(alloop.Loop(alloop.Data(TEXTS, classes=WORDS), directory=tmp_path)).store
    assert again.class_descriptions() == {"delivery": "post"} | {name: WORDS[name] for name in NAMES[2:]}


@pytest.mark.parametrize("semi_supervised", [False, True])
def test_names_that_the_labels_contradict_are_dropped(semi_supervised):
    """The same labels then give the very model that they give without names."""
    shifted = dict(zip(NAMES, NAMES[1:] + NAMES[:1], strict=True))
    data = alloop.Data(TEXTS, classes=NAMES, known={row: shifted[LABELS[row]] for row in range(24)})
    setup = run_of(started(data, semi_supervised=semi_supervised)).setup
    labelled = run_of(started(data)).pool().training_set(setup.task)
    assert setup.prior.extend(setup.task, labelled).pseudo is None
    history = started(topics(list(shifted.values())), budget=24, semi_supervised=semi_supervised).run()
    assert history.accuracy[0] < 0.1 and history.accuracy.iloc[-1] > 0.85


def test_good_names_fade_as_labels_come():
    counts = []
    for known in (20, 60, 80):
        run = run_of(started(alloop.Data(TEXTS, classes=NAMES, known=dict(enumerate(LABELS[:known])))))
        pseudo = run.setup.prior.extend(run.task, run.pool().training_set(run.task)).pseudo
        counts.append(0 if pseudo is None else len(pseudo.rows))
    assert counts[0] > 1.5 * counts[1] > 0 == counts[2]


def test_shares_are_equal_until_labels_show_otherwise():
    assert likely_shares(np.arange(0), 4) == pytest.approx([0.25] * 4)
    assert likely_shares(np.array([0] * 6 + [1] * 5 + [2] * 5 + [3] * 4), 4)[0] < 0.28
    assert likely_shares(np.array([0] * 19 + [1]), 4)[0] > 0.85


def test_names_are_read_as_words():
    assert wording("card_arrival", None) == "card arrival"
    assert wording("BookRestaurant", "a table") == "Book Restaurant: a table"
    assert wording(3, "a table") == "a table"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: alloop.Data(*points()), "these inputs hold none"),
        (lambda: alloop.Data(TEXTS, [[label] for label in LABELS]), "does not apply to multilabel"),
    ],
)
def test_zero_shot_is_refused_where_it_cannot_work(data, message):
    with pytest.raises(alloop.SettingsError, match=message):
        started(data())


def test_without_the_extra_the_default_model_reads_ngrams(monkeypatch, caplog):
    monkeypatch.setattr(encoders, "available", lambda: False)
    assert alloop.Loop(topics(), zero_shot=True).settings()["model"] == "linear"
    assert "[encoders]" in caplog.text


def test_a_resumed_run_equals_an_unbroken_one_and_other_descriptions_are_refused(tmp_path):
    started(topics(classes=WORDS), directory=tmp_path, budget=8).run()
    assert outcome(alloop.Loop(topics(classes=WORDS), directory=tmp_path, budget=12).run()) == outcome(
        started(topics(classes=WORDS)).run()
    )
    with pytest.raises(alloop.MismatchError, match="descriptions"):
        alloop.Loop(topics(classes=WORDS | {"refund": "cash"}), directory=tmp_path)
    with pytest.raises(alloop.MismatchError, match="zero_shot"):
        alloop.Loop(topics(classes=WORDS), directory=tmp_path, zero_shot=False)


def test_a_comparison_starts_from_names_and_can_be_lengthened(tmp_path):
    options = {"zero_shot": True, "initial": 8, "query_size": 4, "seeds": 1, "training": SHORT}
    alloop.compare(topics(), "linear", ["random", "margin"], budget=10, directory=tmp_path, **options)
    curves = alloop.compare(topics(), budget=16, directory=tmp_path).curves
    assert curves.labels.tolist() == [0, 8, 12, 16] * 2


# Guesses

X, Y = points(600, classes=4, size=10)
TEST = points(600, seed=1, classes=4, size=10)
_IS_WRONG = np.random.default_rng(0).random(len(Y)) < 0.25
GUESSES = {
    "at random": np.where(_IS_WRONG, (Y + np.random.default_rng(1).integers(1, 4, len(Y))) % 4, Y),
    "a whole class": np.where(Y == 3, 0, Y),
}


def guessed(guesses, model=None, **settings):
    data = alloop.Data(X, Y, test=TEST, guesses=guesses)
    return alloop.Loop(data, model or LogisticRegression(), **{"initial": 20, "budget": 40} | settings)


@pytest.mark.parametrize("kind", GUESSES)
def test_guesses_and_labels_beat_either_alone(kind):
    both, labels_alone = (
        np.mean([guessed(guesses, seed=seed).run().accuracy.iloc[-1] for seed in range(3)])
        for guesses in (GUESSES[kind], None)
    )
    copy_of_the_guesses = 0.75 * LogisticRegression().fit(X, Y).score(*TEST)
    assert both > labels_alone + 0.02 and both > copy_of_the_guesses + 0.1


def test_labels_correct_a_mistake_that_the_machine_makes_throughout():
    loop = guessed(GUESSES["a whole class"], budget=100)
    assert not (loop.predict(TEST[0]).prediction == 3).any()
    loop.run()
    assert (loop.predict(TEST[0]).prediction[TEST[1] == 3] == 3).mean() > 0.6


def test_it_asks_where_guesses_are_wrong_but_random_stays_random():
    def share_wrong(strategy):
        loops = [guessed(GUESSES["at random"], strategy=strategy, budget=80, seed=seed) for seed in range(3)]
        return np.mean([_IS_WRONG[ids].mean() for loop in loops for ids in loop.run().ids[1:]])

    # A quarter are wrong. Of 240 random rows, a third would be once in 500 times.
    assert share_wrong("auto") > 1 / 3 > share_wrong("random")


@pytest.mark.parametrize("model", ["kernel", "mlp"])
def test_useless_guesses_come_to_do_no_harm(model):
    noise = np.random.default_rng(0).integers(4, size=len(Y))
    with_them, without = (
        guessed(guesses, model, initial=60, budget=60).run().accuracy.iloc[-1] for guesses in (noise, None)
    )
    assert with_them > without - 0.03


def test_a_rows_own_guess_improves_its_label_and_is_never_a_label_itself():
    loop = guessed(GUESSES["at random"])
    loop.run()
    assert len(loop.labels()) == len(loop.annotations()) == 40
    done = loop.finish(max_error=0.99).labels
    by_model = (done.source == "model").to_numpy()
    assert by_model.sum() == 560
    from_inputs_alone = (loop.predict(X).prediction == Y)[by_model].mean()
    assert (done.label == Y)[by_model].mean() > from_inputs_alone + 0.04


def test_an_earlier_round_with_guesses_is_fitted_again_without_complaint():
    loop = guessed(GUESSES["at random"], budget=60)
    history = loop.run()
    assert (loop.predict(TEST[0], round=1).prediction == TEST[1]).mean() == pytest.approx(history.accuracy[1])


def test_rows_beyond_the_graphs_sample_are_judged_too(monkeypatch):
    monkeypatch.setattr(propagation, "MOST_NODES", 300)
    done = guessed(GUESSES["at random"]).finish(max_error=0.99).labels
    assert (done.label == Y).mean() > 0.78


def test_names_and_guesses_work_together():
    sparse_guesses = {row: LABELS[row] for row in range(0, 400, 40) if LABELS[row] != "refund"}
    assert started(topics(guesses=sparse_guesses), budget=0).run().accuracy[0] > 0.85


def test_guesses_as_a_machine_writes_them():
    with pytest.warns(alloop.AlloopWarning, match="Left out 2 of the guesses.*I cannot tell"):
        data = alloop.Data(
            TEXTS[:6], classes=NAMES, guesses=[" Refund ", None, np.nan, "", "I cannot tell", "n/a"]
        )
    assert dataset_of(data).guesses == ["refund", *[None] * 5]
    spelt = ["Play Music", '"play_music".', "**C++**", "c"]
    assert dataset_of(alloop.Data(TEXTS[:4], classes=["PlayMusic", "C", "C++"], guesses=spelt)).guesses == [
        "PlayMusic",
        "PlayMusic",
        "C++",
        "C",
    ]
    assert alloop.Data(TEXTS[:4], guesses=["a b", "A_b.", "a b", "C"], known={0: "c"}).classes == ["a b", "c"]
    numbers = alloop.Data(X[:3], classes=[0, 1], guesses=pd.Series([1.0, None, 0.0]))
    assert dataset_of(numbers).guesses == [1, None, 0]
    assert alloop.Data(TEXTS, guesses=LABELS).classes == sorted(NAMES)
    assert dataset_of(alloop.Data(X[:2], classes=[0, 1], ids=["a", "b"], guesses={"b": 0})).guesses == [
        None,
        0,
    ]


@pytest.mark.parametrize(
    ("guesses", "message"),
    [
        (LABELS[:5], "400 inputs but 5 guesses"),
        ([None] * 400, "Every guess is blank"),
        (["cat"] * 400, "No guess is one of the classes"),
        ([["refund"]] * 400, "A guess is one class"),
        (np.zeros((400, 4)), "one class for each row"),
        ({400: "refund"}, "ids that the data lacks"),
    ],
)
def test_bad_guesses_are_refused(guesses, message):
    with pytest.raises(alloop.DataError, match=message):
        alloop.Data(TEXTS, classes=NAMES, guesses=guesses)


def test_an_experiment_keeps_its_guesses(tmp_path):
    guessed(GUESSES["at random"], directory=tmp_path).run()
    for other in (GUESSES["a whole class"], None):
        with pytest.raises(alloop.MismatchError, match="guesses"):
            guessed(other, directory=tmp_path)


def test_guesses_follow_merged_and_removed_classes(tmp_path):
    loop = started(alloop.Data(TEXTS, guesses=LABELS), zero_shot=False, directory=tmp_path)
    classes.merge(run_of(loop).store, "refund", "warranty")
    classes.remove(run_of(loop).store, "delivery")
    predicted = loop.predict(TEXTS).prediction
    assert set(predicted[np.array(LABELS) == "refund"]) == {"warranty"}
