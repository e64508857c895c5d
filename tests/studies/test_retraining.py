"""What makes a retraining study affordable, and what it says of its own limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import alloop
from alloop import AlloopError, AlloopWarning, Data, MismatchError
from alloop.studies.statistics import detectable
from tests.support import BRIEF, net, points


def study(data, strategies=("random",), **options):
    options = {"sizes": 5, "seeds": 1, "training": BRIEF} | options
    return alloop.study_retraining(data, options.pop("model", "mlp"), list(strategies), **options)


def added_rows(training_set):
    return training_set.rows[training_set.rows >= 120] - 120


def test_another_studys_models_are_taken_over_and_change_no_result(data, tmp_path, fits):
    alloop.study_prioritization(data, "mlp", ["deepgini"], seeds=1, training=BRIEF, directory=tmp_path / "a")
    shared = study(data, seeds=2, warm_start=True, originals=tmp_path / "a")
    assert [len(labelled.rows) for labelled in fits] == [120, 125, 120, 125]
    pd.testing.assert_frame_equal(shared.curves, study(data, seeds=2, warm_start=True).curves)


def test_models_of_other_data_or_settings_are_not_taken_over(data, tmp_path):
    study(data, directory=tmp_path)
    with pytest.raises(MismatchError, match=r"trained with other.*lr"):
        study(data, training=BRIEF | {"lr": 0.1}, originals=tmp_path)
    with pytest.raises(MismatchError, match=r"trained with other.*data"):
        study(Data(*points(seed=9), test=points(60, seed=1)), originals=tmp_path)
    with pytest.warns(AlloopWarning, match="no model for any of these seeds"):
        study(data, seeds=[7], originals=tmp_path)


def test_equal_selections_are_fitsce_even_in_a_later_call(tmp_path, fits):
    (X, y), (X_test, y_test) = points(), points(60, seed=1)
    two_classes = Data(X, y % 2, test=(X_test, y_test % 2))  # where all confidence scores agree
    study(two_classes, ["random", "deepgini", "entropy"], directory=tmp_path)
    result = study(two_classes, ["random", "deepgini", "entropy", "margin"], directory=tmp_path)
    assert len(fits) == 3
    alone = study(two_classes, ["margin"]).curves
    assert result.curves.query("strategy == 'margin'").retrained.tolist() == alone.retrained.tolist()


def test_replay_gives_each_strategy_the_same_training_inputs_and_is_stored(data, tmp_path, fits):
    study(data, warm_start=True, replay=20, directory=tmp_path)
    result = alloop.study_retraining(data, strategies=["random", "deepgini"], directory=tmp_path)
    _, first, second = fits
    assert len(first.rows) == len(second.rows) == 25
    assert first.rows[:20].tolist() == second.rows[:20].tolist()
    assert first.targets[:20].tolist() == points()[1][first.rows[:20]].tolist()
    assert set(result.summary.method) == {"fine-tuned"}
    assert "fine-tuned from the original, on the selected inputs and 20 random" in repr(result)
    with pytest.raises(MismatchError, match="replay"):
        study(data, replay=30, directory=tmp_path)


def test_a_study_from_scratch_says_so(data):
    result = study(data)
    assert set(result.curves.method) == {"from scratch"}
    assert "from scratch" in repr(result)
    assert "from scratch" in result.plot().axes[0].get_xlabel()


def test_a_group_stays_in_one_half(data, tmp_path, fits):
    groups = [f"scene {row // 10}" for row in range(60)]
    study(data, groups=groups, sizes=30, seeds=2, directory=tmp_path)
    for labelled in fits[1::2]:
        assert sorted(np.bincount(added_rows(labelled) // 10, minlength=6)) == [0, 0, 0, 10, 10, 10]
    with pytest.raises(MismatchError, match="groups"):
        study(data, sizes=30, directory=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replay": 10}, "warm_start=True"),
        ({"replay": 121, "warm_start": True}, "from 0 to 120"),
        ({"replay": 0.5, "warm_start": True}, "from 0 to 120"),
        ({"groups": [1, 2]}, "each of the 60 test inputs"),
        ({"groups": [1] * 60}, "two values or more"),
        ({"groups": [1, 2, None] * 20}, "no value for test input 2"),
        ({"groups": [1] * 58 + [2] * 2, "seeds": 6}, "observed half of the nominal set has 2"),
        ({"originals": "nowhere"}, "holds neither"),
        ({"originals": "nowhere", "model": net, "weights": net().state_dict()}, "no effect"),
    ],
)
def test_mistakes(options, message, data):
    with pytest.raises(AlloopError, match=message):
        study(data, **options)


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_the_detectable_gain_is_found_four_times_in_five(seeds):
    rng = np.random.default_rng(0)
    gains = pd.Series(rng.normal(size=seeds))
    studies = rng.normal(detectable(gains), gains.std(), size=(20_000, seeds))
    found = stats.ttest_1samp(studies, 0, axis=1).pvalue < 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.01)


def test_no_scatter_promises_no_sensitivity():
    assert np.isnan(detectable(pd.Series([0.1, 0.1, 0.1])))
    assert np.isnan(detectable(pd.Series([0.1])))


def test_the_summary_has_the_detectable_gain_of_the_paired_differences(digits):
    result = study(digits, ["random", "deepgini"], seeds=3, sizes=20)
    by_seed = result.curves.query("half == 'future'").pivot(index="seed", columns="strategy")["retrained"]
    row = result.summary.query("half == 'future' and strategy == 'deepgini'").iloc[0]
    scatter = (by_seed.deepgini - by_seed.random).std()
    assert row.detectable_gain == pytest.approx(3.264 * scatter, rel=1e-3)  # the effect size for three pairs
    assert "gone unseen" in repr(result)


def test_groups_that_leave_hardly_any_future_are_said(data):
    with pytest.warns(AlloopWarning, match="future half has only 2 of"):
        study(data, model=LogisticRegression(), training=None, groups=[1] * 58 + [2] * 2, sizes=2, seeds=6)


def test_an_estimator_is_not_advised_to_fine_tune(data):
    with pytest.raises(AlloopError, match="always fitted afresh"):
        study(data, model=LogisticRegression(), training=None, replay=10)
