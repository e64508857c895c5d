"""Commands that write a run's items and labels to files, and read answers back."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from alloop.cli.options import Decimal, Directory, Encoding, Header, Separator, Sheet, say
from alloop.errors import SettingsError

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
) -> None:
    """Write the open query to a file, after training if it is due."""
    from alloop.labeling import exporting

    if labels and suggest:
        raise SettingsError("--suggest applies to a query, not to --labels. Leave it out.")
    if labels:
        say(*exporting.export_labels(directory, file, data, overwrite))
    else:
        say(*exporting.export_query(directory, file, data, suggest, overwrite))


def import_answers(
    directory: Directory,
    file: Annotated[Path, Argument(help="A filled-in spreadsheet, or an export from Label Studio.")],
    overwrite: Annotated[bool, Option("--overwrite", help="In a conflict, take the file's label.")] = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
) -> None:
    """Read answers from a file, in part or again."""
    from alloop.labeling import importing
    from alloop.reports.runs import is_estimate

    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    outcome = importing.import_answers(directory, file, overwrite, **layout)
    skips = sum(label is None for label in outcome.new.values())
    next_step = (
        f"`alloop export {directory}` for more items, or `alloop predict {directory}` for the completed table"
    )
    if is_estimate(directory):
        next_step = f"`alloop status {directory}` for the estimate"
    say(
        *outcome.notes,
        f"Stored {len(outcome.new) - skips} labels and {skips} skips; {outcome.unchanged} stored already, "
        f"{outcome.blank} blank, and {len(outcome.problems)} could not be stored.",
        *outcome.problems,
        f"Next: {next_step}.",
    )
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
    from alloop.labeling import results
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
