"""The report of a comparison, and of a single run."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from alloop.errors import counted
from alloop.loop import holdout
from alloop.reports import accuracy, latex, learning_curves, outputs, style, wording
from alloop.reports.figures import PaperFigure
from alloop.reports.page import Page
from alloop.reports.verdict import Verdict, is_ranked_by_labels, labels_to_match
from alloop.studies import curves
from alloop.studies.layout import UNNAMED
from alloop.studies.statistics import half_width
from alloop.studies.study import Findings

_COUNTING_COLUMNS = ("labels", "labels_to_match", "labels_saved", "labels_spent")


def can_rank(findings: Findings) -> bool:
    """A user's metric may have failed, so that no label count has it in every run."""
    for own in findings.by_model().values():
        shared = curves.common_curves(own.results, findings.metric.name)
        if shared.empty or len(shared) < len(own.results.groupby(["strategy", "seed"])):
            return False
    return True


def summary(findings: Findings) -> pd.DataFrame:
    if _has_holdout(findings):
        return _holdout_summary(findings)
    table = _summary(findings.by_cost())
    if findings.task.cost_name:
        by_labels = _summary(findings)
        names = [name for name in ("model", "strategy") if name in table]
        kept = {"labels": "labels", f"final_{findings.metric.name}": f"{findings.metric.name}_at_labels"}
        table = table.rename(columns=_cost_columns(findings))
        return table.merge(by_labels[[*names, *kept]].rename(columns=kept), on=names)
    return table


def _cost_columns(findings: Findings) -> dict[str, str]:
    return {name: name.replace("labels", findings.task.cost_name) for name in _COUNTING_COLUMNS}


def _views(findings: Findings) -> list[tuple[Findings, pd.DataFrame]]:
    """Findings with their summary: by cost, which decides, and then by the count of labels."""
    return [(view, _summary(view)) for view in (findings.by_cost(), findings)]


def _summary(findings: Findings) -> pd.DataFrame:
    if not findings.models:
        return _summary_of_model(findings)
    tables = {model: _summary_of_model(own) for model, own in findings.by_model().items()}
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)


def _summary_of_model(findings: Findings) -> pd.DataFrame:
    results = _curve_points(findings)
    table = curves.summarize(results, findings.metric, findings.baseline)
    table = _with_output_errors(table, results, findings)
    target = findings.settings.get("target")
    if target is not None:
        table = curves.with_target(table, results, findings.task, target)
    if is_ranked_by_labels(findings):
        table = table.sort_values("labels_spent", kind="stable", ignore_index=True)
    return table


def _with_output_errors(table: pd.DataFrame, results: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """With several outputs: the plain RMSE too, and each output's own."""
    if not findings.task.output_metrics:
        return table
    added = {}
    for name in ("rmse", *findings.task.output_metrics):
        by_run = curves.common_curves(results, name)
        added[f"mean_{name}"] = curves.curve_means(by_run).mean()
        added[f"final_{name}"] = by_run.iloc[:, -1].groupby("strategy").mean()
    return table.join(pd.DataFrame(added).drop(columns=table.columns, errors="ignore"), on="strategy")


def _by_model(findings: Findings, summary: pd.DataFrame) -> Iterator[tuple[str, Findings, pd.DataFrame]]:
    """Each model's name, findings and summary."""
    for model, own in findings.by_model().items():
        if model == UNNAMED:
            yield model, own, summary
        else:
            yield model, own, summary[summary["model"] == model]


def _holdout_summary(findings: Findings) -> pd.DataFrame:
    """It gives the figure and the interval that the page states, or none."""
    task = findings.task
    latest = _latest(findings)
    if not accuracy.is_known(task, latest):
        placeholder = findings.results.tail(1).assign(**{task.metric: 0.0})
        table = curves.summarize(placeholder, findings.metric, findings.baseline)
        return table[["strategy", "seeds", "labels"]].reindex(columns=table.columns)
    table = curves.summarize(_curve_points(findings), findings.metric, findings.baseline)
    table["final_low"] = latest.get(f"{task.metric}_low", math.nan)
    table["final_high"] = latest.get(f"{task.metric}_high", math.nan)
    return table


def _curve_points(findings: Findings) -> pd.DataFrame:
    """The rounds whose figure is known and stands.

    Skips, corrections and undo can leave a person's run with no more labels than in an earlier round.
    The later round then takes its place, since the mean of the two was never measured.
    """
    results = findings.results
    if len(results.groupby(["strategy", "seed"])) == 1 and not findings.models:
        fewest_later = results["labels"][::-1].cummin().shift(fill_value=sys.maxsize)[::-1]
        results = results[results["labels"] < fewest_later]
    if _has_holdout(findings):
        results = results[[accuracy.is_known(findings.task, row) for row in results.to_dict("records")]]
    return results


def plots(findings: Findings, summary: pd.DataFrame) -> dict[str, PaperFigure]:
    if _has_holdout(findings) and not accuracy.is_known(findings.task, _latest(findings)):
        return {"curves": style.blank(f"The {findings.task.metric_title} is not known yet.")}
    measured_on = "Held-out" if _has_holdout(findings) else "Test"
    drawn = replace(findings, results=_curve_points(findings))
    made = {"curves": learning_curves.plot(drawn.by_cost(), summary, measured_on)}
    if findings.task.cost_name:
        made["curves-by-labels"] = learning_curves.plot(drawn, summary, measured_on)
    return made


def page(findings: Findings, summary: pd.DataFrame) -> Page:
    if _has_holdout(findings):
        return _holdout_page(findings)
    others: list[tuple[Findings, pd.DataFrame]] = []
    if findings.task.cost_name:
        (findings, summary), *others = _views(findings)
    made = Page(f"Which strategy needs the fewest {findings.unit}?", [], {}, _notes(findings))
    for model, own, rows in _by_model(findings, summary):
        verdict = Verdict(own, rows).sentences()
        warnings = _warnings(own, rows["labels"].iloc[0])
        if model != UNNAMED:
            verdict = [f"{model}: {' '.join(verdict)}"]
            warnings = [f"{model}: {warning}" for warning in warnings]
        made.verdict += verdict
        made.warnings += warnings
        made.tables[model or "Strategies"] = _table(own, rows)
        _add_output_errors(made, own, rows, model)
    for other in others:
        for model, own, rows in _by_model(*other):
            made.tables[f"{model or 'Strategies'}, by texts labelled"] = _table(own, rows)
    return made


def _add_output_errors(made: Page, findings: Findings, summary: pd.DataFrame, model: str) -> None:
    finals = summary.rename(columns=lambda name: name.removeprefix("final_"))
    caption = f"RMSE of each output at {counted(summary['labels'].iloc[0], 'label')}"
    if model != UNNAMED:
        caption = f"{model}: {caption}"
    outputs.add_errors(made, findings.task, caption, finals.groupby("strategy", sort=False))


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
    verdict = f"After {counted(latest['labels'], 'label')}, the model's {task.metric_title} is {estimate}."
    return Page("How good is the model?", [verdict], {}, ["The interval narrows as more labels come in."])


def _table(findings: Findings, summary: pd.DataFrame) -> pd.DataFrame:
    metric = findings.metric
    form = wording.metric_format(metric, findings.results[metric.name])
    lines = []
    for _, row in summary.iterrows():
        final = wording.interval(row[f"final_{metric.name}"], row["final_high"], form)
        lines.append(
            {
                "Strategy": row["strategy"],
                "Seeds": str(row["seeds"]),
                f"Mean {metric.after_mean}": wording.number(row[f"mean_{metric.name}"], form),
                f"At {row['labels']:,} {findings.unit}": final,
                f"Gain over {findings.baseline}": wording.signed_interval(
                    row["gain"], row["gain_high"], form
                ),
                "p": wording.p_value(row["p_value"]),
                "Effect": wording.number(row["effect_size"], ".2f"),
                f"{findings.unit.capitalize()} to match": wording.MISSING
                if math.isnan(row["gain"])
                else labels_to_match(row),
                "Saved": wording.number(row["labels_saved"], ",.0f"),
            }
        )
    return pd.DataFrame(lines)


def paper_tables(findings: Findings, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By model. They are narrower than the page's: a column that would tell nothing is left out."""
    if findings.task.cost_name:
        findings, summary = _views(findings)[0]
    unit = findings.unit
    metric = findings.metric
    form = wording.metric_format(metric, findings.results[metric.name])
    tables = {}
    for model, own, rows in _by_model(findings, summary):
        margins = curves.curve_means(curves.common_curves(own.results, metric.name))
        margins = margins.apply(lambda means: half_width(means.dropna()))
        means = rows[f"mean_{metric.name}"]
        finals = rows[f"final_{metric.name}"]
        mean_highs = means + rows["strategy"].map(margins)
        table = pd.DataFrame({"Strategy": rows["strategy"]})
        if summary["seeds"].nunique() > 1:
            table["Seeds"] = rows["seeds"].map(str)
        table[f"Mean {metric.after_mean}"] = _with_best_bold(means, mean_highs, metric.sign, form)
        final_heading = f"At {rows['labels'].iloc[0]:,} {unit}"
        if summary["labels"].nunique() > 1:
            table[unit.capitalize()] = rows["labels"].map("{:,}".format)
            final_heading = "At those"
        table[final_heading] = _with_best_bold(finals, rows["final_high"], metric.sign, form)
        if summary["gain"].notna().any():
            gains = [wording.signed_interval(row.gain, row.gain_high, form) for row in rows.itertuples()]
            table[f"Gain over {findings.baseline}"] = gains
            table["p"] = rows["p_value"].map(wording.p_value)
        if "labels_spent" in summary:
            table["On target"] = [f"{row.reached_target} of {row.seeds}" for row in rows.itertuples()]
            table[f"{unit.capitalize()} spent"] = rows["labels_spent"].map("{:,.0f}".format)
        tables[model] = table
    return tables


def _with_best_bold(values: pd.Series, highs: pd.Series, sign: int, form: str) -> pd.Series:
    """Values that print alike are equally the best."""
    best = format(sign * (sign * values).max(), form)
    cells = []
    for value, high in zip(values, highs, strict=True):
        cell = wording.interval(value, high, form)
        if format(value, form) == best and len(values) > 1:
            cell = latex.Bold(cell)
        cells.append(cell)
    return pd.Series(cells, values.index, dtype=object)


def _notes(findings: Findings) -> list[str]:
    metric = findings.metric.title
    averaged = findings.metric.after_mean
    baseline = findings.baseline
    ranking = "Strategies are ranked by it."
    if is_ranked_by_labels(findings):
        ranking = f"Strategies are ranked by the {findings.unit} that they spent on the target."
    elif findings.metric.sign < 0:
        ranking = "Strategies are ranked by it, and less is better."
    notes = [
        f"Mean {averaged} is the area under the curve over its width. {ranking}",
        "± gives the 95% confidence interval over seeds. The pool and the test set are the same for every "
        "seed, so it says nothing of other data.",
        f"Gain is the improvement in mean {averaged}, paired by seed. p is from Wilcoxon's signed-rank test "
        f"with Holm's correction. Effect is Vargha and Delaney's: the chance that a run beats one of {baseline}.",
        "A seed fixes the weights and the first labels. auto, typiclust and the herding strategies choose their "
        "own first labels unless first_query is off.",
        f"{findings.unit.capitalize()} to match is where the mean curve first reaches {baseline}'s final {metric}, "
        f"interpolated between rounds. Saved is what {baseline} needed for the same, less that.",
    ]
    if findings.task.cost_name:
        notes.append(
            f"Long texts cost more to label, so the verdict goes by {findings.unit}. Each run is interpolated "
            "between its rounds, over the range that all runs cover."
        )
    if findings.models:
        notes.append(f"Each model is set against its own runs of {baseline}, and p is corrected within it.")
    return notes


def _warnings(findings: Findings, last_count: int) -> list[str]:
    results = findings.results
    warnings = []
    if last_count < results["labels"].max() and findings.unit == "labels":
        warnings.append(
            f"Not every run has a round at each label count, so all are compared up to {counted(last_count, 'label')}."
        )
    stopped = len(curves.stopped_early(results))
    if stopped:
        warnings.append(
            f"{counted(stopped, 'run')} stopped at the target or a plateau. Such curves stay level from there."
        )
    return warnings
