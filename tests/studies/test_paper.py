"""LaTeX, figures, the win matrix and notebooks."""

import io
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import alloop
from alloop.reports import latex
from alloop.reports.results import Result
from alloop.studies.study import Findings

ODD_NAMES = ["_a $x^$ 5% & #1", r"\input{x} ~<b>|", "[1] β--γ", '*"q"\nnext']


def result(curves, **request):
    """From {strategy: accuracies by seed and round}."""
    rows = [
        {
            "strategy": name,
            "seed": seed,
            "round": at,
            "labels": 10 * (at + 1),
            "accuracy": value,
            "loss": value,
        }
        for name, by_seed in curves.items()
        for (seed, at), value in np.ndenumerate(by_seed)
    ]
    request = {"strategies": list(curves), **request}
    return Result(Findings("comparison", {"task": "classification"}, request, pd.DataFrame(rows), []))


def noisy(names, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0.5 + 0.02 * at, 0.02, size=(5, 7)) for at, name in enumerate(names)}


def test_a_table_by_hand():
    """With two seeds, an interval's half-width is 12.706 times half their distance."""
    found = result({"random": [[0.5, 0.7], [0.5, 0.72]], "poor": [[0.5, 0.6], [0.5, 0.6]]})
    assert found.to_latex().splitlines() == [
        r"\begin{tabular}{lrrrr}",
        "% Figures are means over 2 seeds. Plus or minus is half the width of the 95% confidence interval "
        "(Student's t), not a standard deviation.",
        r"\toprule",
        r"Strategy & Mean accuracy & At 20 labels & Gain over random & p \\",
        r"\midrule",
        r"random & \textbf{0.605 $\pm$ 0.064} & \textbf{0.710 $\pm$ 0.127} & -- & -- \\",
        r"poor & 0.550 $\pm$ 0.000 & 0.600 $\pm$ 0.000 & $-$0.055 $\pm$ 0.064 & 0.500 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_the_lowest_loss_is_bold_and_one_seed_has_no_interval():
    table = result({"a": [[0.9]], "b": [[0.2]]}, rank_by="loss").to_latex()
    assert r"b & \textbf{0.200} & \textbf{0.200} \\" in table and "nan" not in table and r"\pm" not in table


def test_the_comment_counts_the_seeds():
    assert "% Figures are of one seed" in result({"a": [[0.9]], "b": [[0.2]]}).to_latex()
    assert "over 2 to 3 seeds" in result({"a": [[0.9], [0.8], [0.7]], "b": [[0.2], [0.3]]}).to_latex()


def test_a_tie_has_no_leader():
    low = [[0.1, 0.1], [0.1, 0.2]]
    rising = [[0.1, 0.7], [0.2, 0.4]]
    level = [[0.3, 0.5], [0.3, 0.3]]  # the same means, but for rounding
    verdict = repr(result({"random": low, "bald": rising, "badge": level}))
    assert "are tied" in verdict and "is ahead" not in verdict and "do not separate" not in verdict
    assert "No strategy beat random" in repr(result({"bald": rising, "random": level, "poor": low}))
    assert "bald is ahead" in repr(result({"random": low, "bald": rising}))


def test_names_are_escaped():
    assert [latex.escape(name) for name in ODD_NAMES] == [
        r"\_a \$x\textasciicircum{}\$ 5\% \& \#1",
        r"\textbackslash{}input\{x\} \textasciitilde{}$<$b$>$$|$",
        r"{[}1] $\beta$-{}-$\gamma$",
        r"{*}\texttt{\char34}q\texttt{\char34} next",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_the_tables(tmp_path):
    found = result(noisy(ODD_NAMES), baseline=ODD_NAMES[0])
    body = found.to_latex() + alloop.win_matrix([found]).to_latex()
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + body + r"\end{document}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.filterwarnings("error")
def test_twelve_strategies_fit_a_column_and_differ_without_colour():
    names = [*ODD_NAMES, "random", *(f"bald(passes={count})" for count in range(7))]
    with matplotlib.rc_context({"pdf.fonttype": 3, "text.usetex": True, "svg.fonttype": "none"}):
        figure = result(noisy(names)).plot()
        pdf, svg = io.BytesIO(), io.StringIO()
        figure.savefig(pdf, format="pdf")
        figure.savefig(svg, format="svg")
        assert matplotlib.rcParams["pdf.fonttype"] == 3
    assert b"/Type3" not in pdf.getvalue() and b"/FontFile2" in pdf.getvalue()
    assert "_a $x^$ 5% &amp; #1" in svg.getvalue()
    (axes,) = figure.axes
    (legend,) = figure.legends
    assert figure.get_figwidth() == 3.25 and legend.get_texts()[0].get_text() == names[-1]  # the best
    assert len(legend.get_texts()) == 12
    assert len({line.get_marker() for line in axes.lines}) == 12 and len(axes.collections) == 2
    figure.draw_without_rendering()
    box = legend.get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1 and not box.overlaps(axes.get_tightbbox())


def test_a_win_matrix_by_hand():
    """Three seeds need t above 4.30. Gains of 0.10, 0.11 and 0.12 have t = 19; of 0, 0.1 and 0.2, t = 1.7."""
    base = np.array([[0.2] * 3, [0.4] * 3, [0.6] * 3])  # so far apart that only a paired test sees a gain
    clear, unclear, none = np.array([[0.10, 0.11, 0.12], [0, 0.1, 0.2], [0, 0, 0]])
    first = result({"a": base + np.c_[clear, clear, unclear], "b": base})
    second = result({"a": base + np.c_[none, -clear, -clear], "b": base})
    by_loss = result({"a": base + np.c_[none, -clear, none], "b": base}, rank_by="loss")
    assert alloop.win_matrix({"x": first, "y": second}).table.values.tolist() == [[0, 0.5], [1, 0]]
    assert alloop.win_matrix([first, second], rounds=[0, 1]).table.values.tolist() == [[0, 1], [0.5, 0]]
    assert alloop.win_matrix([by_loss]).table.values.tolist() == [[0, 0.5], [0, 0]]
    assert r"Column mean & 0.50 & 0.25 \\" in alloop.win_matrix([first, second]).to_latex()


def test_a_win_matrix_agrees_with_scipy_and_draws_its_cells():
    curves = noisy("abc")
    wins = alloop.win_matrix([result(curves)])
    for row, column in ("ba", "ab", "ca", "cb"):
        test = stats.ttest_rel(curves[row][:, 1:], curves[column][:, 1:])
        assert wins.table.loc[row, column] == np.mean((test.pvalue < 0.05) & (test.statistic > 0))
    cells = {text.get_position(): text.get_text() for text in wins.plot().axes[0].texts}
    assert cells[0, 2] == f"{wins.table.loc['c', 'a']:.2f}" != "0.00"


def test_a_win_matrix_says_what_it_cannot_count():
    with pytest.warns(alloop.AlloopWarning, match="not every comparison has them: 'c'"):
        assert alloop.win_matrix([result(noisy("abc")), result(noisy("ab"))]).table.shape == (2, 2)
    for results, message in [
        ([result({"a": [[0, 1]], "b": [[0, 1]]})], "two seeds"),
        ([result({"a": [[0], [1]], "b": [[0], [1]]})], "no round to compare"),
        ([], "two strategies"),
        (["nowhere"], "what compare returned"),
    ]:
        with pytest.raises(alloop.SettingsError, match=message):
            alloop.win_matrix(results)


def test_a_notebook_shows_a_result_and_each_figure_once(cell):
    shown, printed = cell(
        "import alloop\n"
        "names = {'<b>': 'random', 'm': 'margin'}\n"
        "result = alloop.compare(alloop.load_data('iris'), 'linear', names, seeds=2, initial=9, budget=12)\n"
        "result"
    )
    page = shown[-1]["text/html"]
    assert printed == "" and "<table>" in page and "&lt;b&gt;" in page and "<b>" not in page
    with_pyplot = "%matplotlib inline\nimport matplotlib.pyplot\nresult.plot()"
    for code in (
        "result.plot()",
        "figure = result.plot()",
        "alloop.win_matrix([result]).plot()",
        with_pyplot,
    ):
        shown, printed = cell(code)
        assert printed == "" and ["image/png" in data for data in shown] == [True]
    assert cell("pass") == ([], "")
