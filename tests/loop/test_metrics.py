from functools import partial

import numpy as np
import pytest
import torchmetrics
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import alloop
from tests.support import blobs, outcome, points, small_loop


def fitted(data, given, model=None, **options):
    options = {"initial": 20, "query_size": 10, "budget": 30} | options
    return alloop.Loop(data, model or LogisticRegression(), "random", metrics=given, **options)


def test_functions_names_and_torchmetrics_agree_with_scikit_learn_on_the_estimator_itself():
    names = np.array(["pear", "apple", "fig"])
    X, y = points()
    X_test, y_test = points(60, seed=1)
    data = alloop.Data(X, names[y], test=(X_test, names[y_test]), classes=list(names))
    given = {
        "mcc": metrics.matthews_corrcoef,
        "fig": lambda truth, predicted: np.mean(predicted[truth == "fig"] == "fig"),
        "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
        "auc by name": "roc_auc_ovr",
        "log": "neg_log_loss",
        "function by name": "cohen_kappa_score",
        "scorer": metrics.make_scorer(metrics.cohen_kappa_score),
        "torch auc": torchmetrics.AUROC("multiclass", num_classes=3),
        "torch f1": torchmetrics.F1Score("multiclass", num_classes=3, average="macro"),
    }
    loop = fitted(data, given)
    last = loop.run().iloc[-1]

    rows = loop.labels().id.to_numpy()
    reference = LogisticRegression().fit(X[rows], names[y[rows]])
    truth = names[y_test]
    predicted = reference.predict(X_test)
    auc = metrics.roc_auc_score(truth, reference.predict_proba(X_test), multi_class="ovr")
    expected = {
        "mcc": metrics.matthews_corrcoef(truth, predicted),
        "fig": metrics.recall_score(truth, predicted, labels=["fig"], average="macro"),
        "auc": auc,
        "auc by name": auc,
        "log": -metrics.log_loss(truth, reference.predict_proba(X_test)),
        "scorer": metrics.cohen_kappa_score(truth, predicted),
        "function by name": metrics.cohen_kappa_score(truth, predicted),
        "torch auc": auc,
        "torch f1": metrics.f1_score(truth, predicted, average="macro"),
    }
    assert last[list(expected)].to_dict() == pytest.approx(expected, abs=1e-3)


def test_binary_regression_and_multilabel_metrics():
    X, y = points(classes=2)
    names = np.array(["ham", "spam"])[y]
    given = ["f1", "roc_auc", torchmetrics.AUROC("binary"), metrics.roc_auc_score]
    loop = fitted(alloop.Data(X, names, test=(X, names)), given)
    last = loop.run().iloc[-1]
    assert last["f1"] == pytest.approx(metrics.f1_score(names, loop.predict(X).prediction, pos_label="spam"))
    auc = metrics.roc_auc_score(y, loop.model.predict_proba(X)[:, 1])
    assert last[["roc_auc", "BinaryAUROC", "roc_auc_score"]].tolist() == pytest.approx([auc] * 3, abs=1e-3)

    values = X[:, 0] ** 2 + X[:, 1]
    given = {"r2": "r2", "worst": metrics.max_error, "torch": torchmetrics.R2Score()}
    loop = fitted(alloop.Data(X, values, test=(X, values)), given, Ridge())
    last = loop.run().iloc[-1]
    r2 = metrics.r2_score(values, loop.model.predict(X))
    worst = np.abs(values - loop.model.predict(X)).max()
    assert last[list(given)].tolist() == pytest.approx([r2, worst, r2], abs=1e-4)
    assert {name: entry["sign"] for name, entry in loop.settings()["metrics"].items()} == {
        "r2": 1,
        "worst": -1,
        "torch": 1,
    }

    data = alloop.Data(X, X > 1, test=(X, X > 1), task="multilabel")
    given = {"micro": "f1_micro", "exact": metrics.accuracy_score}
    given["torch"] = torchmetrics.F1Score("multilabel", num_labels=6, average="micro")
    last = small_loop(data, "random", metrics=given).run().iloc[-1]
    assert last[list(given)].tolist() == pytest.approx([last.micro_f1, last.exact_match, last.micro_f1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("f1_makro", "Did you mean 'f1_macro'"),
        ({"accuracy": metrics.f1_score}, "has a column 'accuracy' already"),
        ({"f1": metrics.f1_score}, "'f1' failed on the test set .*average"),
        ({"matrix": metrics.confusion_matrix}, "must return one number"),
        ([lambda truth, predicted: 1], "a name of its own"),
        ({"three": 3}, "must be a function"),
    ],
)
def test_a_broken_metric_is_refused_before_a_label_is_spent(given, message):
    with pytest.raises(alloop.SettingsError, match=message):
        fitted(blobs(), given)


def test_metrics_need_a_test_set():
    with pytest.raises(alloop.SettingsError, match="test="):
        fitted(alloop.Data(*points()), "f1_macro")


def test_a_metric_that_fails_later_stops_no_run():
    failing = []

    def fragile(truth, predicted):
        if failing:
            raise ValueError("no")
        return 1

    loop = fitted(blobs(), fragile)
    failing.append(True)
    with pytest.warns(alloop.AlloopWarning, match="left empty"):
        history = loop.run()
    assert history.labels.tolist() == [20, 30] and history.fragile.isna().all()


def test_a_metric_that_is_added_or_redefined_is_measured_for_every_round(tmp_path):
    def kappa(weights):
        return {"kappa": partial(metrics.cohen_kappa_score, weights=weights)}

    fitted(blobs(), None, directory=tmp_path).run()
    added = fitted(blobs(), kappa(None), directory=tmp_path).run()
    assert outcome(added) == outcome(fitted(blobs(), kappa(None)).run())

    loop = fitted(blobs(), kappa("quadratic"), directory=tmp_path)
    assert loop.history().kappa.isna().all()
    redefined = loop.run()
    assert outcome(redefined) == outcome(fitted(blobs(), kappa("quadratic")).run()) != outcome(added)


def test_reopening_keeps_named_metrics_and_the_past_values_of_functions(tmp_path):
    first = fitted(
        blobs(), {"named": "f1_weighted", "mcc": metrics.matthews_corrcoef}, directory=tmp_path
    ).run()
    history = alloop.Loop(blobs(), budget=40, directory=tmp_path).run()
    assert history.named.notna().all()
    assert history.mcc[:2].tolist() == first.mcc.tolist() and np.isnan(history.mcc[2])
