"""A mask as JSON: its size, the values that it holds, and its pixels as runs of one value, row by row.

Unlike compression, this gives one mask the same text everywhere, so masks can be compared and hashed.
"""

import base64
from typing import Any

import numpy as np

from alloop.errors import DataError, cause

MOST_PIXELS = 50_000_000
_RUN = np.dtype([("index", "u1"), ("length", "<u2")])
_LONGEST = 2**16 - 1


def pack(indices: np.ndarray) -> dict[str, Any]:
    """The height, width and runs of bytes (height, width)."""
    flat = indices.ravel()
    begins = np.empty(len(flat), bool)
    begins[1:] = flat[1:] != flat[:-1]
    begins[::_LONGEST] = True
    starts = np.flatnonzero(begins)
    runs = np.empty(len(starts), _RUN)
    runs["index"] = flat[starts]
    runs["length"] = np.diff(starts, append=len(flat))
    height, width = indices.shape
    return {"height": height, "width": width, "runs": base64.b64encode(runs.tobytes()).decode()}


def unpack(packed: dict[str, Any]) -> np.ndarray:
    """The inverse of `pack`. Raises DataError."""
    try:
        runs = np.frombuffer(base64.b64decode(packed["runs"], validate=True), _RUN)
        if runs["length"].sum() > MOST_PIXELS:
            raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
        return runs["index"].repeat(runs["length"]).reshape(packed["height"], packed["width"])
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"A mask must be an array (height, width), and this is none ({cause(error)})."
        ) from None
