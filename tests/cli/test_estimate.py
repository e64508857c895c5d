from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.labeling.web import server
from alloop.labeling.web.app import make_app
from alloop.studies.estimation.figure import describe

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, (120, 2))
CLASSES = ["ham", "spam"]
TRUTH = np.array(CLASSES)[(LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(1)]
TEXTS = [f"message number {row}" for row in range(120)]
SAVED = ("estimate", "--saved", "outputs.csv", "--out", "check")


@pytest.fixture(autouse=True)
def files(cli):
    pd.DataFrame(LOGITS, columns=CLASSES).to_csv("outputs.csv", index=False)
    pd.DataFrame({"text": TEXTS}).to_csv("new.csv", index=False)
    pd.DataFrame({"label": TRUTH}).to_csv("truth.csv", index=False)


def in_python(budget):
    return alloop.estimate_accuracy(
        torch.nn.Identity(), LOGITS, lambda item: TRUTH[item.id], budget, classes=CLASSES
    )


def test_a_file_of_labels_gives_what_python_does_and_the_budget_is_kept(cli):
    code, said = cli(*SAVED, "--labels", "truth.csv", "--budget", 30)
    assert code == 0 and describe(in_python(30)) in said and "--budget 120 gives the exact" in said
    for command in (SAVED, ("status", "check"), ("report", "check"), ("inspect", "check")):
        assert describe(in_python(30)) in cli(*command)[1]
    assert cli("export", "check", "all.csv", "--labels")[0] == 0
    assert pd.read_csv("all.csv")[["id", "label"]].equals(in_python(30).labels)


def test_a_corrected_file_corrects_its_own_labels_but_not_a_persons(cli):
    cli(*SAVED, "--files", "--budget", 120)
    pd.DataFrame({"sample_id": [0], "label": TRUTH[:1]}).to_csv("answer.csv", index=False)
    cli("import", "check", "answer.csv")
    pd.DataFrame({"label": np.where(TRUTH == "ham", "spam", "ham")}).to_csv("wrong.csv", index=False)
    with pytest.warns(alloop.AlloopWarning, match="contradict the answers for ids 0"):
        cli(*SAVED, "--labels", "wrong.csv")
    assert describe(in_python(120)) in cli(*SAVED, "--labels", "truth.csv")[1]


def test_a_column_of_labels_may_name_a_class_that_the_runs_model_lacks(cli):
    texts = ["cheap pills", "see you soon"] * 5
    data = alloop.Data(texts, ["spam", "ham"] * 5)
    alloop.Loop(data, initial=10, budget=10, directory="trained").run()
    new = {"text": ["cheap pills now", "see you", "soon", "pills"], "label": ["spam", "ham", "Ham", "scam"]}
    pd.DataFrame(new).to_csv("labelled.csv", index=False)
    code, said = cli("estimate", "labelled.csv", "--run", "trained", "--out", "check")
    assert code == 0 and "75.00% exactly" in said and "'scam'" in said, said


def test_by_spreadsheet_with_no_sign_of_the_models_guess(cli):
    assert "alloop export check" in cli(*SAVED, "new.csv", "--files", "--budget", 30)[1]
    assert "would sway" in cli("export", "check", "query.csv", "--suggest")[1]
    assert cli("export", "check", "query.csv")[0] == 0
    query = pd.read_csv("query.csv")
    assert list(query) == ["sample_id", "sample_key", "text", "label"]
    assert query["text"].tolist() == [TEXTS[id] for id in query["sample_id"]]
    query["label"] = TRUTH[query["sample_id"]]

    query[:20].drop(index=4).to_csv("query.csv", index=False)
    assert "alloop status check" in cli("import", "check", "query.csv")[1]
    assert "1 of 20 items was skipped or left blank" in cli("status", "check")[1]
    query.to_csv("query.csv", index=False)
    cli("import", "check", "query.csv")
    said = cli("status", "check")[1]
    assert describe(in_python(30)) in said and "Note" not in said
    assert "nothing more to ask" in cli("export", "check")[1]


def test_on_the_page_with_neither_guess_nor_figure(cli, monkeypatch):
    states = []

    def serve(session, host, port, suggest, announce):
        app = make_app(session, "token", host, suggest)
        page = TestClient(app, "http://127.0.0.1:8765")
        page.params = {"token": "token"}
        while item := (state := page.get("/api/state").json())["item"]:
            states.append(state)
            page.post(
                "/api/answer", json={"id": item["id"], "label": TRUTH[int(item["id"])]}
            ).raise_for_status()
        assert state["stopped"]

    monkeypatch.setattr(server, "serve", serve)
    assert describe(in_python(12)) in cli(*SAVED, "new.csv", "--web", "--budget", 12)[1]
    assert [state["left"] for state in states] == list(range(12, 0, -1))
    assert not any(state["item"]["suggestion"] or "%" in state["accuracy"] for state in states)


def test_names_against_numbers_are_an_error_that_classes_mend(cli):
    np.save("outputs.npy", LOGITS)
    command = (
        "estimate",
        "--saved",
        "outputs.npy",
        "--labels",
        "truth.csv",
        "--out",
        "check",
        "--budget",
        30,
    )
    code, said = cli(*command)
    assert code == 1 and "--classes" in said
    assert "%" not in cli("status", "check")[1]
    assert describe(in_python(30)) in cli(*command, "--classes", "ham,spam")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("estimate", "--out", "check"), "Give the inputs and a model"),
        ((*SAVED, "--reference", "new.csv"), "needs the model itself"),
        ((*SAVED, "short.csv"), "5 inputs, but saved outputs for 120"),
        ((*SAVED, "--budget", 0), "budget"),
        ((*SAVED, "--task", "regression"), "tolerance"),
    ],
)
def test_mistakes_are_named_before_a_directory_is_made(cli, arguments, message):
    pd.DataFrame({"text": TEXTS[:5]}).to_csv("short.csv", index=False)
    code, said = cli(*arguments)
    assert code == 1 and message in said
    assert not Path("check").exists()


def test_the_commands_of_a_labelling_run_leave_an_estimate_alone(cli):
    cli(*SAVED, "new.csv", "--files")
    for command in (
        ("label", "new.csv", "--out", "check", "--files"),
        ("predict", "check"),
        ("prioritize", "new.csv", "--run", "check"),
    ):
        assert "holds an estimate" in cli(*command)[1]


def test_a_strategy_that_the_model_cannot_feed_is_refused_with_those_that_it_can(cli):
    data = alloop.Data(LOGITS, TRUTH)
    alloop.Loop(data, LogisticRegression(), initial=10, budget=10, directory="trained").run()
    np.save("new.npy", LOGITS)
    code, said = cli("estimate", "new.npy", "--run", "trained", "--strategy", "bald", "--out", "check")
    assert code != 0 and "bald" in said and "deepgini" in said, said
