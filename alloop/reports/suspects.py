"""The top suspects of a ranking, as a part of a page."""

from dataclasses import dataclass, field, replace

from alloop.studies.suspects import Gallery, Group, Outcome, Suspect
from alloop.tasks.base import Confusion, Task

KEY = "# is an input's rank, and any percentage the model's own confidence in its prediction."
_HEADINGS: dict[Outcome, str] = {
    "fault": "Faults",
    "right": "No fault",
    "unlabelled": "Without a label",
}


@dataclass
class Card:
    """A group with the layout that suits its inputs: "pictures", "texts", or "rows" with these columns."""

    confusion: Confusion
    count: int
    shown: list[Suspect]
    layout: str
    columns: tuple[str, ...] = ()


@dataclass
class Part:
    """The groups of one outcome."""

    outcome: Outcome
    heading: str
    explanation: str
    shown: list[Card]
    others: list[Group]  # that are only counted


@dataclass
class Section:
    title: str
    summary: str
    parts: list[Part]
    is_open: bool = True


@dataclass
class Suspects:
    """What a page says of the top suspects, and the galleries of them."""

    introduction: list[str]
    sections: list[Section] = field(default_factory=list)


def section(title: str, gallery: Gallery, task: Task, is_open: bool = True) -> Section:
    outcomes = [outcome for outcome in _HEADINGS if gallery.counts.get(outcome)]
    return Section(title, _summary(gallery), [_part(gallery, outcome, task) for outcome in outcomes], is_open)


def _summary(gallery: Gallery) -> str:
    counts = gallery.counts
    start = f"Of the first {gallery.size:,} of {gallery.inputs:,} inputs"
    if gallery.size == gallery.inputs:
        start = f"Of all {gallery.inputs:,} inputs"
    if counts["unlabelled"] == gallery.size:
        return f"{start}, none has a label, so it is not known which the model gets wrong."
    text = f"{start}, the model gets {counts['fault']:,} wrong and {counts['right']:,} right"
    if counts["unlabelled"]:
        text += f", and there is no label for {counts['unlabelled']:,}"
    return text + "."


def _part(gallery: Gallery, outcome: Outcome, task: Task) -> Part:
    groups = [group for group in gallery.groups if group.outcome == outcome]
    count = gallery.counts[outcome]
    explanations = {
        "fault": task.confusion_help,
        "right": "The strategy suspected these, but the model is right.",
        "unlabelled": f"Any of these may be right. {task.doubt_help}",
    }
    sentences = [explanations[outcome]]
    if sum(group.count for group in groups) > count:
        sentences.append("An input with several errors counts in each of their groups, and is shown once.")
    if any(each.excerpt and each.excerpt.was_flat for group in groups for each in group.shown):
        sentences.append(
            "These inputs are flat rows of numbers, drawn as the square pictures that they seem to be."
        )
    shown = [_card(group) for group in groups if group.shown]
    others = [group for group in groups if not group.shown]
    return Part(outcome, f"{_HEADINGS[outcome]}: {count:,}", " ".join(sentences).strip(), shown, others)


def _card(group: Group) -> Card:
    card = Card(group.confusion, group.count, group.shown, "texts")
    excerpts = [suspect.excerpt for suspect in group.shown if suspect.excerpt is not None]
    if any(excerpt.picture for excerpt in excerpts):
        return replace(card, layout="pictures")
    headers = {tuple(name for name, _ in excerpt.fields) for excerpt in excerpts}
    if len(headers) == 1 and len(excerpts[0].fields) > 1:
        return replace(card, layout="rows", columns=headers.pop())
    return card
