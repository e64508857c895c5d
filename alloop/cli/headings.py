"""Plain help that lists commands and options under headings.

Typer heeds `rich_help_panel` only in its boxed layout, which leaves a narrow terminal little room for the text.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

Sections = Mapping[str, list[tuple[str, str]]]


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: Sections = defaultdict(list, Arguments=[], Options=[])
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row is None:
                continue
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((str(parameter.metavar), row[1]))  # without its Python type
            else:
                heading = getattr(parameter, "rich_help_panel", None)
                sections[heading or "Options"].append(row)
        _write(sections, formatter)


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: Sections = defaultdict(list)
        for name, command in self.commands.items():
            assert isinstance(command, Command)
            first_line = str(command.help).splitlines()[0]
            sections[command.rich_help_panel or "Commands"].append((name, first_line))
        _write(sections, formatter)


def _write(sections: Sections, formatter: Any) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
