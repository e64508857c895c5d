"""Text files that are each one input."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from alloop.data.notes import Aside
from alloop.errors import DataError, counted, listing
from alloop.progress import progress
from alloop.readers.cells import MAX_CELL
from alloop.readers.decoding import Decoded, decode, note_doubt
from alloop.text import clean

_SUFFIXES = (".txt", ".text", ".md")
_ABOUT_THE_FOLDER = ("readme", "license", "licence")
_MOST_NAMED = 5  # of the files that are left out
_MOST_BYTES = 4 * (MAX_CELL + 1)


def is_document(path: Path) -> bool:
    """`path` is within the folder. A README at its top is none."""
    if len(path.parts) == 1 and path.stem.lower() in _ABOUT_THE_FOLDER:
        return False
    return path.suffix.lower() in _SUFFIXES


def read_documents(paths: Sequence[Path], encoding: str | None, notes: list[str]) -> dict[int, str]:
    """The text of each usable file, by its position. The others are noted in `notes`."""
    documents = {}
    problems = []
    with progress("Reading texts", len(paths)) as advance:
        for position, path in enumerate(paths):
            try:
                documents[position] = _read(path, encoding)
            except DataError as error:
                problems.append(str(error))
            advance(1)
    if not documents:
        raise DataError(f"Found {counted(len(paths), 'text file')}, but none can be read. {problems[0]}")
    note_left_out("a text", problems, notes)
    doubtful = [document for document in documents.values() if document.doubtful]
    if doubtful:
        note_doubt(doubtful[0], notes)
    encodings = Counter(document.encoding for document in documents.values())
    notes.append(
        Aside(
            f"Read {counted(len(documents), 'text file')}, each as one input, as {listing(encodings)}. "
            "Name the encoding (--encoding) to change that."
        )
    )
    return {position: document.text for position, document in documents.items()}


def note_left_out(what: str, problems: list[str], notes: list[str]) -> None:
    """Name the first few files that cannot be used, and count the rest."""
    notes.extend(f"Left out {what}. {problem}" for problem in problems[:_MOST_NAMED])
    if len(problems) > _MOST_NAMED:
        notes.append(f"Left out {len(problems):,} files in all that cannot be used.")


def _read(path: Path, encoding: str | None) -> Decoded:
    too_long = DataError(f"{path} has over {MAX_CELL:,} characters.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise too_long
        decoded = decode(path, encoding)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    text = clean(decoded.text)
    if not text:
        raise DataError(f"{path} is empty.")
    if len(text) > MAX_CELL:
        raise too_long
    return decoded._replace(text=text, doubtful=decoded.doubtful and not text.isascii())
