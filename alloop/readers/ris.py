"""RIS, in which reference managers and literature databases exchange records."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from alloop.errors import DataError, SettingsError
from alloop.text import as_text, fold

SUFFIX = ".ris"
TEXTS = ("title", "abstract")
Record = list[tuple[str, str]]  # its tags in order, each with its text, which may have several lines

# Of several tags, the first that a record has is read. The first of all is written.
_TAGS = {
    "title": ("TI", "T1", "CT", "BT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1"),
    "journal": ("T2", "JF", "JO", "JA"),
    "doi": ("DO",),
    "keywords": ("KW",),
}
_LISTS = ("authors", "keywords")
_NOTE = "N1"
_FIELD = re.compile(r"([A-Z][A-Z0-9])\s{2}[-–](?:\s(.*)|$)")  # also as a word processor leaves it
# As in files that were joined, or retyped.
_LOOSE_BOUNDARY = re.compile(r"\ufeff?\s*(TY|ER) {1,2}-(?: (.*)|$)")
_OWN_NOTE = re.compile(r"(alloop_\w+|label|sample_id|sample_key): (.*)", re.DOTALL)
_ASREVIEW_LABELS = {"ASReview_relevant": "relevant", "ASReview_irrelevant": "irrelevant"}


def parse(text: str, path: Path) -> list[Record]:
    """Whatever stands between records, such as a provider's heading, is passed over."""
    records: list[Record] = []
    is_open = False
    for number, line in enumerate(text.split("\n"), 1):
        field = _FIELD.fullmatch(line) or _LOOSE_BOUNDARY.fullmatch(line)
        if field is None:
            if is_open and line.strip():
                tag, value = records[-1].pop()
                records[-1].append((tag, f"{value}\n{line.rstrip()}"))
            continue
        tag = field[1]
        if tag == "TY":
            records.append([])
        elif not is_open and tag != "ER":
            raise DataError(
                f"Line {number} of {path} has the tag {tag} outside a record, which begins with TY."
            )
        is_open = tag != "ER"
        if is_open:
            records[-1].append((tag, (field[2] or "").strip()))
    if not records:
        raise DataError(f"{path} holds no RIS record. Each begins with a line such as 'TY  - JOUR'.")
    return records


def cells_of(record: Record) -> dict[str, str]:
    """The usual fields by name, and the labels and results that notes hold."""
    cells = {}
    for name, tags in _TAGS.items():
        given = ([value for tag, value in record if tag == wanted and value] for wanted in tags)
        lines = [line.strip() for value in next(filter(None, given), []) for line in value.split("\n")]
        cells[name] = ("; " if name in _LISTS else " ").join(lines)
    for tag, value in record:
        if tag != _NOTE:
            continue
        if own := _OWN_NOTE.fullmatch(value):
            cells[own[1]] = own[2]
        for mark, label in _ASREVIEW_LABELS.items():
            if mark in value:
                cells.setdefault("label", label)
    return cells


def with_notes(record: Record, values: Mapping[str, Any]) -> Record:
    """Each value that is not blank as a note "name: value", in place of any earlier one of that name."""
    kept = [(tag, value) for tag, value in record if tag != _NOTE or value.partition(": ")[0] not in values]
    return kept + [(_NOTE, f"{name}: {_line(value)}") for name, value in values.items() if _line(value)]


def check_columns(columns: Iterable[str]) -> None:
    if not set(TEXTS) & set(map(fold, map(str, columns))):
        raise SettingsError(
            "RIS needs a column called title or abstract. Choose another format, such as .csv."
        )


def records_of(frame: pd.DataFrame) -> list[Record]:
    """A column that RIS has no tag for becomes a note."""
    check_columns(frame.columns)
    records = []
    for row in frame.to_dict("records"):
        record = [("TY", "JOUR")]
        for name in [name for name in row if fold(str(name)) in _TAGS]:
            text = _line(row.pop(name))
            parts = text.split("; ") if fold(name) in _LISTS else [text]
            record += [(_TAGS[fold(name)][0], part) for part in parts if part]
        records.append(with_notes(record, {_line(name): value for name, value in row.items()}))
    return records


def _line(value: Any) -> str:
    """On one line, so that no text can begin a field or a record of its own."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return " ".join(as_text(value).split())


def dumps(records: Iterable[Record]) -> str:
    lines = []
    for record in records:
        lines += [f"{tag}  - {value}" for tag, value in record]
        lines += ["ER  - ", ""]
    return "\n".join(lines).replace("\n", "\r\n")
