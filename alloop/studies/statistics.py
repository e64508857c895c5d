"""Statistics over seeds. Every difference is paired by seed."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import optimize, stats

ALPHA = 0.05
POWER = 0.8
_DIGITS = 12  # differences beyond these are rounding errors, and must not break a tie
_COLUMNS = ["strategy", "other", "gain", "gain_low", "gain_high", "p_value", "effect_size"]


def half_width(values: Sequence[float] | np.ndarray | pd.Series) -> float:
    """Of the 95% t-interval for the mean; NaN for a single value."""
    count = len(values)
    if count < 2:
        return math.nan
    quantile = stats.t.ppf(1 - ALPHA / 2, count - 1)
    return float(quantile * np.std(values, ddof=1) / math.sqrt(count))


def detectable(gains: pd.Series) -> float:
    """The smallest true gain whose interval excludes zero in a share POWER of studies with this scatter.

    NaN where the gains show no scatter to go by.
    """
    count = len(gains)
    if count < 2 or round(gains.std(), _DIGITS) == 0:
        return math.nan
    quantile = stats.t.ppf(1 - ALPHA / 2, count - 1)

    def shortfall(standard_errors: float) -> float:
        return float(stats.nct.sf(quantile, count - 1, standard_errors)) - POWER

    return float(optimize.brentq(shortfall, 0, 2 * quantile + 1) * gains.sem())


def detectable_gains(by_seed: pd.DataFrame, baseline: str) -> pd.Series:
    """For a table of seeds by strategies: each one's detectable gain over the baseline."""
    if baseline not in by_seed:
        return pd.Series(math.nan, index=by_seed.columns)
    return by_seed.apply(lambda values: detectable((values - by_seed[baseline]).dropna()))


def is_above(gains: pd.Series) -> bool:
    """Whether paired differences are positive by a two-sided t-test at ALPHA."""
    return bool(round(gains.mean() - half_width(gains), _DIGITS) > 0)


def signed_rank_p(differences: np.ndarray) -> float:
    """The two-sided signed-rank test of Wilcoxon (1945).

    Accuracies are full of ties. With ties, scipy's test is exact only by trying all 2ⁿ choices of
    signs, so the distribution is built up here one rank at a time.
    """
    differences = np.round(differences, _DIGITS)
    differences = differences[differences != 0]
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # doubled, since tied ranks end in .5
    chances = np.zeros(ranks.sum() + 1)  # of each sum of positive ranks, were signs coin tosses
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    smaller_sum = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chances[: smaller_sum + 1].sum()))


def vargha_delaney(values: np.ndarray, others: np.ndarray) -> float:
    """Vargha and Delaney's (2000) A: the chance that one of `values` is above one of `others`."""
    signs = np.sign(np.round(values[:, None] - others, _DIGITS))
    return float((signs.mean() + 1) / 2)  # a tie counts as a half


def holm(p_values: Sequence[float] | pd.Series) -> np.ndarray:
    """The p-values with Holm's (1979) correction for making all of these tests."""
    given = np.asarray(p_values, dtype=float)
    order = np.argsort(given)
    tests_left = np.arange(len(given), 0, -1)
    corrected = np.empty_like(given)
    corrected[order] = np.maximum.accumulate(given[order] * tests_left)
    return np.minimum(1, corrected)


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds with which the corrected test can reach ALPHA at all."""
    return math.floor(math.log2(2 * max(1, comparisons) / ALPHA)) + 1


def paired(by_seed: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """For a table of seeds by strategies: each pair's first less its second, corrected together."""
    rows = []
    for strategy, other in pairs:
        values, others = by_seed[[strategy, other]].dropna().to_numpy(float).T
        if len(values):
            rows.append({"strategy": strategy, "other": other, **_difference(values, others)})
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(p_value=holm(table["p_value"]))


def _difference(values: np.ndarray, others: np.ndarray) -> dict[str, float]:
    gains = values - others
    margin = half_width(gains)
    return {
        "gain": gains.mean(),
        "gain_low": gains.mean() - margin,
        "gain_high": gains.mean() + margin,
        "p_value": signed_rank_p(gains),
        "effect_size": vargha_delaney(values, others),
    }


def against(by_seed: pd.DataFrame, baseline: str, sign: int = 1) -> pd.DataFrame:
    """Each strategy against the baseline, by strategy. With sign -1, lower values are better."""
    pairs = []
    if baseline in by_seed:
        pairs = [(name, baseline) for name in by_seed if name != baseline]
    table = paired(sign * by_seed, pairs).drop(columns="other").set_index("strategy")
    return table.reindex(by_seed.columns).astype(float)
