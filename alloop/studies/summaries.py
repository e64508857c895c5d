"""The statistics over seeds of the two studies of a trained model."""

import pandas as pd

from alloop.studies.statistics import against, detectable_gains, half_width
from alloop.tasks.base import Task

PRIORITIZATION_BASELINES = ("deepgini", "random")  # DeepGini is the one to beat


def prioritization_baseline(results: pd.DataFrame) -> str:
    """The strategy that the others are measured against."""
    names = list(results["strategy"].unique())
    return next((name for name in PRIORITIZATION_BASELINES if name in names), names[0])


def of_prioritization(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each test set and strategy, best first."""
    parts = []
    for test_set, rows in results.groupby("test_set", sort=False):
        by_seed = rows.pivot(index="seed", columns="strategy", values="apfd")
        margin = by_seed.apply(lambda values: half_width(values.dropna()))
        part = rows.drop(columns=["seed", "test_set", "fault_ranks"]).groupby("strategy").mean()
        part.insert(0, "test_set", test_set)
        part.insert(1, "seeds", rows.groupby("strategy").size())
        part["apfd_low"] = part["apfd"] - margin
        part["apfd_high"] = part["apfd"] + margin
        part = part.join(against(by_seed, prioritization_baseline(results)))
        parts.append(part.sort_values("apfd", ascending=False))
    return pd.concat(parts).reset_index()


def of_retraining(results: pd.DataFrame, task: Task, baseline: str) -> pd.DataFrame:
    """One row for each test set, size, half and strategy, best first. `gain` is over random."""
    results = results.assign(improvement=task.sign * (results["retrained"] - results["original"]))
    parts = []
    for (test_set, size, half), rows in results.groupby(["test_set", "size", "half"], sort=False):
        runs = rows.groupby("strategy")
        part = pd.DataFrame({"test_set": test_set, "size": size, "half": half, "seeds": runs.size()})
        part = part.join(runs[["original", "retrained", "improvement"]].mean())
        margin = runs["improvement"].agg(half_width)
        part["improvement_low"] = part["improvement"] - margin
        part["improvement_high"] = part["improvement"] + margin
        by_seed = rows.pivot(index="seed", columns="strategy", values="retrained")
        part = part.join(against(by_seed, baseline, task.sign))
        part["detectable_gain"] = detectable_gains(by_seed, baseline)
        part["method"] = rows["method"].iloc[0]
        parts.append(part.sort_values("improvement", ascending=False))
    return pd.concat(parts).reset_index()
