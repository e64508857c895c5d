"""Makes a new table spell its values as the training table did.

A file and a DataFrame differ in how they hold the same cell: True or "True", NaN or "", with or without
spaces. To an encoder those are other categories, and it may ignore them without a word.
"""

from typing import Any

import numpy as np
import pandas as pd

from alloop.data.inputs import Inputs
from alloop.errors import DataError, listing
from alloop.text import as_text, fold

Forms = dict[str, dict[str, Any]]  # JSON, by the name of each column as text

_MOST_VALUES = 10_000  # a column with more is free text


def column_forms(pool: Inputs) -> Forms:
    """Of a table, each column's name, and unless it holds numbers its type and distinct values."""
    if pool.kind != "table":
        return {}
    first_row = pool.native(pool.rows[:1])
    forms: Forms = {str(name): {"name": name if isinstance(name, int) else str(name)} for name in first_row}
    worded = [name for name, dtype in first_row.dtypes.items() if dtype.kind in "bO"]
    if worded:
        table = pool.native(pool.rows)
        for name in worded:
            forms[str(name)] |= _form(table[name])
    return forms


def _form(column: pd.Series) -> dict[str, Any]:
    values = column.dropna().drop_duplicates().tolist()
    if len(values) > _MOST_VALUES or not all(isinstance(value, str | int | float) for value in values):
        return {}
    form: dict[str, Any] = {"dtype": str(column.dtype), "values": values}
    if any(value is None for value in column):  # which to an encoder is another category than NaN
        form["blank"] = None
    return form


def conformed(table: pd.DataFrame, forms: Forms) -> pd.DataFrame:
    """The training table's columns, in its order and with its spelling."""
    table = table.rename(columns=str)
    missing = [name for name in forms if name not in table]
    if missing:
        raise DataError(f"The model needs the columns {listing(missing)}, which these inputs lack.")
    return pd.DataFrame({form["name"]: _conformed_column(table[name], form) for name, form in forms.items()})


def _conformed_column(column: pd.Series, form: dict[str, Any]) -> pd.Series:
    if "values" not in form:
        return column
    exact = {as_text(value): value for value in form["values"]}
    folded = {"": form.get("blank", np.nan)} | {fold(text): value for text, value in exact.items()}

    def as_in_training(value: Any) -> Any:
        text = "" if pd.isna(value) else as_text(value)
        return exact.get(text, folded.get(fold(text), value))

    values = pd.Series(map(as_in_training, column.astype(object)), column.index, dtype=object)
    if form["dtype"] == "bool" and not values.isin([True, False]).all():
        raise DataError(
            f"The column {column.name!r} held only true and false in training, but holds more here."
        )
    return values.astype(form["dtype"])
