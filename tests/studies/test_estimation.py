import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import alloop
from alloop import AlloopWarning, estimate_accuracy

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 3, (300, 3)).astype("float32")
TRUTH = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(1)
ACCURACY = (LOGITS.argmax(1) == TRUTH).mean()
MODEL = torch.nn.Identity()
NAMES = ["cat", "dog", "eel"]


class Oracle:
    def __init__(self, labels=TRUTH, stop_after=None, stop=alloop.Pause):
        self.labels, self.stop_after, self.stop = labels, stop_after, stop
        self.asked = []

    def __call__(self, item):
        if len(self.asked) == self.stop_after:
            raise self.stop
        self.asked.append(item.id)
        return self.labels[item.id]


def figures(estimate):
    return estimate.accuracy, estimate.low, estimate.high


@pytest.mark.parametrize("budget", [1, 3, 9, 50, 299])
def test_it_spends_the_budget_on_distinct_inputs(budget):
    oracle = Oracle()
    estimate = estimate_accuracy(MODEL, LOGITS, oracle, budget)
    assert len(oracle.asked) == len(set(oracle.asked)) == budget
    assert 0 <= estimate.low <= estimate.accuracy <= estimate.high <= 1
    assert estimate.low <= ACCURACY <= estimate.high
    assert estimate.labels.values.tolist() == [[id, TRUTH[id]] for id in oracle.asked]
    assert estimate.note == ""


def test_a_budget_for_every_input_gives_the_exact_figure():
    oracle = Oracle()
    assert figures(estimate_accuracy(MODEL, LOGITS, oracle, 1000)) == (ACCURACY,) * 3
    assert sorted(oracle.asked) == list(range(300))


def test_an_item_has_its_input_and_prediction_and_the_seed_chooses_them():
    items = []
    for seed in (0, 1):
        estimate_accuracy(MODEL, LOGITS, lambda item: items.append(item) or 0, 5, seed)
    assert all(np.array_equal(item.input, LOGITS[item.id]) for item in items)
    assert all(item.prediction == LOGITS[item.id].argmax() for item in items)
    assert [item.id for item in items[:5]] != [item.id for item in items[5:]]


def test_stopping_early_equals_a_smaller_budget_and_is_said():
    paused = estimate_accuracy(MODEL, LOGITS, Oracle(stop_after=25), 100)
    assert figures(paused) == figures(estimate_accuracy(MODEL, LOGITS, Oracle(), 25))
    assert "Only 25 of 100" in paused.note
    nothing = estimate_accuracy(MODEL, LOGITS, Oracle(stop_after=0))
    assert math.isnan(nothing.accuracy) and (nothing.low, nothing.high) == (0, 1)


def test_skipping_every_mistake_is_said_and_the_interval_still_holds():
    oracle = Oracle(
        [label if label == row.argmax() else None for row, label in zip(LOGITS, TRUTH, strict=True)]
    )
    with pytest.warns(AlloopWarning, match="were skipped"):
        estimate = estimate_accuracy(MODEL, LOGITS, oracle, 100)
    assert len(oracle.asked) == 100
    assert estimate.low < ACCURACY < estimate.accuracy == 1
    assert "biased" in repr(estimate)


def test_an_interrupted_call_resumes_and_a_larger_budget_asks_only_the_rest(tmp_path):
    whole = Oracle()
    expected = estimate_accuracy(MODEL, LOGITS, whole, 60)
    first, second, third = Oracle(stop_after=13, stop=KeyboardInterrupt), Oracle(), Oracle()
    with pytest.raises(KeyboardInterrupt, match="Every answer is kept"):
        estimate_accuracy(MODEL, LOGITS, first, 40, directory=tmp_path)
    estimate_accuracy(MODEL, LOGITS, second, 40, directory=tmp_path, batch_size=7)
    assert estimate_accuracy(MODEL, LOGITS, third, 60, directory=tmp_path) == expected
    assert first.asked + second.asked + third.asked == whole.asked
    assert estimate_accuracy(MODEL, LOGITS, Oracle(stop_after=0), 10, directory=tmp_path) == expected


def test_without_a_directory_an_error_hands_the_answers_over():
    oracle = Oracle(stop_after=2, stop=ValueError)
    with pytest.raises(alloop.OracleError) as raised:
        estimate_accuracy(MODEL, LOGITS, oracle)
    assert str({id: int(TRUTH[id]) for id in oracle.asked}) in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": torch.nn.Tanh()}, "the model gives other outputs"),
        ({"inputs": LOGITS[:-1]}, "had 300 inputs"),
        ({"inputs": LOGITS[::-1].copy()}, "inputs differ"),
        ({"seed": 1}, "its seed was 0"),
        ({"classes": NAMES}, "the classes were"),
    ],
)
def test_a_directory_refuses_another_estimate(tmp_path, change, message):
    arguments = {"model": MODEL, "inputs": LOGITS, "oracle": Oracle(), "budget": 3, "directory": tmp_path}
    estimate_accuracy(**arguments)
    before = (tmp_path / "run.sqlite").read_bytes()
    with pytest.raises(alloop.MismatchError, match=message):
        estimate_accuracy(**arguments | change)
    assert (tmp_path / "run.sqlite").read_bytes() == before


def test_an_estimate_and_a_labelling_run_refuse_each_other(tmp_path):
    data = alloop.Data(LOGITS, TRUTH)
    estimate_accuracy(MODEL, data, budget=3, directory=tmp_path / "estimate")
    alloop.Loop(data, directory=tmp_path / "loop")
    with pytest.raises(alloop.MismatchError, match="holds an estimate"):
        alloop.Loop(data, directory=tmp_path / "estimate")
    with pytest.raises(alloop.MismatchError, match="holds a labelling run"):
        estimate_accuracy(MODEL, data, directory=tmp_path / "loop")


def test_a_class_that_the_model_lacks_is_a_mistake_and_another_case_is_not():
    labels = ["fox" if row % 10 == 0 else NAMES[label].upper() for row, label in enumerate(TRUTH)]
    with pytest.warns(AlloopWarning, match="30 answers name a class that the model lacks.*'fox'"):
        estimate = estimate_accuracy(MODEL, LOGITS, Oracle(labels), 300, classes=NAMES)
    assert estimate.accuracy == np.mean((LOGITS.argmax(1) == TRUTH) & (np.arange(300) % 10 > 0))


@pytest.mark.parametrize("budget", [5, 50])
def test_names_against_numbers_stop_it_early_and_the_answers_serve_once_classes_are_named(tmp_path, budget):
    oracle = Oracle([NAMES[label] for label in TRUTH])
    for _ in range(2):
        with pytest.raises(alloop.DataError, match="names a class of the model's"):
            estimate_accuracy(MODEL, LOGITS, oracle, budget, directory=tmp_path)
        assert len(oracle.asked) == min(budget, 20)
    estimate = estimate_accuracy(MODEL, LOGITS, oracle, budget, directory=tmp_path, classes=NAMES)
    assert len(oracle.asked) == budget
    assert estimate == estimate_accuracy(MODEL, LOGITS, Oracle(), budget)


@pytest.mark.parametrize("answer", [math.nan, "", [0, 1], {"label": 1}])
def test_an_answer_that_is_no_label_is_refused(answer):
    with pytest.raises(alloop.OracleError, match="Unknown label"):
        estimate_accuracy(MODEL, LOGITS, lambda item: answer)


@pytest.mark.parametrize("wrong", [{"budget": 0}, {"budget": 0.5}, {"oracle": None}, {"oracle": TRUTH}])
def test_bad_arguments_make_no_directory(tmp_path, wrong):
    with pytest.raises(alloop.SettingsError, match=next(iter(wrong))):
        estimate_accuracy(MODEL, LOGITS, **{"oracle": Oracle()} | wrong, directory=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_known_labels_are_not_asked_and_ids_are_the_datas():
    ids = [f"row {row}" for row in range(300)]
    labels = dict(zip(ids, TRUTH.tolist(), strict=True))
    known = dict(list(labels.items())[::2])
    oracle = Oracle(labels)
    estimate = estimate_accuracy(
        MODEL, alloop.Data(LOGITS, ids=ids, classes=[0, 1, 2], known=known), oracle, 50
    )
    assert 0 < len(oracle.asked) < 50 and not known.keys() & set(oracle.asked)
    assert estimate == estimate_accuracy(MODEL, LOGITS, Oracle(), 50)


def test_copies_of_a_text_are_asked_once_and_all_count():
    model = make_pipeline(CountVectorizer(), LinearSVC()).fit(["good", "bad"], ["yes", "no"])
    texts = ["not good"] * 60 + [f"good {number}" for number in range(10, 50)]
    oracle = Oracle(["no"] * 60 + ["yes"] * 40)
    estimate = estimate_accuracy(model, texts, oracle, 41)
    assert len({texts[id] for id in oracle.asked}) == len(oracle.asked) == 41
    assert figures(estimate) == (0.4, 0.4, 0.4)
    assert "59 copies" in estimate.note


def test_equal_rows_of_numbers_may_have_different_labels():
    estimate = estimate_accuracy(MODEL, np.zeros((40, 2), "float32"), lambda item: item.id % 4 == 0, 40)
    assert estimate.accuracy == 0.75


def test_a_set_of_classes_is_right_only_as_a_whole():
    truth = LOGITS + RNG.normal(size=LOGITS.shape) > 0
    labels = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in truth]
    is_right = ((LOGITS > 0) == truth).all(1)
    row = is_right.argmax()
    labels[row] = [*labels[row], "fox"]
    with pytest.warns(AlloopWarning, match="'fox'"):
        estimate = estimate_accuracy(MODEL, LOGITS, Oracle(labels), 300, task="multilabel", classes=NAMES)
    assert estimate.accuracy == (is_right.sum() - 1) / 300


@pytest.mark.parametrize(("columns", "tolerance"), [(0, 1.0), ([0, 1], [1.0, 2.0])])
def test_regression_is_right_within_a_tolerance_that_may_change(tmp_path, columns, tolerance):
    values = (LOGITS + RNG.normal(size=LOGITS.shape))[:100, columns]
    model = LinearRegression().fit(LOGITS[:100], values)
    errors = np.abs(model.predict(LOGITS[:100]) - values).reshape(100, -1)
    oracle = Oracle(values)
    with pytest.raises(alloop.SettingsError, match="tolerance"):
        estimate_accuracy(model, LOGITS[:100], oracle)
    for limits in (np.multiply(tolerance, 2).tolist(), tolerance):
        estimate = estimate_accuracy(model, LOGITS[:100], oracle, tolerance=limits, directory=tmp_path)
        assert estimate.accuracy == (errors <= limits).all(1).mean()
    assert len(oracle.asked) == 100


def test_a_reference_narrows_the_interval_of_a_model_that_is_sure_of_its_mistakes():
    points = np.random.default_rng(0).normal(size=(2500, 2))
    labels = ((points[:, 0] > 0) ^ (points[:, 1] > 0.8)).astype(int)
    model = LogisticRegression().fit(points[:500], points[:500, 0] > 0)
    arguments = (model, points[500:], Oracle(labels[500:].astype(bool)))
    alone = estimate_accuracy(*arguments)
    checked = estimate_accuracy(*arguments, reference=(points[:500], labels[:500].astype(bool)))
    assert checked.high - checked.low < 0.7 * (alone.high - alone.low)
    assert checked.low < model.score(points[500:], labels[500:]) < checked.high


def test_a_reference_that_cannot_serve_is_said_to_have_no_effect(tmp_path):
    estimate_accuracy(MODEL, LOGITS, Oracle(), 2, directory=tmp_path)
    with pytest.warns(AlloopWarning, match="already drawn without it"):
        estimate_accuracy(MODEL, LOGITS, Oracle(), 2, directory=tmp_path, reference=(LOGITS, TRUTH))
    with pytest.warns(AlloopWarning, match="no effect for multilabel"):
        estimate_accuracy(MODEL, LOGITS, Oracle(), 2, task="multilabel", reference=(LOGITS, LOGITS > 0))


def test_a_strategy_of_any_scale_may_say_where_faults_are():
    def knows(signals):
        return 100.0 * torch.from_numpy(LOGITS.argmax(1) != TRUTH)[signals.rows]

    usual = estimate_accuracy(MODEL, LOGITS, Oracle(), 100)
    guided = estimate_accuracy(MODEL, LOGITS, Oracle(), 100, strategy=alloop.acquisition(knows))
    assert guided.low <= ACCURACY <= guided.high < guided.low + 0.8 * (usual.high - usual.low)


def test_known_labels_count_only_as_far_as_the_answers_have_come():
    """Those of easy inputs would otherwise raise the figure, and leave blanks that widen the interval."""
    easy = {row: int(TRUTH[row]) for row in range(0, 300, 3) if LOGITS[row].argmax() == TRUTH[row]}
    data = alloop.Data(LOGITS, known=easy, classes=[0, 1, 2])
    estimate = estimate_accuracy(MODEL, data, Oracle(stop_after=40), 200)
    assert figures(estimate) == figures(estimate_accuracy(MODEL, LOGITS, Oracle(), len(estimate.labels)))
    assert len(estimate.labels) > 40 and "count once the earlier open items" in estimate.note


def test_a_datas_outputs_are_matched_to_the_models_by_name():
    labels = pd.DataFrame(LOGITS, columns=NAMES)
    options = {"task": "regression", "tolerance": 0.01}
    data = alloop.Data(LOGITS, labels[NAMES[::-1]], task="regression")
    assert estimate_accuracy(MODEL, data, budget=300, classes=NAMES, **options).accuracy == 1
    with pytest.raises(alloop.AlloopError, match="Give them, in order, as classes"):
        estimate_accuracy(MODEL, LOGITS, lambda item: labels.iloc[item.id], **options)


def test_a_test_set_that_is_not_judged_is_said():
    data = alloop.Data(LOGITS[:200], TRUTH[:200], test=(LOGITS[200:], TRUTH[200:]))
    with pytest.warns(AlloopWarning, match="pool, not of its test set"):
        estimate_accuracy(MODEL, data, budget=10)
