"""Commands that run a recipe, and that look at a directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from alloop.cli.options import AnyDirectory, option
from alloop.cli.printing import say, show

if TYPE_CHECKING:
    from alloop.reports.results import Report


def run(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A recipe's name from `alloop list`, or a YAML file.")
    ],
    overrides: Annotated[
        list[str] | None,
        Argument(
            metavar="KEY=VALUE",
            help="Settings in place of the recipe's, such as seeds=3 or data.path=FOLDER.",
        ),
    ] = None,
    out: Annotated[Path | None, option("DIR", "The study's directory; by default runs/RECIPE.")] = None,
    jobs: Annotated[int | None, option("N", "How many local processes to use.")] = None,
    cluster: Annotated[str | None, option("ADDRESS", "A Dask scheduler, whose workers run the jobs.")] = None,
) -> None:
    """Run a study from a recipe. The same command again resumes it."""
    from alloop import recipe as recipes
    from alloop.studies.workers import connected

    overrides = list(overrides or [])
    if jobs is not None:
        overrides.append(f"jobs={jobs}")
    elif cluster:
        overrides.append("jobs=1")  # a recipe's own setting gives way
    settings = recipes.load(recipe, overrides)
    directory = out or Path("runs") / Path(recipe).stem
    with connected(cluster) as client:
        made = recipes.run(settings, directory, client)
    _show_report(made, directory)
    if made.findings.failures:
        raise Exit(1)


def status(directory: AnyDirectory) -> None:
    """Show how far a run or a study has come."""
    from alloop.reports import runs
    from alloop.studies.directory import is_study

    if is_study(directory):
        from alloop.reports.results import study_status

        show(study_status(directory))
    else:
        show(runs.status(directory))


def report(
    directory: AnyDirectory,
    out: Annotated[Path | None, option("FOLDER", "Where the files go; by default into DIR.")] = None,
) -> None:
    """Write tables, plots and report.html of what has finished."""
    from alloop.reports import label_files, results, run_report, runs
    from alloop.studies.directory import is_study

    out = out or _report_folder(directory)
    made: Report | None
    if is_study(directory):
        made = results.Report(results.stored_findings(directory))
        made.save(out)
    else:
        made = run_report.report(directory, out)
        say(f"Labels: {out / label_files.LABELS_FILE}")
        if runs.has_team(directory):
            say(f"Every vote: {out / label_files.VOTES_FILE}")
    if made is not None:
        _show_report(made, out)
    elif runs.is_estimate(directory):
        show(runs.status(directory))
    else:
        say("No accuracy has been measured yet, so there is no report.")


def _report_folder(directory: Path) -> Path:
    from alloop.reports.results import REPORT_FILE
    from alloop.store.database import is_writable

    if is_writable(directory / REPORT_FILE):
        return directory
    folder = Path(f"{directory.resolve().name}-report")
    say(f"{directory} is read-only, so the files go to {folder} (see --out).")
    return folder


def _show_report(made: "Report", folder: Path) -> None:
    from alloop.reports import page
    from alloop.reports.results import REPORT_FILE

    page.show(made.page)
    say("", f"Report: {folder / REPORT_FILE}")
