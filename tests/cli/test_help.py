"""The help of each command."""

from collections import defaultdict

import pytest
import typer

from alloop.cli.main import app

GROUP = typer.main.get_command(app)


@pytest.mark.parametrize("name", ["", *GROUP.commands])
def test_every_option_and_argument_is_explained_and_shown(name, cli):
    code, shown = cli(*name.split(), "--help")
    assert code == 0
    for parameter in GROUP.commands.get(name, GROUP).params:
        assert parameter.help and parameter.help.endswith("."), parameter.name
        assert "".join(parameter.help.split()) in "".join(shown.split())
        is_switch = getattr(parameter, "is_flag", False)
        assert is_switch or parameter.metavar.isupper(), parameter.name


def test_every_command_is_listed_whole_on_one_line(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.split(maxsplit=1) for line in cli("--help")[1].splitlines()]
    for name, command in GROUP.commands.items():
        assert [name, command.help.splitlines()[0]] in lines


def test_a_flag_has_one_help_text_unless_its_meaning_depends_on_the_command():
    texts = defaultdict(set)
    for command in GROUP.commands.values():
        for parameter in command.params:
            if parameter.param_type_name == "option":
                texts[parameter.opts[0].removeprefix("--")].add((parameter.metavar, parameter.help))
    varying = {flag for flag in texts if len(texts[flag]) > 1}
    assert varying == {
        "annotator",
        "budget",
        "labels",
        "lease",
        "model",
        "out",
        "overwrite",
        "reference",
        "strategy",
    }
