"""A team's work goes out to files and comes back, and every vote stays its author's."""

import json
import time
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from label_studio_sdk.converter import Converter

import alloop
from alloop.labeling.project import Project
from alloop.locks import DirectoryLock
from alloop.loop import answers
from alloop.loop.supply import Supply
from alloop.store import flags, leases
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.store.tables import vote_table
from tests.labeling.messages import CLASSES, TEXTS, frame, label_arguments, stored, truth
from tests.labeling.test_exchange import annotation

CARD, MONEY = CLASSES
RUN = Path("run")


@pytest.fixture
def start(sheet, cli):
    def begin(*more):
        assert cli(*label_arguments(sheet, "--files", "--strategy", "random", "--holdout", 0, *more))[0] == 0
        return Store.existing(RUN)

    return begin


def hand_out(cli, name, *more):
    status, output = cli("export", RUN, f"{name}.csv", "--annotator", name, *more)
    assert status == 0 and "Wrote" in output, output
    return frame(f"{name}.csv")


def votes():
    table = vote_table(Store.existing(RUN))
    return {(row.id, row.annotator): row.label for row in table.itertuples()}


def test_each_person_gets_items_of_their_own_for_days(start, cli):
    store = start()
    first = hand_out(cli, "a")
    second = hand_out(cli, "b")
    assert cli("export", RUN, "mine.csv")[0] == 0
    ids = [*first.sample_id, *second.sample_id, *frame("mine.csv").sample_id]
    assert len(ids) == len(set(ids)) == 12
    assert all(6.9 < (lease.until - time.time()) / 86400 < 7 for lease in leases.read(store))
    assert "a: 4, b: 4, (owner): 4" in cli("status", RUN)[1]

    first.assign(label=[CARD, "(skip)", "", ""]).to_csv("a.csv", index=False)
    assert "for those of 'a'" in cli("import", RUN, "a.csv")[1]
    assert votes() == {(ids[0], "a"): CARD, (ids[1], "a"): None}
    assert hand_out(cli, "a", "--lease", 1e-6).sample_id.tolist() == ids[2:4]
    assert hand_out(cli, "c").sample_id.tolist()[:2] == ids[2:4]
    assert "annotator 'a' already" in cli("export", RUN, "--annotator", "A")[1]
    assert "--lease is a number" in cli("export", RUN, "--lease", "nan")[1]
    assert "applies to a query" in cli("export", RUN, "--labels", "--annotator", "a")[1]


def test_an_export_that_is_refused_holds_no_items(start, cli):
    store = start()
    Path("mine.csv").write_text("notes\nof mine\n")
    assert cli("export", RUN, "mine.csv", "--annotator", "a")[0] == 1 and not leases.read(store)


def test_someone_alone_leases_nothing(start, cli):
    store = start()
    assert "kept for this file" not in cli("export", RUN)[1] and not leases.read(store)


def test_second_opinions_by_file_are_votes_and_no_file_overrules_by_itself(start, cli):
    start("--overlap", 1)
    first = hand_out(cli, "a").drop(columns="alloop_annotator")
    first.assign(label=CARD).to_csv("a.csv", index=False)
    assert cli("import", RUN, "a.csv", "--annotator", "a")[0] == 0
    assert "4 stored already" in cli("import", RUN, "a.csv")[1]
    first.assign(label=MONEY).to_csv("b.csv", index=False)
    status, output = cli("import", RUN, "b.csv")
    assert status == 1 and "Pass --annotator NAME" in output and len(votes()) == 4

    assert cli("export", RUN, "mine.csv")[0] == 0
    frame("mine.csv").assign(label=[CARD, MONEY, MONEY, MONEY]).to_csv("mine.csv", index=False)
    assert cli("import", RUN, "mine.csv")[0] == 0
    assert "4 stored already" in cli("import", RUN, "mine.csv")[1]
    with Store.existing(RUN).state() as state:
        assert len(state.disputed) == 3 and state.spent == 8

    first.assign(label=MONEY)[:1].to_csv("last word.csv", index=False)
    assert "overrule the votes" in cli("import", RUN, "last word.csv", "--overwrite")[1]
    assert stored(RUN)[first.sample_id[0]] == MONEY and votes()[first.sample_id[0], "a"] == CARD


def test_files_go_out_and_come_back_while_the_page_is_served(start, cli, sheet):
    start()
    supply = Supply(Project.read(RUN, None).open_run())
    on_screen = supply.desk.take(leases.Seat(None, "a tab"), 1)[0].id
    supply.begin()
    with DirectoryLock(RUN).held():
        query = hand_out(cli, "a")
        assert len(query) == 4 and on_screen not in set(query.sample_id)
        assert supply.desk.take(leases.Seat("b", "a tab"), 1)[0].id not in set(query.sample_id)
        query.assign(label=CARD).to_csv("a.csv", index=False)
        assert cli("import", RUN, "a.csv")[0] == 0
    assert supply.desk._store.labels() == dict.fromkeys(query.sample_id, CARD)


def test_a_run_from_python_hands_out_what_is_free(cli):
    loop = alloop.Loop(alloop.Data(TEXTS, classes=CLASSES), "linear", "random", initial=4, directory=RUN)
    loop.ask()
    mine = hand_out(cli, "a").sample_id.astype(int)
    assert "No item is free" in cli("export", RUN, "--annotator", "b")[1]
    assert not {item.id for item in loop.ask(annotator="b")} & set(mine)


@pytest.mark.parametrize("form", ["JSON", "JSON_MIN", "CSV"])
def test_label_studios_users_become_annotators(form, start, cli):
    def exported(given):
        annotated = []
        for number, (task, by_user) in enumerate(zip(tasks, given, strict=False), 1):
            made = [
                annotation(10 * number + user, number, label) | {"completed_by": user}
                for user, label in by_user.items()
            ]
            annotated.append(task | {"id": number, "annotations": made})
        Path("raw.json").write_text(json.dumps(annotated))
        folder = Path(f"out-{len(given)}")
        Converter(Path("tasks.xml").read_text(), ".").convert("raw.json", str(folder), form, is_dir=False)
        return next(folder.iterdir())

    start()
    cli("export", RUN, "tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    ids = [task["data"]["sample_id"] for task in tasks]
    assert cli("import", RUN, exported([{1: CARD}]))[0] == 0
    both = exported([{1: CARD, 2: MONEY}, {1: CARD, 2: MONEY, 3: MONEY}])
    assert "Leave --annotator out" in cli("import", RUN, both, "--annotator", "a")[1]
    for _ in range(2):
        assert cli("import", RUN, both)[0] == 0
        assert votes() == {
            (ids[0], None): CARD,
            (ids[0], "label-studio-2"): MONEY,
            (ids[1], "label-studio-1"): CARD,
            (ids[1], "label-studio-2"): MONEY,
            (ids[1], "label-studio-3"): MONEY,
        }
    assert stored(RUN)[ids[1]] == MONEY and Store.existing(RUN).spent() == 5


@pytest.fixture
def team(start):
    """The ids of an item that is agreed, disputed, settled, given in bulk, and skipped."""
    store = start("--initial", 5, "--budget", 40)
    ids = list(store.asked())
    agreed, disputed, settled, bulk, skipped = ids
    answers.tell(store, {agreed: CARD, disputed: CARD, settled: CARD, skipped: None}, Source.PERSON, "=a")
    answers.tell(store, {agreed: CARD, disputed: MONEY, settled: MONEY}, Source.PERSON, "b")
    answers.tell(store, {disputed: MONEY}, Source.PERSON, "c")
    answers.tell(store, {bulk: MONEY}, Source.BULK, "c")
    answers.tell(store, {settled: MONEY}, Source.PERSON)
    flags.put(store, disputed, "=a", "@which?")
    return ids


def test_the_labels_say_whose_they_are(team, cli):
    assert "1 skipped item is not among them" in cli("export", RUN, "all.csv", "--labels")[1]
    table = frame("all.csv")
    assert list(table)[:5] == ["id", "label", "round", "sample_key", "text"] and table.id.tolist() == team[:4]
    assert table.iloc[:, 5:].to_dict("list") == {
        "alloop_annotators": ["'=a|b", "b|c", "b|(owner)", "c"],
        "alloop_votes": ["2", "3", "2", "1"],
        "alloop_note": ["", "disputed", "settled", "bulk"],
        "alloop_flags": ["", "'=a: @which?", "", ""],
    }
    assert "4 stored already" in cli("import", RUN, "all.csv")[1]
    assert list(Project.read(Path("new"), "all.csv").reading.options["inputs"]) == ["text"]


def test_every_vote_is_exported(team, cli):
    assert cli("export", RUN, "votes.xlsx", "--votes")[0] == 0
    assert "f" not in {cell.data_type for row in openpyxl.load_workbook("votes.xlsx").active for cell in row}
    table = pd.read_excel("votes.xlsx", dtype=object, engine="openpyxl").replace({float("nan"): None})
    columns = ["id", "label", "annotator", "source", "current"]
    assert table[columns].values.tolist() == vote_table(Store.existing(RUN))[columns].values.tolist()
    assert table.text.tolist() == [TEXTS[int(id)] for id in table.id]
    assert table.id[table.alloop_note == "skipped"].tolist() == team[4:]
    assert "not read back" in cli("import", RUN, "votes.xlsx")[1]
    for command in ("report", "predict"):
        assert cli(command, RUN)[0] == 0 and len(frame(RUN / "votes.csv")) == len(table) == 10
        (RUN / "votes.csv").unlink()
    notes = frame(RUN / "labelled.csv").set_index("id").alloop_note
    assert notes[notes != ""].to_dict() == {team[1]: "disputed", team[4]: "skipped"}


def test_a_correction_in_the_table_is_the_owners_ruling_or_a_named_vote(team, cli):
    cli("predict", RUN)
    table = frame(RUN / "labelled.csv")
    table.loc[table.id == team[0], "alloop_label"] = MONEY
    table.to_csv("mine.csv", index=False)
    assert cli("import", RUN, "mine.csv", "--annotator", "c")[0] == 0
    assert votes()[team[0], "c"] == MONEY and stored(RUN)[team[0]] == CARD
    assert "overrule the votes" in cli("import", RUN, "mine.csv")[1] and stored(RUN)[team[0]] == MONEY


def test_status_tells_votes_from_items(team, cli):
    for command in ("status", "inspect"):
        said = " ".join(cli(command, RUN)[1].split())
        assert "messages.csv Items 60" in said and "Labels 4 items Votes 8 of 40 Skipped 1" in said
        assert "=a: 3, b: 3, c: 2" in said and "Disagreements 1 open Flagged items 1" in said


def test_the_report_tells_of_the_team_and_the_classes(start, cli):
    store = start("--holdout", 0.5, "--initial", 12)
    labels = {id: truth(TEXTS[int(id)]) for id in store.asked()}
    for name in ("<i>a", "b"):
        answers.tell(store, labels, Source.PERSON, name)
    cli("predict", RUN)
    assert cli("report", RUN)[0] == 0
    html = (RUN / "report.html").read_text()
    cards = list(labels.values()).count(CARD)
    assert "<td>&lt;i&gt;a</td><td>12</td>" in html and "<td>Votes</td><td>24</td>" in html
    assert f"<td>&lt;b&gt;card&lt;/b&gt;</td><td>{cards}</td>" in html


@pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")
def test_a_removed_rows_label_is_exported_but_not_under_another_rows_number(cli):
    data = pd.DataFrame({"text": TEXTS[:12], "label": [truth(text) for text in TEXTS[:4]] + [None] * 8})
    data.to_csv("data.csv", index=False)
    cli("label", "data.csv", "--out", RUN, "--files", "--model", "linear", "--initial", 5, "--holdout", 0)
    cli("export", RUN, "before.csv", "--labels")
    data[1:].to_csv("data.csv", index=False)
    assert "1 of them are of rows that have left" in cli("export", RUN, "all.csv", "--labels")[1]
    cli("export", RUN, "votes.csv", "--votes")
    cli("report", RUN)
    for name in ("all.csv", "votes.csv", RUN / "labels.csv"):
        table = frame(name).sort_values("id")
        assert table[["id", "label", "alloop_note"]].values.tolist()[:2] == [
            ["", CARD, "removed"],
            ["0", "'" + MONEY, ""],
        ]
    assert frame("all.csv").text.tolist() == ["'" + text for text in TEXTS[1:4]] + [""]
    assert "Removed rows 1 with a label" in " ".join(cli("status", RUN)[1].split())
    for name in ("before.csv", "all.csv"):
        status, output = cli("import", RUN, name, "--overwrite")
        assert status == 0 and "4 stored already" in output
