"""The report of a comparison."""

import math

import pandas as pd
from matplotlib.figure import Figure

from alloop.loop import holdout
from alloop.reports import style
from alloop.reports.page import Page, interval, metric_name, number, p_text, support
from alloop.studies import curves
from alloop.studies.curves import BASELINE
from alloop.studies.statistics import ALPHA, against, half_width
from alloop.studies.study import Findings


def summary(findings: Findings) -> pd.DataFrame:
    return curves.summarize(findings.results, findings.task, findings.settings.get("target"))


def plots(findings: Findings) -> dict[str, Figure]:
    metric = findings.task.metric
    figure, (axes,) = style.panels(1)
    looks = style.lines(findings.request["strategies"])
    for name, runs in findings.results.groupby("strategy", sort=False):
        table = curves.common_curves(runs, metric)
        mean, margin = table.mean(), table.apply(half_width)
        axes.plot(mean.index, mean, marker="o", markersize=3, label=style.literal(name), **looks[name])
        axes.fill_between(
            mean.index, mean - margin, mean + margin, color=looks[name]["color"], alpha=0.13, lw=0
        )
    seeds = findings.results["seed"].nunique()
    title = (
        f"Mean of {seeds} seeds, with 95% confidence bands" if seeds > 1 else "One seed: no confidence bands"
    )
    if "accuracy_low" in (rows := findings.results) and seeds == 1 and len(looks) == 1:
        axes.fill_between(rows["labels"], rows["accuracy_low"], rows["accuracy_high"], alpha=0.13, lw=0)
        title = "On randomly chosen labels kept out of training, with the 95% interval"
    where = "Held-out" if "holdout_labels" in rows else "Test"
    axes.set(xlabel="Labels", ylabel=f"{where} {metric_name(findings.task)}", title=title)
    axes.legend(frameon=False)
    return {"curves": figure}


def page(findings: Findings, table: pd.DataFrame) -> Page:
    metric, last = findings.task.metric, table["labels"].iloc[0]
    word = metric_name(findings.task)
    if "holdout_labels" in findings.results:  # a person's run: a bare figure would overstate what is known
        latest = findings.results.astype({"holdout_labels": int}).to_dict("records")[-1]
        verdict = f"After {last:,} labels, the model's {word} is {holdout.describe(latest)}."
        return Page("How good is the model?", [verdict], {}, ["The interval narrows as more labels come in."])
    shown = pd.DataFrame(
        {
            "Strategy": row["strategy"],
            "Seeds": str(row["seeds"]),
            f"Mean {word}": number(row[f"mean_{metric}"]),
            f"At {last:,} labels": interval(row[f"final_{metric}"], row["final_high"]),
            "Gain over random": interval(row["gain"], row["gain_high"], "+z.3f"),
            "p": p_text(row["p_value"]),
            "Effect": number(row["effect_size"], ".2f"),
            "Labels to match": "–" if math.isnan(row["gain"]) else _needed(row),
            "Saved": number(row["labels_saved"], ",.0f"),
        }
        for _, row in table.iterrows()
    )
    notes = [
        f"Mean {word} is the area under the curve over its width. Strategies are ranked by it.",
        "± gives the 95% confidence interval over seeds. The pool and the test set are the same for every "
        "seed, so it says nothing of other data.",
        f"Gain is the improvement in mean {word}, paired by seed. p is from Wilcoxon's signed-rank test with "
        "Holm's correction. Effect is Vargha and Delaney's: the chance that a run beats a random one.",
        "A seed fixes the weights and the first labels. auto, typiclust and the herding strategies choose their "
        "own first labels unless first_query is off.",
        f"Labels to match is where the mean curve first reaches random's final {word}, interpolated between "
        "rounds. Saved is what random needed for the same, less that.",
    ]
    warnings = []
    if last < findings.results["labels"].max():
        warnings.append(
            f"Not every run has a round at each label count, so all are compared up to {last:,} labels."
        )
    if len(early := curves.stopped_early(findings.results)):
        warnings.append(
            f"{len(early)} runs stopped at the target or a plateau. Their curves stay level from there."
        )
    return Page(
        "Which strategy needs the fewest labels?",
        _verdict(findings, table),
        {"Strategies": shown},
        notes,
        warnings,
    )


def _needed(row: pd.Series) -> str:
    needed = row["labels_to_match"]
    return f"more than {row['labels']:,}" if math.isnan(needed) else f"{needed:,.0f}"


def _race(findings: Findings, table: pd.DataFrame) -> list[str]:
    """With a target, what counts is the labels spent on reaching it."""
    lines = [
        f"{row.strategy} reached {findings.settings['target']} in {row.reached_target} of {row.seeds} seeds, "
        f"and needed {'more than ' * int(row.reached_target < row.seeds)}{row.labels_spent:,.0f} labels on average."
        for row in table.itertuples()
    ]
    best = table.iloc[0]
    saving = against(curves.labels_spent(findings.results), BASELINE, sign=-1).loc[best["strategy"]]
    if saving["gain"] > 0:
        confirmed = support(saving["p_value"], best["seeds"], len(table) - 1)
        stands = "won" if saving["p_value"] < ALPHA else "is ahead"
        lines.insert(
            0,
            f"{best['strategy']} {stands}: it spent {saving['gain']:,.0f} fewer labels than random. {confirmed}",
        )
    return lines


def _verdict(findings: Findings, table: pd.DataFrame) -> list[str]:
    task, best = findings.task, table.iloc[0]
    word, name, sign = metric_name(task), best["strategy"], task.sign
    mean, final, last = best[f"mean_{task.metric}"], best[f"final_{task.metric}"], best["labels"]
    figures = f"a mean {word} of {mean:.3f} over the curve, and {final:.3f} at {last:,} labels"
    if len(table) == 1:
        return [f"{name} has {figures}. There is no other strategy to compare it with."]
    if "reached_target" in table and table["reached_target"].any():
        return _race(findings, table)
    common = curves.common_curves(findings.results, task.metric)
    means = curves.curve_means(common)
    if table[f"mean_{task.metric}"].nunique() == 1:
        return [f"No strategy won: each has {figures}."]
    lines = [
        f"No strategy beat random, which has {figures}."
        if name == BASELINE
        else f"{name} {'won' if best['p_value'] < ALPHA else 'is ahead'}, with {figures}."
    ]
    if name != BASELINE and math.isnan(best["gain"]):
        lines.append("Labels saved cannot be given without runs of random to compare with.")
    elif name != BASELINE:
        seeds = len(means[[name, BASELINE]].dropna())
        random = common.loc[BASELINE].mean()
        lines.append(
            f"It gained {best['gain']:.3f} over random. {support(best['p_value'], seeds, len(table) - 1)}"
        )
        saving = f"It needed {_needed(best)} labels to reach random's final {word} of {random.iloc[-1]:.3f}"
        if best["labels_saved"] > 0:
            share = best["labels_saved"] / (best["labels_saved"] + best["labels_to_match"])
            saving += f", which saved {best['labels_saved']:,.0f} labels ({share:.0%})."
        else:
            saving += ", so it saved none."
        if math.isnan(curves.labels_to_reach(sign * random, sign * final)):
            saving += f" Random would need more than {last:,} labels to reach {final:.3f}."
        lines.append(saving)
    behind = against(means, name, sign)["p_value"].drop([name, BASELINE], errors="ignore")
    if len(close := behind.index[~(behind < ALPHA)]):
        lines.append(f"These seeds do not separate {name} from {', '.join(close)}.")
    return lines
