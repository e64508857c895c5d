"""The marks by which an exported row is known again. They survive a spreadsheet."""

import struct
import zlib

from alloop.store.records import Annotation, StoredItem
from alloop.store.run import Store


def content_key(content: int) -> str:
    return f"k{content >> 24:010x}"


def sample_key(item: StoredItem) -> str:
    """A mark of an item's content, which stays the same when rows move."""
    return content_key(item.content)


def label_key(item: StoredItem, answer: Annotation, cell: str) -> str:
    """In a file of labels, the key also says which answer the row showed, and in what words."""
    return f"{sample_key(item)}-{_answer_mark(answer)}-{cell_mark(cell)}"


def cell_mark(cell: str) -> str:
    return _short_hash(cell.encode(errors="replace"))


def marked_answers(store: Store) -> dict[str, Annotation]:
    return {_answer_mark(answer): answer for answer in store.annotations()}


def _answer_mark(answer: Annotation) -> str:
    """Its time tells it from the answer of the same number in another run."""
    return f"{answer.seq:x}{_short_hash(struct.pack('<d', answer.time))}"


def _short_hash(content: bytes) -> str:
    return f"{zlib.crc32(content) >> 8:06x}"
