"""Arguments and printing that commands share."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from alloop.errors import printable

Directory = Annotated[Path, Argument(help="The directory of a run or a study.", metavar="DIR")]
Classes = Annotated[str | None, Option(help="The classes, or a regression's outputs, separated by commas.")]
TaskName = Annotated[str | None, Option(help="Such as classification, multilabel or regression.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, where a file leaves it open.")]
Encoding = Annotated[
    str | None, Option(help="A text file's encoding, such as cp1251, if the guess is wrong.")
]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, by name or by number from 1.")]
Header = Annotated[int | None, Option(help="The number of the header's row, from 1; 0 if there is none.")]
Separator = Annotated[str | None, Option(help="The character between cells, or 'tab'.")]


def names(text: str | None) -> list[str] | None:
    """A list with commas. A name that has one goes in double quotes."""
    if not text:
        return None
    cells = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()] or None


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def show(lines: dict[str, str], indent: str = "") -> None:
    """Names and values in two columns."""
    width = max(map(len, lines), default=0)
    for name, text in lines.items():
        say(f"{indent}{name:<{width}}  {text}")
