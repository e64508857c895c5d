"""The report of a prioritization study."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from alloop.reports import style
from alloop.reports.page import Page, interval, number, p_text, support
from alloop.studies import prioritization
from alloop.studies.study import Findings

_MOST_LINES = 7


def _one_model(findings: Findings) -> bool:
    """A given model on one test set: its seeds are no independent trials."""
    return "weights" in findings.settings


def summary(findings: Findings) -> pd.DataFrame:
    table = prioritization.summarize(findings.results)
    if _one_model(findings):
        table[["apfd_low", "apfd_high", "gain_low", "gain_high", "p_value", "effect_size"]] = math.nan
    return table


def plots(findings: Findings) -> dict[str, Figure]:
    groups = findings.results.groupby("test_set", sort=False)
    figure, row = style.panels(len(groups), width=6.4, height=5.2)
    drawn = _drawn(findings.results)
    looks = style.lines(drawn)
    for axes, (test_set, rows) in zip(row, groups, strict=True):
        count, faults = rows["inputs"].iloc[0], rows.groupby("seed")["faults"].first()
        x = np.unique(np.linspace(0, count, 400).round())
        axes.plot(x, np.minimum(x[:, None], faults.to_numpy()).mean(1), ":", color="#666666", label="ideal")
        for name in drawn:
            found = [
                np.searchsorted(ranks, x, "right")
                for ranks in rows.loc[rows["strategy"] == name, "fault_ranks"]
            ]
            axes.plot(x, np.mean(found, 0), label=style.literal(name), **looks[name])
        axes.plot([0, count], [0, faults.mean()], "--", color="#666666", label="random order")
        axes.set(xlabel="Inputs labelled", ylabel="Faults found", title=f"{test_set.capitalize()} test set")
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2 * len(row), frameon=False
    )
    return {"faults": figure}


def _drawn(results: pd.DataFrame) -> list[str]:
    """All strategies if they fit; otherwise the baseline, the best and an even spread of the rest."""
    ranked = list(
        results.groupby("strategy")["apfd"].mean().drop("random", errors="ignore").sort_values().index[::-1]
    )
    if len(ranked) <= _MOST_LINES:
        return ranked
    spread = {ranked[at] for at in np.linspace(0, len(ranked) - 1, _MOST_LINES - 2).astype(int)}
    winners = results.pivot_table("apfd", "strategy", "test_set").idxmax()
    return [name for name in ranked if name in {*spread, *winners, prioritization.baseline(results)}]


def page(findings: Findings, table: pd.DataFrame) -> Page:
    baseline, sizes = prioritization.baseline(findings.results), findings.request["sizes"]
    tables, verdict = {}, []
    for test_set, rows in table.groupby("test_set", sort=False):
        best = rows.iloc[0]
        caption = (
            f"{test_set.capitalize()} test set: {best['faults']:,.0f} faults in {best['inputs']:,.0f} inputs"
        )
        tables[caption] = pd.DataFrame(
            {
                "Strategy": row["strategy"],
                "Seeds": str(row["seeds"]),
                "APFD": interval(row["apfd"], row["apfd_high"]),
                "Byun's score": number(row["byun_score"], ".1%"),
                **{f"Faults in {size:,}": number(row[f"faults_in_{size}"], ",.0f") for size in sizes},
                f"Gain over {baseline}": interval(row["gain"], row["gain_high"], "+z.3f"),
                "p": p_text(row["p_value"]),
                "Set-up, s": number(row["setup_seconds"], ".1f"),
                "Scoring, s": number(row["score_seconds"], ".1f"),
            }
            for _, row in rows.iterrows()
        )
        if math.isnan(best["apfd"]):
            verdict.append(f"The model made no mistake on the {test_set} set, so APFD is undefined there.")
            continue
        first = max((size for size in sizes if size < best["inputs"]), default=sizes[0])
        line = (
            f"On the {test_set} set {best['strategy']} found faults soonest, with an APFD of {best['apfd']:.3f} "
            f"and {best[f'faults_in_{first}']:,.0f} of {best['faults']:,.0f} faults in the first "
            f"{min(first, best['inputs']):,.0f} of {best['inputs']:,.0f} inputs."
        )
        if not math.isnan(best["gain"]):
            line += f" That is {best['gain']:.3f} above {baseline}. "
            if _one_model(findings):
                line += "Every seed has the same model, so there is no interval and no test."
            else:
                line += support(best["p_value"], best["seeds"], len(rows) - 1)
        verdict.append(line)
    notes = [
        "APFD is near 1 when faults come first and 0.5 by chance. With more faults even the ideal order scores "
        "lower, so compare it within a test set. Byun's score is relative to the ideal order.",
        "Figures are means over seeds; ± is the 95% confidence interval. Gains are paired by seed, and p is from "
        "Wilcoxon's signed-rank test with Holm's correction.",
        "Strategies share one pass over the reference and one over the test inputs. Each one's time includes "
        "those passes in full, so it is an upper bound on what it takes alone.",
        f"Of more than {_MOST_LINES} strategies, the plot shows the best and an even spread of the rest.",
    ]
    return Page("Which strategy finds faults soonest?", verdict, tables, notes)
