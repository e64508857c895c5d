"""What the owner tells everyone about how to label. It is plain text."""

from pathlib import Path

from alloop.errors import DataError, SettingsError, warn
from alloop.readers import decoding
from alloop.store.run import Store

MAX_CHARACTERS = 20_000

_KEY = "guidelines"
_MAX_BYTES = 8 * MAX_CHARACTERS  # more than any encoding needs


def get(store: Store) -> str:
    return store.get(_KEY, "")


def put(store: Store, text: str) -> None:
    store.require_writable()
    store.put(_KEY, _checked(text))


def read(path: Path) -> str:
    """A text file, as an editor saved it."""
    path = path.expanduser()
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SettingsError(
                f"Guidelines are plain text of up to {MAX_CHARACTERS:,} characters. Shorten {path}."
            )
        decoded = decoding.decode(path)
    except OSError as error:
        raise DataError(f"Cannot read the guidelines {path}: {error.strerror}.") from error
    except DataError as error:
        raise DataError(f"Cannot read the guidelines {path}. Save them as plain text, in UTF-8.") from error
    if decoded.doubtful:
        warn(f"{path} was read as {decoded.encoding}. If its letters look wrong, save it as UTF-8.")
    return _checked(decoded.text)


def _checked(text: str) -> str:
    text = text.strip("\n").rstrip()
    if len(text) > MAX_CHARACTERS:
        raise DataError(
            f"Guidelines may have {MAX_CHARACTERS:,} characters, and these have {len(text):,}. Shorten them."
        )
    return text
