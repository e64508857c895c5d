"""How a person picks classes: by a digit, or by typing part of a name."""

from dataclasses import dataclass

from prompt_toolkit.completion import CompleteEvent, WordCompleter
from prompt_toolkit.document import Document

from alloop.text import fold

FEW = 10  # classes, of which each has a digit

_DIGITS = tuple("1234567890")
_MOST_NUMBERED = 2  # of the classes without a digit


def shortcuts(classes: list[str]) -> dict[str, str]:
    """{key: class} for the first ten classes, in their order. A class that is one digit is its own key.

    There are none where people will type digits to find the other classes, as among topic_1 to topic_77.
    """
    first, rest = classes[:FEW], classes[FEW:]
    numbered = [name for name in rest if not set(name).isdisjoint(_DIGITS)]
    if len(numbered) > _MOST_NUMBERED or any(name in _DIGITS for name in rest):
        return {}
    free = (digit for digit in _DIGITS if digit not in first)
    keys = {}
    for name in first:
        key = name if name in _DIGITS else next(free)
        keys[key] = name
    return keys


def keys_have_moved(before: list[str], now: list[str]) -> bool:
    """Whether a class has gone or has another name or place, or a digit has come to mean another class."""
    if now[: len(before)] != before:
        return True
    keys = shortcuts(now)
    return any(keys.get(key, name) != name for key, name in shortcuts(before).items())


def begins_a_name(key: str, classes: list[str]) -> bool:
    """Whether someone who presses this key may be typing a class's name, with more of it to come."""
    return len(key) == 1 and any(fold(name)[:1] == fold(key) and name != key for name in classes)


def completions(classes: list[str], typed: str) -> list[str]:
    """The classes that hold every typed word: an exact match first, then those that start so."""
    wanted = fold(typed)
    names = [fold(name) for name in classes]
    for word in wanted.split():
        completer = WordCompleter(names, sentence=True, match_middle=True)
        names = [found.text for found in completer.get_completions(Document(word), CompleteEvent())]
    matching = set(names)

    def rank(name: str) -> tuple[bool, ...]:
        words = _spaced(name)
        return (
            name != typed,
            fold(name) != wanted,
            words != _spaced(typed),
            not words.startswith(_spaced(typed)),
        )

    return sorted((name for name in classes if fold(name) in matching), key=rank)


def _spaced(name: str) -> str:
    """Someone who means exchange_rate types "exchange rate"."""
    return fold(name).replace("_", " ").replace("-", " ")


@dataclass
class Draft:
    """What a person has typed and chosen for the item before them, and not yet saved."""

    typed: str = ""
    moves: int = 0  # down the list of completions
    chosen: list[str] | None = None  # None is nothing yet; [] is "none of these"
    note: str | None = None  # while a flag's is being typed

    def retype(self, text: str) -> None:
        self.typed = text
        self.moves = 0

    def highlighted(self, found: list[str]) -> str | None:
        """The completion that Enter would take."""
        if found and (self.typed or self.moves):
            return found[self.moves % len(found)]
        return None

    def toggle(self, name: str) -> None:
        chosen = self.chosen or []
        if name in chosen:
            chosen = [other for other in chosen if other != name]
        else:
            chosen = [*chosen, name]
        self.chosen = chosen or None  # taking the last class away is not yet an answer

    def toggle_none(self) -> None:
        if self.chosen == []:
            self.chosen = None
        else:
            self.chosen = []
