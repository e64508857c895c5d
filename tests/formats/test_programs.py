"""Runs that programs began under 0.1.0 open whole, and the same programs carry them on."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

import alloop
from tests.formats.programs import PROGRAMS, X

SAMPLES = Path(__file__).with_name("1") / "python"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
REVISED = {"simulated", "regression", "own_module", "ensemble"}  # whose strategies have since been revised


# The programs' first column is indeed their label, and they are never changed.
@pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning", "ignore:The labels are also column 0")
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_of_the_first_release_finds_its_run_and_goes_on(program, tmp_path, monkeypatch):
    oracle, model = PROGRAMS[program]
    expected = EXPECTED[program.__name__]
    run = shutil.copytree(SAMPLES / program.__name__, tmp_path / "run")
    predictions = alloop.load_model(run, model).predict(X)
    for name, column in expected["predictions"].items():
        assert predictions[name].tolist() == pytest.approx(column, abs=1e-4)

    def opened(budget):
        expectation = nullcontext()
        if program.__name__ in REVISED:
            expectation = pytest.warns(alloop.AlloopWarning, match="another revision of the strategy")
        with expectation:
            return program(budget=budget, directory=run)

    with monkeypatch.context() as patch:
        patch.setattr("alloop.models.neural.learner.LightningLearner.fit", None)
        # The only fit that is due is the one on held-out labels too, which 0.1.0 never made.
        patch.setattr("alloop.loop.run.Run.save_final_model", lambda run: None)
        loop = opened(budget=10)
        assert json.loads(loop.run(oracle).to_json(double_precision=15)) == expected["history"]
        assert loop.labels().to_numpy(object).tolist() == expected["labels"]
        assert loop._run.model() is not None

    longer = opened(budget=14)
    assert longer.run(oracle).labels.tolist() == [6, 10, 14]
    assert longer.labels().to_numpy(object).tolist()[:10] == expected["labels"]
