"""What the tagger knows of a piece without an encoder: its letters, its shape and its neighbours.

Each clue is known by a 64-bit key, so that a model holds numbers alone and needs no vocabulary of the pool.
"""

import itertools
from functools import lru_cache

import numpy as np
from scipy import sparse

from alloop.data.inputs import digest
from alloop.models.tagging.pieces import Pieces
from alloop.text import fold

_LOWER, _SHAPE = range(2)  # among the attributes of a piece
_MIX = np.uint64(0x9E3779B97F4A7C15)
_EDGE = np.uint64(1)  # in place of a neighbour beyond the text
# Each is one clue, made of these (attribute, distance).
_CONTEXTS = [
    *(((_LOWER, distance),) for distance in (-3, -2, -1, 1, 2, 3)),
    *(((_SHAPE, distance),) for distance in (-2, -1, 1, 2)),
    ((_LOWER, -2), (_LOWER, -1)),
    ((_LOWER, -1), (_LOWER, 0)),
    ((_LOWER, 0), (_LOWER, 1)),
    ((_LOWER, 1), (_LOWER, 2)),
    ((_SHAPE, -1), (_SHAPE, 0), (_SHAPE, 1)),
]
_OWN_WORD = 2.0  # its weight, beside the other clues' 1


@lru_cache(maxsize=2**18)
def _attributes(piece: str) -> tuple[int, ...]:
    lower = fold(piece)
    kinds = (
        "X" if mark.isupper() else "x" if mark.isalpha() else "d" if mark.isdigit() else mark
        for mark in piece
    )
    shape = "".join(kind for kind, _ in itertools.groupby(kinds))
    affixes = [lower[:2], lower[:3], lower[:4], lower[-2:], lower[-3:], lower[-4:]]
    values = [lower, shape, *affixes, f"{shape}{min(len(lower), 5)}", ""]
    return tuple(digest(f"{kind} {value}".encode(errors="replace")) for kind, value in enumerate(values))


def keys_of(pieces: Pieces) -> np.ndarray:
    """(p, clues). The first is that of the piece's own word."""
    own = np.array([_attributes(piece) for piece in pieces.strings()], np.uint64)
    own = own.reshape(len(pieces), len(_attributes("")))
    columns = [*own.T, _spacing(pieces)]
    remaining = pieces.lengths[pieces.owners] - pieces.places
    for number, context in enumerate(_CONTEXTS):
        key = np.full(len(pieces), number + 1, np.uint64)
        for attribute, distance in context:
            is_within = (pieces.places + distance >= 0) & (distance < remaining)
            key = key * _MIX + np.where(is_within, np.roll(own[:, attribute], -distance), _EDGE)
        columns.append(key)
    return np.stack(columns, 1).view(np.int64)


def _spacing(pieces: Pieces) -> np.ndarray:
    """Whether a piece touches the one before, and the one after."""
    starts, ends = pieces.all_offsets.T
    touches = (starts == np.roll(ends, 1)) & (pieces.places > 0)
    return (touches + 2 * np.roll(touches, -1)).astype(np.uint64)


def worth_learning(keys: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys of clues and of words, in ascending order. A clue that occurs once counts only if it is a word."""
    distinct, counts = np.unique(keys, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    is_word = np.isin(distinct, keys[:, 0])[commonest]
    ranked = distinct[commonest]
    return np.sort(ranked[is_word | (counts[commonest] > 1)][:most]), np.sort(ranked[is_word][:most])


def matrix(keys: np.ndarray, known: np.ndarray) -> sparse.csr_array:
    """(p, known) the weight of each known clue that a piece has."""
    if not len(known):
        return sparse.csr_array((len(keys), 0), dtype=np.float32)
    columns = np.searchsorted(known, keys).clip(max=len(known) - 1)
    is_known = known[columns] == keys
    weights = np.ones(keys.shape, np.float32)
    weights[:, 0] = _OWN_WORD
    ends = np.concatenate([[0], is_known.sum(1).cumsum()])
    return sparse.csr_array((weights[is_known], columns[is_known], ends), (len(keys), len(known)))
