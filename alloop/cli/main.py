"""The alloop command. Each command imports what it needs, so that --help is instant."""

import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from alloop import __version__
from alloop.cli import (
    classes,
    edited,
    estimate,
    exchange,
    finish,
    headings,
    inspect,
    label,
    listing,
    prioritize,
    studies,
    team,
)
from alloop.errors import AlloopError, printable

# These tell of every round and job. The other layers' notices are rare, and meant for a person.
_DETAILED_LOGGERS = ("alloop.loop", "alloop.studies")

_COMMANDS: dict[str, dict[str, Any]] = {
    "Label your data": {
        "inspect": inspect.inspect,
        "label": label.label,
        "finish": finish.finish,
        "predict": exchange.predict,
    },
    "Work with a labelling run": {
        "export": exchange.export,
        "import": exchange.import_answers,
        "team": team.team,
        "classes": classes.classes,
        "edited": edited.edited,
    },
    "Test a trained model": {"prioritize": prioritize.prioritize, "estimate": estimate.estimate},
    "Compare strategies": {"run": studies.run},
    "Look things up": {"status": studies.status, "report": studies.report, "list": listing.list_all},
}

app = typer.Typer(
    cls=headings.Group,
    epilog="`alloop COMMAND --help` tells more of each.",
    help="Active learning: which inputs deserve a label next?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Notices(logging.StreamHandler):
    """Writes alloop's log to stderr as plain sentences."""

    def __init__(self, verbose: bool) -> None:
        super().__init__(sys.stderr)
        self._verbose = verbose

    def emit(self, record: logging.LogRecord) -> None:
        is_detail = record.levelno < logging.WARNING and record.name.startswith(_DETAILED_LOGGERS)
        if self._verbose or not is_detail:
            self.stream = sys.stderr  # a progress bar replaces it, to keep lines above itself
            super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


@contextmanager
def _showing_notices(verbose: bool) -> Iterator[None]:
    logger = logging.getLogger("alloop")
    level = logger.level
    handler = _Notices(verbose)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"alloop {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Tell of every round, on stderr.")] = False,
) -> None:
    context.with_resource(_showing_notices(verbose))


for heading, commands in _COMMANDS.items():
    for name, function in commands.items():
        app.command(name, cls=headings.Command, rich_help_panel=heading)(function)


def _format_warning(message: Warning | str, *args: Any, **kwargs: Any) -> str:
    return f"Warning: {printable(message)}\n"


def main() -> None:
    signals_received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        signals_received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    warnings.formatwarning = _format_warning
    try:
        app(prog_name="alloop")
    except BaseException as error:
        succeeded = isinstance(error, SystemExit) and not error.code  # labelling ends by Ctrl-C
        if signals_received and not succeeded:
            print("Stopped. Nothing is lost: run the same command again to resume.", file=sys.stderr)
            sys.exit(128 + signals_received[0])
        if isinstance(error, AlloopError | OSError):
            lines = [f"Error: {error}", *getattr(error, "__notes__", ())]
            sys.exit("\n".join(map(printable, lines)))
        raise
