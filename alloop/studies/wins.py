"""The pairwise penalty matrix of Ash et al. (2020), which sums up comparisons on several data sets."""

from collections.abc import Sequence
from itertools import permutations

import pandas as pd

from alloop.errors import SettingsError
from alloop.studies import curves
from alloop.studies.statistics import is_above
from alloop.studies.study import Findings


def shares_won(findings: Findings, strategies: Sequence[str], rounds: Sequence[int] | None) -> pd.DataFrame:
    """For one model on one data set: the share of rounds in which the row's strategy beats the column's."""
    findings = findings.by_cost()
    metric = findings.metric
    results = findings.results[findings.results["strategy"].isin(strategies)]
    rising = metric.sign * curves.common_curves(results, metric.name)
    round_at = pd.Series(range(rising.shape[1]), rising.columns)  # by cost, steps stand for rounds
    if findings.unit == "labels":
        round_at = results.groupby("labels")["round"].max()[rising.columns]
    rising = rising[_label_counts(round_at, rounds)]
    shares = pd.DataFrame(0.0, strategies, strategies)
    for row, column in permutations(strategies, 2):
        gains = (rising.loc[row] - rising.loc[column]).dropna()  # paired by seed
        if len(gains) < 2:
            raise SettingsError(f"{row} and {column} share fewer than the two seeds that a t-test needs.")
        shares.loc[row, column] = gains.apply(is_above).mean()
    return shares


def _label_counts(round_at: pd.Series, rounds: Sequence[int] | None) -> list[int]:
    if rounds is None:
        counts = round_at.index[round_at > 0]
    else:
        counts = round_at.index[round_at.isin(rounds)]
    if counts.empty:
        raise SettingsError(f"It has no round to compare: its runs share the rounds {round_at.tolist()}.")
    return list(counts)
