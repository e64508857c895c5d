"""The outcome of a comparison in words."""

import math

import pandas as pd

from alloop.errors import counted
from alloop.reports import wording
from alloop.studies import curves
from alloop.studies.criteria import BASELINE
from alloop.studies.statistics import ALPHA, against
from alloop.studies.study import Findings


def labels_to_match(row: pd.Series) -> str:
    """For a row of the summary: the labels with which it equalled the baseline."""
    if math.isnan(row["labels_to_match"]):
        return f"more than {row['labels']:,}"
    return f"{row['labels_to_match']:,.0f}"


def is_ranked_by_labels(findings: Findings) -> bool:
    """With a target, what counts is the labels spent on reaching it, unless a metric is chosen."""
    return findings.settings.get("target") is not None and "rank_by" not in findings.request


def _claim(p_value: float) -> str:
    return "won" if p_value < ALPHA else "is ahead"


class Verdict:
    """Says which strategy did best, by how much, and whether the seeds support that."""

    def __init__(self, findings: Findings, summary: pd.DataFrame) -> None:
        self._findings = findings
        self._summary = summary
        self._metric = findings.metric
        self._baseline = findings.baseline
        self._unit = findings.unit
        self._best = summary.iloc[0]
        self._winner = self._best["strategy"]
        self._leaders = self._tied_in(f"mean_{self._metric.name}")
        self._curves = curves.common_curves(findings.results, self._metric.name)
        self._means = curves.curve_means(self._curves)
        self._form = wording.metric_format(self._metric, findings.results[self._metric.name])

    def _tied_in(self, column: str) -> list[str]:
        return wording.tied_with_first(self._summary.set_index("strategy")[column])

    def sentences(self) -> list[str]:
        summary = self._summary
        if len(summary) == 1:
            return [f"{self._winner} has {self._figures()}. There is no other strategy to compare it with."]
        is_reached = "reached_target" in summary and summary["reached_target"].any()
        if is_reached and is_ranked_by_labels(self._findings):
            return self._labels_saved_on_target() + self._labels_spent_on_target()
        if len(self._leaders) == len(summary):
            return [f"No strategy won: each has {self._figures()}."]
        return self._against_baseline() + self._close_rivals()

    def _figures(self) -> str:
        metric = self._metric
        mean = self._best[f"mean_{metric.name}"]
        final = self._best[f"final_{metric.name}"]
        return (
            f"a mean {metric.after_mean} of {mean:{self._form}} over the curve, "
            f"and {final:{self._form}} at {self._best['labels']:,} {self._unit}"
        )

    def _support(self, p_value: float, seeds: int) -> str:
        return wording.support(p_value, seeds, comparisons=len(self._summary) - 1)

    def _against_baseline(self) -> list[str]:
        best = self._best
        if self._winner == self._baseline:
            return [f"No strategy beat {self._baseline}, which has {self._figures()}."]
        headline = f"{self._winner} {_claim(best['p_value'])}, with {self._figures()}."
        if len(self._leaders) > 1:
            headline = f"{wording.together(self._leaders)} are tied. {self._winner} has {self._figures()}."
        if self._baseline in self._leaders:
            return [f"No strategy beat {self._baseline}: {headline}"]
        if math.isnan(best["gain"]):
            return [
                headline,
                f"Labels saved cannot be given without runs of {self._baseline} to compare with.",
            ]
        paired_seeds = len(self._means[[self._winner, self._baseline]].dropna())
        support = self._support(best["p_value"], paired_seeds)
        return [
            headline,
            f"It gained {wording.gain(best['gain'], self._form)} over {self._baseline}. {support}",
            self._labels_saved(),
        ]

    def _labels_saved(self) -> str:
        best = self._best
        metric = self._metric
        baseline_curve = self._curves.loc[self._baseline].mean()
        text = (
            f"It needed {labels_to_match(best)} {self._unit} to reach {self._baseline}'s final {metric.title} "
            f"of {baseline_curve.iloc[-1]:{self._form}}"
        )
        if best["labels_saved"] > 0:
            share = best["labels_saved"] / (best["labels_saved"] + best["labels_to_match"])
            text += f", which saved {best['labels_saved']:,.0f} {self._unit} ({share:.0%})."
        else:
            text += ", so it saved none."
        final = best[f"final_{metric.name}"]
        if math.isnan(curves.labels_to_reach(metric.sign * baseline_curve, metric.sign * final)):
            subject = "Random" if self._baseline == BASELINE else self._baseline
            text += f" {subject} would need more than {best['labels']:,} {self._unit} to reach {final:{self._form}}."
        return text

    def _close_rivals(self) -> list[str]:
        p_values = against(self._means, self._winner, self._metric.sign)["p_value"]
        p_values = p_values.drop([*self._leaders, self._baseline], errors="ignore")
        separated = p_values < ALPHA
        if separated.all():
            return []
        return [f"These seeds do not separate {self._winner} from {', '.join(p_values.index[~separated])}."]

    def _labels_saved_on_target(self) -> list[str]:
        spent = curves.labels_spent(self._findings.results)
        saving = against(spent, self._baseline, sign=-1).loc[self._winner]
        if not saving["gain"] > 0:
            return []
        leaders = self._tied_in("labels_spent")
        outcome = f"{self._winner} {_claim(saving['p_value'])}: it"
        if len(leaders) > 1:
            outcome = f"{wording.together(leaders)} are tied. {self._winner}"
        return [
            f"{outcome} spent {saving['gain']:,.0f} fewer {self._unit} than "
            f"{self._baseline}. {self._support(saving['p_value'], self._best['seeds'])}"
        ]

    def _labels_spent_on_target(self) -> list[str]:
        target = self._findings.settings["target"]
        sentences = []
        for row in self._summary.itertuples():
            needed = f"{row.labels_spent:,.0f}"
            if row.reached_target < row.seeds:
                needed = f"more than {needed}"
            sentences.append(
                f"{row.strategy} reached {target} in {row.reached_target} of {counted(row.seeds, 'seed')}, "
                f"and needed {needed} {self._unit} on average."
            )
        return sentences
