"""Whether a row is an old one that was edited, judged by their texts or fields.

Rows of one pool often resemble one another. So it is not enough to be like the old row: the edited
one must be plainly more like it than the pool's other rows are.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from alloop.data import views
from alloop.data.dataset import Dataset
from alloop.seeds import stream
from alloop.text import fold

Fields = Mapping[str, str]

_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"  # scripts without spaces, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:\.\d+)?")
_OTHER_ROWS = 5000  # a sample, which shows how alike rows are by chance
_RIVALS = 10  # of those, the most alike are also compared letter by letter
_LONGEST_SPELT = 300  # characters; a longer text is told by its words
_MOST_CELLS = 5_000_000  # of the table of likenesses that are in memory at once


class Standard(NamedTuple):
    """What a row must have to be taken for an old one. Words count by their rarity."""

    shared: float  # the share of the shorter one's words that both have
    lead: float  # and this share of the old one's words more than any other row has
    length: float  # the shorter one's length over the longer one's
    respelt: float  # or else, the most that their letters may differ, as a share of both


IN_PLACE = Standard(shared=0.7, lead=0.1, length=0.3, respelt=0.1)
ANYWHERE = Standard(shared=0.9, lead=0.1, length=0.4, respelt=0.05)
# Among many new rows, one may be alike by chance.
AMONG_MANY = Standard(shared=0.95, lead=0.3, length=0.5, respelt=0.02)
_SHARED_NUMBERS = 0.6  # times the standard: exact numbers seldom agree by chance


def find_edits(
    dataset: Dataset,
    old: Mapping[int, Fields],
    candidates: Mapping[int, Sequence[int]] | Sequence[int],
    standard: Standard,
) -> dict[int, int]:
    """For old rows by key, the candidate that is each one edited. `candidates` are each one's own, or common."""
    if not old or not candidates:
        return {}
    if isinstance(candidates, Mapping):
        offered = [row for rows in candidates.values() for row in rows]
    else:
        offered = list(candidates)
    others = stream("resemblance").permutation(len(dataset))[:_OTHER_ROWS]
    table = _Table(dataset, np.union1d(np.array(offered, int), others), list(old.values()))
    common = np.searchsorted(table.rows, offered)
    found = {}
    for position, (key, shared) in enumerate(zip(old, table.shared_weights(), strict=True)):
        places = np.searchsorted(table.rows, candidates[key]) if isinstance(candidates, Mapping) else common
        if len(places):
            best = int(places[shared[places].argmax()])
            if table.is_edit(position, best, shared, standard):
                found[key] = int(table.rows[best])
    return found


class _Table:
    def __init__(self, dataset: Dataset, rows: np.ndarray, old: list[Fields]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self.rows = rows
        self._digests = dataset.inputs.digests[rows]
        self._old = old
        self._new = _fields(dataset, rows)
        words = CountVectorizer(analyzer=_words, binary=True).fit_transform([*old, *self._new])
        rarity = np.log((words.shape[0] + 1) / words.getnnz(0))
        self._old_words = words[: len(old)].multiply(rarity).tocsr()
        self._new_words = words[len(old) :].T.tocsr()
        weights = words @ rarity
        self._old_weights = weights[: len(old)]
        self._new_weights = weights[len(old) :]

    def shared_weights(self) -> Iterator[np.ndarray]:
        """For each old row, the weight of the words that each of `rows` has too."""
        size = max(1, _MOST_CELLS // len(self.rows))
        for start in range(0, len(self._old), size):
            yield from (self._old_words[start : start + size] @ self._new_words).toarray()

    def is_edit(self, position: int, place: int, shared: np.ndarray, standard: Standard) -> bool:
        old = _text(self._old[position])
        new = _text(self._new[place])
        if old == new:  # but for spaces and letter case
            return True
        of_others = np.where(self._digests == self._digests[place], -1.0, shared)
        weight = self._old_weights[position]
        least = standard.shared * min(weight, self._new_weights[place])
        if not re.search(r"[^\W\de]", old):
            least *= _SHARED_NUMBERS
        is_as_long = min(len(old), len(new)) >= standard.length * max(len(old), len(new))
        if is_as_long and shared[place] >= max(least, of_others.max(initial=0) + standard.lead * weight):
            return True
        if max(len(old), len(new)) > _LONGEST_SPELT:
            return False
        distance = _distance(old, new)
        if distance > standard.respelt * (len(old) + len(new)):
            return False
        rivals = [other for other in np.argsort(-of_others)[:_RIVALS].tolist() if of_others[other] >= 0]
        return all(_distance(old, _text(self._new[other])[: 2 * len(old)]) > 2 * distance for other in rivals)


def _fields(dataset: Dataset, rows: np.ndarray) -> list[Fields]:
    inputs = dataset.inputs
    if inputs.kind == "table" and inputs.feed is None:  # far faster than a row at a time
        return [views.fields_of(record) for record in inputs.native(rows).to_dict("records")]
    return [views.fields(dataset, dataset.ids[row]) for row in rows.tolist()]


def _words(fields: Fields) -> list[str]:
    if list(fields) == ["values"]:  # an array's numbers
        words = [f"{place} {value}" for place, value in enumerate(fields["values"].strip("[]").split())]
    else:
        words = [f"{name} {word}" for name, text in fields.items() for word in _WORD.findall(fold(text))]
    return words or [""]


def _text(fields: Fields) -> str:
    return fold(" ".join(fields.values()))


def _distance(old: str, new: str) -> int:
    """The characters that are in only one of them."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return len(old) + len(new) - 2 * sum(block.size for block in blocks)
