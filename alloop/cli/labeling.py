"""Commands for a person who labels their own data."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from alloop.errors import BusyError, SettingsError, warn

if TYPE_CHECKING:
    from alloop.labeling.project import Project
    from alloop.labeling.session import Session
    from alloop.loop.run import Run

LOOPBACK = "127.0.0.1"

Location = Annotated[str, Argument(help="A table, a folder of images, or an array file.", metavar="DATA")]
LabelColumn = Annotated[
    str | None, Option(help="The column that holds labels; several, with commas, for as many numbers.")
]
IdColumn = Annotated[str | None, Option(help="The column of ids; '' for row numbers.")]
InputColumns = Annotated[str | None, Option(help="The columns to learn from, such as body,zip:category.")]
GuessColumn = Annotated[
    str | None, Option(help="The column of a machine's guesses, which never count as labels; '' for none.")
]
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
    guesses: GuessColumn = None,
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

    columns = {"label": label, "id": id, "inputs": names(inputs), "guesses": guesses}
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
    class_file: Annotated[
        Path | None, Option(help="A file with a class a line, or a table of classes and their descriptions.")
    ] = None,
    web: Web = False,
    files: Files = False,
    suggest: Suggest = False,
    label: LabelColumn = None,
    id: IdColumn = None,
    inputs: InputColumns = None,
    guesses: GuessColumn = None,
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
    min_gain: Annotated[
        float | None,
        Option(help="Stop when 100 more labels would add less accuracy, such as 0.003; 0 for never."),
    ] = None,
    wanted: Annotated[
        str | None, Option(help="Search for this class: the likeliest finds come first.")
    ] = None,
    recall: Annotated[
        float | None, Option(help="Stop a search when this share is found, such as 0.95; 0 for never.")
    ] = None,
    zero_shot: Annotated[
        bool | None,
        Option(help="Start from the names of the classes; by default where a text encoder is used."),
    ] = None,
    holdout: Annotated[float | None, Option(help="The share that measures accuracy; by default 0.1.")] = None,
    semi_supervised: Annotated[bool | None, Option(help="Also learn from the unlabelled inputs.")] = None,
    seed: int | None = None,
    host: Host = LOOPBACK,
    port: int | None = None,
    annotator: Annotated[
        str | None, Option(help="Your name in the terminal. It joins a run that is being labelled.")
    ] = None,
    overlap: Annotated[float | None, Option(help="The share of items that go to several people.")] = None,
    lease: Annotated[
        float | None, Option(help="Seconds until an item that was left goes to another.")
    ] = None,
    context: Annotated[
        str | None, Option(help="Other columns to show beside each item, with commas; '' for none.")
    ] = None,
    guidelines: Annotated[
        str | None, Option(help="A text file on how to label, for everyone; '' for none.", metavar="FILE")
    ] = None,
) -> None:
    """Label your data, and leave with the labels and a model.

    A run that has begun keeps its settings, but may be given another model, strategy, query size or budget.
    """
    from alloop.labeling import context as contexts
    from alloop.labeling import guidelines as guide
    from alloop.labeling.overview import overview
    from alloop.labeling.project import Project
    from alloop.labeling.terminal import joining
    from alloop.loop.answers import checked_annotator
    from alloop.readers.class_file import read_classes
    from alloop.store.links import check_spelling
    from alloop.store.run import Store

    check_ways(web, files, host, port)
    name = checked_annotator(annotator)
    if name is not None and (started := Store.started(out, read_only=True)):
        check_spelling(started, name)
    aids = {"context": context, "guidelines": guidelines}
    _warn_of_idle_flags(web, files, suggest, name, overlap, {"lease": lease, **aids})
    sizes = {"initial": initial, "query_size": query_size, "budget": budget, "holdout": holdout}
    method = {"model": model, "strategy": strategy, "seed": seed, "semi_supervised": semi_supervised}
    aims = {"zero_shot": zero_shot, "wanted": wanted, "recall": recall, "min_gain": min_gain}
    settings: dict[str, Any] = {**method, **sizes, **aims, "overlap": overlap, "lease": lease}
    if classes and class_file:
        raise SettingsError("Choose one of --classes and --class-file.")
    described = read_classes(class_file) if class_file else {}
    class_names = list(described) or names(classes)
    joins = joining.is_open(out)
    if joins:
        _check_joining(out, name is not None and not web and not files, settings | aids)
    guide_text = guide.read(Path(guidelines)) if guidelines else ""

    columns = {"label": label, "id": id, "inputs": names(inputs), "guesses": guesses}
    layout = {"encoding": encoding, "sheet": sheet, "header": header, "separator": separator}
    project = Project.read(out, data, class_names, **columns, **layout, decimal=decimal, task=task)
    project.describe_classes(described)
    understood = overview(project.reading)
    show(
        {
            name: understood[name]
            for name in ("Items", "Inputs", "Label column", "Guesses")
            if name in understood
        }
    )
    say(*project.notes)
    if joins:
        _join(project, class_names or [], suggest, name)
        return

    context_columns = contexts.checked(project.reading, names(context) or [])
    run = project.open_run(**settings)
    run.store.require_writable()
    if context is not None:
        contexts.remember(run.store, context_columns)
    if guidelines is not None:
        guide.put(run.store, guide_text)
    say(*_on_finishing(run))
    if files:
        with run.turn():
            run.ask()
        say(f"Ready. Write the first items with: alloop export {out} query.xlsx")
    else:
        hold(project, run, web, host, port, suggest, name)


def _on_finishing(run: "Run") -> list[str]:
    """Finishing that was begun goes on. Once it is done, this command labels as before."""
    from alloop.loop.finishing import mode

    promise = mode.promise_of(run.store)
    if promise is None:
        return []
    if mode.is_kept(run.store, promise):
        mode.end(run.store)
        return []
    return [
        f"The run is being finished, to {promise}. To stop that: alloop finish {run.store.directory} --cancel"
    ]


def hold(
    project: "Project", run: "Run", web: bool, host: str, port: int | None, suggest: bool, name: str | None
) -> None:
    """Sit with the run and train for everyone, and then write the results."""
    from alloop.labeling import context
    from alloop.labeling.exchange.results import write_results
    from alloop.labeling.session import Session
    from alloop.labeling.terminal import joining
    from alloop.labeling.training.trainer import BackgroundTrainer, Trainer

    shown_beside = context.read(run.store, project.reading)
    with run.locked():
        with joining.open_to_others(run.store):
            # Keys from a pipe wait for each model, so that a script gives the same run every time.
            trainer = BackgroundTrainer(run) if web or sys.stdin.isatty() else Trainer(run)
            with (
                closing(Session(run, trainer, shown_beside)) as session,
                joining.telling_others(session),
            ):
                sit(session, web, host, port, suggest, name)
        say("", "Every answer is stored. Training on all of them...")
        say(*write_results(project, run))


def _check_joining(out: Path, is_named_terminal: bool, settings: dict[str, Any]) -> None:
    if not is_named_terminal:
        raise BusyError(
            f"{out} is busy: another alloop is using it. Stop that one, or join it in this terminal with "
            "--annotator NAME, and without --web or --files."
        )
    if flags := ", ".join(_flags(settings)):
        raise SettingsError(
            f"Another `alloop label` holds {out}, and only that one takes settings. To join it, leave out {flags}."
        )


def _join(project: "Project", classes: list[str], suggest: bool, name: str | None) -> None:
    from alloop.labeling import context
    from alloop.labeling.terminal import joining
    from alloop.store.run import Store
    from alloop.tasks.classes import Spelling

    store = Store.existing(project.directory)
    spelling = Spelling(store.classes())
    if any(spelling(name) is None for name in classes):
        _check_joining(project.directory, True, {"classes": classes})
    session = joining.JoinedSession(store, project.dataset, context.read(store, project.reading))
    say(f"Joining the `alloop label` that holds {project.directory}.")
    sit(session, False, LOOPBACK, None, suggest, name)
    if session.error is not None:
        warn(f"Training has failed in the other `alloop label`: {session.error}")
    if joining.is_open(project.directory):
        say("", "Every answer is stored. The other `alloop label` writes the results when it stops.")
    else:
        say(
            "",
            "Every answer is stored, but the other `alloop label` has stopped. Run this command again to go "
            f"on, or write the results with: alloop predict {project.directory}",
        )


def _warn_of_idle_flags(
    web: bool, files: bool, suggest: bool, name: str | None, overlap: float | None, kept: dict[str, Any]
) -> None:
    if files and suggest:
        warn("--suggest has no effect with --files. Give it to `alloop export`.")
    if files and name is not None:
        warn("--annotator has no effect with --files. It names whoever labels in the terminal.")
    if web and name is not None:
        warn("--annotator has no effect with --web, where each annotator has a link. See `alloop team`.")
    if files and overlap is not None:
        warn(
            "--overlap has no effect with --files, unless each person gets a file by `alloop export --annotator`."
        )
    for flag in _flags(kept) if files else ():
        warn(f"{flag} has no effect with --files. The run keeps it for the page and the terminal.")


def _flags(settings: dict[str, Any]) -> list[str]:
    """Those that were given."""
    return [f"--{name.replace('_', '-')}" for name, value in settings.items() if value is not None]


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
            from alloop.labeling.terminal.asking import Terminal

            Terminal(session, suggest, annotator).run()


def _announce(address: str) -> None:
    say(f"Open {address}", "Press Ctrl-C to stop.")
