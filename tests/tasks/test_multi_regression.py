"""Regression with several outputs, beyond what the contract suites ask of every task."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVR
from torch import nn
from torch.utils.data import TensorDataset, default_collate

import alloop
from alloop.data.core import dataset_of
from alloop.errors import DataError, MismatchError, ModelError, SettingsError
from alloop.store.rescue import _Remains
from alloop.tasks.registry import make_task
from tests.support import BRIEF, net
from tests.tasks.samples import vectors

NAMES = ["angle", "price"]
TASK = make_task("regression").with_outputs(NAMES)
X = vectors(160, 0)
Y = np.stack([X[:, 0] + X[:, 2], 5000 + 1000 * (X[:, 1] - X[:, 3])], 1)
FRAME = pd.DataFrame(Y, columns=NAMES)


def data(labels=FRAME):
    return alloop.Data(X[:100], labels[:100], test=(X[100:], labels[100:]), task="regression")


def tensors(*values):
    return [torch.tensor(value, dtype=torch.float32) for value in values]


def table(rows=60):
    return pd.DataFrame(X[:rows, :4].astype(float), columns=list("abcd")).join(FRAME.astype(float)).round(3)


# Measures


def test_metrics_are_scikit_learns():
    truth, predicted = tensors(Y, Y + vectors(160, 1)[:, :2] * [0.5, 100])
    found = TASK.metrics(predicted, truth)
    pair = (truth.double().numpy(), predicted.double().numpy())
    each = {"multioutput": "raw_values"}
    expected = {
        "relative_rmse": np.sqrt(1 - metrics.r2_score(*pair, **each)).mean(),
        "rmse": metrics.root_mean_squared_error(*pair),
        "mae": metrics.mean_absolute_error(*pair),
        "loss": metrics.mean_squared_error(*pair),
    }
    expected |= zip(["rmse_angle", "rmse_price"], metrics.root_mean_squared_error(*pair, **each), strict=True)
    expected |= zip(["mae_angle", "mae_price"], metrics.mean_absolute_error(*pair, **each), strict=True)
    assert found == pytest.approx(expected)


def test_an_output_that_never_varies_is_left_out_of_the_headline():
    predicted, truth = tensors([[1, 0.2], [1, 0.2]], [[0, 0.1], [4, 0.1]])
    assert TASK.metrics(predicted, truth)["relative_rmse"] == pytest.approx(5**0.5 / 2)


@pytest.mark.parametrize(
    ("tolerance", "expected"),
    [
        (0.5, [False, True, True, True]),
        ([0.5, 100], [False, True, False, True]),
        (np.array([2, 100]), [False, False, False, True]),
        ({"price": 100, "angle": 0.5}, [False, True, False, True]),
        (pd.Series({"price": 200, "angle": 0.5}), [False, True, False, False]),
    ],
)
def test_any_output_beyond_its_own_tolerance_is_a_fault(tolerance, expected):
    predicted, truth = tensors([[0.5, 0], [-1, 0], [0, 50], [0, -200]], np.zeros((4, 2)))
    assert TASK.faults(predicted, truth, tolerance).tolist() == expected


def test_faults_are_grouped_by_output_and_direction():
    found = TASK.confusions(*tensors([[1, -9], [0, 9], [0, 1]], np.zeros((3, 2))), [0.5, 5])
    assert found == [[("angle", "too high"), ("price", "too low")], [("price", "too high")], []]


@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        (None, "needs a tolerance"),
        ([1, 2, 3], "one number or 2 numbers"),
        ([1, -2], "tolerance of 'price'"),
        ({"angle": 1}, "lacks the outputs 'price'"),
        ({"angle": 1, "prize": 2}, "'prize'"),
    ],
)
def test_a_tolerance_that_misses_an_output_is_refused(tolerance, message):
    with pytest.raises(SettingsError, match=message):
        alloop.study_prioritization(data(), "mlp", ["random"], tolerance=tolerance)


# Units


@pytest.mark.parametrize("model", ["mlp", "linear", "kernel", SVR(kernel="linear", C=1e4)])
def test_each_output_is_learnt_whatever_its_units(model):
    history = alloop.Loop(data(), model, "random", initial=100, budget=100).run()
    assert history.rmse_angle[0] < 0.25 * Y[:, 0].std()
    assert history.rmse_price[0] < 0.25 * Y[:, 1].std()


@pytest.mark.parametrize("strategy", ["mc-variance", "bayesian-head", "auto"])
def test_other_units_change_neither_the_picks_nor_the_headline(strategy):
    options = {"initial": 20, "query_size": 10, "budget": 30, "training": BRIEF}
    one, other = (
        alloop.Loop(data(Y * units), "mlp", strategy, **options).run() for units in (1, [1024, 2**-10])
    )
    assert one.ids.tolist() == other.ids.tolist()
    assert one.relative_rmse.tolist() == pytest.approx(other.relative_rmse.tolist(), rel=1e-4)


def test_variance_is_relative_to_the_reference_and_without_one_says_that_units_rule():
    forests = MultiOutputRegressor(RandomForestRegressor(5, random_state=0)).fit(X[:100], Y[:100])
    by_output = np.stack([np.var([tree.predict(X) for tree in one], 0) for one in forests.estimators_], 1)
    ranking = alloop.prioritize(forests, X, "mc-variance", reference=(X[:100], Y[:100]))
    assert ranking.scores == pytest.approx((by_output / Y[:100].var(0)).sum(1), rel=1e-3)
    with pytest.warns(alloop.AlloopWarning, match="'1' makes nearly all of the variance"):
        ranking = alloop.prioritize(forests, X, "mc-variance")
    assert ranking.scores == pytest.approx(by_output.sum(1), rel=1e-3)


def test_a_forest_that_would_neglect_an_output_is_pointed_out():
    with pytest.warns(alloop.AlloopWarning, match=r"MultiOutputRegressor\(RandomForestRegressor"):
        alloop.Loop(data(), RandomForestRegressor(3), "random", initial=20, budget=20).run()


# Labels in memory


@pytest.mark.parametrize(
    "arguments",
    [
        (X, Y),
        (X, torch.from_numpy(Y)),
        (X, list(map(tuple, Y))),
        (X, pd.Series(list(Y))),
        (X, pd.DataFrame(Y)),
        (TensorDataset(*tensors(X, Y)),),
    ],
)
def test_unnamed_outputs_are_numbered(arguments):
    dataset = dataset_of(alloop.Data(*arguments, task="regression"))
    assert dataset.task.output_names == ("0", "1")
    assert np.array_equal(dataset.task.encode(dataset.hidden), Y)


def test_named_outputs_are_matched_by_name():
    known = {0: {"price": 2, "angle": 1}, 1: [3, 4]}
    dataset = dataset_of(alloop.Data(X, FRAME, test=(X, FRAME[NAMES[::-1]]), known=known, task="regression"))
    assert dataset.test.labels == dataset.hidden == Y.tolist()
    assert dataset.known == {0: [1, 2], 1: [3, 4]}
    assert dataset_of(alloop.Data(X, known=FRAME[5:6], task="regression")).known == {5: Y[5].tolist()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y}, "pass task='regression'"),
        ({"y": Y, "test": (X, X[:, :3]), "task": "regression"}, "must be 2 numbers"),
        ({"y": Y, "test": (X, Y[:, 0]), "task": "regression"}, "must be 2 numbers"),
        ({"y": Y[:, 0], "test": (X, Y), "task": "regression"}, "one number a row"),
        ({"y": FRAME, "test": (X, FRAME.add_prefix("x")), "task": "regression"}, "Name them alike"),
        ({"y": FRAME.mask(FRAME < -2), "task": "regression"}, "Every output needs a finite number"),
        ({"y": Y[:, :, None], "task": "regression"}, "shape"),
    ],
)
def test_labels_that_disagree_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        alloop.Data(X, **options)


def test_an_output_among_the_inputs_is_pointed_out():
    with pytest.warns(alloop.AlloopWarning, match="also the input column 'price'"):
        alloop.Data(table().drop(columns="angle"), table()[NAMES], task="regression")


def test_a_lightning_module_gets_its_own_batches():
    from lightning import LightningModule

    class Own(LightningModule):
        def __init__(self, outputs):
            super().__init__()
            self.layer = nn.Linear(6, outputs)

        def forward(self, x):
            return self.layer(x)

        def training_step(self, batch, _):
            x, y = batch
            assert y.shape == (len(x), 2)
            return nn.functional.mse_loss(self(x), y)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.3)

    pool, test = (TensorDataset(*tensors(X[part], Y[part])) for part in (slice(100), slice(100, None)))
    for own in ({}, {"collate": lambda rows: default_collate(rows)}):
        given = alloop.Data(pool, test=test, task="regression", classes=NAMES, **own)
        history = alloop.Loop(given, Own, "random", initial=60, budget=60, training={"min_steps": 20}).run()
        assert history.rmse_price[0] < 100


def test_own_metrics_and_losses_get_matrices():
    own = {"metrics": {"r2": metrics.r2_score}, "loss": nn.L1Loss(), "training": BRIEF}
    loop = alloop.Loop(data(), "mlp", "random", initial=30, budget=30, **own)
    value = loop.run().r2[0]
    assert value == pytest.approx(
        metrics.r2_score(Y[100:], loop.predict(X[100:]).prediction.tolist()), abs=1e-5
    )


def test_a_run_keeps_its_outputs(tmp_path):
    def open_loop(names):
        return alloop.Loop(
            alloop.Data(X, task="regression", classes=names), Ridge(), directory=tmp_path, budget=40
        )

    history = open_loop(NAMES).run(lambda item: FRAME.loc[item.id, NAMES[::-1]])
    labels = open_loop(NAMES).labels()
    assert labels.label.tolist() == Y[labels.id].tolist()
    assert history.rmse_price.iloc[-1] > 100 * history.rmse_angle.iloc[-1]
    for others in (NAMES[::-1], None):
        with pytest.raises(MismatchError, match="the outputs were 'angle', 'price'"):
            open_loop(others)


def test_labels_are_rescued_though_the_settings_are_lost():
    remains = _Remains([(1, (None, 0, "7", "[1.5, -2.0]", "person", "now"))])
    assert [[1.5, -2]] in [remains.labels(about).table.label.tolist() for about in remains.tasks()]


# Trained models


def test_a_module_is_ranked_by_all_its_outputs():
    module = net(6, 2)
    ranking = alloop.prioritize(module, X, reference=(X, FRAME), task="regression")
    assert ranking.predictions == pytest.approx(module.eval()(torch.from_numpy(X)).detach().numpy(), abs=1e-5)
    assert alloop.prioritize([module, net(6, 2)], X, task="regression").predictions.shape == Y.shape
    with pytest.raises(ModelError, match="gives 2 outputs"):
        alloop.prioritize(module, X, task="regression", classes=["a", "b", "c"])


def test_reports_give_each_outputs_own_error(tmp_path):
    def open_study(**options):
        strategies = ["random", "mc-variance", "mdsa"]
        return alloop.study_prioritization(data(), "mlp", strategies, directory=tmp_path / "p", **options)

    row = open_study(seeds=1, training=BRIEF, tolerance={"price": 400, "angle": 0.5}).curves.iloc[0]
    errors = np.abs(
        alloop.load_model(tmp_path / "p/seed-0/model.safetensors").predict(X[100:]).prediction.tolist()
        - Y[100:]
    )
    beyond = errors > [0.5, 400]
    assert [row.faults, row.faults_of_angle, row.faults_of_price] == [beyond.any(1).sum(), *beyond.sum(0)]
    assert f"{row.rmse_price:,.4g}" in (tmp_path / "p/report.html").read_text()
    assert open_study().curves.faults[0] == open_study(tolerance=(0.5, 400)).curves.faults[0] == row.faults

    sizes = {"seeds": 2, "initial": 10, "query_size": 10, "budget": 20}
    result = alloop.compare(data(), Ridge(), ["random", "auto"], rank_by="rmse_angle", **sizes)
    finals = result.curves.query("labels == 20").groupby("strategy").rmse_price.mean()
    assert result.summary.set_index("strategy").final_rmse_price.to_dict() == pytest.approx(finals.to_dict())
    assert f"{finals['auto']:,.4g}" in result._repr_html_()

    result = alloop.study_retraining(data(), Ridge(), ["random"], seeds=1, sizes=5)
    future = result.curves.query("half == 'future'").iloc[0]
    assert future.original_rmse_price > future.retrained_rmse_price > 100 * future.retrained_rmse_angle
    assert f"{future.retrained_rmse_price:,.4g}" in result._repr_html_()


# Files


@pytest.mark.parametrize(
    "cell", ["[1.5, -2]", "[1.5,-2]", "[ 1.5 -2. ]", "1.5 -2", "1,5; -2", "1.5, -2", "1.5|-2"]
)
def test_a_cell_lists_its_numbers_in_any_usual_way(cell):
    assert TASK.parse_cell(cell) == [1.5, -2]


@pytest.mark.parametrize("cell", ["1,5", "1.5", "1 2 3", "1|", "[1, NaN]", '{"angle": 1}'])
def test_a_cell_without_every_output_is_refused(cell):
    with pytest.raises(DataError):
        TASK.parse_cell(cell)


@pytest.mark.parametrize(
    "options", [{"label": NAMES}, {"label": "Angle, price"}, {"classes": NAMES, "task": "regression"}]
)
def test_label_columns_are_outputs_and_no_inputs(options, tmp_path):
    table().to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    table(90)[60:].iloc[:, ::-1].to_parquet(tmp_path / "test.parquet", index=False)
    dataset = dataset_of(alloop.load_data(tmp_path / "t.csv", test=tmp_path / "test.parquet", **options))
    assert dataset.task == TASK
    assert list(dataset.reading_options["inputs"]) == list("abcd")
    assert dataset.hidden + dataset.test.labels == table(90)[NAMES].to_numpy().tolist()


def test_one_column_may_hold_lists_or_records(tmp_path):
    for labels, names in ((Y.tolist(), ("0", "1")), (FRAME.to_dict("records"), tuple(NAMES))):
        rows = [json.dumps({"x": row, "label": label}) for row, label in enumerate(labels)]
        (tmp_path / "t.jsonl").write_text("\n".join(rows))
        dataset = dataset_of(alloop.load_data(tmp_path / "t.jsonl", task="regression"))
        assert (dataset.task.output_names, dataset.hidden) == (names, Y.tolist())


def test_a_row_with_some_outputs_is_unlabelled_and_named(tmp_path):
    table().assign(price=[None, *Y[1:60, 1]]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(alloop.AlloopWarning, match="1 row has a number for only some.*rows 2"):
        assert list(dataset_of(alloop.load_data(tmp_path / "t.csv", label=NAMES)).known) == list(range(1, 60))


def test_marks_in_several_columns_are_not_taken_for_numbers(tmp_path):
    (table() > 0).astype(int).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(DataError, match="only 0 and 1"):
        alloop.load_data(tmp_path / "t.csv", label="a,b")


def test_labelling_through_a_spreadsheet(cli):
    truth = table()[NAMES]
    table().assign(angle=None, price=None).to_csv("t.csv", index=False)
    assert cli("label", "t.csv", "--out", "run", "--label", "angle,price", "--files", "--holdout", 0)[0] == 0
    assert "must name them all" in cli("label", "t.csv", "--out", "run", "--label", "angle", "--files")[1]
    cli("export", "run", "query.csv")
    query = pd.read_csv("query.csv")
    answers = truth.loc[query.sample_id].to_numpy().astype(object)
    answers[0] = [1, None]
    answers[1] = [None, "(skip)"]
    query[["label_angle", "label_price"]] = answers
    query.to_csv("query.csv", index=False, sep=";", decimal=",")
    assert "not imported" in cli("export", "run", "query.csv")[1]
    assert "Row 2: There is no number for 'price'" in cli("import", "run", "query.csv")[1]

    assert cli("predict", "run", "--out", "done.csv")[0] == 0
    done = pd.read_csv("done.csv")
    answered = sorted(query.sample_id[2:])
    assert list(done.index[done.alloop_source == "label"]) == answered
    written = done[["alloop_label_angle", "alloop_label_price"]].to_numpy()
    assert np.array_equal(written[answered], truth.loc[answered])
    assert metrics.r2_score(truth, written) > 0.5
    with pytest.warns(alloop.AlloopWarning, match="18 earlier answers"):
        again = dataset_of(alloop.load_data("done.csv"))
    assert (again.task, list(again.reading_options["inputs"])) == (TASK, list("abcd"))
    assert again.known == {row: truth.loc[row].tolist() for row in answered}

    table().to_csv("new.csv", index=False)
    said = cli(
        "prioritize", "new.csv", "--run", "run", "--strategy", "random", "--tolerance", "price=1e9,angle=0"
    )
    assert "tolerance: 60 in 'angle', 0 in 'price'." in said[1]


def test_saved_outputs_are_assessed_by_name(cli):
    pd.DataFrame({"angle": [0, 0, 1], "price": [10, 30, 10]}).to_csv("outputs.csv", index=False)
    pd.DataFrame({"price": [10, 10, 10], "angle": [0, 0, 0]}).to_csv("labels.csv", index=False)
    np.save("labels.npy", [[0, 10]] * 3)
    for labels in ("labels.csv", "labels.npy"):
        command = ["prioritize", "--saved", "outputs.csv", "--labels", labels, "--task", "regression"]
        cli(*command, "--strategy", "random", "--tolerance", "0.5,25")
        assert pd.read_csv("ranking.csv").sort_values("id").fault.tolist() == [False, False, True]
    assert "--tolerance must be" in cli(*command, "--tolerance", "angle=1,2")[1]


def test_a_recipe_names_its_columns_and_tolerances(cli, tmp_path):
    table().to_csv("t.csv", index=False)
    (tmp_path / "r.yaml").write_text(
        "kind: prioritization\ndata: {source: t.csv, label: [angle, price], test: 0.3}\n"
        "strategies: [random, bayesian-head]\nseeds: 1\ntolerance: {angle: 0, price: 1000000}\n"
    )
    assert cli("run", "r.yaml", "--out", "study")[0] == 0
    assert pd.read_csv("study/summary.csv")[["faults_of_angle", "faults_of_price"]].mean().tolist() == [18, 0]


def test_a_hub_dataset_names_its_label_columns(tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_pandas(table())
    datasets.DatasetDict(train=rows, test=rows.select(range(10))).save_to_disk(tmp_path / "set")
    for given in (
        alloop.Data(rows, label=NAMES, task="regression"),
        alloop.load_data(tmp_path / "set", label="angle,price"),
    ):
        dataset = dataset_of(given)
        assert (dataset.task, dataset.hidden) == (TASK, table()[NAMES].to_numpy().tolist())
        assert len(dataset.inputs.item(0)) == 4
    with pytest.raises(SettingsError, match="only of a Hugging Face dataset"):
        alloop.Data(TensorDataset(*tensors(X, Y[:, 0], Y[:, 1])), label=[1, 2], task="regression")
