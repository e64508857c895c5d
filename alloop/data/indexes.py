"""A pandas index may name rows otherwise than their positions do. This finds which rows labels are for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from alloop.data.notes import Aside
from alloop.errors import DataError, listing
from alloop.validation import plain

_REMEDY = "If they are the index's, pass ids=X.index; if they are row numbers, pass X.reset_index(drop=True)."


def _index_of(values: Any) -> pd.Index | None:
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.index
    return None


def _counts_rows(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def in_row_order(values: Any, X: Any, what: str, notes: list[str]) -> Any:
    """Values for the rows of X, such as labels, which may have the same index in another order."""
    own = _index_of(values)
    rows = _index_of(X)
    if own is None or rows is None or len(own) != len(rows) or own.equals(rows):
        return values
    if not own.is_unique or not rows.is_unique or not own.isin(rows).all():
        if not _counts_rows(own) and not _counts_rows(rows):
            notes.append(
                f"The index of {what} differs from that of the inputs. They were paired by position. "
                "To confirm that, pass its .to_numpy()."
            )
        return values
    if _counts_rows(own) or _counts_rows(rows):  # it may have been reset, and then means nothing
        notes.append(
            f"The index of {what} is in another order than that of the inputs. They were paired by position. "
            "To pair them by index, pass y.loc[X.index]; to confirm the positions, y.to_numpy()."
        )
        return values
    notes.append(
        f"The index of {what} is in another order than that of the inputs. They were paired by index. "
        "To pair them by position, pass y.to_numpy()."
    )
    return values.loc[rows]


def known_by_id(known: Any, X: Any, ids: Sequence[Any] | None, notes: list[str]) -> dict[Any, Any]:
    """`known` as {id: label}. Unless ids are given, those are row numbers, whatever the index of X."""
    labels = _as_dict(known)
    index = _index_of(X)
    if not labels or index is None:
        return labels
    if ids is not None:
        return _by_given_id(known, labels, index, ids, notes)
    if _counts_rows(index):
        return labels
    keys = list(labels)
    if not pd.Index(keys).isin(index).all():
        return labels
    has_own_index = isinstance(known, pd.Series) and not _counts_rows(known.index)
    could_be_rows = all(type(key) is int and 0 <= key < len(index) for key in keys)
    if could_be_rows and not has_own_index:
        _doubt_row_numbers(keys, index, notes)
        return labels
    if not index.is_unique:
        raise DataError(
            "The keys of known are from the index of X, which repeats. Give unique ids with ids=."
        )
    notes.append(
        Aside("Matched known with the rows by the index of X. Ids stay row numbers, unless ids=X.index.")
    )
    return dict(zip(index.get_indexer(pd.Index(keys)).tolist(), labels.values(), strict=True))


def _by_given_id(
    known: Any, labels: dict[Any, Any], index: pd.Index, ids: Sequence[Any], notes: list[str]
) -> dict[Any, Any]:
    """A Series may be a column of X, whose index is not the ids."""
    keys = pd.Index(list(labels))
    if not isinstance(known, pd.Series) or not index.is_unique or not keys.isin(index).all():
        return labels
    ids_by_index = [ids[row] for row in index.get_indexer(keys)]
    if ids_by_index == list(labels):
        return labels
    if known.index.isin(index).all() and not known.index.isin(ids).all():
        notes.append(Aside("Matched known with the rows by the index of X, which is not the ids."))
        return dict(zip(ids_by_index, labels.values(), strict=True))
    notes.append(
        "The index of known fits both the ids and the index of X, and those are different rows. It was taken "
        "for the ids. To confirm that, pass known.to_dict(); otherwise key the labels by the ids."
    )
    return labels


def _as_dict(known: Any) -> dict[Any, Any]:
    if known is None:
        return {}
    if isinstance(known, pd.DataFrame) and known.shape[1] > 1:  # a column for each output
        filled = known.dropna(how="all")
        known = pd.Series(filled.to_dict("records"), filled.index)
    if isinstance(known, pd.Series):
        known = known.dropna()
        if not known.index.is_unique:
            raise DataError("The index of known repeats. Give one label for each id.")
    if isinstance(known, Mapping | pd.Series):
        known = known.items()
    try:
        return {plain(key): label for key, label in known}
    except (TypeError, ValueError):
        raise DataError("Pass known as {id: label}.") from None


def _doubt_row_numbers(keys: list[int], index: pd.Index, notes: list[str]) -> None:
    """The keys fit both the row numbers and the index."""
    differing = np.array(keys)[index[keys] != keys]
    if not len(differing):
        return
    doubt = (
        f"The keys of known, such as {listing(differing[:3].tolist())}, could be row numbers or values of "
        "the index of X, and those are different rows."
    )
    if keys != list(range(len(keys))):
        raise DataError(f"{doubt} {_REMEDY}")
    notes.append(f"{doubt} As they count up from 0, they were taken for row numbers. {_REMEDY}")
