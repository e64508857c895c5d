"""Finds the inputs and the labels among the columns of a Hugging Face dataset."""

from typing import Any

import numpy as np

from alloop.data.frames import from_frame
from alloop.data.images import ImageColumn, ImageInputs
from alloop.data.inputs import DatasetInputs, Inputs
from alloop.data.sequences import from_sequence
from alloop.errors import DataError, unknown
from alloop.tasks.classes import ClassName, LabelsWithClasses

LABEL_NAMES = ("label", "labels", "class", "category", "target")


def from_hugging_face(dataset: Any, what: str, label: Any) -> tuple[Inputs, list[Any] | None]:
    """The inputs, and the labels if there is a column of them or a list of columns. An unlabelled row has None."""
    dataset = dataset.with_format(None)
    if isinstance(label, list):
        return _with_outputs(dataset, what, label)
    label = label_column(dataset, label)
    inputs = _read_inputs(dataset, what, label)
    if label is None:
        return inputs, None
    return inputs, _read_labels(dataset, label)


def _with_outputs(dataset: Any, what: str, names: list[str]) -> tuple[Inputs, list[Any]]:
    for name in names:
        label_column(dataset, name)
    rows = map(list, zip(*(dataset[name][:] for name in names), strict=True))
    labels = [None if row.count(None) == len(row) else row for row in rows]
    return _read_inputs(dataset.remove_columns(names), what, None), LabelsWithClasses(labels, names)


def label_column(dataset: Any, named: str | None) -> str | None:
    """The column that is named, or else the first with a usual name."""
    if not named:
        return next((name for name in LABEL_NAMES if name in dataset.column_names), None)
    if named not in dataset.column_names:
        raise unknown("label column", named, dataset.column_names, DataError)
    return named


def input_columns(dataset: Any, label: str | None) -> list[str]:
    """The columns that reach a model. Pictures and tokens are read alone."""
    import datasets

    # Row numbers are no inputs, and "label_text" and its like would give the answer away.
    names = [name for name in dataset.column_names if name not in (label, "id", "idx")]
    names = [name for name in names if "label" not in name.lower()]
    for name in names:
        if isinstance(dataset.features[name], datasets.Image):
            return [name]
    if "input_ids" in names:
        return [name for name in names if not isinstance(dataset.features[name], datasets.Value)]
    return names


def _read_labels(dataset: Any, column: str) -> list[Any]:
    import datasets

    values = list(dataset[column][:])
    feature = dataset.features[column]
    feature = getattr(feature, "feature", feature)  # of a list's elements
    if not isinstance(feature, datasets.ClassLabel):
        if all(value == -1 for value in values):  # how the hub withholds a split's labels
            return [None] * len(values)
        return values
    classes = feature.names
    if classes == [str(number) for number in range(len(classes))]:
        classes = list(range(len(classes)))
    return LabelsWithClasses([_with_names(value, classes) for value in values], classes)


def _with_names(value: int | list[int] | None, classes: list[ClassName]) -> Any:
    """A class number, or a list of them, as classes. -1 marks an unlabelled row."""
    if isinstance(value, list):
        names = [_with_names(number, classes) for number in value]
        if None in names:
            return None
        return names
    if value is None or value < 0:
        return None
    return classes[value]


def _read_inputs(dataset: Any, what: str, label: str | None) -> Inputs:
    import datasets

    names = input_columns(dataset, label)
    if not names:
        raise DataError(f"There is no input column in {what}.")
    if isinstance(dataset.features[names[0]], datasets.Image):
        undecoded = dataset.select_columns(names).cast_column(names[0], datasets.Image(decode=False))
        return ImageInputs(ImageColumn(undecoded, names[0]))
    if "input_ids" in names:
        inputs = DatasetInputs(dataset.select_columns(names).with_format("torch"))
        inputs.label_key = label
        return inputs
    if len(names) == 1:
        return from_sequence(list(dataset[names[0]][:]), what)
    frame = dataset.select_columns(names).to_pandas()
    for name in names:
        if isinstance(frame[name].iloc[0], np.ndarray | dict):
            raise DataError(f"Column {name!r} of {what} holds lists. Select it alone, with the label.")
    return from_frame(frame)
