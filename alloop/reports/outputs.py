"""Each output's own error, where a label is several numbers. The headline metric is a mean over them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from alloop.errors import counted
from alloop.reports.page import Page
from alloop.tasks.base import Task

_NOTE = (
    "Relative RMSE is each output's RMSE over the standard deviation of its labels, averaged over the outputs. "
    "So their units do not matter, and a model that always answers the means has 1."
)


def add_errors(page: Page, task: Task, caption: str, groups: Iterable[tuple[Any, pd.DataFrame]]) -> None:
    """Add a table with a row for each output, and a column for each named group of results: their mean."""
    if not task.output_metrics:
        return
    table = pd.DataFrame({"Output": task.output_metrics.values()})
    for name, rows in groups:
        table[str(name)] = [f"{error:,.4g}" for error in rows[list(task.output_metrics)].mean()]
    page.tables[caption] = table
    if _NOTE not in page.notes:
        page.notes = [*page.notes, _NOTE]


def add_retrained(page: Page, task: Task, results: pd.DataFrame) -> None:
    """The same for a retraining study: of the original model, and after each strategy's selection."""
    for (test_set, size), rows in results.query("half == 'future'").groupby(["test_set", "size"], sort=False):
        original = rows.rename(columns=lambda name: name.removeprefix("original_"))
        retrained = rows.rename(columns=lambda name: name.removeprefix("retrained_"))
        caption = (
            f"RMSE of each output on the future half, with {counted(size, 'input')} from the {test_set} set"
        )
        add_errors(page, task, caption, [("Original", original), *retrained.groupby("strategy", sort=False)])


def add_faults(page: Page, task: Task, results: pd.DataFrame, tolerances: Any) -> None:
    """The same for a prioritization study, with each output's tolerance and faults."""
    if not task.output_metrics:
        return
    caption = "Each output, in its own units"
    by_test_set = list(results.groupby("test_set", sort=False))
    add_errors(page, task, caption, [(f"RMSE, {name}", rows) for name, rows in by_test_set])
    table = page.tables[caption]
    table["Tolerance"] = [f"{tolerance:,g}" for tolerance in tolerances]
    for name, rows in by_test_set:
        table[f"Beyond it, {name}"] = [f"{count:,.0f}" for count in rows[task.columns("faults_of")].mean()]
