"""MkDocs hooks: the command line's reference comes from the commands, and figures stay on one line."""

import re

import typer

from alloop.cli.main import app

_MARK = "<!-- commands -->"
_CELL_OF_NUMBERS = re.compile(r"<td>([\d.,%±/+− -]+)</td>")


def on_page_markdown(markdown, **kwargs):
    if _MARK not in markdown:
        return markdown
    commands = typer.main.get_command(app).commands
    return markdown.replace(_MARK, "\n\n".join(_section(name, command) for name, command in commands.items()))


def on_page_content(html, **kwargs):
    return _CELL_OF_NUMBERS.sub(r'<td class="numbers">\1</td>', html).replace(" ± ", "&nbsp;±&nbsp;")


def _section(name, command):
    lines = [f"## alloop {name}", "", command.help, ""]
    if command.params:
        lines += ["| Argument | Meaning |", "|---|---|"]
    for parameter in command.params:
        lines.append(f"| {_spelling(parameter)} | {_meaning(parameter)} |")
    return "\n".join(lines)


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return f"`{(parameter.metavar or parameter.name).upper()}`"
    flags = [*parameter.opts, *parameter.secondary_opts]
    if parameter.is_flag:
        return ", ".join(f"`{flag}`" for flag in flags)
    return f"`{flags[0]} {parameter.metavar or 'VALUE'}`"


def _meaning(parameter):
    sentences = [parameter.help or ""]
    if parameter.required:
        sentences.append("Required.")
    elif parameter.default is not None and parameter.default is not False:
        sentences.append(f"Default: `{parameter.default}`.")
    return " ".join(sentences).replace("|", "\\|")
