"""The errors and warnings that a user can cause, and the wording they share."""

import inspect
import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

FORMAT = 2  # of everything that is stored

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class AlloopError(Exception):
    """The base of every error that a user can cause."""


class DataError(AlloopError):
    """An input, a label, an id or a file of them is unusable."""


class SettingsError(AlloopError):
    """An argument is wrong, or does not go with the data, the model or another argument."""


class MismatchError(SettingsError):
    """A directory was started with other data or settings. The message names each difference."""


class ModelError(AlloopError):
    """A model could not be built, trained, called or loaded. Stored labels are kept."""


class StrategyError(AlloopError):
    """A strategy raised an exception or broke its contract."""


class OracleError(AlloopError):
    """An oracle raised an exception. Its earlier answers are kept."""


class StoreError(AlloopError):
    """A file cannot be written, is damaged, or comes from a newer alloop."""


class BusyError(StoreError):
    """Another loop is working in the directory. Trying again later may succeed."""


class AlloopWarning(UserWarning):
    """The category of every warning that alloop gives."""


def warn(message: str) -> None:
    """Give an AlloopWarning that points at the user's own line."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("alloop."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, AlloopWarning, stacklevel=level)


def listing(values: Iterable[object], most: int = 40) -> str:
    """Values in quotes, so that stray spaces and control characters show."""
    shown = [repr(value) for value in values]
    text = ", ".join(shown[:most])
    if len(shown) > most:
        text += f" and {len(shown) - most} more"
    return text


def counted(count: int, one: str, several: str | None = None) -> str:
    """A number with the words that agree with it. Unless `several` is given, it is `one` with an s.

    >>> counted(1, "label"), counted(1200, "label"), counted(0, "row is", "rows are")
    ('1 label', '1,200 labels', '0 rows are')
    """
    if count == 1:
        return f"1 {one}"
    return f"{count:,} {several or one + 's'}"


def unknown(
    what: str, name: object, choices: Iterable[object], kind: type[AlloopError] = SettingsError
) -> AlloopError:
    """An error for a wrong name that offers the nearest right one."""
    options = list(choices)
    if not options:
        return kind(f"Unknown {what} {name!r}. There is none to choose from.")
    by_text = {str(option).lower(): option for option in options}
    nearest = get_close_matches(str(name).lower()[:200], by_text, n=1)
    message = f"Unknown {what} {name!r}."
    if nearest:
        message += f" Did you mean {by_text[nearest[0]]!r}?"
    return kind(f"{message} Choose from: {listing(options)}.")


def missing_extra(what: str, extra: str) -> SettingsError:
    return SettingsError(
        f"{what} needs the {extra} extra. Install it with: pip install '/path/to/alloop[{extra}]'"
    )


def cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def printable(text: object) -> str:
    """Users' text for a terminal: control characters are spelt out, so they cannot steer it."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def check_format(version: int, what: object) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{what} has format {version}, from a newer alloop; this one reads up to {FORMAT}. Upgrade alloop."
        )
