"""The errors a user can cause, and the wording they share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

FORMAT = 1  # of everything that is stored


class AlloopError(Exception):
    """The base of every error that a user can cause."""


def listing(values: Iterable[object], most: int = 40) -> str:
    """Values in quotes, so that stray spaces and control characters show."""
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def unknown(what: str, name: object, choices: Iterable[object]) -> AlloopError:
    """An error for a wrong name that offers the nearest right one."""
    options = list(choices)
    by_text = {str(option).lower(): option for option in options}
    near = get_close_matches(str(name).lower()[:200], by_text, n=1)
    hint = f" Did you mean {by_text[near[0]]!r}?" if near else ""
    rest = f"Choose from: {listing(options)}." if options else "There is none to choose from."
    return AlloopError(f"Unknown {what} {name!r}.{hint} {rest}")


def missing_extra(what: str, extra: str) -> AlloopError:
    return AlloopError(
        f"{what} needs the {extra} extra. Install it with: pip install '/path/to/alloop[{extra}]'"
    )


def cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def printable(text: object) -> str:
    """Users' text for a terminal: control characters are spelt out, so they cannot steer it."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda m: ascii(m[0])[1:-1], str(text)
    )


def check_format(version: int, what: object) -> None:
    if version > FORMAT:
        raise AlloopError(
            f"{what} has format {version}, from a newer alloop; this one reads up to {FORMAT}. Upgrade alloop."
        )
