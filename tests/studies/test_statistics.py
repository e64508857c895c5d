import numpy as np
import pandas as pd
import pytest
from scipy import stats

from alloop.reports.results import Result
from alloop.studies import statistics
from alloop.studies.study import Findings


@pytest.mark.parametrize("count", [3, 6, 11, 20])
def test_paired_statistics_agree_with_scipy(count):
    a, b = np.random.default_rng(count).normal([[0.5], [0]], size=(2, count))
    row = statistics.against(pd.DataFrame({"a": a, "b": b}), "b").loc["a"]
    assert (row.gain_low, row.gain_high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())
    assert row.p_value == pytest.approx(stats.wilcoxon(a, b).pvalue)
    assert row.effect_size == pytest.approx(stats.mannwhitneyu(a, b).statistic / count**2)


def test_ties_and_zeros():
    differences = np.array([1, 1, 2, -1, 0, 3, 2, 2.0])
    exact = stats.wilcoxon(differences, method=stats.PermutationMethod(n_resamples=np.inf))
    assert statistics.signed_rank_p(differences) == pytest.approx(exact.pvalue)
    assert statistics.signed_rank_p(np.zeros(8)) == 1


def test_holm_by_hand():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert [statistics.seeds_needed(count) for count in (1, 2, 4)] == [6, 7, 8]


def result(seeds, **curves):
    rows = [
        {
            "strategy": name,
            "seed": seed,
            "labels": 100 * (at + 1),
            "accuracy": value + 0.001 * (seed - (seeds - 1) / 2),
        }
        for name, curve in curves.items()
        for seed in range(seeds)
        for at, value in enumerate(curve)
    ]
    return Result(
        Findings(
            "comparison", {"task": "classification"}, {"strategies": list(curves)}, pd.DataFrame(rows), []
        )
    )


def test_the_summary_and_verdict_of_a_worked_example():
    found = result(8, random=[0.5, 0.6, 0.7], good=[0.5, 0.9, 0.9], poor=[0.5, 0.5, 0.6])
    good, _, poor = found.summary.itertuples()
    assert (good.mean_accuracy, good.gain) == pytest.approx((0.8, 0.2))
    assert (good.labels_to_match, good.labels_saved) == (150, 150)
    assert np.isnan(poor.labels_saved)
    for words in ("good won", "saved 150 labels (50%)", "8 seeds support this", "more than 300 labels"):
        assert words in repr(found)


def test_the_verdict_admits_too_few_seeds_and_a_win_for_random():
    assert "under six seeds" in repr(result(5, random=[0.5, 0.6], good=[0.5, 0.9]))
    assert "No strategy beat random" in repr(result(8, random=[0.5, 0.6], poor=[0.5, 0.5]))


def test_a_small_gain_is_not_stated_as_zero():
    assert "It gained 0.0004 over" in repr(result(8, random=[0.98, 0.99], good=[0.9804, 0.9904]))
    assert "It gained 0.012 over" in repr(result(8, random=[0.5, 0.6], good=[0.5124, 0.6124]))


def test_curves_of_different_lengths_are_compared_where_all_exist():
    found = result(2, random=[0.5, 0.6, 0.99], early=[0.5, 0.7])
    assert found.summary.strategy[0] == "early"
    assert "compared up to 200 labels" in repr(found)


def test_with_a_target_the_labels_spent_on_it_decide():
    curves = {"random": [0.5, 0.6, 0.7, 0.9], "good": [0.5, 0.9]}
    rows = [
        {
            "strategy": name,
            "seed": seed,
            "labels": 100 * at,
            "accuracy": value,
            "stopped": "target" * (value == 0.9),
        }
        for name, curve in curves.items()
        for seed in range(8)
        for at, value in enumerate(curve if seed else [0.9], 1)  # one seed is there at once
    ]
    settings = {"task": "classification", "target": 0.9}
    found = Result(Findings("comparison", settings, {"strategies": list(curves)}, pd.DataFrame(rows), []))
    assert found.summary.labels_spent.tolist() == [187.5, 362.5]
    assert "good won: it spent 175 fewer labels than random. The 8 seeds support this" in repr(found)
