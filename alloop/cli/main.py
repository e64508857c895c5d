"""The alloop command. Each command imports what it needs, so that --help is instant."""

import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from alloop import __version__
from alloop.cli import labeling, prioritize, studies
from alloop.errors import AlloopError, printable

app = typer.Typer(
    help="Active learning: which inputs deserve a label next?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"alloop {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    pass


app.command()(studies.run)
app.command()(prioritize.prioritize)
app.command()(labeling.label)
app.command()(labeling.inspect)
app.command()(labeling.export)
app.command("import")(labeling.import_answers)
app.command()(labeling.predict)
app.command()(studies.status)
app.command()(studies.report)
app.command("list")(studies.list_all)


def main() -> None:
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    warnings.formatwarning = lambda message, *rest, **more: f"Warning: {printable(message)}\n"  # type: ignore[assignment]
    try:
        app(prog_name="alloop")
    except BaseException as error:
        if received and not (isinstance(error, SystemExit) and not error.code):  # labelling ends by Ctrl-C
            print("Stopped. Nothing is lost: run the same command again to resume.", file=sys.stderr)
            sys.exit(128 + received[0])
        if isinstance(error, AlloopError | OSError):
            sys.exit(f"Error: {printable(error)}")
        raise
