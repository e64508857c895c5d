"""Commands that run a recipe, and that look at a directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alloop.cli.options import Directory, say, show

if TYPE_CHECKING:
    from alloop.reports.results import Report

_OWN_MODEL = "A scikit-learn estimator of yours, or a function that returns a torch module."


def run(
    recipe: Annotated[str, typer.Argument(help="A bundled recipe's name, or a YAML file.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(help="Such as seeds=3 or data.path=FOLDER.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where results go; by default runs/RECIPE.")] = None,
    jobs: Annotated[int | None, typer.Option(help="How many local processes to use.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler.", metavar="ADDRESS")] = None,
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
        raise typer.Exit(1)


def status(directory: Directory) -> None:
    """Show how far a run or a study has come."""
    from alloop.reports import runs
    from alloop.studies.directory import is_study

    if is_study(directory):
        show(_study_status(directory))
    else:
        show(runs.status(directory))


def _study_status(directory: Path) -> dict[str, str]:
    from alloop.reports.results import stored_findings

    findings = stored_findings(directory)
    lines = {"Study": findings.kind}
    for name, value in findings.request.items():
        lines[name.capitalize().replace("_", " ")] = _listed(value)
    lines["State"] = "finished"
    if findings.unfinished:
        lines["State"] = f"{len(findings.unfinished)} jobs unfinished, from {findings.unfinished[0]}"
    for job, error in findings.failures.items():
        lines[f"Failed: {job}"] = error
    return lines


def _listed(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value)


def report(
    directory: Directory,
    out: Annotated[
        Path | None, typer.Option(help="Where the files go; by default into DIR.", metavar="FOLDER")
    ] = None,
) -> None:
    """Write the tables, plots and report.html from what has finished."""
    from alloop.reports import label_files, results, runs
    from alloop.studies.directory import is_study

    out = out or _report_folder(directory)
    made: Report | None
    if is_study(directory):
        made = results.Report(results.stored_findings(directory))
        made.save(out)
    else:
        made = runs.report(directory, out)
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


def list_all() -> None:
    """List the tasks, strategies, models, data sets and recipes."""
    import yaml

    from alloop import recipe
    from alloop.models.registry import model_names
    from alloop.strategies.registry import STRATEGIES
    from alloop.tasks.registry import TASKS

    recipes = {name: yaml.safe_load(path.read_bytes())["about"] for name, path in recipe.bundled().items()}
    sections = {
        "Tasks": {name: _first_line(kind) for name, kind in TASKS.items()},
        "Strategies": {name: _first_line(kind) for name, kind in STRATEGIES.items()},
        "Models": model_names() | {"module:name": _OWN_MODEL},
        "Data sets": _data_sets(),
        "Recipes": recipes,
    }
    for title, lines in sections.items():
        say(title)
        show(lines, indent="  ")
        say("")


def _first_line(kind: type) -> str:
    return str(kind.__doc__).splitlines()[0]


def _data_sets() -> dict[str, str]:
    from alloop.readers import named

    sets = dict.fromkeys(named.BUNDLED, "Bundled with scikit-learn.")
    for name, home in named.ON_HUB.items():
        sets[name] = f"hf:{home}, or the folder in {named.variable(name)}."
    sets[named.ROTATED] = "Regression: the angle by which a Fashion-MNIST item was turned."
    return sets
