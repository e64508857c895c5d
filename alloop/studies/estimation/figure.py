"""The estimate that a store's answers give. It needs neither the model nor the inputs."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from alloop.errors import DataError, counted, listing, warn
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.store.tables import label_table
from alloop.studies.estimation import record, spelling
from alloop.studies.estimation.interval import Counts
from alloop.studies.estimation.sampling import Cell
from alloop.tasks.base import Label


@dataclass(frozen=True)
class Estimate:
    """The share of all inputs that a model gets right.

    Attributes:
        accuracy: The estimate; NaN without a label.
        low: The lower end of its 95% interval.
        high: The upper end.
        note: What else must be known to trust it, such as that items were skipped; usually "".
        labels: A DataFrame of the answers: id, label. Likely mistakes are over-represented among them.
    """

    accuracy: float
    low: float
    high: float
    note: str
    labels: pd.DataFrame = field(compare=False)

    def __repr__(self) -> str:
        return f"Estimate({describe(self)}) {self.note}".strip()


def describe(estimate: Estimate) -> str:
    count = len(estimate.labels)
    if not count:
        return "not known without a label"
    if estimate.low == estimate.high:
        return f"{estimate.accuracy:.2%} exactly, from {counted(count, 'label')}"
    # Rounded outwards, so that 99.96% does not read as certain.
    low = math.floor(round(estimate.low * 1000, 6)) / 1000
    high = math.ceil(round(estimate.high * 1000, 6)) / 1000
    return f"{estimate.accuracy:.1%}, 95% interval {low:.1%} to {high:.1%}, from {counted(count, 'label')}"


def estimate(store: Store, warns: bool = False) -> Estimate:
    """With `warns`, what may bias it is a warning as well as a note.

    Raises:
        DataError: If the answers and the model do not spell their classes alike.
    """
    answers = store.answers()
    ids = list(store.asked())
    asked = _reached(store)
    labels = label_table(store)[["id", "label"]]
    is_reached = labels["id"].isin(ids[:asked])
    labels = labels[is_reached].reset_index(drop=True)
    note_on_later = _note_on_later_labels(int((~is_reached).sum()))
    if labels.empty:
        return Estimate(math.nan, 0.0, 1.0, note_on_later or "No input was labelled.", labels)
    answered = [position for position in range(asked) if ids[position] in answers]
    labelled = [position for position in answered if answers[ids[position]].label is not None]
    given = checked_labels(store, [answers[ids[position]].label for position in labelled])

    faults = np.full(asked, np.nan)
    faults[labelled] = _faults(store, labelled, given)
    sample = record.sample(store)
    cells = sample.cells(asked)
    known = faults[sample.questions[sample.questions < asked]]
    accuracy, low, high = figures(cells, faults, known)
    cautions = [_note_on_skips(asked - len(labelled), asked), _note_on_other_classes(store, given)]
    if warns and any(cautions):
        warn(" ".join(cautions).strip())
    notes = [
        *cautions,
        _note_on_copies(len(known) - asked),
        _note_on_stopping(asked, min(len(ids), store.get("settings")["budget"])),
        note_on_later,
    ]
    return Estimate(accuracy, low, high, " ".join(filter(None, notes)), labels)


def _reached(store: Store) -> int:
    """How many questions count. One that was left blank before an answer counts as skipped.

    Labels that came with the data may be of any inputs, such as the easy ones. So they count only as far as the
    answers have come.
    """
    answers = store.answers()
    ids = list(store.asked())
    reached = 0
    for position, id in enumerate(ids):
        if id in answers and (answers[id].source != Source.KNOWN or position == reached):
            reached = position + 1
    return reached


def checked_labels(store: Store, labels: list[Label]) -> list[Label]:
    """In the model's spelling. Raises DataError if that is another one altogether."""
    classes = store.get("settings")["classes"]
    labels = spelling.respelt(store.task(), labels, classes)
    problem = spelling.mismatch(store.task(), labels, classes)
    if problem is not None:
        raise DataError(problem)
    return labels


def _faults(store: Store, positions: list[int], labels: list[Label]) -> np.ndarray:
    task = store.task()
    predictions = record.predictions(store)
    predicted = task.encode([predictions[position] for position in positions])
    return task.faults(predicted, task.encode(labels), store.get("settings")["tolerance"]).numpy()


def figures(cells: list[Cell], faults: np.ndarray, known: np.ndarray) -> tuple[float, float, float]:
    """The accuracy and its interval.

    Args:
        faults: For each question so far, 1 if the model was wrong, 0 if right, and NaN if it was skipped.
        known: The same for each input that was asked or is a copy of one.
    """
    sizes = np.array([cell.size for cell in cells])
    sampled = np.array([len(cell.questions) for cell in cells])
    found = np.array([np.nansum(faults[cell.questions]) for cell in cells])
    skipped = np.array([np.isnan(faults[cell.questions]).sum() for cell in cells])
    labelled = sampled - skipped
    if (labelled == sizes).all():
        exact = float((known == 0).mean())
        return exact, exact, exact
    rates = np.where(labelled > 0, found / np.maximum(labelled, 1), np.nanmean(faults))
    total = sizes.sum()
    accuracy = 1 - rates @ sizes / total
    # The model may be wrong on every skipped item, or right; and what was seen is certain.
    low = max(1 - Counts(sizes, sampled, found + skipped).most(), (known == 0).sum() / total)
    high = min(1 - Counts(sizes, sampled, found).least(), 1 - (known == 1).sum() / total)
    return float(accuracy), float(min(low, accuracy)), float(max(high, accuracy))


def _note_on_skips(skipped: int, asked: int) -> str:
    if not skipped:
        return ""
    verb = "was" if skipped == 1 else "were"
    return (
        f"{skipped:,} of {counted(asked, 'item')} {verb} skipped or left blank. The figure takes them to be "
        "like the rest, and is biased if they are harder. The interval allows that the model is wrong on all "
        "of them, or right."
    )


def _note_on_other_classes(store: Store, labels: list[Label]) -> str:
    task = store.task()
    classes = set(store.get("settings")["classes"])
    others = [set(task.classes_in(label)) - classes for label in labels]
    names = sorted(set().union(*others), key=str)
    if not names:
        return ""
    answers = counted(
        sum(map(bool, others)),
        "answer names a class that the model lacks, and counts as a mistake",
        "answers name a class that the model lacks, and count as mistakes",
    )
    return f"{answers}: {listing(names, 10)}."


def _note_on_copies(copies: int) -> str:
    if not copies:
        return ""
    rows = counted(
        copies,
        "copy of an asked input was not asked, and is",
        "copies of asked inputs were not asked, and are",
    )
    return f"{rows} taken to have the same label."


def _note_on_later_labels(count: int) -> str:
    if not count:
        return ""
    labels = counted(count, "label that came with the data counts", "labels that came with the data count")
    return f"{labels} once the earlier open items are answered."


def _note_on_stopping(asked: int, planned: int) -> str:
    if asked >= planned:
        return ""
    verb = "is" if asked == 1 else "are"
    return (
        f"Only {asked:,} of {planned:,} items {verb} answered. The figure holds unless the answers themselves "
        "were the reason to stop."
    )
