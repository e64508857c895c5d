"""Tables as LaTeX. They need the package booktabs and no other."""

import re
import unicodedata
from collections.abc import Mapping

import pandas as pd

from alloop.errors import printable


def _greek(names: str) -> dict[str, str]:
    """pdfLaTeX has these letters only as mathematics."""
    commands = {}
    for name in names.split():
        case = "SMALL" if name.islower() else "CAPITAL"
        letter = unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
        commands[letter] = rf"$\{name}$"
    return commands


_COMMANDS = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[*`"},  # after a row's end, \\ would take the first two
        **{sign: f"${sign}$" for sign in "<>|"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "–": "--",
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≈": r"$\approx$",
        "∞": r"$\infty$",
        **_greek("alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"),
        **_greek("upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"),
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")


class Bold(str):
    """A cell that stands out."""


def escape(text: str) -> str:
    """Users' text, so that it prints as it reads."""
    line = unicodedata.normalize("NFC", " ".join(printable(text).split()))
    return _LIGATURE.sub("\\1\0", line).translate(_COMMANDS).replace("\0", "{}")


def about_intervals(seeds: pd.Series) -> str:
    """A comment for a table whose rows have these numbers of seeds. Readers take ± for a standard deviation."""
    if seeds.max() < 2:
        return "Figures are of one seed, so they have no interval."
    count = f"{seeds.max():.0f}"
    if seeds.min() < seeds.max():
        count = f"{seeds.min():.0f} to {count}"
    return (
        f"Figures are means over {count} seeds. Plus or minus is half the width of the 95% confidence interval "
        "(Student's t), not a standard deviation."
    )


def tabular(groups: Mapping[str, pd.DataFrame], comment: str = "") -> str:
    """Tables with the same columns, by heading, which may be empty. The first column has names, the rest figures."""
    columns = next(iter(groups.values())).columns
    lines = [
        r"\begin{tabular}{l" + "r" * (len(columns) - 1) + "}",
        r"\toprule",
        _row([escape(name) for name in columns]),
    ]
    if comment:  # inside, so that it goes wherever the table is pasted
        lines.insert(1, f"% {comment}")
    for heading, table in groups.items():
        lines.append(r"\midrule")
        if heading:
            lines.append(_row([rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{escape(heading)}}}}}"]))
        for name, *figures in table.itertuples(index=False):
            lines.append(_row([escape(name), *map(_figure, figures)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _figure(cell: str) -> str:
    text = escape(cell.replace("-", "−"))
    if isinstance(cell, Bold):
        return rf"\textbf{{{text}}}"
    return text


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
