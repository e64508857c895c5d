import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import alloop
from tests.support import net, points, small_loop, trained_net

INPUTS, TRUTH = points(40, seed=3)


@pytest.fixture
def expected(tmp_path):
    """Writes a model and its data in every form, and ranks by the Python function."""
    module, X, y = trained_net()
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    for name, inputs, labels in (("test", INPUTS, TRUTH), ("train", X, y)):
        features = module.eval()[:3](torch.tensor(inputs)).detach()
        np.savez(tmp_path / name, x=inputs, y=labels)
        np.save(tmp_path / f"{name}-y", labels)
        np.save(tmp_path / f"{name}-h", features)
        np.save(tmp_path / f"{name}-out", module[3](features).detach())
    return lambda strategy: alloop.prioritize(module, INPUTS, strategy, reference=(X, y))


SAVED = ["--saved", "test-out.npy", "--activations", "test-h.npy", "--labels", "test-y.npy"]
REFERENCE = ["--reference", "train-out.npy", "--reference-activations", "train-h.npy"]
MODEL = ["test.npz", "--model", "tests.support:net", "--weights", "weights.pt", "--reference", "train.npz"]


@pytest.mark.parametrize("strategy", ["deepgini", "dsa", "second-opinion"])
@pytest.mark.parametrize("way", [MODEL, [*SAVED, *REFERENCE, "--reference-labels", "train-y.npy"]])
def test_a_model_and_its_saved_outputs_give_the_functions_ranking(way, strategy, expected, cli):
    status, output = cli("prioritize", *way, "--strategy", strategy)
    ranking, table = expected(strategy), pd.read_csv("ranking.csv")
    assert status == 0 and table.id.tolist() == ranking.order.tolist()
    assert table.prediction.tolist() == ranking.predictions[ranking.order].tolist()
    assert f"APFD {alloop.apfd(ranking.order, ranking.predictions != TRUTH):.3f}" in output
    assert "is not the model's" in output


def test_a_run_directory(cli, data, tmp_path):
    loop = small_loop(data, directory=tmp_path / "run")
    loop.run()
    np.save("inputs", INPUTS)
    assert cli("prioritize", "inputs.npy", "--run", "run")[0] == 0
    assert pd.read_csv("ranking.csv").id.tolist() == alloop.prioritize(loop.model, INPUTS).order.tolist()


@pytest.mark.parametrize("classes", [[], ["--classes", "dog,cat"]])
def test_probabilities_in_a_csv_with_ids_and_labels_in_another_order(classes, cli, tmp_path):
    (tmp_path / "p.csv").write_text("id;cat;dog\n007;0,9;0,1\n008;0,4;0,6\n009;0,2;0,8\n")
    (tmp_path / "y.csv").write_text("id,label\n009,dog\n008,Cat\n007,cat\n")
    output = cli("prioritize", "--saved", "p.csv", "--labels", "y.csv", *classes)[1]
    table = pd.read_csv("ranking.csv", dtype={"id": str})
    assert "probabilities" in output and "APFD 0.833" in output
    assert table[["id", "prediction", "fault"]].values.tolist() == [
        ["008", "dog", True],
        ["009", "dog", False],
        ["007", "cat", False],
    ]
    assert table.score.tolist() == pytest.approx([0.48, 0.32, 0.18])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--saved", "nan.npy"], "Row 1 of nan.npy holds NaN"),
        ([*SAVED, "--strategy", "dsa"], "--reference"),
        (["--saved", "test-out.npy", "--strategy", "nac"], "--activations"),
        ([*SAVED, "--strategy", "bald"], "needs the model itself"),
        ([*SAVED, "--activations", "train-h.npy"], "40 rows, but train-h.npy has 300"),
        ([*SAVED, "--labels", "train-y.npy"], "300 labels for 40 inputs"),
        ([*SAVED, *REFERENCE, "--reference-activations", "train-out.npy"], "3 columns.* 16"),
        ([*SAVED, "--classes", "a,b"], "Unknown label"),
        ([*MODEL, "--weights", "nan.npy"], "Cannot read weights"),
        (["test.npz"], "--model and --weights"),
        ([*SAVED, "--out", "test-y.npy"], "being read"),
    ],
)
def test_mistakes(arguments, message, expected, cli):
    np.save("nan", [[0, 1], [np.nan, 1]])
    status, output = cli("prioritize", *arguments)
    assert status == 1 and pd.Series(output).str.contains(message).item()


def test_numbered_classes_in_the_header_and_labels_for_only_the_top(cli, tmp_path):
    pd.DataFrame([[0.7, 0.2, 0.1], [0.1, 0.4, 0.5]], columns=[1, 2, 3]).to_csv("p.csv", index=False)
    (tmp_path / "y.csv").write_text("id,label\n1,2\n")
    assert (
        "1 fault among the 1 labelled input." in cli("prioritize", "--saved", "p.csv", "--labels", "y.csv")[1]
    )
    assert pd.read_csv("ranking.csv")[["id", "prediction"]].values.tolist() == [[1, 3], [0, 1]]


def test_of_two_splits_the_test_split_is_ranked(expected, cli):
    np.savez("both", x_train=points(300)[0], y_train=points(300)[1], x_test=INPUTS, y_test=TRUTH)
    assert cli("prioritize", "both.npz", *MODEL[1:5], "--strategy", "dsa")[0] == 0
    assert pd.read_csv("ranking.csv").id.tolist() == expected("dsa").order.tolist()


SETS = [["card", "fee"], [], ["fee"]]  # the truth, of which the model gets the first wrong
CHANCES = [[0.9, 0.45], [0.02, 0.01], [0.2, 0.9]]


@pytest.mark.parametrize("labels", ["y.csv", "y.npy"])
def test_saved_multilabel_outputs(labels, cli, tmp_path):
    pd.DataFrame(CHANCES, columns=["card", "fee"]).to_csv("p.csv", index=False)
    (tmp_path / "y.csv").write_text("id,label\n2,fee\n0,Card|fee\n1,(none)\n")
    np.save("y", [[1, 1], [0, 0], [0, 1]])
    arguments = ["prioritize", "--saved", "p.csv", "--labels", labels, "--task", "multilabel"]
    status, output = cli(*arguments)
    assert status == 0 and "probabilities" in output and "APFD 0.833" in output
    assert pd.read_csv("ranking.csv")[["id", "prediction", "label", "fault"]].values.tolist() == [
        [0, "card", "card|fee", True],
        [2, "fee", "fee", False],
        [1, "(none)", "(none)", False],
    ]
    cli(*arguments, "--out", "ranking.json")
    assert pd.read_json("ranking.json").label.tolist() == [SETS[0], SETS[2], SETS[1]]


def test_a_multilabel_module_and_a_matrix_of_labels(expected, cli):
    truth = np.eye(3, dtype=int)[TRUTH]
    np.savez("sets", x=INPUTS, y=truth)
    status, output = cli("prioritize", "sets.npz", *MODEL[1:5], "--task", "multilabel")
    assert status == 0, output
    wrong = ((np.load("test-out.npy") > 0) != truth).any(1)
    assert pd.read_csv("ranking.csv").sort_values("id").fault.tolist() == wrong.tolist()


def test_a_multilabel_run_ranks_a_file_of_texts(cli, tmp_path):
    texts = ["my card and a fee", "hello there", "a fee again"]
    data = alloop.Data([f"{text} {number}" for number in range(6) for text in texts], SETS * 6)
    alloop.Loop(data, initial=18, directory=tmp_path / "run").run()
    pd.DataFrame({"text": texts, "label": ["card|fee", "(none)", "card"]}).to_csv("new.csv", index=False)
    status, output = cli("prioritize", "new.csv", "--run", "run")
    assert status == 0, output
    table = pd.read_csv("ranking.csv").sort_values("id")
    assert table.prediction.tolist() == ["card|fee", "(none)", "fee"]
    assert table.fault.tolist() == [False, False, True]


FITTED = LogisticRegression().fit(*points())


@pytest.mark.parametrize("way", [["--run", "run"], ["--model", "my_fitted:model"]])
def test_an_estimator(way, cli, data, tmp_path):
    alloop.Loop(data, LogisticRegression(), "random", initial=120, directory=tmp_path / "run").run()
    (tmp_path / "my_fitted.py").write_text(
        "from sklearn.linear_model import LogisticRegression\n"
        "from tests.support import points\n"
        "model = LogisticRegression().fit(*points())\n"
    )
    np.savez("test", x=INPUTS, y=TRUTH)
    status, output = cli("prioritize", "test.npz", *way, "--strategy", "least-confidence")
    assert status == 0, output
    assert pd.read_csv("ranking.csv").id.tolist() == FITTED.predict_proba(INPUTS).max(1).argsort().tolist()
    assert "cannot feed" in cli("prioritize", "test.npz", *way, "--strategy", "bald")[1]


def test_one_of_several_outputs_of_inputs_without_a_header(expected, cli, tmp_path):
    (tmp_path / "two_outputs.py").write_text(
        "from torch import nn\n"
        "from tests.support import net\n"
        "class Two(nn.Sequential):\n"
        "    def forward(self, x):\n"
        "        return x, super().forward(x)\n"
        "def model():\n"
        "    return Two(*net())\n"
    )
    np.savetxt("inputs.csv", INPUTS, delimiter=";")
    flags = ["--weights", "weights.pt", "--which-output", "1", "--header", "0", "--separator", ";"]
    status, output = cli("prioritize", "inputs.csv", "--model", "two_outputs:model", *flags)
    assert status == 0, output
    assert pd.read_csv("ranking.csv").id.tolist() == expected("deepgini").order.tolist()


def test_rounded_probabilities_are_ranked_as_they_are_and_a_users_ranking_is_kept(cli, tmp_path):
    probs = np.random.default_rng(1).dirichlet(np.ones(20), 50).round(2)
    np.save("probs", probs)
    (tmp_path / "ranking.csv").write_text("mine")
    status, output = cli("prioritize", "--saved", "probs.npy", "--strategy", "least-confidence")
    assert status == 0 and "--outputs" in output
    scores = pd.read_csv("ranking.csv").sort_values("id").score
    assert scores.tolist() == pytest.approx(1 - probs.max(1) / probs.sum(1), abs=1e-4)
    assert "mine" in [path.read_text() for path in tmp_path.glob("ranking*.csv")]


def test_regression_has_a_default_strategy_of_its_own(cli):
    module = net(classes=1)
    torch.save(module.state_dict(), "weights.pt")
    np.save("inputs", INPUTS)
    arguments = ["inputs.npy", "--model", f"{__name__}:regressor", "--weights", "weights.pt"]
    assert cli("prioritize", *arguments, "--task", "regression")[0] == 0
    expected = alloop.prioritize(module, INPUTS, "mc-variance", task="regression")
    assert pd.read_csv("ranking.csv").id.tolist() == expected.order.tolist()
    assert cli("prioritize", *arguments, "--task", "regression", "--strategy", "deepgini")[0] != 0


def regressor():
    return net(classes=1)
