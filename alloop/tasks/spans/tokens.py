"""Cuts a text into tokens, which are what reading it costs, and into the finer pieces that a model tags.

Neither parts a letter from its accents, or an emoji from its modifiers. Offsets count code points, as Python does.
"""

import numpy as np
import regex

# Scripts that put no spaces between words. Each of their characters stands alone.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_TOKEN = regex.compile(rf"(?={_UNSPACED})\X|(?:(?!\s|{_UNSPACED})\X)+")
_PIECE = regex.compile(rf"(?:(?!{_UNSPACED})(?=\p{{L}})\X)+|(?:(?=\d)\X)+|(?!\s)\X")
# The same for ASCII, several times as fast.
_ASCII_TOKEN = regex.compile(r"\S+")
_ASCII_PIECE = regex.compile(r"[A-Za-z]+|[0-9]+|\S")


def token_offsets(text: str) -> list[tuple[int, int]]:
    """The start and end of each word between spaces, as in a CoNLL file."""
    pattern = _ASCII_TOKEN if text.isascii() else _TOKEN
    return [match.span() for match in pattern.finditer(text)]


def piece_offsets(text: str) -> np.ndarray:
    """(pieces, 2) the start and end of each run of letters, each run of digits, and each other character."""
    pattern = _ASCII_PIECE if text.isascii() else _PIECE
    return np.array([match.span() for match in pattern.finditer(text)], np.int64).reshape(-1, 2)
