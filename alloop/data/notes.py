"""Notes: sentences on what was guessed or left out, each naming what overrules it."""

import logging
from collections.abc import Iterable

from alloop.errors import warn

logger = logging.getLogger(__name__)


class Aside(str):
    """A note on something usual. Commands print it like any other, but in Python it is no warning."""


class ClassDoubt(str):
    """A doubt on which labels are classes. A trained model's own classes settle it."""


class StrayGuesses(str):
    """On a machine's guesses that are no class, which shows only once the classes are settled."""


def tell(notes: Iterable[str]) -> None:
    """Log the asides, and warn of the rest."""
    for note in notes:
        if isinstance(note, Aside):
            logger.info(note)
        else:
            warn(note)
