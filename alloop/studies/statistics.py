"""Statistics over seeds. Every difference is paired by seed."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05


def half_width(values: Sequence[float] | pd.Series) -> float:
    """Of the 95% t-interval for the mean; NaN for a single value."""
    count = len(values)
    if count < 2:
        return math.nan
    return float(stats.t.ppf(1 - ALPHA / 2, count - 1) * np.std(values, ddof=1) / math.sqrt(count))


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided test. Exact with ties too, which accuracies are full of."""
    differences = np.round(differences, 12)
    differences = differences[differences != 0]
    doubled = (2 * stats.rankdata(np.abs(differences))).astype(int)  # tied ranks end in .5
    chances = np.zeros(doubled.sum() + 1)  # of each sum of positive ranks, were signs coin tosses
    chances[0] = 1
    for rank in doubled:
        chances = (chances + np.roll(chances, rank)) / 2
    positive = doubled[differences > 0].sum()
    return min(1.0, 2 * float(chances[: min(positive, doubled.sum() - positive) + 1].sum()))


def vargha_delaney(values: np.ndarray, others: np.ndarray) -> float:
    """The chance that a run from `values` is above one from `others`, with ties as halves."""
    return float((np.sign(np.round(values[:, None] - others, 12)).mean() + 1) / 2)


def holm(p_values: Sequence[float] | pd.Series) -> np.ndarray:
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    corrected = np.empty_like(p)
    corrected[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return corrected


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds with which the corrected test can reach ALPHA at all."""
    return math.floor(math.log2(2 * max(1, comparisons) / ALPHA)) + 1


def paired(table: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """For a table of seeds by strategies: each pair's first less its second, corrected together."""
    rows = []
    for one, other in pairs:
        values, others = table[[one, other]].dropna().to_numpy(float).T
        if len(values):
            gains = values - others
            gain, margin = gains.mean(), half_width(gains)
            rows.append(
                (
                    one,
                    other,
                    gain,
                    gain - margin,
                    gain + margin,
                    signed_rank_p(gains),
                    vargha_delaney(values, others),
                )
            )
    result = pd.DataFrame(
        rows, columns=["strategy", "other", "gain", "gain_low", "gain_high", "p_value", "effect_size"]
    )
    return result.assign(p_value=holm(result["p_value"]))


def against(table: pd.DataFrame, baseline: str, sign: int = 1) -> pd.DataFrame:
    """Each strategy against the baseline, by strategy. With sign -1, lower values are better."""
    pairs = [(name, baseline) for name in table if name != baseline] if baseline in table else []
    return (
        paired(sign * table, pairs)
        .drop(columns="other")
        .set_index("strategy")
        .reindex(table.columns)
        .astype(float)
    )
