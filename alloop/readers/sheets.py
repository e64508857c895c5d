"""Writes tables. Text stays text: no cell becomes a formula in a spreadsheet."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from alloop import files
from alloop.errors import SettingsError, unknown
from alloop.readers import conll, ris, workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet", ris.SUFFIX, conll.SUFFIX)
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_NESTED = list | tuple | dict | np.ndarray


def is_formula(text: str) -> bool:
    """Whether a spreadsheet might run this cell."""
    return bool(_FORMULA_START.match(text)) and not _NUMBER.fullmatch(text)


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that `write_table` gave it."""
    if cell.startswith("'") and is_formula(cell[1:]):
        return cell[1:]
    return cell


def refuse_overwriting(out: Path, *sources: files.PathLike | None) -> None:
    """Raise SettingsError if `out` is one of the sources, under whatever name."""
    if not out.exists():
        return
    for source in sources:
        if source and Path(source).exists() and out.samefile(source):
            raise SettingsError(f"{out} is one of the files being read. Choose another name for the output.")


def write_table(path: Path, frame: pd.DataFrame, choices: Sequence[str] = (), separator: str = ",") -> None:
    """Write a table whole or not at all. Lists stay lists in JSON and Parquet, and are JSON text elsewhere.

    Args:
        path: Its suffix is the format.
        frame: Its index is not written.
        choices: What the last column of a workbook offers in a list.
        separator: Of a CSV file. Semicolons come with decimal commas.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise unknown("table format", suffix, SUFFIXES)
    if suffix == ".parquet":
        with files.writing(path) as file:
            parquet.write_table(as_arrow(frame), file)
    elif suffix == ".xlsx":
        files.write(path, workbook.as_workbook(frame.apply(_flat_column), choices))
    elif suffix == ris.SUFFIX:
        files.write(path, ris.dumps(ris.records_of(frame.apply(_flat_column))))
    elif suffix == conll.SUFFIX:
        files.write(path, conll.dumps(_marked_texts(frame)))
    elif suffix == ".csv":
        files.write(path, _as_delimited(frame, separator, decimal_comma=separator == ";"))
    elif suffix == ".tsv":
        files.write(path, _as_delimited(frame, "\t", decimal_comma=separator == ";"))
    else:
        text = frame.to_json(
            orient="records",
            lines=suffix == ".jsonl",
            force_ascii=False,
            date_format="iso",
            double_precision=15,
        )
        files.write(path, text)


def _marked_texts(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """Each row's text and spans. CoNLL has no place for anything else."""
    labels = frame.get("alloop_label", frame.get("label"))
    if labels is None or "text" not in frame or not all(map(_is_spans, labels.dropna())):
        raise SettingsError(
            "CoNLL holds nothing but a column called text, and its spans. Choose .jsonl instead."
        )
    rows = zip(frame["text"], labels, strict=True)
    return [(text, label if _is_spans(label) else None) for text, label in rows if isinstance(text, str)]


def _is_spans(label: Any) -> bool:
    return isinstance(label, list) and all(isinstance(span, dict) for span in label)


def as_arrow(frame: pd.DataFrame) -> pa.Table:
    """A column whose values have no one type, such as words among numbers, becomes text."""
    frame = frame.copy(deep=False)
    for name in frame:
        if not _has_one_type(frame[name]):
            texts = [_flat(value) for value in frame[name]]
            frame[name] = pd.Series(texts, frame.index, object).astype("string")
    return pa.Table.from_pandas(frame, preserve_index=False)


def _has_one_type(column: pd.Series) -> bool:
    if pd.api.types.infer_dtype(column) not in ("mixed-integer", "mixed"):
        return True
    if any(isinstance(value, str) for value in column):  # Arrow would make a word a list of letters
        return False
    try:
        pa.array(column)
    except pa.ArrowException:
        return False
    return True


def _flat(value: Any) -> Any:
    """A list or a mapping as JSON; any other value as it is."""
    if isinstance(value, _NESTED):
        return json.dumps(value, ensure_ascii=False, default=_json_value)
    return value


def _flat_column(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    # Not by map, which makes floats of long integers that stand beside blanks.
    return pd.Series([_flat(value) for value in column], column.index, object)


def _json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value)


def _guarded(value: Any) -> Any:
    if isinstance(value, str) and is_formula(value):
        return "'" + value
    return _flat(value)


def _guarded_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "integer":
        return column
    return column.map(_guarded)


def _as_delimited(frame: pd.DataFrame, separator: str, decimal_comma: bool) -> str:
    guarded = frame.apply(_guarded_column).rename(columns=_guarded)
    decimal = "," if decimal_comma else "."
    text = guarded.to_csv(index=False, sep=separator, decimal=decimal, lineterminator="\r\n")
    if text.isascii():
        return text
    return "\ufeff" + text  # Excel needs the mark to see UTF-8
