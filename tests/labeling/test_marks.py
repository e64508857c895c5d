"""Spans go out to files and come back."""

import json

import numpy as np
import pandas as pd
import pytest
from label_studio_sdk.label_interface import LabelInterface

from alloop.readers import load
from alloop.store.run import Store
from tests.tasks.samples import span
from tests.trips import trips

TEXTS, LABELS = trips(40)


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def stored(tmp_path):
    return Store.existing(tmp_path / "run", read_only=True).labels()


@pytest.fixture
def begun(cli, tmp_path):
    """A run whose first query, of 20 texts, is answered."""
    write_lines(tmp_path / "trips.jsonl", [{"text": text} for text in TEXTS])
    flags = [
        "--task",
        "spans",
        "--classes",
        "city,day",
        "--model",
        "tagger",
        "--holdout",
        0,
        "--query-size",
        5,
    ]
    code, said = cli("label", "trips.jsonl", "--out", "run", *flags)
    assert code == 1
    assert "use --web or --files" in said
    assert not (tmp_path / "run").exists()
    assert cli("label", "trips.jsonl", "--out", "run", "--files", *flags)[0] == 0
    assert cli("export", "run")[0] == 0
    query = tmp_path / "run" / "query.jsonl"
    write_lines(query, [row | {"label": LABELS[TEXTS.index(row["text"])]} for row in lines(query)])
    assert "Stored 20 labels" in cli("import", "run", query)[1]


def test_spans_come_back_from_json_lines_and_leave_in_every_format(begun, cli, tmp_path):
    given = stored(tmp_path)
    assert given == {id: LABELS[id] for id in given}
    for name in ("labels.jsonl", "labels.csv", "labels.xlsx"):
        assert cli("export", "run", name, "--labels")[0] == 0
        reading = load.read(tmp_path / name)
        assert dict(zip(reading.inputs.texts, reading.labels, strict=True)) == {
            TEXTS[id]: LABELS[id] for id in given
        }
        assert "Stored 0 labels and 0 skips; 20 stored already" in cli("import", "run", name)[1]
    assert cli("export", "run", "labels.conll", "--labels")[0] == 0
    assert sum(map(len, load.read(tmp_path / "labels.conll").labels)) == sum(map(len, given.values()))
    assert "no place for ids" in cli("export", "run", "query.conll")[1]
    assert cli("report", "run")[0] == cli("status", "run")[0] == cli("inspect", "labels.conll")[0] == 0


def test_the_completed_table_holds_spans_and_takes_corrections(begun, cli, tmp_path):
    assert cli("predict", "run")[0] == 0
    table = tmp_path / "run" / "labelled.jsonl"
    rows = lines(table)
    assert np.mean([row["alloop_label"] == label for row, label in zip(rows, LABELS, strict=True)]) > 0.8
    good, bad = [number for number, row in enumerate(rows) if row["alloop_source"] == "prediction"][:2]
    rows[good]["alloop_label"] = [span(1, 3, "day")]
    rows[bad]["alloop_label"] = [span(1, 300, "day")]
    write_lines(table, rows)
    code, said = cli("import", "run", table)
    assert code == 1
    assert f"Row {bad + 1}: The span 'day' from 1 to 300 ends after its text" in said
    assert stored(tmp_path)[good] == [span(1, 3, "day")]
    assert bad not in stored(tmp_path)
    assert cli("predict", "run", "trips.jsonl", "--out", "new.conll")[0] == 0
    assert len(load.read(tmp_path / "new.conll").known_labels()) == 40


def test_label_studio_accepts_our_spans_and_we_read_its_exports(begun, cli, tmp_path):
    assert cli("export", "run", "tasks.json", "--suggest")[0] == 0
    tasks = json.loads((tmp_path / "tasks.json").read_text("utf-8"))
    interface = LabelInterface((tmp_path / "tasks.xml").read_text("utf-8"))
    interface.validate()
    assert any(task["predictions"][0]["result"] for task in tasks)
    assert all(interface.validate_prediction(task["predictions"][0]) for task in tasks)
    ids = [int(task["data"]["sample_id"]) for task in tasks]

    def values(id):
        """As in a browser, where an emoji counts twice."""
        return [
            {side: len(TEXTS[id][: one[side]].encode("utf-16-le")) // 2 for side in ("start", "end")}
            | {"text": TEXTS[id][one["start"] : one["end"]], "labels": [one["label"]]}
            for one in LABELS[id]
        ]

    for task, id in zip(tasks[:2], ids, strict=False):
        task["annotations"] = [
            {"result": [{"type": "labels", "from_name": "label", "value": value} for value in values(id)]}
        ]
    tasks[2]["annotations"] = [{"result": []}]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    assert "Stored 3 labels" in cli("import", "run", "export.json")[1]
    flat = [
        tasks[3]["data"]
        | {"annotation_id": 1, "label": json.dumps(values(ids[3])) if LABELS[ids[3]] else ""},
        tasks[4]["data"]
        | {
            "annotation_id": 2,
            "label": json.dumps([{"start": 0, "end": 4, "text": "Nice", "labels": ["city"]}]),
        },
    ]
    pd.DataFrame(flat).to_csv(tmp_path / "export.csv", index=False)
    assert "quotes 'Nice'" in cli("import", "run", "export.csv")[1]
    assert [stored(tmp_path).get(id) for id in ids] == [
        LABELS[ids[0]],
        LABELS[ids[1]],
        [],
        LABELS[ids[3]],
        None,
    ]
