"""Finds rows by the words in them."""

import re
import threading
import unicodedata
from collections.abc import Iterable

import numpy as np

from alloop.data import views
from alloop.data.dataset import Dataset
from alloop.errors import DataError
from alloop.labeling.context import Context
from alloop.text import as_text

MAX_QUERY = 500  # characters

_MOST_NUMBER_COLUMNS = 20  # more are measurements, which nobody looks up
# Accents, Hebrew and Arabic vowel points, and what is invisible. Other scripts' marks tell words apart.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufe00-\ufe0f\ufeff]"
)
# Unicode takes these for characters of their own.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‘": "'"}
_QUOTES = re.compile('["“”„«»]')


def folded(text: str) -> str:
    """Equal for texts that differ only in case, accents, Unicode form and spaces."""
    if not text.isascii():
        text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text)
        for character, plain in _PLAIN.items():
            text = text.replace(character, plain)
    return " ".join(text.lower().split())


def terms(query: str) -> list[str]:
    """Its words and its "quoted phrases", folded."""
    if len(query) > MAX_QUERY:
        raise DataError(f"A search may have {MAX_QUERY} characters. Use fewer words.")
    parts = _QUOTES.split(folded(query))
    words = [word for part in parts[::2] for word in part.split()]
    phrases = [part.strip() for part in parts[1::2] if part.strip()]
    if not words and not phrases:
        raise DataError("Type some words to search for.")
    return list(dict.fromkeys([*phrases, *words]))


class WordSearch:
    """It folds the pool's texts on the first search."""

    def __init__(self, dataset: Dataset, context: Context) -> None:
        self._dataset = dataset
        self._context = context
        self._lock = threading.Lock()
        self._texts: list[str] | None = None

    def rows(self, query: str) -> np.ndarray:
        """Those that hold every term: as whole words first, and then within words."""
        wanted = terms(query)
        texts = self._folded_texts()
        rows: Iterable[int] = range(len(texts))
        for term in wanted:
            rows = [row for row in rows if term in texts[row]]
        found = np.array(rows, int)
        for term in wanted:
            whole_word = re.compile(rf"{re.escape(term)}(?<!\w{re.escape(term)})(?!\w)")
            rows = [row for row in rows if whole_word.search(texts[row])]
        whole = np.array(rows, int)
        return np.concatenate([whole, np.setdiff1d(found, whole, assume_unique=True)])

    def _folded_texts(self) -> list[str]:
        with self._lock:
            if self._texts is None:
                # With a line break between them, no phrase runs from one field into the next.
                self._texts = ["\n".join(map(folded, cells)) for cells in zip(*self._columns(), strict=True)]
            return self._texts

    def _columns(self) -> list[Iterable[str]]:
        dataset = self._dataset
        columns = _input_columns(dataset)
        if not columns or views.is_picture(dataset):
            columns.append(map(str, dataset.ids))
        for cells in self._context.values():
            columns.append([cells.get(id, "") for id in dataset.ids])
        return columns


def _input_columns(dataset: Dataset) -> list[Iterable[str]]:
    inputs = dataset.inputs
    if inputs.feed is not None or inputs.kind == "collated":
        return [(" ".join(views.fields(dataset, id).values()) for id in dataset.ids)]
    if inputs.kind == "text":
        return [inputs.take(inputs.rows)]
    if inputs.kind != "table":
        return []
    first = inputs.native(inputs.rows[:1])
    numbers = first.select_dtypes("number").columns
    names = list(first.columns)
    if len(numbers) > _MOST_NUMBER_COLUMNS:
        names = [name for name in names if name not in numbers]
    if not names:
        return []
    frame = inputs.native(inputs.rows)[names].astype(object)
    return [map(as_text, column.where(column.notna(), None)) for _, column in frame.items()]
