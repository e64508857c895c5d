"""What 0.1.0 began on data that is now read otherwise goes on by the same program, each label on its row."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import alloop
from tests.formats import readings

SAMPLES = Path(__file__).with_name("1-readings")
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
READ_ALIKE = ("doubt", "minus-one", "palette-pool", "palette-test", "palette_comparison")
AS_BEFORE = "read as it was when"


@pytest.fixture(autouse=True)
def samples(cli, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


def said_so(warnings):
    return any(AS_BEFORE in str(warning.message) for warning in warnings)


@pytest.mark.parametrize("name", readings.RUNS)
def test_a_run_goes_on(name, recwarn):
    for budget in (6, 6):  # the second time, it has been migrated
        labels = readings.as_json(readings.run(name, budget).labels())
        assert labels[:4] == EXPECTED[name] and len(labels) == 6
    assert said_so(recwarn) == (name not in READ_ALIKE)


@pytest.mark.parametrize("study", readings.STUDIES, ids=lambda study: study.__name__)
def test_a_study_gains_a_seed(study, recwarn):
    before = EXPECTED[study.__name__]
    for seeds in (1, 2):
        rows = readings.as_json(study(seeds).curves)
        assert len(rows) == seeds * len(before)
        assert [{name: row[name] for name in before[0]} for row in rows if row["seed"] == 0] == before
    assert said_so(recwarn) == (study.__name__ not in READ_ALIKE)


@pytest.mark.parametrize(
    ("name", "column", "cells"),
    [
        ("headerless", "0.0", readings.AMOUNTS[1:]),
        (
            "fasttext",
            "text",
            [f"__label__{readings.NAMES[row]} {readings.TEXTS[row]}" for row in readings.ROWS],
        ),
        ("prodigy", "text", readings.TEXTS),
    ],
)
def test_commands_put_each_label_on_the_row_that_was_shown(name, column, cells, cli):
    for command in (["status"], ["export"], ["predict", "--out", "all.csv"]):
        status, output = cli(command[0], name, *command[1:])
        assert status == 0, output
    table = pd.read_csv("all.csv")
    labelled = table[table.alloop_source == "label"]
    expected = {cells[row["id"]]: row["label"] for row in EXPECTED[name]}
    assert dict(zip(labelled[column], labelled.alloop_label, strict=True)) == expected


def test_rows_may_still_be_appended():
    with Path("headerless.csv").open("a") as file:
        file.write("north,7.5\n")
    assert readings.as_json(readings.run("headerless", 4).labels()) == EXPECTED["headerless"]


@pytest.mark.parametrize("program", [lambda: readings.run("dates-limit", 6), lambda: readings.comparison(1)])
def test_other_data_is_still_refused(program):
    path = Path("dates.csv")
    path.write_text(path.read_text().replace("2024-01-01", "2024-01-09"))
    with pytest.raises(alloop.MismatchError):
        program()
