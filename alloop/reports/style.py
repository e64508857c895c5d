"""What all plots share."""

from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def panels(count: int, width: float = 7.5, height: float = 4.6) -> tuple[Figure, list[Any]]:
    """A figure that needs no pyplot and so no display."""
    figure = Figure((width * count, height), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, row


def lines(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    styles = cycle(product(("-", "-.", ":"), _COLOURS))
    chosen = {name: ("--", "#666666") if name == "random" else next(styles) for name in names}
    return {name: {"linestyle": dashes, "color": colour} for name, (dashes, colour) in chosen.items()}


def literal(text: str) -> str:
    """Users' text: matplotlib reads dollars as mathematics, and hides what starts with an underscore."""
    return " " * text.startswith("_") + text.replace("$", r"\$")
