"""Commands for a person who labels their own data."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from alloop.cli.options import (
    Classes,
    Decimal,
    Encoding,
    Header,
    Separator,
    Sheet,
    TaskName,
    names,
    say,
    show,
)
from alloop.errors import SettingsError, warn

if TYPE_CHECKING:
    from alloop.labeling.session import Session

LOOPBACK = "127.0.0.1"

Location = Annotated[str, Argument(help="A table, a folder of images, or an array file.", metavar="DATA")]
LabelColumn = Annotated[
    str | None, Option(help="The column that holds labels; several, with commas, for as many numbers.")
]
IdColumn = Annotated[str | None, Option(help="The column of ids; '' for row numbers.")]
InputColumns = Annotated[str | None, Option(help="The columns to learn from, such as body,zip:category.")]
Suggest = Annotated[bool, Option("--suggest", help="Show the model's guess. It can sway the answer.")]
Web = Annotated[bool, Option("--web", help="Label on a web page.")]
Files = Annotated[bool, Option("--files", help="Ask nothing now; answer by export and import.")]
Host = Annotated[str, Option(help="The address to listen on.")]


def inspect(
    data: Annotated[
        str,
        Argument(help="A table, a folder of images, an array file, or a run's directory.", metavar="DATA"),
    ],
    classes: Classes = None,
    label: LabelColumn = None,
    id: IdColumn = None,
    inputs: InputColumns = None,
    decimal: Decimal = None,
    task: TaskName = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
) -> None:
    """Show what was understood of a file or folder, or what a run holds."""
    from alloop.labeling.overview import overview, run_overview
    from alloop.readers import load
    from alloop.store.run import RUN_FILE
    from alloop.store.study import STUDY_FILE

    columns = {"label": label, "id": id, "inputs": names(inputs)}
    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    options = {**columns, **layout, "decimal": decimal, "task": task}
    directory = Path(data).expanduser()
    if (directory / STUDY_FILE).is_file():
        raise SettingsError(f"{data} holds a study. Use `alloop status` or `alloop report`.")
    if (directory / RUN_FILE).is_file():
        given = [name for name, value in {**options, "classes": classes}.items() if value is not None]
        if given:
            raise SettingsError(f"--{given[0]} applies to data, and {data} holds a run. Leave it out.")
        show(run_overview(directory))
        return
    reading = load.read(data, None, names(classes), **options)
    show(overview(reading))
    say(*reading.notes)


def label(
    data: Location,
    out: Annotated[Path, Option(help="The run's directory. The same one again resumes.")],
    classes: Classes = None,
    web: Web = False,
    files: Files = False,
    suggest: Suggest = False,
    label: LabelColumn = None,
    id: IdColumn = None,
    inputs: InputColumns = None,
    decimal: Decimal = None,
    task: TaskName = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    model: Annotated[
        str | None,
        Option(help="A built-in's name, hf:owner/name, finetune:owner/name, or module:name of your own."),
    ] = None,
    strategy: Annotated[str | None, Option(help="See `alloop list`.")] = None,
    initial: Annotated[int | None, Option(help="Labels before the first model; by default 20.")] = None,
    query_size: Annotated[int | None, Option(help="Labels between two trainings; by default 20.")] = None,
    budget: Annotated[int | None, Option(help="Stop at this many labels.")] = None,
    holdout: Annotated[float | None, Option(help="The share that measures accuracy; by default 0.1.")] = None,
    semi_supervised: Annotated[bool | None, Option(help="Also learn from the unlabelled inputs.")] = None,
    seed: int | None = None,
    host: Host = LOOPBACK,
    port: int | None = None,
    annotator: Annotated[str | None, Option(help="Your name, in the terminal of a team's run.")] = None,
    overlap: Annotated[float | None, Option(help="The share of items that go to several people.")] = None,
    lease: Annotated[
        float | None, Option(help="Seconds until an item that was left goes to another.")
    ] = None,
) -> None:
    """Label your data, and leave with the labels and a model.

    A run that has begun keeps its settings, but may be given another model, strategy, query size or budget.
    """
    from alloop.labeling.overview import overview
    from alloop.labeling.project import Project
    from alloop.labeling.results import write_results
    from alloop.labeling.session import Session
    from alloop.labeling.trainer import BackgroundTrainer, Trainer
    from alloop.loop.answers import checked_annotator

    check_ways(web, files, host, port)
    name = checked_annotator(annotator)
    if files and suggest:
        warn("--suggest has no effect with --files. Give it to `alloop export`.")
    columns = {"label": label, "id": id, "inputs": names(inputs)}
    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    project = Project.read(out, data, names(classes), **columns, **layout, decimal=decimal, task=task)
    understood = overview(project.reading)
    show({name: understood[name] for name in ("Items", "Inputs", "Label column") if name in understood})
    say(*project.notes)

    sizes = {"initial": initial, "query_size": query_size, "budget": budget, "holdout": holdout}
    team = {"overlap": overlap, "lease": lease}
    run = project.open_run(
        model=model, strategy=strategy, seed=seed, semi_supervised=semi_supervised, **sizes, **team
    )
    run.store.require_writable()
    if files:
        with run.turn():
            run.ask()
        say(f"Ready. Write the first items with: alloop export {out} query.xlsx")
        return
    with run.locked():
        # Keys from a pipe wait for each model, so that a script gives the same run every time.
        trainer = BackgroundTrainer(run) if web or sys.stdin.isatty() else Trainer(run)
        with closing(trainer):
            sit(Session(run, trainer), web, host, port, suggest, name)
        say("", "Every answer is stored. Training on all of them...")
        say(*write_results(project, run))


def check_ways(web: bool, files: bool, host: str, port: int | None) -> None:
    if web and files:
        raise SettingsError("Choose one of --web and --files.")
    if not web and (host != LOOPBACK or port is not None):
        warn("--host and --port have no effect without --web.")


def sit(
    session: "Session", web: bool, host: str, port: int | None, suggest: bool, annotator: str | None = None
) -> None:
    """Let a person answer, on the page or in the terminal, until they stop."""
    with suppress(KeyboardInterrupt):
        if web:
            from alloop.labeling.web.server import serve

            serve(session, host, port, suggest, _announce)
        else:
            from alloop.labeling.terminal import Terminal

            Terminal(session, suggest, annotator).run()


def _announce(address: str) -> None:
    say(f"Open {address}", "Press Ctrl-C to stop.")
