import ast
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
each_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)


@each_example
@pytest.mark.filterwarnings("error::alloop.AlloopWarning")
def test_an_example_runs_without_a_warning_and_prints_its_result(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.strip()


@each_example
def test_an_example_has_at_most_ten_lines_of_alloop(path):
    """Counts every line of the statements that use alloop, or an object that it made."""
    ours = {"alloop"}
    lines = set()
    nodes = [
        node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Assign | ast.Expr)
    ]
    for node in sorted(nodes, key=lambda node: node.lineno):
        if ours & {name.id for name in ast.walk(node.value) if isinstance(name, ast.Name)}:
            lines.update(range(node.lineno, node.end_lineno + 1))
            ours.update(target.id for target in getattr(node, "targets", ()) if isinstance(target, ast.Name))
    assert 1 <= len(lines) < 10  # the import is the tenth
