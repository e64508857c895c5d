"""Labelling everything to a bound on wrong labels."""

import itertools
import os
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import alloop
from alloop.loop import answers, classes
from alloop.loop.finishing import forecast
from alloop.loop.finishing.audit import Audit
from alloop.loop.finishing.bound import chance_of_failing, tolerated_mistakes
from alloop.loop.finishing.forecast import Forecast
from alloop.loop.finishing.statement import Delivery
from alloop.loop.loop import run_of
from alloop.store.leases import Seat
from alloop.store.run import Store
from tests.support import finish, points, start

X, Y = points(600)


def loop_on(data=None, model=None, **settings):
    usual = {"strategy": "margin", "initial": 30, "query_size": 30, "budget": 30}
    return alloop.Loop(data or alloop.Data(X, Y), model or LogisticRegression(), **usual | settings)


def unlabelled(rows=slice(None), **options):
    return alloop.Data(X[rows], classes=[0, 1, 2], **options)


def truthful(item):
    return int(Y[item.id])


def audit_of(loop):
    return Audit.read(run_of(loop).store)


def failures(is_wrong, audited, allowed, tolerated):
    """The share of all possible audits after which too many wrong labels stay, by trying each."""
    outcomes = []
    for audit in itertools.combinations(range(len(is_wrong)), audited):
        mistakes = [row for row in audit if is_wrong[row]]
        end = mistakes[tolerated] if len(mistakes) > tolerated else len(is_wrong)
        outcomes.append(sum(is_wrong[row] for row in range(end) if row not in audit) > allowed)
    return np.mean(outcomes)


@pytest.mark.parametrize(
    ("audited", "allowed", "tolerated"), [(3, 2, 0), (4, 3, 1), (5, 1, 0), (2, 6, 2), (1, 8, 0)]
)
def test_the_chance_of_failing_is_that_of_the_worst_of_all_models(audited, allowed, tolerated):
    worst = max(failures(model, audited, allowed, tolerated) for model in itertools.product([0, 1], repeat=8))
    assert chance_of_failing(8, audited, allowed, tolerated) == pytest.approx(worst)


def test_an_audit_tolerates_as_much_as_its_risk_allows():
    # With no mistake, 59 draws rule out 5% at 95%: the rule of 0.95 ** 59 < 0.05 < 0.95 ** 58.
    assert tolerated_mistakes(10**6, 59, 50_000, 0.05) == 0
    assert tolerated_mistakes(10**6, 58, 50_000, 0.05) is None
    most = tolerated_mistakes(8000, 400, 500, 0.04)
    assert chance_of_failing(8000, 400, 500, most) <= 0.04 < chance_of_failing(8000, 400, 500, most + 1)


def test_every_row_is_labelled_once_and_the_statement_tells_how(tmp_path):
    asked = []
    loop = loop_on(unlabelled(), directory=tmp_path)
    done = loop.finish(0.1, 0.9, lambda item: asked.append(item) or truthful(item))
    by_people = done.labels[done.labels.source != "model"]
    assert done.labels.id.tolist() == list(range(600)) and set(by_people.source) == {"person"}
    assert sorted(item.id for item in asked) == by_people.id.tolist() and len(asked) < 350
    assert (by_people.label == Y[by_people.id]).all() and (done.labels.label != Y).mean() <= 0.1
    assert len(loop.labels()) == len(asked) and loop.history().stopped.iloc[-1] == "finished"
    assert all(item.prediction is None for item in asked if item.id in audit_of(loop).ids)
    words = " ".join(done.statement.split())
    assert "With 90% confidence, at most 10% of the 600 rows have a wrong label: no more than 60" in words
    assert f"The model labelled {600 - len(asked)} rows" in words and "taken to be right" in words
    assert (tmp_path / "statement.txt").read_text() == done.statement == repr(done)


def test_the_labels_are_those_of_the_model_before_its_audit():
    loop = loop_on()
    done = loop.finish(0.3).labels
    frozen = loop.predict(X, round=audit_of(loop).terms.round - 1).prediction
    by_model = done.source == "model"
    assert (done.label == frozen)[by_model].all()
    assert (done.label != loop.predict(X).prediction)[by_model].any()


@pytest.mark.parametrize(
    "model", [GaussianNB(), DummyClassifier(strategy="most_frequent")], ids=["fair", "sure and useless"]
)
def test_the_bound_is_broken_about_as_often_as_it_may_be(model):
    """At 70% confidence breaches are common enough to count. A test that is too lax would show far more."""
    data = alloop.Data(X[:300], Y[:300])
    runs = [loop_on(data, model, seed=seed, query_size=300).finish(0.1, 0.7).labels for seed in range(40)]
    assert sum((done.label != Y[:300]).mean() > 0.1 for done in runs) <= 17  # 12 expected at most
    assert np.mean([(done.source == "model").mean() for done in runs]) > 0.08


def test_identical_inputs_with_other_labels_do_not_break_the_bound():
    copies = np.tile(X[:6], (100, 1))
    y = np.random.default_rng(0).integers(2, size=600)
    assert (loop_on(alloop.Data(copies, y)).finish(0.05, 0.999).labels.label != y).mean() <= 0.05


def test_a_forecast_asks_nothing_and_is_of_the_right_size(caplog):
    loop = loop_on(initial=150, budget=150)
    with pytest.raises(alloop.SettingsError, match="no model yet"):
        loop.forecast()
    loop.run()
    loose, strict = loop.forecast(0.15), loop.forecast(0.02)
    assert len(loop.labels()) == 150 and loose.labels < strict.labels <= 450
    loop.finish(0.02)
    assert strict.low * 0.8 <= len(loop.labels()) - 150 <= strict.high
    assert str(strict) in caplog.text and loop.forecast(0.02).high == 0


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((74, 74, 74, 74), "About 74 more labels are needed, 74 of them for the audit. Until"),
        ((74, 74, 74, 0), "74 more labels are needed."),
        ((80, 74, 99, 74), "About 80 more labels are needed (likely 74 to 99), 74 of them for the audit."),
    ],
)
def test_a_forecast_is_exact_only_after_the_audit(figures, text):
    assert str(Forecast(*figures)).startswith(text)


def test_an_audit_that_belies_the_forecast_is_followed_by_one_more_within_the_same_risk(monkeypatch):
    too_sure = np.array([[-30.0, 0.0]] * 60)
    monkeypatch.setattr(forecast, "plausible_lines", lambda evidence: too_sure)
    loop = loop_on(initial=60, budget=60, strategy="random")
    loop.run()
    done = loop.finish(0.1)
    terms = audit_of(loop).terms
    assert (
        terms.is_second
        and terms.risk == pytest.approx(0.005)
        and "earlier audit" in " ".join(done.statement.split())
    )


def test_a_promise_that_is_kept_costs_nothing_more_and_a_stricter_one_goes_on(tmp_path):
    first = loop_on(directory=tmp_path).finish(0.1)
    loop = loop_on(directory=tmp_path)
    loop.run()
    assert loop.finish(0.1).labels.equals(first.labels) and loop.finish(0.2, 0.9).statement == first.statement
    stricter = loop.finish(0.02)
    assert "at most 2%" in stricter.statement
    assert (stricter.labels.source != "model").sum() > (first.labels.source != "model").sum()


def test_no_error_at_all_and_pools_that_need_no_audit():
    assert (loop_on().finish(0.0, 0.999).labels.label == Y).all()
    few_left = loop_on(alloop.Data(X[:32], Y[:32])).finish(0.1)
    assert (few_left.labels.source == "model").sum() == 2 and "no audit" in few_left.statement
    assert "The model labelled 0 rows" in loop_on(alloop.Data(X[:20], Y[:20])).finish().statement


def dying(directory, count):
    asked = itertools.count()
    loop_on(unlabelled(), directory=directory).finish(
        0.1,
        oracle=lambda item: truthful(item) if next(asked) < count else os.kill(os.getpid(), signal.SIGKILL),
    )


def test_kills_at_every_stage_change_nothing(tmp_path):
    unbroken = loop_on(unlabelled()).finish(0.1, oracle=truthful)
    kills = 0
    while finish(start(dying, tmp_path, 47)) == -signal.SIGKILL:
        kills += 1
        assert Store.existing(tmp_path).labelled() == 47 * kills
    resumed = loop_on(unlabelled(), directory=tmp_path).finish(0.1, oracle=pytest.fail)
    assert kills >= 3 and resumed.labels.equals(unbroken.labels) and resumed.statement == unbroken.statement


def pausing(item):
    raise alloop.Pause


def test_after_a_pause_a_team_goes_on_by_ask_and_tell(tmp_path):
    loop = loop_on(unlabelled(), directory=tmp_path, overlap=0.2)
    with pytest.warns(alloop.AlloopWarning, match="overlap"):
        assert loop.finish(0.1, oracle=pausing) is None
    for name in itertools.islice(itertools.cycle("ab"), 200):
        if (items := loop.ask(annotator=name)) is None:
            break
        loop.tell({item.id: truthful(item) for item in items}, annotator=name)
    assert items is None and len(loop.annotations()) > len(loop.labels()) > 30
    assert len(loop.labels()) < 400 and Delivery.read(run_of(loop).store) is not None
    assert loop.run(pytest.fail).stopped.iloc[-1] == "finished"


def paused_in_the_audit(loop, max_error=0.05):
    def oracle(item):
        if audit_of(loop) and len(audit_of(loop).unanswered) < audit_of(loop).terms.size - 5:
            raise alloop.Pause
        return truthful(item)

    assert loop.finish(max_error, oracle=oracle) is None
    return audit_of(loop)


def test_calling_it_off_withdraws_the_audits_items_and_going_on_asks_the_same(tmp_path):
    audit = paused_in_the_audit(loop_on(unlabelled(), directory=tmp_path))
    left = audit.unanswered
    spent = Store.existing(tmp_path).spent()
    loop = loop_on(unlabelled(), directory=tmp_path, budget=spent + 3)
    assert loop.run(truthful).stopped.iloc[-1] == "budget" and not run_of(loop).store.unanswered()
    loop.tell({left[0]: int(Y[left[0]])})  # as from a file that was handed out before
    assert loop.finish(0.05, oracle=truthful) and audit_of(loop).ids == audit.ids


def test_a_program_of_run_and_finish_resumes_to_the_same_result(tmp_path):
    first = loop_on(unlabelled(), directory=tmp_path)
    first.run(truthful)
    paused_in_the_audit(first)
    results = []
    for directory in (tmp_path, None):
        loop = loop_on(unlabelled(), directory=directory)
        loop.run(truthful)
        results.append(loop.finish(oracle=truthful).labels)
    assert results[0].equals(results[1])


def test_a_step_does_not_wait_for_a_tab_that_its_own_user_has_left():
    loop = loop_on(unlabelled())
    loop.finish(oracle=pausing)
    desk = loop._supply.desk
    [left_behind] = desk.take(Seat("a", "closed"), 1)
    loop.tell({item.id: truthful(item) for item in desk.take(Seat("a", "open"), 99)}, annotator="a")
    assert not desk.take(Seat("b"), 1) and desk.take(Seat("a", "open"), 1) == [left_behind]


def test_a_bound_that_is_loosened_asks_no_more_than_it_needs():
    loop = loop_on(unlabelled())
    paused_in_the_audit(loop, 0.01)
    assert "at most 60%" in loop.finish(0.6, oracle=pytest.fail).statement


def test_a_new_class_voids_the_audit_and_what_was_asked_for_it(tmp_path):
    loop = loop_on(unlabelled(), directory=tmp_path)
    paused_in_the_audit(loop)
    classes.add(Store.existing(tmp_path), "3")
    assert audit_of(loop) is None and not run_of(loop).store.unanswered()
    assert loop.finish(oracle=truthful)


def test_one_annotator_can_finish_though_second_opinions_are_open():
    loop = loop_on(unlabelled(), overlap=0.3, budget=None)
    with pytest.warns(alloop.AlloopWarning, match="overlap"):
        loop.finish(0.1, oracle=pausing)
    while items := loop.ask(annotator="a"):
        loop.tell({item.id: truthful(item) for item in items}, annotator="a")
    assert Delivery.read(run_of(loop).store) is not None


class WithoutConfidence(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, :3].argmax(1)


def test_a_model_without_confidences_is_audited_in_a_random_order():
    done = loop_on(model=WithoutConfidence(), strategy="random").finish(0.1, 0.999).labels
    assert (done.label != Y).mean() <= 0.1 and (done.source == "model").any()


def test_a_batch_oracle_gets_no_more_than_a_query_at_once():
    sizes = []
    loop = loop_on(unlabelled())
    done = loop.finish(
        0.1, oracle=lambda items: sizes.append(len(items)) or list(map(truthful, items)), batch=True
    )
    assert max(sizes) == 30 < audit_of(loop).terms.size and "may be a machine" in " ".join(
        done.statement.split()
    )


def test_skipped_rows_have_no_label_and_count_against_the_model():
    loop = loop_on(unlabelled())
    done = loop.finish(0.1, oracle=lambda item: None if item.id % 10 == 0 else truthful(item))
    skipped = done.labels[done.labels.source == "skipped"]
    assert (
        len(skipped)
        and skipped.label.isna().all()
        and f"{len(skipped)} were skipped" in " ".join(done.statement.split())
    )
    audit = audit_of(loop)
    assert all(
        is_mistake for id, is_mistake in zip(audit.ids, audit.verdicts[1], strict=True) if id % 10 == 0
    )


def test_corrections_of_the_audit_can_only_tighten_it():
    loop = loop_on(unlabelled())
    loop.finish(0.1, oracle=truthful)
    audit = audit_of(loop)
    places, is_mistake = audit.verdicts
    predicted = {id: audit.ranking.labels[place] for id, place in zip(audit.ids, places, strict=True)}
    loop.tell(predicted)  # as if each disagreement were a slip
    assert is_mistake.any() and audit_of(loop).accepted == audit.accepted
    loop.tell({id: (label + 1) % 3 for id, label in predicted.items()})
    assert Delivery.read(run_of(loop).store) is None


def test_the_bound_follows_sorted_rows_and_renamed_classes_but_not_new_rows(tmp_path):
    before = loop_on(unlabelled(), directory=tmp_path).finish(0.1, oracle=truthful).labels
    classes.rename(Store.existing(tmp_path), "2", "7")
    with pytest.warns(alloop.AlloopWarning, match="moved"):
        loop = loop_on(unlabelled(np.arange(600)[::-1]), directory=tmp_path)
    after = loop.finish(0.1, oracle=pytest.fail).labels
    assert after.label[::-1].tolist() == before.label.replace(2, 7).tolist()
    more = np.concatenate([X[::-1], points(50, seed=3)[0]])
    grown = loop_on(alloop.Data(more, classes=[0, 1, 2]), directory=tmp_path)
    assert Delivery.read(run_of(grown).store) is None and grown.finish(0.1, oracle=pausing) is None


def test_finishing_ends_the_held_out_sample_rather_than_bias_it():
    loop = loop_on(unlabelled(), holdout=0.2)
    held_out = loop.run(truthful).holdout_labels.iloc[-1]
    loop.finish(0.05, oracle=truthful)
    assert loop.history().holdout_labels.iloc[-1] == held_out == 6
    assert run_of(loop).pool().holdout_share == 0


def test_sets_of_classes_and_known_labels_with_their_own_ids():
    truth = pd.DataFrame(X[:, :2] > 1, columns=["a", "b"])
    sets = [list(truth.columns[row]) for row in truth.to_numpy()]
    ids = [f"r{row}" for row in range(600)]
    data = alloop.Data(X, sets, ids=ids, task="multilabel", known=dict(zip(ids[:100], sets, strict=False)))
    done = loop_on(data).finish(0.1).labels
    assert len(set(map(id, done.label[done.source == "model"]))) == (done.source == "model").sum()
    assert done.id.tolist() == ids and (done.source[:100] == "known").all()
    assert np.mean([label != true for label, true in zip(done.label, sets, strict=True)]) <= 0.1


@pytest.mark.parametrize(
    "bound",
    [
        {"max_error": 5},
        {"max_error": -0.1},
        {"max_error": float("nan")},
        {"confidence": 95},
        {"confidence": 1},
        {"confidence": "0.9"},
    ],
)
def test_a_bad_bound_is_refused_before_any_label(bound):
    loop = loop_on()
    with pytest.raises(alloop.SettingsError, match=next(iter(bound))):
        loop.finish(**bound)
    assert loop.labels().empty


def test_it_needs_classes_and_someone_to_answer():
    with pytest.raises(alloop.SettingsError, match="does not apply to regression"):
        alloop.Loop(alloop.Data(X, X.sum(1))).finish()
    loop = loop_on(unlabelled())
    with pytest.raises(alloop.SettingsError, match="oracle="):
        loop.finish()
    assert run_of(loop).store.finishing() is None


def test_a_label_that_an_undo_brought_back_keeps_its_source():
    loop = loop_on(unlabelled())
    loop.run(truthful)
    id = int(loop.labels().id[0])
    loop.tell({id: int(Y[id] + 1) % 3})
    answers.undo(run_of(loop).store, id)
    assert loop.finish(0.2, oracle=truthful).labels.source[id] == "person"
