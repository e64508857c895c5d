"""Runs of each task that programs began under 0.2.0 open whole, and the same programs carry them on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from alloop.tasks.registry import TASKS
from tests.formats import programs_2
from tests.formats.programs_2 import PROGRAMS, record_of

SAMPLES = Path(__file__).with_name("2") / "python"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(SAMPLES / name, tmp_path / name)


def assert_same(found, expected):
    """Numbers may differ by rounding on another machine."""
    if isinstance(np.ravel(expected[0] or 0)[0], float):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    else:
        assert found == expected


def test_every_task_has_a_sample():
    assert {program.data.get("task", "classification") for program in PROGRAMS.values()} == set(TASKS)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_finds_its_run_and_goes_on(name, copy_of):
    if name == "estimator":  # scikit-learn cannot run what a later version of it has saved
        pytest.importorskip("sklearn", minversion="1.9")
    program = PROGRAMS[name]
    expected = EXPECTED[name]
    run = copy_of(name)
    predictions = program.predictions(run)
    for column, values in expected["predictions"].items():
        assert_same(predictions[column], values)

    loop = program.open(run, budget=14)
    assert record_of(loop) == {key: expected[key] for key in ("labels", "annotations")}
    history = json.loads(loop.history().to_json(double_precision=15))
    assert expected["history"].items() <= history.items()
    assert [item.id for item in loop.ask()] == expected["open"]

    assert loop.run(program.oracle).labels.tolist() == [6, 10, 14]
    labels = programs_2.plain(loop.labels())
    assert labels["label"] == json.loads(
        json.dumps(list(map(program.answer, labels["id"])), default=np.ndarray.tolist)
    )


def test_a_teams_votes_and_changes_are_all_there(copy_of):
    found = record_of(programs_2.open_team(copy_of("team")))
    assert found == EXPECTED["team"]
    assert {"first", "second"} <= set(found["annotations"]["annotator"].values())
    assert "r0" in found["annotations"]["id"].values() and "r0" not in found["labels"]["id"]
    assert set(found["labels"]["label"]) == {"west", "right"}


def test_a_finished_run_asks_for_nothing_more(copy_of):
    loop = programs_2.open_finished(copy_of("finished"))
    assert programs_2.finish(loop, lambda item: pytest.fail("asked again")) == EXPECTED["finished"]
