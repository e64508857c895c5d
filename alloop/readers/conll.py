"""CoNLL: a token and its tag on each line, and a blank line between sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from alloop.errors import DataError
from alloop.tasks.spans.tokens import token_offsets

SUFFIX = ".conll"
SUFFIXES = (SUFFIX, ".iob", ".iob2", ".bio")

Span = dict[str, Any]
Sentence = list[tuple[int, list[str]]]  # each line's number and fields

_TAG = re.compile(r"O|([BIESLU])[-_](.+)")
_SAMPLE_CHARACTERS = 2**16


def is_tag(value: Any) -> bool:
    return isinstance(value, str) and _TAG.fullmatch(value) is not None


def looks_like(text: str) -> bool:
    """Whether most lines end in a tag."""
    lines = [fields for sentence in _sentences(text[:_SAMPLE_CHARACTERS]) for _, fields in sentence]
    return sum(len(fields) > 1 and is_tag(fields[-1]) for fields in lines) > 0.9 * len(lines)


def parse(text: str, path: Path) -> Iterator[tuple[int, str, list[Span] | None]]:
    """Each sentence's first line, its tokens joined by spaces, and its spans. One without tags has None."""
    sentences = list(_sentences(text))
    _refuse_numbered(sentences, path)
    for sentence in sentences:
        tokens = [fields[0] for _, fields in sentence]
        spans = None
        if any(len(fields) > 1 for _, fields in sentence):
            spans = spans_of(tokens, [_tag_in(fields, number, path) for number, fields in sentence])
        yield sentence[0][0], " ".join(tokens), spans


def _refuse_numbered(sentences: list[Sentence], path: Path) -> None:
    """Or else the numbers would be taken for the words."""
    lines = [(place, fields) for sentence in sentences for place, (_, fields) in enumerate(sentence)]
    for first in (0, 1):
        if lines and all(len(fields) > 2 and fields[0] == str(first + place) for place, fields in lines):
            raise DataError(
                f"The first column of {path} numbers the tokens. Keep only the column of tokens, and then that "
                "of the tags."
            )


def _sentences(text: str) -> Iterator[Sentence]:
    sentence: Sentence = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        fields = _fields(line)
        is_comment = not sentence and line.startswith("# ") and not is_tag(fields[-1])
        if fields and fields[0] != "-DOCSTART-" and not is_comment:
            sentence.append((number, fields))
        elif sentence and not is_comment:
            yield sentence
            sentence = []


def _fields(line: str) -> list[str]:
    """A token may be any other kind of space, and between tabs it may hold one."""
    separator = "\t" if "\t" in line.strip(" \t") else "[ \t]"
    fields = (field.strip(" ") for field in re.split(separator, line))
    return [field for field in fields if field]


def _tag_in(fields: list[str], number: int, path: Path) -> str:
    if len(fields) < 2 or not is_tag(fields[-1]):
        raise DataError(
            f"Line {number} of {path} must be a token and then a tag such as O, B-city or I-city, not "
            f"{' '.join(fields)!r:.80}."
        )
    return fields[-1]


def spans_of(tokens: Sequence[str], tags: Sequence[str], starts: Sequence[int] | None = None) -> list[Span]:
    """The tags may be IOB1, IOB2, BIOES or BILOU. Without their `starts`, the tokens are joined by spaces."""
    if starts is None:
        starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))[:-1]
    spans: list[Span] = []
    open_class = None
    for token, tag, start in zip(tokens, tags, starts, strict=True):
        end = start + len(token)
        role, name = tag[0], tag[2:]
        if role in "IEL" and name == open_class:
            spans[-1]["end"] = end
        elif role != "O":
            spans.append({"start": start, "end": end, "label": name})
        open_class = name if role in "BI" else None
    return spans


def dumps(rows: Iterable[tuple[str, list[Span] | None]]) -> str:
    """Texts with their spans, as IOB2. A text without a label gets no tags."""
    return "".join("".join(_lines(text, spans)) + "\n" for text, spans in rows)


def _lines(text: str, spans: list[Span] | None) -> Iterator[str]:
    """A token is cut where a span begins or ends within it."""
    waiting = list(reversed(spans or ()))
    borders = {span[side] for span in waiting for side in ("start", "end")}
    begun = None
    for first, last in token_offsets(text):
        cuts = [first, *(place for place in range(first + 1, last) if place in borders), last]
        for start, end in pairwise(cuts):
            while waiting and waiting[-1]["end"] <= start:
                waiting.pop()
            tag = "O"
            if waiting and waiting[-1]["start"] <= start:
                role = "I" if begun is waiting[-1] else "B"
                begun = waiting[-1]
                tag = f"{role}-{' '.join(str(begun['label']).split())}"
            yield f"{text[start:end]}\n" if spans is None else f"{text[start:end]}\t{tag}\n"
