"""alloop finish."""

from typing import TYPE_CHECKING, Annotated

from alloop.cli import options
from alloop.cli.options import ANSWERING, LOOPBACK, option, switch, warn_if_given
from alloop.cli.printing import say
from alloop.cli.sitting import check_ways, sit_and_write_results
from alloop.errors import SettingsError

if TYPE_CHECKING:
    from alloop.store.run import Store


def finish(
    directory: options.RunDirectory,
    max_error: Annotated[
        float | None, option("SHARE", "The most that the share of wrong labels may be; by default 0.05.")
    ] = None,
    confidence: Annotated[
        float | None, option("NUMBER", "The probability with which that holds; by default 0.95.")
    ] = None,
    dry_run: Annotated[bool, switch("--dry-run", "Only say about how much work is left.")] = False,
    cancel: Annotated[bool, switch("--cancel", "Go back to ordinary labelling.")] = False,
    model: options.OwnModel = None,
    data: options.MovedData = None,
    web: options.Web = False,
    files: options.Files = False,
    suggest: options.Suggest = False,
    annotator: Annotated[str | None, option("NAME", "Your name in the terminal.", ANSWERING)] = None,
    host: options.Host = LOOPBACK,
    port: options.Port = None,
) -> None:
    """Label every row, with a bound on the share of wrong labels.

    The model labels the rows where an audit shows that to be safe, and you label the others. It goes beyond
    the run's budget. You leave with the whole table, and a statement of the bound. The same command again
    resumes.
    """
    from alloop.labeling.exchange.results import write_results
    from alloop.labeling.project import Project
    from alloop.loop import judging
    from alloop.loop.answers import known_annotator
    from alloop.loop.finishing import mode
    from alloop.loop.identity import is_experiment
    from alloop.store.run import Store

    check_ways(web, files, host, port, suggest, annotator)
    if dry_run and cancel:
        raise SettingsError("Choose one of --dry-run and --cancel.")
    if cancel:
        warn_if_given("with --cancel", max_error=max_error, confidence=confidence)
        say(_cancel(Store.existing(directory)))
        return
    stored = Store.existing(directory, read_only=True)
    promise = mode.latest_promise(stored, max_error=max_error, confidence=confidence)
    name = known_annotator(stored, annotator)
    project = Project.read(directory, data)
    say(*project.notes)
    run = project.resume_run(model)
    run.train_if_answered()
    with run.turn():
        say(f"The aim is {promise}.", judging.forecast_in_words(run, promise))
    if dry_run:
        return
    mode.begin(run.store, promise)
    with run.turn():
        if is_experiment(run.store, run.dataset):
            run.simulate(lambda count: None)
        is_done = (files or mode.is_kept(run.store, promise)) and not run.ask()
        if is_done:
            say(*write_results(project, run))
    if is_done:
        return
    if files:
        say(
            f"Ready. Repeat `alloop export {directory} query.xlsx` and `alloop import` until nothing more is asked."
        )
    else:
        sit_and_write_results(project, run, web, host, port, suggest, name)


def _cancel(store: "Store") -> str:
    from alloop.loop.finishing import mode

    was_under_way = mode.stage(store) is not None
    mode.end(store)
    if was_under_way:
        return "Finishing is called off. Every answer is kept, and `alloop finish` takes it up again."
    return "There was nothing to cancel: the run is not in the middle of finishing."
