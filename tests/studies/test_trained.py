"""The prioritization and retraining studies."""

import copy

import numpy as np
import pytest
import torch

import alloop
from alloop import AlloopError, Data
from alloop.strategies.faults import byun_score
from alloop.studies import halves as halved
from tests.support import BRIEF, net, points, small_loop, trained_net

SHIFTED = points(50, seed=5)[0] + 1, points(50)[1]


def test_a_study_of_a_given_model_equals_prioritize_on_each_set(data):
    module, X, _ = trained_net()
    result = alloop.study_prioritization(
        data, module, ["deepgini", "dsa"], seeds=1, shifted=SHIFTED, sizes=10
    )
    rows = result.curves.set_index(["strategy", "test_set"])
    for name in ("deepgini", "dsa"):
        for test_set, (inputs, truth) in {"nominal": points(60, seed=1), "shifted": SHIFTED}.items():
            ranking = alloop.prioritize(module, inputs, name, reference=X[:120])
            faults, row = ranking.predictions != truth, rows.loc[name, test_set]
            assert row.apfd == pytest.approx(alloop.apfd(ranking.order, faults))
            assert (row.faults, row.faults_in_10) == (faults.sum(), faults[ranking.order[:10]].sum())


def test_seeds_of_one_given_model_prove_nothing(data):
    result = alloop.study_prioritization(data, trained_net()[0], ["random", "dsa"], seeds=6)
    assert result.summary.p_value.isna().all() and "same model" in repr(result)


@pytest.mark.filterwarnings("error::alloop.AlloopWarning")
def test_a_trained_ensemble_can_be_fine_tuned(data):
    loop = small_loop(data, ensemble=2, budget=6)
    loop.run()
    assert (
        len(
            alloop.study_retraining(
                data, loop.model, sizes=3, seeds=1, warm_start=True, training=BRIEF
            ).curves
        )
        == 4
    )


def test_byuns_score_by_hand():
    assert byun_score(np.array([1, 3]), 4) == (1 + 1 + 2 + 2) / (1 + 2 + 2 + 2)


def test_adding_a_strategy_trains_nothing_and_changes_nothing(data, tmp_path, fits):
    def study(strategies, **options):
        return alloop.study_prioritization(data, "mlp", strategies, seeds=2, training=BRIEF, **options).curves

    study(["bald"], directory=tmp_path)
    extended = study(["bald", "lsa(sample=0.5)"], directory=tmp_path)
    assert len(fits) == 2
    assert extended.apfd.tolist() == study(["bald", "lsa(sample=0.5)"]).apfd.tolist()


def test_a_regression_fault_needs_a_tolerance():
    X, _ = points()
    data = Data(X, X[:, 0], test=(X, X[:, 0]))
    with pytest.raises(AlloopError, match="tolerance"):
        alloop.study_prioritization(data, "mlp", ["mc-variance"])
    result = alloop.study_prioritization(data, "mlp", ["mc-variance"], seeds=1, tolerance=100, training=BRIEF)
    assert "APFD is undefined" in repr(result)


def test_an_input_and_its_corrupted_twin_share_a_half():
    halves = halved.halves(halved.TestSet(slice(None), np.tile(np.arange(10), 2)), seed=1)
    assert len(halves["future"]) == len(halves["observed"]) == 10
    assert not set(halves["future"] % 10) & set(halves["observed"] % 10)


def test_retraining_adds_only_observed_inputs_and_resumes(data, tmp_path, fits):
    def study(sizes):
        return alloop.study_retraining(data, "mlp", sizes=sizes, seeds=1, training=BRIEF, directory=tmp_path)

    study(5)
    result = study([5, 10])
    observed = halved.halves(halved.TestSet(slice(60), np.arange(60)), 0)["observed"]
    assert [len(training_set.rows) for training_set in fits] == [120, 125, 125, 130, 130]
    for training_set in fits[1:]:
        inputs, rows, targets = training_set.inputs, training_set.rows, training_set.targets
        added = rows[120:] - 120
        assert set(added) <= set(observed)
        assert np.array_equal(inputs.take(rows[::-1])[: len(added)], points(60, seed=1)[0][added[::-1]])
        assert targets[120:].tolist() == (added % 3).tolist()
    assert len(result.summary) == 8 and (tmp_path / "significance.png").exists()


def test_fine_tuning_on_a_shifted_set_gains_and_leaves_the_users_model_alone(data):
    module, (X, y) = trained_net()[0], points(300, seed=7)
    before = copy.deepcopy(module.state_dict())
    X[:, 0] -= 4
    options = {"sizes": 30, "seeds": 2, "shifted": (X, y), "retraining": {"min_steps": 60, "lr": 0.02}}
    summary = alloop.study_retraining(data, module, ["random"], warm_start=True, **options).summary
    assert summary.query("test_set == 'shifted' and half == 'future'").improvement.item() > 0.05
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": net()}, "warm_start=True"),
        ({"sizes": 31}, "observed half of the nominal set has 30"),
        ({"model": net, "weights": net(5).state_dict()}, "do not fit"),
        ({"shifted": {"severty": 2}}, "Did you mean 'severity'"),
    ],
)
def test_mistakes(options, message, data):
    with pytest.raises(AlloopError, match=message):
        alloop.study_retraining(data, **{"sizes": 5} | options)
