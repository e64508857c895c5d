"""A file's bytes as text."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from alloop.errors import DataError, SettingsError, cause
from alloop.readers.cells import MAX_BYTES

PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Stored runs know their rows by a hash of the text. With other code pages to choose from, some
# Windows-1252 files would be read otherwise than when their runs began.
_GUESSED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # by the file itself, which goes before a named encoding
_PIECE = 2**20  # bytes
_QUOTED = re.compile(r'(?<![^,;|\t\r\n \ufeff])"(?:[^"]|"")*+"')  # a quote within a word begins no cell


class Decoded(NamedTuple):
    """Text with plain line endings, the encoding that gave it, and whether that may well be wrong."""

    text: str
    encoding: str
    doubtful: bool
    had_quoted_returns: bool = False  # looked for only if that was asked


def format_suffix(path: Path) -> str:
    """Such as ".csv", for "Tickets.CSV" and for "tickets.csv.gz"."""
    if path.suffix.lower() in PACKED:
        return Path(path.stem).suffix.lower()
    return path.suffix.lower()


def decode(path: Path, encoding: str | None = None, finds_quoted_returns: bool = False) -> Decoded:
    """A text file, which may be compressed."""
    content = _unpacked(path)
    guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_GUESSED)["encoding"]
    used = guess or "utf-8"
    if encoding and used.lower() not in _MARKED:
        used = encoding
    try:
        text = content.decode(used)
    except LookupError:
        raise SettingsError(
            f"Unknown encoding {used!r}. Name one such as 'utf-8', 'cp1250', 'cp1251' or 'shift-jis'."
        ) from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"Line {line} of {path} is not valid {used}. Name its encoding (--encoding), or save it as UTF-8."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{path} is not a text file: line {line} holds a NUL.")
    had_quoted_returns = False
    if "\r" in text:
        had_quoted_returns = finds_quoted_returns and any("\r" in cell[0] for cell in _QUOTED.finditer(text))
        text = re.sub(r"\r+\n|\r", "\n", text)
    doubtful = not encoding and not used.lower().startswith("utf") and not text.isascii()
    return Decoded(text.lstrip("\ufeff").removesuffix("\x1a"), used, doubtful, had_quoted_returns)


def note_doubt(decoded: Decoded, notes: list[str]) -> None:
    """Say a doubtful encoding, with a word by which to judge it."""
    if not decoded.doubtful:
        return
    at = next(re.finditer(r"[^\0-\x7f]", decoded.text)).start()
    sample = decoded.text[max(0, at - 10) : at + 20]
    notes.append(
        f"Read as {decoded.encoding}, which gives {sample!r}. If letters look wrong, name the encoding "
        "(--encoding), such as cp1250 (Central European), cp1251 (Cyrillic) or utf-8."
    )


def _unpacked(path: Path) -> bytes:
    opener = PACKED.get(path.suffix.lower())
    if opener is None:
        return path.read_bytes()
    pieces = []
    try:
        with opener(path) as file:
            while piece := file.read(_PIECE):
                pieces.append(piece)
                if len(pieces) * _PIECE > MAX_BYTES:
                    raise DataError(
                        f"{path} unpacks to over the limit of {MAX_BYTES >> 30} GiB. Split it, or save it as Parquet."
                    )
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"Cannot unpack {path} ({cause(error)}).") from error
    return b"".join(pieces)
