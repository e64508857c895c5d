"""The fenced blocks of the README and the manual. docs/contributing.md explains the comments before them."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
LANGUAGES = ("python", "bash", "yaml", "text")
DIRECTIVES = ("not run", "given", "keys", "answers", "check")

_FENCE = re.compile(
    r"(?P<comments>(?:^ *<!--[^\n]*-->\n\n?)*)"
    r"^ *(?P<fence>`{3,}|~{3,})(?P<info>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)$",
    re.M | re.S,
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # of the opening fence
    language: str
    title: str | None  # the name of the file that it shows
    code: str
    directives: dict[str, str]

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def is_run(self):
        is_included = self.code.startswith('--8<-- "examples/')  # tests/test_examples.py runs those
        return self.language != "text" and "not run" not in self.directives and not is_included

    def commands(self):
        """The words of each command of a shell block."""
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    def compiled(self):
        """With the page's own line numbers, for tracebacks."""
        return compile("\n" * self.line + self.code, str(self.page), "exec")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    blocks = []
    for match in _FENCE.finditer(text):
        title = re.search(r'title="(.+?)"', match["info"])
        block = Block(
            page=page,
            line=text.count("\n", 0, match.start("fence")) + 1,
            language=match["info"].partition(" ")[0],
            title=title and title[1],
            code=textwrap.dedent(match["code"]),
            directives=dict(re.findall(r"<!-- ([^:]+):? ?(.*?) -->", match["comments"])),
        )
        blocks.append(block)
    return blocks


def prose_of(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
