"""The page of a tester's own ranking."""

from collections.abc import Mapping
from typing import Any

from alloop.reports import suspects
from alloop.reports.page import Page, html
from alloop.studies.suspects import Gallery
from alloop.tasks.base import Task

NO_INPUTS = "Saved outputs hold no inputs, so the page shows only their ids."
_NOTES = [
    "# is an input's rank in the table, and its id follows. A percentage is the model's own confidence in its "
    "prediction.",
    "Pictures are scaled down, and long texts and rows are cut short.",
]


def page(
    gallery: Gallery, task: Task, sentences: list[str], has_inputs: bool, settings: Mapping[str, Any]
) -> str:
    """As HTML. `sentences` are those about the whole ranking."""
    introduction = [] if has_inputs else [NO_INPUTS]
    shown = suspects.Suspects(introduction, [suspects.section("", gallery, task)])
    content = Page("Which inputs should be looked at first?", sentences, {}, _NOTES, suspects=shown)
    return html(content, {}, settings)
