"""alloop inspect."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from alloop.cli import options
from alloop.cli.options import given_flags, names
from alloop.cli.printing import say, show
from alloop.errors import SettingsError


def inspect(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="A table, a folder of images, an array file, or a run's directory."),
    ],
    task: options.TaskName = None,
    classes: options.Classes = None,
    label: options.LabelColumn = None,
    id: options.IdColumn = None,
    inputs: options.InputColumns = None,
    guesses: options.GuessColumn = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
) -> None:
    """Show how a file or folder is read, or what a run holds."""
    from alloop.labeling.overview import overview, run_overview
    from alloop.readers import load
    from alloop.store.run import RUN_FILE
    from alloop.store.study import STUDY_FILE

    columns = {"label": label, "id": id, "inputs": names(inputs), "guesses": guesses}
    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    how = {**columns, **layout, "decimal": decimal, "task": task}
    directory = Path(data).expanduser()
    if (directory / STUDY_FILE).is_file():
        raise SettingsError(f"{data} holds a study. Use `alloop status` or `alloop report`.")
    if (directory / RUN_FILE).is_file():
        flags = given_flags(**how, classes=classes)
        if flags:
            raise SettingsError(f"{flags[0]} applies to data, and {data} holds a run. Leave it out.")
        show(run_overview(directory))
        return
    reading = load.read(data, None, names(classes), **how)
    show(overview(reading))
    say(*reading.notes)
