import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from label_studio_sdk.converter import Converter
from label_studio_sdk.label_interface import LabelInterface
from openpyxl.comments import Comment
from PIL import Image

import alloop
from alloop.locks import DirectoryLock
from alloop.store.run import Store
from alloop.store.tables import history
from tests.labeling.messages import CLASSES, TEXTS, frame, label_arguments, stored, truth


@pytest.fixture
def run(sheet, cli):
    assert cli(*label_arguments(sheet, "--files"))[0] == 0
    return sheet.parent / "run"


def answer_a_query(cli, run):
    assert cli("export", run, "query.csv")[0] == 0
    query = frame("query.csv")
    query.assign(label=query.text.map(truth)).to_csv("query.csv", index=False)
    assert cli("import", run, "query.csv")[0] == 0
    return query


def test_a_spreadsheet_comes_back_in_part_twice_and_with_conflicts(run, cli):
    cli("export", run, "query.xlsx")
    book = openpyxl.load_workbook("query.xlsx")
    rows = list(book.active.iter_rows(min_row=2))
    assert {row[2].data_type for row in rows} == {"s"} and rows[0][2].value in TEXTS
    ids = [row[0].value for row in rows]
    rows[0][0].value = int(ids[0])  # as a spreadsheet retypes 007
    rows[0][3].value, rows[1][3].value, rows[2][3].value = " <B>Card</b>", "(skip)", "<b>crad</b>"
    book.save("query.xlsx")
    assert "not imported" in cli("export", run, "query.xlsx")[1]
    status, output = cli("import", run, "query.xlsx")
    assert status == 1 and "1 label and 1 skip;" in output and "Row 4: Unknown label" in output
    assert "0 labels and 0 skips; 2 stored already" in cli("import", run, "query.xlsx")[1]
    pd.DataFrame({"sample_id": ids[:1], "label": ["'=money"]}).to_csv("other.csv", index=False)
    assert "Conflict" in cli("import", run, "other.csv")[1] and stored(run) == {ids[0]: CLASSES[0]}
    assert cli("import", run, "other.csv", "--overwrite")[0] == 0 and stored(run) == {ids[0]: CLASSES[1]}


def test_a_file_from_another_run_stores_nothing(run, cli):
    cli("export", run, "query.csv")
    frame("query.csv").assign(label=CLASSES[0], sample_key="k0123456789").to_csv("query.csv", index=False)
    assert "another run" in cli("import", run, "query.csv")[1] and not stored(run)


def annotation(number, task, label, cancelled=False):
    result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [label]}}]
    times = {"created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z", "lead_time": 1.0}
    return {
        "id": number,
        "task": task,
        "completed_by": 1,
        "was_cancelled": cancelled,
        "result": result if label else [],
        **times,
    }


@pytest.mark.parametrize("form", ["JSON", "JSON_MIN", "CSV"])
def test_label_studio_accepts_our_files_and_we_read_its_exports(form, run, cli, tmp_path):
    answer_a_query(cli, run)
    cli("export", run, "tasks.json", "--suggest")
    config, tasks = (tmp_path / "tasks.xml").read_text(), json.loads((tmp_path / "tasks.json").read_text())
    interface = LabelInterface(config)
    interface.validate()
    assert interface.get_control("label").labels == CLASSES
    for task in tasks:
        assert interface.validate_task({"data": task["data"]}) and interface.validate_prediction(
            task["predictions"][0]
        )
        assert 0 <= task["predictions"][0]["score"] <= 1
    given = [[(CLASSES[1],)], [(None, True)], [(CLASSES[0],), (CLASSES[1],)], [(None,)]]
    for number, (task, annotations) in enumerate(zip(tasks, given, strict=True), 100):
        task |= {
            "id": number,
            "predictions": [7],
            "annotations": [annotation(number + 50 * at, number, *a) for at, a in enumerate(annotations)],
        }
    (tmp_path / "raw.json").write_text(json.dumps(tasks))
    Converter(config, str(tmp_path)).convert(
        str(tmp_path / "raw.json"), str(tmp_path / "out"), form, is_dir=False
    )
    (exported,) = (tmp_path / "out").iterdir()
    before = stored(run)
    for _ in range(2):
        assert "Conflict: the file gives" in cli("import", run, exported)[1]
        assert stored(run) == before | {tasks[0]["data"]["sample_id"]: CLASSES[1]}


def test_they_leave_with_their_table_and_a_model(run, cli, tmp_path):
    for _ in range(3):
        answer_a_query(cli, run)
    assert "randomly chosen labels" in cli("predict", run)[1]
    table = frame(run / "labelled.csv")
    assert table.id.tolist() == [f"{row:03}" for row in range(60)]
    assert table.text.tolist() == ["'" + text for text in TEXTS]
    assert set(table.id[table.alloop_source == "label"]) == set(stored(run))
    assert ((table.alloop_confidence == "") == (table.alloop_source == "label")).all()
    assert table.alloop_label.str.lstrip("'").tolist() == [truth(text) for text in TEXTS]
    shutil.move(run / "model.safetensors", tmp_path)
    (tmp_path / "new.csv").write_text("note; TEXT\nx;the money please\ny;a card that broke\n")
    assert cli("predict", "model.safetensors", "new.csv", "--out", "new.jsonl")[0] == 0
    assert pd.read_json("new.jsonl", lines=True).alloop_label.tolist() == CLASSES[::-1]
    assert alloop.load_model("model.safetensors").predict(["send money"]).prediction.tolist() == CLASSES[1:]
    assert "being read" in cli("predict", "model.safetensors", "new.csv", "--out", "new.csv")[1]
    assert "not known yet" in cli("report", run)[1]


def test_new_rows_a_new_class_and_a_move_keep_every_label(run, sheet, cli, tmp_path):
    for _ in range(2):
        answer_a_query(cli, run)
    before = stored(run)
    with sheet.open("a") as file:
        file.write("new-1,a brand new phone,phone\nnew-2,one more phone,\n")
    assert cli(*label_arguments(sheet, "--files", classes=[*CLASSES, "phone"]))[0] == 0
    (tmp_path / "moved").mkdir()
    for path in (run, sheet):
        shutil.move(path, tmp_path / "moved")
    assert not set(answer_a_query(cli, "moved/run").sample_id) & set(before)
    assert stored(tmp_path / "moved/run").items() > (before | {"new-1": "phone"}).items()
    assert alloop.load_model("moved/run").classes == [*CLASSES, "phone"]
    shutil.move("moved/run", "alone")
    assert cli("export", "alone")[0] == 0
    shutil.move("moved/messages.csv", "renamed.csv")
    with pytest.warns(alloop.AlloopWarning, match="as they were when asked.*--data"):
        assert cli("export", "alone", "as asked.csv")[0] == 0
    assert cli("export", "alone", "--data", "renamed.csv")[0] == 0
    assert frame("as asked.csv").equals(frame("alone/query.csv"))


def test_a_query_shows_an_edited_row_as_it_is_now(run, sheet, cli):
    asked = set(Store.existing(run).asked())
    table = frame(sheet)
    table.loc[~table.id.isin(asked), "text"] += " edited"
    table.to_csv(sheet, index=False)
    assert cli("export", run)[0] == 0
    table.loc[table.id == min(asked), "text"] += " edited"
    table.to_csv(sheet, index=False)
    assert cli("export", run)[0] == 0
    query = frame(run / "query.csv")
    assert query.sample_id[query.text.str.endswith(" edited")].tolist() == [min(asked)]


def test_a_workbook_of_numbers_and_categories_keeps_its_types(cli, tmp_path):
    size = np.arange(30.0)
    table = pd.DataFrame(
        {
            "size": [None, *size[1:]],
            "colour": ["red", "blue"] * 15,
            "label": np.where(size < 15, "small", "big"),
        }
    )
    table.loc[5:24, "label"] = None
    table.to_excel("parts.xlsx", index=False)
    output = cli("inspect", "parts.xlsx")[1]
    assert (
        "size (number), colour (category)" in output
        and "10 known, 20 to ask" in output
        and "lacks 1 of" in output
    )
    cli("label", "parts.xlsx", "--out", "run", "--files")
    assert cli("predict", "run")[0] == 0
    result = pd.read_excel("run/labelled.xlsx", dtype=object)
    assert result["size"][1:].tolist() == size[1:].tolist()
    assert result.alloop_label[[6, 23]].tolist() == ["small", "big"]


def test_a_folder_of_pictures(cli, tmp_path):
    for at, name in enumerate(["dark/a.png", "light/b.png", "c.png", "d.jpg"]):
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (8, 8), ("black", "white", "#111", "#eee")[at]).save(tmp_path / "photos" / name)
    cli("label", "photos", "--out", "photos/run", "--files", "--model", "cnn")
    cli("export", "photos/run", "tasks.json")
    task = json.loads((tmp_path / "tasks.json").read_text())[0]
    assert task["data"]["image"].startswith("data:image/png") and LabelInterface(
        (tmp_path / "tasks.xml").read_text()
    ).validate_task(task)
    assert cli("export", "photos/run")[0] == cli("predict", "photos/run")[0] == 0
    guesses = alloop.load_model("photos/run").predict(tmp_path / "photos").set_index("id").prediction
    assert guesses.to_dict() == {
        "c.png": "dark",
        "d.jpg": "light",
        "dark/a.png": "dark",
        "light/b.png": "light",
    }


def test_the_users_own_table_is_never_overwritten(run, sheet, cli):
    before = sheet.read_bytes()
    shutil.copy(sheet, "copy.csv")
    for arguments in (
        ["export", run, sheet, "--overwrite"],
        ["predict", run, "--out", sheet],
        ["export", run, "copy.csv"],
    ):
        assert cli(*arguments)[0] == 1
    assert sheet.read_bytes() == before


def test_commands_leave_a_simulated_runs_hidden_labels_hidden(cli):
    alloop.Loop(alloop.load_data("iris"), initial=10, budget=10, directory="run").run()
    assert cli("predict", "run")[0] == cli("export", "run")[0] == 0
    assert len(stored(Path("run"))) == 10


def test_a_label_cell_never_silently_replaces_an_answer(run, sheet, cli):
    id = answer_a_query(cli, run).sample_id[0]
    before, table = stored(run), frame(sheet)
    table.loc[table.id == id, "label"] = next(name for name in CLASSES if name != before[id])
    table.to_csv(sheet, index=False)
    with pytest.warns(UserWarning, match=f"contradict .*{id}"):
        cli("predict", run)
    assert stored(run) == before


def test_a_refused_command_adds_no_class_and_labels_outlive_their_data(run, sheet, cli):
    answer_a_query(cli, run)
    assert "seed was 0" in cli(*label_arguments(sheet, "--files", "--seed", 3, classes=["typo"]))[1]
    assert "typo" not in cli("status", run)[1]
    sheet.unlink()
    assert cli("report", run)[0] == 0 and set(frame(run / "labels.csv").id) == set(stored(run))


@pytest.mark.parametrize("command", [("predict", "run", "t.csv"), ("prioritize", "t.csv", "--run", "run")])
def test_a_runs_model_knows_the_answers_that_were_just_imported(command, cli, tmp_path):
    pd.DataFrame({"x": range(30), "churn": [0, 1, 0] + [None] * 27}).to_csv("t.csv", index=False)
    start = ("label", "t.csv", "--out", "run", "--files", "--initial", 3, "--holdout", 0)
    assert "--label" in cli(*start)[1] and "filled cell of 'churn'" in cli(*start, "--classes", "0,1")[1]
    assert cli(*start, "--label", "churn")[0] == cli("predict", "run")[0] == cli("export", "run")[0] == 0
    assert history(Store.existing(tmp_path / "run")).labels.tolist() == [3]
    pd.read_csv("run/query.csv").assign(label=1).to_csv("run/query.csv", index=False)
    assert cli("import", "run", "run/query.csv")[0] == cli(*command)[0] == 0
    assert history(Store.existing(tmp_path / "run")).labels.tolist() == [3, 23]


def test_a_run_names_only_code_in_the_working_directory_and_guards_its_table(cli, tmp_path):
    pd.DataFrame({"x": range(30), "label": ["a", "b"] + [None] * 28}).to_csv("t.csv", index=False)
    (tmp_path / "new.csv").write_text("x\n3\n")
    (tmp_path / "own_head.py").write_text("import torch\ndef head(): return torch.nn.Linear(1, 2)")
    assert cli("label", "t.csv", "--out", "run", "--files", "--model", "own_head:head")[0] == 0
    assert cli("predict", "run")[0] == 0
    assert "being read" in cli("predict", "run", "new.csv", "--model", "own_head:head", "--out", "t.csv")[1]
    (tmp_path / "run/planted.py").write_text("raise SystemExit('it ran')")
    store = Store.existing(tmp_path / "run")
    for reference in ("run/planted:head", "os:getcwd"):
        store.put("references", {"model": reference})
        store.put("settings", {**store.get("settings"), "model": reference})
        assert "--model as module:name" in cli("predict", "run")[1]


def test_a_named_encoding_is_remembered_and_serves_answers_and_new_inputs(cli, tmp_path):
    def write(name, table):
        table.to_csv(name, index=False, encoding="cp1251")

    write("t.csv", pd.DataFrame({"text": ["да", "нет", "да да", "нет нет"]}))
    assert "'да'" in cli("inspect", "t.csv", "--encoding", "cp1251")[1]
    start = ["--classes", "да,нет", "--model", "linear", "--holdout", 0, "--encoding", "cp1251"]
    assert (
        cli("label", "t.csv", "--out", "run", "--files", *start)[0] == cli("export", "run", "q.csv")[0] == 0
    )
    query = frame("q.csv")
    write("q.csv", query.assign(label=query.text.str.split().str[0]))
    assert cli("import", "run", "q.csv", "--encoding", "cp1251")[0] == 0
    assert stored("run") == {0: "да", 1: "нет", 2: "да", 3: "нет"}
    assert cli("predict", "run", "t.csv", "--encoding", "cp1251")[0] == 0
    assert frame("predictions.csv").alloop_label.tolist() == ["да", "нет"] * 2
    assert cli("prioritize", "t.csv", "--run", "run", "--encoding", "cp1251")[0] == 0
    assert frame("ranking.csv").sort_values("id").prediction.tolist() == ["да", "нет"] * 2


@pytest.mark.parametrize("column", ["was_cancelled", "annotation_id"])
def test_an_input_is_not_taken_for_a_column_of_label_studio(tmp_path, cli, column):
    orders = tmp_path / "orders.csv"
    pd.DataFrame({"text": TEXTS, column: ["true", "false"] * 30, "was_cancelled": "true"}).to_csv(
        orders, index=False
    )
    cli(
        *label_arguments(
            orders, "--files", "--id", "", "--inputs", ",".join({"text", column, "was_cancelled"})
        )
    )
    query = answer_a_query(cli, tmp_path / "run")
    assert set(query.was_cancelled) == {"true"}
    assert stored(tmp_path / "run") == {int(id): truth(TEXTS[int(id)]) for id in query.sample_id}


def test_a_skip_over_a_label_is_said(run, cli):
    query = answer_a_query(cli, run)
    query.assign(label="(skip)").to_csv("skips.csv", index=False)
    assert "does not replace a label" in cli("import", run, "skips.csv", "--overwrite")[1]
    assert len(stored(run)) == 4


def test_numbers_that_a_workbook_rounds_are_no_conflict(tmp_path, cli):
    loop = alloop.Loop(alloop.Data(np.eye(4), task="regression"), "linear", "random", directory="run")
    loop.tell({item.id: 0.1 + 0.2 for item in loop.ask()})
    cli("export", "run", "labels.xlsx", "--labels")
    assert "4 stored already" in cli("import", "run", "labels.xlsx")[1]
    pd.DataFrame({"id": [0], "label": [0.3000001]}).to_csv("other.csv", index=False)
    assert "Conflict" in cli("import", "run", "other.csv")[1]


def test_comments_in_an_exported_workbook_are_kept(run, cli):
    cli("export", run, "query.xlsx")
    book = openpyxl.load_workbook("query.xlsx")
    book.active["C2"].comment = Comment("Ask the bank", "me")
    book.save("query.xlsx")
    with pytest.warns(alloop.AlloopWarning, match="is kept as"):
        cli("export", run, "query.xlsx")
    (kept,) = Path().glob("query.kept-*.xlsx")
    assert openpyxl.load_workbook(kept).active["C2"].comment.text == "Ask the bank"


def test_answers_are_imported_during_a_sitting(run, cli):
    cli("export", run, "query.csv")
    frame("query.csv").assign(label=CLASSES[0]).to_csv("query.csv", index=False)
    with DirectoryLock(run).held():
        assert cli("import", run, "query.csv")[0] == 0
    assert list(stored(run).values()) == [CLASSES[0]] * 4


def test_status_counts_only_what_a_lowered_budget_will_ask(sheet, run, cli):
    cli(*label_arguments(sheet, "--files", "--budget", 3))
    assert "3 unanswered" in cli("status", run)[1]


def test_header_and_separator_reach_every_command(tmp_path, cli):
    def write(name, table):
        Path(name).write_text("title~of,the;file\n" + table.to_csv(sep="~", index=False))

    layout = ["--header", 2, "--separator", "~"]
    texts = [f"{('my card', 'the money')[row % 2]}, no; {row}, please" for row in range(20)]
    table = pd.DataFrame({"text": texts, "branch": "north"})
    write("odd.csv", table)
    assert repr(texts[0]) in cli("inspect", "odd.csv", "--inputs", "text", *layout)[1]
    assert cli(*label_arguments(tmp_path / "odd.csv", "--files", "--inputs", "text", *layout))[0] == 0

    cli("export", "run", "query.csv")  # which remembers them
    query = frame("query.csv")
    write("answers.csv", query.assign(label=query.text.map(truth)))
    assert cli("import", "run", "answers.csv", *layout)[0] == 0
    assert stored("run") == {int(id): truth(texts[int(id)]) for id in query.sample_id}

    write("new.csv", table[:5])
    assert "Wrote 5 predictions" in cli("predict", "run", "new.csv", *layout)[1]


@pytest.mark.parametrize("name", ["query.csv", "query.xlsx"])
def test_columns_that_were_sorted_apart_store_no_wrong_label(run, cli, name):
    cli("export", run, name)
    query = frame(name) if name.endswith("csv") else pd.read_excel(name, dtype=str, engine="openpyxl")
    keys = query.sample_key.tolist()
    query["text"] = query.text.to_numpy()[[1, 0, 2, 3]]
    query["label"] = query.text.map(truth)
    query.loc[3, "text"] = "a mended typo"
    query.to_csv("sorted.csv", index=False)
    status, output = cli("import", run, "sorted.csv")
    assert status == 1 and f"make the sample_key {keys[1]}" in " ".join(output.split())
    assert set(stored(run)) == set(query.sample_id[2:])

    query["sample_key"] = [keys[row] for row in (1, 0, 2, 3)]
    query.to_csv("sorted.csv", index=False)
    assert cli("import", run, "sorted.csv")[0] == 0
    assert stored(run) == {id: truth(TEXTS[int(id)]) for id in query.sample_id}


def test_answers_typed_over_the_suggestions_are_not_lost(run, cli):
    answer_a_query(cli, run)
    cli("export", run, "query.csv", "--suggest")
    assert "4 blank" in " ".join(cli("import", run, "query.csv")[1].split())
    query = frame("query.csv")
    query.loc[0, "suggestion"] = CLASSES["money" not in query.suggestion[0]]
    query.to_csv("query.csv", index=False)
    status, output = cli("import", run, "query.csv")
    assert status == 1 and "Row 2: The suggestion was changed" in output and "Row 3" not in output
    assert "not imported" in cli("export", run, "query.csv")[1]
    assert frame("query.csv").equals(query)


def test_a_query_keeps_the_file_of_labels_that_it_replaces(run, cli):
    answer_a_query(cli, run)
    cli("export", run, "all.csv", "--labels")
    cli("export", run, "all.csv", "--labels")
    labels = Path("all.csv").read_bytes()
    with pytest.warns(alloop.AlloopWarning, match="is kept as"):
        cli("export", run, "all.csv")
    assert [path.read_bytes() for path in Path().glob("all.kept-*")] == [labels]


def test_exported_pictures_never_join_a_folder_of_the_user(cli):
    pool = Path("cats-images")
    pool.mkdir()
    for number in range(8):
        Image.new("RGB", (8, 8), (number, 0, 9)).save(pool / f"{number}.png")
    before = set(pool.iterdir())
    cli(*label_arguments(pool, "--files"))
    for _ in range(2):
        cli("export", "run", "cats.csv")
        assert {Path(name).parent.name for name in frame("cats.csv").file} == {"cats-images-2"}
    assert set(pool.iterdir()) == before
