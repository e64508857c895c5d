"""Judges changes to a file that showed labels. The log says what each item's label was then, and since."""

from collections import Counter, defaultdict
from typing import NamedTuple

from alloop.data.dataset import Id
from alloop.labeling.exchange.judging import Judge
from alloop.store.records import Annotation, Source
from alloop.tasks.base import Label

_MANY = 20  # fewer changes than this are never taken for an accident
_VERY_MANY = 100
_NEARLY_ALL = 0.9
_FEWEST_MISTAKES = 0.01  # among confirmed predictions that someone has really read
_LEAST_SHUFFLED = 0.2  # of a file's rows
_REVIEWED = "If a person has checked each of them, pass --reviewed."


class Correction(NamedTuple):
    where: str  # for messages
    id: Id
    label: Label | None
    seen: int | None = None  # the last annotation that the file knew, if that is known
    replaced: str = ""  # the label or prediction that it was typed over
    confirms: bool = False  # it is the row's prediction
    may_be_rounded: bool = False  # it is the row's label, with fewer digits
    may_be_older: bool = False  # its row may have been pasted from a file that knew less
    text: str | None = None  # in which its label marks spans, as the file has it


class Extent(NamedTuple):
    """How many rows there are to correct."""

    in_file: int
    in_run: int
    predicted: int = 0


def judge_corrections(judge: Judge, corrections: list[Correction], extent: Extent, reviewed: bool) -> None:
    """Count each as new, as unchanged or as a conflict. Hold the store's state meanwhile."""
    if not corrections:
        return
    histories = defaultdict(list)
    for annotation in judge.store.annotations():
        histories[annotation.id].append(annotation)
    by_id: dict[Id, list[Correction]] = defaultdict(list)
    for correction in corrections:
        if _is_stored(judge, correction, histories[correction.id]):
            judge.outcome.unchanged += 1
        else:
            by_id[correction.id].append(correction)
    fresh = [correction for same_item in by_id.values() for correction in same_item]
    held_back = set() if reviewed else _accidents(judge, fresh, extent)
    for id, same_item in by_id.items():
        if id in held_back:
            continue
        is_plain = all(_is_plain(judge, correction, histories[id]) for correction in same_item)
        labels = [correction.label for correction in same_item]
        judge.correct(id, labels, is_plain, same_item[0].where)


def _is_stored(judge: Judge, correction: Correction, history: list[Annotation]) -> bool:
    """Whether it has been heard. If another answer has come since, that one is to stay."""
    if correction.seen is None or correction.may_be_older:
        heard = history
    else:
        heard = [
            annotation
            for annotation in history
            if annotation.seq > correction.seen
            and annotation.annotator == judge.annotator
            and annotation.source in (Source.IMPORT, Source.RULING)
        ][-1:]
    return any(judge.meanings.is_same(correction.label, annotation.label) for annotation in heard)


def _is_plain(judge: Judge, correction: Correction, history: list[Annotation]) -> bool:
    """Whether the person saw the label that theirs is to replace."""
    if correction.seen is None or correction.may_be_rounded:
        return False
    current = judge.current(correction.id)
    if current is None or current.seq <= correction.seen:
        return True
    then = [annotation.label for annotation in history if annotation.seq <= correction.seen][-1:]
    return then == [current.label]


def _accidents(judge: Judge, corrections: list[Correction], extent: Extent) -> set[Id]:
    """The items whose changes look like the work of one paste or one sort. That is said."""
    changed = [correction for correction in corrections if correction.replaced]
    confirmed = [correction for correction in corrections if correction.confirms]
    held_back = []
    if _is_shuffled(judge, changed, extent):
        held_back += changed
        judge.outcome.refuse(
            f"{len(changed):,} cells are changed, as if their column had been sorted, shifted or filled by "
            f"itself. None of them was stored. {_REVIEWED}",
            len(changed),
        )
    if _is_pasted(len(confirmed), len(corrections) - len(confirmed), extent):
        held_back += confirmed
        judge.outcome.refuse(
            f"{len(confirmed):,} predictions are marked as labels, as if they had been copied all at once. "
            f"None of them was stored. {_REVIEWED}",
            len(confirmed),
        )
    return {correction.id for correction in held_back}


def _is_shuffled(judge: Judge, changed: list[Correction], extent: Extent) -> bool:
    if len(changed) < _MANY:
        return False
    if len(changed) > extent.in_run / 2:
        return True
    cell = judge.meanings.task.format_cell
    before = Counter(correction.replaced for correction in changed)
    after = Counter(cell(correction.label) for correction in changed if correction.label is not None)
    are_same_labels = (before - after).total() <= 1  # a shift loses one
    return are_same_labels and len(changed) >= min(_VERY_MANY, _LEAST_SHUFFLED * extent.in_file)


def _is_pasted(confirmed: int, others: int, extent: Extent) -> bool:
    if confirmed >= _VERY_MANY and others < _FEWEST_MISTAKES * confirmed:
        return True
    return confirmed >= _MANY and confirmed + others >= _NEARLY_ALL * extent.predicted
