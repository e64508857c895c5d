"""What can be checked of the blocks that are marked `not run`, and of commands within sentences."""

import ast
import inspect
import os
import re
import subprocess
import tomllib

import pytest
import typer

import alloop
from alloop import recipe
from alloop.cli.main import app
from tests.docs.blocks import BLOCKS, PAGES, ROOT, name_of, prose_of

UNRUN = [block for block in BLOCKS if "not run" in block.directives]
COMMANDS = typer.main.get_command(app).commands
BENCHMARKS = ROOT / "docs" / "benchmarks.md"


@pytest.mark.parametrize("block", UNRUN, ids=str)
def test_a_block_that_is_not_run_is_sound(block):
    if block.language == "python":
        _check_calls(block.code)
        return
    subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
    for words in block.commands():
        _check_command(words)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_within_sentences_exist(page):
    prose = prose_of(page)
    for name, rest in re.findall(r"`alloop ([a-z]+)([^`]*)`", prose):
        flags = {flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= {"--help", *flags}
    paths = re.findall(r"`(?:python )?((?:scripts|tests|alloop|examples)/[\w./-]+)", prose)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_table_of_benchmarks_has_each_command_and_its_page():
    rows = [line for line in BENCHMARKS.read_text().splitlines() if line.startswith("| `")]
    for block in BLOCKS:
        if block.page.parent.name != "figures" or block.language != "bash":
            continue
        for words in block.commands():
            listed = [row for row in rows if f"`{' '.join(words)}`" in row]
            assert any(f"figures/{block.page.name}" in row for row in listed), f"{block}: {words}"


def test_the_table_of_benchmarks_names_variables_that_are_read():
    sources = "".join(path.read_text() for path in ROOT.glob("scripts/**/*") if _is_source(path))
    assert [name for name in re.findall(r"ALLOOP_\w+", BENCHMARKS.read_text()) if name not in sources] == []


def _is_source(path):
    return path.is_file() and path.suffix in ("", ".py")


def _check_calls(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("alloop."):
            function = eval(ast.unparse(node.func), {"alloop": alloop})
            inspect.signature(function).bind(*node.args, **{keyword.arg: None for keyword in node.keywords})


def _check_command(words):
    program, *arguments = words
    if program == "alloop":
        parsed = COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:]).params
        if arguments[0] == "run":
            recipe.load(parsed["recipe"], parsed["overrides"] or ())
    elif program == "python":
        _check_script(ROOT / arguments[0], arguments[1:])
    elif program.startswith("scripts/"):
        assert os.access(ROOT / program, os.X_OK)
        _check_script(ROOT / program, arguments)
    elif program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        for named in re.findall(r"\[(.+)\]", arguments[-1]):
            assert set(named.split(",")) <= extras.keys()
    elif program == "dask":
        from distributed.cli import dask_scheduler, dask_worker

        command = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}[arguments[0]]
        command.make_context(arguments[0], arguments[1:])
    else:
        assert program == "ssh", f"Nothing checks {program!r}."


def _check_script(path, arguments):
    """Each case and flag must be named in the script. Capitals stand for the reader's own folders."""
    source = path.read_text()
    if path.suffix == ".py":
        compile(source, path, "exec")
    else:
        subprocess.run(["bash", "-n", path], check=True)
    if path.name == "benchmark":
        source = (ROOT / "scripts" / "benchmarks" / "__main__.py").read_text()
    for argument in arguments:
        is_value = argument[0].isupper() or argument.isdecimal()
        is_data = path.name == "cross_check.py" and f"data set {argument}\n" in _surface()
        assert is_value or is_data or argument in source, f"{path.name} has no {argument!r}"


def _surface():
    return (ROOT / "tests" / "surface.txt").read_text()
