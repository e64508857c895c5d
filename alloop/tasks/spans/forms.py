"""The forms in which other tools write a span, and the check of its offsets against its text."""

import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from alloop.errors import DataError
from alloop.validation import plain

Span = dict[str, Any]  # start, end and label; before it is checked against its text, perhaps "text" too

# As spaCy, Prodigy, doccano, Label Studio, Rasa and the pipelines of transformers name them.
_STARTS = ("start", "start_offset", "start_char")
_ENDS = ("end", "end_offset", "end_char")
_LABELS = ("label", "labels", "entity", "entity_group", "type", "tag")
_FORM = '{"start": 0, "end": 5, "label": "city"}'
LAST_OFFSET = 2**24  # beyond it, single precision would round an offset


def is_span(value: Any) -> bool:
    if isinstance(value, Mapping):
        return _first_of(value, _STARTS) is not None and _first_of(value, _ENDS) is not None
    if not isinstance(value, list | tuple) or len(value) != 3:
        return False
    start, end, label = map(plain, value)
    return type(start) is int and type(end) is int and isinstance(label, str)


def read_spans(label: Any) -> list[Span]:
    """In the order of the text. Raises DataError if they are malformed or overlap."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    if not isinstance(label, list | tuple):
        raise DataError(f"A label must be a list of spans such as {_FORM}, or empty, not {label!r:.80}.")
    spans: list[Span] = []
    for span in sorted(map(_read_span, label), key=lambda span: (span["start"], span["end"])):
        if span not in spans[-1:]:
            spans.append(span)
    for first, second in pairwise(spans):
        if second["start"] < first["end"]:
            raise DataError(
                f"The spans {_brief(first)} and {_brief(second)} overlap, but a character can be in only one. "
                "Keep one of them."
            )
    return spans


def _read_span(value: Any) -> Span:
    if isinstance(value, list | tuple) and len(value) == 3:
        value = dict(zip(("start", "end", "label"), value, strict=True))
    if not isinstance(value, Mapping) or not is_span(value) or _first_of(value, _LABELS) is None:
        raise DataError(f"A span must be like {_FORM}, not {value!r:.80}.")
    span = {"start": _offset(value, _STARTS), "end": _offset(value, _ENDS), "label": _class_of(value)}
    if not span["start"] < span["end"]:
        raise DataError(f"The span {_brief(span)} holds no character. Its end is the offset after its last.")
    if "word" in value and str(value.get("entity")).startswith(("B-", "I-")):
        raise DataError(
            f"{value['entity']!r:.40} is the tag of a token, and not the class of a span. Run the pipeline with "
            "aggregation_strategy='first'."
        )
    if isinstance(value.get("text"), str):
        span["text"] = value["text"]
    return span


def _first_of(value: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((plain(value[key]) for key in keys if value.get(key) is not None), None)


def _offset(value: Mapping[str, Any], keys: tuple[str, ...]) -> int:
    offset = _first_of(value, keys)
    if isinstance(offset, float) and offset.is_integer():
        offset = int(offset)
    if type(offset) is not int or not 0 <= offset <= LAST_OFFSET:
        raise DataError(
            f"A span's {keys[0]} must be a whole number from 0 to {LAST_OFFSET:,}, not {offset!r:.40}."
        )
    return offset


def _class_of(value: Mapping[str, Any]) -> Any:
    label = _first_of(value, _LABELS)
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if type(label) not in (int, str):
        raise DataError(f"A span's label must be one class, not {label!r:.80}.")
    return label


def _brief(span: Span) -> str:
    return f"{span['label']!r:.40} from {span['start']} to {span['end']}"


def placed(span: Span, text: str) -> Span:
    """The span with offsets that are right for this text. One that quotes its words is held to them."""
    quoted = span.get("text")
    if quoted is not None and not _is_same(text[span["start"] : span["end"]], quoted):
        span = _from_utf16(span, text)
    if span["end"] > len(text):
        raise DataError(
            f"The span {_brief(span)} ends after its text of {len(text):,} characters. "
            "Offsets count characters as Python does, not bytes, UTF-16 units or tokens."
        )
    return span


def _is_same(words: str, quoted: str) -> bool:
    """Label Studio quotes a line break by its escape, and reading a file may compose accents."""
    first, second = (unicodedata.normalize("NFC", text.replace("\n", "\\n")) for text in (words, quoted))
    return first == second


def _from_utf16(span: Span, text: str) -> Span:
    """Tools that run in a browser may count an emoji as two."""
    units = text.encode("utf-16-le", "surrogatepass")
    start, end = (
        len(units[: 2 * span[key]].decode("utf-16-le", "surrogatepass")) for key in ("start", "end")
    )
    if not _is_same(text[start:end], span["text"]):
        found = text[span["start"] : span["end"]]
        raise DataError(
            f"The span {_brief(span)} quotes {span['text']!r:.60}, but the text has {found!r:.60} there. "
            "Was the text changed after it was labelled?"
        )
    return span | {"start": start, "end": end}
