"""From a table and the names of its classes to a labelled table with its statement: by files, and by routes."""

from pathlib import Path

import pandas as pd
import pytest

from alloop.errors import AlloopWarning
from alloop.labeling.choices import Draft
from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.terminal.place import Place, Question
from alloop.labeling.terminal.screen import Screen
from alloop.loop.finishing import mode
from alloop.loop.finishing.bound import Promise
from alloop.models import encoders
from alloop.readers import sheets
from alloop.readers.tables import read_table
from alloop.store.leases import Seat
from alloop.store.run import Store
from tests.labeling.messages import frame, stored
from tests.labeling.visitors import Site
from tests.models.tiny_encoder import save_bag_of_words
from tests.topics import NAMES, WORDS, messages

TEXTS, LABELS = messages(200)
LABEL = ["label", "data.csv", "--out", "run", "--files"]
QUICK = ["--model", "svm", "--initial", 20, "--classes", ",".join(NAMES)]


@pytest.fixture
def run(cli):
    def succeeding(*arguments):
        status, said = cli(*arguments)
        assert status == 0, said
        return said

    pd.DataFrame({"text": TEXTS}).to_csv("data.csv", index=False)
    return succeeding


def answer_all(run, truth=LABELS):
    """Query after query, until none is written."""
    while "Wrote" in run("export", "run", "query.csv"):
        query = frame("query.csv")
        query.assign(label=[truth[int(id)] for id in query.sample_id]).to_csv("query.csv", index=False)
        run("import", "run", "query.csv")


def settings():
    return Store.existing(Path("run")).get("settings")


def test_by_files_to_a_finished_table_whose_statement_is_withdrawn_when_rows_come(run):
    run(*LABEL, *QUICK, "--budget", 40)
    answer_all(run)
    assert "alloop finish run" in run("predict", "run")
    assert "more labels are needed" in run("finish", "run", "--max-error", 0.1, "--dry-run")
    assert len(stored("run")) == 40 and "(budget)" in run("export", "run", "query.csv")
    run("finish", "run", "--max-error", 0.1, "--files")
    assert "Step 2 of 3" in run("status", "run") and "is not yet met" in run("predict", "run")
    assert "being finished" in run(*LABEL)
    answer_all(run)
    said = run("finish", "run")
    assert "at most 10% of the 200 rows" in said and "statement.txt" in said
    table = frame("run/labelled.csv")
    assert (table.alloop_source == "label").sum() == len(stored("run")) < 100
    assert (table.alloop_label != LABELS).mean() <= 0.1 and "Finished" in run("status", "run")
    assert "With 95% confidence" in Path("run/statement.txt").read_text()

    pd.DataFrame({"text": TEXTS + messages(5, seed=2)[0]}).to_csv("data.csv", index=False)
    run("predict", "run")
    assert Path("run/statement.txt").read_text().startswith("No bound is promised")


def test_finishing_can_be_called_off(run):
    run(*LABEL, *QUICK, "--budget", 20)
    answer_all(run)
    run("finish", "run", "--files")
    run("finish", "run", "--cancel")
    assert "nothing more to ask (budget)" in run("export", "run", "query.csv")


def test_a_bad_bound_is_refused(run, cli):
    run(*LABEL, *QUICK)
    assert "For 5%, give 0.05" in cli("finish", "run", "--max-error", 5)[1]
    assert "holds no alloop run" in cli("finish", "nowhere")[1]


def test_names_give_a_table_before_any_label(run):
    Path("classes.txt").write_text("\n".join(f"{name}: {words}" for name, words in WORDS.items()))
    run(*LABEL, "--class-file", "classes.txt", "--model", "linear", "--zero-shot")
    assert "parcel courier" in run("classes", "run") and "0 labels" in run("predict", "run")
    table = frame("run/labelled.csv")
    assert set(table.alloop_source) == {"prediction"} and (table.alloop_label == LABELS).mean() > 0.95


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    ("flags", "is_on"),
    [([], True), (["--no-zero-shot"], False), (["--classes", "1,2"], False), (["--wanted", "fee"], False)],
)
def test_names_are_used_by_default_with_a_text_encoder(run, tmp_path, flags, is_on):
    run(*LABEL, "--classes", "card,fee", "--model", save_bag_of_words(tmp_path / "encoder"), *flags)
    assert settings()["zero_shot"] is is_on


def test_a_column_of_guesses_is_no_input_and_no_label_whatever_it_is_called(run, cli):
    guesses = [label if row % 4 else "No idea" for row, label in enumerate(LABELS)]
    pd.DataFrame({"text": TEXTS, "label": guesses}).to_csv("data.csv", index=False)
    said = run(*LABEL, *QUICK, "--guesses", "label")
    assert "Left out 50 of the guesses" in said and "text (text)\n" in said
    assert not stored("run") and "no labels yet" in run("export", "run", "labels.csv", "--labels")
    run("predict", "run")
    table = frame("run/labelled.csv")
    assert set(table.alloop_source) == {"prediction"} and table.label.tolist() == guesses
    assert (table.alloop_label == LABELS).mean() > 0.95
    pd.DataFrame({"text": TEXTS[:3]}).to_csv("new.csv", index=False)
    assert "3 predictions" in run("predict", "run", "new.csv")
    assert "cannot hold both" in cli("inspect", "data.csv", "--guesses", "label", "--label", "label")[1]


def test_a_search_from_ris_to_ris(run, monkeypatch):
    monkeypatch.setattr(encoders, "available", lambda: False)
    truth = ["include" if label == "refund" else "exclude" for label in LABELS]
    sheets.write_table(Path("papers.ris"), pd.DataFrame({"title": "A paper", "abstract": TEXTS}))
    search = ["label", "papers.ris", "--out", "run", "--files"]
    run(*search, "--classes", "include,exclude", "--recall", 0.8)
    assert (settings()["model"], settings()["strategy"]["name"], settings()["holdout"]) == (
        "svm",
        "relevance",
        0,
    )
    answer_all(run, truth)
    assert "at least 80% of all" in run("predict", "run") and len(stored("run")) < 200
    assert "at least 80% of all such items" in " ".join(Path("run/statement.txt").read_text().split())
    table = read_table(Path("run/labelled.ris"))
    assert table.cells("abstract") == TEXTS and table.cells("alloop_source").count("label") == len(
        stored("run")
    )
    run(*search, "--recall", 0)
    assert settings()["recall"] is None and "Wrote" in run("export", "run", "query.csv")


WRONG = (3, 17, 40)
GIVEN = [NAMES[NAMES.index(label) - 1] if row in WRONG else label for row, label in enumerate(LABELS[:120])]


def test_suspects_go_out_as_a_file_whose_corrections_come_back(run):
    pd.DataFrame({"text": TEXTS[:120], "label": GIVEN}).to_csv("data.csv", index=False)
    run(*LABEL, *QUICK)
    run("export", "run", "--suspects")
    table = frame("run/suspects.csv")
    assert sorted(table.id.astype(int)) == list(WRONG) and table.text[0] == TEXTS[int(table.id[0])]
    table.assign(label=table.suggestion).to_csv("run/suspects.csv", index=False)
    run("import", "run", "run/suspects.csv")
    assert stored("run") == dict(enumerate(LABELS[:120]))
    assert "disputes none" in run("export", "run", "--suspects")


def test_the_pages_queue_of_suspects_empties_as_they_are_kept_or_changed(tmp_path):
    site = Site.of_table(tmp_path, {"text": TEXTS[:130], "label": GIVEN + [""] * 10}, NAMES, model="svm")
    assert site.owner.get("review", show="suspects")["judged"] is None
    site.visitor("a").refused("suspects", {}, 403)
    site.owner.post("suspects", {})
    cards = site.owner.get("review", show="suspects")["items"]
    assert {int(card["id"]): card["instead"] for card in cards} == {row: LABELS[row] for row in WRONG}
    site.visitor("a").refused("review", status=403, show="suspects")
    site.owner.answer(3, GIVEN[3], correcting=True)
    site.owner.answer(17, LABELS[17], correcting=True)
    site.owner.post("suspects", {})
    assert [card["id"] for card in site.owner.get("review", show="suspects")["items"]] == ["40"]
    assert site.store.spent() == 120
    site.owner.post("undo", {"id": "3"})
    assert site.owner.get("review", show="suspects")["total"] == 2


def test_the_owner_finishes_from_the_page_beyond_the_budget(tmp_path):
    site = Site.of_table(tmp_path, {"text": TEXTS}, NAMES, model="svm", initial=20, query_size=20, budget=40)
    bound = {"max_error": 0.1, "confidence": 0.9}

    def label_all():
        while item := site.visitor("a").get("state")["item"]:
            site.visitor("a").answer(item["id"], LABELS[int(item["id"])])
        return site.owner.get("state")

    assert label_all()["stopped"] == "budget"
    for route in ("finish", "forecast"):
        site.visitor("a").refused(route, bound, 403)
        assert "max_error" in site.owner.refused(route, bound | {"max_error": 2})
    assert "more labels are needed" in site.owner.post("forecast", bound)["text"]
    site.owner.post("finish", bound)
    assert "at most 10%" in site.owner.get("finish")["stage"]
    assert site.visitor("a").get("state")["finishing"] == 2
    state = label_all()
    standing = site.owner.get("finish")
    assert state["stopped"] == "finished" and 40 < state["labels"] < 100
    assert standing["stage"] is None and "With 90% confidence" in standing["statement"]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (["--files", "--suggest", "--dry-run"], "--suggest has no effect with --files"),
        (["--web", "--annotator", "ann", "--dry-run"], "--annotator has no effect with --web"),
        (["--cancel", "--max-error", 0.1], "--max-error has no effect with --cancel"),
    ],
)
def test_a_flag_without_effect_is_warned_of(run, flags, warning):
    run(*LABEL, *QUICK)
    with pytest.warns(AlloopWarning, match=warning):
        run("finish", "run", *flags)


def test_the_terminal_shows_no_goal_until_finishing_has_asked(run, capsys):
    run(*LABEL, *QUICK)
    work = Project.read(Path("run"), None).resume_run(None)
    mode.begin(work.store, Promise())
    session = Session(work)
    Screen(session, Place(session, Seat(), False)).draw(Question(0), NAMES, {}, Draft(), "")
    assert capsys.readouterr().out.startswith("0 labelled.")
