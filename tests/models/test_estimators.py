"""scikit-learn estimators as models, checked against scikit-learn used by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import alloop
from alloop import Data
from alloop.data.convert import as_inputs
from alloop.errors import MismatchError, ModelError, SettingsError
from alloop.models.estimators import storage
from alloop.models.estimators.term_counts import TermCounts
from tests.support import outcome, points

X, Y = points(150)
X_TEST, Y_TEST = points(60, seed=1)
NAMES = np.array(["spam", "ham", "eggs"])
SIZES = {"initial": 15, "query_size": 5, "budget": 25}


def forest(**options):
    return RandomForestClassifier(7, random_state=0, **options)


def texts(values):
    return [" ".join(f"w{column}_{round(value)}" for column, value in enumerate(row)) for row in values]


def frame(values):
    table = pd.DataFrame(values).add_prefix("x")
    return table.assign(side=np.where(values[:, 0] > 1, "far", "near"))


class Nearest(ClassifierMixin, BaseEstimator):
    """A user's own classifier, with no scores."""

    def fit(self, X, y):
        self.points_, self.labels_, self.classes_ = X, y, np.unique(y)
        return self

    def predict(self, X):
        return self.labels_[metrics.pairwise_distances_argmin(X, self.points_)]


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


CASES = {
    "array": (lambda values: values, LogisticRegression()),
    "forest": (lambda values: values, forest()),
    "decision function": (lambda values: values, make_pipeline(StandardScaler(), SVC())),
    "search": (lambda values: values, GridSearchCV(RidgeClassifier(), {"alpha": [1, 9]}, cv=2)),
    "neighbours": (lambda values: values, KNeighborsClassifier(4)),
    "sparse": (lambda values: sparse.csr_matrix(values.round()), LinearSVC(random_state=0)),
    "texts": (texts, make_pipeline(TfidfVectorizer(), LogisticRegression())),
    "table": (
        frame,
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough"), GaussianNB()
        ),
    ),
    "categories": (
        lambda values: frame(values).astype({"side": "category"}),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2),
    ),
}


def take(inputs, rows):
    if isinstance(inputs, list):
        return [inputs[row] for row in rows]
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


@pytest.mark.parametrize("strategy", ["margin", "coreset"])
@pytest.mark.parametrize("case", CASES)
def test_a_round_is_the_estimator_fitted_by_hand_and_is_saved_whole(case, strategy, tmp_path):
    form, estimator = CASES[case]
    pool, test = form(X), form(X_TEST)
    data = Data(pool, NAMES[Y], test=(test, NAMES[Y_TEST]), classes=list(NAMES))
    loop = alloop.Loop(data, estimator, strategy, **SIZES, directory=tmp_path)
    history = loop.run()
    rows = np.sort(loop.labels().id)
    by_hand = clone(estimator).fit(take(pool, rows), NAMES[Y[rows]])
    assert history.accuracy.iloc[-1] == by_hand.score(test, NAMES[Y_TEST])
    expected = by_hand.predict(test).tolist()
    assert loop.model.predict(test).tolist() == expected
    assert alloop.load_model(tmp_path).predict(test).prediction.tolist() == expected
    assert alloop.prioritize(by_hand, test, "margin").predictions.tolist() == expected
    assert not hasattr(estimator, "classes_")


def test_a_query_is_what_margin_sampling_by_hand_picks():
    loop = alloop.Loop(Data(X, Y, test=(X_TEST, Y_TEST)), LogisticRegression(), "margin", **SIZES)
    history = loop.run()
    first = np.sort(history.ids[0])
    by_hand = LogisticRegression().fit(X[first], Y[first])
    top = np.sort(by_hand.predict_proba(X), 1)
    ranked = [row for row in np.argsort(top[:, -1] - top[:, -2]) if row not in first]
    assert history.ids[1] == ranked[:5]
    assert history.loss[0] == pytest.approx(metrics.log_loss(Y_TEST, by_hand.predict_proba(X_TEST)))


@pytest.mark.parametrize(
    "committee",
    [
        forest(min_samples_leaf=5),
        BaggingClassifier(GaussianNB(), 5, max_features=3, random_state=0),
        VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"),
    ],
)
def test_bald_is_the_disagreement_of_a_committees_members(committee):
    table = pd.DataFrame(X).add_prefix("x")
    committee = clone(committee).fit(table, NAMES[Y])
    columns = getattr(committee, "estimators_features_", [slice(None)] * len(committee.estimators_))
    values = table if isinstance(committee, VotingClassifier) else None
    each = np.stack(
        [
            m.predict_proba(X[:, c] if values is None else values)
            for m, c in zip(committee.estimators_, columns, strict=True)
        ]
    )
    expected = stats.entropy(each.mean(0), axis=1) - stats.entropy(each, axis=2).mean(0)
    assert alloop.prioritize(committee, table, "bald").scores == pytest.approx(expected, abs=1e-6)


def test_a_regressor_is_measured_and_its_trees_give_the_variance():
    estimator = RandomForestRegressor(7, random_state=0)
    loop = alloop.Loop(Data(X, X[:, 0], test=(X_TEST, X_TEST[:, 0])), estimator, "mc-variance", **SIZES)
    history = loop.run()
    assert history.rmse.iloc[-1] == pytest.approx(
        metrics.root_mean_squared_error(X_TEST[:, 0], loop.model.predict(X_TEST))
    )
    expected = np.var([tree.predict(X) for tree in loop.model.estimators_], 0)
    assert alloop.prioritize(loop.model, X, "mc-variance").scores == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), LinearSVC(random_state=0)),
        forest(),
        RidgeClassifier(),
        MultiOutputClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression(), order=[3, 2, 1, 0]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_multi_label_data_with_a_class_that_no_label_has(estimator, tmp_path):
    def matrix(values):
        return np.column_stack([values[:, :3] > 1, np.zeros(len(values))]).astype(int)

    data = Data(X, matrix(X), test=(X_TEST, matrix(X_TEST)), task="multilabel")
    loop = alloop.Loop(data, estimator, "margin", **SIZES, directory=tmp_path)
    history = loop.run()
    predicted = np.asarray(loop.model.predict(X_TEST))[:, :3] > 0
    assert (
        history.micro_f1.iloc[-1] == metrics.f1_score(matrix(X_TEST)[:, :3], predicted, average="micro") > 0.7
    )
    saved = alloop.load_model(tmp_path).predict(X_TEST).prediction.tolist()
    assert saved == [np.flatnonzero(row).tolist() for row in predicted]


def test_accuracy_follows_predict_where_that_is_not_the_likeliest_class():
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.05)
    loop = alloop.Loop(Data(X, Y == 0, test=(X_TEST, Y_TEST == 0)), estimator, "margin", **SIZES)
    accuracy = loop.run().accuracy.iloc[-1]
    assert (
        accuracy == loop.model.score(X_TEST, Y_TEST == 0) != loop.model.estimator_.score(X_TEST, Y_TEST == 0)
    )


@pytest.mark.parametrize("strategy", ["margin", "bald", "coreset", "auto"])
def test_labels_of_one_class_or_of_two_do_not_shift_the_columns(strategy):
    data = Data(X, classes=["a", "b", "c"], known={2: "c", 5: "c"})
    loop = alloop.Loop(data, BaggingClassifier(LogisticRegression(), 3), strategy, initial=2, holdout=0)
    query = loop.ask()
    assert {item.prediction for item in query} == {"c"}
    loop.tell({item.id: "c" if Y[item.id] == 2 else "a" for item in query})
    assert {item.prediction for item in loop.ask()} <= {"a", "c"}


@pytest.mark.parametrize("strategy", ["auto", "coreset", "badge", "margin", "dsa"])
def test_a_sparse_matrix_is_never_made_dense(strategy, monkeypatch, tmp_path):
    wide = sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((len(X), 200_000))], format="csr")
    for kind in (sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix, sparse.csr_array):
        monkeypatch.setattr(kind, "toarray", None)
    loop = alloop.Loop(Data(wide, Y, test=(wide, Y)), LinearSVC(), strategy, **SIZES, directory=tmp_path)
    assert sparse.issparse(loop.ask()[0].input)
    assert loop.run().accuracy.iloc[-1] > 0.6


def test_pictures_reach_an_estimator_as_rows_of_pixels():
    pictures = X.reshape(-1, 1, 2, 3)
    histories = [
        alloop.Loop(Data(x, Y, test=(x, Y)), forest(), "margin", **SIZES).run() for x in (pictures, X)
    ]
    assert outcome(histories[0]) == outcome(histories[1])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LogisticRegression(), {"strategy": "bald"}, "gives no samples.*It can feed: 'auto'.*'margin'"),
        (Nearest(), {"strategy": "margin"}, "neither predict_proba.*It can feed: 'auto', 'random'"),
        (forest(), {"strategy": "dsa(layer=fc)"}, "no layers"),
        (Ridge(), {}, "task='regression'"),
        (StandardScaler(), {}, "no predict"),
        (forest(), {"training": {"epochs": 3}}, "training=.* has no effect"),
        (forest(), {"ensemble": 3}, "ensemble=3 has no effect"),
        (forest(), {"data": Data(texts(X), Y)}, "TfidfVectorizer"),
        (forest(), {"data": Data(frame(X), Y)}, "ColumnTransformer"),
        (GaussianNB(), {"data": Data(sparse.csr_matrix(X), Y)}, "no sparse matrix"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_stored(model, options, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        alloop.Loop(**{"data": Data(X, Y), **options}, model=model, directory=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_estimator_without_scores_claims_no_confidence(tmp_path):
    alloop.Loop(Data(X, Y), Nearest(), "auto", **SIZES, directory=tmp_path).run()
    with pytest.raises(ModelError, match=r"not scikit-learn's: .*Nearest"):
        alloop.load_model(tmp_path)
    assert alloop.load_model(tmp_path, Nearest()).predict(X).confidence.isna().all()


def test_an_open_random_state_follows_the_seed_and_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def run(**options):
        data = Data(X, Y, test=(X_TEST, Y_TEST))
        return outcome(alloop.Loop(data, RandomForestClassifier(5), "bald", **SIZES | options).run())

    run(budget=20, directory=tmp_path)
    assert run(directory=tmp_path) == run() != run(seed=1)


def test_a_run_resumes_without_its_estimator_and_names_a_changed_parameter(tmp_path):
    def pipeline(strength):
        return make_pipeline(StandardScaler(), LogisticRegression(C=strength))

    data = Data(X, Y)
    alloop.Loop(data, pipeline(3), "margin", **SIZES, directory=tmp_path).run()
    resumed = alloop.Loop(data, budget=30, directory=tmp_path)
    assert resumed.run().labels.iloc[-1] == 30 and resumed.model[-1].C == 3
    with pytest.raises(MismatchError, match=r"logisticregression\.C was 3 and is now 4"):
        alloop.Loop(data, pipeline(4), directory=tmp_path)


@pytest.mark.parametrize("step", [Doubler(), FunctionTransformer(lambda values: 2 * values)])
def test_a_pipeline_with_the_users_own_code_resumes_when_it_is_given_again(step, tmp_path):
    def run(**options):
        return alloop.Loop(
            Data(X, Y), make_pipeline(step, LogisticRegression()), "margin", **SIZES | options
        ).run()

    run(budget=20, directory=tmp_path)
    with pytest.raises(SettingsError, match="model defined in Python"):
        alloop.Loop(Data(X, Y), directory=tmp_path)
    assert outcome(run(directory=tmp_path)) == outcome(run())


def test_a_saved_estimator_that_names_other_code_is_not_opened():
    content = skops.io.dumps(make_pipeline(FunctionTransformer(print), LogisticRegression()))
    with pytest.raises(ModelError, match=r"builtins\.print"):
        storage.loads(content, LogisticRegression())


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), sublinear_tf=True, min_df=2, norm="l1"),
        TfidfVectorizer(binary=True, use_idf=False, dtype=np.float32),
        CountVectorizer(ngram_range=(1, 2), max_features=30),
    ],
)
def test_terms_counted_once_give_the_vectorizers_own_vectors(vectorizer):
    inputs, counts = as_inputs(texts(X)), TermCounts()
    counts.keep(inputs)
    fitted = clone(vectorizer).fit([*texts(X[:20]), "a term elsewhere"])
    fast, plain = counts.selector(fitted).transform(inputs, inputs.rows), fitted.transform(texts(X))
    assert fast.dtype == plain.dtype and (fast != plain).nnz == 0


@pytest.mark.parametrize("estimator", [forest(), SVC()])
def test_scores_are_the_same_on_several_threads(estimator, monkeypatch):
    fitted, inputs = clone(estimator).fit(X, Y), points(1600)[0]
    alone = alloop.prioritize(fitted, inputs).scores
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert np.array_equal(alloop.prioritize(fitted, inputs).scores, alone)


def test_lightning_is_not_imported(tmp_path):
    program = """
import sys, alloop
from sklearn.ensemble import RandomForestClassifier
data = alloop.load_data("iris")
loop = alloop.Loop(data, lambda: RandomForestClassifier(5), budget=30, directory="run")
loop.run()
alloop.prioritize(alloop.load_model("run"), data)
alloop.compare(data, RandomForestClassifier(5), ["random", "bald"], seeds=1, budget=30)
sys.exit(", ".join(name for name in sys.modules if "lightning" in name.partition(".")[0]) or None)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_category_that_the_labels_lack_gets_advice():
    table = frame(X).assign(side=["rare"] + ["usual"] * 149)
    data = Data(table, classes=range(3), known={1: 1, 2: 2})
    with pytest.raises(ModelError, match="handle_unknown='ignore'"):
        alloop.Loop(data, CASES["table"][1], "margin", initial=2).ask()


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize("values", [[True, False], [" a", " b"], ["a", None], ["1", "2.5"]], ids=str)
def test_a_file_and_a_frame_of_the_same_table_are_predicted_alike(values, dtype, tmp_path):
    table = pd.DataFrame({"kind": pd.Series(values * 30, dtype=dtype), "size": X[:60, 0].round(3)})
    labels = ["even", "odd"] * 30
    table.assign(label=labels).to_csv(tmp_path / "table.csv", index=False)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
    estimator = make_pipeline(encoder, LogisticRegression())
    from_file = alloop.load_data(tmp_path / "table.csv", inputs=["kind:category", "size"])
    for name, data in {"frame": Data(table, labels), "file": from_file}.items():
        alloop.Loop(data, estimator, "random", initial=30, budget=30, directory=tmp_path / name).run()
        saved = alloop.load_model(tmp_path / name)
        for inputs in (table, tmp_path / "table.csv", table[["size", "kind"]]):
            assert saved.predict(inputs).prediction.tolist() == labels


@pytest.mark.parametrize(
    "final",
    [
        SVC(),
        KNeighborsClassifier(),
        VotingClassifier([("a", LinearSVC()), ("b", forest())]),
        StackingClassifier([("a", LinearSVC())], cv=2),
    ],
    ids=lambda final: type(final).__name__,
)
@pytest.mark.parametrize("y", [Y, np.column_stack([Y == 0, Y > 0])], ids=["one class", "sets"])
def test_estimators_that_hold_sparse_rows_or_other_estimators_are_saved_whole(final, y, tmp_path):
    data = Data(texts(X), y, task="classification" if y.ndim == 1 else "multilabel")
    loop = alloop.Loop(
        data, make_pipeline(TfidfVectorizer(), final), initial=30, budget=35, directory=tmp_path
    )
    loop.run()
    assert np.array_equal(alloop.load_model(tmp_path).module.predict(texts(X)), loop.model.predict(texts(X)))


def test_classes_never_rename_those_of_a_fitted_estimator_silently():
    def predictions(labels, classes):
        fitted = LogisticRegression().fit(X, labels)
        return alloop.prioritize(fitted, X, "margin", classes=classes).predictions.tolist()

    own = np.array(predictions(Y, None))
    with pytest.raises(SettingsError, match="fitted on the classes 1, 2, 3, but classes are 0, 1, 2"):
        predictions(Y + 1, [0, 1, 2])
    with pytest.warns(alloop.AlloopWarning, match="renamed, in order"):
        assert predictions(Y + 1, list(NAMES)) == NAMES[own].tolist()
    with pytest.warns(alloop.AlloopWarning, match="renamed, in order"):
        assert predictions(Y, [1, 2, 3]) == (own + 1).tolist()
    assert predictions(Y + 1, ["3", "2", "1"]) == (own + 1).astype(str).tolist()


def test_a_frozen_estimator_is_refused_since_it_would_not_learn():
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    for model in (frozen, make_pipeline(StandardScaler(), frozen)):
        with pytest.raises(SettingsError, match="ignores fit"):
            alloop.Loop(Data(X, Y), model)


def test_outputs_is_checked_and_said_to_have_no_effect_on_a_fitted_estimator():
    inputs = np.random.default_rng(0).normal(size=(20, 3))
    fitted = LogisticRegression().fit(inputs, np.arange(20) % 2)
    with pytest.raises(alloop.SettingsError, match="Unknown kind of outputs 'nonsense'"):
        alloop.prioritize(fitted, inputs, outputs="nonsense")
    with pytest.warns(alloop.AlloopWarning, match="outputs='probabilities' has no effect"):
        ranking = alloop.prioritize(fitted, inputs, outputs="probabilities")
    assert ranking.order.tolist() == alloop.prioritize(fitted, inputs).order.tolist()
