"""Records in which other tools keep spans in a way of their own. Each is given a plain "text" and "spans"."""

from typing import Any

from alloop.readers import conll

_TAG_KEYS = ("ner_tags", "tags", "labels", "ner")


def add_spans(records: list[Any], notes: list[str]) -> None:
    if not all(isinstance(record, dict) for record in records):
        return
    if any(_marked_results(annotation) for record in records for annotation in _annotations(record)):
        _from_label_studio(records, notes)
    elif all("answer" in record for record in records) and any("spans" in record for record in records):
        _from_prodigy(records)
    elif records and not any("spans" in record for record in records):
        _from_tags(records)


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


def _from_prodigy(records: list[dict[str, Any]]) -> None:
    """It leaves "spans" out where there is none."""
    for record in records:
        record["spans"] = (record.get("spans") or []) if record["answer"] == "accept" else None


def _from_tags(records: list[dict[str, Any]]) -> None:
    """As data sets on the hub have them: {"tokens": [...], "ner_tags": ["B-city", ...]}."""
    for key in _TAG_KEYS:
        if all(
            _is_tagged(record.get("tokens"), record.get(key)) and "text" not in record for record in records
        ):
            for record in records:
                record["text"] = " ".join(record["tokens"])
                record["spans"] = conll.spans_of(record["tokens"], record[key])
            return


def _is_tagged(tokens: Any, tags: Any) -> bool:
    if not isinstance(tokens, list) or not isinstance(tags, list) or len(tokens) != len(tags):
        return False
    return all(isinstance(token, str) for token in tokens) and all(map(conll.is_tag, tags))
