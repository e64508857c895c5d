"""Inputs for a user's own module, which takes them as they are, and knows columns only by position."""

import copy
from typing import Any

from alloop.data.frames import NumberTable, unsampled
from alloop.data.inputs import Inputs, Subset


def fit(pool: Inputs) -> dict[str, Any]:
    table, _ = unsampled(pool)
    if isinstance(table, NumberTable):
        return {"kind": "raw", "names": list(table.names)}
    return {"kind": "raw"}


def apply(state: dict[str, Any], inputs: Inputs) -> Inputs:
    """A table of the training table's columns gets their order. Others are left as they are."""
    names = state.get("names", [])
    table, rows = unsampled(inputs)
    if not isinstance(table, NumberTable) or table.names == names or sorted(table.names) != sorted(names):
        return inputs
    ordered = copy.copy(table)
    ordered.order_columns(names)
    return Subset(ordered, rows)
