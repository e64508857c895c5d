"""Who beats whom across data sets, as a table, a plot and LaTeX."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alloop.errors import SettingsError, counted, listing, warn
from alloop.files import PathLike
from alloop.reports import latex, style
from alloop.reports.figures import PaperFigure, paper_settings
from alloop.reports.results import Result, findings_of, stored_findings
from alloop.studies import comparison, wins
from alloop.studies.directory import is_study
from alloop.studies.study import Findings
from alloop.validation import check_type, plain

_MEAN = "Column mean"
_CELL = 0.25  # inches
_MOST_IN_A_COLUMN = 8  # strategies


def win_matrix(
    results: Iterable[Result | PathLike] | Mapping[Any, Result | PathLike],
    rounds: Iterable[int] | None = None,
) -> "WinMatrix":
    """How often each strategy beats each other one, over several comparisons.

    This is the pairwise penalty matrix of Ash et al. (2020), "Deep batch active learning by diverse,
    uncertain gradient lower bounds". Each model of each comparison is one experiment. An experiment adds
    to a cell the share of its rounds in which the row's strategy is ahead of the column's by a paired,
    two-sided t-test at 0.05, on the metric that it is ranked by.

    Args:
        results: What `compare` returned, or its directories: a list, or {name: result}.
        rounds: Those that count, where an experiment has them; by default, all after round 0.

    Returns:
        A WinMatrix of the strategies that every experiment has.

    Example:
        >>> import alloop
        >>> settings = dict(model="linear", strategies=["random", "margin"], seeds=2, initial=10, budget=15)
        >>> results = [alloop.compare(alloop.load_data(name), **settings) for name in ("iris", "wine")]
        >>> alloop.win_matrix(results).table.columns.tolist()
        ['random', 'margin']
    """
    if isinstance(rounds, Iterable):
        rounds = [plain(number) for number in rounds]
    check_type("rounds", rounds, list[int] | None)
    experiments = _experiments(results)
    strategies = _common_strategies(experiments.values())
    table = pd.DataFrame(0.0, strategies, strategies)
    for name, findings in experiments.items():
        try:
            table += wins.shares_won(findings, strategies, rounds)
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None
    return WinMatrix(table, len(experiments))


def _experiments(results: Any) -> dict[str, Findings]:
    """By a name for messages."""
    if isinstance(results, Result | str | os.PathLike):
        results = [results]
    if not isinstance(results, Mapping):
        results = dict(enumerate(results))
    experiments = {}
    for key, result in results.items():
        name = f"results[{key!r}]"
        findings = _findings(name, result)
        if findings.unfinished:
            runs = counted(len(findings.unfinished), "unfinished run, which is", "unfinished runs, which are")
            warn(f"{name} has {runs} left out.")
        for model, own in findings.by_model().items():
            experiments[f"{name} {model}".strip()] = own
    return experiments


def _findings(name: str, result: Any) -> Findings:
    findings = None
    if isinstance(result, Result):
        findings = findings_of(result)
    elif isinstance(result, str | os.PathLike) and is_study(Path(result).expanduser()):
        findings = stored_findings(Path(result).expanduser())
    if findings is None or findings.kind != comparison.KIND:
        raise SettingsError(f"{name} must be what compare returned, or its directory, not {result!r:.80}.")
    if findings.results.empty:
        raise SettingsError(f"{name} has no finished run yet.")
    return findings


def _common_strategies(experiments: Iterable[Findings]) -> list[str]:
    """One that some lack would seem to lose less often."""
    lists = [findings.results["strategy"].unique().tolist() for findings in experiments]
    every = list(dict.fromkeys(name for names in lists for name in names))
    common = [name for name in every if all(name in names for names in lists)]
    if len(common) < 2:
        raise SettingsError("A win matrix needs two strategies that have the same names in every comparison.")
    if common != every:
        warn(
            f"Left out, since not every comparison has them: {listing(n for n in every if n not in common)}."
        )
    return common


class WinMatrix:
    """What `win_matrix` found. A strong strategy has a high row and a low column."""

    def __init__(self, table: pd.DataFrame, experiments: int) -> None:
        self._table = table
        self._experiments = experiments

    @property
    def table(self) -> pd.DataFrame:
        """Strategies by strategies: how often the row beat the column, from 0 to the number of experiments."""
        return self._table.copy()

    def plot(self) -> Figure:
        """A heat map with the columns' means below it, as a matplotlib figure."""
        count = len(self._table)
        width = style.COLUMN_WIDTH if count <= _MOST_IN_A_COLUMN else style.PAGE_WIDTH
        names = [style.literal(name, width=22) for name in self._table.index]
        longest = max(len(line) for name in names for line in name.splitlines())
        with paper_settings():
            figure = PaperFigure((width, _CELL * (count + 3) + 0.05 * longest), layout="constrained")
            cells, means = figure.subplots(2, height_ratios=[count, 1])
            self._draw(cells, self._table.mask(np.eye(count, dtype=bool)).to_numpy(), names)
            self._draw(means, self._table.mean().to_numpy()[None], [_MEAN])
            means.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
            figure.suptitle(self._title(), fontsize="small")
        figure.show_after_cell()
        return figure

    def to_latex(self) -> str:
        """A `tabular` for the package booktabs, with the columns' means below it."""
        cells = self._cells()
        cells.insert(0, "", cells.index)
        return latex.tabular({"": cells})

    def __repr__(self) -> str:
        return f"{self._title()}\n{self._cells().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._title()}</p>{self._cells().to_html(classes='tex2jax_ignore mathjax_ignore')}"

    def _title(self) -> str:
        return f"How often the row beats the column, in {counted(self._experiments, 'experiment')}"

    def _cells(self) -> pd.DataFrame:
        return pd.concat([self._table, self._table.mean().to_frame(_MEAN).T]).map("{:.2f}".format)

    def _draw(self, axes: Axes, values: np.ndarray, names: list[str]) -> None:
        highest = self._table.max(axis=None) or 1
        axes.pcolormesh(
            np.arange(values.shape[1] + 1) - 0.5,
            np.arange(values.shape[0] + 1) - 0.5,
            values,
            cmap="Blues",
            vmin=0,
            vmax=highest,
        )
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value):
                colour = "white" if value > 0.6 * highest else "black"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size="small")
        axes.invert_yaxis()
        axes.set_xticks([])
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(length=0)
