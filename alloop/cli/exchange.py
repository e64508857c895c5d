"""Commands that write a run's items and labels to files, and read answers back."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from alloop.cli import options
from alloop.cli.options import ANSWERING, given_flags, option, switch
from alloop.cli.printing import say
from alloop.errors import SettingsError, warn

_MOST_PROBLEMS = 200
_INSTEAD = "Instead of items to label"

_Directory = Annotated[Path, Argument(metavar="DIR", help="The directory of a run or an estimate.")]


def export(
    directory: _Directory,
    file: Annotated[
        Path | None,
        Argument(
            metavar="FILE",
            help=".xlsx, .csv or .jsonl; .json for Label Studio; a folder for masks. By default DIR/query.csv.",
        ),
    ] = None,
    data: options.MovedData = None,
    overwrite: Annotated[
        bool, switch("--overwrite", "Replace a file even if it has answers that were not imported.")
    ] = False,
    suggest: options.Suggest = False,
    annotator: Annotated[
        str | None, option("NAME", "Give this person items of their own.", ANSWERING)
    ] = None,
    lease: Annotated[
        float | None,
        option(
            "SECONDS",
            "How long until the file's unanswered items go to others; by default a week.",
            ANSWERING,
        ),
    ] = None,
    labels: Annotated[
        bool, switch("--labels", "Write every label, by default to DIR/labels.csv.", _INSTEAD)
    ] = False,
    votes: Annotated[
        bool, switch("--votes", "Write everyone's answers and skips, by default to DIR/votes.csv.", _INSTEAD)
    ] = False,
    suspects: Annotated[
        bool,
        switch("--suspects", "Write the labels that may be wrong, by default to DIR/suspects.csv.", _INSTEAD),
    ] = False,
) -> None:
    """Write the next items to label, or the labels, to a file.

    The model is trained first, if that is due. Fill the file in, and give it to `alloop import`.
    """
    from alloop.labeling.exchange import exported_labels, exporting

    lists = given_flags(labels=labels or None, votes=votes or None, suspects=suspects or None)
    if len(lists) > 1:
        raise SettingsError(f"Choose one of {lists[0]} and {lists[1]}.")
    if not lists:
        say(*exporting.export_query(directory, file, data, suggest, overwrite, annotator, lease))
        return
    for_a_query = given_flags(suggest=suggest or None, annotator=annotator, lease=lease)
    if for_a_query:
        raise SettingsError(f"{for_a_query[0]} applies to a query, not to {lists[0]}. Leave it out.")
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
    directory: _Directory,
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="A filled-in export, a corrected table, an export from Label Studio, or a folder of masks.",
        ),
    ],
    annotator: Annotated[str | None, option("NAME", "Store the answers as this person's.")] = None,
    overwrite: Annotated[
        bool, switch("--overwrite", "Where the file and the run have different labels, take the file's.")
    ] = False,
    reviewed: Annotated[
        bool, switch("--reviewed", "Take many changes at once, though they look like a paste or a sort.")
    ] = False,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
) -> None:
    """Read answers or corrections from a file.

    The file may be filled in only in part, and may be imported again.
    """
    from alloop.labeling.exchange import importing
    from alloop.reports.runs import is_estimate, is_finishing

    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    outcome = importing.import_answers(directory, file, overwrite, annotator, reviewed, **layout)
    next_step = (
        f"`alloop export {directory}` for more items, "
        f"or `alloop predict {directory}` for each item's label or prediction"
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
    run: Annotated[Path, Argument(metavar="RUN", help="A run's directory, or its model.safetensors.")],
    file: Annotated[
        str | None,
        Argument(
            metavar="INPUTS",
            help="New inputs: a file or a folder. Without them, the run's own table is completed.",
        ),
    ] = None,
    out: Annotated[Path | None, option("FILE", "The table to write, or the folder for masks.")] = None,
    model: options.OwnModel = None,
    data: options.MovedData = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
) -> None:
    """Write each item's label or prediction, as a table or as masks."""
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
