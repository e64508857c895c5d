"""Labels that are sets of classes, through files."""

import json

import openpyxl
import pandas as pd
import pytest
from label_studio_sdk.converter import Converter
from label_studio_sdk.label_interface import LabelInterface

from tests.labeling.messages import TOPIC_TEXTS, TOPICS, frame, set_arguments, stored, topics_of


@pytest.fixture
def run(sets_sheet, cli):
    status, output = cli(*set_arguments(sets_sheet, "--files", "--initial", 12, "--query-size", 6))
    assert status == 0, output
    return sets_sheet.parent / "run"


def cell(text):
    return "|".join(topics_of(text)) or "(none)"


def answer_a_query(cli, run):
    assert cli("export", run, "query.csv", "--suggest")[0] == 0
    query = frame("query.csv")
    query.assign(label=query.text.map(cell)).to_csv("query.csv", index=False)
    assert cli("import", run, "query.csv")[0] == 0
    return query


def test_a_spreadsheet_tells_the_empty_set_from_a_blank_and_a_skip(run, cli):
    assert "(none)" in cli("export", run, "query.xlsx")[1]
    book = openpyxl.load_workbook("query.xlsx")
    assert not book.active.data_validations.dataValidation
    rows = list(book.active.iter_rows(min_row=2))
    ids = [int(row[0].value) for row in rows]
    for row, typed in zip(rows, [" Fee; CARD", "(none)", "(skip)", "card|fea", "pin"], strict=False):
        row[3].value = typed
    book.save("query.xlsx")
    status, output = cli("import", run, "query.xlsx")
    assert status == 1 and "3 labels and 1 skip;" in output and "7 blank" in output
    assert "Row 5: Unknown label 'fea'" in output
    assert stored(run) == {ids[0]: ["card", "fee"], ids[1]: [], ids[4]: ["pin"]}

    pd.DataFrame({"sample_id": ids[:2], "label": ["card|fee", "pin"]}).to_csv("other.csv", index=False)
    output = cli("import", run, "other.csv")[1]
    assert "1 stored already" in output and "stored as '(none)', but the file says 'pin'" in output
    status = cli("status", run)[1]
    assert "card: 1, fee: 1, pin: 1" in status and "Labels      3\n" in status


def annotation(number, names, cancelled=False):
    result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": names}}]
    return {
        "id": number,
        "completed_by": 1,
        "was_cancelled": cancelled,
        "result": result if names else [],
        "created_at": "2026-01-01T00:00:00Z",
    }


@pytest.mark.parametrize("form", ["JSON", "JSON_MIN", "CSV"])
def test_label_studio_accepts_several_choices_and_we_read_its_exports(form, run, cli, tmp_path):
    answer_a_query(cli, run)
    cli("export", run, "tasks.json", "--suggest")
    cli("export", run, "same.csv", "--suggest")
    config = (tmp_path / "tasks.xml").read_text()
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    interface = LabelInterface(config)
    interface.validate()
    assert interface.get_control("label").attr["choice"] == "multiple"
    for task, suggestion in zip(tasks, frame("same.csv").suggestion, strict=True):
        (prediction,) = task["predictions"]
        assert interface.validate_task({"data": task["data"]}) and interface.validate_prediction(prediction)
        names = [name for result in prediction["result"] for name in result["value"]["choices"]]
        assert ("|".join(names) or "(none)") == suggestion and 0 <= prediction["score"] <= 1

    given = [
        [annotation(1, ["pin", "card"]), annotation(2, ["card", "pin"])],
        [annotation(3, ["fee"])],
        [annotation(4, [])],
        [annotation(5, [], cancelled=True)],
        [],
        [annotation(6, []), annotation(7, ["fee"])],
    ]
    for number, (task, annotations) in enumerate(zip(tasks, given, strict=True), 100):
        task |= {"id": number, "annotations": annotations}
    (tmp_path / "raw.json").write_text(json.dumps(tasks))
    Converter(config, str(tmp_path)).convert("raw.json", "out", form, is_dir=False)
    (exported,) = (tmp_path / "out").iterdir()
    ids = [int(task["data"]["sample_id"]) for task in tasks]
    before = stored(run)
    for _ in range(2):
        assert f"the file gives {ids[5]} the labels" in cli("import", run, exported)[1]
        assert stored(run) == before | {ids[0]: ["card", "pin"], ids[1]: ["fee"], ids[2]: []}


def test_results_hold_cells_in_spreadsheets_and_lists_elsewhere(run, cli, tmp_path):
    for _ in range(3):
        answer_a_query(cli, run)
    truth = [topics_of(text) for text in TOPIC_TEXTS]
    cells = [cell(text) for text in TOPIC_TEXTS]
    assert "Micro-F1" in cli("predict", run)[1]
    table = frame(run / "labelled.csv")
    assert table.alloop_label.tolist() == cells
    assert set(table.index[table.alloop_source == "label"]) == set(stored(run))
    for name in ("all.xlsx", "all.jsonl", "all.parquet"):
        assert cli("predict", run, "--out", name)[0] == 0
    assert pd.read_excel("all.xlsx").alloop_label.tolist() == cells
    assert pd.read_json("all.jsonl", lines=True).alloop_label.tolist() == truth
    assert [list(label) for label in pd.read_parquet("all.parquet").alloop_label] == truth

    (tmp_path / "new.csv").write_text(f"text\n{TOPIC_TEXTS[0]}\n{TOPIC_TEXTS[3]}\n")
    assert cli("predict", run, "new.csv")[0] == 0
    assert frame("predictions.csv").alloop_label.tolist() == ["(none)", "card|fee"]

    assert cli("report", run)[0] == 0 and "micro-f1" in (run / "report.html").read_text().lower()
    labels = frame(run / "labels.csv")
    assert labels.label.tolist() == [cells[int(id)] for id in labels.id] and len(labels) == 24


def test_inspect_counts_each_class_of_a_list_column(cli):
    labels = [["card", "fee"], [], ["card"], None]
    pd.DataFrame({"text": TOPIC_TEXTS[:4], "labels": labels}).to_json("t.jsonl", orient="records", lines=True)
    output = cli("inspect", "t.jsonl")[1]
    assert "multilabel" in output and "3 known, 1 to ask" in output and "card: 2, fee: 1" in output
    assert TOPICS[2] not in output
