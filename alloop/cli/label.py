"""alloop label."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from alloop.cli import options, sitting
from alloop.cli.options import ANSWERING, COLUMNS, LOOPBACK, given_flags, names, option, switch
from alloop.cli.printing import say, show
from alloop.errors import BusyError, SettingsError, warn

if TYPE_CHECKING:
    from alloop.labeling.project import Project
    from alloop.loop.run import Run

_TEAM = "Labelling with others"
_LEARNING = "Learning"
_STOPPING = "Stopping"
_SHOWN_AT_START = ("Items", "Inputs", "Label column", "Guesses")


def label(
    data: Annotated[str, Argument(metavar="DATA", help="A table, a folder of images, or an array file.")],
    out: Annotated[Path, option("DIR", "The run's directory. The same one again resumes.")],
    task: options.TaskName = None,
    classes: options.Classes = None,
    class_file: Annotated[
        Path | None, option("FILE", "A class a line, or a table of classes and their descriptions.", COLUMNS)
    ] = None,
    label: options.LabelColumn = None,
    id: options.IdColumn = None,
    inputs: options.InputColumns = None,
    guesses: options.GuessColumn = None,
    web: options.Web = False,
    files: options.Files = False,
    suggest: options.Suggest = False,
    context: Annotated[
        str | None,
        option("COLUMNS", "Other columns to show beside each item, with commas; '' for none.", ANSWERING),
    ] = None,
    guidelines: Annotated[
        str | None, option("FILE", "A text on how to label, which everyone sees; '' for none.", ANSWERING)
    ] = None,
    host: options.Host = LOOPBACK,
    port: options.Port = None,
    model: Annotated[
        str | None,
        option(
            "MODEL",
            "A name from `alloop list`, hf:owner/name, finetune:owner/name, or module:name of your own.",
            _LEARNING,
        ),
    ] = None,
    strategy: Annotated[
        str | None, option("NAME", "How the next items are chosen; see `alloop list`.", _LEARNING)
    ] = None,
    wanted: Annotated[
        str | None, option("CLASS", "Search for this class: the likeliest finds come first.", _LEARNING)
    ] = None,
    initial: Annotated[
        int | None, option("N", "Labels before the first model; by default 20.", _LEARNING)
    ] = None,
    query_size: Annotated[
        int | None, option("N", "Labels between two trainings; by default 20.", _LEARNING)
    ] = None,
    holdout: Annotated[
        float | None,
        option("SHARE", "The share of labels that measures accuracy; by default 0.1.", _LEARNING),
    ] = None,
    zero_shot: Annotated[
        bool | None,
        switch(
            "--zero-shot/--no-zero-shot",
            "Start from the names of the classes; by default where a text encoder is used.",
            _LEARNING,
        ),
    ] = None,
    semi_supervised: Annotated[
        bool | None,
        switch("--semi-supervised/--no-semi-supervised", "Also learn from the unlabelled inputs.", _LEARNING),
    ] = None,
    seed: Annotated[int | None, options.SEED] = None,
    budget: Annotated[int | None, option("N", "Stop at this many labels.", _STOPPING)] = None,
    min_gain: Annotated[
        float | None,
        option(
            "NUMBER",
            "Stop when 100 more labels would add less accuracy than this, such as 0.003; 0 for never.",
            _STOPPING,
        ),
    ] = None,
    recall: Annotated[
        float | None,
        option(
            "SHARE",
            "Stop a search when this share of the --wanted class is found, such as 0.95; 0 for never.",
            _STOPPING,
        ),
    ] = None,
    annotator: Annotated[
        str | None, option("NAME", "Your name in the terminal. It joins a run that is being labelled.", _TEAM)
    ] = None,
    overlap: Annotated[
        float | None, option("SHARE", "The share of items that go to several people; by default 0.", _TEAM)
    ] = None,
    lease: Annotated[
        float | None,
        option("SECONDS", "How long until a person's unanswered items go to others; by default 900.", _TEAM),
    ] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
) -> None:
    """Label your data, and leave with the labels and a model.

    A run that has begun keeps its settings, but may be given another model, strategy, query size or budget.
    """
    from alloop.labeling import context as contexts
    from alloop.labeling import guidelines as guide
    from alloop.labeling.overview import overview
    from alloop.labeling.project import Project
    from alloop.labeling.session import check_way
    from alloop.labeling.terminal import joining
    from alloop.loop.answers import checked_annotator
    from alloop.readers.class_file import read_classes
    from alloop.store.links import check_spelling
    from alloop.store.run import Store

    sitting.check_ways(web, files, host, port, suggest, annotator)
    name = checked_annotator(annotator)
    if name is not None and (started := Store.started(out, read_only=True)):
        check_spelling(started, name)
    aids = {"context": context, "guidelines": guidelines}
    if files:
        _warn_of_idle_flags(overlap, {"lease": lease, **aids})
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
    if not files:
        check_way(project.dataset.task, web)
    understood = overview(project.reading)
    show({title: understood[title] for title in _SHOWN_AT_START if title in understood})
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
        file = "" if run.task.input_kind else " query.xlsx"
        say(f"Ready. Write the first items with: alloop export {out}{file}")
    else:
        sitting.sit_and_write_results(project, run, web, host, port, suggest, name)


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


def _check_joining(out: Path, is_named_terminal: bool, settings: dict[str, Any]) -> None:
    if not is_named_terminal:
        raise BusyError(
            f"{out} is busy: another alloop is using it. Stop that one, or join it in this terminal with "
            "--annotator NAME, and without --web or --files."
        )
    flags = ", ".join(given_flags(**settings))
    if flags:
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
    if any(spelling(typed) is None for typed in classes):
        _check_joining(project.directory, True, {"classes": classes})
    session = joining.JoinedSession(store, project.dataset, context.read(store, project.reading))
    say(f"Joining the `alloop label` that holds {project.directory}.")
    sitting.sit(session, False, LOOPBACK, None, suggest, name)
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


def _warn_of_idle_flags(overlap: float | None, kept: dict[str, Any]) -> None:
    """With --files."""
    if overlap is not None:
        warn(
            "--overlap has no effect with --files, unless each person gets a file by `alloop export --annotator`."
        )
    for flag in given_flags(**kept):
        warn(f"{flag} has no effect with --files. The run keeps it for the page and the terminal.")
