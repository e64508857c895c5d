"""The sample and the interval behind estimate_accuracy, without a model or a store."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

from alloop.studies.estimation.figure import figures
from alloop.studies.estimation.interval import Counts
from alloop.studies.estimation.sampling import Sample, Strata


def strata_of(doubts):
    rows = np.arange(len(doubts))
    return Strata.by_doubt(doubts, rows, rows)


def measured(sample, faults, budget):
    answers = faults[sample.asked_rows()[:budget]].astype(float)
    return figures(sample.cells(budget), answers, answers[sample.questions[sample.questions < budget]])


@pytest.mark.parametrize(
    ("strata", "originals", "turns"),
    [
        ([0, 0, 0, 1, 2, 2], [0, 1, 2, 3, 4, 5], [2, 0, 0]),
        ([0, 0, 0, 0, 0, 1], [0, 0, 0, 3, 4, 5], [0, 0]),  # three copies
    ],
)
def test_over_every_possible_order_each_prefix_is_exactly_unbiased(strata, originals, turns):
    design = Strata(np.array(strata), np.array(originals), np.array(turns))
    faults = np.array([1, 0, 0, 1, 0, 1])[originals]
    samples = [Sample.in_order(design, np.array(rows)) for rows in itertools.permutations(range(6))]
    for budget in range(1, len(set(originals)) + 1):
        estimates = []
        for sample in samples:
            answers = faults[sample.asked_rows()]
            estimates.append(sum(cell.size * answers[cell.questions].mean() for cell in sample.cells(budget)))
            assert max(cell.questions.max() for cell in sample.cells(budget)) == budget - 1
        assert np.mean(estimates) == pytest.approx(faults.sum(), abs=1e-12)


def population(distort=lambda doubts: doubts, rate=1.0, blind=0.0):
    """Calibrated, with 9% of faults, unless it is distorted."""
    rng = np.random.default_rng(0)
    chances = special.expit(rng.normal(-5.5, 3.5, 4000)).clip(max=0.6)
    faults = rng.random(4000) < rate * chances + blind
    return faults, distort(chances)


CASES = {
    "calibrated": population(),
    "overconfident": population(lambda chances: chances**4),
    "underconfident": population(lambda chances: chances**0.2),
    "uninformative": population(np.random.default_rng(1).permutation),
    "constant": population(np.zeros_like),
    "perverse": population(lambda chances: 1 - chances),
    "shifted": population(blind=0.03),
    "very accurate": population(rate=0.02),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("budget", [30, 100, 300, 1000])
def test_the_interval_covers(case, budget):
    faults, doubts = CASES[case]
    strata = strata_of(doubts)
    cells = Sample.draw(strata, np.random.default_rng(0)).cells(budget)
    sizes = np.array([cell.size for cell in cells])
    sampled = np.array([len(cell.questions) for cell in cells])
    wrong = np.bincount(strata.of_rows, faults).astype(int)
    found = np.random.default_rng(0).hypergeometric(wrong, sizes - wrong, sampled, (3000, len(sizes)))
    counts = Counts(sizes, sampled, found)
    is_covered = (counts.least() <= faults.mean() + 1e-12) & (faults.mean() <= counts.most() + 1e-12)
    assert is_covered.mean() >= 0.93


def test_drawn_samples_are_unbiased_and_as_good_as_twice_as_many_uniform_labels():
    faults, doubts = CASES["calibrated"]
    strata = strata_of(doubts)
    truth = 1 - faults.mean()
    runs = [measured(Sample.draw(strata, np.random.default_rng(seed)), faults, 300) for seed in range(300)]
    accuracy, low, high = np.array(runs).T
    assert abs(accuracy.mean() - truth) < 3 * stats.sem(accuracy)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    uniform = stats.binomtest(round(600 * truth), 600).proportion_ci(method="wilson")
    assert (high - low).mean() < uniform.high - uniform.low


@pytest.mark.parametrize("found", [0, 1, 5, 30, 50])
def test_one_large_stratum_gives_an_interval_between_the_mid_p_and_the_exact_one(found):
    counts = Counts(np.array([10**8]), np.array([100]), np.array([found]))
    exact = stats.binomtest(found, 100).proportion_ci(method="exact").high
    mid_p = optimize.brentq(
        lambda rate: stats.binom.cdf(found, 100, rate) - stats.binom.pmf(found, 100, rate) / 2 - 0.025,
        1e-9,
        0.99,
    )
    assert mid_p < counts.most() < exact


def test_the_likeliest_rates_are_those_that_an_optimizer_finds():
    counts = Counts(np.array([5000, 2000, 300]), np.array([20, 25, 30]), np.array([0, 2, 30]))
    for tilt in (0.3, 2.0):
        rates = counts._likeliest_rates(np.array(tilt))
        unasked = counts.sizes - counts.sampled
        found = optimize.minimize(
            lambda others: -stats.binom.logpmf(counts.faults, counts.sampled, others).sum(),
            np.full(3, 0.3),
            bounds=[(1e-9, 1 - 1e-9)] * 3,
            constraints={
                "type": "eq",
                "fun": lambda others, rates=rates, unasked=unasked: (others - rates) @ unasked / 1000,
            },
            tol=1e-10,
        )
        assert rates == pytest.approx(found.x, abs=1e-4)


def test_doubtful_inputs_are_asked_more_often_unless_all_are_alike():
    for case, least, most in (("calibrated", 2.5, 8), ("constant", 0.9, 1.1)):
        strata = strata_of(CASES[case][1])
        cells = Sample.draw(strata, np.random.default_rng(0)).cells(400)
        shares = [len(cell.questions) / cell.size for cell in cells]
        assert least < shares[-1] / shares[0] < most
