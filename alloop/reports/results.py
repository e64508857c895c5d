"""A study's findings with their report, and the public studies that return one."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, wraps
from pathlib import Path
from typing import ParamSpec

import pandas as pd
from matplotlib.figure import Figure

from alloop.errors import StoreError, counted, warn
from alloop.readers.sheets import write_table
from alloop.reports import comparison as comparison_report
from alloop.reports import latex
from alloop.reports import prioritization as prioritization_report
from alloop.reports import retraining as retraining_report
from alloop.reports.figures import PaperFigure, paper_settings
from alloop.reports.page import Image, Page, fragment, html
from alloop.store import ownership
from alloop.studies import comparison, prioritization, retraining
from alloop.studies.directory import StudyDirectory
from alloop.studies.study import Findings, Study

Arguments = ParamSpec("Arguments")

REPORT_FILE = "report.html"
_MOST_FAILURES_SHOWN = 5
_STUDIES: dict[str, type[Study]] = {
    comparison.KIND: comparison.Comparison,
    prioritization.KIND: prioritization.Prioritization,
    retraining.KIND: retraining.Retraining,
}
# Each of these modules has the functions summary, plots and page.
_LAYOUTS = {
    comparison.KIND: comparison_report,
    prioritization.KIND: prioritization_report,
    retraining.KIND: retraining_report,
}


class Report:
    """The statistics, plots and wording for what a study or a run has measured."""

    def __init__(self, findings: Findings) -> None:
        if findings.results.empty:
            raise StoreError("No job of this study has finished yet, so there is nothing to report.")
        self.findings = findings
        self._warnings: list[str] = []
        if "rank_by" in findings.request and not comparison_report.can_rank(findings):
            request = {key: value for key, value in findings.request.items() if key != "rank_by"}
            self.findings = replace(findings, request=request)
            self._warnings.append(
                f"{findings.metric.title} has no value in too many rounds, so the strategies are ranked by "
                f"{self.findings.metric.title}."
            )

    @cached_property
    def summary(self) -> pd.DataFrame:
        return _LAYOUTS[self.findings.kind].summary(self.findings)

    def plots(self) -> dict[str, PaperFigure]:
        """By name, with the main one first."""
        with paper_settings():
            return _LAYOUTS[self.findings.kind].plots(self.findings, self.summary)

    def latex(self) -> str:
        comment = latex.about_intervals(self.summary["seeds"])
        if self.findings.kind == comparison.KIND:
            return latex.tabular(comparison_report.paper_tables(self.findings, self.summary), comment)
        return latex.tabular(self.page.tables, comment)

    @cached_property
    def page(self) -> Page:
        page = _LAYOUTS[self.findings.kind].page(self.findings, self.summary)
        page.warnings += self._warnings
        page.data = self.findings.data
        unfinished = self.findings.unfinished
        if unfinished:
            page.warnings.append(
                f"Unfinished, and left out: {counted(len(unfinished), 'job')}, such as {unfinished[0]}."
            )
        for job, error in list(self.findings.failures.items())[:_MOST_FAILURES_SHOWN]:
            page.warnings.append(f"{job} failed: {error}")
        return page

    def save(self, directory: Path) -> None:
        """Write results.csv, summary.csv, summary.tex, each plot in each format, and report.html."""
        for name, table in {"results.csv": self.findings.results, "summary.csv": self.summary}.items():
            with ownership.replacing(directory / name):
                write_table(directory / name, table)
        if self.page.tables:
            ownership.write(directory / "summary.tex", self.latex())
        images = {}
        for name, figure in self.plots().items():
            contents = figure.contents()
            for file_format, content in contents.items():
                ownership.write(directory / f"{name}.{file_format}", content)
            images[name] = Image(contents["png"], figure.screen_width)
        models = {f"model {name}": settings for name, settings in self.findings.models.items()}
        settings = self.findings.request | self.findings.settings | models
        ownership.write(directory / REPORT_FILE, html(self.page, images, settings))


class Result:
    """What a study found. Printing it gives the verdict in words.

    Example:
        >>> import alloop
        >>> data = alloop.load_data("iris")
        >>> result = alloop.compare(data, "linear", ["random", "margin"], seeds=2, initial=10, budget=10)
        >>> result.curves[["strategy", "seed", "labels"]].values.tolist()
        [['random', 0, 10], ['random', 1, 10], ['margin', 0, 10], ['margin', 1, 10]]
    """

    def __init__(self, findings: Findings) -> None:
        self._report = Report(findings)

    @property
    def curves(self) -> pd.DataFrame:
        """Every measurement, as in results.csv."""
        return self._report.findings.results

    @property
    def summary(self) -> pd.DataFrame:
        """The statistics over seeds, best first, as in summary.csv."""
        return self._report.summary

    @property
    def failures(self) -> dict[str, str]:
        """The error of each job that failed."""
        return self._report.findings.failures

    def plot(self) -> Figure:
        """The main plot, as a matplotlib figure of a paper's size. Its `savefig` writes PDF, SVG or PNG."""
        figure = next(iter(self._report.plots().values()))
        figure.show_after_cell()
        return figure

    def to_latex(self) -> str:
        """The summary as a `tabular` for the package booktabs. ± gives the 95% interval over seeds."""
        for message in self._report.page.warnings:
            warn(f"The table does not say this: {message}")
        return self._report.latex()

    def _repr_html_(self) -> str:
        return fragment(self._report.page)

    def __repr__(self) -> str:
        page = self._report.page
        return "\n".join(page.warnings + page.verdict)


def findings_of(result: Result) -> Findings:
    return result._report.findings  # noqa: SLF001


def stored_findings(directory: Path) -> Findings:
    """What the study in this directory has finished. Nothing is written."""
    record = StudyDirectory(directory, read_only=True).read()
    if record.kind is None:
        raise StoreError(f"The study in {directory} has not started yet.")
    return _STUDIES[record.kind].read(directory, record)


def study_status(directory: Path) -> dict[str, str]:
    """What the study in this directory was asked for, and how far it has come."""
    findings = stored_findings(directory)
    lines = {"Study": findings.kind}
    for name, value in findings.request.items():
        values = value if isinstance(value, list) else [value]
        lines[name.capitalize().replace("_", " ")] = ", ".join(map(str, values))
    lines["State"] = "finished"
    unfinished = findings.unfinished
    if unfinished:
        lines["State"] = f"{counted(len(unfinished), 'job')} unfinished, from {unfinished[0]}"
    for job, error in findings.failures.items():
        lines[f"Failed: {job}"] = error
    return lines


def _reporting(study: Callable[Arguments, Findings]) -> Callable[Arguments, Result]:
    """The study as users call it: it returns a Result, and leaves the report in its directory."""

    @wraps(study)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        findings = study(*args, **kwargs)
        directory = kwargs.get("directory")
        if directory is not None:
            Report(findings).save(Path(str(directory)).expanduser())
        return Result(findings)

    return run


compare = _reporting(comparison.compare)
study_prioritization = _reporting(prioritization.study_prioritization)
study_retraining = _reporting(retraining.study_retraining)
