"""The plot of a metric against labels, with a panel for each model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from alloop.reports import style
from alloop.reports.figures import PaperFigure
from alloop.studies import curves
from alloop.studies.statistics import half_width
from alloop.studies.study import Findings

_MOST_BANDS = 5  # more would hide the lines
_MARGIN = 0.05  # of the range that is shown
_CROWDED_HEIGHT = 3.2


def plot(findings: Findings, summary: pd.DataFrame, measured_on: str) -> PaperFigure:
    metric = findings.metric
    by_model = findings.by_model()
    styles = style.line_styles(findings.request["strategies"], findings.baseline)
    is_crowded = len(styles) > _MOST_BANDS
    height = _CROWDED_HEIGHT if is_crowded else style.PANEL_HEIGHT
    figure, panels = style.panels(len(by_model), height, same_scale=True)
    to_show = []
    for axes, (model, own) in zip(panels, by_model.items(), strict=True):
        ranked = _ranked(summary, model)
        banded = ranked
        if is_crowded:
            rivals = [name for name in ranked if name != findings.baseline]
            banded = [*rivals[:1], findings.baseline]
        to_show += _draw_lines(axes, own, {name: styles[name] for name in ranked}, banded)
        axes.set_title(style.literal(model, width=30))
        axes.set_xlabel(findings.unit.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        place = axes.get_subplotspec()
        if place is not None and place.is_first_col():
            axes.set_ylabel(style.literal(f"{measured_on} {metric.title}"))

    if f"{metric.name}_low" in findings.results and len(styles) == 1:
        _draw_interval(panels[0], findings, next(iter(styles.values()))["color"])
        figure.suptitle("On random labels kept out of training, with the 95% interval", fontsize="small")
    else:
        figure.suptitle(_about_bands(summary["seeds"], is_crowded), fontsize="small")
        _fit_scale(panels[0], to_show)
    if metric.is_share:  # a band over few seeds can reach past what is possible
        low, high = panels[0].get_ylim()
        panels[0].set_ylim(max(low, 0), min(high, 1))
    style.legend_below(figure)
    return figure


def _ranked(summary: pd.DataFrame, model: str) -> list[str]:
    if "model" in summary:
        summary = summary[summary["model"] == model]
    return summary["strategy"].tolist()


def _fit_scale(axes: Axes, values: list[float]) -> None:
    room = _MARGIN * (np.nanmax(values) - np.nanmin(values))
    if room:
        axes.set_ylim(np.nanmin(values) - room, np.nanmax(values) + room)


def _draw_lines(
    axes: Axes, findings: Findings, styles: dict[str, dict[str, Any]], banded: list[str]
) -> list[float]:
    """In the order of `styles`, which becomes the legend's. Returns the values that the scale must hold.

    The wide band of a first round is not among them, since it would squeeze all lines together.
    """
    to_show = []
    for position, name in enumerate(styles):
        runs = findings.results[findings.results["strategy"] == name]
        by_seed = curves.common_curves(runs, findings.metric.name)
        mean = by_seed.mean()
        keywords = styles[name] | style.markers(len(mean), position)
        axes.plot(mean.index, mean, clip_on=False, label=style.legend_label(name), **keywords)
        to_show += list(mean)
        if name in banded:
            margin = by_seed.apply(half_width)
            axes.fill_between(mean.index, mean - margin, mean + margin, **style.band(keywords["color"]))
            to_show += [*(mean - margin).iloc[1:], *(mean + margin).iloc[1:]]
    return to_show


def _draw_interval(axes: Axes, findings: Findings, colour: str) -> None:
    """That of a single run, from its held-out labels."""
    results = findings.results
    interval = (results[f"{findings.metric.name}_low"], results[f"{findings.metric.name}_high"])
    axes.fill_between(results["labels"], *interval, **style.band(colour))
    axes.vlines(results["labels"], *interval, color=colour, alpha=0.4)  # one round makes no band


def _about_bands(seeds: pd.Series, is_crowded: bool) -> str:
    if seeds.max() == 1:
        return "One seed: no confidence bands"
    number = f"{seeds.max()}"
    if seeds.min() < seeds.max():
        number = f"{seeds.min()} to {number}"
    if is_crowded:
        return f"Mean of {number} seeds; 95% bands for the best and the baseline"
    return f"Mean of {number} seeds, with 95% confidence bands"
