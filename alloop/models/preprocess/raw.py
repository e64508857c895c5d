"""Inputs for a user's own module, which takes them as they are, and knows columns only by position."""

import copy
from typing import Any

from alloop.data.frames import NumberTable
from alloop.data.images import ImageInputs
from alloop.data.inputs import DatasetInputs, Inputs, Subset, unsampled
from alloop.errors import DataError, warn


def fit(pool: Inputs) -> dict[str, Any]:
    table, _ = unsampled(pool)
    if isinstance(table, NumberTable):
        return {"kind": "raw", "names": list(table.names)}
    return {"kind": "raw", **of_feed(pool)}


def of_feed(pool: Inputs) -> dict[str, Any]:
    """A model notes that the user's code prepared its inputs, since that code is not saved with it."""
    if pool.feed is not None and pool.feed.prepares:
        return {"fed": pool.feed.prepares}
    return {}


def check_fed(state: dict[str, Any], inputs: Inputs) -> None:
    is_users_dataset = isinstance(inputs, DatasetInputs) and state.get("fed") == "bare"
    if "fed" not in state or inputs.feed is not None or is_users_dataset:
        return
    lack = (
        "The model was trained behind a transform, a collate function or hooks, which are not saved with it"
    )
    remedy = "For raw inputs use loop.predict, or pass a Data that has the same functions."
    if isinstance(unsampled(inputs)[0], ImageInputs):
        raise DataError(f"{lack}, so it cannot read pictures as they are. {remedy}")
    warn(f"{lack}, so these inputs are taken as prepared already. {remedy}")


def apply(state: dict[str, Any], inputs: Inputs) -> Inputs:
    """A table of the training table's columns gets their order. Others are left as they are."""
    names = state.get("names", [])
    table, rows = unsampled(inputs)
    if not isinstance(table, NumberTable) or table.names == names or sorted(table.names) != sorted(names):
        return inputs
    ordered = copy.copy(table)
    ordered.order_columns(names)
    return Subset(ordered, rows)
