"""The report of a retraining study."""

import itertools
import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from alloop.errors import counted
from alloop.reports import outputs, style, wording
from alloop.reports.figures import PaperFigure
from alloop.reports.page import Page
from alloop.studies import summaries
from alloop.studies.retraining_results import FINE_TUNED, FROM_SCRATCH, method
from alloop.studies.statistics import ALPHA, paired, seeds_needed
from alloop.studies.study import Findings

_GROUP_WIDTH = 0.8  # of the bars for one size
_PALE = 0.2  # the strength of the colour for a difference that is not significant
_MOST_IN_A_COLUMN = 6  # strategies
_MOST_ANNOTATED = 12  # strategies for which the p-values fit into the cells
_NOTES = [
    "Each seed splits a test set in two. Inputs are selected from the observed half and added to the training "
    "set. Only the future half gives an unbiased figure: the observed half holds inputs that were trained on.",
    "A positive figure is an improvement. ± is the 95% confidence interval, paired by seed. p is from Wilcoxon's "
    "signed-rank test with Holm's correction: within a table, or over all pairs in the significance plot.",
    "Effect is Vargha and Delaney's: the chance that a run beats a random one.",
    "Detectable is the smallest true gain over random whose interval would exclude zero in four studies of "
    "five, with as many seeds and the scatter seen here. With few seeds it is itself a rough figure.",
]


def summary(findings: Findings) -> pd.DataFrame:
    return summaries.of_retraining(findings.results, findings.task, findings.baseline)


def plots(findings: Findings, summary: pd.DataFrame) -> dict[str, PaperFigure]:
    return {"gains": _gains_plot(findings, summary), "significance": _significance_plot(findings)}


def _gains_plot(findings: Findings, summary: pd.DataFrame) -> PaperFigure:
    test_sets = summary.query("half == 'future'").groupby("test_set", sort=False)
    figure, panels = style.panels(len(test_sets))
    for axes, (test_set, rows) in zip(panels, test_sets, strict=True):
        _draw_bars(axes, rows, findings.request["strategies"], findings.request["sizes"])
        axes.set_title(f"{test_set.capitalize()} set, future half (95% intervals)")
        axes.set_xlabel(f"Inputs selected, then {_method(findings)}")
        axes.set_ylabel(f"Improvement in {findings.task.metric_title}\nover the original")
    style.legend_below(figure)
    return figure


def _method(findings: Findings) -> str:
    if method(findings.settings) == FINE_TUNED:
        return "fine-tuned"
    return "trained from scratch"


def _method_in_full(findings: Findings) -> str:
    if method(findings.settings) == FROM_SCRATCH:
        return "Each model was trained from scratch, on the training set and the selected inputs."
    replay = findings.settings.get("replay")
    others = "and the training set"
    if replay == 0:
        others = "alone"
    elif replay is not None:
        others = f"and {counted(replay, 'random training input')}"
    return (
        f"Each model was fine-tuned from the original, on the selected inputs {others}. Further training "
        "changes a model by itself, so judge a strategy by its gain over random."
    )


def _draw_bars(axes: Axes, rows: pd.DataFrame, strategies: list[str], sizes: list[int]) -> None:
    styles = style.bar_styles(strategies)
    width = _GROUP_WIDTH / len(strategies)
    for name, own_rows in rows.groupby("strategy", sort=False):
        offset = width * (strategies.index(name) + 0.5) - _GROUP_WIDTH / 2
        axes.bar(
            np.searchsorted(sizes, own_rows["size"]) + offset,
            own_rows["improvement"],
            width=0.9 * width,
            yerr=own_rows["improvement_high"] - own_rows["improvement"],
            error_kw={"linewidth": 0.6},
            label=style.legend_label(name),
            **styles[name],
        )
    axes.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
    axes.axhline(0, color="black", linewidth=0.8)


def _significance_plot(findings: Findings) -> PaperFigure:
    test_sets = findings.results.query("half == 'future'").groupby("test_set", sort=False)
    strategy_count = len(findings.request["strategies"])
    height = min(6.0, max(2.8, 1 + 0.35 * strategy_count))
    figure, panels = style.panels(len(test_sets), height, stacked=strategy_count > _MOST_IN_A_COLUMN)
    for axes, (test_set, rows) in zip(panels, test_sets, strict=True):
        _draw_pairs(axes, findings.task.sign * rows.pivot_table("retrained", "seed", "strategy"))
        axes.set_title(f"{test_set.capitalize()} set, future half")
    title = (
        "Corrected p, of the mean over sizes. Pale: not significant.\nBlue: the row is ahead; red: behind."
    )
    needed = seeds_needed(math.comb(strategy_count, 2))
    if findings.results["seed"].nunique() < needed:
        title += f"\nNo pair can be significant under {needed} seeds."
    figure.suptitle(title, fontsize="small")
    return figure


def _draw_pairs(axes: Axes, by_seed: pd.DataFrame) -> None:
    """A cell for each pair of strategies, from a table of seeds by strategies where higher is better."""
    names = list(by_seed.mean().sort_values(ascending=False).index)
    has_room = len(names) <= _MOST_ANNOTATED
    leads = np.zeros((len(names), len(names)))
    for pair in paired(by_seed, list(itertools.combinations(names, 2))).itertuples():
        row = names.index(pair.strategy)
        column = names.index(pair.other)
        strength = 1 if pair.p_value < ALPHA else _PALE
        leads[row, column] = np.sign(pair.gain) * strength
        if has_room:
            for x, y in ((row, column), (column, row)):
                axes.text(x, y, wording.p_value(pair.p_value), ha="center", va="center", fontsize="x-small")
    axes.imshow(leads - leads.T, cmap="RdBu", vmin=-2, vmax=2)

    labels = [f"{style.literal(name)}  {number}" for number, name in enumerate(names, 1)]
    if has_room:
        labels = [label.replace("(", "\n(") for label in labels]
    axes.set_xticks(range(len(names)), [str(number + 1) for number in range(len(names))])
    axes.set_yticks(range(len(names)), labels, fontsize="small")
    axes.grid(False)


def page(findings: Findings, summary: pd.DataFrame) -> Page:
    metric = findings.task.metric_title
    form = wording.metric_format(findings.metric, summary["original"])
    tables = {}
    verdict = []
    for (test_set, size), rows in summary.groupby(["test_set", "size"], sort=False):
        future = rows[rows["half"] == "future"].set_index("strategy")
        observed = rows[rows["half"] == "observed"].set_index("strategy")
        original = future["original"].iloc[0]
        caption = f"{counted(size, 'input')} from the {test_set} set, {_method(findings)}; "
        caption += f"original {metric} {original:{form}}"
        tables[caption] = _table(future, observed, metric, form)
        verdict.append(_verdict(future, findings.baseline, metric, form))
    verdict.append(_method_in_full(findings))
    made = Page("What does retraining gain?", verdict, tables, _NOTES)
    outputs.add_retrained(made, findings.task, findings.results)
    return made


def _table(future: pd.DataFrame, observed: pd.DataFrame, metric: str, form: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Strategy": name,
            "Seeds": str(row["seeds"]),
            f"Future {metric}": wording.number(row["retrained"], form),
            "Over the original": wording.signed_interval(row["improvement"], row["improvement_high"], form),
            "Over random": wording.signed_interval(row["gain"], row["gain_high"], form),
            "Detectable": wording.number(row["detectable_gain"], form),
            "p": wording.p_value(row["p_value"]),
            "Effect": wording.number(row["effect_size"], ".2f"),
            "Observed half, over random": wording.signed(observed.loc[name, "gain"], form),
        }
        for name, row in future.iterrows()
    )


def _verdict(future: pd.DataFrame, baseline: str, metric: str, form: str) -> str:
    best = future.iloc[0]
    random_leads = best.name == baseline and len(future) > 1
    outcome = f"{wording.together(wording.tied_with_first(future['retrained']))} did best"
    if random_leads or best["gain"] <= 0:
        outcome = "no strategy beat random"
    text = (
        f"With {counted(best['size'], 'input')} from one half of the {best['test_set']} test set, {outcome}: "
        f"{metric} on the other half went from {best['original']:{form}} to {best['retrained']:{form}}."
    )
    if best["gain"] > 0:
        text += f" That is {wording.gain(best['gain'], form)} better than random. "
        text += wording.support(best["p_value"], best["seeds"], len(future) - 1)
    smallest = future["detectable_gain"].min()
    if not math.isnan(smallest):
        text += f" A true gain under {wording.gain(smallest, form)} could well have gone unseen."
    return text
