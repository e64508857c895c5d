import re

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config

import alloop
from tests.docs.blocks import ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """As by `mkdocs build --strict`, which fails on any broken link or anchor."""
    folder = tmp_path_factory.mktemp("site")
    build(load_config(str(ROOT / "mkdocs.yml"), strict=True, site_dir=str(folder)))
    return folder


def test_the_site_builds_strictly_and_is_whole(site):
    """One test, so that one worker builds it."""
    assert _remote_resources(site) == []
    assert _missing_from_the_reference(site) == []
    assert _broken_links_of_the_readme(site) == []


def _remote_resources(site):
    loading = re.compile(r'<(?:script|link|img|iframe)\b[^>]*(?:src|href)="((?:https?:)?//[^"]+)')
    return [address for page in site.rglob("*.html") for address in loading.findall(page.read_text())]


def _missing_from_the_reference(site):
    """A name needs a text. A member needs a heading, or a mention in its class's docstring."""
    page = (site / "api.html").read_text()
    sections = dict(re.findall(r'<h3 id="alloop[\w.]*\.(\w+)"(.*?)(?=<h3|</article)', page, re.S))
    missing = [name for name in alloop.__all__ if "<p>" not in sections.get(name, "")]
    surface = (ROOT / "tests" / "surface.txt").read_text()
    for owner, member in re.findall(r"^([A-Z]\w+)\.(\w+)$", surface, re.M):
        if not re.search(rf'\.{owner}\.{member}"|>{member}<', sections.get(owner, "")):
            missing.append(f"{owner}.{member}")
    return missing


def _broken_links_of_the_readme(site):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text()):
        built = site / path.removeprefix("docs/").replace(".md", ".html")
        if not (ROOT / path).exists() or (anchor and f'id="{anchor}"' not in built.read_text()):
            broken.append(f"{path}#{anchor}")
    return broken
