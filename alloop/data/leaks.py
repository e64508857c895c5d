"""Columns and rows that would give the answer away."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from alloop.data.inputs import Inputs
from alloop.errors import listing
from alloop.validation import plain

_RESULTS = ("alloop_label", "alloop_source", "alloop_confidence", "alloop_note")
_LEAST_ROWS = 20  # with a label, before a match is no chance
_LEAST_ROWS_A_LABEL = 4
_MOST_ROWS = 500
_SHARED_SHARE = 0.2  # of the test set; real sets have a few copies


def is_result(name: str) -> bool:
    """Whether alloop adds this column to a table: to a completed one, a query, or a file of labels."""
    return name.startswith("alloop_")


def without_results(X: Any, y: Any, notes: list[str]) -> Any:
    """X without the columns that alloop adds to a table."""
    if getattr(y, "name", None) == _RESULTS[0] and not _are_answers(X):
        notes.append(
            "y is alloop's own column 'alloop_label', which holds predictions beside the answers. Keep the "
            "rows whose 'alloop_source' is 'label', or read the file with alloop.load_data."
        )
    if not isinstance(X, pd.DataFrame):
        return X
    results = [name for name in X.columns if is_result(str(name))]
    if not results or len(results) == len(X.columns):
        return X
    if not any(map(_marks_results, results)):
        # Release 0.1.0 took these for inputs, and its runs resume only with the same inputs.
        notes.append(
            f"The inputs include {listing(results, 5)}, named like alloop's own result columns. "
            f"Pass X.drop(columns={results!r:.200}), or rename what is an input."
        )
        return X
    notes.append(
        "Left alloop's own result columns out of the inputs; rename one to keep it. "
        "To start from the earlier answers in them, read the file with alloop.load_data."
    )
    return X.drop(columns=results)


def _marks_results(name: object) -> bool:
    """Whether this column shows that alloop wrote the table."""
    return name in _RESULTS or str(name).startswith(f"{_RESULTS[0]}_")


def _are_answers(X: Any) -> bool:
    return "alloop_source" in getattr(X, "columns", ()) and bool((X["alloop_source"] == "label").all())


def note_label_among_inputs(X: Any, labels: Sequence[Any], notes: list[str]) -> None:
    """Name the columns of a DataFrame or an array that hold the labels, under these names or others."""
    if isinstance(X, np.ndarray):
        note_label_in_array(X, labels, notes)
    if not isinstance(X, pd.DataFrame):
        return
    sample = telling_labels(labels)
    names = [
        name for name, column in X.items() if _are_equal(column, labels) or recodes(column.array, sample)
    ]
    if names:
        notes.append(
            f"The labels are also the input column {listing(names, 5)}, so a model can read them off. "
            f"Pass X.drop(columns={names!r:.200})."
        )


def note_label_in_array(array: np.ndarray, labels: Sequence[Any], notes: list[str]) -> None:
    """Say if the first or last column equals the labels, as when a loaded table was not cut."""
    if array.ndim != 2 or not array.size or len(array) != len(labels) or len(array) < _LEAST_ROWS:
        return
    for column in (0, array.shape[1] - 1):
        if _are_equal(map(plain, array[:, column]), labels) and len(set(labels)) > 1:
            notes.append(
                f"The labels are also column {column} of the inputs, so a model can read them off. Leave it out."
            )
            return


def note_test_in_pool(pool: Inputs, test: Inputs, notes: list[str]) -> None:
    """Say if much of the test set is in the pool too, as when a file was copied instead of split."""
    count = int(np.isin(test.digests, pool.digests).sum())
    _, copies = np.unique(pool.digests, return_counts=True)
    by_chance = copies[copies > 1].sum() / len(pool)  # where inputs repeat, a new one is as often a copy
    if len(test) >= _LEAST_ROWS and count > (by_chance + _SHARED_SHARE) * len(test):
        notes.append(
            f"{count:,} of the {len(test):,} test inputs are in the pool too, so test results may overstate how "
            "a model does on new ones. Remove them from one of the two."
        )


def _are_equal(values: Iterable[Any], labels: Sequence[Any]) -> bool:
    pairs = zip(values, labels, strict=True)
    return all(isinstance(value, int | float | str) and value == label for value, label in pairs)


def telling_labels(labels: Sequence[Any]) -> dict[int, Any]:
    """Some single labels by row. There are none where a column could match them by chance."""
    rows = range(0, len(labels), max(1, len(labels) // _MOST_ROWS))
    sample = {row: labels[row] for row in rows if isinstance(labels[row], int | float | str)}
    distinct = len(set(sample.values()))
    if distinct < 2 or len(sample) < max(_LEAST_ROWS, _LEAST_ROWS_A_LABEL * distinct):
        return {}
    return sample


def recodes(values: Any, sample: dict[int, Any]) -> bool:
    """Whether a column has one value for each label of the sample, and another for every other."""
    value_of: dict[Any, str] = {}
    label_of: dict[str, Any] = {}
    for row, label in sample.items():
        value = str(values[row])
        if value_of.setdefault(label, value) != value or label_of.setdefault(value, label) != label:
            return False
    return bool(sample)
