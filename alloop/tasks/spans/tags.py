"""Spans as a tag for each piece of a text, and back.

Tag 0 is outside every span. For the class at position c, tag 1 + 2c begins a span and tag 2 + 2c goes on with it.
Spans are (n, spans, 3), each a start, an end and a class's position. Offsets are (n, pieces, 2). Both are padded
with zeros.
"""

import numpy as np
import torch
from torch import Tensor

OUTSIDE = 0


def tags_of(spans: Tensor, offsets: Tensor) -> Tensor:
    """(n, pieces). A piece belongs to the first span that it has a character of."""
    spans = torch.nn.functional.pad(spans, (0, 0, 0, 1))  # so that every piece finds one that ends after it
    starts, ends, classes = spans.unbind(2)
    is_padding = ends == 0
    far = torch.iinfo(ends.dtype).max
    which = torch.searchsorted(ends.masked_fill(is_padding, far), offsets[..., 0].contiguous(), right=True)
    is_inside = starts.masked_fill(is_padding, far).gather(1, which) < offsets[..., 1]
    goes_on = (which == which.roll(1, 1)) & is_inside.roll(1, 1)
    goes_on[:, :1] = False
    return (1 + 2 * classes.gather(1, which) + goes_on) * is_inside


def best_tags(log_probs: np.ndarray) -> np.ndarray:
    """(n, pieces) the likeliest tags in which no span goes on that has not begun. Viterbi's algorithm."""
    count, length, width = log_probs.shape
    rows = np.arange(count)
    beginning = np.arange(1, width, 2)
    scores = log_probs[:, 0].copy()
    scores[:, 2::2] = -np.inf
    previous = np.empty((length, count, width), np.int32)
    for place in range(1, length):
        previous[place] = scores.argmax(1)[:, None]
        previous[place, :, 2::2] = beginning + (scores[:, 2::2] > scores[:, 1::2])
        scores = np.take_along_axis(scores, previous[place], 1) + log_probs[:, place]
    tags = np.empty((count, length), np.int64)
    tags[:, -1] = scores.argmax(1)
    for place in range(length - 1, 0, -1):
        tags[:, place - 1] = previous[place, rows, tags[:, place]]
    return tags


def spans_of(tags: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The spans of tags such as `best_tags` gives."""
    begins = tags % 2 == 1
    goes_on = (tags != OUTSIDE) & ~begins
    is_last = (tags != OUTSIDE) & ~np.pad(goes_on[:, 1:], ((0, 0), (0, 1)))
    spans = np.zeros((len(tags), begins.sum(1).max(initial=0), 3), np.int64)
    rows, _ = np.nonzero(begins)
    numbers = begins.cumsum(1)[begins] - 1
    spans[rows, numbers] = np.stack([offsets[begins, 0], offsets[is_last, 1], tags[begins] // 2], 1)
    return spans
