"""Class lists, and how typed names are matched with them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from alloop.errors import DataError
from alloop.text import clean, fold
from alloop.validation import plain

ClassName = int | str | float
MAX_CLASSES = 10_000
MAX_DESCRIPTION = 2000  # characters


class LabelsWithClasses(list[Any]):
    """Labels whose source states the order of their classes, which a model's outputs will follow."""

    def __init__(self, labels: Iterable[Any], classes: Iterable[ClassName]) -> None:
        super().__init__(labels)
        self.classes = list(classes)


def checked_classes(classes: Iterable[Any], fewest: int = 2) -> list[ClassName]:
    """A class list as the user gave it."""
    if isinstance(classes, str):
        raise DataError(f"Pass classes as a list, not as the string {classes!r}.")
    if not isinstance(classes, Iterable):
        raise DataError(f"Pass classes as a list, such as [0, 1, 2], not as {classes!r:.40}.")
    listed = [plain(name) for name in classes]
    for name in listed:
        if not isinstance(name, ClassName) or name != name:
            raise DataError(f"A class must be an integer or a string, not {name!r}.")
    if len(listed) < fewest:
        count = "Two" if fewest == 2 else "One"
        raise DataError(f"{count} or more classes are needed, but found {listed}. Name them all in classes.")
    if len(listed) > MAX_CLASSES:
        raise DataError(
            f"Found {len(listed):,} classes; the limit is {MAX_CLASSES:,}. For numbers, set task='regression'."
        )
    refuse_repeats(listed, "class")
    return listed


def descriptions_in(classes: Any) -> dict[ClassName, str]:
    """Where a class list is {name: description}. Any other value, such as a class's number, is none."""
    if not isinstance(classes, Mapping):
        return {}
    texts = {
        plain(name): checked_description(text) for name, text in classes.items() if isinstance(text, str)
    }
    return {name: text for name, text in texts.items() if text}


def checked_description(text: str) -> str:
    text = clean(text).replace("\r\n", "\n")
    if len(text) > MAX_DESCRIPTION:
        raise DataError(
            f"A description may have {MAX_DESCRIPTION:,} characters, not {len(text):,}. Shorten it."
        )
    return text


def sorted_classes(found: set[Any], fewest: int = 2) -> list[ClassName]:
    """The class list where the user gave none."""
    strings = [name for name in found if isinstance(name, str)]
    if not strings:
        return checked_classes(sorted(map(_whole_as_integer, found)), fewest)
    if len(strings) < len(found):
        raise DataError("The labels mix strings and numbers. Use one kind in y, known and the test set.")
    strings.sort()
    if all(name.isdecimal() for name in strings):
        strings.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))  # "2" before "10"
    return checked_classes(strings, fewest)


def _whole_as_integer(number: Any) -> Any:
    if isinstance(number, float) and number.is_integer():
        return int(number)
    return number


def refuse_repeats(values: Sequence[Any], what: str) -> None:
    # Compared as text, which is all that a file or a page can hand back.
    value, times = Counter(map(str, values)).most_common(1)[0]
    if times > 1:
        raise DataError(f"The {what} {value!r} appears {times} times. Each must be unique.")


def most_common_spellings(names: Iterable[str]) -> list[str]:
    """Each class among typed names, under its most common spelling."""
    tally = Counter(name for name in names if name)
    rarest_first = sorted(tally, key=lambda name: (tally[name], name))
    return list({fold(name): name for name in rarest_first}.values())


class Spelling:
    """Maps a typed name to its class, whatever its spaces and letter case; to None if it has none."""

    def __init__(self, classes: Iterable[ClassName]) -> None:
        self._exact = {str(name): name for name in classes}
        times = Counter(map(fold, self._exact))
        self._folded = {fold(text): name for text, name in self._exact.items() if times[fold(text)] == 1}

    def __call__(self, typed: str) -> ClassName | None:
        if typed in self._exact:
            return self._exact[typed]
        if fold(typed) in self._folded:
            return self._folded[fold(typed)]
        # pandas writes 1.0 beside blanks, and a spreadsheet makes 1 of that again.
        if typed.isdecimal():
            return self._exact.get(f"{typed}.0")
        if typed[:1].isdigit():
            return self._exact.get(typed.removesuffix(".0"))
        return None
