"""Values that people put where a label is still to come, such as -1, ? and TBD."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from alloop.tasks.classes import ClassName, Spelling
from alloop.tasks.list_cells import NO_CLASS
from alloop.text import as_text, fold

_WORDS = re.compile(
    r"tb[acd]|to.?do|#?n[./]?a\.?|nan|null|none|unlabell?ed|no.label|not.labell?ed|unknown|missing|pending"
    r"|skip(ped)?|unsup|unsorted|unassigned|unclassified|uncategori[sz]ed|undefined"
)
_SYMBOLS = re.compile(r"[?]*|[-–—_]+|\.+")  # the empty text too
# What a formula that fails shows, in any language: #DIV/0!, #NAME?, #¡VALOR!, #NV, Err:502. A narrow column shows ####.
_ERROR = re.compile(r"#[¡¿]?[^\W\d_a-z]{3,12}(/0)?[!?]|#N/?[ABDV]|#Н/Д|Err:\d{3}|#{3,}")
_NUMBERS = re.compile(r"-(1|100|9+)(\.0+)?")
_NEGATIVE = re.compile(r"-\.?\d")


def is_error_cell(cell: str) -> bool:
    """Whether a spreadsheet wrote this in place of a value."""
    return bool(_ERROR.fullmatch(cell))


def is_word_placeholder(value: Any) -> bool:
    """Whether a value is a text such as TBD, (unknown) or ?."""
    if not isinstance(value, str) or value[:1].isdigit() or fold(value) == NO_CLASS:
        return False
    text = fold(value).strip("<>()") or fold(value)
    return bool(_WORDS.fullmatch(text) or _SYMBOLS.fullmatch(text)) or is_error_cell(value.strip())


def find_placeholders(values: Collection[Any], classes: Sequence[ClassName] | None = None) -> list[Any]:
    """Those of the distinct values that seem to stand for no label. None of `classes` does."""
    spelling = Spelling(classes or ())
    texts = {value: as_text(value) for value in values}
    marks = [value for value in values if is_word_placeholder(value)]
    others = [text for value, text in texts.items() if value not in marks]
    if not classes and any(not re.search(r"\w", text) for text in others):  # "-" beside "+" is a class
        marks = [mark for mark in marks if not _SYMBOLS.fullmatch(mark)]

    negatives = [value for value, text in texts.items() if _NEGATIVE.match(text)]
    are_signs = {text.lstrip("+").removesuffix(".0") for text in others} == {"-1", "1"}
    if len(negatives) == 1 and _NUMBERS.fullmatch(texts[negatives[0]]) and not are_signs:
        marks += negatives
    return [mark for mark in marks if mark not in (classes or ()) and spelling(texts[mark]) is None]
