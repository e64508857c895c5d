"""What all plots share. Sizes are in inches, as printed."""

import math
import textwrap
from collections.abc import Sequence
from itertools import count, cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from alloop.errors import printable
from alloop.reports.figures import PaperFigure
from alloop.studies.criteria import BASELINE

COLUMN_WIDTH = 3.25  # of a two-column paper
PAGE_WIDTH = 6.75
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
_LETTER_WIDTH = 0.058  # in a legend, on average
_HANDLE_WIDTH = 0.42
_LINE_HEIGHT = 0.145
_LONGEST_LINE = 44  # letters


def panels(number: int, height: float = 2.4, same_scale: bool = False) -> tuple[PaperFigure, list[Axes]]:
    """One panel as wide as a column, or several as wide as a page."""
    rows = math.ceil(number / _MOST_PANELS_IN_A_ROW)
    columns = math.ceil(number / rows)
    width = COLUMN_WIDTH if number == 1 else PAGE_WIDTH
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


def legend_below(figure: PaperFigure) -> None:
    """One legend for all panels. It covers no line, and the figure grows to hold it."""
    entries = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    longest = max(len(line) for label in entries for line in label.splitlines())
    fitting = int(figure.get_figwidth() / (_HANDLE_WIDTH + _LETTER_WIDTH * longest))
    rows = math.ceil(len(entries) / max(1, fitting))
    line_breaks = sum(label.count("\n") for label in entries)
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * (rows + line_breaks))
    figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=math.ceil(len(entries) / rows),
        frameon=False,
        handlelength=2.6,
        handletextpad=0.5,
        columnspacing=1,
    )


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
    """Keywords for a confidence band. Its edge tells it from those that it overlaps."""
    return {"facecolor": to_rgba(colour, 0.1), "edgecolor": to_rgba(colour, 0.4), "linewidth": 0.3}


def literal(text: str, width: int = _LONGEST_LINE) -> str:
    """Users' text: matplotlib reads dollars as mathematics, and hides what starts with an underscore."""
    text = textwrap.fill(printable(text), width)
    if text.startswith("_"):
        text = "\N{ZERO WIDTH SPACE}" + text
    return text.replace("$", r"\$")
