"""A sitting: a person answers in the terminal or on the page, for any command that asks."""

import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from alloop.cli.options import LOOPBACK
from alloop.cli.printing import say
from alloop.errors import SettingsError, warn

if TYPE_CHECKING:
    from alloop.labeling.project import Project
    from alloop.labeling.session import Session
    from alloop.loop.run import Run


def check_ways(
    web: bool, files: bool, host: str, port: int | None, suggest: bool = False, annotator: str | None = None
) -> None:
    """Refuse two ways of answering, and warn of the flags that are for another way."""
    if web and files:
        raise SettingsError("Choose one of --web and --files.")
    if not web and (host != LOOPBACK or port is not None):
        warn("--host and --port have no effect without --web.")
    if files and suggest:
        warn("--suggest has no effect with --files. Give it to `alloop export`.")
    if files and annotator is not None:
        warn("--annotator has no effect with --files. It names whoever labels in the terminal.")
    if web and annotator is not None:
        warn("--annotator has no effect with --web, where each annotator has a link. See `alloop team`.")


def sit_and_write_results(
    project: "Project",
    run: "Run",
    web: bool,
    host: str,
    port: int | None,
    suggest: bool,
    annotator: str | None,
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
                sit(session, web, host, port, suggest, annotator)
        say("", "Every answer is stored. Training on all of them...")
        say(*write_results(project, run))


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
