"""A machine's guesses as the user gave them, to a class or None for each row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from alloop.data.dataset import Dataset
from alloop.data.notes import StrayGuesses
from alloop.errors import DataError, counted, listing
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, Spelling
from alloop.tasks.placeholders import find_placeholders
from alloop.text import as_text, fold
from alloop.validation import is_indexable, plain


def listed(guesses: Any, ids: Sequence[Any]) -> list[Any]:
    """One for each row, with None for a blank. They are given in the rows' order, or by id."""
    if isinstance(guesses, Mapping):
        by_id = {plain(id): guess for id, guess in guesses.items()}
        strays = by_id.keys() - set(ids)
        if strays:
            raise DataError(f"There are guesses for ids that the data lacks: {listing(list(strays), 5)}.")
        guesses = [by_id.get(id) for id in ids]
    if isinstance(guesses, str) or not is_indexable(guesses) or getattr(guesses, "ndim", 1) != 1:
        raise DataError("Pass guesses as one class for each row, or as {id: class}.")
    if len(guesses) != len(ids):
        raise DataError(
            f"Found {counted(len(ids), 'input')} but {counted(len(guesses), 'guess', 'guesses')}. Use None for "
            "a row without."
        )
    return [_value(guess) for guess in guesses]


def _value(guess: Any) -> Any:
    guess = plain(guess)
    if isinstance(guess, str):
        return guess.strip() or None
    if not pd.api.types.is_scalar(guess):
        raise DataError(f"A guess is one class, not {guess!r:.60}.")
    return None if pd.isna(guess) else guess


def named_classes(guesses: Sequence[Any], labels: Sequence[Label]) -> list[Label]:
    """Where there is no class list: the guesses that name further classes than these labels do."""
    tally = Counter(guess for guess in guesses if guess is not None)
    marks = find_placeholders(tally)
    taken = {_letters(as_text(label)) for label in set(labels)}
    further: dict[str, Label] = {}  # each under its commonest spelling
    for guess, _ in tally.most_common():
        if guess not in marks and _letters(as_text(guess)) not in taken:
            further.setdefault(_letters(as_text(guess)), guess)
    return list(further.values())


def attach(dataset: Dataset, guesses: Sequence[Any]) -> None:
    """A language model may answer anything, so what is no class counts as no guess. That is noted."""
    spelling = Spelling(dataset.task.classes)
    tally = Counter(guess for guess in guesses if guess is not None)
    by_letters: dict[str, list[ClassName]] = {}
    for name in dataset.task.classes:
        by_letters.setdefault(_letters(str(name)), []).append(name)
    classes = {guess: _class_of(guess, dataset.task, spelling, by_letters) for guess in tally}
    strays = Counter({guess: tally[guess] for guess in tally if classes[guess] is None})
    examples = listing([as_text(guess)[:40] for guess, _ in strays.most_common()], 5)
    if not tally:
        raise DataError("Every guess is blank. Leave guesses (--guesses) out.")
    if strays == tally:
        raise DataError(
            f"No guess is one of the classes. The guesses are {examples}, and the classes "
            f"{listing(dataset.task.classes, 5)}."
        )
    if strays:
        note = f"Left out {strays.total():,} of the guesses, which are none of the classes: {examples}."
        dataset.notes.append(StrayGuesses(note))
    dataset.guesses = [classes.get(guess) for guess in guesses]


def _class_of(
    guess: Any, task: Task, spelling: Spelling, by_letters: dict[str, list[ClassName]]
) -> ClassName | None:
    name = spelling(as_text(guess))
    if name is not None:
        return name
    if not isinstance(guess, str):
        return task.check(guess) if guess in task.classes else None  # as True beside 1
    alike = by_letters.get(_letters(guess), [])
    return alike[0] if len(alike) == 1 else None


def _letters(text: str) -> str:
    """Equal for PlayMusic, "play_music." and **Play Music**, but not for 1 and -1, or for C and C++."""
    return re.sub(r"(?<=[^\W\d])[-_\s]+(?=[^\W\d])", "", fold(text).strip("\"'`*_“”‘’ .!"))


def require_one_class(kind: type[Task]) -> None:
    if Trait.ONE_CLASS not in kind.traits:
        raise DataError(f"Guesses need one class a row, so they do not apply to {kind.name}.")
