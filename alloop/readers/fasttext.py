"""fastText's lines, such as "__label__card where is my card"."""

import json
import re

from alloop.readers.delimited import Row

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as grep leaves around what it found
_SAMPLE_CHARACTERS = 2**16


def is_fasttext(text: str) -> bool:
    """Whether a line starts with a label, or most lines have one. The others are unlabelled."""
    lines = [line for line in _COLOUR.sub("", text[:_SAMPLE_CHARACTERS]).split("\n") if line.strip()]
    if any(map(_LABEL.match, lines)):
        return True
    return sum(bool(_LABEL.search(line)) for line in lines) > len(lines) / 2


def split_labels(text: str) -> list[Row]:
    """A header, then each line's text and label. If any line has several labels, all are lists."""
    lines = _COLOUR.sub("", text).split("\n")
    names = [list(dict.fromkeys(_LABEL.findall(line))) for line in lines]
    has_lists = max(map(len, names)) > 1
    rows: list[Row] = [(0, ["text", "label"])]
    for number, (line, its_names) in enumerate(zip(lines, names, strict=True), 1):
        label = "".join(its_names)
        if has_lists and its_names:
            label = json.dumps(its_names, ensure_ascii=False)
        rows.append((number, [_LABEL.sub("", line), label]))
    return rows
