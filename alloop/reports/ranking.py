"""The page of a tester's own ranking."""

from collections.abc import Mapping
from typing import Any

from alloop.reports import suspects
from alloop.reports.page import Page, html
from alloop.studies import tester
from alloop.tasks.base import Tolerance

NO_INPUTS = "Saved outputs hold no inputs, so the page shows only their ids."
_NOTES = [
    "The error rate among the top suspects is not the model's, since they are no random sample.",
    "Pictures are scaled down, and long texts, rows and numbers are cut short.",
]


def page(
    inputs: tester.InputSet, ranked: tester.Ranked, tolerance: Tolerance | None, settings: Mapping[str, Any]
) -> str:
    """As HTML."""
    gallery = tester.top_suspects(inputs, ranked.ranking, tolerance)
    introduction = [suspects.KEY]
    if inputs.inputs is None:
        introduction.append(NO_INPUTS)
    shown = suspects.Suspects(introduction, [suspects.section("", gallery, inputs.source.task)])
    verdict = [" ".join(ranked.sentences)]
    content = Page(
        "Which inputs should be looked at first?", verdict, {}, _NOTES + inputs.notes, suspects=shown
    )
    return html(content, {}, settings)
