"""What all plots share. Sizes are in inches, as printed."""

import math
import textwrap
from collections.abc import Sequence
from itertools import count, cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.legend import Legend

from alloop.errors import printable
from alloop.reports.figures import PaperFigure
from alloop.studies.criteria import BASELINE

COLUMN_WIDTH = 3.25  # of a two-column paper
PAGE_WIDTH = 6.75
PANEL_HEIGHT = 2.4
GREY = "#666666"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# In greyscale the markers tell the lines apart. Their number shares no factor with that of the colours.
_MARKERS = "os^DvP*X<>ph"
_DASHES = ("-", "-.", ":")
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "----", "||||", "++++", "oo", "//", "**", "\\\\")
_MOST_MARKERS = 6  # on one line
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however many there are
_MOST_PANELS_IN_A_ROW = 3
_NARROWEST_ENTRY = 0.6  # of a legend
_SHOWN = "\N{ZERO WIDTH SPACE}"
_LONGEST_LINE = 44  # letters


def panels(
    number: int, height: float = PANEL_HEIGHT, same_scale: bool = False, stacked: bool = False
) -> tuple[PaperFigure, list[Axes]]:
    """One panel as wide as a column, or several as wide as a page. Stacked ones have that width each."""
    rows = math.ceil(number / _MOST_PANELS_IN_A_ROW)
    if stacked:
        rows = number
    columns = math.ceil(number / rows)
    width = PAGE_WIDTH if number > 1 or stacked else COLUMN_WIDTH
    figure = PaperFigure((width, height * rows), layout="constrained")
    made: list[Axes] = []
    for position in range(1, number + 1):
        first = made[0] if made and same_scale else None
        axes = figure.add_subplot(rows, columns, position, sharey=first)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        made.append(axes)
    return figure, made


def blank(reason: str) -> PaperFigure:
    """In place of a plot that would mislead."""
    figure = PaperFigure((COLUMN_WIDTH, 0.6))
    figure.text(0.5, 0.5, literal(reason), ha="center", va="center", color=GREY)
    return figure


def legend_label(name: str) -> str:
    """Matplotlib leaves out of a legend what starts with an underscore."""
    return _SHOWN + literal(name)


def legend_below(figure: PaperFigure) -> None:
    """One legend for all panels, in as few rows as fit. It covers no line, and the figure grows to hold it."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    fewest_rows = math.ceil(len(entries) * _NARROWEST_ENTRY / figure.get_figwidth())
    choices = {math.ceil(len(entries) / rows) for rows in range(fewest_rows, len(entries) + 1)}
    for columns in sorted(choices, reverse=True):
        legend = _legend(figure, entries, columns)
        box = legend.get_window_extent()
        if box.width <= figure.bbox.width or columns == 1:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def _legend(figure: PaperFigure, entries: dict[str, Any], columns: int) -> Legend:
    legend = figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        handlelength=2.6,
        handletextpad=0.5,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set_text(text.get_text().removeprefix(_SHOWN))
    return legend


def line_styles(strategies: Sequence[str], baseline: str = BASELINE) -> dict[str, dict[str, Any]]:
    """Matplotlib's keywords for each strategy's line."""
    positions = count()
    styles = {}
    for name in strategies:
        if name == baseline:
            styles[name] = {"linestyle": "--", "color": GREY, "marker": ".", "linewidth": 1.3, "zorder": 3}
            continue
        position = next(positions)
        lap = position // len(_COLOURS)
        colour = _COLOURS[position % len(_COLOURS)]
        styles[name] = {
            "linestyle": _DASHES[lap % len(_DASHES)],
            "color": colour,
            "marker": _MARKERS[position % len(_MARKERS)],
            "markerfacecolor": "white" if lap % 2 else colour,
        }
    return styles


def markers(points: int, line: int) -> dict[str, Any]:
    """Keywords for a few markers on a line. Lines take turns, so that their markers do not hide each other."""
    step = math.ceil(points / _MOST_MARKERS)
    return {"markevery": (int(step * (line * _GOLDEN % 1)), step), "markersize": 3.5, "markeredgewidth": 0.6}


def bar_styles(strategies: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The lines' colours, with a pattern in place of each marker."""
    return {
        name: {
            "facecolor": to_rgba(line["color"], 0.7),
            "hatch": hatch,
            "edgecolor": "black",
            "linewidth": 0.3,
        }
        for (name, line), hatch in zip(line_styles(strategies).items(), cycle(_HATCHES))
    }


def band(colour: str) -> dict[str, Any]:
    """Keywords for a confidence band. Overlapping fills blend to grey, so its edge has to show its colour."""
    return {"facecolor": to_rgba(colour, 0.06), "edgecolor": to_rgba(colour, 0.8), "linewidth": 0.5}


def literal(text: str, width: int = _LONGEST_LINE) -> str:
    """Users' text, in which matplotlib would read dollars as mathematics."""
    return textwrap.fill(printable(text), width).replace("$", r"\$")
