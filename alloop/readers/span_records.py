"""Records in which other tools keep spans in a way of their own. Each is given a plain "text" and "spans"."""

from typing import Any

_PRODIGY_ANSWERS = ("accept", "reject", "ignore")


def add_spans(records: list[Any], notes: list[str]) -> None:
    if all(map(_is_spacy_pair, records)):
        records[:] = [{"text": text, "spans": marks["entities"]} for text, marks in records]
    if not all(isinstance(record, dict) for record in records):
        return
    if any(_marked_results(annotation) for record in records for annotation in _annotations(record)):
        _from_label_studio(records, notes)
    elif any("spans" in record for record in records) and all(
        record.get("answer") in _PRODIGY_ANSWERS for record in records
    ):
        _from_prodigy(records, notes)


def _annotations(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Of one of Label Studio's tasks, without the skips."""
    given = record.get("annotations")
    if not isinstance(record.get("data"), dict) or not isinstance(given, list):
        return []
    return [one for one in given if isinstance(one, dict) and not one.get("was_cancelled")]


def _marked_results(annotation: dict[str, Any]) -> list[Any]:
    results = annotation.get("result")
    if not isinstance(results, list):
        return []
    return [
        result.get("value")
        for result in results
        if isinstance(result, dict) and result.get("type") == "labels"
    ]


def _from_label_studio(records: list[dict[str, Any]], notes: list[str]) -> None:
    several = 0
    for record in records:
        annotations = sorted(_annotations(record), key=lambda one: str(one.get("updated_at", "")))
        several += len(annotations) > 1
        record["spans"] = _marked_results(annotations[-1]) if annotations else None
    if several:
        notes.append(f"Of tasks with several annotations ({several:,}), only the latest was read.")


def _from_prodigy(records: list[dict[str, Any]], notes: list[str]) -> None:
    """It leaves "spans" out where there is none."""
    unaccepted = 0
    for record in records:
        if record["answer"] == "accept":
            record["spans"] = record.get("spans") or []
        else:
            unaccepted += bool(record.get("spans"))
            record["spans"] = None
    if unaccepted:
        notes.append(
            f"Read as Prodigy's export: texts that were not accepted ({unaccepted:,}) are unlabelled."
        )


def _is_spacy_pair(record: Any) -> bool:
    """As its training examples are written: [text, {"entities": [...]}]."""
    if not isinstance(record, list) or len(record) != 2:
        return False
    return isinstance(record[0], str) and isinstance(record[1], dict) and "entities" in record[1]
