"""Turns what users hold in memory into Inputs, and finds the labels that a dataset carries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from alloop.data import trees
from alloop.data.feeding.assembly import refuse_random, stacked
from alloop.data.feeding.slots import refuse_columns
from alloop.data.feeding.sources import Columns, are_columns
from alloop.data.frames import from_frame
from alloop.data.hugging_face import LABEL_NAMES, from_hugging_face
from alloop.data.images import ImageColumn, ImageInputs
from alloop.data.inputs import DatasetInputs, Inputs
from alloop.data.notes import Aside
from alloop.data.rows import check_has_rows, has_several_inputs, note_second_input
from alloop.data.sequences import from_sequence
from alloop.data.sparse import from_sparse, is_sparse
from alloop.errors import SettingsError, listing


def as_inputs(values: Any, what: str = "the inputs") -> Inputs:
    """Anything that `Data` takes as X. `what` names it in messages."""
    inputs, _ = unpack(values, what, labelled=False)
    return inputs


def unpack(
    values: Any, what: str = "the inputs", label: Any = None, labelled: bool = True
) -> tuple[Inputs, list[Any] | None]:
    """The inputs, and their labels where `values` is a dataset that has some.

    Args:
        values: Anything that `Data` takes as X.
        what: Names it in messages.
        label: The position, key or column of the labels in a dataset's rows. By default it is guessed.
        labelled: Whether a torch dataset's labels are wanted, which takes a pass over it.
    """
    if isinstance(values, Inputs):
        return values, None
    if is_sparse(values):
        _refuse_label(label, values)
        return from_sparse(values, what), None
    if isinstance(values, Columns) or are_columns(values):
        return stacked(values, what, label, labelled)
    check_has_rows(values, what)
    if hasattr(values, "column_names") and hasattr(values, "features"):
        if values.format["type"] == "custom":  # the user's transform decides what a row is
            return _from_dataset(values, what, label, labelled=True)
        return _from_columns(values, what, label)
    if is_dataset(values):
        return _from_dataset(values, what, label, labelled)
    _refuse_label(label, values)
    if isinstance(values, pd.DataFrame):
        return from_frame(values), None
    if isinstance(values, pd.Series):
        values = values.tolist()
    if is_sparse(values[0]):
        return stacked(values, what, None, labelled=False)
    return from_sequence(values, what), None


def is_dataset(values: Any) -> bool:
    """Whether values are of a kind whose rows may hold a label."""
    plain_kinds = Inputs | Columns | pd.DataFrame | pd.Series | np.ndarray | torch.Tensor | list | tuple
    return not isinstance(values, plain_kinds) and not is_sparse(values)


def _refuse_label(label: Any, values: Any) -> None:
    if label is not None:
        raise SettingsError(
            f"label says where a dataset's rows keep their label. With a {type(values).__name__}, pass y instead."
        )


def _from_columns(dataset: Any, what: str, label: Any) -> tuple[Inputs, list[Any] | None]:
    inputs, labels = from_hugging_face(dataset, what, label)
    found = [name for name in LABEL_NAMES if name in dataset.column_names]
    inputs.guesses = []
    if not label and found:
        note = f"Took the column {found[0]!r} for the labels. Name another with label= (--label)."
        if len(found) > 1:
            inputs.guesses = [f"{note} It could also be {listing(found[1:])}."]
        else:
            inputs.guesses = [Aside(note)]
    return inputs, labels


def _from_dataset(dataset: Any, what: str, label: Any, labelled: bool) -> tuple[Inputs, list[Any] | None]:
    refuse_columns(label)
    if isinstance(label, tuple) or _needs_feed(dataset[0]):
        return stacked(dataset, what, label, labelled)
    rows = DatasetInputs(dataset, label)
    if has_several_inputs(dataset, rows.label_place) and hasattr(rows.item(0), "shape"):
        several, carried = stacked(dataset, what, rows.label_place, labelled, first_suffices=True)
        several.guesses = rows.guesses
        return several, carried
    labels = None
    if labelled and rows.labelled:
        labels = [label for _, label in map(rows.pair, range(len(rows)))]
    elif label is None:
        note_second_input(dataset[0], rows.guesses)
    first = rows.item(0)
    inputs: Inputs = rows
    if isinstance(first, str):
        inputs = from_sequence([rows.item(row) for row in rows.rows], what)
    elif isinstance(first, Image.Image):
        key = 0 if isinstance(dataset[0], tuple | list) else None
        inputs = ImageInputs(ImageColumn(dataset, key))
    else:
        refuse_random(rows)
    inputs.guesses = rows.guesses
    return inputs, labels


def _needs_feed(row: Any) -> bool:
    """For a row that torch's default collation refuses: a dataclass, or one that holds something sparse."""
    is_record = trees.parts(row) is not None and not isinstance(row, Mapping | tuple | list)
    return is_record or any(map(is_sparse, trees.leaves(row).values()))


def is_column(labels: Any) -> bool:
    """Whether labels have shape (n, 1)."""
    if isinstance(labels, list | tuple):
        return bool(labels) and getattr(labels[0], "shape", None) == (1,)
    return tuple(getattr(labels, "shape", ()))[1:] == (1,)
