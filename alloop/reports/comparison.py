"""The report of a comparison, and of a single run."""

import math
import sys
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from alloop.loop import holdout
from alloop.reports import accuracy, style, wording
from alloop.reports.page import Page
from alloop.reports.verdict import Verdict, labels_to_match
from alloop.studies import curves
from alloop.studies.statistics import half_width
from alloop.studies.study import Findings


def summary(findings: Findings) -> pd.DataFrame:
    if _has_holdout(findings):
        return _holdout_summary(findings)
    return curves.summarize(_curve_points(findings), findings.task, findings.settings.get("target"))


def _holdout_summary(findings: Findings) -> pd.DataFrame:
    """It gives the figure and the interval that the page states, or none."""
    task = findings.task
    latest = _latest(findings)
    if not accuracy.is_known(task, latest):
        placeholder = findings.results.tail(1).assign(**{task.metric: 0.0})
        table = curves.summarize(placeholder, task, None)
        return table[["strategy", "seeds", "labels"]].reindex(columns=table.columns)
    table = curves.summarize(_curve_points(findings), task, None)
    table["final_low"] = latest.get(f"{task.metric}_low", math.nan)
    table["final_high"] = latest.get(f"{task.metric}_high", math.nan)
    return table


def _curve_points(findings: Findings) -> pd.DataFrame:
    """The rounds whose figure is known and stands.

    Skips, corrections and undo can leave a person's run with no more labels than in an earlier round.
    The later round then takes its place, since the mean of the two was never measured.
    """
    results = findings.results
    if len(results.groupby(["strategy", "seed"])) == 1:
        fewest_later = results["labels"][::-1].cummin().shift(fill_value=sys.maxsize)[::-1]
        results = results[results["labels"] < fewest_later]
    if _has_holdout(findings):
        results = results[[accuracy.is_known(findings.task, row) for row in results.to_dict("records")]]
    return results


def plots(findings: Findings) -> dict[str, Figure]:
    metric = findings.task.metric
    if _has_holdout(findings) and not accuracy.is_known(findings.task, _latest(findings)):
        return {"curves": style.blank(f"The {findings.task.metric_title} is not known yet.")}
    figure, (axes,) = style.panels(1)
    styles = style.line_styles(findings.request["strategies"])
    results = _curve_points(findings)
    for name, runs in results.groupby("strategy", sort=False):
        by_seed = curves.common_curves(runs, metric)
        mean = by_seed.mean()
        margin = by_seed.apply(half_width)
        axes.plot(
            mean.index, mean, "o", markersize=3, clip_on=False, label=style.literal(name), **styles[name]
        )
        axes.fill_between(mean.index, mean - margin, mean + margin, **style.band(styles[name]["color"]))

    seeds = results["seed"].nunique()
    if seeds > 1:
        axes.set_title(f"Mean of {seeds} seeds, with 95% confidence bands")
    elif f"{metric}_low" in results and len(styles) == 1:
        (colour,) = (line["color"] for line in styles.values())
        interval = (results[f"{metric}_low"], results[f"{metric}_high"])
        axes.fill_between(results["labels"], *interval, **style.band(colour))
        axes.vlines(results["labels"], *interval, color=colour, alpha=0.4)  # one round makes no band
        axes.set_title("On randomly chosen labels kept out of training, with the 95% interval")
    else:
        axes.set_title("One seed: no confidence bands")
    if findings.task.metric_is_share:  # a band over few seeds can reach past what is possible
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, 0), min(high, 1))
    measured_on = "Held-out" if _has_holdout(findings) else "Test"
    axes.set(xlabel="Labels", ylabel=f"{measured_on} {findings.task.metric_title}")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return {"curves": figure}


def page(findings: Findings, summary: pd.DataFrame) -> Page:
    if _has_holdout(findings):
        return _holdout_page(findings)
    last_count = summary["labels"].iloc[0]
    return Page(
        title="Which strategy needs the fewest labels?",
        verdict=Verdict(findings, summary).sentences(),
        tables={"Strategies": _table(findings, summary)},
        notes=_notes(findings.task.metric_title),
        warnings=_warnings(findings.results, last_count),
    )


def _has_holdout(findings: Findings) -> bool:
    return "holdout_labels" in findings.results


def _latest(findings: Findings) -> dict[str, Any]:
    """The last round's metrics, as the store has them."""
    metrics = findings.results.iloc[-1].dropna().to_dict()
    return metrics | {"holdout_labels": int(metrics.get("holdout_labels", 0))}


def _holdout_page(findings: Findings) -> Page:
    """For a person's run, where a bare figure would overstate what is known."""
    task = findings.task
    latest = _latest(findings)
    estimate = holdout.describe(task, latest)
    verdict = f"After {latest['labels']:,} labels, the model's {task.metric_title} is {estimate}."
    return Page("How good is the model?", [verdict], {}, ["The interval narrows as more labels come in."])


def _table(findings: Findings, summary: pd.DataFrame) -> pd.DataFrame:
    task = findings.task
    form = wording.metric_format(task, findings.results[task.metric])
    lines = []
    for _, row in summary.iterrows():
        final = wording.interval(row[f"final_{task.metric}"], row["final_high"], form)
        lines.append(
            {
                "Strategy": row["strategy"],
                "Seeds": str(row["seeds"]),
                f"Mean {task.metric_title}": wording.number(row[f"mean_{task.metric}"], form),
                f"At {row['labels']:,} labels": final,
                "Gain over random": wording.signed_interval(row["gain"], row["gain_high"], form),
                "p": wording.p_value(row["p_value"]),
                "Effect": wording.number(row["effect_size"], ".2f"),
                "Labels to match": wording.MISSING if math.isnan(row["gain"]) else labels_to_match(row),
                "Saved": wording.number(row["labels_saved"], ",.0f"),
            }
        )
    return pd.DataFrame(lines)


def _notes(metric: str) -> list[str]:
    return [
        f"Mean {metric} is the area under the curve over its width. Strategies are ranked by it.",
        "± gives the 95% confidence interval over seeds. The pool and the test set are the same for every "
        "seed, so it says nothing of other data.",
        f"Gain is the improvement in mean {metric}, paired by seed. p is from Wilcoxon's signed-rank test with "
        "Holm's correction. Effect is Vargha and Delaney's: the chance that a run beats a random one.",
        "A seed fixes the weights and the first labels. auto, typiclust and the herding strategies choose their "
        "own first labels unless first_query is off.",
        f"Labels to match is where the mean curve first reaches random's final {metric}, interpolated between "
        "rounds. Saved is what random needed for the same, less that.",
    ]


def _warnings(results: pd.DataFrame, last_count: int) -> list[str]:
    warnings = []
    if last_count < results["labels"].max():
        warnings.append(
            f"Not every run has a round at each label count, so all are compared up to {last_count:,} labels."
        )
    stopped = len(curves.stopped_early(results))
    if stopped:
        warnings.append(
            f"{stopped} runs stopped at the target or a plateau. Their curves stay level from there."
        )
    return warnings
