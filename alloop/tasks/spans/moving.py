"""Spans follow their words when a text is edited."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from alloop.tasks.spans.forms import Span
from alloop.tasks.spans.tokens import piece_offsets

_MOST_WORDS_MATCHED = 2000  # beyond it, common words serve as no anchors, since their cost is quadratic


class _Shifts(NamedTuple):
    """How far each piece of the former text has moved. Within a rewritten stretch that is not known."""

    pieces: np.ndarray  # (pieces, 2)
    of_starts: dict[int, int]
    of_ends: dict[int, int]


def moved(spans: list[Span], before: str, now: str) -> list[Span]:
    """A span is left out if its words were deleted, or rewritten together with those beside it."""
    if before == now:
        return spans
    pieces, of_starts, of_ends = _shifts(before, now)
    found = []
    free_from = 0
    for span in spans:
        first = int(np.searchsorted(pieces[:, 1], span["start"], "right"))
        last = int(np.searchsorted(pieces[:, 0], span["end"])) - 1
        if first not in of_starts or last not in of_ends:
            continue
        start = max(span["start"], int(pieces[first, 0])) + of_starts[first]
        end = min(span["end"], int(pieces[last, 1])) + of_ends[last]
        if free_from <= start < end:
            found.append(span | {"start": start, "end": end})
            free_from = end
    return found


@lru_cache(maxsize=1024)  # each vote on a text is moved, whenever the log is read
def _shifts(before: str, now: str) -> _Shifts:
    shifts = _Shifts(piece_offsets(before), {}, {})
    old = shifts.pieces.tolist()
    new = piece_offsets(now).tolist()
    for change, first, stop, new_first, new_stop in _changes(_words(before, old), _words(now, new)):
        if change == "equal":
            for place, new_place in enumerate(range(new_first, new_stop), first):
                shifts.of_starts[place] = new[new_place][0] - old[place][0]
                shifts.of_ends[place] = new[new_place][1] - old[place][1]
        elif change != "insert":
            if new_first < len(new):
                shifts.of_starts[first] = new[new_first][0] - old[first][0]
            if new_stop > 0:
                shifts.of_ends[stop - 1] = new[new_stop - 1][1] - old[stop - 1][1]
    return shifts


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """As difflib gives them. It sees only what lies between the first change and the last, for speed."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    old_stop = len(old) - tail
    new_stop = len(new) - tail
    yield "equal", 0, head, 0, head
    is_long = new_stop - head > _MOST_WORDS_MATCHED
    matcher = SequenceMatcher(None, old[head:old_stop], new[head:new_stop], autojunk=is_long)
    for change, first, stop, other_first, other_stop in matcher.get_opcodes():
        yield change, head + first, head + stop, head + other_first, head + other_stop
    yield "equal", old_stop, len(old), new_stop, len(new)


def _shared_length(one: list[str], other: list[str]) -> int:
    unequal = (place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(unequal, min(len(one), len(other)))


def _words(text: str, offsets: list[list[int]]) -> list[str]:
    return [text[start:end].casefold() for start, end in offsets]
