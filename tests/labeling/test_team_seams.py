"""Where a team's votes meet the owner's corrections, the budget, changed rows and a damaged store."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.errors import AlloopWarning, SettingsError
from alloop.labeling.finding import bulk
from alloop.labeling.own_answers import Conflict
from alloop.labeling.session import Session
from alloop.loop import answers
from alloop.loop.loop import run_of
from alloop.store import edits, flags, leases
from alloop.store.leases import Seat
from alloop.store.records import Source
from alloop.store.run import Store
from tests.labeling.messages import frame, stored

X = np.random.default_rng(0).normal(size=(30, 3))
CLASSES = ["x", "y", "z"]
WORDS = [
    "card",
    "fee",
    "lost",
    "stolen",
    "refund",
    "bank",
    "money",
    "transfer",
    "pending",
    "wrong",
    "charged",
    "account",
    "pin",
    "cash",
    "rate",
]
TEXTS = [" ".join(np.random.default_rng(row).permutation(WORDS)[:9]) + f" {row}th" for row in range(30)]
OWNERS_TAB = Seat(None, "tab")


def opened(directory=None, inputs=X, known=None, ids=None, **settings):
    data = alloop.Data(inputs, classes=CLASSES, known=known, ids=ids)
    usual = {"initial": 6, "query_size": 6, "holdout": 0}
    return alloop.Loop(data, LogisticRegression(), "random", directory=directory, **usual | settings)


def answer(loop, annotator, label=None):
    ids = [item.id for item in loop.ask(annotator=annotator) or []]
    loop.tell({id: label or CLASSES[id % 3] for id in ids}, annotator=annotator)
    return ids


def disputed(directory=None, **options):
    loop = opened(directory, overlap=1.0, **options)
    loop.ask(annotator="a")
    loop.ask(annotator="b")
    ids = answer(loop, "a", "x")
    assert answer(loop, "b", "y") == ids
    return loop, ids


def label_table(cli, *more):
    pd.DataFrame({"text": TEXTS}).to_csv("data.csv", index=False)
    options = [
        "--classes",
        "x,y,z",
        "--model",
        "linear",
        "--strategy",
        "random",
        "--initial",
        6,
        "--holdout",
        0,
    ]
    assert cli("label", "data.csv", "--out", "run", "--files", *options, *more)[0] == 0
    return Store.existing(Path("run"))


def correct(cli, labels):
    assert cli("predict", "run")[0] == 0
    table = frame("run/labelled.csv")
    table.loc[list(labels), ["alloop_label", "alloop_source"]] = [
        [label, "label"] for label in labels.values()
    ]
    table.to_csv("corrected.csv", index=False)
    status, output = cli("import", "run", "corrected.csv")
    assert status == 0, output


def test_the_owner_settles_an_item_that_their_own_tab_holds():
    loop, ids = disputed()
    session = Session(run_of(loop))
    assert session.current(OWNERS_TAB).id == ids[0]
    session.answer(OWNERS_TAB, ids[0], "z", correcting=True)
    assert session.store.labels()[ids[0]] == "z"


def test_the_owners_correction_of_a_table_stands_while_their_query_file_holds_the_row(cli):
    store = label_table(cli, "--overlap", 1)
    ids = list(store.asked())
    answers.tell(store, dict.fromkeys(ids, "x"), Source.PERSON, "a")
    answers.tell(store, dict.fromkeys(ids, "y"), Source.PERSON, "b")
    cli("export", "run", "query.csv")
    assert set(ids) <= {lease.id for lease in leases.live(store)}
    correct(cli, {ids[0]: "z"})
    query = frame("query.csv")
    query.assign(label=query.sample_id.map({str(ids[1]): "z"})).to_csv("query.csv", index=False)
    assert cli("import", "run", "query.csv")[0] == 0
    assert stored("run")[ids[0]] == "z" and stored("run")[ids[1]] != "z"  # a third opinion is only a vote


def test_the_owner_mends_their_own_vote_without_overruling_others():
    loop = opened(overlap=1.0)
    answer(loop, "a", "x")
    session = Session(run_of(loop))
    id = session.current(OWNERS_TAB).id
    session.answer(OWNERS_TAB, id, "z")
    session.answer(OWNERS_TAB, id, "y", correcting=True, own=True)
    with session.store.state() as state:
        assert state.ballots[id].labels() == ["x", "y"] and id in state.disputed
    session.answer(OWNERS_TAB, id, "y", correcting=True)
    session.answer(OWNERS_TAB, id, "z", correcting=True, own=True)
    assert session.store.labels()[id] == "z"  # a ruling that is mended stays one


def test_labels_that_are_copied_back_into_the_data_are_no_further_votes(tmp_path):
    ids = answer(opened(tmp_path, overlap=1.0), "a")
    loop = opened(tmp_path, known=stored(tmp_path))
    assert run_of(loop).store.spent() == 6
    assert answer(loop, "b") == ids


def test_the_datas_label_can_be_mended_to_agree_with_an_annotator(tmp_path):
    opened(tmp_path, known={0: "x"}).tell({0: "y"}, annotator="a")
    assert stored(tmp_path) == {0: "x"}
    opened(tmp_path, known={0: "y"})
    assert stored(tmp_path) == {0: "y"}


def test_an_answer_that_waited_while_rows_moved_goes_to_its_row(tmp_path):
    loop = opened(tmp_path)
    id = loop.ask()[0].id
    key = Session(run_of(loop)).key(id)
    session = Session(run_of(opened(tmp_path, X[::-1])))
    assert session.find(str(id), key) == len(X) - 1 - id
    with pytest.raises(Conflict):
        session.find(str(id), "0" * len(key))


def test_confirming_every_edited_row_settles_no_dispute(cli):
    names = [f"row {row}" for row in range(len(X))]
    _, ids = disputed("run", ids=names)
    edited = X.copy()
    edited[names.index(ids[0])] += 0.01
    with pytest.warns(AlloopWarning, match="edited"):
        store = run_of(opened("run", edited, ids=names)).store
    assert "(votes differ)" in cli("edited", "run")[1]
    assert "Confirmed 0 labels" in cli("edited", "run", "--confirm")[1]
    assert list(edits.awaiting_review(store)) == ids[:1]
    assert "Confirmed 1 label." in cli("edited", "run", ids[0], "--confirm")[1]


def test_whoever_works_first_leaves_room_in_the_budget_for_second_opinions():
    loop = opened(overlap=0.5, budget=12)
    while answer(loop, "a"):
        pass
    assert loop.ask(annotator="a") == []
    assert len(answer(loop, "b")) == 3
    assert loop.ask(annotator="a") is None and len(loop.annotations()) == 12


def test_a_run_is_not_finished_until_a_second_person_has_answered_or_skipped(cli):
    loop = opened("run", overlap=1.0)
    while answer(loop, "a"):
        pass
    assert loop.ask(annotator="a") == [] and Session(run_of(loop)).awaited() == "others"
    assert "30 still due" in cli("status", "run")[1]
    loop.tell({loop.ask(annotator="b")[0].id: None}, annotator="b")
    while answer(loop, "b", "x"):  # where they differ, there is no third person to ask
        pass
    assert loop.ask(annotator="a") is None and "labels: 30 of 30" in repr(loop)


def test_a_row_that_was_labelled_in_the_completed_table_is_followed_through_an_edit(cli):
    store = label_table(cli)
    answers.tell(store, {id: CLASSES[id % 3] for id in store.asked()}, Source.PERSON)
    row = next(row for row in range(len(TEXTS)) if row not in store.asked())
    correct(cli, {row: "z"})
    texts = [text[1:] if number == row else text for number, text in enumerate(TEXTS)]
    pd.DataFrame({"text": texts}).to_csv("data.csv", index=False)
    with pytest.warns(AlloopWarning, match="edited"):
        cli("predict", "run")
    assert list(edits.awaiting_review(store)) == [row] and stored("run")[row] == "z"


def test_every_sound_vote_is_rescued_from_a_damaged_store(cli):
    loop, ids = disputed("run")
    run_of(loop).store.close()
    with closing(sqlite3.connect("run/run.sqlite")) as file, file:
        file.execute("DROP TRIGGER annotations_are_not_changed")
        file.execute("UPDATE annotations SET checksum = 1 WHERE seq = 1")
    status, output = cli("export", "run", "votes.csv", "--votes")
    assert status == 0 and "damaged" in output
    expected = [[str(id), "x", "a"] for id in ids[1:]] + [[str(id), "y", "b"] for id in ids]
    assert frame("votes.csv")[["id", "label", "annotator"]].values.tolist() == expected


def test_once_there_are_annotators_the_owners_items_are_leased_too():
    loop = opened()
    answer(loop, "a")
    owners = {item.id for item in loop.ask()}
    assert owners.isdisjoint(item.id for item in loop.ask(annotator="a"))


def test_a_second_spelling_of_a_name_is_refused(cli):
    loop = opened()
    [id, *_] = answer(loop, "team-a")
    with pytest.raises(SettingsError, match="'team-a' already"):
        loop.ask(annotator="Team-A")
    with pytest.raises(SettingsError, match="'team-a' already"):
        loop.tell({id: "x"}, annotator="Team-A")
    label_table(cli)
    cli("team", "run", "--invite", "team-a")
    assert "'team-a' already" in cli("label", "data.csv", "--out", "run", "--annotator", "Team-A")[1]


def test_a_screenful_is_kept_though_its_lease_has_passed_to_someone_else(monkeypatch):
    loop = opened(lease=60)
    id = min(set(range(len(X))) - {item.id for item in loop.ask()})
    session = Session(run_of(loop))
    session.desk.hold(bulk.seat_for(Seat("a")), [id])
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert session.desk.hold(bulk.seat_for(Seat("b")), [id]) == [id]
    bulk.save(session, Seat("a"), [bulk.Answer(str(id), session.key(id), "x")])
    assert session.store.labels() == {id: "x"}


def test_the_note_on_a_skipped_item_is_exported_with_the_votes(cli):
    store = label_table(cli)
    id = next(iter(store.asked()))
    answers.tell(store, {id: None}, Source.PERSON, "a")
    flags.put(store, id, "a", "Is this in scope?")
    cli("export", "run", "votes.csv", "--votes")
    assert frame("votes.csv").alloop_flags.tolist() == ["a: Is this in scope?"]


def test_an_undo_finds_its_item_after_rows_have_moved(tmp_path):
    loop = opened(tmp_path)
    id = loop.ask()[0].id
    annotation = Session(run_of(loop)).answer(OWNERS_TAB, id, "x")
    with pytest.warns(AlloopWarning, match="moved"):
        session = Session(run_of(opened(tmp_path, X[::-1])))
    session.undo(OWNERS_TAB, session.find_answered(str(id), annotation), annotation)
    assert not session.store.labels()


def test_a_vote_from_before_an_edit_is_marked_and_not_held_against_its_author(cli):
    names = [f"row {row}" for row in range(len(X))]
    changed, kept, *_ = answer(opened("run", ids=names), "a", "x")
    edited = X.copy()
    edited[[names.index(changed), names.index(kept)]] += 0.01
    with pytest.warns(AlloopWarning, match="edited"):
        loop = opened("run", edited, ids=names)
    loop.tell({changed: "y", kept: "x"})
    assert "overruled" not in cli("team", "run")[1]
    cli("export", "run", "votes.csv", "--votes")
    votes = frame("votes.csv").query("id == @changed")
    assert votes[["annotator", "alloop_note"]].values.tolist() == [["a", "edited"], ["", ""]]
    cli("export", "run", "labels.csv", "--labels")
    givers = frame("labels.csv").set_index("id").alloop_annotators
    assert [givers[changed], givers[kept]] == ["(owner)", "a|(owner)"]


def test_the_curve_is_said_to_count_votes_once_there_are_second_opinions():
    loop = opened(overlap=1.0)
    session = Session(run_of(loop))
    answer(loop, "a")
    assert session.progress()["curve_unit"] == "label"
    answer(loop, "b")
    assert session.progress()["curve_unit"] == "vote" and session.progress()["labels"] == 6
