"""What is guessed about labels, wherever they come from: their task, and which are placeholders or slips."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from alloop.data.notes import Aside, ClassDoubt
from alloop.errors import counted, listing
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.placeholders import find_placeholders, is_word_placeholder
from alloop.tasks.registry import DEFAULT_TASK, advice_on_task
from alloop.text import as_text, fold

Classes = Sequence[ClassName] | None
_MOST_CLASSES_SHOWN = 10
_LEAST_SENTINELS = 3  # rows with the same lone negative number, before it is doubted as a measurement
_LEAST_COMPARED = 20  # rows, in both the pool and the test set
_UNSEEN_SHARE = 0.05  # of the test set
_SAME_ANSWER = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u00ad\u200b-\u200f\u2060\ufeff]")  # colour codes too


def without_placeholders(
    labels: Sequence[Any], kind: type[Task], classes: Classes, where: str, notes: list[str]
) -> list[Any]:
    """Labels of one value each, or cells, with None for each placeholder that cannot be a label.

    Without a class list, "N/A" may be a class like any other, so it stays for `note_doubtful_labels`.
    """
    if Trait.NUMBERS in kind.traits:
        texts = dict.fromkeys(label for label in labels if isinstance(label, str))
        marks = list(filter(is_word_placeholder, texts))
        remedy = "They are no numbers."
    elif classes and Trait.CLASSES in kind.traits:
        marks = find_placeholders(_tally(labels), classes)
        remedy = f"To make a class of one, add it to classes= (--classes). {kind.cell_help}".rstrip()
    else:
        marks = []
    if not marks:
        return list(labels)
    count = sum(label in marks for label in labels)
    notes.append(
        f"Took {listing(marks)} in {where} for no label, so {counted(count, 'row is', 'rows are')} unlabelled. {remedy}"
    )
    return [None if label in marks else label for label in labels]


def by_output(labels: Sequence[Label], kind: type[Task]) -> list[Sequence[Label]]:
    """Each output's values where a label is several numbers; otherwise the labels themselves, once."""
    if Trait.NUMBERS in kind.traits and labels and all(isinstance(label, list) for label in labels):
        return list(zip(*labels, strict=False))
    return [labels]


def note_doubtful_labels(
    labels: Sequence[Label], kind: type[Task], classes: Classes, where: str, notes: list[str]
) -> None:
    """Name the labels that were kept, though they look like placeholders or like one another."""
    if Trait.NUMBERS in kind.traits:
        for column in by_output(labels, kind):
            _note_sentinel(column, where, notes)
    elif Trait.CLASS_SET in kind.traits and not classes:
        _note_doubtful_classes(_tally([name for label in labels for name in label]), where, notes)
    elif Trait.ONE_CLASS in kind.traits and not classes:
        _note_doubtful_classes(_tally(labels), where, notes)


def _note_doubtful_classes(tally: Counter[Any], where: str, notes: list[str]) -> None:
    _note_lookalikes(tally, notes)
    marks = find_placeholders(tally)
    if not marks:
        return
    count = sum(tally[mark] for mark in marks)
    real = sorted((name for name in tally if name not in marks), key=str)
    note = (
        f"Kept {listing(marks)} among the classes of {where}, though that may mark {counted(count, 'unlabelled row')}. "
        "List the classes in classes= (--classes): a placeholder that is left out counts as no label."
    )
    if 2 <= len(real) <= _MOST_CLASSES_SHOWN:
        note += f" The others are {listing(real)}."
    notes.append(ClassDoubt(note))


def _note_lookalikes(tally: Counter[Any], notes: list[str]) -> None:
    """Such as "card." beside "card". They are not merged, since "what?" may differ from "what"."""
    by_stem: dict[str, str] = {}
    for name in sorted(name for name in tally if isinstance(name, str)):
        first = by_stem.setdefault(_stem(name), name)
        if first != name:
            remedy = "Correct one, or list both in classes (--classes)."
            notes.append(ClassDoubt(f"{first!r} and {name!r} count as two classes. {remedy}"))
            return


def _stem(name: str) -> str:
    """Equal for names that one person may write for the same class."""
    if len(name) == 1:  # letters may be the classes, in both cases
        return name
    text = fold(_INVISIBLE.sub("", name))
    text = text.rstrip(".,;:!?").strip("'\"") or text
    text = re.sub(r"(?<=[^\W\d])[-_ ](?=[^\W\d])", "", text)
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
    return _SAME_ANSWER.get(text, text)


def note_unseen_classes(
    pool: Sequence[Label], test: Sequence[Label], kind: type[Task], notes: list[str]
) -> None:
    """Say if much of the test set is of classes that the pool lacks, as when they are numbered otherwise."""
    if Trait.ONE_CLASS not in kind.traits or min(len(pool), len(test)) < _LEAST_COMPARED:
        return
    seen = set(pool)
    unseen = Counter(label for label in test if label not in seen)
    if unseen.total() > _UNSEEN_SHARE * len(test):
        notes.append(
            f"{unseen.total():,} of the {len(test):,} test labels are of classes that the pool lacks, so no "
            f"model can learn them: {listing(unseen, 5)}. Check that both name their classes alike."
        )


def _note_sentinel(labels: Sequence[Label], where: str, notes: list[str]) -> None:
    negatives = Counter(label for label in labels if type(label) in (int, float) and label < 0)
    if len(negatives) != 1:
        return
    for mark in find_placeholders(negatives):
        if negatives[mark] >= _LEAST_SENTINELS:
            notes.append(
                f"Kept {as_text(mark)}, the only negative number in {where}, as the label of "
                f"{counted(negatives[mark], 'row')}. If they are unlabelled, leave their cells blank, or give only "
                "the others as known=."
            )


def note_task(labels: Sequence[Label], kind: type[Task], classes: Classes, notes: list[str]) -> None:
    """Say which task was guessed from these labels: as a warning if they hint at another."""
    advice = ""
    if kind is DEFAULT_TASK:
        # A hint asks no more of a value than whether it recurs.
        cells = [as_text(label) for label, count in _tally(labels).items() for _ in range(min(count, 2))]
        advice = advice_on_task(cells, classes)
    if advice:
        notes.append(f"Took the task to be {kind.name}. {advice}")
    else:
        notes.append(task_aside(kind))


def task_aside(kind: type[Task]) -> Aside:
    return Aside(f"Took the task to be {kind.name}. Name another with task= (--task).")


def _tally(labels: Sequence[Any]) -> Counter[Any]:
    """Of the labels that are a single value."""
    try:
        tally = Counter(labels)
    except TypeError:  # some are lists
        tally = Counter(label for label in labels if isinstance(label, ClassName))
    del tally[None]
    return tally
