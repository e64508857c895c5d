"""A machine's guesses as the user gave them, to a class or None for each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from alloop.data.dataset import Dataset
from alloop.data.notes import StrayGuesses
from alloop.errors import DataError, listing
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, Spelling
from alloop.tasks.placeholders import find_placeholders
from alloop.text import as_text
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
            f"There are {len(ids):,} inputs but {len(guesses):,} guesses. Use None for a row without."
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
    named = dict.fromkeys(guess for guess in guesses if guess is not None)
    marks = find_placeholders(named)
    spelling = Spelling(set(labels))
    return [guess for guess in named if guess not in marks and spelling(as_text(guess)) is None]


def attach(dataset: Dataset, guesses: Sequence[Any]) -> None:
    """A language model may answer anything, so what is no class counts as no guess. That is noted."""
    spelling = Spelling(dataset.task.classes)
    tally = Counter(guess for guess in guesses if guess is not None)
    classes = {guess: _class_of(guess, dataset.task, spelling) for guess in tally}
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
        note = f"{strays.total():,} guesses are none of the classes, and are left out: {examples}."
        dataset.notes.append(StrayGuesses(note))
    dataset.guesses = [classes.get(guess) for guess in guesses]


def _class_of(guess: Any, task: Task, spelling: Spelling) -> ClassName | None:
    name = spelling(as_text(guess))
    if name is None and not isinstance(guess, str) and guess in task.classes:  # True beside 1
        return task.check(guess)
    return name


def require_one_class(kind: type[Task]) -> None:
    if Trait.ONE_CLASS not in kind.traits:
        raise DataError(f"Guesses need one class a row, so they do not apply to {kind.name}.")
