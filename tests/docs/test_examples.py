"""Each page's examples run from top to bottom in one scratch folder, as a reader would run them."""

import os
import re
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from alloop import ModelError, recipe
from alloop.models import encoders
from tests.docs import inputs
from tests.docs.blocks import BLOCKS, DIRECTIVES, LANGUAGES, PAGES, blocks_of, name_of, prose_of
from tests.docs.shell import Shell

WITH_EXAMPLES = [page for page in PAGES if any(block.is_run for block in blocks_of(page))]

# What `<!-- given: NAME -->` runs before a block.
GIVEN = {
    "runs/messages": [
        "alloop label messages.csv --classes card,refund,other --out runs/messages --files --initial 40",
        "alloop export runs/messages given.xlsx",
        "alloop import runs/messages given.xlsx",
    ],
}


@pytest.fixture(scope="module")
def assumed_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with chdir(folder):
        inputs.write_all()
    return folder


@pytest.fixture
def shell(cli, monkeypatch, capsys, tmp_path, own_cache):
    """Without the hub, so that alloop falls back on its built-in models."""

    def unreachable(name, revision):
        raise ModelError(f"Cannot download {name!r} in a test.")

    monkeypatch.setattr(encoders.folders, "snapshot", unreachable)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("sys.path", list(sys.path))
    yield Shell(cli, monkeypatch, capsys)
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_the_examples_of_a_page_run(page, shell, assumed_files, tmp_path):
    if page.parent.name != "start":  # those pages need nothing but what they write
        shutil.copytree(assumed_files, tmp_path, dirs_exist_ok=True)
    names = {}
    for block in blocks_of(page):
        if not block.is_run:
            continue
        if block.language == "python" and re.match(r"import |from ", block.code):
            names = {}
        try:
            _run(block, shell, names)
        except BaseException as error:
            error.add_note(f"In the example at {block}")
            raise


def _run(block, shell, names):
    if "given" in block.directives:
        for command in GIVEN[block.directives["given"]]:
            shell.run(shlex.split(command), {})
    if block.title:
        Path(block.title).write_text(block.code)

    if block.language == "python":
        exec(block.compiled(), names)
    elif block.language == "yaml":
        recipe.load(block.title)
    else:
        for words in block.commands():
            shell.run(words, block.directives)

    if "check" in block.directives:
        assert eval(block.directives["check"], {"Path": Path, "pd": pd, **names})


def test_no_example_escapes():
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []
    assert [str(block) for block in BLOCKS if block.directives.keys() - set(DIRECTIVES)] == []
    assert [str(block) for block in BLOCKS if block.directives.get("not run") == ""] == []  # needs a reason
    assert [str(block) for block in BLOCKS if block.language == "yaml" and not block.title] == []
    disguised = re.compile(r"^(\$ |>>> |import |alloop |python |pip )", re.M)
    assert [str(block) for block in BLOCKS if block.language == "text" and disguised.search(block.code)] == []
    assert [name_of(page) for page in PAGES if re.search("```|~~~", prose_of(page))] == []
