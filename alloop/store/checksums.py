"""SQLite checks its structure but not its values, and one flipped bit makes class 3 of class 1."""

import json
import zlib
from collections.abc import Sequence
from typing import Any


def of(values: Sequence[Any]) -> int:
    """The CRC-32 of some columns of a row, as a JSON list."""
    return zlib.crc32(json.dumps([_as_kept(value) for value in values]).encode())


def verify(values: Sequence[Any], checksum: Any) -> None:
    """Raises ValueError, or TypeError where damage has made a blob of a value."""
    if of(values) != checksum:
        raise ValueError("it does not match its checksum")


def _as_kept(value: Any) -> Any:
    """SQLite keeps a whole REAL as an integer, and a rescue reads it so."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
