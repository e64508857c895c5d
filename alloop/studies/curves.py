"""Sums up learning curves."""

import math

import numpy as np
import pandas as pd

from alloop.studies.criteria import Metric
from alloop.studies.statistics import against, half_width
from alloop.tasks.base import Task

_RUN = ["strategy", "seed"]
_ITEMS = "labelled items"  # only results that are `by_cost` have this column


def by_cost(results: pd.DataFrame, cost_name: str) -> pd.DataFrame:
    """With the cost in place of "labels", so that everything here counts in its unit."""
    return results.assign(**{_ITEMS: results["labels"], "labels": results[cost_name]})


def common_curves(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Runs by label count, at the counts that every run has.

    A run that met its target or a plateau keeps its last model from then on.
    """
    curves = results.pivot_table(metric, _RUN, "labels", sort=False).sort_index(axis=1)
    is_early = curves.index.isin(stopped_early(results).set_index(_RUN).index)
    curves.loc[is_early] = curves.loc[is_early].ffill(axis=1)
    if _ITEMS in results and len(curves) > 1:
        return _interpolated(curves, results[_ITEMS].nunique())
    return curves.dropna(axis=1)


def _interpolated(curves: pd.DataFrame, points: int) -> pd.DataFrame:
    """Runs never cost the same, so they are read at even steps over the range that all of them cover."""
    measured = [row.dropna() for _, row in curves.iterrows()]
    first = max(run.index[0] for run in measured)
    last = min(run.index[-1] for run in measured)
    if last < first:  # as with one round each. Its mean cost is then the nearest that there is
        first = last = round(np.mean([run.index[-1] for run in measured]))
    steps = np.unique(np.linspace(first, last, points).round().astype(int))
    values = [np.interp(steps, run.index.to_numpy(float), run.to_numpy(float)) for run in measured]
    return pd.DataFrame(values, curves.index, pd.Index(steps, name="labels"))


def stopped_early(results: pd.DataFrame) -> pd.DataFrame:
    """The last round of each run that ended before its budget did."""
    if "stopped" not in results:
        return results[:0]
    return results[results["stopped"].isin(["target", "plateau", "min_gain", "recall"])]


def labels_spent(results: pd.DataFrame) -> pd.DataFrame:
    """Seeds by strategies."""
    return results.pivot_table("labels", "seed", "strategy", aggfunc="max")


def curve_means(curves: pd.DataFrame) -> pd.DataFrame:
    """Seeds by strategies: the area under each curve over its width."""
    labels = curves.columns.to_numpy(float)
    if len(labels) == 1:
        means = curves.iloc[:, 0]
    else:
        means = pd.Series(np.trapezoid(curves.to_numpy(), labels) / np.ptp(labels), curves.index)
    return means.unstack("strategy")[curves.index.unique("strategy")]


def labels_to_reach(curve: pd.Series, level: float) -> float:
    """Where a rising curve first gets to `level`, between rounds if need be; NaN if it never does."""
    reached = np.flatnonzero(curve.to_numpy() >= level - 1e-12)
    if not len(reached):
        return math.nan
    crossing = curve.iloc[max(0, reached[0] - 1) : reached[0] + 1]
    return float(np.interp(level, crossing.to_numpy(), crossing.index.to_numpy(float)))


def summarize(results: pd.DataFrame, metric: Metric, baseline: str) -> pd.DataFrame:
    """One row a strategy, best first."""
    curves = common_curves(results, metric.name)
    means = curve_means(curves)
    finals = curves.iloc[:, -1].groupby("strategy")
    margin = finals.agg(half_width)
    summary = pd.DataFrame(
        {
            "seeds": means.count(),
            "labels": curves.columns[-1],
            f"mean_{metric.name}": means.mean(),
            f"final_{metric.name}": finals.mean(),
            "final_low": finals.mean() - margin,
            "final_high": finals.mean() + margin,
        }
    )
    summary = summary.join(against(means, baseline, metric.sign))
    summary = summary.join(_savings(metric.sign * curves, baseline))
    summary = summary.sort_values(f"mean_{metric.name}", ascending=metric.sign < 0, kind="stable")
    return summary.rename_axis("strategy").reset_index()


def with_target(summary: pd.DataFrame, results: pd.DataFrame, task: Task, target: float) -> pd.DataFrame:
    """The summary, with the seeds that reached the target and the labels that were spent."""
    on_target = results[task.sign * results[task.metric] >= task.sign * target]
    reached = on_target.groupby("strategy")["seed"].nunique()
    return summary.assign(
        reached_target=reached.reindex(summary["strategy"], fill_value=0).to_numpy(),
        labels_spent=summary["strategy"].map(labels_spent(results).mean()),
    )


def _savings(rising_curves: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """For each strategy, the labels that it took to equal the baseline's last round, and how many fewer."""
    strategies = rising_curves.index.unique("strategy")
    savings = pd.DataFrame(math.nan, strategies, ["labels_to_match", "labels_saved"])
    if baseline not in strategies:
        return savings
    baseline_runs = rising_curves.loc[baseline]
    for name in strategies.drop(baseline):
        own_runs = rising_curves.loc[name]
        seeds = own_runs.index.intersection(baseline_runs.index)
        if seeds.empty:
            continue
        baseline_curve = baseline_runs.loc[seeds].mean()
        level = baseline_curve.iloc[-1]
        needed = _whole_labels_to_reach(own_runs.loc[seeds].mean(), level)
        savings.loc[name, "labels_to_match"] = needed
        savings.loc[name, "labels_saved"] = _whole_labels_to_reach(baseline_curve, level) - needed
    return savings


def _whole_labels_to_reach(curve: pd.Series, level: float) -> float:
    return np.ceil(labels_to_reach(curve, level) - 1e-9)
