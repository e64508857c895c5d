"""Spans follow their words when a text is edited."""

from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from alloop.tasks.spans.forms import Span
from alloop.tasks.spans.tokens import piece_offsets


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
    matcher = SequenceMatcher(None, _words(before, old), _words(now, new))
    for change, first, stop, new_first, new_stop in matcher.get_opcodes():
        if change == "equal":
            for place, new_place in enumerate(range(new_first, new_stop), first):
                shifts.of_starts[place] = shifts.of_ends[place] = new[new_place][0] - old[place][0]
        elif change != "insert":
            if new_first < len(new):
                shifts.of_starts[first] = new[new_first][0] - old[first][0]
            if new_stop > 0:
                shifts.of_ends[stop - 1] = new[new_stop - 1][1] - old[stop - 1][1]
    return shifts


def _words(text: str, offsets: list[list[int]]) -> list[str]:
    return [text[start:end] for start, end in offsets]
