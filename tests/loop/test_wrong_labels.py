"""Loop.suspects."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import alloop
from alloop.models import nearness
from tests.support import points

X, Y = points(300)
X[:, :3] += 2 * np.eye(3)[Y]
WRONG = np.arange(0, 300, 10)
GIVEN = Y.copy()
GIVEN[WRONG] = (Y[WRONG] + 1) % 3


def suspects(inputs, labels, model, **options):
    return alloop.Loop(alloop.Data(inputs, known=dict(enumerate(labels)), **options), model).suspects()


def test_wrong_labels_come_first_with_their_true_class():
    table = suspects(X, GIVEN.tolist(), LogisticRegression())
    assert list(table) == ["id", "label", "suggestion", "score"] and sorted(table.id) == list(range(300))
    assert table.score.is_monotonic_decreasing and table.score.between(0, 1).all()
    assert (table.label == GIVEN[table.id]).all()
    first = table[:30]
    plain = cross_val_predict(LogisticRegression(), X, GIVEN, method="predict_proba")[np.arange(300), GIVEN]
    assert np.isin(first.id, WRONG).sum() >= max(28, np.isin(np.argsort(plain)[:30], WRONG).sum())
    assert (first.suggestion == Y[first.id]).mean() > 0.9


def test_a_model_that_memorises_is_not_asked_about_what_it_saw_or_its_copies():
    table = suspects(np.tile(X, (2, 1)), np.tile(GIVEN, 2).tolist(), KNeighborsClassifier(1))
    assert np.isin(table.id[:60] % 300, WRONG).mean() > 0.85


def test_the_only_label_of_a_class_is_not_held_against_it():
    labels = [*GIVEN[:-1].tolist(), 3]
    last = suspects(X, labels, LogisticRegression()).iloc[-1]
    assert (last.id, last.suggestion, last.score) == (299, 3, 0)


def test_numbers_and_sets_of_classes_go_by_their_loss():
    values = X.sum(1).astype(float)
    values[7] += 20
    first = suspects(X, values.tolist(), Ridge()).iloc[0]
    assert first.id == 7 and first.suggestion == pytest.approx(values[7] - 20, abs=1)
    sets = [["abc"[label]] for label in GIVEN]
    assert np.isin(suspects(X, sets, LogisticRegression(), task="multilabel").id[:30], WRONG).mean() > 0.85


def test_it_changes_nothing_and_needs_some_labels():
    loop = alloop.Loop(alloop.Data(X, Y), LogisticRegression(), budget=40, noise=0.2)
    with pytest.raises(alloop.SettingsError, match="takes 10"):
        loop.suspects()
    history = loop.run()
    assert loop.suspects().equals(loop.suspects()) and loop.history().equals(history)


def test_leaving_one_out_equals_refitting_without_it():
    rng = np.random.default_rng(0)
    unit = X[:20] / np.linalg.norm(X[:20], axis=1, keepdims=True)
    among = nearness.kernel(unit, unit, 1.0)
    values = rng.normal(size=(20, 2))
    refitted = among[0, 1:] @ np.linalg.solve(among[1:, 1:] + 0.3 * np.eye(19), values[1:])
    assert nearness.regress(among, values, 0.3)[1][0] == pytest.approx(refitted, abs=1e-4)
