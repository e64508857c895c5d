"""How `alloop prioritize` and `alloop estimate` read tables, and match labels to them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import alloop

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 2)).round(3), columns=["age", "spend"])
INPUTS = TABLE.copy()
TABLE["verdict"] = np.where(TABLE["age"] + RNG.normal(0, 0.6, 60) > 0, "churn", "stay")
TABLE["ticket_id"] = RNG.permutation(60) + 1000
NUMBERS = pd.DataFrame({"angle": INPUTS["age"] / 10, "speed": INPUTS["spend"] * 20})
CLASSIFIER = LogisticRegression().fit(INPUTS, TABLE["verdict"])
REGRESSOR = LinearRegression().fit(INPUTS, NUMBERS)
FAULTS = int((CLASSIFIER.predict(INPUTS) != TABLE["verdict"]).sum())
MODEL = ("--model", f"{__name__}:CLASSIFIER")


@pytest.fixture(autouse=True)
def files(cli):
    TABLE.to_csv("full.csv", index=False)
    TABLE.drop(columns="verdict").to_csv("bare.csv", index=False)


def test_columns_can_be_named_and_a_failing_model_says_so(cli):
    TABLE.assign(visits=1.5, number=TABLE["ticket_id"] + 1).to_csv("wide.csv", index=False)
    assert "Name the inputs with --inputs" in cli("prioritize", "wide.csv", *MODEL)[1]
    columns = ("--label", "verdict", "--id", "number", "--inputs", "age,spend")
    assert f"\n{FAULTS} faults" in cli("prioritize", "wide.csv", *MODEL, *columns)[1]
    assert pd.read_csv("ranking.csv")["id"].min() == 1001
    assert f"{1 - FAULTS / 60:.2%} exactly" in cli("estimate", "wide.csv", *MODEL, *columns, "--out", "e")[1]
    assert "not to --saved" in cli("prioritize", "--saved", "bare.csv", "--label", "verdict")[1]


def test_the_decimal_mark_applies_to_the_inputs(cli):
    INPUTS.to_csv("commas.csv", index=False, sep=";", decimal=",", float_format="%.3f")
    assert cli("prioritize", "commas.csv", *MODEL, "--decimal", ",")[0] == 0
    assert pd.read_csv("ranking.csv")["id"].tolist() == alloop.prioritize(CLASSIFIER, INPUTS).order.tolist()


def test_the_label_column_may_be_in_the_reference_alone(cli, monkeypatch):
    monkeypatch.setattr("alloop.strategies.second_model._TREES", 5)
    command = ("prioritize", "bare.csv", *MODEL, "--strategy", "cross-check", "--reference", "full.csv")
    assert "Name their column with --label" in cli(*command)[1]
    assert "Neither bare.csv nor full.csv" in cli(*command, "--label", "verdikt")[1]
    assert cli(*command, "--label", "verdict")[0] == 0


def test_a_runs_own_label_column_is_found_in_new_inputs(cli):
    alloop.Loop(alloop.load_data("full.csv", label="verdict"), initial=20, budget=20, directory="run").run()
    assert (
        "exactly, from 60 labels" in cli("estimate", "full.csv", "--run", "run", "--files", "--out", "e")[1]
    )
    assert "APFD" in cli("prioritize", "full.csv", "--run", "run")[1]
    assert cli("prioritize", "bare.csv", "--run", "run")[0] == 0


def test_labels_and_saved_outputs_are_matched_by_ids_of_any_name(cli):
    TABLE[["ticket_id", "verdict"]].sort_values("ticket_id").to_csv("truth.csv", index=False)
    saved = pd.DataFrame(CLASSIFIER.predict_proba(INPUTS), TABLE["ticket_id"], CLASSIFIER.classes_)
    saved.to_csv("saved.csv")
    for way in (("bare.csv", *MODEL), ("--saved", "saved.csv")):
        assert f"\n{FAULTS} faults" in cli("prioritize", *way, "--labels", "truth.csv")[1]


def test_labels_are_matched_by_names_of_files(cli):
    names = [f"{id}.jpg" for id in TABLE["ticket_id"]]
    INPUTS.assign(id=names).to_csv("named.csv", index=False)
    pd.DataFrame({"file": names, "label": TABLE["verdict"]})[::-1].to_csv("truth.csv", index=False)
    assert f"\n{FAULTS} faults" in cli("prioritize", "named.csv", *MODEL, "--labels", "truth.csv")[1]


def test_labels_with_other_ids_are_taken_in_order_with_a_warning(cli):
    pd.DataFrame({"case": TABLE["ticket_id"] * 2, "label": TABLE["verdict"]}).to_csv("truth.csv", index=False)
    with pytest.warns(alloop.AlloopWarning, match="in the inputs' order, whatever 'case' holds"):
        assert f"\n{FAULTS} faults" in cli("prioritize", "bare.csv", *MODEL, "--labels", "truth.csv")[1]


def test_a_placeholder_is_no_mistake_and_a_file_of_labels_adds_to_the_column(cli):
    INPUTS.assign(label=["?"] * 10 + TABLE["verdict"][10:].tolist()).to_csv("marked.csv", index=False)
    said = cli("prioritize", "marked.csv", *MODEL)[1]
    assert "among the 50 labelled inputs" in said and "--classes" not in said
    command = ("estimate", "marked.csv", *MODEL, "--files", "--out")
    assert "50 labels, 0 skipped, 10 open" in cli(*command, "first")[1]
    pd.DataFrame({"id": range(10), "label": TABLE["verdict"][:10]}).to_csv("rest.csv", index=False)
    assert f"{1 - FAULTS / 60:.2%} exactly" in cli(*command, "second", "--labels", "rest.csv")[1]


@pytest.mark.parametrize("names", [("--classes", "angle,speed"), ("--label", "angle,speed")])
def test_a_regressor_needs_no_task(cli, names):
    INPUTS.join(NUMBERS[["speed", "angle"]]).to_csv("numbers.csv", index=False)
    model = ("--model", f"{__name__}:REGRESSOR", "--tolerance", "angle=0.01,speed=1")
    assert "100.00% exactly" in cli("estimate", "numbers.csv", *model, *names, "--out", "e")[1]


def test_an_error_says_that_the_answers_are_kept(cli):
    np.save("numbered.npy", CLASSIFIER.predict_proba(INPUTS))
    code, said = cli("estimate", "full.csv", "--saved", "numbered.npy", "--label", "verdict", "--out", "e")
    assert code == 1 and "Every answer is kept in e" in said
