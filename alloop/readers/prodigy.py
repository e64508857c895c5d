"""Prodigy's exports, where a line's label counts only if its answer is "accept"."""

import json
from typing import Any

from alloop.errors import counted, listing
from alloop.readers.cells import Table
from alloop.text import fold

_ANSWERS = {"accept", "reject", "ignore"}
_HASHES = ("_input_hash", "_task_hash")
_OWN_COLUMNS = (
    "answer",
    "accept",
    "options",
    "config",
    "meta",
    "score",
    "priority",
    "spans",
    "tokens",
    "flagged",
)


def add_chosen_labels(records: list[Any]) -> None:
    """Its multiple-choice view lists the ticked classes under "accept", and writes no label."""
    if not all(isinstance(record, dict) and "label" not in record for record in records):
        return
    answered = [record for record in records if "answer" in record and isinstance(record.get("accept"), list)]
    has_lists = any(len(record["accept"]) > 1 for record in answered)
    for record in answered:
        if has_lists:
            record["label"] = json.dumps(record["accept"], ensure_ascii=False)
        else:
            record["label"] = next(iter(record["accept"]), None)


def drop_rejected(table: Table) -> None:
    """If the table is an export, blank the labels that were not accepted, and set Prodigy's columns aside."""
    if not _is_export(table):
        return
    table.bookkeeping |= {name for name in table.columns if name in _OWN_COLUMNS or name.startswith("_")}
    if not table.find("label"):
        return
    labels = list(table.cells("label"))
    proposed = set(labels) - {""}
    answers = map(fold, table.cells("answer"))
    rows = [row for row, answer in enumerate(answers) if labels[row] and answer != "accept"]
    if not rows:
        return
    for row in rows:
        labels[row] = ""
    table.replace_cells("label", labels)
    note = (
        f"Read as Prodigy's export: {counted(len(rows), 'label was', 'labels were')} rejected, ignored or not "
        f"answered, which leaves these unlabelled: rows {listing((table.numbers[row] for row in rows), 5)}."
    )
    if len(proposed) == 1:
        note += " To learn accept against reject, pass label='answer' (--label answer)."
    table.notes.append(note)


def _is_export(table: Table) -> bool:
    if not table.find("answer"):
        return False
    answers = [fold(cell) for cell in table.cells("answer") if cell]
    usual = sum(answer in _ANSWERS for answer in answers)  # some may have been edited
    if any(map(table.find, _HASHES)):
        return usual > 0
    return usual > len(answers) / 2 and bool(
        not table.separator and table.find("label") and table.find("text")
    )
