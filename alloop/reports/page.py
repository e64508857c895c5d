"""A report's content, and its forms: the terminal, a notebook, and one self-contained HTML file."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jinja2
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from alloop.errors import printable
from alloop.reports.suspects import Suspects

_WIDTH_IN_LOGS = 160


@dataclass
class Page:
    title: str
    verdict: list[str]
    tables: dict[str, pd.DataFrame]  # by caption, with every cell already text
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    data: str = ""  # which data it is about
    suspects: Suspects | None = None  # only the HTML file shows them
    details: dict[str, pd.DataFrame] = field(default_factory=dict)  # more tables, for that file alone


@dataclass
class Image:
    png: bytes
    width: int  # on the page, in pixels


def html(page: Page, plots: Mapping[str, Image], settings: Mapping[str, Any]) -> str:
    images = {
        name: {"png": base64.b64encode(image.png).decode(), "width": image.width}
        for name, image in plots.items()
    }
    return _template("report.html").render(page=page, images=images, settings=settings)


def fragment(page: Page) -> str:
    """The verdict and the tables, for a notebook."""
    return _template("findings.html").render(page=page).strip()


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("alloop.reports"), autoescape=True)
    return environment.get_template(name)


def show(page: Page) -> None:
    """Print the tables and the verdict."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_LOGS
    for caption, frame in page.tables.items():
        console.print(_terminal_table(caption, frame))
    for line in page.warnings + page.verdict:
        console.print(_text(line))


def _terminal_table(caption: str, frame: pd.DataFrame) -> Table:
    table = Table(title=_text(caption), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    first, *others = frame.columns
    table.add_column(_text(first), justify="left", overflow="fold")
    for name in others:
        table.add_column(_text(name), justify="right", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_text, row))
    return table


def _text(value: object) -> Text:
    """Rich would read brackets in a plain string as markup."""
    return Text(printable(value))
