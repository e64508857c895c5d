"""Arguments and printing that commands share."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from alloop.errors import printable

Directory = Annotated[Path, Argument(help="The directory of a run or a study.", metavar="DIR")]
Classes = Annotated[str | None, Option(help="The classes, separated by commas.")]
TaskName = Annotated[str | None, Option(help="classification or regression.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, where a file leaves it open.")]


def names(text: str | None) -> list[str] | None:
    """A list with commas. A name that has one goes in double quotes."""
    cells = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True)) if text else []
    return [cell.strip() for cell in cells if cell.strip()] or None


def show(lines: dict[str, str], indent: str = "") -> None:
    width = max(map(len, lines), default=0)
    for name, text in lines.items():
        print(printable(f"{indent}{name:<{width}}  {text}"))
