"""The report of a retraining study."""

import itertools
import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from alloop.reports import style
from alloop.reports.page import Page, interval, metric_name, number, p_text, support
from alloop.studies import retraining
from alloop.studies.curves import BASELINE
from alloop.studies.statistics import ALPHA, paired, seeds_needed
from alloop.studies.study import Findings


def summary(findings: Findings) -> pd.DataFrame:
    return retraining.summarize(findings.results, findings.task)


def plots(findings: Findings) -> dict[str, Figure]:
    return {"gains": _gains(findings), "significance": _significance(findings)}


def _gains(findings: Findings) -> Figure:
    groups = summary(findings).query("half == 'future'").groupby("test_set", sort=False)
    figure, row = style.panels(len(groups), width=6.2)
    names, sizes = findings.request["strategies"], findings.request["sizes"]
    looks, width = style.lines(names), 0.8 / len(names)
    for axes, (test_set, rows) in zip(row, groups, strict=True):
        for name, own in rows.groupby("strategy", sort=False):
            x = np.searchsorted(sizes, own["size"]) - 0.4 + width * (names.index(name) + 0.5)
            margin = own["improvement_high"] - own["improvement"]
            axes.bar(
                x,
                own["improvement"],
                0.9 * width,
                yerr=margin,
                color=looks[name]["color"],
                label=style.literal(name),
            )
        axes.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
        axes.axhline(0, color="black", lw=0.8)
        axes.set(xlabel="Inputs selected", title=f"{test_set.capitalize()} set, future half (95% intervals)")
        axes.set_ylabel(f"Improvement in {metric_name(findings.task)} over the original")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _significance(findings: Findings) -> Figure:
    groups = findings.results.query("half == 'future'").groupby("test_set", sort=False)
    side = max(4.6, 2 + 0.3 * len(findings.request["strategies"]))
    figure, row = style.panels(len(groups), side + 1, side)
    for axes, (test_set, rows) in zip(row, groups, strict=True):
        table = findings.task.sign * rows.pivot_table("retrained", "seed", "strategy")
        names = list(table.mean().sort_values(ascending=False).index)
        wins = np.zeros((len(names), len(names)))
        for pair in paired(table, list(itertools.combinations(names, 2))).itertuples():
            one, other = names.index(pair.strategy), names.index(pair.other)
            wins[one, other] = np.sign(pair.gain) * (1 if pair.p_value < ALPHA else 0.2)
            for at in ((one, other), (other, one)) if len(names) <= 10 else ():
                axes.text(*at, p_text(pair.p_value), ha="center", va="center", fontsize="small")
        axes.imshow(wins - wins.T, cmap="RdBu", vmin=-2, vmax=2)
        axes.set_xticks(range(len(names)), range(1, len(names) + 1))
        labels = [style.literal(name).replace("(", "\n(" if len(names) <= 10 else "(") for name in names]
        axes.set_yticks(
            range(len(names)), [f"{label}  {at}" for at, label in enumerate(labels, 1)], fontsize="small"
        )
        axes.set_title(f"{test_set.capitalize()} set, future half, mean over sizes", fontsize="medium")
        axes.grid(False)
    needed = seeds_needed(math.comb(len(findings.request["strategies"]), 2))
    few = f" No pair can be under {needed} seeds." * (findings.results["seed"].nunique() < needed)
    figure.suptitle(
        f"Corrected p. Blue: the row is ahead; red: behind.\nPale: not significant.{few}", fontsize="medium"
    )
    return figure


def page(findings: Findings, table: pd.DataFrame) -> Page:
    word, tables, verdict = metric_name(findings.task), {}, []
    for (test_set, size), both in table.groupby(["test_set", "size"], sort=False):
        rows, observed = (both[both["half"] == half].set_index("strategy") for half in retraining.HALVES)
        best = rows.iloc[0]
        tables[f"{size:,} inputs from the {test_set} set; original {word} {best['original']:.3f}"] = (
            pd.DataFrame(
                {
                    "Strategy": name,
                    "Seeds": str(row["seeds"]),
                    f"Future {word}": number(row["retrained"]),
                    "Over the original": interval(row["improvement"], row["improvement_high"], "+z.3f"),
                    "Over random": interval(row["gain"], row["gain_high"], "+z.3f"),
                    "p": p_text(row["p_value"]),
                    "Effect": number(row["effect_size"], ".2f"),
                    "Observed half, over random": number(observed.loc[name, "gain"], "+z.3f"),
                }
                for name, row in rows.iterrows()
            )
        )
        who = (
            "no strategy beat random"
            if (best.name == BASELINE and len(rows) > 1) or best["gain"] <= 0
            else f"{best.name} did best"
        )
        line = (
            f"With {size:,} inputs from one half of the {test_set} test set, {who}: {word} on the other half "
            f"went from {best['original']:.3f} to {best['retrained']:.3f}."
        )
        if best["gain"] > 0:
            line += f" That is {best['gain']:.3f} better than random. "
            line += support(best["p_value"], best["seeds"], len(rows) - 1)
        verdict.append(line)
    notes = [
        "Each seed splits a test set in two. Inputs are selected from the observed half and added to the training "
        "set. Only the future half gives an unbiased figure: the observed half holds inputs that were trained on.",
        "A positive figure is an improvement. ± is the 95% confidence interval, paired by seed. p is from Wilcoxon's "
        "signed-rank test with Holm's correction: within a table, or over all pairs in the significance plot.",
        "Effect is Vargha and Delaney's: the chance that a run beats a random one.",
    ]
    return Page("What does retraining gain?", verdict, tables, notes)
