"""The report of a prioritization study."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from alloop.errors import counted
from alloop.reports import outputs, style, suspects, wording
from alloop.reports.figures import PaperFigure
from alloop.reports.page import Page
from alloop.studies import summaries
from alloop.studies.criteria import BASELINE
from alloop.studies.study import Findings

_MOST_LINES = 7
_POINTS_ON_A_LINE = 400
_NOTES = [
    "APFD is near 1 when faults come first and 0.5 by chance. With more faults even the ideal order scores "
    "lower, so compare it within a test set. Byun's score is relative to the ideal order.",
    "Figures are means over seeds; ± is the 95% confidence interval. Gains are paired by seed, and p is from "
    "Wilcoxon's signed-rank test with Holm's correction.",
    "Strategies share one pass over the reference and one over the test inputs. Each one's time includes "
    "those passes in full, so it is an upper bound on what it takes alone.",
    f"Of more than {_MOST_LINES} strategies, the plot shows the best and an even spread of the rest.",
]
_ABOUT_SUSPECTS = (
    "The inputs that the best strategy and the baseline put first, for one seed's model; the tables give means "
    f"over all seeds. The error rate among these is not the model's. {suspects.KEY} Rows of a test set count "
    "from 0."
)
_NO_SUSPECTS = (
    "There are no inputs to show. They are stored with the first seed's results, and this study has none for "
    "these strategies. A strategy that you add will have them."
)


def _has_one_model(findings: Findings) -> bool:
    """A given model on one test set: its seeds are no independent trials."""
    return findings.settings.get("weights") is not None


def summary(findings: Findings) -> pd.DataFrame:
    table = summaries.of_prioritization(findings.results)
    if _has_one_model(findings):
        table[["apfd_low", "apfd_high", "gain_low", "gain_high", "p_value", "effect_size"]] = math.nan
    return table


def plots(findings: Findings, summary: pd.DataFrame) -> dict[str, PaperFigure]:
    test_sets = findings.results.groupby("test_set", sort=False)
    figure, panels = style.panels(len(test_sets))
    strategies = _strategies_to_draw(findings.results)
    for axes, (test_set, rows) in zip(panels, test_sets, strict=True):
        _draw_faults_found(axes, rows, strategies)
        axes.set(xlabel="Inputs labelled", ylabel="Faults found", title=f"{test_set.capitalize()} test set")
    style.legend_below(figure)
    return {"faults": figure}


def _draw_faults_found(axes: Axes, rows: pd.DataFrame, strategies: list[str]) -> None:
    inputs = rows["inputs"].iloc[0]
    faults_by_seed = rows.groupby("seed")["faults"].first().to_numpy()
    labelled = np.unique(np.linspace(0, inputs, _POINTS_ON_A_LINE).round())
    ideal = np.minimum(labelled[:, None], faults_by_seed).mean(1)
    axes.plot(labelled, ideal, ":", color=style.GREY, label="ideal")
    for position, (name, line_style) in enumerate(style.line_styles(strategies).items()):
        ranks_by_seed = rows.loc[rows["strategy"] == name, "fault_ranks"]
        found = [np.searchsorted(ranks, labelled, "right") for ranks in ranks_by_seed]
        markers = style.markers(len(labelled), position)
        axes.plot(labelled, np.mean(found, 0), label=style.legend_label(name), **line_style, **markers)
    axes.plot([0, inputs], [0, faults_by_seed.mean()], "--", color=style.GREY, label="random order")


def _strategies_to_draw(results: pd.DataFrame) -> list[str]:
    """All strategies if they fit; otherwise the baseline, the best and an even spread of the rest."""
    mean_apfd = results.groupby("strategy")["apfd"].mean().drop(BASELINE, errors="ignore")
    best_first = list(mean_apfd.sort_values().index[::-1])
    if len(best_first) <= _MOST_LINES:
        return best_first
    positions = np.linspace(0, len(best_first) - 1, _MOST_LINES - 2).astype(int)
    drawn = {best_first[position] for position in positions}
    drawn.update(results.pivot_table("apfd", "strategy", "test_set").idxmax())
    drawn.add(summaries.prioritization_baseline(results))
    return [name for name in best_first if name in drawn]


def page(findings: Findings, summary: pd.DataFrame) -> Page:
    tables = {}
    verdict = []
    for test_set, rows in summary.groupby("test_set", sort=False):
        best = rows.iloc[0]
        caption = (
            f"{test_set.capitalize()} test set: {counted(round(best['faults']), 'fault')} in "
            f"{best['inputs']:,.0f} inputs"
        )
        tables[caption] = pd.DataFrame(_table_row(findings, row) for _, row in rows.iterrows())
        verdict.append(_verdict(findings, rows))
    made = Page(
        "Which strategy finds faults soonest?", verdict, tables, _NOTES, suspects=_suspects(findings, summary)
    )
    outputs.add_faults(made, findings.task, findings.results, findings.settings.get("tolerance"))
    return made


def _suspects(findings: Findings, summary: pd.DataFrame) -> suspects.Suspects:
    """For each test set those of the best strategy, and folded away those of the baseline."""
    if not findings.suspects:
        return suspects.Suspects([_NO_SUSPECTS])
    sections = []
    for test_set, rows in summary.groupby("test_set", sort=False):
        for position, (name, role) in enumerate(_roles(findings, rows).items()):
            stored = findings.suspects[name]
            title = f"{test_set.capitalize()} test set, seed {stored.seed}: {name}{role}."
            gallery = stored.suspects[test_set]
            sections.append(suspects.section(title, gallery, findings.task, is_open=position == 0))
    return suspects.Suspects([_ABOUT_SUSPECTS], sections)


def _roles(findings: Findings, rows: pd.DataFrame) -> dict[str, str]:
    """The strategies whose suspects are shown for the summary's rows of one test set, and why they are."""
    best_first = rows["strategy"].tolist()
    best = next(name for name in best_first if name in findings.suspects)
    if len(best_first) == 1 or rows["apfd"].isna().all():
        return {best: ""}
    roles = {best: ", the best strategy"}
    if best != best_first[0]:
        roles = {best: ", the best with stored inputs"}
    baseline = summaries.prioritization_baseline(findings.results)
    if baseline == best:
        roles[best] += " and the baseline"
    elif baseline in findings.suspects:
        roles[baseline] = ", the baseline"
    return roles


def _table_row(findings: Findings, row: pd.Series) -> dict[str, str]:
    cells = {
        "Strategy": row["strategy"],
        "Seeds": str(row["seeds"]),
        "APFD": wording.interval(row["apfd"], row["apfd_high"]),
        "Byun's score": wording.number(row["byun_score"], ".1%"),
    }
    for size in findings.request["sizes"]:
        cells[f"Faults in {size:,}"] = wording.number(row[f"faults_in_{size}"], ",.0f")
    baseline = summaries.prioritization_baseline(findings.results)
    return cells | {
        f"Gain over {baseline}": wording.signed_interval(row["gain"], row["gain_high"]),
        "p": wording.p_value(row["p_value"]),
        "Set-up, s": wording.number(row["setup_seconds"], ".1f"),
        "Scoring, s": wording.number(row["score_seconds"], ".1f"),
    }


def _verdict(findings: Findings, rows: pd.DataFrame) -> str:
    """For the summary's rows of one test set."""
    best = rows.iloc[0]
    if math.isnan(best["apfd"]):
        return f"The model made no mistake on the {best['test_set']} set, so APFD is undefined there."
    sizes = findings.request["sizes"]
    leaders = wording.together(wording.tied_with_first(rows.set_index("strategy")["apfd"]))
    size = max((size for size in sizes if size < best["inputs"]), default=sizes[0])
    text = (
        f"On the {best['test_set']} set {leaders} found faults soonest, with an APFD of "
        f"{best['apfd']:.3f} and {best[f'faults_in_{size}']:,.0f} of {counted(round(best['faults']), 'fault')} "
        f"in the first {min(size, best['inputs']):,.0f} of {best['inputs']:,.0f} inputs."
    )
    if math.isnan(best["gain"]):
        return text
    baseline = summaries.prioritization_baseline(findings.results)
    text += f" That is {wording.gain(best['gain'])} above {baseline}. "
    if _has_one_model(findings):
        return text + "Every seed has the same model, so there is no interval and no test."
    return text + wording.support(best["p_value"], best["seeds"], len(rows) - 1)
