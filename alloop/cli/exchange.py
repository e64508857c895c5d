"""Commands that write a run's items and labels to files, and read answers back."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from alloop.cli.options import Decimal, Directory, Encoding, Header, Separator, Sheet, say
from alloop.errors import SettingsError, warn

_MOST_PROBLEMS = 200

Moved = Annotated[str | None, Option(help="Where the run's data is, if it has moved.")]
Suggest = Annotated[bool, Option("--suggest", help="Show the model's guess. It can sway the answer.")]


def export(
    directory: Directory,
    file: Annotated[
        Path | None, Argument(help=".xlsx or .csv; .json for Label Studio. By default DIR/query.csv.")
    ] = None,
    suggest: Suggest = False,
    data: Moved = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file with answers not imported.")
    ] = False,
    labels: Annotated[
        bool, Option("--labels", help="Write every label instead, by default to DIR/labels.csv.")
    ] = False,
    votes: Annotated[
        bool, Option("--votes", help="Write every vote and skip instead, by default to DIR/votes.csv.")
    ] = False,
    suspects: Annotated[
        bool,
        Option(
            "--suspects", help="Write the labels that may be wrong instead, by default to DIR/suspects.csv."
        ),
    ] = False,
    annotator: Annotated[str | None, Option(help="Give this person items of their own.")] = None,
    lease: Annotated[
        float | None, Option(help="Seconds until the file's items go to others; by default a week.")
    ] = None,
) -> None:
    """Write the open query to a file, after training if it is due."""
    from alloop.labeling.exchange import exported_labels, exporting

    lists = [
        flag
        for flag, is_on in {"--labels": labels, "--votes": votes, "--suspects": suspects}.items()
        if is_on
    ]
    if len(lists) > 1:
        raise SettingsError(f"Choose one of {lists[0]} and {lists[1]}.")
    if not lists:
        say(*exporting.export_query(directory, file, data, suggest, overwrite, annotator, lease))
        return
    for flag, value in {"--suggest": suggest or None, "--annotator": annotator, "--lease": lease}.items():
        if value is not None:
            raise SettingsError(f"{flag} applies to a query, not to {lists[0]}. Leave it out.")
    if labels:
        say(*exported_labels.export_labels(directory, file, data, overwrite))
        return
    if suspects:
        say(*exported_labels.export_suspects(directory, file, data, overwrite))
        return
    if overwrite:
        warn("--overwrite has no effect with --votes: a file that alloop did not write is kept as a copy.")
    say(*exported_labels.export_votes(directory, file, data))


def import_answers(
    directory: Directory,
    file: Annotated[
        Path, Argument(help="A filled-in query, a corrected table, or an export from Label Studio.")
    ],
    overwrite: Annotated[bool, Option("--overwrite", help="In a conflict, take the file's label.")] = False,
    annotator: Annotated[str | None, Option(help="Store the answers as this person's votes.")] = None,
    reviewed: Annotated[
        bool, Option("--reviewed", help="Take many changes at once, though they look like a paste or a sort.")
    ] = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
) -> None:
    """Read answers or corrections from a file, in part or again."""
    from alloop.labeling.exchange import importing
    from alloop.reports.runs import is_estimate, is_finishing

    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    outcome = importing.import_answers(directory, file, overwrite, annotator, reviewed, **layout)
    next_step = (
        f"`alloop export {directory}` for more items, or `alloop predict {directory}` for the completed table"
    )
    if is_estimate(directory):
        next_step = f"`alloop status {directory}` for the estimate"
    elif is_finishing(directory):
        next_step = f"`alloop export {directory}` for more items, until it says that none is left"
    say(*outcome.notes, outcome.summary(), *outcome.problems[:_MOST_PROBLEMS])
    if len(outcome.problems) > _MOST_PROBLEMS:
        say(
            f"And {len(outcome.problems) - _MOST_PROBLEMS:,} more. Mend these, and import again to see those."
        )
    say(f"Next: {next_step}.")
    if outcome.problems:
        raise typer.Exit(1)


def predict(
    run: Annotated[Path, Argument(help="A run's directory, or its model.safetensors.")],
    file: Annotated[
        str | None, Argument(help="New inputs. Without them, the run's own table is completed.")
    ] = None,
    out: Annotated[Path | None, Option(help="The table to write.")] = None,
    model: Annotated[str | None, Option(help="module:name, for a model of your own.")] = None,
    decimal: Decimal = None,
    data: Moved = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
) -> None:
    """Write a table with each row's label or prediction."""
    from alloop.labeling.exchange import results
    from alloop.labeling.project import Project
    from alloop.models.saved import read_model

    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    if file is None:
        project = Project.read(run, data, None, decimal=decimal, **layout)
        say(*project.notes)
        resumed = project.resume_run(model)
        with resumed.turn():
            say(*results.write_results(project, resumed, out))
        return
    results.train_if_behind(run, model, data)
    stored = read_model(run, model)
    reading = stored.read(file, labelled=False, any_class=False, id="", decimal=decimal, **layout)
    say(*reading.notes)
    say(*results.write_predictions(run, stored, reading, out, file))
